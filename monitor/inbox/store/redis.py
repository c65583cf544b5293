"""The inbox in three Redis keys, which all workers share."""

from collections.abc import Iterator, Sequence
from hashlib import sha1
from importlib.resources import files
from typing import Any

import msgpack

from monitor.config.connections import RedisSettings
from monitor.inbox.store import RecordEdit
from monitor.store.redis_connection import RedisConnection

#: One command handles this many records at most, and one script about this many bytes.
_RECORDS, _BYTES = 200, 2_000_000


class RedisInboxStore:
    def __init__(self, settings: RedisSettings) -> None:
        connection = RedisConnection(settings)
        self._redis: Any = connection.client
        self._reaching = connection.reaching
        self._keys = [f"{{{settings.prefix}}}:1:inbox:{k}" for k in ("records", "index", "counts")]
        self._records, self._index, self._counts = self._keys
        self._swap = self._redis.register_script((files(__package__) / "swap.lua").read_bytes())

    async def get(self, ids: Sequence[str]) -> list[bytes | None]:
        found = []
        with self._reaching():
            for start in range(0, len(ids), _RECORDS):
                found += await self._redis.hmget(self._records, ids[start : start + _RECORDS])
        return found

    async def swap(self, edits: Sequence[RecordEdit]) -> list[bool]:
        made: list[bool] = []
        with self._reaching():
            for part in _parts(edits):
                request = msgpack.packb(list(map(_for_script, part)), use_bin_type=False)
                made += map(bool, await self._swap(self._keys, [request]))
        return made

    async def scan(self, after: bytes, before: bytes, limit: int) -> list[bytes]:
        with self._reaching():
            found = await self._redis.zrangebylex(
                self._index, b"(" + after, b"(" + before, 0, limit
            )
        return list(found)

    async def counts(self) -> dict[str, int]:
        with self._reaching():
            stored = await self._redis.hgetall(self._counts)
        return {name.decode(): int(count) for name, count in stored.items()}

    async def close(self) -> None:
        await self._redis.aclose()


def _parts(edits: Sequence[RecordEdit]) -> Iterator[Sequence[RecordEdit]]:
    start, size = 0, 0
    for stop, edit in enumerate(edits, 1):
        size += len(edit.expected or b"") + len(edit.record or b"")
        if size >= _BYTES or stop - start == _RECORDS or stop == len(edits):
            yield edits[start:stop]
            start, size = stop, 0


def _for_script(edit: RecordEdit) -> tuple[object, ...]:
    digest = sha1(edit.expected, usedforsecurity=False).hexdigest() if edit.expected else ""
    return edit.id, digest, edit.record or b"", edit.removed, edit.added, edit.counts
