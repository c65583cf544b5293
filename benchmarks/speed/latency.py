"""From a prediction's making to its escalation's arrival at a consumer, under a steady load."""

import asyncio
import json
import time
from collections import deque
from datetime import datetime
from itertools import islice

from aiokafka import AIOKafkaConsumer

from benchmarks.speed.traffic import Writer, producer

#: The sender gathers messages for this long, as a producer with a linger does. It counts as delay.
_TICK = 0.02
_LABEL_DELAY = 1.0


def delays(deployment, traffic, rate):
    """Seconds for each escalation, with `rate` predictions a second.

    The clock starts when a prediction was due, so a sender that falls behind hides nothing.
    """

    async def run():
        partitions = await asyncio.to_thread(
            deployment.kafka.partitions, deployment.topics["escalations"]
        )
        async with AIOKafkaConsumer(bootstrap_servers=deployment.kafka.brokers) as consumer:
            consumer.assign(partitions)
            await consumer.seek_to_end()
            async with asyncio.timeout(traffic.size / rate + 120):
                received, _ = await asyncio.gather(
                    _receive(consumer, traffic.escalations), _send(deployment, traffic, rate)
                )
        return received

    return asyncio.run(run())


async def _send(deployment, traffic, rate):
    requests, late = iter(list(traffic.requests(seed=1))), deque()
    async with producer(deployment.kafka.brokers) as client:
        predictions = Writer(client, deployment.topics["predictions"])
        labels = Writer(client, deployment.topics["labels"])
        start, sent = time.time(), 0
        while sent < traffic.size or late:
            await asyncio.sleep(_TICK)
            now = time.time()
            for request in islice(requests, min(int((now - start) * rate) - sent, 4_000)):
                due, sent = start + sent / rate, sent + 1
                predictions.add(request.key, request.at(due))
                if request.label:
                    late.append((due + _LABEL_DELAY, request))
            while late and late[0][0] <= now:
                _, request = late.popleft()
                labels.add(request.key, request.label)
            await asyncio.gather(predictions.flush(), labels.flush())


async def _receive(consumer, expected):
    found = []
    while len(found) < expected:
        fetched = await consumer.getmany(timeout_ms=1_000)
        now = time.time()
        for records in fetched.values():
            times = (json.loads(record.value)["time"] for record in records)
            found += [now - datetime.fromisoformat(made).timestamp() for made in times]
    return found
