"""Calls between a worker and its child, both ways. They are pickled, as the socket is private."""

import asyncio
import pickle
import socket
import time
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import Any, Self

from monitor.errors import Fatal, Unavailable

_LENGTH_BYTES = 8


class ChannelClosed(Unavailable):
    dependency = "The evaluator"


class Channel:
    """Any number of calls may be under way at once, for as long as `run` runs."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._numbers = count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._answering: set[asyncio.Task[None]] = set()
        #: When the other end last sent anything, by the monotonic clock.
        self.heard: float | None = None

    @classmethod
    async def over(cls, end: socket.socket) -> Self:
        return cls(*await asyncio.open_connection(sock=end, limit=1 << 20))

    @property
    def closed(self) -> bool:
        return self._writer.is_closing()

    async def call(self, *arguments: Any) -> Any:
        """What the other end's `answer` gives or raises. Raises `ChannelClosed`, too."""
        if self.closed:
            raise ChannelClosed("the evaluator's process has ended")
        number = next(self._numbers)
        self._waiting[number] = reply = asyncio.get_running_loop().create_future()
        try:
            self.send(("call", number, arguments))
            return await reply
        finally:
            del self._waiting[number]

    async def run(self, answer: Callable[..., Awaitable[Any]]) -> None:
        """Answer calls and take replies, until the other end closes."""
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    self._take(answer, *await self.receive())
        finally:
            self._writer.transport.abort()
            for reply in self._waiting.values():
                if not reply.done():
                    reply.set_exception(ChannelClosed("the evaluator's process has ended"))

    def _take(
        self, answer: Callable[..., Awaitable[Any]], kind: str, number: int, content: Any
    ) -> None:
        self.heard = time.monotonic()
        if kind == "call":
            self._answering.add(task := asyncio.create_task(self._reply(number, answer(*content))))
            task.add_done_callback(self._answering.remove)
        elif (reply := self._waiting.get(number)) and not reply.done():
            (reply.set_result if kind == "result" else reply.set_exception)(content)

    async def _reply(self, number: int, answering: Awaitable[Any]) -> None:
        try:
            self.send(("result", number, await answering))
        except (Fatal, Unavailable) as error:
            self.send(("error", number, error))
        except (Exception, asyncio.CancelledError):
            # It may not survive pickling, and its traceback wouldn't.
            self.send(("error", number, RuntimeError(traceback.format_exc())))

    def send(self, content: Any) -> None:
        """Before `run`, one end may send something that the other takes with `receive`."""
        message = pickle.dumps(content)
        if not self.closed:
            self._writer.write(len(message).to_bytes(_LENGTH_BYTES))
            self._writer.write(message)

    async def receive(self) -> Any:
        length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
        return pickle.loads(await self._reader.readexactly(length))
