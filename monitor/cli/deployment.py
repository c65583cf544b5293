"""Connects a command to a running deployment: a `monitor serve`, or the workers' Redis."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

from monitor.cli.common import fail, warn
from monitor.config import Settings
from monitor.evaluation.snapshot import Blindness
from monitor.serve.folder import ABOUT, check_fit
from monitor.serve.remote import ServeConnection, is_served
from monitor.store import Store, StoreMismatch, StoreUnavailable
from monitor.store.redis import SHARD_BEHIND, RedisStore

T = TypeVar("T")


def served_folder(settings: Settings) -> Path | None:
    """The folder of the `monitor serve` that a command is meant for, or None for the workers.

    Wherever the settings could have meant the other, this says on standard error which it chose.
    """
    folder = settings.serve.data
    names_servers = bool(settings.redis.model_fields_set or settings.kafka.model_fields_set)
    if "data" in settings.serve.model_fields_set:
        if names_servers:
            warn(f"monitor: using the `monitor serve` on {folder}, and not Redis or Kafka.")
        return folder
    if not is_served(folder):
        if not names_servers and (folder / ABOUT).exists():
            warn(f"monitor: no `monitor serve` is running on {folder}, so this tries the workers.")
        return None
    if names_servers:
        warn(f"monitor: using the workers. For the `monitor serve` here, give --data {folder}.")
        return None
    warn(f"monitor: using the `monitor serve` on {folder}.")
    return folder


def run_on_deployment(settings: Settings, work: Callable[[Store], Awaitable[T]]) -> T:
    """Run `work` on the deployment's store. Exit with a message if the store can't be used."""
    folder = served_folder(settings)

    async def run() -> T:
        async with _served(folder, settings) if folder else _redis(settings) as store:
            return await work(store)

    try:
        return asyncio.run(run())
    except (StoreUnavailable, StoreMismatch) as error:
        fail(str(error))


@asynccontextmanager
async def _served(folder: Path, settings: Settings) -> AsyncIterator[Store]:
    connection = ServeConnection(folder)
    greeting = await connection.greet()
    check_fit(folder, settings.calibration.bins)
    if differing := greeting.differing(settings):
        warn(
            f"monitor: warning: `monitor serve` runs with other settings for "
            f"{', '.join(differing)}, so figures may differ from its own. Give the same --config."
        )
    if not greeting.drained:
        warn("monitor: warning: some events have yet to be counted, so figures may be behind.")
    yield connection.as_store()


@asynccontextmanager
async def _redis(settings: Settings) -> AsyncIterator[Store]:
    store = await RedisStore.open(settings, allow_replica=True)
    try:
        await _warn_of_doubts(store)
        yield store
    finally:
        await store.close()


async def blindness(store: Store, now: float) -> tuple[Blindness, ...]:
    """What the store itself shows of why its figures lack events."""
    behind = isinstance(store, RedisStore) and await store.behind()
    return (Blindness(SHARD_BEHIND, now),) if behind else ()


async def _warn_of_doubts(store: RedisStore) -> None:
    """Say on standard error if what Redis holds may be incomplete or out of date."""
    for shard in await store.behind():
        warn(
            f"monitor: shard {shard} has lost writes, so the figures lack some of its requests "
            "until the workers have rebuilt it."
        )
    with suppress(StoreUnavailable):  # An ACL may forbid INFO.
        info = await store.info()
        if info.evicted_keys:
            warn(
                f"monitor: Redis has evicted {info.evicted_keys:,} keys since it started, "
                "so the figures may be wrong: see MonitorRedisEvicting in the runbook."
            )
        if info.is_replica:
            warn("monitor: redis.url leads to a replica, so the figures may be out of date.")
