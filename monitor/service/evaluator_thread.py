"""Runs the evaluator in a thread, for a store that is in this process's memory."""

import asyncio
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from monitor.config import Settings
from monitor.service.evaluator import Evaluator, Job, P, T
from monitor.service.messages import OutgoingEvent
from monitor.service.service import Service
from monitor.threads import in_daemon_thread

#: A job runs for about this many seconds, and then gives way to a batch for up to that many.
_RUN_SECONDS, _GIVE_WAY_SECONDS = 0.005, 0.03


class EvaluatorThread:
    """Build it on the main loop."""

    def __init__(self, settings: Settings, service: Service) -> None:
        self._service, self._main = service, asyncio.get_running_loop()
        self._evaluator = Evaluator(settings, service.store, self._announce, time.time)
        self._loop = asyncio.new_event_loop()

    @contextmanager
    def running(self) -> Iterator["EvaluatorThread"]:
        """It doesn't wait for a job that is in progress at the end."""
        in_daemon_thread("evaluator", self._loop.run_forever)
        try:
            yield self
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)

    async def call(self, job: Job[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        async def run() -> T:
            with _giving_way(self._service.consumer.idle):
                return await job(self._evaluator, *args, **kwargs)

        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(run(), self._loop))

    async def _announce(self, events: Sequence[OutgoingEvent]) -> None:
        sending = asyncio.run_coroutine_threadsafe(self._service.announce(events), self._main)
        await asyncio.wrap_future(sending)


@contextmanager
def _giving_way(idle: threading.Event) -> Iterator[None]:
    """Pause this thread's loop during a batch, whose numpy calls would each wait for the GIL."""

    async def give_way() -> None:
        while True:
            await asyncio.sleep(_RUN_SECONDS)
            idle.wait(_GIVE_WAY_SECONDS)

    task = asyncio.create_task(give_way())
    try:
        yield
    finally:
        task.cancel()
