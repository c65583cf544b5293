"""Counts several partitions at once, so that one batch works while others wait for a server."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from monitor.kafka.batches import MAX_BATCH_BYTES, Read
from monitor.service.messages import Partition

#: The most batches that are between decoding and their commits, and their most bytes in all.
IN_FLIGHT, _BYTES_IN_FLIGHT = 4, 2 * MAX_BATCH_BYTES
#: The most batches that wait for their turn.
WAITING = 16
#: The most seconds for which a batch gives way to urgent ones.
GIVES_WAY = 1.0


class Lanes:
    """Each partition has at most one batch in flight, and one that waits.

    A batch that waits takes in the messages that follow it, so it is up to date when its turn
    comes. The batch that has waited longest goes first, but one that isn't `urgent` gives way
    to those that are, unless that holds up the fetching. A batch's cost is largely fixed when it
    has many streams, so a few large batches of labels delay escalations less than many small ones.
    """

    def __init__(
        self,
        count: Callable[[Read], Coroutine[Any, Any, None]],
        batch_size: Callable[[Partition], int],
        urgent: Callable[[Partition], bool],
    ) -> None:
        self._count, self._batch_size, self._urgent = count, batch_size, urgent
        self._waiting: dict[Partition, Read] = {}
        #: Until when.
        self._giving_way: dict[Partition, float] = {}
        #: With each batch's bytes.
        self._flying: dict[Partition, tuple[asyncio.Task[None], int]] = {}
        self._pauses, self._pausing = 0, asyncio.Lock()
        self._failure: BaseException | None = None
        self._moved = asyncio.Event()

    def in_flight(self, partition: Partition) -> bool:
        return partition in self._flying

    async def add(self, read: Read) -> None:
        """Return once the batch has a place to wait. Call it from one task at a time."""
        partition = read.fetched.partition
        if not self._with_place(read):
            self._giving_way.clear()
            self._start_those_due()
        while not (placed := self._with_place(read)):
            await self._next_move()
        if partition not in self._waiting and not self._urgent(partition):
            self._giving_way[partition] = time.monotonic() + GIVES_WAY
            asyncio.get_running_loop().call_later(GIVES_WAY, self._start_those_due)
        self._waiting[partition] = placed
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
        ready = [each for each in self._waiting if each not in self._flying]
        if any(map(self._urgent, [*self._flying, *ready])):
            ready = [each for each in ready if self._giving_way.get(each, 0) <= time.monotonic()]
        for partition in ready:
            read = self._waiting[partition]
            size = read.size + sum(size for _, size in self._flying.values())
            if self._flying and (len(self._flying) >= IN_FLIGHT or size > _BYTES_IN_FLIGHT):
                return
            del self._waiting[partition]
            self._giving_way.pop(partition, None)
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
