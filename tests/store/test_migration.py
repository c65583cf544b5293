"""A store that has been copied goes on as the original would have."""

import asyncio

import numpy as np
import pytest
import redis

from monitor.errors import Fatal
from monitor.store import StoreMismatch, StoreUnavailable
from monitor.store.lease import EvaluationLease
from monitor.store.redis import RedisStore
from monitor.store.redis_connection import RedisConnection
from tests.store.shards import PARTITION, counting, migrated, settings_for
from tests.support import NOW, differences, mixed_traffic, stated

SECTIONS = {
    "models": {
        "chat": {"drift": {"group_by": "chat"}},
        "fraud": {"labels": {"default": 0, "mature_after": "1h"}},
    },
    "queues": {"default": {"reviews_per_hour": 10_000, "max_age": "7d"}},
}


def turns(ids):
    return [stated(f"t{n}", model="chat", tags={"chat": n % 9}, correct=True) for n in ids]


def payment(n):
    return {"id": f"p{n}", "model": "fraud", "probability": 0.1, "time": NOW - 100}


@pytest.mark.parametrize(("old_shards", "new_shards"), [(1, 3), (3, 1), (2, 5)])
def test_records_groups_marks_and_sums_all_go_on(redis_url, valkey_cluster, old_shards, new_shards):
    mixed = mixed_traffic(0, 60)
    before = mixed[::2] + turns(range(30)) + [payment(n) for n in range(30)]
    after = mixed + turns(range(30, 60))
    after += [{"id": f"p{n}", "label": 1, "prediction": payment(n)} for n in range(10)]
    old = settings_for(redis_url, old_shards, **SECTIONS)
    new = settings_for(valkey_cluster.url, new_shards, cluster=True, **SECTIONS)

    async def check():
        async with counting(old, before) as original:
            await original.count()
            await migrated(old, new)
            async with counting(new, before) as copy:
                assert differences(await copy.report(), await original.report()) == []
                for run in (original, copy):
                    run.log += after
                    await run.count()
                report = await copy.report()
                assert differences(report, await original.report()) == []
                assert report["events"]["duplicates"] > 0
                assert np.allclose((await copy.journal()).dense, (await original.journal()).dense)

    asyncio.run(check())


def test_every_type_of_key_is_copied_with_its_lifetime(redis_url, redis_cluster):
    old, new = settings_for(redis_url), settings_for(redis_cluster.url, cluster=True)
    here, there = (f"{{{settings.redis.prefix}}}:1:" for settings in (old, new))
    members = {b"\xff%d" % n: n for n in range(700)}

    async def check(source, target):
        async with counting(old, [stated(1)]) as original:
            await original.count()
        source.hset(here + "hash", mapping=members)
        source.zadd(here + "zset", members)
        source.sadd(here + "set", *members)
        source.expire(here + "set", 500)
        await migrated(old, new)
        assert target.hgetall(there + "hash") == source.hgetall(here + "hash")
        assert dict(target.zrange(there + "zset", 0, -1, withscores=True)) == members
        assert target.smembers(there + "set") == set(members)
        assert (target.ttl(there + "hash"), round(target.ttl(there + "set"), -2)) == (-1, 500)
        (record,) = target.scan_iter(f"{{{new.redis.prefix}*:r:1")
        assert target.ttl(record) == pytest.approx(old.join.horizon, abs=60)

    with redis.from_url(redis_url) as source, redis_cluster.client() as target:
        asyncio.run(check(source, target))


def test_a_key_that_is_scanned_twice_is_counted_once(redis_url, monkeypatch):
    scan = RedisConnection.scan

    async def twice(connection, start):
        async for keys in scan(connection, start):
            yield keys * 2
            yield keys

    async def check():
        old, new = settings_for(redis_url), settings_for(redis_url, 2)
        async with counting(old, map(stated, range(9))) as original:
            await original.count()
        monkeypatch.setattr(RedisConnection, "scan", twice)
        await migrated(old, new)
        async with counting(new) as copy:
            assert (await copy.report())["models"]["m"]["predictions"] == 9

    asyncio.run(check())


def test_half_a_copy_stops_workers_and_is_made_again(redis_url):
    old, new = settings_for(redis_url), settings_for(redis_url, 3)

    def interrupt(keys):
        if keys:
            raise StoreUnavailable("planted")

    async def check(client):
        def write_to_source(_):
            client.hincrby(f"{{{old.redis.prefix}}}:1:offsets", "t/1")

        with pytest.raises(Fatal, match="holds nothing"):
            await migrated(old, new)
        async with counting(old, mixed_traffic(0)) as original:
            await original.count()
            with pytest.raises(StoreUnavailable):
                await migrated(old, new, interrupt)
            with pytest.raises(Fatal, match="stop all of its workers"):
                await migrated(old, new, write_to_source)
            with pytest.raises(StoreMismatch, match="has not finished"):
                await RedisStore.open(new)
            await migrated(old, new)
            async with counting(new) as copy:
                assert differences(await copy.report(), await original.report()) == []
            for target in (old, new):
                with pytest.raises(Fatal, match="already holds a store"):
                    await migrated(old, target)

    with redis.from_url(redis_url) as client:
        asyncio.run(check(client))


def test_a_store_is_not_copied_while_a_worker_has_its_lease(redis_url):
    old, new = settings_for(redis_url), settings_for(redis_url, 2)

    async def check():
        async with counting(old, [stated(1)]) as original:
            await original.count()
        lease = EvaluationLease(old, "any")
        await lease.claim()
        with pytest.raises(Fatal, match="a worker is running"):
            await migrated(old, new)
        await lease.release()
        await lease.close()
        await migrated(old, new)

    asyncio.run(check())


def test_shards_that_stopped_within_a_batch_are_not_mixed(redis_url):
    async def check():
        old = settings_for(redis_url, 2)
        async with counting(old, map(stated, range(90))) as original:
            await original.count(1)
            with original.failing(0), pytest.raises(StoreUnavailable):
                await original.count()
        with pytest.raises(Fatal, match="different offsets"):
            await migrated(old, settings_for(redis_url))

    asyncio.run(check())


def test_figures_are_still_made_when_shard_0_has_lost_what_later_labels_took_back(redis_url):
    before = [payment(n) for n in range(30)] + [stated(n) for n in range(30)]
    before += [{"id": n, "correct": True, "time": NOW - 9} for n in range(30)]
    after = [{"id": f"p{n}", "label": 1, "prediction": payment(n)} for n in range(30)]
    after += [{"id": n, "correct": False} for n in range(30)]
    after += [stated(n, correct=True) for n in range(30, 35)] + [
        payment(30),
        stated("o", model="o"),
    ]
    old, new = settings_for(redis_url, **SECTIONS), settings_for(redis_url, 3, **SECTIONS)

    async def check(client):
        async with counting(old, before) as original:
            await original.count()
        await migrated(old, new)
        async with counting(new, before + after) as copy:
            await copy.count()
            keys = copy.store.shards[0].keys
            client.delete(*client.keys(f"{{{keys.tag}}}:*"))
            client.hset(keys.offsets, PARTITION, (await copy.store.moved(PARTITION)).offset)
            await copy.count()
            report = await copy.report()
            assert report["models"]["o"]["predictions"] == 1

    with redis.from_url(redis_url) as client:
        asyncio.run(check(client))
