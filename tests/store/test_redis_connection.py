import asyncio
from contextlib import suppress

from monitor.config.connections import RedisSettings
from monitor.store import StoreUnavailable
from monitor.store.redis_connection import RedisConnection
from tests.services import Proxy, Redis, wait_for


def test_no_spare_connection_stays_with_an_old_primary(tmp_path):
    async def fail_over(new, proxy, admin):
        connection = RedisConnection(RedisSettings(url=f"redis://127.0.0.1:{proxy.port}/0"))
        async with connection.client as client:
            await asyncio.gather(*(client.ping() for _ in range(3)))
            assert len(admin.client_list()) == 4

            proxy.point_to(new.port)
            admin.replicaof("127.0.0.1", new.port)
            # The write is refused, unless the connection is due to ask for the role first.
            with suppress(StoreUnavailable), connection.reaching():
                await client.set("key", 1)
            assert await client.set("key", 1)
            await asyncio.to_thread(wait_for, lambda: len(admin.client_list()) == 1, "closing", 10)

    with Redis(tmp_path / "old") as old, Redis(tmp_path / "new") as new, Proxy(old.port) as proxy:
        asyncio.run(fail_over(new, proxy, old.client()))
