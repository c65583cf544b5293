"""Has one process's batches take turns where they share a request.

The commit would catch such batches too, but the loser would have to be stepped again.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import cached_property


class _Turn:
    def __init__(self, ids: Sequence[str]) -> None:
        self._ids = ids
        self.over = asyncio.Event()

    @cached_property
    def ids(self) -> frozenset[str]:
        return frozenset(self._ids)


class Turns:
    def __init__(self) -> None:
        self._open: list[_Turn] = []

    @asynccontextmanager
    async def at(self, ids: Sequence[str]) -> AsyncIterator[None]:
        """Enter once every earlier block that has one of these ids has ended."""
        turn = _Turn(ids)
        earlier = [other.over for other in self._open if not other.ids.isdisjoint(turn.ids)]
        self._open.append(turn)
        try:
            for over in earlier:
                await over.wait()
            yield
        finally:
            self._open.remove(turn)
            turn.over.set()
