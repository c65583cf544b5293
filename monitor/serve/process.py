"""`monitor serve` as a process."""

from contextlib import AsyncExitStack
from functools import partial

import structlog

from monitor.config import Settings
from monitor.serve.assembly import LocalService, assemble
from monitor.service.evaluator_thread import EvaluatorThread
from monitor.service.process import run_until_stopped
from monitor.service.scheduler import Scheduler
from monitor.web.server import address

log = structlog.get_logger()


def run(settings: Settings) -> int:
    """Serve until SIGTERM or SIGINT, and return the exit status."""
    return run_until_stopped(partial(_work, settings), settings.worker.log_level)


async def _work(settings: Settings, stack: AsyncExitStack) -> None:
    local, host = await assemble(settings, stack), settings.http.host
    port = await stack.enter_async_context(local.service.listen(settings.http))
    data = str(local.folder.path.absolute())
    log.info("started", url=address(host, port), data=data, host=host, port=port)
    if shut := local.service.access.shut:
        log.warning(shut)
    await local.run(_keep_up(local, settings))


async def _keep_up(local: LocalService, settings: Settings) -> None:
    upkeep = local.service.upkeep
    await local.source.caught_up.wait()
    with EvaluatorThread(settings, local.service).running() as upkeep.evaluator:
        await Scheduler(upkeep, settings.worker.evaluate_every, local.metrics).run()
