"""A store in this process's memory, which forgets by the clock it is given."""

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar
from uuid import uuid4

from monitor.config.base import HOUR
from monitor.events import Batch
from monitor.join import groups
from monitor.join.basis import Basis
from monitor.join.relations import collide
from monitor.routing.budget import Claim, QueueHour
from monitor.store.base import (
    COMPACT_EVERY,
    CountShare,
    Document,
    Move,
    OffsetMoved,
    Position,
    Rebuild,
)
from monitor.store.change import Change, Loaded
from monitor.store.compaction import Compactor
from monitor.streams import Stream
from monitor.sums.buckets import JOURNAL, MARKS, Bucket
from monitor.sums.catalog import Catalog, StreamInfo
from monitor.sums.rows import compacted_length

T = TypeVar("T")

_Key = tuple[int, int, int]


class MemoryStore:
    def __init__(self) -> None:
        self._offsets: dict[str, int] = {}
        self._catalog: dict[Stream, StreamInfo] = {}
        self._records: dict[str, bytes] = {}
        self._record_expiry: dict[str, float] = {}
        self._expiring_records: list[tuple[float, list[str]]] = []
        self._buckets: dict[_Key, bytes] = {}
        self._expiring_buckets: list[tuple[float, _Key]] = []
        self._journal: set[_Key] = set()
        self._queue_hours: defaultdict[QueueHour, set[str]] = defaultdict(set)
        self._documents: dict[str, Document] = {}
        self._rebuild: Rebuild | None = None
        self._basis: Basis | None = None
        self._compactor = Compactor()

    def expire(self, now: float) -> None:
        """Do what Redis does as time passes."""
        while self._expiring_records and self._expiring_records[0][0] <= now:
            for id in heapq.heappop(self._expiring_records)[1]:
                if self._record_expiry.get(id, math.inf) <= now:
                    del self._records[id], self._record_expiry[id]
        while self._expiring_buckets and self._expiring_buckets[0][0] <= now:
            del self._buckets[heapq.heappop(self._expiring_buckets)[1]]
        for queue_hour in [each for each in self._queue_hours if each.hour < now // HOUR - 1]:
            del self._queue_hours[queue_hour]

    async def by_share(
        self, batch: Batch, position: Position | None, count: CountShare[T]
    ) -> list[T]:
        return [await count(self, batch)]

    async def load(self, ids: Sequence[str], position: Position | None = None) -> Loaded:
        self._check(position)
        records = self._records
        found = {id: r for id in ids if (r := records.get(id))}
        found |= {id: r for id in groups.named_in(found.values()) if (r := records.get(id))}
        return Loaded(found, self._catalog, self._basis, cutoffs=self._compactor.cutoffs)

    async def commit(
        self, change: Change, loaded: Loaded, position: Position | None = None
    ) -> bool:
        self._check(position)
        if change.new_basis and self._basis:
            return False
        if any(self._records.get(id) != loaded.records.get(id) for id in change.groups):
            return False
        others = (
            len(self._catalog.keys() - loaded.catalog.keys() - change.streams.keys())
            if change.room is not None
            else 0
        )
        if others > (change.room or 0) or (records := self._merged(change, loaded)) is None:
            return False
        self._basis = self._basis or change.new_basis
        self._records.update(records)
        self._keep(list(records), change.now + change.horizon)
        for id, lifetime in change.kept_longer.items():
            self._keep([id] if id in records else [], change.now + lifetime)
        for id, (record, lifetime) in change.groups.items():
            self._records[id] = record
            self._keep([id], change.now + lifetime)
        for bucket, (rows, lifetime) in (change.sums | change.marks).items():
            self._append(bucket, rows, change.now + lifetime)
        # These stay, since a model has only a few and a replay reports on them at its end.
        self._buckets.update({key: example for key, (example, _) in change.examples.items()})
        if change.streams:
            self._catalog = self._catalog | {
                stream: seen.widened(self._catalog.get(stream, seen))
                for stream, seen in change.streams.items()
            }
        if position:
            self._offsets[position.partition] = position.next
        self.expire(change.now)
        return True

    async def offsets(self, partitions: Sequence[str]) -> dict[str, int]:
        return {name: self._offsets[name] for name in partitions if name in self._offsets}

    async def shard_offsets(self, partition: str) -> list[int]:
        return list((await self.offsets([partition])).values())

    async def moved(self, partition: str) -> Move | None:
        return None

    async def mark_moved(self, partition: str, move: Move) -> None:
        pass

    async def first_node(self) -> str:
        return ""

    async def catalog(self) -> Catalog:
        return self._catalog

    async def retire(self, streams: Sequence[Stream], last: float) -> None:
        self._catalog = self._catalog | {
            stream: replace(info, last=min(info.last, last))
            for stream in streams
            if (info := self._catalog.get(stream))
        }

    async def read(self, buckets: Sequence[Bucket]) -> list[bytes]:
        return [self._buckets.get(bucket, b"") for bucket in buckets]

    async def reserve(
        self, claims: Sequence[Claim], position: Position | None = None
    ) -> list[bool]:
        self._check(position)
        granted = []
        for queue_hour, holder, ceiling in claims:
            taken = self._queue_hours[queue_hour]
            if len(taken) < ceiling:
                taken.add(holder)
            granted.append(holder in taken)
        return granted

    async def spent(self, queue_hours: Sequence[QueueHour]) -> list[int]:
        return [len(self._queue_hours.get(queue_hour, ())) for queue_hour in queue_hours]

    async def journal(self, before: float) -> list[Bucket]:
        closed = [Bucket(*bucket) for bucket in self._journal if bucket[2] < before]
        return sorted(closed, key=lambda bucket: (bucket.start, bucket.stream))

    async def versions(self) -> dict[str, str]:
        return {name: document.version for name, document in self._documents.items()}

    async def document(self, name: str) -> Document | None:
        return self._documents.get(name)

    async def swap(
        self,
        name: str,
        version: str | None,
        data: bytes | None,
        consumed: Mapping[Bucket, bytes] | None = None,
    ) -> str | None:
        current, consumed = self._documents.get(name), consumed or {}
        if (current and current.version) != version:
            return None
        if not all(self._buckets.get(b, b"").startswith(rows) for b, rows in consumed.items()):
            return None
        for bucket, rows in consumed.items():
            if rest := self._buckets.pop(bucket, b"")[len(rows) :]:
                self._buckets[bucket] = rest
            else:
                self._journal.discard(bucket)
        fresh = uuid4().hex
        self._documents.pop(name, None)
        if data is not None:
            self._documents[name] = Document(fresh, data)
        return fresh

    async def rebuilt(self) -> Rebuild | None:
        return self._rebuild

    async def mark_rebuilt(self, rebuild: Rebuild) -> None:
        self._rebuild = rebuild

    def _check(self, position: Position | None) -> None:
        if position and (stored := self._offsets.get(position.partition)) != position.expected:
            raise OffsetMoved(stored)

    def _merged(self, change: Change, loaded: Loaded) -> dict[str, bytes] | None:
        """The change's records, with what others have added meanwhile, or None if they collide."""
        stored, as_loaded = self._records.get, loaded.records.get
        merged = dict(change.records)
        for id in [id for id in merged if stored(id) is not as_loaded(id)]:
            current, seen = stored(id, b""), as_loaded(id, b"")
            mine = merged[id][len(seen) :]
            if not current.startswith(seen) or collide(seen, current[len(seen) :], mine):
                return None
            merged[id] = current + mine
        return merged

    def _keep(self, ids: list[str], until: float) -> None:
        if ids and until < math.inf:
            expiry = self._record_expiry
            expiry.update({id: until for id in ids if expiry.get(id, 0) < until})
            heapq.heappush(self._expiring_records, (until, ids))

    def _append(self, bucket: _Key, rows: bytes, until: float) -> None:
        earlier = self._buckets.get(bucket, b"")
        grown = earlier + rows
        crossed = len(grown) // COMPACT_EVERY > len(earlier) // COMPACT_EVERY
        if crossed and bucket[1] != MARKS and len(grown) > 2 * compacted_length(grown):
            grown = self._compactor.compact(Bucket(*bucket), grown)
        self._buckets[bucket] = grown
        if bucket[1] == JOURNAL:
            self._journal.add(bucket)
        elif not earlier and until < math.inf:
            heapq.heappush(self._expiring_buckets, (until, bucket))
