"""Opens a partition: chooses its next offset, stores it, and reports whatever was lost."""

import time
from itertools import pairwise

import structlog
from aiokafka import TopicPartition

from monitor.config import Settings
from monitor.kafka import short_logs
from monitor.kafka.assignment import Assignment, Cursor
from monitor.kafka.metrics import WorkerMetrics
from monitor.kafka.reader import Extent, Reader
from monitor.kafka.resume import Resume, resume
from monitor.service.messages import partition_name
from monitor.service.service import Service
from monitor.store import Move, OffsetMoved, Rebuild

log = structlog.get_logger()


class Opener:
    """`starts` is what `agree_on_starts` gave."""

    def __init__(
        self, settings: Settings, service: Service, metrics: WorkerMetrics, starts: dict[str, int]
    ) -> None:
        self._settings, self._metrics, self._starts = settings, metrics, starts
        self._store, self._consumer = service.store, service.consumer

    async def open(
        self, own: Assignment, partition: TopicPartition, stored: int | None, extent: Extent
    ) -> Cursor:
        """Raises `OffsetMoved` if the store no longer has the partition at `stored`."""
        name = partition_name(partition)
        offsets = await self._store.shard_offsets(name)
        if stored is not None and offsets[:1] != [stored]:
            raise OffsetMoved(min(offsets, default=None))
        furthest = max(offsets, default=None)
        end = await short_logs.short_end(self._store, name, furthest, extent.end)
        move = await self._store.moved(name)
        if end is None:
            plan = await self._plan(own, partition, stored, extent, move.offset if move else 0)
            since = await self._complete_since(own.reader, partition, plan, extent, move)
        else:
            plan = short_logs.resume_short(self._settings.worker, name, furthest, end, extent)
            since = time.time() if plan.incomplete else 0.0
            # The group's offset is of the lost log too, and would pass new messages off as sent.
            if partition in own.cursors:
                own.cursors[partition] = Cursor(plan.position, plan.sent, None)
            await own.reader.commit({partition: plan.sent})
        if move:  # A shard that was emptied has forgotten it, and a short log may end before it.
            await self._store.mark_moved(name, Move(min(move.offset, plan.position), move.time))
        if plan.emptied or plan.incomplete:
            known = await self._store.rebuilt() or Rebuild(0, 0)
            emptied = time.time() if plan.emptied else known.time
            await self._store.mark_rebuilt(Rebuild(emptied, max(since, known.complete_since)))
        # Shards that are behind go forward, and take along those that they reach.
        ahead = [offset for offset in offsets if offset > plan.position]
        stops = [offset for offset in offsets if offset < plan.position] + [plan.position]
        if stored is None:
            await self._consumer.move(partition, None, stops[0])
        for start, stop in pairwise(stops):
            await self._consumer.move(partition, start, stop)
        if end is not None:
            # The furthest goes back last, since the finding is kept under its offset.
            while ahead:
                await self._consumer.move(partition, ahead.pop(0), plan.position)
            await short_logs.forget(self._store, name)
        if plan.lost:
            self._metrics.lost.inc(plan.lost)
            log.error("Kafka deleted uncounted messages", partition=name, lost=plan.lost)
        return Cursor(plan.position, plan.sent, extent.committed, ahead)

    async def _plan(
        self,
        own: Assignment,
        partition: TopicPartition,
        stored: int | None,
        extent: Extent,
        moved: int,
    ) -> Resume:
        """A rebuild never goes back past the offset at which the store was `moved`."""
        sent = max(moved, own.cursors[partition].sent if partition in own.cursors else 0)
        first = self._starts.get(partition_name(partition))
        plan = resume(stored, extent, sent=sent, horizon=moved, first=first)
        if plan.sent > plan.position and self._settings.worker.rebuild == "horizon":
            horizon = await self._horizon(own.reader, partition, extent)
            return resume(stored, extent, sent=sent, horizon=max(horizon, moved))
        return plan

    async def _horizon(self, reader: Reader, partition: TopicPartition, extent: Extent) -> int:
        """The first offset within `join.horizon`. A log that starts undated is all within it."""
        dated = await reader.first_since(partition, 0)
        if dated is None or dated[0] > extent.start:
            return 0
        first = await reader.first_since(partition, time.time() - self._settings.join.horizon)
        return first[0] if first else extent.end

    async def _complete_since(
        self,
        reader: Reader,
        partition: TopicPartition,
        plan: Resume,
        extent: Extent,
        move: Move | None,
    ) -> float:
        if not plan.incomplete:
            return 0.0
        if move and plan.position == move.offset:
            # The shard has forgotten the requests from before the move, so their repeats count
            # again for as long as it would have known them.
            return move.time + self._settings.join.horizon
        if plan.position > extent.start:
            return time.time() - self._settings.join.horizon
        oldest = await reader.first_since(partition, 0)
        return oldest[1] if oldest else time.time()
