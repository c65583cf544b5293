"""Which shard a request belongs to, and where all the shards stand."""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from operator import is_
from typing import Any, NamedTuple, TypeVar, cast
from zlib import crc32

import numpy as np

from monitor.events import Batch, Rows
from monitor.stats.grid import Ints
from monitor.store.redis_shard import RedisShard
from monitor.streams import Stream
from monitor.sums.catalog import Catalog, StreamInfo

T = TypeVar("T")


def shard_numbers(ids: Iterable[str], shards: int) -> Ints:
    """Stored records are found by this, so it must never change."""
    return shard_of_hash(np.fromiter(map(crc32, map(str.encode, ids)), np.intp), shards)


def shard_of_hash(crcs: Ints, shards: int) -> Ints:
    """The same, from the CRC-32 of each id, which is all that a mark has of it."""
    return crcs % shards


def split(batch: Batch, shards: int) -> list[Batch]:
    """Each shard's share of a batch, in the batch's order. What has no id goes to shard 0."""

    def divided(rows: Rows[Any]) -> list[Rows[Any]]:
        numbers = shard_numbers(rows.values("id"), shards)
        return [rows.take(np.flatnonzero(numbers == shard).tolist()) for shard in range(shards)]

    first, *others = zip(divided(batch.predictions), divided(batch.labels), strict=True)
    return [Batch(*first, batch.rejects, batch.absent, batch.found), *(Batch(*o) for o in others)]


async def together(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but a failure is raised only when no call is still running."""
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    return cast(list[T], outcomes)


class Survey(NamedTuple):
    """Each shard's offset in one partition, each one's own catalog, and the catalog of all."""

    offsets: list[int | None]
    catalogs: list[Catalog]
    catalog: Catalog


class ShardSet:
    """Every shard keeps a whole catalog, so that no shard's loss hides another's sums."""

    def __init__(self, shards: Sequence[RedisShard]) -> None:
        self.shards = shards
        self._last = Survey([], [{} for _ in shards], {})

    async def survey(self, partition: str = "") -> Survey:
        peeked = await together(shard.peek([], partition) for shard in self.shards)
        catalogs = [loaded.catalog for _, loaded in peeked]
        unchanged = all(map(is_, catalogs, self._last.catalogs))
        catalog = self._last.catalog if unchanged else _united(catalogs)
        self._last = Survey([offset for offset, _ in peeked], catalogs, catalog)
        return self._last


def _united(catalogs: Sequence[Catalog]) -> Catalog:
    united: dict[Stream, StreamInfo] = dict(catalogs[0])
    for catalog in catalogs[1:]:
        for stream, info in catalog.items():
            if (known := united.setdefault(stream, info)) is not info:
                later, earlier = (info, known) if info.last > known.last else (known, info)
                united[stream] = later.widened(earlier)
    return united
