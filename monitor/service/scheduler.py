"""Has the evaluator test for drift and evaluate, by the wall clock."""

import asyncio
import time
from typing import NamedTuple

import structlog
from msgspec.structs import replace

from monitor.errors import Unavailable
from monitor.service.evaluator import Evaluator, Job
from monitor.service.metrics import Metrics
from monitor.service.publication import Publication
from monitor.service.upkeep import Upkeep

log = structlog.get_logger()

#: A task that costs more than this share of a CPU runs less often.
_CPU_SHARE = 0.1
#: With more than this many messages waiting, evaluation keeps to a smaller share, as far as that
#: leaves it a period of up to so many seconds. Drift tests cost the same however often they run.
_BACKLOG, _BACKLOG_SHARE, _BACKLOG_PERIOD = 50_000, 0.03, 30.0
_PAGE_REFRESH = 30.0

_TASKS: dict[str, Job[[], Publication | None]] = {
    "drift": Evaluator.test_for_drift,
    "evaluate": Evaluator.evaluate,
}


class _Attempt(NamedTuple):
    failed: bool
    cpu: float = 0.0
    publication: Publication | None = None


class Scheduler:
    """Runs each task `every` so many seconds, while it is `on_duty`.

    A task that fails is logged, counted and tried again. Counting goes on meanwhile.
    """

    def __init__(self, upkeep: Upkeep, every: float, metrics: Metrics) -> None:
        self._upkeep, self._every, self._metrics = upkeep, every, metrics
        self._took: dict[str, float] = {}
        self.on_duty = asyncio.Event()
        self.on_duty.set()
        #: The tasks whose last run failed.
        self.failing: set[str] = set()

    async def run(self) -> None:
        """Run until cancelled."""
        due = dict.fromkeys(_TASKS, time.monotonic())
        while True:
            name = min(due, key=due.__getitem__)
            await asyncio.sleep(due[name] - time.monotonic())
            await self.on_duty.wait()
            due[name] = await self._run(name)

    def note(self, took: dict[str, float]) -> None:
        """Show how long some tasks took, wherever they ran."""
        self._took = self._took | took
        for name, seconds in took.items():
            self._metrics.upkeep_time.labels(name).set(seconds)

    async def _run(self, name: str) -> float:
        """Returns when the task is next due."""
        began = time.monotonic()
        try:
            failed, cpu, publication = await self._upkeep.evaluator.call(_attempt, name)
        except Unavailable:  # Its process has died, and that has been logged.
            failed, cpu, publication = _Attempt(failed=True)
        self.failing = self.failing | {name} if failed else self.failing - {name}
        self._metrics.upkeep_failures.labels(name).inc(failed)
        self.note({name: time.monotonic() - began})
        period = max(self._every, cpu / _CPU_SHARE)
        if publication:
            if self._waiting() > _BACKLOG:
                period = max(period, min(cpu / _BACKLOG_SHARE, _BACKLOG_PERIOD))
            refresh = max(period, _PAGE_REFRESH)
            paced = replace(publication, period=period, refresh=refresh, took=self._took)
            self._upkeep.adopt(paced, began)
        return began + period

    def _waiting(self) -> float:
        return sum(each.value for lag in self._metrics.lag.collect() for each in lag.samples)


async def _attempt(evaluator: Evaluator, name: str) -> _Attempt:
    began, failed, publication = evaluator.cpu_time(), True, None
    try:
        publication, failed = await _TASKS[name](evaluator), False
    except Unavailable as error:
        log.debug("periodic task postponed", task=name, cause=str(error))
    except Exception:
        log.exception("periodic task failed", task=name)
    return _Attempt(failed, evaluator.cpu_time() - began, publication)
