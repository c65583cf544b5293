"""Apache Kafka as one KRaft node, with a few blocking calls for tests."""

import asyncio
import fcntl
import shutil
import subprocess
from contextlib import ExitStack, asynccontextmanager, contextmanager
from tempfile import mkdtemp

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic
from aiokafka.client import AIOKafkaClient
from aiokafka.errors import KafkaError
from aiokafka.protocol.admin import CreateAclsRequest

from tests.services.home import HOME, lock
from tests.services.java import SHORT_RUN
from tests.services.process import Server, free_port, wait_for
from tests.services.tools import KAFKA_VERSION, kafka_classpath, tool

_CLUSTER_ID = "Y29uZmlkZW5jZS1tb25pdA"


class Kafka(Server):
    """`listeners` adds ports by security protocol, such as `{"SASL_SSL": 9094}`."""

    def __init__(self, folder, port=None, listeners=None, properties=None, format_options=()):
        super().__init__(folder, port)
        self.brokers = f"127.0.0.1:{self.port}"
        self.format_options = format_options
        controller = f"127.0.0.1:{free_port()}"
        ports = {"PLAINTEXT": self.port, **(listeners or {})}
        public = ",".join(f"{protocol}://127.0.0.1:{port}" for protocol, port in ports.items())
        self.properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{public},CONTROLLER://{controller}",
            "advertised.listeners": public,
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{protocol}:{protocol}" for protocol in ports)]
            ),
            "log.dirs": self.folder / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 2**21,
            "log.index.size.max.bytes": 2**20,
            # An idle broker would write to its metadata log twice a second.
            "metadata.max.idle.interval.ms": 0,
            **(properties or {}),
        }

    def command(self):
        java = [tool("java"), "-Xmx1g", *SHORT_RUN, "-cp", kafka_classpath()]
        config = self.folder / "server.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in self.properties.items()))
        if not (self.folder / "data").exists():
            self._format(java, config)
        self._starts = self.log.count("Kafka Server started")
        return [*java, "kafka.Kafka", config]

    def _format(self, java, config):
        """Kafka's tool takes seconds, so what it makes with no options is kept and copied."""
        storage = [*java, "kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", config]
        data = self.folder / "data"
        kept = HOME / f"kafka-{KAFKA_VERSION}" / f"formatted-node-{self.properties['node.id']}"
        with lock("kafka-format"):
            if kept.exists() and not self.format_options:
                shutil.copytree(kept, data)
                return
            subprocess.run([*storage, *self.format_options], check=True, capture_output=True)
            if not self.format_options:
                shutil.copytree(data, kept.with_suffix(".partial"), dirs_exist_ok=True).rename(kept)

    def ready(self):
        return self.log.count("Kafka Server started") > self._starts

    def admin(self, call):
        """The result of `await call(client)`, on an admin client."""

        async def run():
            async with _closing(AIOKafkaAdminClient(bootstrap_servers=self.brokers)) as client:
                return await call(client)

        return asyncio.run(run())

    def create_topics(self, *names, partitions=1, config=None):
        topics = [NewTopic(name, partitions, 1, topic_configs=config) for name in names]
        self.admin(lambda client: client.create_topics(topics))
        wait_for(lambda: all(len(self.partitions(name)) for name in names), "the new topics")

    def add_partitions(self, topic, total):
        self.admin(lambda client: client.create_partitions({topic: NewPartitions(total)}))
        wait_for(lambda: len(self.partitions(topic)) == total, "the new partitions")

    def delete_topic(self, topic):
        self.admin(lambda client: client.delete_topics([topic]))
        wait_for(lambda: not self.partitions(topic), "the topic to go")

    def allow(self, user, operation, kind, *names):
        """Let a user `read` or `write` each named `topic` or `group`."""
        kind, operation = {"topic": 2, "group": 3}[kind], {"read": 3, "write": 4}[operation]
        literal = allowed = 3

        async def run():
            client = AIOKafkaClient(bootstrap_servers=self.brokers)
            try:
                await client.bootstrap()
                for name in names:
                    rule = (kind, name, literal, f"User:{user}", "*", operation, allowed)
                    await client.send(client.get_random_node(), CreateAclsRequest(*rule))
            finally:
                await client.close()

        asyncio.run(run())

    def partitions(self, topic):
        [found] = self.admin(lambda client: client.describe_topics([topic]))
        return [TopicPartition(topic, number) for number in range(len(found["partitions"]))]

    def committed(self, group):
        try:
            offsets = self.admin(lambda client: client.list_consumer_group_offsets(group))
        except KafkaError as error:
            if not error.retriable:
                raise
            return {}
        return {partition: entry.offset for partition, entry in offsets.items()}

    def end_offsets(self, *topics):
        partitions = [partition for topic in topics for partition in self.partitions(topic)]

        async def run():
            async with AIOKafkaConsumer(bootstrap_servers=self.brokers) as consumer:
                consumer.assign(partitions)
                return await consumer.end_offsets(partitions)

        return asyncio.run(run())

    def produce(self, topic, values, **options):
        """Publish bytes (None is a tombstone), dealt to the partitions in turn."""

        async def run():
            producer = AIOKafkaProducer(bootstrap_servers=self.brokers, linger_ms=5, **options)
            async with producer:
                count = len(await producer.partitions_for(topic))
                sent = [
                    await producer.send(topic, value, None if value else b"", index % count)
                    for index, value in enumerate(values)
                ]
                await asyncio.gather(*sent)

        asyncio.run(run())

    def send(self, topic, *records):
        """Publish to partition 0. A record has `value`, and may have `key`, `headers` and
        `timestamp_ms`."""

        async def run():
            async with AIOKafkaProducer(bootstrap_servers=self.brokers) as producer:
                sent = [await producer.send(topic, partition=0, **record) for record in records]
                await asyncio.gather(*sent)

        asyncio.run(run())

    def read(self, topic):
        """Every record that a topic holds now."""
        partitions = self.partitions(topic)

        async def run():
            records = []
            async with AIOKafkaConsumer(
                bootstrap_servers=self.brokers, auto_offset_reset="earliest", fetch_max_wait_ms=50
            ) as consumer:
                consumer.assign(partitions)
                for partition, end in (await consumer.end_offsets(partitions)).items():
                    while await consumer.position(partition) < end:
                        fetched = await consumer.getmany(partition, timeout_ms=1000)
                        records += fetched.get(partition, [])
            return records

        return asyncio.run(run()) if partitions else []


@contextmanager
def shared_kafka(folder):
    """One broker for all the processes that name this folder.

    The first starts it. That one waits for the others to leave before it ends the broker.
    """
    folder.mkdir(exist_ok=True)
    port = folder / "port"
    with (
        (folder / "starting").open("w") as starting,
        (folder / "users").open("w") as users,
        ExitStack() as stack,
    ):
        fcntl.flock(users, fcntl.LOCK_SH)
        stack.callback(fcntl.flock, users, fcntl.LOCK_UN)  # A fork may have the file open too.
        fcntl.flock(starting, fcntl.LOCK_EX)
        if not port.exists():
            server = stack.enter_context(Kafka(mkdtemp(dir=folder)))
            port.write_text(str(server.port))
            stack.callback(port.unlink)
            stack.callback(fcntl.flock, users, fcntl.LOCK_EX)
        fcntl.flock(starting, fcntl.LOCK_UN)
        yield Kafka(folder, int(port.read_text()))


@asynccontextmanager
async def _closing(client):
    try:
        await client.start()
        yield client
    finally:
        await client.close()
