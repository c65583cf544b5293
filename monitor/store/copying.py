"""Copies keys from one store's shards to another's, each to where that store looks for it.

It uses plain commands, because DUMP's format differs between releases of Redis and Valkey.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import msgpack
import numpy as np

from monitor.errors import Fatal
from monitor.join import groups
from monitor.join.claims import as_claims, claims_id, counts_in
from monitor.store.lease import LEASE
from monitor.store.redis_keys import named_bucket
from monitor.store.redis_scripts import ScriptCall
from monitor.store.redis_shard import RedisShard
from monitor.store.shard_set import shard_numbers, shard_of_hash
from monitor.sums.buckets import MARKS
from monitor.sums.defaults import MARK

#: Buckets may be far longer than records, so fewer are copied at once.
_BUCKETS_AT_ONCE = 20
_MEMBERS_AT_ONCE = 200

#: A string as it is copied: its name in its shard, its value, and its milliseconds left or −1.
_String = tuple[str, bytes, int]
#: Gives the number of the shard that each string goes to, with the string as it is to be there.
_Placing = Callable[[list[_String], int], Iterator[tuple[int, _String]]]


async def copy_shard(
    source: RedisShard, targets: Sequence[RedisShard], copied: Callable[[int], None]
) -> None:
    """Copy all but `meta`, the offsets and the catalog. `copied` is told of each few keys.

    Raises `Fatal` on finding that a worker is running.
    """
    keys, seen = source.keys, {source.keys.offsets, source.keys.moved, *source.keys.catalog}
    async for found in source.connection.scan(keys.base):
        if any(key.startswith(keys.evaluation) and key.endswith(LEASE) for key in found):
            raise Fatal(
                "a worker is running on the source: stop them all with SIGTERM, and try again"
            )
        records = [key for key in found if key.startswith(keys.record)]
        # A scan may give a key twice, and a bucket that was appended twice would count double.
        others = [k for k in dict.fromkeys(found) if not (k.startswith(keys.record) or k in seen)]
        seen.update(others)
        of_groups = [key for key in records if groups.is_record_id(key[len(keys.record) :])]
        await _copy_strings(source, [*set(records) - {*of_groups}], targets, "SET", _by_id)
        await _copy_strings(source, of_groups, targets, "APPEND", _as_claims)
        buckets = [key for key in others if key.startswith(keys.base + "s:")]
        for start in range(0, len(buckets), _BUCKETS_AT_ONCE):
            some = buckets[start : start + _BUCKETS_AT_ONCE]
            await _copy_strings(source, some, targets, "APPEND", _as_buckets)
        for key in set(others) - {*buckets}:
            if not key.startswith((keys.handover, keys.evaluation)):
                await _copy_whole(source, key, targets[0])
        copied(len(records) + len(others))


def _by_id(records: list[_String], shards: int) -> Iterator[tuple[int, _String]]:
    ids = (name.removeprefix("r:") for name, _, _ in records)
    return zip(shard_numbers(ids, shards).tolist(), records, strict=True)


def _as_claims(records: list[_String], shards: int) -> Iterator[tuple[int, _String]]:
    """A count's shard is forgotten, so every shard must heed it."""
    for name, record, left in records:
        name, counts = counts_in(name, record)
        yield 0, (name, counts, left) if shards == 1 else (claims_id(name), as_claims(counts), left)


def _as_buckets(buckets: list[_String], shards: int) -> Iterator[tuple[int, _String]]:
    """Marks go with their requests. Sums and samples may be anywhere, and go to shard 0."""
    for name, rows, left in buckets:
        if named_bucket(name).span != MARKS:
            yield 0, (name, rows, left)
            continue
        marks = np.frombuffer(rows, MARK)
        numbers = shard_of_hash(marks["request"].astype(np.intp), shards)
        for number in set(numbers.tolist()):
            yield number, (name, marks[numbers == number].tobytes(), left)


async def _copy_strings(
    source: RedisShard, keys: list[str], targets: Sequence[RedisShard], command: str, to: _Placing
) -> None:
    if not keys:
        return
    found = msgpack.unpackb(await ScriptCall("export", keys, None).run(source.connection), raw=True)
    names = (key.removeprefix(source.keys.base) for key in keys)
    strings = [(name, each[0], each[1]) for name, each in zip(names, found, strict=True) if each]
    by_shard = defaultdict(list)
    for number, string in to(strings, len(targets)):
        by_shard[targets[number]].append(string)
    for target, own in by_shard.items():
        declared = [target.keys.base + name for name, _, _ in own]
        request = command, [string[1:] for string in own]
        await ScriptCall("import", declared, request).run(target.connection)


async def _copy_whole(source: RedisShard, key: str, target: RedisShard) -> None:
    """Copy a key of any type that the monitor uses, under the same name."""
    kind = await source.connection.run("TYPE", key)
    if kind in (b"string", b"none"):
        await _copy_strings(source, [key], [target], "SET", lambda s, _: ((0, each) for each in s))
        return
    copy, cursor = target.keys.base + key.removeprefix(source.keys.base), None
    reader, writer = source.connection.client, target.connection.client
    scan = {b"hash": reader.hscan, b"set": reader.sscan, b"zset": reader.zscan}[kind]
    while cursor != 0:
        with source.connection.reaching():
            cursor, found = await scan(key, cursor or 0, count=_MEMBERS_AT_ONCE)
        if not found:
            continue
        with target.connection.reaching():
            if kind == b"hash":
                await writer.hset(copy, mapping=found)
            elif kind == b"set":
                await writer.sadd(copy, *found)
            else:
                await writer.zadd(copy, dict(found))
    if (left := await source.connection.run("PTTL", key)) >= 0:
        await target.connection.run("PEXPIRE", copy, left)
