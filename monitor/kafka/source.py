"""The two input topics as the service's source, with a Faust agent for each."""

import asyncio
from typing import Any, get_args

from monitor.config import Settings
from monitor.errors import Fatal
from monitor.events import Role
from monitor.kafka.internals import BatchApp
from monitor.kafka.metrics import WorkerMetrics
from monitor.kafka.opening import Opener
from monitor.kafka.partitions import Partitions
from monitor.kafka.starts import agree_on_starts
from monitor.service.service import Service, until_one_ends


class KafkaSource:
    def __init__(self, settings: Settings, metrics: WorkerMetrics) -> None:
        self._settings, self._metrics = settings, metrics
        self._app: BatchApp | None = None

    async def run(self, service: Service) -> None:
        """Consume until cancelled. Raises whatever made a part of the Faust app crash."""
        opener = Opener(self._settings, service, self._metrics, await self._starts(service))
        partitions = Partitions(self._settings, service, self._metrics, opener)
        self._app = app = BatchApp(self._settings, partitions)

        async def agent(stream: Any) -> None:
            async for delivery in stream:
                with delivery.handling() as batches:
                    for read in batches:
                        await partitions.lanes.add(read)

        for role in get_args(Role):
            app.agent(app.batches(getattr(self._settings.kafka.topics, role)), name=role)(agent)
        await until_one_ends(
            _run(app), partitions.lanes.watch(), partitions.keep_in_step(), partitions.watch_lag()
        )

    async def _starts(self, service: Service) -> dict[str, int]:
        """This comes before joining the group, so nothing sent to a ready worker is skipped."""
        while True:
            with service.health.checking("start offsets"):
                starts = await agree_on_starts(self._settings, service.store)
                break
            await asyncio.sleep(1)
        return starts

    async def leave_group(self) -> None:
        """Hand the partitions on at once. Otherwise they wait for the session to time out."""
        if self._app is not None:
            await self._app.handler.revoked()
            await asyncio.wait([asyncio.ensure_future(self._app.stop())], timeout=2)


async def _run(app: BatchApp) -> None:
    await app.start()
    await app.wait_until_stopped()
    raise app.crash_reason or Fatal("The Kafka consumer stopped.")
