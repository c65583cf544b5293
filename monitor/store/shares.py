"""Counts a batch exactly once on several shards, which can't commit together.

Each shard commits its share of the batch with an offset of its own. After a crash or a failover
the offsets differ. The partition is then read from the least, and a shard sits out each batch that
it has counted. Shard 0 goes last, so its offset vouches for all that the batch wrote there.

Three things belong to no one request, and a share settles each with shard 0 in a way that is safe
to repeat:
- A new stream is entered in shard 0's catalog first, which keeps the caps.
- A group is claimed there first, which lets it count only once (`join/claims.py`).
- Journal rows and examples are *handed over*, and shard 0 writes them in its own commit. A share's
  commit keeps a copy, in case shard 0 has to count the batch again alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from msgspec import msgpack

from monitor.events import Batch
from monitor.join import groups
from monitor.join.claims import GroupClaims, claims_id
from monitor.routing.budget import Claim
from monitor.store.base import CountShare, OffsetMoved, Position
from monitor.store.change import Change, Loaded
from monitor.store.shard_set import ShardSet, Survey, split, together
from monitor.sums.appends import Appends, merged
from monitor.sums.buckets import JOURNAL, Bucket

T = TypeVar("T")

#: The offset that ends a batch, which sets its copy apart from an equal one, and then its journal
#: rows and its examples.
_Handover = tuple[int, Appends, Appends]
_HANDOVER = msgpack.Decoder(_Handover)


async def count_shares(
    shards: ShardSet, batch: Batch, position: Position | None, count: CountShare[T], grouped: bool
) -> list[T]:
    """`grouped` says whether any model has `drift.group_by`."""
    survey = await shards.survey(position.partition if position else "")
    batches, handed = split(batch, len(shards.shards)), list[_Handover]()

    async def counted(number: int) -> T:
        share = _Share(shards, survey, number, handed, grouped)
        return await count(share, batches[number])

    due = _due(shards, survey, position)
    others = [number for number in due if number]
    if grouped:  # Shares that ran together would claim the same groups, and be stepped again.
        results = [await counted(number) for number in others]
    else:
        results = await together(map(counted, others))
    if 0 not in due:
        return results
    if position:
        ahead = [shard for number, shard in enumerate(shards.shards) if number not in due]
        for copies in await together(shard.handovers(position) for shard in ahead):
            handed += map(_HANDOVER.decode, copies)
    return [await counted(0), *results]


def _due(shards: ShardSet, survey: Survey, position: Position | None) -> list[int]:
    """The shards that have yet to count a batch. Each other one must have counted all of it."""
    if position is None:
        return list(range(len(shards.shards)))
    due = [n for n, offset in enumerate(survey.offsets) if offset == position.expected]
    ahead = [offset for offset in survey.offsets if offset != position.expected]
    if due and all(offset is not None and offset >= position.next for offset in ahead):
        return due
    for shard in shards.shards:
        shard.forget_cutoffs()
    raise OffsetMoved(min(survey.offsets, key=lambda offset: -1 if offset is None else offset))


class _Share:
    """One shard, as one batch's share of it is counted there."""

    def __init__(
        self, shards: ShardSet, survey: Survey, number: int, handed: list[_Handover], grouped: bool
    ) -> None:
        self._shards, self._survey, self._number = shards, survey, number
        self._own, self._first = shards.shards[number], shards.shards[0]
        self._first_offset, self._handed, self._grouped = survey.offsets[0], handed, grouped
        self._claims: GroupClaims | None = None

    async def load(self, ids: Sequence[str], position: Position | None = None) -> Loaded:
        loaded = await self._own.load(ids, position)
        if loaded.catalog is not self._survey.catalogs[self._number]:
            # A record may be of a model that has appeared since the survey.
            self._survey = await self._shards.survey()
        if self._grouped:
            named = {*filter(groups.is_record_id, ids), *groups.named_in(loaded.records.values())}
            stored = await self._first.records(list(map(claims_id, named)))
            self._claims = GroupClaims(self._number, named, loaded.records, stored)
            loaded = replace(loaded, records=loaded.records | self._claims.seen)
        return replace(loaded, catalog=self._survey.catalog, sharded=True)

    async def read(self, buckets: Sequence[Bucket]) -> list[bytes]:
        return await self._own.read(buckets)

    async def reserve(
        self, claims: Sequence[Claim], position: Position | None = None
    ) -> list[bool]:
        guard = position and position._replace(expected=self._first_offset)
        return await self._first.reserve(claims, guard)

    async def commit(
        self, change: Change, loaded: Loaded, position: Position | None = None
    ) -> bool:
        if await self._settle(change) and await self._commit(change, loaded, position):
            return True
        self._survey = await self._shards.survey()
        return False

    async def _settle(self, change: Change) -> bool:
        """Enter a change's new streams on shard 0, and claim its groups there."""
        if change.room is None and not change.groups:
            return True
        claims = self._claims
        shared = Change(
            change.now,
            change.horizon,
            groups=claims.extended(change.groups, change.now) if claims else {},
            streams={} if change.room is None else change.streams,
            room=change.room,
        )
        loaded = Loaded(claims.stored if claims else {}, self._survey.catalogs[0])
        return await self._first.commit(shared, loaded)

    async def _commit(self, change: Change, loaded: Loaded, position: Position | None) -> bool:
        catalog, whole = self._survey.catalogs[self._number], self._survey.catalog
        lacking = {s: whole[s] for s in whole.keys() - catalog} if len(catalog) < len(whole) else {}
        change = replace(change, streams=lacking | change.streams, room=None)
        loaded = replace(loaded, catalog=catalog)
        if self._claims:
            change = replace(change, groups=self._claims.own_counts(change.groups))
            loaded = replace(loaded, records=self._claims.records)
        if self._number == 0:
            return await self._own.commit(self._with_handed(change), loaded, position)
        journal = {bucket: rows for bucket, rows in change.sums.items() if bucket[1] == JOURNAL}
        sums = {bucket: rows for bucket, rows in change.sums.items() if bucket[1] != JOURNAL}
        handover = position.next if position else 0, journal, change.examples
        # When this shard is rebuilt alone, shard 0 has had these rows already.
        awaited = position and position.expected == self._first_offset
        copy = msgpack.encode(handover) if awaited else None
        change = replace(change, sums=sums, examples={}, handover=copy)
        if committed := await self._own.commit(change, loaded, position):
            self._handed.append(handover)
        return committed

    def _with_handed(self, change: Change) -> Change:
        sums = merged(change.sums, *(journal for _, journal, _ in self._handed))
        examples = {key: each for _, _, own in self._handed for key, each in own.items()}
        return replace(change, sums=sums, examples=examples | change.examples)
