"""Counts several partitions at once, so that one batch works while others wait for a server."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from monitor.kafka.batches import MAX_BATCH_BYTES, Read
from monitor.service.messages import Partition

#: The most batches that are between decoding and their commits, and their most bytes in all.
IN_FLIGHT, _BYTES_IN_FLIGHT = 4, 2 * MAX_BATCH_BYTES
#: The most batches that wait for their turn.
WAITING = 16


class Lanes:
    """Each partition has at most one batch in flight, and one that waits.

    A batch that waits takes in the messages that follow it, so it is up to date when its turn
    comes. The batch that has waited longest goes first.
    """

    def __init__(
        self,
        count: Callable[[Read], Coroutine[Any, Any, None]],
        batch_size: Callable[[Partition], int],
    ) -> None:
        self._count, self._batch_size = count, batch_size
        self._waiting: dict[Partition, Read] = {}
        #: With each batch's bytes.
        self._flying: dict[Partition, tuple[asyncio.Task[None], int]] = {}
        self._pauses, self._pausing = 0, asyncio.Lock()
        self._failure: BaseException | None = None
        self._moved = asyncio.Event()

    def in_flight(self, partition: Partition) -> bool:
        return partition in self._flying

    async def add(self, read: Read) -> None:
        """Return once the batch has a place to wait. Call it from one task at a time."""
        while not (placed := self._with_place(read)):
            await self._next_move()
        self._waiting[read.fetched.partition] = placed
        self._start_those_due()

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """Enter once no batch is in flight, and no other such block is running."""
        self._pauses += 1
        try:
            async with self._pausing:
                while self._flying:
                    await self._next_move()
                yield
        finally:
            self._pauses -= 1
            self._start_those_due()

    async def watch(self) -> None:
        """Raise the first error of any batch. No batch starts after that.

        Cancelling it leaves the batches running, so that a worker that is stopping can finish them.
        """
        while self._failure is None:
            await self._next_move()
        raise self._failure

    def _with_place(self, read: Read) -> Read | None:
        if earlier := self._waiting.get(partition := read.fetched.partition):
            return earlier.joined(read, self._batch_size(partition))
        return read if len(self._waiting) < WAITING else None

    def _start_those_due(self) -> None:
        if self._pauses or self._failure:
            return
        for partition in [each for each in self._waiting if each not in self._flying]:
            read = self._waiting[partition]
            size = read.size + sum(size for _, size in self._flying.values())
            if self._flying and (len(self._flying) >= IN_FLIGHT or size > _BYTES_IN_FLIGHT):
                return
            del self._waiting[partition]
            self._flying[partition] = asyncio.create_task(self._fly(read)), read.size
            self._moved.set()

    async def _fly(self, read: Read) -> None:
        try:
            await self._count(read)
        except (Exception, asyncio.CancelledError) as error:
            self._failure = self._failure or error
        del self._flying[read.fetched.partition]
        self._moved.set()
        self._start_those_due()

    async def _next_move(self) -> None:
        self._moved.clear()
        await self._moved.wait()
