"""Puts the service together on a data folder, for `monitor serve` and for the demo."""

import time
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from monitor.config import Settings
from monitor.inbox.assembly import with_inbox
from monitor.inbox.store.sqlite import SqliteInboxStore
from monitor.openapi.route import describing
from monitor.serve.folder import Folder, open_folder
from monitor.serve.inputs import InputLog
from monitor.serve.keeper import FolderKeeper
from monitor.serve.metrics import ServeMetrics
from monitor.serve.outputs import OutputLog
from monitor.serve.remote import serve_commands
from monitor.serve.snapshots import Snapshots
from monitor.serve.source import PARTITIONS, LogSource, counted_offsets
from monitor.serve.store import DurableStore
from monitor.serve.writer import LogWriter
from monitor.service.messages import Sink, partition_name
from monitor.service.service import Service

#: How many seconds of single events are gathered into one batch.
_LINGER = 0.1


@dataclass(frozen=True)
class LocalService:
    """The service and the parts of its folder. Nothing is counted until `run`."""

    service: Service
    folder: Folder
    store: DurableStore
    inputs: InputLog
    source: LogSource
    snapshots: Snapshots
    keeper: FolderKeeper
    metrics: ServeMetrics

    async def run(self, *beside: Coroutine[Any, Any, None]) -> None:
        """Count events and keep the folder, until one of the jobs `beside` that ends."""
        await self.service.run(self.keeper.run(self.service.health), *beside)


async def assemble(
    settings: Settings,
    stack: AsyncExitStack,
    clock: Callable[[], float] = time.time,
    linger: float = _LINGER,
    tap: Callable[[Sink], Sink] = lambda sink: sink,
) -> LocalService:
    """Open `serve.data` and load its state. `tap` may wrap the sink. Raises `Fatal`."""
    folder = stack.enter_context(open_folder(settings.serve.data, settings.calibration.bins))
    metrics, writer = ServeMetrics(), LogWriter(folder)
    stack.callback(writer.close)
    store, inputs = DurableStore(writer), InputLog(writer, clock)
    await store.restore(folder)
    inputs.restore(folder, await counted_offsets(store))
    outputs = OutputLog(folder, writer, metrics)
    snapshots = Snapshots(folder, store, writer, settings.serve.snapshot_every)
    source = LogSource(inputs, store, settings.worker.batch_size, linger, clock)
    keeper = FolderKeeper(settings.serve, folder, writer, snapshots, inputs, metrics)

    service = Service(settings, source, tap(outputs), store, metrics, clock, inputs, source.now)
    service.routes += [*outputs.routes(service.access), describing(service.routes)]
    for role, partition in PARTITIONS.items():
        metrics.lag.labels(role).set_function(partial(inputs.waiting, role))
        if not await store.offsets([partition_name(partition)]):
            await service.consumer.move(partition, None, 0)
    with service.health.checking("taking events"):
        await keeper.check_room()
    await service.upkeep.load_policy()
    open_inbox = partial(SqliteInboxStore, folder.path / "inbox.sqlite")
    await stack.enter_async_context(
        with_inbox(service, settings, metrics, open_inbox, by_default=True)
    )
    # So a hold applies to the first prediction that is posted after `monitor hold`.
    commands = serve_commands(folder, settings, store, inputs, service.processor.read_holds)
    await stack.enter_async_context(commands)
    return LocalService(service, folder, store, inputs, source, snapshots, keeper, metrics)
