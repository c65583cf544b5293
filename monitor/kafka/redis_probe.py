"""Asks Redis how it is, for the worker's metrics, its readiness and its log."""

import asyncio
from contextlib import suppress

import structlog

from monitor.kafka.metrics import WorkerMetrics
from monitor.service.health import Health
from monitor.store import StoreUnavailable
from monitor.store.redis import SHARD_BEHIND, RedisStore
from monitor.store.redis_connection import SAFE_POLICY

log = structlog.get_logger()

_UNKNOWN = "unknown"


class RedisProbe:
    """It has no part in the batches, so it never waits for the one in hand."""

    def __init__(self, store: RedisStore, health: Health, metrics: WorkerMetrics) -> None:
        self._store, self._health, self._metrics = store, health, metrics
        self._policy: str | None = None
        self._placement: dict[int, str] = {}
        self._behind: list[int] = []

    async def run(self) -> None:
        """Check every second, until cancelled."""
        while True:
            await asyncio.sleep(1)
            await self.check()

    async def check(self) -> None:
        with self._health.checking("Redis probe"):
            rebuild = await self._store.rebuilt()
            self._metrics.state_lost.set(rebuild.time if rebuild else 0)
            if len(self._store.shards) > 1:
                self._note_placement(await self._store.placement())
                self._note_behind(await self._store.behind())
            with suppress(StoreUnavailable):  # An ACL may forbid INFO.
                info = await self._store.info()
                self._metrics.redis_memory.set(info.used_bytes)
                self._metrics.redis_limit.set(info.limit_bytes)
                if info.evicted_keys is not None:
                    self._metrics.reveal(self._metrics.redis_evicted, info.evicted_keys)
                if info.eviction_policy is not None:
                    self._note_policy(info.eviction_policy)
            if self._policy is None:
                self._policy = _UNKNOWN
                log.warning(
                    "Redis's INFO gives no maxmemory-policy, so evictions would go unnoticed. "
                    f"Allow INFO, or make sure that the policy is {SAFE_POLICY}."
                )

    def _note_placement(self, placement: dict[int, str]) -> None:
        if placement != self._placement:
            log.info("the shards are in these slots, on these nodes", shards=placement)
        self._placement = placement

    def _note_behind(self, shards: list[int]) -> None:
        self._metrics.shards_behind.set(len(shards))
        self._health.lacks(SHARD_BEHIND, bool(shards))
        if shards and shards != self._behind:
            log.warning(SHARD_BEHIND, shards=shards)
        self._behind = shards

    def _note_policy(self, policy: str) -> None:
        self._metrics.reveal(self._metrics.redis_may_evict, policy != SAFE_POLICY)
        before, self._policy = self._policy, policy
        if policy == before:
            return
        if policy != SAFE_POLICY:
            log.warning(
                "Redis may evict keys, which makes the figures wrong. "
                f"Set its maxmemory-policy to {SAFE_POLICY}.",
                policy=policy,
            )
        elif before is not None:
            log.info("Redis will not evict keys", policy=policy)
