"""Has redis-py hand the arguments of long commands straight to hiredis.

Left alone, it first converts each argument in Python. A batch declares two keys for each request,
and converting them would take a sixth of a worker's time.
"""

from typing import Any

import hiredis
from redis.asyncio.connection import AbstractConnection

#: The commands that name a batch's keys. Their arguments must be `str`, `bytes` or `int`.
_LONG = ("EVALSHA", "MGET")


def packing_directly(base: type[AbstractConnection]) -> type[AbstractConnection]:
    """A subclass of a plain, TLS or Unix connection."""

    def pack_command(self: AbstractConnection, *words: Any) -> list[bytes]:
        if words[0] in _LONG:
            return [hiredis.pack_command(words)]
        return base.pack_command(self, *words)

    return type(base.__name__, (base,), {"pack_command": pack_command})
