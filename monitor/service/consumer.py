"""Takes one fetched batch from bytes to its commit, and waits out failures on the way."""

import asyncio
import math
import threading
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar, get_args

import structlog

from monitor.config import Settings
from monitor.errors import Fatal, Unavailable
from monitor.events import Batch, Reject, Role, Rows
from monitor.inputs.messages.decoder import Decoder, schemas_named
from monitor.inputs.messages.framing import Codecs
from monitor.inputs.messages.traced import TracedCalls
from monitor.inputs.registry.client import RegistryUnavailable
from monitor.inputs.registry.lookups import Registry
from monitor.processor import Processor, SendOnce, TooHeavy
from monitor.routing.escalations import Escalation
from monitor.routing.past import PastDecisions
from monitor.service import failures
from monitor.service.batch_sizes import BatchSizes
from monitor.service.health import Health
from monitor.service.messages import Fetched, Partition, Sink, partition_name, stamps
from monitor.service.metrics import Metrics
from monitor.store import OffsetMoved, Position

log = structlog.get_logger()

T = TypeVar("T")

_RETRY_SECONDS = 0.5


class _Unwanted(Exception):
    """The batch's partition has gone to another worker."""


@dataclass(frozen=True)
class _Job:
    """One call of `consume`. A *part* of it is a range of indices into its messages."""

    role: Role
    fetched: Fetched
    past: PastDecisions | None
    wanted: Callable[[], bool]
    send: SendOnce
    events: list[Any] | None
    sizes: BatchSizes | None
    codecs: Codecs | None = None

    def learn(self, part: range, weight: int) -> None:
        if self.sizes:
            self.sizes.learn(self.fetched.partition, len(part), weight)

    def position(self, part: range) -> Position:
        partition, start, end, messages = self.fetched
        return Position(
            partition_name(partition),
            messages[part.start].offset if part.start else start,
            messages[part.stop].offset if part.stop < len(messages) else end,
        )


class Consumer:
    """A source calls it on the main loop, with one batch at a time for each partition."""

    def __init__(
        self,
        settings: Settings,
        processor: Processor,
        sink: Sink,
        health: Health,
        metrics: Metrics,
        clock: Callable[[], float],
        calls: TracedCalls,
    ) -> None:
        #: Set while no batch is being processed.
        self.idle = threading.Event()
        self.idle.set()
        self._decoders = {
            r: Decoder(settings.inputs, r, packs=True, calls=calls, in_columns=True)
            for r in get_args(Role)
        }
        self._processor, self._sink, self._clock = processor, sink, clock
        self._health, self._metrics = health, metrics
        self._max_failures = settings.worker.max_failures_per_hour
        registry = settings.schema_registry
        self._registry = Registry(registry) if registry.url else None
        self._looking_up = asyncio.Lock()
        metrics.registry_up.set_function(partial(health.is_up, RegistryUnavailable.dependency))

    async def consume(
        self,
        role: Role,
        fetched: Fetched,
        past: PastDecisions | None = None,
        wanted: Callable[[], bool] = lambda: True,
        events: list[Any] | None = None,
        sizes: BatchSizes | None = None,
    ) -> bool:
        """Count a batch, and return whether all of it was committed.

        With the decisions of the `past`, it is part of a rebuild, and sends nothing. While a
        server is unavailable, it tries again for as long as the batch is `wanted`.
        A source that has the `events` of all its messages, one for each, may give them.
        With `sizes`, commits are kept short, and it learns from each.
        Raises `OffsetMoved` unless the store has the partition at the batch's start, and `Fatal`
        if the monitor has failed on too many messages.
        """
        send = SendOnce(partial(self._send, fetched))
        job = _Job(role, fetched, past, wanted, send, events, sizes)
        try:
            job = await self._with_codecs(job)
            await self._isolate(job, range(len(fetched.messages)))
        except _Unwanted:
            return False
        return True

    async def move(self, partition: Partition, stored: int | None, offset: int) -> None:
        """Store an offset and nothing else. Raises `OffsetMoved` or `StoreUnavailable`."""
        position = Position(partition_name(partition), stored, offset)
        await self._processor.process(Batch(), self._clock(), position)

    async def _with_codecs(self, job: _Job) -> _Job:
        if self._registry is None:
            return job
        named = schemas_named((message.value, message.headers) for message in job.fetched.messages)
        async with self._looking_up:
            codecs = await self._patiently(job, partial(self._registry.codecs, named))
        return replace(job, codecs=codecs)

    async def _isolate(self, job: _Job, part: range) -> None:
        """Count a part. If that fails, count its halves in order, down to the message at fault."""
        began = time.monotonic()
        try:
            await self._count(job, part, self._decode(job, part), began)
            return
        except (Fatal, OffsetMoved, _Unwanted):
            raise
        except TooHeavy as heavy:
            job.learn(part, heavy.weight)
            failure = None
        except Exception as error:
            if not part:
                raise
            failure = failures.describe(error)
        if failure and len(part) == 1:
            await self._skip(job, part, failure)
            return
        if failure and len(part) == len(job.fetched.messages):
            name = partition_name(job.fetched.partition)
            log.warning("a batch failed, and is counted in parts", partition=name, cause=failure)
        await self._isolate(job, part[: len(part) // 2])
        await self._isolate(job, part[len(part) // 2 :])

    async def _skip(self, job: _Job, part: range, failure: str) -> None:
        """Refuse the one message of a part, if the allowance of failures has room for it."""
        began, now, message = time.monotonic(), self._clock(), job.fetched.messages[part.start]
        name = f"{partition_name(job.fetched.partition)}/{message.offset}"
        # Stamps in the future would each bring a fresh allowance.
        stamp = min(now, *stamps([message], now))
        reserve, limit = self._processor.store.reserve, self._max_failures
        await self._patiently(
            job, lambda: failures.allow_skipping(reserve, limit, name, stamp, failure)
        )
        log.error("the monitor failed on a message, and refuses it", message=name, cause=failure)
        reject = Reject(part.start, "internal", f"the monitor failed on this message: {failure}")
        await self._count(job, part, Batch(rejects=[reject]), began)

    def _decode(self, job: _Job, part: range) -> Batch:
        messages = job.fetched.messages[part.start : part.stop]
        times = stamps(messages, self._clock())
        if job.events is not None:
            rows = Rows(job.events[part.start : part.stop], list(part), times)
            return Batch(labels=rows) if job.role == "labels" else Batch(predictions=rows)
        return self._decoders[job.role].decode(
            values=[message.value for message in messages],
            origins=part,
            stamps=times,
            headers=(message.headers for message in messages),
            codecs=job.codecs,
        )

    async def _count(self, job: _Job, part: range, batch: Batch, began: float) -> None:
        process, position = self._processor.process, job.position(part)
        most = job.sizes.most_weight if job.sizes and len(part) > 1 else math.inf
        receipt = await self._patiently(
            job, lambda: process(batch, self._clock(), position, job.send, job.past, most)
        )
        job.learn(part, receipt.weight)
        self._health.progressed(job.fetched.partition)
        metrics = self._metrics
        metrics.messages.labels(job.role).inc(len(part))
        metrics.rebuilt.inc(len(part) if job.past else 0)
        metrics.batches.inc()
        metrics.retried.inc(receipt.retries > 0)
        metrics.batch_time.observe(time.monotonic() - began)

    async def _patiently(self, job: _Job, attempt: Callable[[], Awaitable[T]]) -> T:
        """Try until the servers are available. Raises `_Unwanted` if the job ends first."""
        activity = f"batch of {partition_name(job.fetched.partition)}"
        self.idle.clear()
        try:
            while job.wanted():
                try:
                    return await attempt()
                except Unavailable as error:
                    self._health.failed(activity, error)
                await asyncio.sleep(_RETRY_SECONDS)
            raise _Unwanted
        finally:
            self.idle.set()
            self._health.recovered(activity)

    async def _send(
        self, fetched: Fetched, escalations: list[Escalation], rejects: list[Reject]
    ) -> None:
        await self._sink.escalations(escalations)
        # One message may hold several events, and makes one dead letter.
        by_message = {reject.origin: reject for reject in rejects}
        letters = [(fetched.messages[index], reject) for index, reject in by_message.items()]
        await self._sink.dead_letters(fetched.partition, letters)
        for reject in by_message.values():
            self._metrics.rejects.labels(reject.cause).inc()
