"""The lease on evaluation, in Redis, and what its holder last published."""

import math
from typing import Any, NamedTuple
from uuid import uuid4

from monitor.config import Settings
from monitor.store.redis_connection import RedisConnection
from monitor.store.redis_keys import ShardKeys
from monitor.store.redis_scripts import source

#: A lease that isn't renewed for this long is free.
LEASE_SECONDS = 6
#: How a lease's key ends.
LEASE = ":lease"
#: A publication is written and read in pieces of this many bytes.
_PIECE = 1 << 18


class PublicationStamp(NamedTuple):
    id: str
    #: In seconds. Redis counts it, so the workers' clocks need not agree.
    age: float
    pieces: int


class EvaluationLease:
    """One worker's side of it. Any method may raise `StoreUnavailable`."""

    def __init__(self, settings: Settings, name: str) -> None:
        self._connection = RedisConnection(settings.redis)
        base = f"{ShardKeys(settings.redis.prefix).evaluation}{name}"
        self._keys = [base + LEASE, base + ":draft", base + ":latest"]
        self._holder = uuid4().hex

    async def close(self) -> None:
        await self._connection.close()

    async def claim(self) -> bool:
        """Take or renew the lease, unless another has it. A full Redis refuses everyone."""
        return bool(await self._run("claim"))

    async def release(self) -> None:
        """Give up the lease, if this worker has it, with any unfinished publication."""
        await self._run("release")

    async def publish(self, id: str, data: bytes, age: float, lifetime: float) -> bool:
        """Replace the publication with one that expires when its age reaches its `lifetime`.

        Returns False, having replaced nothing, unless the lease is held from start to end.
        """
        starts = range(0, len(data), _PIECE)
        times = math.ceil(lifetime * 1000), math.floor((lifetime - age) * 1000)
        for number, start in enumerate(starts):
            piece = data[start : start + _PIECE]
            if not await self._run("publish", id, *times, len(starts), number, piece):
                return False
        return True

    async def stamp(self) -> PublicationStamp | None:
        id, lifetime, pieces, left = await self._run("stamp")
        if not id:
            return None
        return PublicationStamp(id.decode(), (int(lifetime) - left) / 1000, int(pieces))

    async def fetch(self, stamp: PublicationStamp) -> bytes | None:
        """Returns None if the publication is replaced or lost meanwhile."""
        pieces = []
        for number in range(stamp.pieces):
            id, piece = await self._connection.run("HMGET", self._keys[-1], "id", number)
            if id != stamp.id.encode():
                return None
            pieces.append(piece)
        return b"".join(pieces)

    async def _run(self, script: str, *arguments: str | bytes | int) -> Any:
        held = self._holder, LEASE_SECONDS
        lua = source(f"lease_{script}")
        return await self._connection.run_script(lua, self._keys, *held, *arguments)
