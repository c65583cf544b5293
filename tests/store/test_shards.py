"""Shards that stop, lose writes and move still count as one store does."""

import asyncio
import random
from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest
import redis
from redis.crc import key_slot
from structlog.testing import capture_logs

from monitor.errors import Fatal
from monitor.kafka.metrics import WorkerMetrics
from monitor.kafka.redis_probe import RedisProbe
from monitor.processor import Processor
from monitor.service.health import Health
from monitor.store import OffsetMoved, Position, StoreMismatch, StoreUnavailable
from monitor.store.redis import RedisStore
from monitor.store.redis_keys import shard_tags
from monitor.store.shard_set import ShardSet, shard_numbers
from monitor.sums.samples import Sample, sample_bucket
from monitor.sums.tables import Table
from tests.services import RedisCluster
from tests.store.shards import PARTITION, counting, migrated, settings_for
from tests.support import NOW, batch_of, differences, mixed_traffic, stated


async def assert_counts_as_one_shard(sharded, url, **sections):
    async with counting(settings_for(url, **sections), sharded.log) as one:
        await one.count()
        assert differences(await sharded.report(), await one.report()) == []
        assert np.allclose((await sharded.journal()).dense, (await one.journal()).dense)
        sent = [{e["event_id"] for e in each.escalations} for each in (sharded, one)]
        assert sent[0] == sent[1]


@pytest.mark.parametrize("seed", range(4))
def test_crashes_and_lost_writes_on_any_shard_change_no_count(redis_url, seed):
    chance = random.Random(seed)

    async def check(client):
        async with counting(settings_for(redis_url, 3), mixed_traffic(seed, 120)) as run:
            for number in [0, *chance.sample(range(3), 3)]:
                restore = run.saved(client, number)
                await run.count(chance.randint(1, 2), size=chance.randint(5, 30))
                with run.failing(chance.randrange(3)), pytest.raises(StoreUnavailable):
                    await run.count(size=chance.randint(5, 30))
                restore()
                await run.count(4, size=chance.randint(5, 30))
            await run.count()
            await assert_counts_as_one_shard(run, redis_url)

    with redis.from_url(redis_url) as client:
        asyncio.run(check(client))


@pytest.mark.parametrize("lost", [1, 2])
def test_a_group_counts_once_through_crashes_and_rebuilds(redis_url, lost):
    log = [stated(n, tags={"chat": n % 20}) for n in range(100)]
    log += [{"id": n, "correct": True} for n in range(100) if n % 20 < 15]

    async def check(client):
        async with counting(settings_for(redis_url, 3, drift={"group_by": "chat"}), log) as run:
            restore = run.saved(client, lost)
            for _ in range(3):
                with run.failing(lost), pytest.raises(StoreUnavailable):
                    await run.count()
                await run.count(1)
            restore()
            await run.count()
            journal = await run.journal()
            assert (journal.count(Table.STATED_N), journal.count(Table.GRADED_N)) == (20, 15)

    with redis.from_url(redis_url) as client:
        asyncio.run(check(client))


def test_a_shard_that_is_behind_is_named_and_holds_up_the_drift_tests(redis_url):
    async def check(client):
        async with counting(settings_for(redis_url, 3), map(stated, range(90))) as run:
            empty = run.saved(client, 1)
            await run.count(1)
            older = run.saved(client, 2)
            with run.failing(0), pytest.raises(StoreUnavailable):
                await run.count()
            assert await run.store.behind() == []
            await run.count()
            empty(), older()
            assert await run.store.behind() == [1, 2]
            with pytest.raises(StoreUnavailable, match="shard 1 has lost writes"):
                await run.journal()
            await run.count()
            assert (await run.journal()).count(Table.STATED_N) == 90

    with redis.from_url(redis_url) as client:
        asyncio.run(check(client))


@pytest.mark.parametrize("kept", [0, 1], ids=["emptied", "set back"])
def test_shard_0_is_behind_once_it_lacks_more_than_a_batch(redis_url, kept):
    async def check(client):
        async with counting(settings_for(redis_url, 3), map(stated, range(130))) as run:
            await run.count(kept)
            restore = run.saved(client, 0)
            assert await run.store.behind() == []
            await run.count()
            restore()
            assert await run.store.behind() == [0]
            await run.count(1)
            assert await run.store.behind() == [0]
            await run.count()
            assert await run.store.behind() == []

    with redis.from_url(redis_url) as client:
        asyncio.run(check(client))


@pytest.mark.parametrize(("topic", "behind"), [("monitor.labels", [1]), ("no.longer.read", [])])
def test_a_shard_that_lacks_a_partition_is_behind_if_that_is_read(redis_url, topic, behind):
    async def check():
        async with counting(settings_for(redis_url, 2), [stated(1)]) as run:
            await run.count()
            first = run.store.shards[0]
            await first.connection.run("HSET", first.keys.offsets, f"{topic}/0", 900)
            assert await run.store.behind() == behind
            with pytest.raises(Fatal, match="different offsets") if behind else nullcontext():
                await migrated(run.settings, settings_for(redis_url))

    asyncio.run(check())


def test_the_page_is_blind_while_a_shard_is_behind(redis_url):
    async def check(client):
        async with counting(settings_for(redis_url, 2), map(stated, range(9))) as run:
            empty, metrics = run.saved(client, 1), WorkerMetrics()
            health = Health(60, metrics)
            probe = RedisProbe(run.store, health, metrics)
            await run.count()
            empty()
            with capture_logs() as logged:
                await probe.check()
                await probe.check()
            assert [e["shards"] for e in logged if "lost writes" in e["event"]] == [[1]]
            assert ["lost writes" in each.cause for each in health.blind()] == [True]
            assert metrics.registry.get_sample_value("monitor_worker_shards_behind") == 1
            await run.count()
            await probe.check()
            assert health.blind() == []

    with redis.from_url(redis_url) as client:
        asyncio.run(check(client))


def test_a_batch_that_spans_a_shards_offset_is_refused_whole(redis_url):
    async def check():
        async with counting(settings_for(redis_url, 3), map(stated, range(90))) as run:
            await run.count(1, size=10)
            with run.failing(0), pytest.raises(StoreUnavailable):
                await run.count(size=10)
            processor = Processor(run.store, run.settings)
            for start, end in [(10, 21), (0, 10), (20, 30)]:
                batch = batch_of(run.log[start:end], run.settings)
                with pytest.raises(OffsetMoved, match="is 10"):
                    await processor.process(batch, NOW, Position(PARTITION, start, end))
            assert await run.store.shard_offsets(PARTITION) == [10, 20]

    asyncio.run(check())


def test_shards_share_the_caps_and_the_budgets(redis_url):
    sections = {"limits": {"segments": 4}, "queues": {"default": {"reviews_per_hour": 30}}}
    log = [stated(n, 0.1, segment=f"s{n % 11}") for n in range(330)]

    async def check():
        async with counting(settings_for(redis_url, 3, **sections), log) as run:
            await run.count(size=7)
            return await run.report(), run.escalations

    report, escalations = asyncio.run(check())
    counts = Counter(s["predictions"] for s in report["models"]["m"]["segments"].values())
    assert counts == {30: 4, 210: 1}
    assert 0 < sum("over_budget" not in e["reasons"] for e in escalations) <= 30


def test_a_stream_outlives_shard_0(redis_url):
    (elsewhere, *_) = np.flatnonzero(shard_numbers(map(str, range(9)), 3)).tolist()

    async def check(client):
        async with counting(settings_for(redis_url, 3), [stated(elsewhere)]) as run:
            empty = run.saved(client, 0)
            await run.count()
            empty()
            await run.count()
            assert (await run.report())["models"]["m"]["predictions"] == 1

    with redis.from_url(redis_url) as client:
        asyncio.run(check(client))


def test_a_store_keeps_the_shards_that_it_began_with(redis_url):
    async def check():
        settings = settings_for(redis_url, 3)
        two, unset = (
            settings.replace(redis=settings.redis.model_copy(update={"shards": shards}))
            for shards in (2, None)
        )
        async with counting(two, [stated(1)]) as early, counting(settings, [stated(1)]) as run:
            await run.count()
            with pytest.raises(StoreMismatch, match=r"3 shard\(s\), not 2"):
                await Processor(early.store, two).process(batch_of([stated(2)], two), NOW)
        with pytest.raises(StoreMismatch, match="monitor migrate"):
            await RedisStore.open(two)
        async with counting(unset) as run:
            assert len(run.store.shards) == 3

    asyncio.run(check())


@pytest.mark.parametrize("prefix", ["monitor", "a", "team.b:prod"])
@pytest.mark.parametrize(("shards", "nodes"), [(3, 3), (12, 4), (5, 5)])
def test_nodes_with_equal_ranges_hold_equally_many_shards(prefix, shards, nodes):
    held = Counter(key_slot(tag.encode()) * nodes // 16_384 for tag in shard_tags(prefix, shards))
    assert held == dict.fromkeys(range(nodes), shards // nodes)


def test_the_shards_of_ids_and_the_tags_of_shards_never_change():
    assert shard_numbers(["1", "2", "3", "é"], 3).tolist() == [2, 1, 1, 2]
    assert shard_tags("monitor", 3) == ["monitor", "monitor#1210", "monitor#7985"]


def test_a_cluster_and_a_single_node_are_told_apart(redis_url, redis_cluster):
    async def refusal(settings):
        with pytest.raises((StoreUnavailable, StoreMismatch)) as raised:
            await RedisStore.open(settings)
        return str(raised.value)

    assert "set redis.cluster = true" in asyncio.run(refusal(settings_for(redis_cluster.url, 3)))
    assert "isn't a node" in asyncio.run(refusal(settings_for(redis_url, cluster=True)))
    other = redis_cluster.url.removesuffix("/0") + "/1"
    assert "only database 0" in asyncio.run(refusal(settings_for(other, cluster=True)))


def test_slots_move_and_shards_fail_over_on_real_nodes(tmp_path, redis_url):
    async def check(cluster):
        loop = asyncio.get_running_loop()
        async with counting(settings_for(cluster.url, cluster=True), mixed_traffic(0, 200)) as run:
            await run.count(2)
            placement = await run.store.placement()
            assert len(set(placement.values())) == 3

            def count_meanwhile():
                asyncio.run_coroutine_threadsafe(run.count(1), loop).result()

            for slot in list(placement)[:2]:
                await asyncio.to_thread(cluster.fail_over, slot, count_meanwhile)
                assert len(await run.store.shard_offsets(PARTITION)) == 2
                await run.count(2)
                with cluster.moving(slot) as move_keys:
                    move_keys(30)
                    with pytest.raises(StoreUnavailable, match="slot is being moved"):
                        await run.count(1)
                await run.count(1)
            await run.count()
            await assert_counts_as_one_shard(run, redis_url)

    with RedisCluster(tmp_path, replicas=True) as cluster:
        asyncio.run(check(cluster))


def test_a_damaged_stamp_stops_a_commit_that_would_be_tried_for_ever(redis_url):
    async def check():
        async with counting(settings_for(redis_url), map(stated, range(50))) as run:
            await run.count(1)
            await run.store.connection.run("HDEL", run.store.shards[0].keys.meta, "bins")
            with pytest.raises(StoreMismatch, match="damaged"):
                await run.count()

    asyncio.run(check())


def test_one_node_may_hold_the_most_shards(redis_url):
    async def check():
        async with counting(settings_for(redis_url, 256), map(stated, range(9))) as run:
            await run.count()
            assert (await run.report())["events"]["predictions"] == 9

    asyncio.run(check())


def test_a_label_knows_the_model_of_a_prediction_that_came_after_the_survey(redis_url, monkeypatch):
    settings, survey = settings_for(redis_url, 3), ShardSet.survey

    async def check():
        async with counting(settings, [{"id": n, "correct": True} for n in range(9)]) as run:

            async def overtaken(shards, partition=""):
                found = await survey(shards, partition)
                monkeypatch.undo()
                predictions = batch_of([stated(n) for n in range(9)], settings)
                await Processor(run.store, settings).process(predictions, NOW)
                return found

            monkeypatch.setattr(ShardSet, "survey", overtaken)
            await run.count()
            bucket = sample_bucket("m", "labelled", 3_600, int(NOW // 3_600 * 3_600))
            (stored,) = await run.store.read([bucket])
            assert stored and len(Sample.read(stored).ids) == 9

    asyncio.run(check())
