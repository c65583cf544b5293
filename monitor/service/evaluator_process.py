"""Runs a worker's evaluator in a child process, which ends with it and is replaced if it dies."""

import asyncio
import ctypes
import gc
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import NoReturn, Self

import structlog

from monitor.config import Settings
from monitor.drift.watcher import SendAlerts
from monitor.service import logs
from monitor.service.channel import Channel, ChannelClosed
from monitor.service.evaluator import Evaluator, Job, P, T
from monitor.service.service import until_one_ends
from monitor.store.redis import RedisStore

log = structlog.get_logger()

#: In seconds: how often the child is asked for a sign of life, how long it may give none before it
#: is killed, and the pause before another is started.
_ASK_EVERY, _LONGEST_SILENCE, _RESTART_AFTER = 1.0, 60.0, 1.0
_PR_SET_PDEATHSIG = 1


class EvaluatorProcess:
    """Enter it before any thread or event loop starts, and then use it inside `connected`.

    The first child is then a fork, which has nothing to import. A running worker can't be forked
    safely, and nor can any on macOS, so other children are new interpreters.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.pid: int | None = None

    def __enter__(self) -> Self:
        self._start(fork=sys.platform == "linux")
        return self

    def __exit__(self, *error: object) -> None:
        self._end()

    @asynccontextmanager
    async def connected(self, announce: SendAlerts, shards: int) -> AsyncIterator[Self]:
        """The child has no connection to Kafka, so it gives its alerts to `announce`.

        It is told the number of `shards`, since it could start while Redis has lost that.
        """
        redis = self._settings.redis.model_copy(update={"shards": shards})
        self._settings = self._settings.replace(redis=redis)
        await self._connect()
        keeping = asyncio.create_task(self._keep(announce))
        try:
            yield self
        finally:
            keeping.cancel()

    async def call(self, job: Job[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Raises `ChannelClosed` if the child dies first."""
        result: T = await self._channel.call(job, args, kwargs)
        return result

    def answered_within(self, seconds: float) -> bool:
        heard = self._channel.heard
        return not self._channel.closed and heard is not None and time.monotonic() - heard < seconds

    async def _keep(self, announce: SendAlerts) -> None:
        while True:
            try:
                await until_one_ends(self._channel.run(announce), self._until_silent())
            except Exception:
                log.exception("the evaluator's answer can't be read")
            log.error("the evaluator has ended, and is started again", status=self._end())
            while self.pid is None:
                await asyncio.sleep(_RESTART_AFTER)
                try:
                    self._start(fork=False)
                except OSError as error:
                    log.error("the evaluator can't be started", cause=str(error))
            await self._connect()

    async def _connect(self) -> None:
        self._channel = await Channel.over(self._socket)
        self._channel.send(self._settings)

    async def _until_silent(self) -> None:
        with suppress(TimeoutError, ChannelClosed):
            while True:
                await asyncio.wait_for(self.call(_sign_of_life), _LONGEST_SILENCE)
                await asyncio.sleep(_ASK_EVERY)

    def _start(self, fork: bool) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            if not fork:
                self.pid = os.posix_spawn(
                    sys.executable,
                    [sys.executable, "-P", "-c", f"import {__name__} as child; child.main()"],
                    os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                    file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)],
                )
            elif pid := os.fork():
                self.pid = pid
            else:
                self._socket.close()
                _be_the_child(theirs)

    def _end(self) -> int | None:
        """Return the child's exit status. It may be killed at any moment, as a worker may."""
        if (pid := self.pid) is None:
            return None
        self.pid = None
        os.kill(pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _be_the_child(end: socket.socket) -> NoReturn:
    """Run jobs until the worker's end of the socket closes, as it does however the worker dies."""
    try:
        if sys.platform == "linux":  # This ends even a child that is stopped or stuck.
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        # Ctrl-C and systemd signal the worker too, and it ends its child when it is ready to.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        # A collection would make a private copy of every page that is shared with the worker.
        gc.freeze()
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            asyncio.new_event_loop().run_until_complete(_run_jobs(end))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


async def _run_jobs(end: socket.socket) -> None:
    channel = await Channel.over(end)
    settings: Settings = await channel.receive()
    logs.configure(settings.worker.log_level)
    evaluator = Evaluator(settings, partial(RedisStore.open, settings), channel.call, time.time)
    await channel.run(lambda job, args, kwargs: job(evaluator, *args, **kwargs))


async def _sign_of_life(evaluator: Evaluator) -> None:
    """To answer at all is enough."""


def main() -> NoReturn:
    """Where a new interpreter begins. Its standard input is its end of the socket."""
    _be_the_child(socket.socket(fileno=0))
