"""Real workers on a real cluster. `test_chaos.py` has its failures under load."""

import json
import re
import time
from datetime import datetime
from pathlib import Path

import pytest
import redis

from monitor.store.redis_keys import ShardKeys, shard_tags
from tests.integration.upgrade import traffic
from tests.kafka.support import predictions
from tests.services import wait_for
from tests.services.cluster import RedisCluster
from tests.services.deployment import MONITOR
from tests.services.released import released
from tests.services.reports import differences


def as_the_manuals_user(cluster, prefix):
    """The cluster's address, for a user with only the rights that the manual gives."""
    manual = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
    (rule,) = re.findall("^ACL SETUSER monitor .*", manual, re.MULTILINE)
    for node in cluster.nodes:
        with node.client() as client:
            client.execute_command(*rule.replace("monitor", prefix).split())
    return cluster.url.replace("://", f"://{prefix}:PASSWORD@")


def test_the_releases_store_moves_to_a_cluster_with_its_totals_and_baselines(
    deploy, redis_url, redis_cluster
):
    deployment = deploy(config=traffic.CONFIG, program=released().monitor, kafka__partitions=2)
    worker = deployment.worker()
    deployment.produce("predictions", traffic.watched("calm", 2_000, 9) + predictions(range(30)))
    deployment.drain()

    wait_for(
        lambda: worker.metric("monitor_baseline_progress_ratio", model="watched") == 3, "baselines"
    )
    assert worker.stop() == 0
    deployment.program = MONITOR
    report, learnt = deployment.report(), deployment.run("baseline", "export", "watched").stdout

    url = as_the_manuals_user(redis_cluster, deployment.name)
    deployment.settings |= {"redis__url": url, "redis__cluster": True}
    # The node that has the prefix's slot answers as a single Redis would.
    own = redis_cluster.primary_of(ShardKeys(deployment.name).slot)
    other = next(node for node in redis_cluster.primaries() if node is not own)
    mistakes = {
        ("--from", other.url): "so give --from-cluster",
        ("--from", redis_url, "--from-cluster"): "so don't give --from-cluster",
        ("--from", "127.0.0.1:1"): "--from must look like",
    }
    for options, remedy in mistakes.items():
        assert remedy in deployment.run("migrate", *options, check=False).stderr
    assert "into 3 shards." in deployment.run("migrate", "--from", redis_url).stdout
    changed = differences(report, deployment.report())
    assert [line for line in changed if not re.search("/(time|until): ", line)] == []
    assert deployment.run("baseline", "export", "watched").stdout == learnt

    worker = deployment.worker()
    deployment.produce("predictions", predictions(range(30)))
    deployment.produce("labels", [{"id": id, "correct": True} for id in range(30)])
    deployment.drain()
    after = deployment.report()
    assert (after["events"]["duplicates"], after["models"]["m"]["labelled"]) == (30, 30)
    assert worker.metric("monitor_worker_rebuilt_messages_total") == 0
    wait_for(lambda: worker.metric("monitor_predictions", model="m", window="all"), "figures")
    assert worker.metric("monitor_worker_redis_memory_bytes") > 0

    deployment.program = released().monitor
    node = redis_cluster.primary_of(redis_cluster.slot_of(deployment.name))
    del deployment.settings["redis__cluster"]
    assert "holds format 3" in deployment.run("report", check=False, redis__url=node.url).stderr


@pytest.mark.parametrize("rebuild", ["horizon", "everything"])
def test_a_rebuild_counts_nothing_from_before_a_move_and_says_so(deploy, kafka, redis_url, rebuild):
    def send(ids):
        deployment.produce("predictions", predictions(ids))
        deployment.produce("labels", [{"id": id, "correct": True} for id in ids])
        deployment.drain()

    def empty(shard):
        with redis.from_url(redis_url) as client:
            client.delete(*client.keys(f"{{{shard_tags(prefix, 3)[shard]}}}:*"))

    def counted():
        ends = kafka.end_offsets(deployment.topics["predictions"], deployment.topics["labels"])
        wanted = {f"{p.topic}/{p.partition}".encode(): b"%d" % end for p, end in ends.items()}
        offsets = [ShardKeys(tag).offsets for tag in shard_tags(prefix, 3)]
        with redis.from_url(redis_url) as client:
            wait_for(lambda: all(client.hgetall(key) == wanted for key in offsets), "the rebuild")
        report = deployment.report()
        since = datetime.fromisoformat(report["complete_since"]).timestamp()
        return report["events"]["predictions"], report["models"]["m"]["labelled"], since > doubted

    deployment = deploy(kafka__partitions=2, worker__rebuild=rebuild)
    worker = deployment.worker()
    send(range(60))
    worker.stop()
    prefix, moved = f"{deployment.name}-moved", time.time()
    doubted = moved + 24 * 3600 - 1  # A repeat of a forgotten request counts for a whole horizon.
    deployment.settings |= {"redis__prefix": prefix, "redis__shards": 3}
    deployment.run("migrate", "--from", redis_url, "--from-prefix", deployment.name)
    worker = deployment.worker()
    send(range(60, 100))
    for shard in (1, 2):
        empty(shard)
        assert counted() == (100, 100, True)
    assert "calibrated again" in " ".join(deployment.run("report").stdout.split())
    wait_for(lambda: "calibrated again" in worker.get("/")[1], "the page's notice")

    worker.stop()
    empty(0)
    assert ["lost writes" in each["cause"] for each in deployment.report()["blind"]] == [True]
    assert "lost writes" in "".join(deployment.run("report").stdout.splitlines()[:4])
    deployment.worker()
    assert counted() == (40, 40, True)


def test_a_failover_of_shard_0_keeps_the_reviews_of_every_shard(deploy, tmp_path):
    def inbox():
        reviews = json.loads(worker.get("/v1/reviews?limit=100")[1]).get("reviews", [])
        return sorted(int(review["id"]) for review in reviews)

    def send(ids):
        deployment.produce("predictions", predictions(ids))
        deployment.produce("labels", [{"id": ids[0], "correct": True, "source": "review"}])
        deployment.drain()

    with RedisCluster(tmp_path / "cluster", replicas=True) as cluster:
        settings = {"redis__cluster": True, "inbox__enabled": True, "kafka__partitions": 2}
        deployment = deploy(redis_url=cluster.url, **settings)
        worker = deployment.worker()
        send(range(10))
        cluster.fail_over(ShardKeys(deployment.name).slot, lambda: send(range(10, 40)))
        wait_for(lambda: worker.metric("monitor_worker_rebuilt_messages_total") == 31, "a rebuild")
        assert inbox() == [*range(1, 10), *range(11, 40)]
        assert len(deployment.read("escalations")) == 40

        def send_while_shard_1_waits():
            """Shard 0 commits last, so it loses only what the others put in the inbox."""
            node = cluster.primary_of(ShardKeys(shard_tags(deployment.name, 3)[1]).slot)
            node.client().execute_command("CLIENT", "PAUSE", 2_000, "WRITE")
            deployment.produce("predictions", predictions(range(40, 70)))
            wait_for(lambda: len(inbox()) > 38, "the first reviews", every=0.02)

        cluster.fail_over(ShardKeys(deployment.name).slot, send_while_shard_1_waits)
        deployment.drain()
        assert inbox() == [*range(1, 10), *range(11, 70)]


def test_shards_that_stand_apart_all_restart_on_a_recreated_topic(deploy, kafka, redis_cluster):
    deployment = deploy(redis_url=redis_cluster.url, redis__cluster=True, kafka__partitions=1)
    topic, worker = deployment.topics["predictions"], deployment.worker()
    deployment.produce("predictions", predictions(range(30)))
    deployment.drain()
    worker.stop()
    with redis_cluster.client() as client:
        client.hset(ShardKeys(shard_tags(deployment.name, 3)[1]).offsets, f"{topic}/0", 5)
    assert "shard 1 has lost writes" in deployment.run("report").stderr

    kafka.delete_topic(topic)
    kafka.create_topics(topic)
    deployment.produce("predictions", predictions(range(30, 50)))
    assert deployment.worker(wait=False).process.wait(60) == 1
    worker = deployment.worker(worker__on_recreated_topic="restart")
    wait_for(lambda: worker.metric("monitor_predictions", window="all") == 50, "the new topic")
