"""Batches of several partitions in flight together, with seeded faults between their stages.

All is real from the reader on. Kafka's client is a stand-in.
"""

import asyncio
import json
import random
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import pairwise
from uuid import uuid4

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors

from monitor.config import Settings
from monitor.kafka import lanes
from monitor.kafka.batches import MAX_BATCH_BYTES, Read
from monitor.kafka.connection import KafkaUnavailable
from monitor.kafka.metrics import WorkerMetrics
from monitor.kafka.opening import Opener
from monitor.kafka.partitions import Partitions
from monitor.kafka.reader import Reader, consumer_options
from monitor.service.batch_sizes import BatchSizes
from monitor.service.messages import Fetched, Message, Partition, partition_name
from monitor.service.service import Service, until_one_ends
from monitor.store import MemoryStore, StoreUnavailable
from monitor.store.redis_shard import RedisShard
from tests.store.shards import counting, settings_for
from tests.support import NOW, Monitor, differences, mixed_traffic

SETTINGS = Settings(worker={"batch_size": 8})
TOPICS = SETTINGS.kafka.topics


class Chance:
    def __init__(self, seed, faults):
        self.rng, self._faults = random.Random(seed), faults

    def fails(self):
        return self.rng.random() < self._faults

    async def wait(self, error=None):
        """Let other tasks run for a while, and then perhaps fail."""
        for _ in range(self.rng.choice([1, 3, 30])):
            await asyncio.sleep(0)
        if error and self.fails():
            raise error


class Client:
    """What the reader uses of aiokafka's consumer."""

    def __init__(self, logs, chance):
        self._logs, self._chance, self._at, self._committed = logs, chance, {}, {}

    def seek(self, partition, offset):
        self._at[partition] = offset

    async def getmany(self, *partitions, max_records, timeout_ms=0):
        if timeout_ms:
            await self._chance.wait(errors.KafkaError())
        unread = [p for p in partitions if p in self._at and self._at[p] < len(self._logs[p])]
        if not unread or self._chance.rng.random() < 0.2:
            return {}
        partition = self._chance.rng.choice(unread)
        records = self._logs[partition][self._at[partition] :][:max_records]
        self._at[partition] += len(records)
        return {partition: records}

    async def position(self, partition):
        return self._at[partition]

    def last_stable_offset(self, partition):
        return 10**9

    async def beginning_offsets(self, partitions):
        return dict.fromkeys(partitions, 0)

    async def end_offsets(self, partitions):
        return {partition: len(self._logs[partition]) for partition in partitions}

    async def committed(self, partition):
        return self._committed.get(partition)

    async def commit(self, offsets):
        self._committed |= offsets


class SlowStore(MemoryStore):
    """It is also the sink, so that it can tell whether a commit came before its outputs."""

    def __init__(self, chance):
        super().__init__()
        self._chance = chance
        self.sent, self.sent_at_commit = [], {}
        self.most_open = self.conflicts = self._open = 0

    async def load(self, ids, position=None):
        await self._chance.wait(StoreUnavailable("no answer"))
        return await super().load(ids, position)

    async def commit(self, change, loaded, position=None):
        self._open += 1
        self.most_open = max(self.most_open, self._open)
        try:
            await self._chance.wait(StoreUnavailable("before the commit"))
            landed = await super().commit(change, loaded, position)
            self.conflicts += not landed
            if landed:
                self.sent_at_commit[position] = {event["event_id"] for event in self.sent}
            await self._chance.wait(StoreUnavailable("after the commit"))
            return landed
        finally:
            self._open -= 1

    async def escalations(self, events):
        await self._chance.wait(KafkaUnavailable("before the send"))
        self.sent += events
        await self._chance.wait(KafkaUnavailable("after the send"))

    async def dead_letters(self, partition, letters):
        pass


def deal(events, rng):
    """Each event goes to any of three partitions, so a request's events are in flight together."""
    logs = {TopicPartition(t, n): [] for t in (TOPICS.predictions, TOPICS.labels) for n in range(3)}
    for event in events:
        topic = TOPICS.labels if "source" in event else TOPICS.predictions
        log = logs[TopicPartition(topic, rng.randrange(3))]
        log.append(Message(json.dumps(event).encode(), len(log), NOW * 1000))
    return logs


async def work_through(logs, store, sink, chance):
    metrics, reader = WorkerMetrics(), Reader(SETTINGS, Client(logs, chance))
    service = Service(SETTINGS, None, sink, store, metrics, lambda: NOW)
    partitions = Partitions(SETTINGS, service, metrics, Opener(SETTINGS, service, metrics, {}))
    ends = {partition_name(partition): len(log) for partition, log in logs.items()}

    async def fetch():
        while await store.offsets(list(ends)) != ends:
            with suppress(KafkaUnavailable):
                for read in await reader.fetch(partitions.batch_size):
                    if not chance.fails():  # Faust may drop a batch.
                        await partitions.lanes.add(read)
            if chance.fails() and chance.rng.random() < 0.3:
                reader.suspend()
                await partitions.revoked()
                reader.resume()
                partitions.assigned(reader, logs)
            if chance.fails():  # The last batch of a log may have been dropped.
                await reader.drop(chance.rng.choice(list(logs)))
        await partitions.revoked()

    reader.resume()
    partitions.assigned(reader, logs)
    async with asyncio.timeout(60):
        await until_one_ends(fetch(), partitions.lanes.watch(), partitions.keep_in_step())


def limit_weight(monkeypatch, most):
    """Batches keep their sizes, so some are too heavy."""

    def sizes(settings):
        made = BatchSizes(settings)
        made.most_weight = most
        return made

    monkeypatch.setattr("monitor.kafka.partitions.BatchSizes", sizes)


def test_partitions_with_a_backlog_are_read_in_turn(kafka):
    async def read(settings, partitions):
        async with AIOKafkaConsumer(**consumer_options(settings)) as client:
            client.assign(partitions)
            reader, order = Reader(settings, client), []
            reader.resume()
            for partition in partitions:
                await reader.seek(partition, 0)
            while len(order) < 15:
                order += [r.fetched.partition.partition for r in await reader.fetch(lambda _: 10)]
            return order

    async def write(partitions):
        async with AIOKafkaProducer(bootstrap_servers=kafka.brokers, linger_ms=20) as producer:
            for topic, number in partitions * 100:
                await producer.send(topic, b"{}", partition=number)

    kafka.create_topics(topic := uuid4().hex, partitions=3)
    partitions = [TopicPartition(topic, number) for number in range(3)]
    asyncio.run(write(partitions))
    order = asyncio.run(
        read(Settings(kafka={"brokers": kafka.brokers, "group": topic}), partitions)
    )
    assert all(before != after for before, after in pairwise(order[1:]))


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("monitor.service.consumer._RETRY_SECONDS", 0)
    monkeypatch.setattr("monitor.kafka.partitions._CHECK_SECONDS", 0.003)


@pytest.mark.parametrize(("seed", "faults"), [(0, 0), (1, 0.03), (2, 0.1), (3, 0.1)])
def test_overlap_and_faults_change_no_count_and_lose_no_escalation(seed, faults, monkeypatch):
    limit_weight(monkeypatch, 60 if seed % 2 else 5_000)
    events, chance = mixed_traffic(seed, requests=80), Chance(seed, faults)
    logs, overlapped, alone = deal(events, chance.rng), Monitor(), Monitor().take(*events)
    store = overlapped.store = SlowStore(chance)
    asyncio.run(work_through(logs, store, store, chance))

    assert differences(overlapped.report(), alone.report()) == []
    assert 1 < store.most_open <= lanes.IN_FLIGHT
    expected = {(e["id"], e["model"]): e["event_id"] for e in alone.escalations}
    copies = Counter(event["event_id"] for event in store.sent)
    assert copies.keys() == set(expected.values()) != set()
    for partition in (each for each in logs if each.topic == TOPICS.predictions):
        commits = [p for p in store.sent_at_commit if p.partition == partition_name(partition)]
        for position in commits:
            batch = [json.loads(m.value) for m in logs[partition][: position.next]]
            due = {expected.get((str(event["id"]), event["model"])) for event in batch}
            assert due - {None} <= store.sent_at_commit[position]
    if not faults:
        assert (store.conflicts, max(copies.values())) == (0, 1)


@pytest.mark.parametrize("seed", range(2))
def test_nor_on_shards_of_which_some_find_a_batch_too_heavy(seed, redis_url, monkeypatch):
    events, chance = mixed_traffic(seed, requests=60), Chance(seed, faults=0.03)
    commit, ends = RedisShard.commit, defaultdict(set)

    async def failing(shard, change, loaded, position=None):
        await chance.wait(StoreUnavailable("before the commit"))
        if (landed := await commit(shard, change, loaded, position)) and position:
            ends[shard].add((position.partition, position.next))
        await chance.wait(StoreUnavailable("after the commit"))
        return landed

    async def run():
        async with counting(settings_for(redis_url, 3), events) as sharded:
            with monkeypatch.context() as patch:
                patch.setattr(RedisShard, "commit", failing)
                limit_weight(patch, 25)
                await work_through(deal(events, chance.rng), sharded.store, sink, chance)
            return await sharded.report()

    sink, alone = SlowStore(chance), Monitor().take(*events)
    assert differences(asyncio.run(run()), alone.report()) == []
    assert {e["event_id"] for e in sink.sent} == {e["event_id"] for e in alone.escalations}
    assert len(set(map(frozenset, ends.values()))) > 1  # Some took whole what others took in parts.


def read(partition, start, count=1, size=1, seek=0):
    messages = [Message(b"x" * (size // count), start + n, None) for n in range(count)]
    return Read(Fetched(Partition("t", partition), start, start + count, messages), size, seek)


class Held:
    """Lanes whose batches end only when they are let go."""

    def __init__(self):
        self.begun, self.go = [], asyncio.Event()
        self.lanes = lanes.Lanes(self._count, lambda _: 3)

    async def _count(self, read):
        partition, start, end, _ = read.fetched
        self.begun.append((partition.partition, start, end))
        await self.go.wait()

    async def offer(self, reads):
        """How many are taken before the fetching would have to wait."""
        for taken, each in enumerate(reads):
            adding = asyncio.create_task(self.lanes.add(each))
            for _ in range(3):
                await asyncio.sleep(0)
            if adding.cancel():
                return taken
        return len(reads)


@pytest.mark.parametrize(
    ("reads", "taken", "begun"),
    [
        ([read(0, n) for n in range(9)], 4, 1),
        ([read(0, 0), read(0, 1), read(0, 3)], 2, 1),
        ([read(0, 0), read(0, 1), read(0, 2, seek=1)], 2, 1),
        ([read(0, n, size=MAX_BATCH_BYTES) for n in range(3)], 2, 1),
        ([read(n, 0, size=MAX_BATCH_BYTES) for n in range(3)], 3, 2),
        ([read(n, 0) for n in range(99)], lanes.IN_FLIGHT + lanes.WAITING, lanes.IN_FLIGHT),
    ],
)
def test_what_waits_and_what_is_in_flight_are_bounded(reads, taken, begun):
    async def run():
        held = Held()
        return await held.offer(reads), len(held.begun)

    assert asyncio.run(run()) == (taken, begun)


def test_a_pause_waits_for_the_batches_in_flight_and_holds_back_the_rest():
    async def run():
        held = Held()
        await held.offer([read(0, 0), read(0, 1), read(0, 2)])
        asyncio.get_running_loop().call_soon(held.go.set)
        async with held.lanes.paused():
            await held.offer([read(1, 0)])
            assert (held.go.is_set(), held.begun) == (True, [(0, 0, 1)])
        await asyncio.sleep(0)
        assert held.begun == [(0, 0, 1), (0, 1, 3), (1, 0, 1)]

    asyncio.run(run())


def test_a_batchs_error_is_raised_and_nothing_starts_after_it():
    async def fail(read):
        begun.append(read.fetched.start)
        raise ZeroDivisionError

    async def run():
        failing = lanes.Lanes(fail, lambda _: 1)
        await failing.add(read(0, 0))
        await failing.add(read(0, 1))
        with pytest.raises(ZeroDivisionError):
            await failing.watch()
        await asyncio.sleep(0)

    begun = []
    asyncio.run(run())
    assert begun == [0]


def test_a_large_fetch_is_cut_into_batches_that_follow_on():
    pieces = list(read(0, 10, count=5, size=5 * 2**20).pieces())
    assert [(p.fetched.start, p.fetched.end, p.size // 2**20) for p in pieces] == [
        (10, 13, 3),
        (13, 15, 2),
    ]
