"""Puts the service together, from a source, a sink and a store."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from typing import Any, Protocol

from aiohttp import web

from monitor.config import Settings
from monitor.config.connections import HttpSettings
from monitor.inputs.messages.traced import TracedCalls
from monitor.notify.notifier import Notifier
from monitor.service.consumer import Consumer
from monitor.service.evaluator import Evaluator
from monitor.service.health import Health
from monitor.service.holds import HoldingProcessor
from monitor.service.ingest import Ingest
from monitor.service.messages import Inlet, OutgoingEvent, Sink
from monitor.service.metrics import Metrics
from monitor.service.otlp import OtlpReceiver, log_advice
from monitor.service.reports import Reports
from monitor.service.upkeep import Upkeep
from monitor.store import Store
from monitor.web import server
from monitor.web.access import Access


class Source(Protocol):
    """Where messages come from."""

    async def run(self, service: "Service") -> None:
        """Give batches to `service.consumer`. The service ends when this returns or raises."""


class Service:
    """Counts a source's messages into a store, sends outputs to a sink, and serves figures."""

    def __init__(
        self,
        settings: Settings,
        source: Source,
        sink: Sink,
        store: Store,
        metrics: Metrics,
        clock: Callable[[], float] = time.time,
        inlet: Inlet | None = None,
        counting_clock: Callable[[], float] | None = None,
    ) -> None:
        """A source that counts old messages as of their arrival gives a `counting_clock`."""
        self.processor = processor = HoldingProcessor(store, settings, clock)
        self.store, self._calls = store, TracedCalls()
        self.health = Health(settings.worker.stall_timeout, metrics)
        self.consumer = Consumer(
            settings, processor, sink, self.health, metrics, counting_clock or clock, self._calls
        )
        self.notifier = Notifier(
            settings, metrics.notifications, metrics.notifications_failing, clock
        )
        self.upkeep = Upkeep(settings, processor, Evaluator(settings, store, self.announce, clock))
        self.inlet = inlet
        self.access = access = Access(settings.http)
        reports = Reports(
            settings,
            self.upkeep,
            self.health,
            access,
            clock,
            has_inbox=lambda: processor.reviews is not None,
            incomplete=self._calls.advice.standing,
        )
        self.routes = [
            *reports.routes(),
            server.get("/policy", self.upkeep.policy_page),
            server.metrics_route(metrics.registry, self.upkeep.exposition),
            server.get("/healthz", self.health.healthz),
            server.get("/readyz", self.health.readyz),
            web.get("/login", access.guard(access.login)),
        ]
        self._otlp = None
        if inlet:
            self.routes += Ingest(settings, inlet, lambda: processor.policy, clock).routes(access)
            self._otlp = OtlpReceiver(settings.inputs, inlet, self._calls)
            self.routes += self._otlp.routes(access)
        self._source, self._sink = source, sink

    async def announce(self, alerts: Sequence[OutgoingEvent]) -> None:
        # The notifier comes first, so that people hear of an alert that the sink can't take.
        await self.notifier.queue(self.store, alerts)
        await self._sink.alerts(alerts)

    @asynccontextmanager
    async def listen(self, http: HttpSettings) -> AsyncIterator[int]:
        """Serve the routes, and give the port. Raises `Fatal` if it can't be bound."""
        try:
            async with server.serve(http, self.routes) as port:
                yield port
        finally:
            if self._otlp:
                await self._otlp.release(complete=True)

    async def run(self, *beside: Coroutine[Any, Any, None]) -> None:
        """Run the source and any jobs beside it, until one of them ends."""
        jobs = [self._source.run(self), self.notifier.run(self.store), log_advice(self._calls)]
        jobs.append(self.processor.follow_holds())
        if self._otlp:
            jobs.append(self._otlp.run())
        await until_one_ends(*jobs, *beside)


async def until_one_ends(*jobs: Coroutine[Any, Any, None]) -> None:
    """Run jobs together. When one returns or raises, cancel the rest and do as it did."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
