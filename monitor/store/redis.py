"""The store in Redis. Its requests are spread over one or more shards, by their ids.

Each shard has the records, sums, samples and offsets of its own requests, and commits them
together, so it can lose writes and be rebuilt alone. Shard 0 also has all that is one for the
deployment. `shares.py` is how a batch is counted, and this is how the rest is read and written.
"""

from collections.abc import Mapping, Sequence
from typing import Self, TypeVar

from monitor.config import Settings
from monitor.events import Batch
from monitor.routing.budget import Claim, QueueHour
from monitor.store.base import CountShare, Document, Move, Position, Rebuild, StoreUnavailable
from monitor.store.redis_connection import RedisConnection, ServerInfo
from monitor.store.redis_keys import ShardKeys, shard_tags
from monitor.store.redis_shard import RedisShard
from monitor.store.shard_set import ShardSet, together
from monitor.store.shares import count_shares
from monitor.store.stamp import Stamp
from monitor.streams import Stream
from monitor.sums.buckets import Bucket
from monitor.sums.catalog import Catalog

T = TypeVar("T")

#: How a report says that `behind` has found any.
SHARD_BEHIND = "a shard has lost writes, and is not yet rebuilt"


class RedisStore:
    def __init__(self, connection: RedisConnection, settings: Settings, shards: int) -> None:
        stamp = Stamp(settings.calibration.bins, shards)
        self.connection = connection
        self.shards = [
            RedisShard(connection, ShardKeys(tag), stamp)
            for tag in shard_tags(settings.redis.prefix, shards)
        ]
        self._first, self._set = self.shards[0], ShardSet(self.shards)
        self._grouped = settings.has_groups()
        self._topics = settings.kafka.topics.predictions, settings.kafka.topics.labels

    @classmethod
    async def open(cls, settings: Settings, allow_replica: bool = False) -> Self:
        """Connect, and check that what is stored fits. Nothing is written.

        Without `allow_replica`, the store is unavailable whenever its address leads to a replica.
        """
        connection = RedisConnection(settings.redis, allow_replica)
        try:
            shards = settings.redis.shards or await _usual_shards(connection, settings.redis.prefix)
            store = cls(connection, settings, shards)
            await together(shard.check_fit() for shard in store.shards)
        except BaseException:
            await connection.close()
            raise
        return store

    async def close(self) -> None:
        for shard in self.shards:
            await shard.compactions.stop()
        await self.connection.close()

    async def info(self) -> ServerInfo:
        """Raises `StoreUnavailable` where INFO is forbidden, too."""
        return await self.connection.info([shard.keys.meta for shard in self.shards])

    async def placement(self) -> dict[int, str]:
        """Each shard's slot, with the address of its node."""
        return {s.keys.slot: await self.connection.node_of(s.keys.meta) for s in self.shards}

    async def first_node(self) -> str:
        return await self.connection.node_of(self._first.keys.meta)

    async def by_share(
        self, batch: Batch, position: Position | None, count: CountShare[T]
    ) -> list[T]:
        if len(self.shards) == 1:
            return [await count(self._first, batch)]
        return await count_shares(self._set, batch, position, count, self._grouped)

    async def offsets(self, partitions: Sequence[str]) -> dict[str, int]:
        each = await together(shard.offsets() for shard in self.shards)
        known = [name for name in partitions if all(name in offsets for offsets in each)]
        return {name: min(offsets[name] for offsets in each) for name in known}

    async def shard_offsets(self, partition: str) -> list[int]:
        each = await together(shard.offsets() for shard in self.shards)
        return sorted({offsets[partition] for offsets in each if partition in offsets})

    async def moved(self, partition: str) -> Move | None:
        each = await together(shard.moved(partition) for shard in self.shards)
        return min(filter(None, each), default=None)

    async def mark_moved(self, partition: str, move: Move) -> None:
        if len(self.shards) > 1:
            await together(shard.mark_moved(partition, move) for shard in self.shards)

    async def behind(self) -> list[int]:
        """The numbers of the shards that are known to have lost writes, and are not yet rebuilt."""
        return [0] * await self._first_is_behind() + await self._others_behind()

    async def _others_behind(self) -> list[int]:
        """Shard 0 commits each batch last, so no other is behind it for any other reason."""
        first = await self._first.offsets()
        others = await together(shard.offsets() for shard in self.shards[1:])
        return [number for number, own in enumerate(others, 1) if self.trails(own, first)]

    async def _first_is_behind(self) -> bool:
        """Shard 0 may be one batch behind the others, but had counted all that came before it."""
        if not (others := self.shards[1:]):
            return False
        used = any(await together(shard.has_streams() for shard in others))
        first, *each = await together(shard.offsets() for shard in self.shards)
        reached: dict[str, int] = {}
        for shard, offsets in zip(others, each, strict=True):
            for partition in (p for p in offsets if offsets[p] > first.get(p, 0)):
                if end := await shard.last_but_one(partition, offsets[partition]):
                    reached[partition] = max(end, reached.get(partition, 0))
        return (used and not first) or self.trails(await self._first.offsets(), reached)

    def trails(self, offsets: Mapping[str, int], others: Mapping[str, int]) -> bool:
        """Whether a shard with some offsets has yet to count what one with others has."""
        if others and not offsets:
            return True
        # A shard that was rebuilt never lists a topic that is no longer read.
        due = (p for p in others if p in offsets or p.rpartition("/")[0] in self._topics)
        return any(offsets.get(partition, 0) < others[partition] for partition in due)

    async def catalog(self) -> Catalog:
        return (await self._set.survey()).catalog

    async def retire(self, streams: Sequence[Stream], last: float) -> None:
        await together(shard.retire(streams, last) for shard in self.shards)

    async def read(self, buckets: Sequence[Bucket]) -> list[bytes]:
        """Joining buckets adds them. Each shard is read at one moment, but not at the same one."""
        each = await together(shard.read(buckets) for shard in self.shards)
        return list(map(b"".join, zip(*each, strict=True)))

    async def journal(self, before: float) -> list[Bucket]:
        """The drift tests wait for a rebuild, or they would take half-counted hours as whole."""
        if behind := await self._others_behind():
            raise StoreUnavailable(f"shard {behind[0]} has lost writes, and is not yet rebuilt")
        return await self._first.journal(before)

    async def reserve(
        self, claims: Sequence[Claim], position: Position | None = None
    ) -> list[bool]:
        return await self._first.reserve(claims, position)

    async def spent(self, queue_hours: Sequence[QueueHour]) -> list[int]:
        return await self._first.spent(queue_hours)

    async def versions(self) -> dict[str, str]:
        return await self._first.versions()

    async def document(self, name: str) -> Document | None:
        return await self._first.document(name)

    async def swap(
        self,
        name: str,
        version: str | None,
        data: bytes | None,
        consumed: Mapping[Bucket, bytes] | None = None,
    ) -> str | None:
        return await self._first.swap(name, version, data, consumed)

    async def rebuilt(self) -> Rebuild | None:
        return await self._first.rebuilt()

    async def mark_rebuilt(self, rebuild: Rebuild) -> None:
        await self._first.mark_rebuilt(rebuild)


async def _usual_shards(connection: RedisConnection, prefix: str) -> int:
    """How many shards the store has or, if it is new, one for each primary."""
    format, shards = await connection.run("HMGET", ShardKeys(prefix).meta, "format", "shards")
    return int(shards or 1) if format else await connection.primaries()
