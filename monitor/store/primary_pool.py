"""Connections to a single Redis that follow its address to the primary.

After a failover the old primary may stay up as a replica, with its connections open. It refuses
writes, but it goes on answering reads, however far behind it falls. So each connection asks its
server's role, and dials the address again if the answer is "replica".
"""

import time
from typing import Any

from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import ReadOnlyError, ResponseError

#: A connection asks for the role again before any command that comes this many seconds later.
_ROLE_TRUSTED = 1.0


class PrimaryPool(ConnectionPool):
    """Hands out only connections whose server has just said that it is the primary."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._trusted_until: dict[AbstractConnection, float] = {}

    def dial_again(self) -> None:
        """Have every connection reconnect before its next command."""
        self._trusted_until.clear()

    async def release(self, connection: AbstractConnection) -> None:
        """Also close the spare connections to an old primary, which may never be used again."""
        await super().release(connection)
        for spare in list(self._available_connections):
            if spare.is_connected and spare not in self._trusted_until:
                await spare.disconnect(nowait=True)

    async def ensure_connection(self, connection: AbstractConnection) -> None:
        if connection not in self._trusted_until:
            await connection.disconnect(nowait=True)
        was_open = connection.is_connected
        await super().ensure_connection(connection)
        if was_open and time.monotonic() < self._trusted_until.get(connection, 0):
            return
        if not await _is_replica(connection):
            self._trusted_until[connection] = time.monotonic() + _ROLE_TRUSTED
            return
        self.dial_again()
        if not was_open:
            raise ReadOnlyError("it is a replica, and redis.url must lead to the primary")
        await self.ensure_connection(connection)


async def _is_replica(connection: AbstractConnection) -> bool:
    """It asks with HELLO, which no ACL can forbid, unlike ROLE and INFO."""
    await connection.send_command("HELLO")
    try:
        reply: Any = await connection.read_response()
    except ResponseError:
        return False  # Behind a proxy that lacks the command, only a refused write can tell.
    fields = reply if isinstance(reply, dict) else dict(zip(reply[::2], reply[1::2], strict=True))
    return fields.get(b"role") == b"replica"
