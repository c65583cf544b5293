"""Lets a group count once when its requests are on several shards.

A shard has a record of the counts that it has made of a group. Before it commits one, it claims
that count in a record that all shards read. A shard heeds the others' claims but never its own,
so a claim whose commit failed or was lost doesn't stop the same request from counting again.
"""

import struct
from collections.abc import Iterable, Mapping

from monitor.join.groups import COUNT

#: A record of claims has one of these for each count: the shard's number, and the count.
_CLAIM = struct.Struct(f"<H{COUNT.size}s")
#: In place of a shard's number, for the counts that a store was migrated with.
_NO_SHARD = 0xFFFF
_SUFFIX = ":claims"

#: Records by id, each with the seconds to keep it.
_Changed = dict[str, tuple[bytes, float]]


def claims_id(record_id: str) -> str:
    return record_id + _SUFFIX


def counts_in(id: str, record: bytes) -> tuple[str, bytes]:
    """The id of a group's own record and its counts, from that record or from its claims."""
    if not id.endswith(_SUFFIX):
        return id, record
    return id.removesuffix(_SUFFIX), b"".join(count for _, count in _CLAIM.iter_unpack(record))


def as_claims(counts: bytes, shard: int = _NO_SHARD) -> bytes:
    return b"".join(_CLAIM.pack(shard, count) for count in _each(counts))


class GroupClaims:
    """Some groups as one shard sees them, from its `records` and the `stored` claims."""

    def __init__(
        self, shard: int, ids: Iterable[str], records: dict[str, bytes], stored: dict[str, bytes]
    ) -> None:
        self._shard, self.records, self.stored = shard, records, stored
        self._theirs = {id: [count for by, count in self._claims(id) if by != shard] for id in ids}
        #: The record that each group would have if there were only one shard.
        self.seen = {
            id: records.get(id, b"") + b"".join(theirs)
            for id, theirs in self._theirs.items()
            if theirs
        }

    def own_counts(self, changed: Mapping[str, tuple[bytes, float]]) -> _Changed:
        """Records that have changed from those `seen`, without the other shards' counts."""
        return {
            id: (b"".join(c for c in _each(record) if c not in self._theirs[id]), lifetime)
            for id, (record, lifetime) in changed.items()
        }

    def extended(self, changed: Mapping[str, tuple[bytes, float]], now: float) -> _Changed:
        """The records of claims that these changes need, without the claims that have lapsed."""
        extended = {}
        for id, (own, lifetime) in self.own_counts(changed).items():
            claims = dict.fromkeys([*self._claims(id), *((self._shard, c) for c in _each(own))])
            live = (_CLAIM.pack(by, count) for by, count in claims if COUNT.unpack(count)[-1] > now)
            extended[claims_id(id)] = b"".join(live), lifetime
        return extended

    def _claims(self, id: str) -> Iterable[tuple[int, bytes]]:
        return _CLAIM.iter_unpack(self.stored.get(claims_id(id), b""))


def _each(counts: bytes) -> list[bytes]:
    return [counts[start : start + COUNT.size] for start in range(0, len(counts), COUNT.size)]
