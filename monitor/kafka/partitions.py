"""Keeps this worker's partitions in step with the offsets in Redis.

Redis's offset says what has been *counted*, and moves back when Redis loses writes. The consumer
group's offset says what has been *sent* to reviewers, and never moves back. Whenever anything
disagrees, the partition is dropped and opened again from those two facts.
"""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress

import structlog
from aiokafka import TopicPartition

from monitor.config import Settings
from monitor.events import Role
from monitor.kafka.assignment import Assignment
from monitor.kafka.batches import Read, split
from monitor.kafka.lag import measure_lag
from monitor.kafka.lanes import Lanes
from monitor.kafka.metrics import WorkerMetrics
from monitor.kafka.opening import Opener
from monitor.kafka.read_back import ReadBack
from monitor.kafka.reader import Extent, Reader
from monitor.service.batch_sizes import BatchSizes
from monitor.service.messages import Fetched, Partition, partition_name
from monitor.service.service import Service
from monitor.store import OffsetMoved

log = structlog.get_logger()

_CHECK_SECONDS = 1
_HANDOVER_SECONDS = 2


class _Reassigned(Exception):
    """The assignment that some work was for has ended."""


class Partitions:
    """The Faust app's `Handler`. `keep_in_step` and `watch_lag` must run beside it.

    Its `lanes` take the batches. A partition is opened only while they are paused.
    """

    def __init__(
        self, settings: Settings, service: Service, metrics: WorkerMetrics, opener: Opener
    ) -> None:
        self._sizes = BatchSizes(settings.worker)
        self.lanes = Lanes(self._handle, self.batch_size)
        self._settings, self._metrics, self._opener = settings, metrics, opener
        self._store, self._consumer, self._health = service.store, service.consumer, service.health
        topics = settings.kafka.topics
        self._roles: dict[str, Role] = {topics.predictions: "predictions", topics.labels: "labels"}
        self._read_back = ReadBack(settings.kafka)
        self._current: Assignment | None = None
        self._reader: Reader | None = None
        self._must_check = asyncio.Event()

    def batch_size(self, partition: Partition) -> int:
        return self._sizes.of(partition)

    def assigned(self, reader: Reader, partitions: Collection[TopicPartition]) -> None:
        self._reader = reader
        self._current = Assignment(reader, sorted(partitions))
        self._health.assigned(partitions)
        self._metrics.partitions.set(len(partitions))
        self._must_check.set()
        log.info(
            "assigned", partitions=[partition_name(partition) for partition in sorted(partitions)]
        )

    async def revoked(self) -> None:
        """Let the batches in flight finish, so that the next owner doesn't send them again."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_HANDOVER_SECONDS), self.lanes.paused():
                pass
        ended, self._current = self._current, None
        if ended:
            await ended.commit()

    async def commit(self) -> None:
        if self._current:
            await self._current.commit()

    async def _handle(self, read: Read) -> None:
        """Count a batch. If it isn't where the partition stands, the partition is opened again."""
        own = self._current
        if own and not own.reader.is_stale(read) and not await self._count(own, read.fetched):
            await own.reader.drop(read.fetched.partition)
            self._must_check.set()

    async def _count(self, own: Assignment, fetched: Fetched) -> bool:
        cursor = own.cursors.get(fetched.partition)
        if cursor is None or cursor.counted != fetched.start or own.awaits_past():
            return False
        for part in split(fetched, [cursor.sent, *cursor.ahead]):
            role = self._roles[part.partition.topic]
            past = own.past if part.start < cursor.sent else None
            try:
                if not await self._consumer.consume(
                    role, part, past, wanted=lambda: self._current is own, sizes=self._sizes
                ):
                    return False
            except OffsetMoved:
                return False
            cursor.counted, cursor.sent = part.end, max(cursor.sent, part.end)
        if own.past and not own.rebuilding():
            own.past = None
        return True

    async def keep_in_step(self) -> None:
        """Open new partitions at once, and check every second that Redis agrees with the rest."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS):
                    await self._must_check.wait()
            self._must_check.clear()
            with self._health.checking("offsets"), suppress(_Reassigned):
                if (own := self._current) and await self._out_of_step(own):
                    async with self.lanes.paused():
                        if own := self._current:
                            await self._reconcile(own)
                if own and own.awaits_past():
                    await self._recall(own)

    async def _out_of_step(self, own: Assignment) -> dict[TopicPartition, int | None]:
        """The partitions that need opening, each with its offset in Redis.

        One that has had a batch in flight meanwhile is left out, since a batch checks for itself.
        """
        before = {partition: cursor.counted for partition, cursor in own.cursors.items()}
        offsets = await self._store.offsets(list(map(partition_name, own.partitions)))

        def in_step(partition: TopicPartition, stored: int | None) -> bool:
            if not own.reader.reading(partition) or partition not in before:
                return False
            moved = own.cursors[partition].counted != before[partition]
            return stored == before[partition] or moved or self.lanes.in_flight(partition)

        stored = {partition: offsets.get(partition_name(partition)) for partition in own.partitions}
        return {partition: at for partition, at in stored.items() if not in_step(partition, at)}

    async def _reconcile(self, own: Assignment) -> None:
        if not (stored := await self._out_of_step(own)):
            return
        for partition, extent in zip(stored, await own.reader.extents(list(stored)), strict=True):
            with suppress(OffsetMoved):  # its last owner has just finished a batch
                await self._open(own, partition, stored[partition], extent)
        if own.awaits_past():
            for partition in own.partitions:
                await own.reader.drop(partition)

    async def _open(
        self, own: Assignment, partition: TopicPartition, stored: int | None, extent: Extent
    ) -> None:
        known = own.cursors.get(partition)
        cursor = own.cursors[partition] = await self._opener.open(own, partition, stored, extent)
        went_back = known is None or stored is None or stored < known.counted
        if went_back and cursor.counted < cursor.sent:
            own.past = None  # The places went too, and the rebuild may now start earlier.
            self._metrics.rewinds.inc()
            name = partition_name(partition)
            log.warning("rebuilding", partition=name, start=cursor.counted, end=cursor.sent)
        await own.reader.seek(partition, cursor.counted)

    async def _recall(self, own: Assignment) -> None:
        """Read the first pass's decisions, restore its places, and let the partitions go on.

        The lanes aren't paused meanwhile, as a worker whose fetching waits long leaves the group.
        """

        def progress() -> None:
            if self._current is not own:
                raise _Reassigned
            for partition in own.partitions:
                self._health.progressed(partition)

        past = await self._read_back.read(own.rebuilding(), progress)
        await past.restore_places(self._store.reserve, self._settings, time.time())
        async with self.lanes.paused():
            progress()
            own.past = past
            for partition, cursor in own.cursors.items():
                await own.reader.seek(partition, cursor.counted)

    async def watch_lag(self) -> None:
        """Ask Kafka every second where the logs end. It never waits for a batch."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            own = self._current
            if self._reader is None:
                continue
            with self._health.checking("Kafka probe"):
                if own:
                    await measure_lag(own, self._settings.kafka.topics, self._health, self._metrics)
                else:
                    await self._reader.ends([])
