"""Where state lives: Redis for workers, memory for replay and the demo.

`RedisStore` is in `monitor.store.redis`, so that the others needn't import a Redis client.
"""

from monitor.store.base import (
    Document,
    Move,
    OffsetMoved,
    Position,
    Rebuild,
    Shard,
    Store,
    StoreMismatch,
    StoreUnavailable,
)
from monitor.store.memory import MemoryStore

__all__ = [
    "Document",
    "MemoryStore",
    "Move",
    "OffsetMoved",
    "Position",
    "Rebuild",
    "Shard",
    "Store",
    "StoreMismatch",
    "StoreUnavailable",
]
