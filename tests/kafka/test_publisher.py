import asyncio
from uuid import uuid4

from monitor.config.connections import KafkaSettings
from monitor.kafka.connection import open_producer
from monitor.kafka.publisher import ProducerRecord, Publisher


def test_hundreds_of_writers_to_one_partition_all_get_their_turn(kafka):
    kafka.create_topics(topic := uuid4().hex, partitions=1)

    async def write():
        async with open_producer(KafkaSettings(brokers=kafka.brokers), [topic]) as producer:
            publish = Publisher(producer).publish
            await publish(topic, [ProducerRecord(b"first")])
            await asyncio.gather(*(publish(topic, [ProducerRecord(b"x")]) for _ in range(300)))

    asyncio.run(write())
    assert sum(kafka.end_offsets(topic).values()) == 301
