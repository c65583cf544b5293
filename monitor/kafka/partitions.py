"""Keeps this worker's partitions in step with the offsets in Redis.

Redis's offset says what has been *counted*, and moves back when Redis loses writes. The consumer
group's offset says what has been *sent* to reviewers, and never moves back. Whenever anything
disagrees, the partition is dropped and opened again from those two facts.
"""

import asyncio
import time
from bisect import bisect_left
from collections.abc import Collection, Iterator
from contextlib import suppress
from operator import attrgetter

import structlog
from aiokafka import TopicPartition

from monitor.config import Settings
from monitor.events import Role
from monitor.kafka.assignment import Assignment
from monitor.kafka.lag import measure_lag
from monitor.kafka.metrics import WorkerMetrics
from monitor.kafka.opening import Opener
from monitor.kafka.read_back import ReadBack
from monitor.kafka.reader import Extent, Reader
from monitor.service.messages import Fetched, partition_name
from monitor.service.service import Service
from monitor.store import OffsetMoved

log = structlog.get_logger()

_CHECK_SECONDS = 1
_HANDOVER_SECONDS = 2


class _Reassigned(Exception):
    """The assignment that some work was for has ended."""


class Partitions:
    """The Faust app's `Handler`. `keep_in_step` and `watch_lag` must run beside it."""

    def __init__(
        self, settings: Settings, service: Service, metrics: WorkerMetrics, opener: Opener
    ) -> None:
        self._settings, self._metrics, self._opener = settings, metrics, opener
        self._store, self._consumer, self._health = service.store, service.consumer, service.health
        topics = settings.kafka.topics
        self._roles: dict[str, Role] = {topics.predictions: "predictions", topics.labels: "labels"}
        self._read_back = ReadBack(settings.kafka)
        self._current: Assignment | None = None
        self._reader: Reader | None = None
        self._lock = asyncio.Lock()
        self._out_of_step = asyncio.Event()

    def assigned(self, reader: Reader, partitions: Collection[TopicPartition]) -> None:
        self._reader = reader
        self._current = Assignment(reader, sorted(partitions))
        self._health.assigned(partitions)
        self._metrics.partitions.set(len(partitions))
        self._out_of_step.set()
        log.info(
            "assigned", partitions=[partition_name(partition) for partition in sorted(partitions)]
        )

    async def revoked(self) -> None:
        """Let the batch in hand finish, so that the next owner doesn't send it again."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_HANDOVER_SECONDS), self._lock:
                pass
        ended, self._current = self._current, None
        if ended:
            await ended.commit()

    async def commit(self) -> None:
        if self._current:
            await self._current.commit()

    async def handle(self, fetched: Fetched) -> None:
        """Count a batch. If it isn't where the partition stands, the partition is opened again."""
        async with self._lock:
            if (own := self._current) and not await self._count(own, fetched):
                await own.reader.drop(fetched.partition)
                self._out_of_step.set()

    async def _count(self, own: Assignment, fetched: Fetched) -> bool:
        cursor = own.cursors.get(fetched.partition)
        if cursor is None or cursor.counted != fetched.start or own.awaits_past():
            return False
        for part in _split(fetched, [cursor.sent, *cursor.ahead]):
            role = self._roles[part.partition.topic]
            past = own.past if part.start < cursor.sent else None
            try:
                if not await self._consumer.consume(
                    role, part, past, wanted=lambda: self._current is own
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
                    await self._out_of_step.wait()
            self._out_of_step.clear()
            with self._health.checking("offsets"), suppress(_Reassigned):
                async with self._lock:
                    if own := self._current:
                        await self._reconcile(own)
                if own and own.awaits_past():
                    await self._recall(own)

    async def _reconcile(self, own: Assignment) -> None:
        offsets = await self._store.offsets(
            [partition_name(partition) for partition in own.partitions]
        )
        stored = {partition: offsets.get(partition_name(partition)) for partition in own.partitions}
        out_of_step = [
            partition
            for partition in own.partitions
            if not own.reader.reading(partition)
            or partition not in own.cursors
            or own.cursors[partition].counted != stored[partition]
        ]
        if not out_of_step:
            return
        for partition, extent in zip(
            out_of_step, await own.reader.extents(out_of_step), strict=True
        ):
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

        It doesn't hold the lock, because a worker whose fetching waits long leaves the group.
        """

        def progress() -> None:
            if self._current is not own:
                raise _Reassigned
            for partition in own.partitions:
                self._health.progressed(partition)

        past = await self._read_back.read(own.rebuilding(), progress)
        await past.restore_places(self._store.reserve, self._settings, time.time())
        async with self._lock:
            progress()
            own.past = past
            for partition, cursor in own.cursors.items():
                await own.reader.seek(partition, cursor.counted)

    async def watch_lag(self) -> None:
        """Ask Kafka every second where the logs end. It never waits for the batch in hand."""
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


def _split(fetched: Fetched, offsets: Collection[int]) -> Iterator[Fetched]:
    """A batch in parts, none of which spans any of these offsets."""
    partition, start, end, records = fetched
    for at in sorted({offset for offset in offsets if start < offset < end}):
        cut = bisect_left(records, at, key=attrgetter("offset"))
        yield Fetched(partition, start, at, records[:cut])
        start, records = at, records[cut:]
    yield Fetched(partition, start, end, records)
