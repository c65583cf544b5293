"""Runs a service as a process: logs, signals, the exit status, and a deadline for stopping."""

import asyncio
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from typing import Any

import structlog

from monitor.errors import Fatal, Unavailable
from monitor.service import logs

log = structlog.get_logger()

#: Seconds from the decision to stop until the process ends, whatever it is doing. Ending at any
#: moment is safe, since a batch is committed whole or not at all.
DEADLINE = 7

#: Runs until it fails or is cancelled. The stack then holds what there is to close.
Work = Callable[[AsyncExitStack], Coroutine[Any, Any, None]]


def run_until_stopped(work: Work, log_level: str) -> int:
    """Run until SIGTERM, SIGINT or a failure, and return the exit status."""
    logs.configure(log_level)
    # A batch waits this long for the interpreter each time that another thread has it.
    sys.setswitchinterval(0.0005)
    # The modules live for ever, so the garbage collector need not scan them.
    gc.freeze()
    ending = _Ending()
    asyncio.run(_run(work, ending))
    return ending.status


class _Ending:
    status = 0
    _begun = False

    def begin(self) -> bool:
        """Start the deadline. Returns False if it is already running."""
        if self._begun:
            return False
        self._begun = True
        logs.silence_libraries()
        timer = threading.Timer(DEADLINE, lambda: os._exit(self.status))
        timer.daemon = True
        timer.start()
        return True

    def fail(self, error: BaseException) -> None:
        self.status = 1
        self.begin()
        if isinstance(error, Fatal | Unavailable):
            log.error(str(error))
        else:
            log.error("crashed", exc_info=error)

    def cancel_on_signal(self, task: asyncio.Task[Any]) -> None:
        # Unlike the loop's own handlers, this runs even while the loop is stuck in Python code.
        def on_signal(*_: object) -> None:
            if self.begin():
                task.get_loop().call_soon_threadsafe(task.cancel)

        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, on_signal)


async def _run(work: Work, ending: _Ending) -> None:
    async with AsyncExitStack() as stack:
        task = asyncio.create_task(work(stack))
        ending.cancel_on_signal(task)
        try:
            await task
        except asyncio.CancelledError as error:
            if ending.begin():  # No signal came, so a library cancelled something of its own.
                ending.fail(error)
            else:
                log.info("stopping")
        except Exception as error:
            ending.fail(error)
