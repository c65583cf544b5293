"""Writes records to a topic, and returns once Kafka has acknowledged them."""

import asyncio
import itertools
import random
import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from aiokafka import errors

from monitor.kafka.connection import MAX_SEND_BYTES, REQUEST_TIMEOUT, KafkaUnavailable

_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
#: Timestamps within this many milliseconds of each other are taken to be refused together.
_ALIKE_MS = 60_000


class ProducerRecord(NamedTuple):
    value: bytes
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()
    #: In milliseconds since 1970. With none, the record is stamped as it is sent.
    timestamp: int | None = None

    def restamped(self) -> "ProducerRecord":
        """The record for a topic that refuses its timestamp, which moves to a header."""
        headers = [*self.headers, ("refused_timestamp", str(self.timestamp).encode())]
        return self._replace(headers=headers, timestamp=None)


class Publisher:
    """Packs Kafka's record batches itself: `producer.send` costs a future for every message."""

    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self._turn = itertools.count(random.randrange(1_000))
        # aiokafka queues one batch for a partition. It lets those that wait race for the place, so
        # among many writers one could time out on a healthy broker.
        self._queues = defaultdict[tuple[str, int], asyncio.Lock](asyncio.Lock)

    async def publish(self, topic: str, messages: Sequence[ProducerRecord]) -> list[int]:
        """Return the indices of the messages that Kafka refused as too large.

        Equal keys share a partition, and unkeyed messages are dealt to the partitions in turn.
        Raises `KafkaUnavailable`, in which case some messages may have been written.
        """
        cause, messages = None, list(messages)
        try:
            async with asyncio.timeout(3 * REQUEST_TIMEOUT):
                partitions = sorted(await self._producer.partitions_for(topic))
            shares = defaultdict(list)
            for index, message in enumerate(messages):
                number = zlib.crc32(message.key) if message.key else next(self._turn)
                shares[partitions[number % len(partitions)]].append(index)
            async with asyncio.TaskGroup() as group:
                tasks = [
                    group.create_task(self._write(topic, partition, messages, share))
                    for partition, share in shares.items()
                ]
        except* (errors.KafkaError, TimeoutError) as failures:
            cause = str(failures.exceptions[0]) or "no answer"
        if cause:  # Raised inside `except*`, it would be wrapped in a group before Python 3.11.4.
            raise KafkaUnavailable(f"cannot write to {topic}: {cause}")
        return [index for task in tasks for index in task.result()]

    async def _write(
        self, topic: str, partition: int, messages: list[ProducerRecord], share: list[int]
    ) -> list[int]:
        refused = [index for index in share if len(messages[index].value) > MAX_SEND_BYTES]
        share = [index for index in share if index not in refused]
        while share:
            batch, count = self._pack(messages, share)
            packed, share = share[:count], share[count:]
            try:
                async with asyncio.timeout(3 * REQUEST_TIMEOUT):
                    async with self._queues[topic, partition]:
                        sent = await self._producer.send_batch(batch, topic, partition=partition)
                    await sent
            except _TOO_LARGE:
                if count == 1:
                    refused += packed
                else:  # the topic's limit is on a whole batch
                    refused += await self._write_halves(topic, partition, messages, packed)
            except errors.InvalidTimestampError:
                if not (times := [t for index in packed if (t := messages[index].timestamp)]):
                    raise
                if len(times) < count or max(times) - min(times) > _ALIKE_MS:
                    refused += await self._write_halves(topic, partition, messages, packed)
                else:
                    for index in packed:
                        messages[index] = messages[index].restamped()
                    share = packed + share
        return refused

    async def _write_halves(
        self, topic: str, partition: int, messages: list[ProducerRecord], share: list[int]
    ) -> list[int]:
        first = await self._write(topic, partition, messages, share[: len(share) // 2])
        return first + await self._write(topic, partition, messages, share[len(share) // 2 :])

    def _pack(self, messages: Sequence[ProducerRecord], share: list[int]) -> tuple[Any, int]:
        """A batch of as many as fit, which is at least one."""
        batch = self._producer.create_batch()
        for index in share:
            value, key, headers, at = messages[index]
            if batch.append(timestamp=at, key=key, value=value, headers=list(headers)) is None:
                break
        return batch, batch.record_count()
