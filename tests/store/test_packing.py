import asyncio

import pytest
from redis.asyncio import Connection

from monitor.store.packing import packing_directly
from tests.store.shards import counting, settings_for
from tests.support import stated


@pytest.mark.parametrize(
    "words",
    [("EVALSHA", "ab", 2, "é\r\n😀", " \0", b"\xff" * 9_000), ("MGET", ""), ("CLUSTER SLOTS",)],
)
def test_a_command_is_packed_as_the_client_would(words):
    direct = packing_directly(Connection)()
    assert b"".join(direct.pack_command(*words)) == b"".join(Connection().pack_command(*words))


@pytest.mark.parametrize("cluster", [False, True])
def test_a_batchs_keys_are_not_converted_in_python(redis_url, redis_cluster, cluster, monkeypatch):
    slowly, pack = set(), Connection.pack_command

    def noting(connection, *words):
        slowly.add(words[0])
        return pack(connection, *words)

    async def count():
        settings = settings_for(redis_cluster.url if cluster else redis_url, cluster=cluster)
        async with counting(settings, map(stated, range(30))) as run:
            await run.count()

    monkeypatch.setattr(Connection, "pack_command", noting)
    asyncio.run(count())
    assert "HGETALL" in slowly
    assert "EVALSHA" not in slowly
