"""Copies a whole store to another Redis or prefix, which may have another number of shards.

The source is only read. The target is stamped as unfinished until all is there, so no worker can
count on top of half a copy.
"""

import time
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import chain, permutations
from typing import NamedTuple
from uuid import uuid4

from monitor.config import Settings
from monitor.errors import Fatal
from monitor.join.basis import Basis
from monitor.store.base import Move
from monitor.store.copying import copy_shard
from monitor.store.redis import RedisStore
from monitor.store.redis_connection import RedisConnection
from monitor.store.redis_scripts import catalog_rows
from monitor.store.redis_shard import RedisShard
from monitor.store.stamp import SHARDED, UNFINISHED
from monitor.sums.catalog import Catalog


class _Standing(NamedTuple):
    """What changes if anything writes to a store, or if it moves or fails over."""

    offsets: list[dict[str, int]]
    documents: dict[str, str]
    placement: dict[int, str]

    @classmethod
    async def of(cls, store: RedisStore) -> "_Standing":
        offsets = [await shard.offsets() for shard in store.shards]
        return cls(offsets, await store.versions(), await store.placement())


async def migrate(
    source: RedisStore, to: RedisConnection, settings: Settings, copied: Callable[[int], None]
) -> RedisStore:
    """Make the store that `settings` name. Raises `Fatal`, or `StoreUnavailable`.

    It is safe to call again after either.
    """
    format = await _format(source.shards[0])
    if format is None:
        raise Fatal(
            f"Redis at {source.connection.address} holds nothing under the prefix "
            f"{source.shards[0].keys.tag}: check the database's number in --from, and --from-prefix"
        )
    before, basis = await _Standing.of(source), await _basis(source, settings)
    if any(source.trails(*pair) for pair in permutations(before.offsets, 2)):
        raise Fatal(
            "the source's shards have counted up to different offsets: let its workers catch up, "
            "stop them with SIGTERM, and try again"
        )
    target = RedisStore(to, settings, settings.redis.shards or await to.primaries())
    await _begin(target, settings)
    placement = await target.placement()
    for shard in source.shards:
        await copy_shard(shard, target.shards, copied)
    catalog = await source.catalog()
    if await _Standing.of(source) != before:
        raise Fatal("the source changed during the copy: stop all of its workers, and try again")
    formats = {await _format(shard) for shard in target.shards}
    if formats != {UNFINISHED} or await target.placement() != placement:
        raise Fatal("the target restarted, moved or failed over during the copy: try again")
    # A sharded store doesn't say whether its data needs format 2, so it is taken to.
    least = min(int(format), SHARDED - 1)
    offsets = dict(ChainMap(*before.offsets))
    for partition, offset in offsets.items():
        await target.mark_moved(partition, Move(offset, time.time()))
    for shard in reversed(target.shards):
        await _finish(shard, offsets, catalog, basis, least)
    return target


async def _format(shard: RedisShard) -> str | None:
    format = await shard.connection.run("HGET", shard.keys.meta, "format")
    return format.decode() if format else None


async def _basis(source: RedisStore, settings: Settings) -> Basis:
    """One basis under which every shard's records mean what they did."""
    stored = [(await shard.load([])).basis for shard in source.shards]
    if not (bases := [basis for basis in stored if basis]):
        return Basis.of(settings, time.time(), upgraded=True)
    since, unmarked = min(b.since for b in bases), max(b.unmarked_until for b in bases)
    first, *others = (replace(basis, since=since, unmarked_until=unmarked) for basis in bases)
    if any(other != first for other in others):
        raise Fatal(
            "a shard of the source was rebuilt from empty after labels.trusted had changed, so "
            "its records can't be mixed with the others'. Start a new store from Kafka instead"
        )
    return first


async def _begin(target: RedisStore, settings: Settings) -> None:
    """Stamp the target as unfinished, and delete what an earlier try left in it."""
    connection, first = target.connection, target.shards[0]
    if await _format(first) == UNFINISHED:
        tried = int(await connection.run("HGET", first.keys.meta, "shards") or 1)
        for shard in reversed(RedisStore(connection, settings, tried).shards):
            async for keys in connection.scan(shard.keys.base):
                if keys:
                    await connection.run("UNLINK", *keys)
            await connection.run("UNLINK", shard.keys.meta)
    if any([await _format(shard) for shard in target.shards]):
        raise Fatal(
            f"Redis at {connection.address} already holds a store under the prefix "
            f"{settings.redis.prefix}. Unless that is a finished copy that you can use, "
            "choose another redis.prefix"
        )
    for shard in target.shards:
        await _write_meta(shard, shard.stamp.fields() | {"format": UNFINISHED})


async def _finish(
    shard: RedisShard, offsets: dict[str, int], catalog: Catalog, basis: Basis, format: int
) -> None:
    run, (streams, first_seen, last_seen) = shard.connection.run, shard.keys.catalog
    for name, names, first, last in catalog_rows(catalog):
        await run("HSET", streams, name, names)
        await run("ZADD", first_seen, first, name)
        await run("ZADD", last_seen, last, name)
    for partition, offset in offsets.items():
        await run("HSET", shard.keys.offsets, partition, offset)
    fresh: dict[str, str | bytes] = {"basis": basis.encode(), "catalog": uuid4().hex}
    await _write_meta(shard, {**shard.stamp.fields(format), **fresh})


async def _write_meta(shard: RedisShard, fields: Mapping[str, str | bytes]) -> None:
    await shard.connection.run("HSET", shard.keys.meta, *chain(*fields.items()))
