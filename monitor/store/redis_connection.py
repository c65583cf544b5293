"""A connection to one Redis or to a cluster, which gives all its errors one type."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from hashlib import sha1
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from redis.asyncio import ConnectionPool, Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import (
    ClusterError,
    MovedError,
    NoScriptError,
    ReadOnlyError,
    RedisClusterException,
    RedisError,
)

from monitor.config.connections import RedisSettings
from monitor.store.base import StoreMismatch, StoreUnavailable
from monitor.store.packing import packing_directly
from monitor.store.primary_pool import PrimaryPool

_TIMEOUT = 5.0
#: To one node. Each batch in flight may need one for every shard there, so the client's 100 is few.
_MOST_CONNECTIONS = 10_000
SAFE_POLICY = "noeviction"


class ServerInfo(NamedTuple):
    """What INFO says of the whole server. Those that a server leaves out are None.

    Of several nodes, it has the memory of the fullest, and the worst policy.
    """

    used_bytes: int
    #: Its `maxmemory`, where 0 is no limit.
    limit_bytes: int
    eviction_policy: str | None
    #: Since the server started, under any prefix.
    evicted_keys: int | None
    is_replica: bool


class RedisConnection:
    """It connects when it is first used. Its methods raise `StoreUnavailable`."""

    def __init__(self, settings: RedisSettings, allow_replica: bool = False) -> None:
        """Without `allow_replica`, a single Redis is unavailable whenever it is a replica."""
        url = settings.url.get_secret_value()
        # Callers try again themselves, from the start of what they were doing.
        options: dict[str, Any] = {
            "socket_timeout": _TIMEOUT,
            "socket_connect_timeout": _TIMEOUT,
            "retry": Retry(NoBackoff(), 0),
            "max_connections": _MOST_CONNECTIONS,
        }
        #: Run its commands inside `reaching`.
        self.client: Any
        self.is_cluster = settings.cluster
        try:
            if settings.cluster:
                # The first address is kept, since it may be a name that outlives every node.
                self.client = RedisCluster.from_url(url, dynamic_startup_nodes=False, **options)
                of_nodes = self.client.get_connection_kwargs()
                of_nodes["connection_class"] = packing_directly(of_nodes["connection_class"])
            else:
                pool = (ConnectionPool if allow_replica else PrimaryPool).from_url(url, **options)
                pool.connection_class = packing_directly(pool.connection_class)
                self.client = Redis.from_pool(pool)
            #: Where the server is, without the password.
            self.address = urlsplit(url).netloc.rpartition("@")[2] or urlsplit(url).path
        except (ValueError, RedisClusterException):
            cluster = ", since a cluster has only database 0" if settings.cluster else ""
            raise StoreMismatch(f"redis.url must look like redis://HOST:PORT/0{cluster}") from None

    async def close(self) -> None:
        await self.client.aclose()

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Turn the client's errors into `StoreUnavailable`."""
        try:
            yield
        except (RedisError, RedisClusterException, OSError) as error:
            cause = str(error)
            if isinstance(error, MovedError):
                cause = "it is a node of a cluster, so set redis.cluster = true"
            elif "Cluster mode is not enabled" in cause:
                cause = "it isn't a node of a cluster, so don't set redis.cluster = true"
            elif type(error) is ClusterError:  # The client gave up following redirections.
                cause = "a shard's slot is being moved, and it can't be used until that ends"
            pool = None if self.is_cluster else self.client.connection_pool
            if isinstance(error, ReadOnlyError) and isinstance(pool, PrimaryPool):
                pool.dial_again()
            # The node at fault may be another than the one through which a cluster was found.
            server = "The Redis cluster" if self.is_cluster else "Redis"
            raise StoreUnavailable(f"{server} at {self.address}: {cause}") from error

    async def run(self, command: str, key: str, *arguments: Any) -> Any:
        """Run a command whose keys are all in the slot of its first."""
        with self.reaching():
            return await self._at(key, command, key, *arguments)

    async def run_script(self, source: bytes, keys: Sequence[str], *arguments: Any) -> Any:
        with self.reaching():
            try:
                return await self._at(
                    keys[0], "EVALSHA", _digest(source), len(keys), *keys, *arguments
                )
            except NoScriptError:
                return await self._at(keys[0], "EVAL", source, len(keys), *keys, *arguments)

    async def scan(self, start: str) -> AsyncIterator[list[str]]:
        """The keys that begin with a text, which has a hash tag. Some may come twice."""
        cursor = None
        while cursor != 0:
            with self.reaching():
                command = "SCAN", cursor or 0, "MATCH", start + "*", "COUNT", 1_000
                cursor, keys = await self._at(start, *command)
            if isinstance(cursor, dict):  # A cluster's client gives it by node.
                (cursor,) = cursor.values()
            yield [key.decode() for key in keys]

    async def primaries(self) -> int:
        if not self.is_cluster:
            return 1
        with self.reaching():
            await self.client.initialize()
        return len(self.client.get_primaries())

    async def node_of(self, key: str) -> str:
        """The address of the node that holds a key."""
        if not self.is_cluster:
            return self.address
        with self.reaching():
            await self.client.initialize()
            return str(self.client.get_node_from_key(key).name)

    async def info(self, keys: Sequence[str]) -> ServerInfo:
        """Of the nodes that hold some keys. It reads INFO, as managed servers forbid CONFIG."""
        by_node = {await self.node_of(key): key for key in keys}
        with self.reaching():
            infos = await asyncio.gather(*(self._at(key, "INFO") for key in by_node.values()))
        memory = [(info.get("used_memory", 0), info.get("maxmemory", 0)) for info in infos]
        used, limit = max(memory, key=lambda m: (m[0] / m[1] if m[1] else 0, m[0]))
        policies = [info.get("maxmemory_policy") for info in infos]
        evicted = [info["evicted_keys"] for info in infos if "evicted_keys" in info]
        return ServerInfo(
            used_bytes=used,
            limit_bytes=limit,
            eviction_policy=next((p for p in policies if p != SAFE_POLICY), SAFE_POLICY),
            evicted_keys=sum(evicted) if evicted else None,
            is_replica=not self.is_cluster and infos[0].get("role") == "slave",
        )

    async def _at(self, key: str, *command: Any) -> Any:
        """The node is named, or the cluster's client would hash every key of a batch to find it."""
        if not self.is_cluster:
            return await self.client.execute_command(*command)
        await self.client.initialize()
        node = self.client.get_node_from_key(key)
        return await self.client.execute_command(*command, target_nodes=node)


@cache
def _digest(source: bytes) -> str:
    return sha1(source, usedforsecurity=False).hexdigest()
