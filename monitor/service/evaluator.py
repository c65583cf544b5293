"""The work that must not hold up a batch: evaluating, testing for drift, and making reports.

`monitor worker` gives it a process (`evaluator_process.py`), and `monitor serve` a thread
(`evaluator_thread.py`). The demo runs it between its batches.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from monitor.config import Settings
from monitor.drift import watcher
from monitor.evaluation.evaluator import evaluate, learn_policy
from monitor.service.misread_log import MisreadLog
from monitor.service.publication import Draft, PackedPolicy, Publication
from monitor.store import Store

P = ParamSpec("P")
T = TypeVar("T")

Job = Callable[Concatenate["Evaluator", P], Awaitable[T]]


class EvaluatorHost(Protocol):
    """Wherever an `Evaluator` runs."""

    async def call(self, job: Job[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a job there, and pass on its result or its error. Several may run at once.

        The job must be a named function, and its arguments and its result must be picklable.
        """


class Evaluator:
    """Use it on one event loop. It is its own host, for those who have nothing to hold up."""

    def __init__(
        self,
        settings: Settings,
        store: Store | Callable[[], Awaitable[Store]],
        announce: watcher.SendAlerts,
        clock: Callable[[], float],
    ) -> None:
        """In place of a store it takes a way to open one, so that it can start in an outage."""
        self.settings, self._store, self._announce, self._clock = settings, store, announce, clock
        self._opening = asyncio.Lock()
        self._misread_log = MisreadLog()
        self._cpu_aside = 0.0

    async def call(self, job: Job[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await job(self, *args, **kwargs)

    async def store(self) -> Store:
        async with self._opening:
            if callable(self._store):
                self._store = await self._store()
            return self._store

    def cpu_time(self) -> float:
        """The CPU-seconds of its own thread, and of the work that it has done `aside`."""
        return time.thread_time() + self._cpu_aside

    async def aside(self, work: Callable[[], T]) -> T:
        """Do a long stretch of work in another thread, so that other jobs go on."""

        def timed() -> tuple[T, float]:
            began = time.thread_time()
            return work(), time.thread_time() - began

        result, cpu = await asyncio.to_thread(timed)
        self._cpu_aside += cpu
        return result

    async def learn_policy(self) -> PackedPolicy:
        return PackedPolicy.of(await learn_policy(await self.store(), self.settings, self._clock()))

    async def test_for_drift(self) -> None:
        await watcher.advance(await self.store(), self.settings, self._clock(), self._announce)

    async def evaluate(self) -> Publication:
        store, draft = await self.store(), Draft()
        snapshot = await evaluate(store, self.settings, self._clock(), export=draft.add)
        await self._misread_log.tell(store, snapshot)
        return await self.aside(lambda: draft.finish(snapshot))
