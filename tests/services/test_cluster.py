"""Each fault of the cluster does what the tests that use it rely on."""

import pytest
import redis

from tests.services import RedisCluster

SLOT = RedisCluster.slot_of("{a}")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("cluster"), replicas=True) as cluster:
        yield cluster


def test_a_failover_loses_only_the_last_writes(cluster):
    old = cluster.primary_of(SLOT)
    old.client().set("{a}early", 1)
    cluster.fail_over(SLOT, lambda: old.client().set("{a}late", 1))
    assert cluster.primary_of(SLOT) is not old
    assert cluster.client().mget("{a}early", "{a}late") == [b"1", None]


def test_half_way_through_a_move_the_keys_are_on_two_nodes(cluster):
    cluster.flush(SLOT)
    source = cluster.primary_of(SLOT)
    source.client().mset({"{a}1": 1, "{a}2": 2})
    with cluster.moving(SLOT) as move_keys:
        assert move_keys(1) == 1
        with pytest.raises((redis.exceptions.TryAgainError, redis.exceptions.AskError)):
            source.client().mget("{a}1", "{a}2")
    assert cluster.primary_of(SLOT) is not source
    assert cluster.client().mget("{a}1", "{a}2") == [b"1", b"2"]


def test_a_killed_primary_comes_back_as_its_replicas_replica(cluster):
    old = cluster.primary_of(SLOT)
    new = cluster.replica_of(old)
    with old.client() as client:
        client.set("{a}kept", 1)
        client.wait(1, 0)
    cluster.kill(old)
    cluster.settle()
    cluster.start(old)
    assert (cluster.primary_of(SLOT), cluster.replica_of(new)) == (new, old)
    assert cluster.client().get("{a}kept") == b"1"
