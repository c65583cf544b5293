"""`monitor migrate` copies the workers' state into the Redis that the settings name."""

import asyncio
from contextlib import AsyncExitStack
from typing import Annotated

import typer
from pydantic import ValidationError

from monitor.cli.common import fail, say, settings_from, warn
from monitor.cli.options import ConfigOption
from monitor.config import Settings, SettingsError
from monitor.config.connections import RedisSettings
from monitor.errors import Fatal, Unavailable
from monitor.outputs.numbers import counted
from monitor.store import migration
from monitor.store.redis import RedisStore
from monitor.store.redis_connection import RedisConnection

_KEYS_BETWEEN_LINES = 1_000_000


def migrate(
    url: Annotated[
        str,
        typer.Option("--from", metavar="URL", help="The Redis to copy. Stop its workers first."),
    ],
    prefix: Annotated[
        str | None, typer.Option("--from-prefix", help="Its prefix, if that isn't redis.prefix.")
    ] = None,
    cluster: Annotated[bool, typer.Option("--from-cluster", help="It is a cluster.")] = False,
    config: ConfigOption = None,
) -> None:
    settings = settings_from(config)
    given = {"url": url, "prefix": prefix or settings.redis.prefix, "cluster": cluster}
    try:
        source = settings.replace(redis=RedisSettings.model_validate(given))
    except ValidationError as error:
        fail(f"--from-prefix: {SettingsError.of(error)}")
    try:
        asyncio.run(_copy(source, settings))
    except (Fatal, Unavailable) as error:
        fail(str(error))


async def _open_source(settings: Settings) -> RedisStore:
    """Its errors name the options that stand in for the source's settings."""
    try:
        return await RedisStore.open(settings)
    except (Fatal, Unavailable) as error:
        cause = str(error).replace("set redis.cluster = true", "give --from-cluster")
        raise Fatal(cause.replace("redis.url", "--from")) from error


async def _copy(old: Settings, new: Settings) -> None:
    keys = 0

    def copied(count: int) -> None:
        nonlocal keys
        keys += count
        if keys % _KEYS_BETWEEN_LINES < count:
            warn(f"monitor: {keys:,} keys so far")

    async with AsyncExitStack() as stack:
        source = await _open_source(old)
        stack.push_async_callback(source.close)
        connection = RedisConnection(new.redis)
        stack.push_async_callback(connection.close)
        target = await migration.migrate(source, connection, new, copied)
        shards = counted(len(target.shards), "shard")
        say(f"Copied {keys:,} keys into {shards}. Start the workers on the new settings.")
        if connection.is_cluster:
            for number, (slot, node) in enumerate((await target.placement()).items()):
                say(f"Shard {number} is in slot {slot}, on {node}.")
