"""A partition's log, counted into Redis as a worker would, with faults on chosen shards."""

from contextlib import asynccontextmanager, contextmanager
from uuid import uuid4

from monitor.config import Settings
from monitor.evaluation.evaluator import evaluate
from monitor.outputs.json_report import document
from monitor.processor import Processor, SendOnce
from monitor.store import Position, StoreUnavailable
from monitor.store.migration import migrate
from monitor.store.redis import RedisStore
from monitor.store.redis_connection import RedisConnection
from monitor.sums.rows import layout
from tests.support import NOW, batch_of

PARTITION = "t/0"


def settings_for(url, shards=None, cluster=False, **sections):
    redis = {"url": url, "prefix": uuid4().hex, "shards": shards, "cluster": cluster}
    return Settings(redis=redis, **sections)


async def migrated(old, new, copied=lambda keys: None):
    source, connection = await RedisStore.open(old), RedisConnection(new.redis)
    try:
        await migrate(source, connection, new, copied)
    finally:
        await source.close()
        await connection.close()


@asynccontextmanager
async def counting(settings, log=()):
    store = await RedisStore.open(settings)
    try:
        yield Counting(store, settings, list(log))
    finally:
        await store.close()


class Counting:
    def __init__(self, store, settings, log):
        self.store, self.settings, self.log = store, settings, log
        self.escalations, self.rejects = [], []

    async def count(self, batches=None, size=40):
        """Count some batches, or the rest of the log, from where the store stands."""

        async def send(escalations, rejects):
            self.escalations += escalations
            self.rejects += rejects

        while batches != 0:
            stored = (await self.store.offsets([PARTITION])).get(PARTITION)
            if (start := stored or 0) == len(self.log):
                return
            ahead = [o for o in await self.store.shard_offsets(PARTITION) if o > start]
            end = min(start + size, len(self.log), *ahead)
            batch = batch_of(self.log[start:end], self.settings)
            position = Position(PARTITION, stored, end)
            await Processor(self.store, self.settings).process(batch, NOW, position, SendOnce(send))
            batches = batches and batches - 1

    async def report(self):
        return document(await evaluate(self.store, self.settings, NOW))

    async def journal(self):
        """All that waits for the drift tests, as one vector."""
        return layout(15).unpack(await self.store.read(await self.store.journal(NOW + 1)))

    @contextmanager
    def failing(self, number):
        """The commits that would move a shard's offset fail."""
        shard = self.store.shards[number]
        commit = shard.commit

        async def fail(change, loaded, position=None):
            if position:
                raise StoreUnavailable("planted")
            return await commit(change, loaded)

        shard.commit = fail
        try:
            yield
        finally:
            del shard.commit

    def saved(self, client, number):
        """Returns a function that puts a shard back as it is now."""
        pattern = f"{{{self.store.shards[number].keys.tag}}}:*"
        dumps = {key: client.dump(key) for key in client.scan_iter(pattern, 10_000)}

        def restore():
            with client.pipeline() as pipeline:
                for key in client.scan_iter(pattern, 10_000):
                    pipeline.delete(key)
                for key, dump in dumps.items():
                    pipeline.restore(key, 0, dump)
                pipeline.execute()

        return restore
