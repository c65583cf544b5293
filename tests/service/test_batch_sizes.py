"""However the traffic changes, no commit is long, and batches are as large as that allows."""

import asyncio
import json

import pytest

from monitor.config import Settings
from monitor.config.connections import WorkerSettings
from monitor.service.batch_sizes import BatchSizes
from monitor.service.messages import Fetched, Message, Partition
from monitor.service.metrics import Metrics
from monitor.service.service import Service
from monitor.store import MemoryStore
from tests.support import NOW, Monitor, stated

PARTITION = Partition("predictions", 0)


class WatchedStore(MemoryStore):
    def __init__(self):
        super().__init__()
        self.requests, self.keys = [], []

    async def commit(self, change, loaded, position=None):
        self.requests.append(len(change.records))
        self.keys.append(len(change.records) + len(change.sums) // 2)
        return await super().commit(change, loaded, position)


def count(events, batch_size):
    monitor, sizes = Monitor(), BatchSizes(WorkerSettings(batch_size=batch_size))
    store = monitor.store = WatchedStore()
    messages = [Message(json.dumps(e).encode(), n, NOW * 1000) for n, e in enumerate(events)]

    async def run():
        consumer = Service(Settings(), None, None, store, Metrics(), lambda: NOW).consumer
        await consumer.move(PARTITION, None, start := 0)
        while batch := messages[start : start + sizes.of(PARTITION)]:
            fetched = Fetched(PARTITION, start, start := start + len(batch), batch)
            assert await consumer.consume("predictions", fetched, sizes=sizes)

    asyncio.run(run())
    assert sum(store.requests) == len(events)
    store.next_size = sizes.of(PARTITION)
    return store


@pytest.mark.parametrize(("batch_size", "largest"), [(50_000, range(2_500, 2_801)), (900, [900])])
def test_batches_grow_as_far_as_a_short_commit_and_the_setting_allow(batch_size, largest):
    assert max(count([stated(n) for n in range(5_000)], batch_size).requests) in largest


def test_only_a_heavy_batch_makes_the_next_one_smaller():
    sizes, found = BatchSizes(WorkerSettings(commit_size=4_000)), []
    for messages, weight in [(500, 1_000), (10, 100), (0, 0), (2_000, 5_000)]:
        sizes.learn(PARTITION, messages, weight)
        found.append(sizes.of(PARTITION))
    assert found == [2_000, 2_000, 2_000, 1_600]


def test_a_batch_that_suddenly_writes_many_buckets_is_counted_in_parts():
    spread = [
        stated(f"s{n}", model=f"m{n % 20}", segment=f"s{n // 20 % 30}", time=NOW - n)
        for n in range(3_000)
    ]
    store = count([stated(n) for n in range(500)] + spread, 10_000)
    assert 900 < max(store.keys) <= 3_500
    assert store.next_size < len(spread)
