"""One shard of the store in Redis. docs/storage.md lists its keys."""

import json
from collections.abc import Mapping, Sequence
from typing import Any
from uuid import uuid4

import msgpack

from monitor.join import groups
from monitor.join.basis import decode_basis
from monitor.routing.budget import Claim, QueueHour
from monitor.store.base import (
    Document,
    Move,
    OffsetMoved,
    Position,
    Rebuild,
    StoreMismatch,
)
from monitor.store.change import Change, Loaded
from monitor.store.redis_compaction import Compactions
from monitor.store.redis_connection import RedisConnection
from monitor.store.redis_keys import ShardKeys, bucket_name, named_bucket
from monitor.store.redis_scripts import (
    ScriptCall,
    as_read,
    commit_call,
    pairs,
    parse_catalog,
    position_request,
    stream_name,
)
from monitor.store.stamp import STAMP_FIELDS, Stamp
from monitor.streams import Stream
from monitor.sums.buckets import Bucket
from monitor.sums.catalog import Catalog


class RedisShard:
    def __init__(self, connection: RedisConnection, keys: ShardKeys, stamp: Stamp) -> None:
        self.connection, self.keys, self.stamp = connection, keys, stamp
        self._catalog: tuple[bytes, Catalog] = b"", {}
        self.compactions = Compactions(connection, keys)
        self._cutoffs = self.compactions.compactor.cutoffs

    async def check_fit(self) -> None:
        """Raises `StoreMismatch` if what is stored would be misread."""
        stored = await self.connection.run("HMGET", self.keys.meta, *STAMP_FIELDS)
        self.stamp.check(self.connection.address, *stored)

    async def load(self, ids: Sequence[str], position: Position | None = None) -> Loaded:
        offset, loaded = await self.peek(ids, position.partition if position else "")
        if position and offset != position.expected:
            self.forget_cutoffs()
            raise OffsetMoved(offset)
        records = loaded.records
        if named := [id for id in groups.named_in(records.values()) if id not in records]:
            records |= await self.records(named)
        return loaded

    async def peek(self, ids: Sequence[str], partition: str) -> tuple[int | None, Loaded]:
        """A partition's offset, with just the records of `ids` and the catalog, at one moment."""
        keys, (version, catalog) = self.keys, self._catalog
        declared = [keys.meta, keys.offsets, *keys.catalog, *map(keys.record.__add__, ids)]
        reply = await self._run("load", declared, [partition, version])
        offset, found, version, fresh, basis = msgpack.unpackb(reply, raw=True)
        if fresh:
            catalog = parse_catalog(*fresh)
            self._catalog = version, catalog
        records = {ids[index]: record for index, record in pairs(found)}
        basis = decode_basis(basis) if basis else None
        return _offset(offset), Loaded(records, catalog, basis, cutoffs=self._cutoffs)

    async def records(self, ids: Sequence[str]) -> dict[str, bytes]:
        stored = await self._get([self.keys.record + id for id in ids])
        return {id: record for id, record in zip(ids, stored, strict=True) if record}

    def forget_cutoffs(self) -> None:
        """Call this when Redis may have lost its samples."""
        self._cutoffs.clear()

    async def commit(
        self, change: Change, loaded: Loaded, position: Position | None = None
    ) -> bool:
        call = commit_call(self.keys, self.stamp, change, loaded, position)
        outcome, *details = await call.run(self.connection)
        if outcome == b"mismatch":
            self.stamp.check(self.connection.address, *details)
            raise StoreMismatch(
                f"Redis at {self.connection.address} has a damaged {self.keys.meta}"
            )
        if outcome == b"moved":
            raise OffsetMoved(_offset(details[0]))
        if outcome != b"ok":
            return False
        buckets = list(change.sums)
        self.compactions.after_commit(change.sums, [buckets[n - 1] for n in details], change.now)
        return True

    async def handovers(self, position: Position) -> list[bytes]:
        """What the batches that ended within a position left for shard 0, oldest first."""
        after = "-inf" if position.expected is None else f"({position.expected}"
        key = self.keys.handover + position.partition
        return list(await self.connection.run("ZRANGEBYSCORE", key, after, position.next))

    async def has_streams(self) -> bool:
        return bool(await self.connection.run("EXISTS", self.keys.catalog[0]))

    async def last_but_one(self, partition: str, offset: int) -> int | None:
        """Where its last handover but one ended, of those up to an offset."""
        key, client = self.keys.handover + partition, self.connection.client
        with self.connection.reaching():
            found = await client.zrevrangebyscore(key, offset, "-inf", 1, 1, withscores=True)
        return int(found[0][1]) if found else None

    async def moved(self, partition: str) -> Move | None:
        stored = await self.connection.run("HGET", self.keys.moved, partition)
        return Move(*json.loads(stored)) if stored else None

    async def mark_moved(self, partition: str, move: Move) -> None:
        await self.connection.run("HSET", self.keys.moved, partition, json.dumps(move))

    async def offsets(self) -> dict[str, int]:
        stored = await self.connection.run("HGETALL", self.keys.offsets)
        return {name.decode(): int(offset) for name, offset in stored.items()}

    async def retire(self, streams: Sequence[Stream], last: float) -> None:
        request = [list(map(stream_name, streams)), repr(last), uuid4().hex]
        await self._run("retire", [self.keys.meta, self.keys.catalog[-1]], request)

    async def read(self, buckets: Sequence[Bucket]) -> list[bytes]:
        return await self._get(self._bucket_keys(buckets))

    async def reserve(
        self, claims: Sequence[Claim], position: Position | None = None
    ) -> list[bool]:
        declared = [self.keys.offsets, *(self.keys.queue_hour(claim[0]) for claim in claims)]
        request = {"claims": [c[1:] for c in claims], "position": position_request(position)}
        outcome, details = await self._run("reserve", declared, request)
        if outcome == b"moved":
            raise OffsetMoved(_offset(details))
        return list(map(bool, details))

    async def spent(self, queue_hours: Sequence[QueueHour]) -> list[int]:
        return [await self.connection.run("SCARD", self.keys.queue_hour(q)) for q in queue_hours]

    async def journal(self, before: float) -> list[Bucket]:
        # A bucket that was compacted after the drift tests had read it would void their step.
        await self.compactions.done()
        names = await self.connection.run("ZRANGEBYSCORE", self.keys.journal, "-inf", f"({before}")
        closed = [named_bucket(name.decode()) for name in names]
        return sorted(closed, key=lambda bucket: (bucket.start, bucket.stream))

    async def versions(self) -> dict[str, str]:
        stored = await self.connection.run("HGETALL", self.keys.documents)
        return {name.decode(): version.decode() for name, version in stored.items()}

    async def document(self, name: str) -> Document | None:
        declared = [self.keys.documents, self.keys.document(name)]
        version, data = await self._run("document", declared, name)
        return Document(version.decode(), data) if version else None

    async def swap(
        self,
        name: str,
        version: str | None,
        data: bytes | None,
        consumed: Mapping[Bucket, bytes] | None = None,
    ) -> str | None:
        keys, fresh, consumed = self.keys, uuid4().hex, consumed or {}
        declared = [keys.meta, keys.documents, keys.document(name), keys.journal]
        request = {
            "name": name,
            "expected": version or "",
            "version": fresh,
            "data": data,
            "stamp": self.stamp.fields(),
            "consumed": [(bucket_name(*b), *as_read(rows)) for b, rows in consumed.items()],
        }
        swapped = await self._run("swap", declared + self._bucket_keys(list(consumed)), request)
        return fresh if swapped else None

    async def rebuilt(self) -> Rebuild | None:
        stored = await self.connection.run("GET", self.keys.rebuilt)
        return Rebuild(*json.loads(stored)[:2]) if stored else None

    async def mark_rebuilt(self, rebuild: Rebuild) -> None:
        await self.connection.run("SET", self.keys.rebuilt, json.dumps(rebuild))

    def _bucket_keys(self, buckets: Sequence[Bucket]) -> list[str]:
        return [self.keys.base + bucket_name(*bucket) for bucket in buckets]

    async def _get(self, keys: list[str]) -> list[bytes]:
        return [data or b"" for data in await self.connection.run("MGET", *keys)] if keys else []

    async def _run(self, script: str, keys: Sequence[str], request: Any) -> Any:
        return await ScriptCall(script, keys, request).run(self.connection)


def _offset(stored: bytes | None) -> int | None:
    return int(stored) if stored else None
