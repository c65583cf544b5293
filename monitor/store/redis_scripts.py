"""Runs the Lua scripts in `lua/`, and writes the requests that they take.

A script's keys are declared, so a cluster can route it. All else goes in one MessagePack string,
because the client spends far more on a separate argument.
"""

import json
import math
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from hashlib import sha1
from importlib.resources import files
from itertools import chain, repeat
from operator import itemgetter
from typing import Any, NamedTuple
from uuid import uuid4

import msgpack

from monitor.join.relations import RELATED_KINDS
from monitor.store.base import COMPACT_EVERY, Position
from monitor.store.change import Change, Loaded
from monitor.store.redis_connection import RedisConnection
from monitor.store.redis_keys import ShardKeys, bucket_name
from monitor.store.stamp import READABLE, Stamp
from monitor.streams import Stream
from monitor.sums.buckets import JOURNAL, JOURNAL_KEPT
from monitor.sums.catalog import Catalog, StreamInfo

#: A shard keeps the handovers of a partition's last so many batches.
_HANDOVERS_KEPT = 100


class ScriptCall(NamedTuple):
    script: str
    keys: Sequence[str]
    request: Any

    async def run(self, connection: RedisConnection) -> Any:
        # Redis's MessagePack predates the binary type.
        packed = msgpack.packb(self.request, use_bin_type=False)
        return await connection.run_script(source(self.script), self.keys, packed)


@cache
def source(script: str) -> bytes:
    return (files(__package__) / "lua" / f"{script}.lua").read_bytes()


def commit_call(
    keys: ShardKeys, stamp: Stamp, change: Change, loaded: Loaded, position: Position | None
) -> ScriptCall:
    seen, records = loaded.records, change.records
    declared = [keys.meta, keys.offsets, keys.journal]
    declared += keys.handover + (position.partition if position else ""), *keys.catalog
    declared += map(keys.record.__add__, chain(records, change.groups))
    declared += map(keys.bucket, chain(change.marks, change.examples, change.sums))
    request = {
        "stamp": stamp.fields(change.format),
        "readable": dict.fromkeys(READABLE, True),
        "position": position_request(position),
        "basis": change.new_basis and change.new_basis.encode(),
        "records": list(records.values()),
        "lengths": list(map(len, map(seen.get, records, repeat(b"")))) if seen else [],
        "related_kinds": RELATED_KINDS,
        "horizon": _milliseconds(change.horizon),
        "kept_longer": _kept_longer(change),
        "groups": [
            (seen.get(id, b""), record, _milliseconds(kept))
            for id, (record, kept) in change.groups.items()
        ],
        "marks": list(change.marks.values()),
        "examples": list(change.examples.values()),
        "rows": list(map(itemgetter(0), change.sums.values())),
        "lifetimes": list(map(itemgetter(1), change.sums.values())),
        "compact_every": COMPACT_EVERY,
        "journal": {bucket_name(*b): b[2] for b in change.sums if b[1] == JOURNAL},
        "handover": change.handover and (change.handover, _HANDOVERS_KEPT, JOURNAL_KEPT),
        "streams": catalog_rows(change.streams),
        "newcomers": [stream_name(s) for s in change.streams if s not in loaded.catalog],
        "room": change.room,
        "catalog_size": len(loaded.catalog),
        "catalog_version": uuid4().hex,
    }
    return ScriptCall("commit", declared, request)


def _kept_longer(change: Change) -> dict[int, str]:
    """The longer lifetimes, by the number of their record, from 1."""
    kept = change.kept_longer
    numbered = enumerate(change.records, 1) if kept else ()
    return {number: _milliseconds(kept[id]) for number, id in numbered if id in kept}


def position_request(position: Position | None) -> dict[str, str] | None:
    if position is None:
        return None
    expected = "" if position.expected is None else str(position.expected)
    return {"partition": position.partition, "expected": expected, "next": str(position.next)}


def stream_name(stream: Stream) -> str:
    return json.dumps([stream.model, stream.version, stream.segment])


def as_read(rows: bytes) -> tuple[int, str]:
    """How a script recognises the rows that were read, whatever has been appended since."""
    return len(rows), sha1(rows, usedforsecurity=False).hexdigest()


def pairs(flat: list[Any]) -> Iterable[tuple[Any, Any]]:
    return zip(flat[::2], flat[1::2], strict=True)


def catalog_rows(catalog: Catalog) -> list[tuple[str, str, str, str]]:
    """Each stream's name, its classes and members, and when it was first and last seen."""
    return [
        (stream_name(stream), json.dumps([s.classes, s.members]), repr(s.first), repr(s.last))
        for stream, s in catalog.items()
    ]


def parse_catalog(streams: list[bytes], first: list[bytes], last: list[bytes]) -> Catalog:
    firsts, lasts = dict(pairs(first)), dict(pairs(last))
    return dict(_entry(name, names, firsts[name], lasts[name]) for name, names in pairs(streams))


# The whole catalog is read again whenever one entry changes.
@lru_cache(maxsize=8_192)
def _entry(name: bytes, names: bytes, first: bytes, last: bytes) -> tuple[Stream, StreamInfo]:
    classes, members, *_ = json.loads(names)
    info = StreamInfo(float(first), float(last), tuple(classes), tuple(members))
    return Stream(*json.loads(name)), info


def _milliseconds(seconds: float) -> str:
    return str(math.ceil(seconds * 1000))
