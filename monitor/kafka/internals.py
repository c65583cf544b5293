"""Makes Faust deliver whole batches, and aiokafka hand out its records without copying them.

This is the only file that touches either library's internals, which is why their versions are
pinned. Stock Faust makes four tasks for every message, and acknowledges a message whose agent
raised. Here a whole fetch travels as one message, and only what the handler says is committed.
"""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Protocol, cast

import faust
import structlog
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer import fetcher
from faust.app import base
from faust.transport.drivers import aiokafka as driver
from faust.types.tuples import Message

from monitor.config import Settings
from monitor.kafka.batches import Read
from monitor.kafka.connection import KafkaUnavailable
from monitor.kafka.reader import BROKER_WAIT_MS, Reader, consumer_options
from monitor.service.messages import Partition

log = structlog.get_logger("monitor.kafka")
# Faust narrates each service's life to the logger of the module that subclasses it. Its
# crashes are raised and logged by the worker, whose last line must be the cause.
logging.getLogger(__name__).setLevel(logging.CRITICAL)

_IDLE_AFTER_SECONDS = 0.5
#: Questions about offsets share the connection, so they may wait this long for an answer.
_IDLE_BROKER_WAIT_MS = 300


class Handler(Protocol):
    """What the app calls, on the main loop. Whatever it raises ends the worker."""

    def batch_size(self, partition: Partition) -> int:
        """The most messages for its next batch. Only this is called on the client's thread."""

    def assigned(self, reader: Reader, partitions: Collection[TopicPartition]) -> None:
        """A rebalance is over. Nothing is read from a partition until `reader.seek`."""

    async def revoked(self) -> None:
        """A rebalance is starting, and waits for this call."""

    async def commit(self) -> None:
        """Commit the group's offsets. Called every second."""


class _Delivery(NamedTuple):
    """What an agent's stream gives it."""

    batches: list[Read]
    taken: asyncio.Event
    done: asyncio.Event

    @contextmanager
    def handling(self) -> Iterator[list[Read]]:
        """Nothing more is fetched until the block has ended without an error."""
        self.taken.set()
        yield self.batches
        self.done.set()


class _BareRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    """A fast path that hands out records as the C parser made them.

    Copying each into a `ConsumerRecord` costs more than parsing it.
    """

    def __iter__(self) -> Iterator[Any]:
        records: Iterator[Any] = self._records_iterator
        return records

    def _consumer_record(self, partition: TopicPartition, record: Any) -> Any:
        return record


class _BareResults(OrderedDict[TopicPartition, Any]):
    """Stands in for one fetcher's table of results, and makes the records in them bare."""

    def __setitem__(self, partition: TopicPartition, result: Any) -> None:
        if isinstance(result, fetcher.FetchResult):
            result._partition_records.__class__ = _BareRecords
        super().__setitem__(partition, result)


class _PatientFetcher(fetcher.Fetcher):  # type: ignore[misc]
    """Lets the broker hold a fetch for longer while nothing is happening, which saves CPU.

    Such a fetch covers every partition, so the first record to arrive still ends it at once.
    """

    _busy_at = 0.0

    def seek_to(self, partition: TopicPartition, offset: int) -> None:
        self._busy_at = time.monotonic()
        super().seek_to(partition, offset)

    def _get_actions_per_node(self, assignment: Any) -> Any:
        states = map(assignment.state_value, assignment.tps)
        if self._records or any(state.paused or not state.has_valid_position for state in states):
            self._busy_at = time.monotonic()
        idle = time.monotonic() - self._busy_at > _IDLE_AFTER_SECONDS
        self._fetch_max_wait_ms = _IDLE_BROKER_WAIT_MS if idle else BROKER_WAIT_MS
        return super()._get_actions_per_node(assignment)


class _BareConsumer(AIOKafkaConsumer):  # type: ignore[misc]
    async def start(self) -> None:
        await super().start()
        self._fetcher.__class__ = _PatientFetcher
        self._fetcher._records = _BareResults(self._fetcher._records)


class _Thread(driver.AIOKafkaConsumerThread):
    """Runs the Kafka client, so that heartbeats go on while the main loop is counting."""

    app: "BatchApp"

    def _create_consumer(self, loop: asyncio.AbstractEventLoop) -> Any:
        settings = self.app.settings
        self.reader = Reader(settings, _BareConsumer(**consumer_options(settings)))
        return self.reader.consumer

    async def on_partitions_revoked(self, revoked: Any) -> None:
        self.reader.suspend()
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: Any, generation_id: int = 0) -> None:
        self.reader.resume()
        await super().on_partitions_assigned(assigned, generation_id)


class _Consumer(driver.Consumer):
    app: "BatchApp"
    _thread: _Thread

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def on_partitions_revoked(self, revoked: Any) -> None:
        await self.app.handler.revoked()
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: Any, generation_id: int = 0) -> None:
        await super().on_partitions_assigned(assigned, generation_id)
        self.app.handler.assigned(self._thread.reader, [TopicPartition(*tp) for tp in assigned])

    async def perform_seek(self) -> None:
        """Redis's offsets say where to read, so the handler seeks."""

    async def commit(self, *args: Any, **kwargs: Any) -> bool:
        await self.app.handler.commit()
        return True

    async def verify_all_partitions_active(self) -> None:
        """Faust only logs a stall. `/healthz` reports it."""

    async def _drain_messages(self, fetcher: Any) -> None:
        while not (self.should_stop or fetcher.should_stop):
            try:
                batches = await self._thread.reader.fetch(self.app.handler.batch_size)
            except KafkaUnavailable as error:
                log.warning("fetch failed", cause=str(error))
                await asyncio.sleep(1)
                continue
            for topic in dict.fromkeys(read.fetched.partition.topic for read in batches):
                await self._deliver([r for r in batches if r.fetched.partition.topic == topic])

    async def _deliver(self, batches: list[Read]) -> None:
        """Hand one topic's batches to its agent, and wait until it has found them places."""
        delivery = _Delivery(batches, asyncio.Event(), asyncio.Event())
        (topic, partition), _, end, _ = batches[0].fetched
        await self.callback(
            Message(
                topic,
                partition,
                offset=end - 1,
                timestamp=0,
                timestamp_type=0,
                headers=None,
                key=None,
                value=cast(bytes, delivery),
                checksum=None,
                serialized_value_size=0,
                generation_id=self.app.consumer_generation_id,
            )
        )
        # In a rebalance, Faust empties its queues and says nothing.
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await delivery.taken.wait()
        if delivery.taken.is_set():
            await delivery.done.wait()


class _Transport(driver.Transport):
    Consumer = _Consumer


class _AsIs(faust.Schema[Any, Any]):
    def loads_value(self, app: Any, message: Any, **options: Any) -> Any:
        return message.value


class BatchApp(faust.App):
    class BootStrategy(base.BootStrategy):
        enable_kafka_producer = (
            False  # It doesn't report a failed send, so `publisher` has its own.
        )
        enable_web = False

    def __init__(self, settings: Settings, handler: Handler) -> None:
        super().__init__(
            "monitor",
            loop=asyncio.get_running_loop(),
            broker_commit_interval=1,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            key_serializer="raw",
            web_enabled=False,
        )
        self.settings = settings
        self.handler = handler
        self.finalize()
        self.transport = _Transport(self.conf.broker_consumer, self)

    def batches(self, topic: str) -> Any:
        """A channel for an agent. A rebalance can drop a batch, so check where each one starts."""
        return self.topic(topic, schema=_AsIs(), acks=False)

    def _create_directories(self) -> None:
        """There are no tables, so the worker runs on a read-only file system."""
