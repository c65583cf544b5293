"""Reads partitions in whole batches, from offsets that the worker chooses."""

import asyncio
import random
from collections import OrderedDict
from collections.abc import Callable, Collection, Coroutine, Mapping
from itertools import count
from typing import Any, NamedTuple, TypeVar

from aiokafka import TopicPartition, errors

from monitor.config import Settings
from monitor.errors import Fatal
from monitor.kafka.batches import MAX_BATCH_BYTES, Read, sizes
from monitor.kafka.connection import REQUEST_TIMEOUT, KafkaUnavailable, client_options
from monitor.service.messages import Fetched, Partition

T = TypeVar("T")

_WAIT_MS = 200
#: A broker has one fetch at a time, so while it holds one for idle partitions, busy ones wait.
BROKER_WAIT_MS = 25
#: A quiet labels partition rests for a random time in this range, so that they wake apart.
_LABELS_REST = 0.25, 0.75
#: Records are unpacked this many at a time, since compressed ones may be far larger than a fetch.
_SLICE = 100
#: To aiokafka, no partitions means all of them.
_NO_PARTITION = TopicPartition("", -1)
_DENIED = (errors.TopicAuthorizationFailedError, errors.GroupAuthorizationFailedError)


class Extent(NamedTuple):
    """Where a partition's log starts and ends, and how far the group has committed."""

    start: int
    end: int
    committed: int | None


class _Position(NamedTuple):
    offset: int
    seek: int


def consumer_options(settings: Settings) -> dict[str, Any]:
    session_ms = int(settings.kafka.session_timeout * 1000)
    return client_options(settings.kafka) | {
        "group_id": settings.kafka.group,
        "enable_auto_commit": False,
        "auto_offset_reset": "none",
        "isolation_level": "read_committed",
        "fetch_max_wait_ms": BROKER_WAIT_MS,
        "fetch_max_bytes": 16 * 2**20,
        "max_partition_fetch_bytes": 2 * 2**20,
        "session_timeout_ms": session_ms,
        "heartbeat_interval_ms": min(session_ms // 6, 3_000),
        # A member that gives up waiting for a rebalance starts another.
        "rebalance_timeout_ms": (REQUEST_TIMEOUT - 2) * 1000,
        "max_poll_interval_ms": max(session_ms, int(settings.worker.stall_timeout * 1000)),
        # This is how soon added partitions are noticed.
        "metadata_max_age_ms": 10_000,
    }


class Reader:
    """A member of the consumer group that reads a partition only once it is told where.

    Build it, and call `suspend` and `resume`, on the loop of the consumer's thread. The other
    methods are for any loop. They raise `KafkaUnavailable`, or `Fatal` when access is denied.
    """

    def __init__(self, settings: Settings, consumer: Any) -> None:
        """`consumer` is an aiokafka consumer that was made with `consumer_options`."""
        self.consumer = consumer
        self._loop = asyncio.get_running_loop()
        self._labels = settings.kafka.topics.labels
        self._trickle = settings.worker.batch_size // 10
        #: The partition that has gone unread longest comes first.
        self._positions = OrderedDict[TopicPartition, _Position]()
        self._seeks = count()
        self._suspended = True

    def suspend(self) -> None:
        self._suspended = True
        self._positions.clear()

    def resume(self) -> None:
        self._suspended = False

    def reading(self, partition: TopicPartition) -> bool:
        """False until `seek`, and again after a rebalance or a failed fetch."""
        return partition in self._positions

    def is_stale(self, read: Read) -> bool:
        """Whether its partition has been dropped, or sought again, since a batch was fetched."""
        position = self._positions.get(read.fetched.partition)
        return position is None or position.seek != read.seek

    async def seek(self, partition: TopicPartition, offset: int) -> None:
        async def seek() -> None:
            if not self._suspended:
                self.consumer.seek(partition, offset)
                self._positions[partition] = _Position(offset, next(self._seeks))

        await self._call(seek())

    async def drop(self, partition: TopicPartition) -> None:
        """Stop reading a partition until the next `seek`."""

        async def drop() -> None:
            self._positions.pop(partition, None)

        await self._call(drop(), timeout=None)

    async def fetch(self, batch_size: Callable[[Partition], int]) -> list[Read]:
        """The next batches, or none after a short wait."""
        return await self._call(self._fetch(batch_size), timeout=None)

    async def ends(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        """How far each log can be read, which is up to its oldest open transaction.

        With no partitions, it just asks for a sign of life.
        """
        if not partitions:
            await self._call(self.consumer.topics())
            return {}
        return dict(await self._call(self.consumer.end_offsets(list(partitions))))

    async def high_watermarks(self) -> dict[TopicPartition, int]:
        """Where the logs being read ended at their last fetch, open transactions included."""

        async def look() -> dict[TopicPartition, int]:
            assigned = self.consumer.assignment()
            return {p: self.consumer.highwater(p) or 0 for p in self._positions if p in assigned}

        return await self._call(look())

    async def extents(self, partitions: list[TopicPartition]) -> list[Extent]:
        starts = await self._call(self.consumer.beginning_offsets(partitions))
        committed = [await self._call(self.consumer.committed(p)) for p in partitions]
        ends = await self.ends(partitions)
        return [Extent(starts[p], ends[p], c) for p, c in zip(partitions, committed, strict=True)]

    async def first_since(self, partition: TopicPartition, time: float) -> tuple[int, float] | None:
        """The offset and time of the first record that has a timestamp, at or after `time`."""
        query = {partition: max(1, int(time * 1000))}
        found = (await self._call(self.consumer.offsets_for_times(query)))[partition]
        return found and (found.offset, found.timestamp / 1000)

    async def commit(self, offsets: Mapping[TopicPartition, int]) -> None:
        await self._call(self.consumer.commit(dict(offsets)), timeout=2)

    async def _fetch(self, batch_size: Callable[[Partition], int]) -> list[Read]:
        try:
            found = await self._first_record()
            batches: list[Read] = []
            for partition, (start, seek) in list(self._positions.items()):
                records = found.get(partition, [])
                size = await self._fill(partition, records, batch_size(partition)) if records else 0
                if (end := await self.consumer.position(partition)) != start:
                    self._positions[partition] = _Position(end, seek)
                    self._positions.move_to_end(partition)
                    fetched = Fetched(partition, start, end, records)
                    self._rest_if_idle(fetched)
                    batches += Read(fetched, size, seek).pieces()
        except errors.KafkaError as error:
            self._positions.clear()
            if isinstance(error, errors.OffsetOutOfRangeError):
                return []  # whoever seeks next looks at the log's extent
            raise
        return batches

    async def _first_record(self) -> dict[TopicPartition, list[Any]]:
        """One record, of the partition that has gone unread longest, or the next to arrive.

        aiokafka would give all that it holds of one partition first, and only batches of different
        partitions can overlap.
        """
        for partition in list(self._positions):
            if found := await self.consumer.getmany(partition, max_records=1):
                return dict(found)
        partitions = _NO_PARTITION, *self._positions
        return dict(await self.consumer.getmany(*partitions, timeout_ms=_WAIT_MS, max_records=1))

    def _rest_if_idle(self, fetched: Fetched) -> None:
        """Let a trickle of labels gather: each batch has a fixed cost that escalations wait for."""
        partition, _, end, records = fetched
        is_few = partition.topic == self._labels and len(records) < self._trickle
        if is_few and end >= (self.consumer.last_stable_offset(partition) or 0):
            self.consumer.pause(partition)
            self._loop.call_later(random.uniform(*_LABELS_REST), self._wake, partition)

    def _wake(self, partition: TopicPartition) -> None:
        if partition in self.consumer.assignment():
            self.consumer.resume(partition)

    async def _fill(self, partition: TopicPartition, records: list[Any], batch_size: int) -> int:
        """Add what has already arrived, up to a batch, and return its size. It never waits."""
        size = sum(sizes(records))
        while (room := batch_size - len(records)) and size < MAX_BATCH_BYTES:
            more = await self.consumer.getmany(partition, max_records=min(room, _SLICE))
            if not more:
                break
            records += more[partition]
            size += sum(sizes(more[partition]))
        return size

    async def _call(
        self, call: Coroutine[Any, Any, T], timeout: float | None = REQUEST_TIMEOUT / 2
    ) -> T:
        future = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, self._loop))
        try:
            async with asyncio.timeout(timeout):
                return await future
        except _DENIED as error:
            raise Fatal(f"Kafka denied access: {error}. Check this user's ACLs.") from None
        except (errors.KafkaError, OSError) as error:
            raise KafkaUnavailable(str(error) or "no answer") from None
