"""Reads what the deployment puts out: its reports, its records and its output topics."""

import asyncio
import json

from aiokafka import AIOKafkaConsumer, TopicPartition
from typer.testing import CliRunner

from monitor.cli import app
from monitor.drift.stored import decode

_ROLES = ("escalations", "alerts", "dead_letters")


class Outputs:
    def __init__(self, deployment, redis, shards):
        self.deployment = deployment
        self._redis, self.shards = redis, shards
        topics = deployment.topics
        self._partitions = {role: deployment.kafka.partitions(topics[role]) for role in _ROLES}
        self._positions = {}

    def report(self, *options):
        """Run `monitor report` in this process, since starting one takes longer than the report."""
        arguments = ["report", "--json", "--config", self.deployment.config, *options]
        done = CliRunner().invoke(
            app,
            list(map(str, arguments)),
            env=self.deployment.environment(),
            catch_exceptions=False,
        )
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    def key(self, name, shard=0):
        """The Redis key for a name in docs/storage.md."""
        return self.shards.key(name, shard)

    def records(self, ids):
        with self._redis.client() as client, client.pipeline(transaction=False) as pipeline:
            for id in ids:
                pipeline.get(self.key(f"r:{id}", self.shards.of(id)))
            return pipeline.execute()

    def untested(self):
        """How many buckets the journal has."""
        with self._redis.client() as client:
            return client.zcard(self.key("journal"))

    def drift_states(self, models):
        """The stored state of each model's drift tests, or None."""
        with self._redis.client() as client:
            stored = {model: client.get(self.key(f"d:drift:{model}")) for model in models}
        return {model: data and decode(data) for model, data in stored.items()}

    def ends(self):
        return self.deployment.kafka.end_offsets(*(self.deployment.topics[r] for r in _ROLES))

    def new(self, role):
        """The records that have been written to a topic since the last call."""
        return asyncio.run(self._read(self._partitions[role]))

    async def _read(self, partitions):
        records = []
        async with AIOKafkaConsumer(
            bootstrap_servers=self.deployment.kafka.brokers, fetch_max_wait_ms=10
        ) as consumer:
            consumer.assign(partitions)
            for partition in partitions:
                consumer.seek(partition, self._positions.get(partition, 0))
            for partition, end in (await consumer.end_offsets(partitions)).items():
                while (position := await consumer.position(partition)) < end:
                    fetched = await consumer.getmany(partition, timeout_ms=1000)
                    records += fetched.get(partition, [])
                self._positions[partition] = position
        return records


def partition_of(record):
    return TopicPartition(record.topic, record.partition)
