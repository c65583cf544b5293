"""Compacts a shard's buckets in the background, so that no batch waits for it."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

import structlog

from monitor.config.base import HOUR, MINUTE
from monitor.store.base import StoreUnavailable
from monitor.store.compaction import Compactor
from monitor.store.redis_connection import RedisConnection
from monitor.store.redis_keys import ShardKeys
from monitor.store.redis_scripts import ScriptCall, as_read
from monitor.sums.buckets import Bucket
from monitor.sums.rows import compacted_length

log = structlog.get_logger()

_Key = tuple[int, int, int]

#: An hour or day bucket that this worker has left alone for so long is compacted a last time.
_SETTLED = 10 * MINUTE
#: Buckets are read so many at a time.
_READ_AT_ONCE = 100
#: One script compacts about this many bytes, since Redis serves nobody else meanwhile.
_COMPACTED_AT_ONCE = 500_000


class Compactions:
    """Compacting changes no sum. So one that is given up is just due again as its bucket grows."""

    def __init__(self, connection: RedisConnection, keys: ShardKeys) -> None:
        self.compactor = Compactor()
        self._connection, self._keys = connection, keys
        #: In order. A bucket stays until it is done, since commits meanwhile find it due again.
        self._due: dict[_Key, None] = {}
        #: The buckets written since the last sweep, and the sweep that last found each long one so.
        self._recent: set[_Key] = set()
        self._written: dict[_Key, float] = {}
        self._next_sweep = 0.0
        self._task: asyncio.Task[None] | None = None

    def after_commit(self, written: Iterable[_Key], grown: Iterable[_Key], now: float) -> None:
        self._recent.update(written)
        self._due |= dict.fromkeys([*grown, *self._settled(now)])
        if self._due and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._work())

    async def done(self) -> None:
        if self._task:
            await asyncio.wait([self._task])

    async def stop(self) -> None:
        self._due.clear()
        if self._task and self._task.cancel():
            await self.done()

    def _settled(self, now: float) -> list[_Key]:
        if now < self._next_sweep:
            return []
        self._next_sweep = now + MINUTE
        self._written |= {bucket: now for bucket in self._recent if abs(bucket[1]) >= HOUR}
        self._recent.clear()
        settled = [bucket for bucket, last in self._written.items() if now - last > _SETTLED]
        for bucket in settled:
            del self._written[bucket]
        return settled

    async def _work(self) -> None:
        while buckets := list(islice(self._due, _READ_AT_ONCE)):
            with suppress(StoreUnavailable):
                await self._compact(buckets)
            for bucket in buckets:
                self._due.pop(bucket, None)

    async def _compact(self, buckets: list[_Key]) -> None:
        keys = list(map(self._keys.bucket, buckets))
        stored = await self._connection.run("MGET", *keys)
        loose: dict[str, tuple[int, str, bytes]] = {}
        size = 0
        for bucket, key, rows in zip(buckets, keys, stored, strict=True):
            if rows and compacted_length(rows) != len(rows):
                try:
                    loose[key] = *as_read(rows), self.compactor.compact(Bucket(*bucket), rows)
                    size += len(rows)
                except Exception as error:
                    log.error("a bucket cannot be compacted", key=key, cause=repr(error))
            if loose and (size >= _COMPACTED_AT_ONCE or key == keys[-1]):
                await ScriptCall("compact", list(loose), list(loose.values())).run(self._connection)
                loose, size = {}, 0
