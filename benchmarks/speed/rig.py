"""Runs the worker and its peers on one broker and one Redis, and measures what they cost."""

import asyncio
import copy
import json
import math
import os
import subprocess
import sys
import time
import uuid
from contextlib import asynccontextmanager, contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.speed import latency
from benchmarks.speed.meters import Nodes, ProcessTree, own_cpu
from benchmarks.speed.traffic import PARTITIONS
from monitor.config import Settings
from monitor.store.redis import RedisStore
from monitor.store.redis_keys import shard_tags
from tests.services import Deployment, Missing, wait_for
from tests.services.deployment import MONITOR
from tests.services.released import export, released

ROOT = Path(__file__).resolve().parents[2]
QUIX_PYTHON = ROOT / ".services/quix/bin/python"

#: Takes a folder and a module in it. The release's Python ignores PYTHONPATH.
_RUN_FROM = (
    "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)

#: The test deployments' quicker settings, put back to the product's defaults.
_DEFAULTS = Settings.model_construct()
_PRODUCTION = {
    "worker__evaluate_every": _DEFAULTS.worker.evaluate_every,
    "kafka__session_timeout": _DEFAULTS.kafka.session_timeout,
    "redis__prefix": _DEFAULTS.redis.prefix,
}


class WrongCounts(Exception):
    """A fast worker that miscounts has met no target."""


class Cost(NamedTuple):
    """Of a worker's run through a backlog. Times are seconds for each message."""

    #: Of all the worker's processes, and of the one that takes the batches.
    cpu: float
    batches_cpu: float
    wall: float
    peak_memory: int
    #: For each of Redis's nodes, with shard 0's first: its CPU, and all the bytes that it gained.
    node_cpu: list[float]
    node_memory: list[int]
    #: Seconds in all.
    longest_script: float

    @property
    def redis_cpu(self):
        return sum(self.node_cpu)


class Rig:
    def __init__(self, folder, kafka, redis):
        self.folder, self.kafka, self.redis = folder, kafka, redis
        self.program = MONITOR
        self._backlogs = {}
        #: The settings under `redis` that a cluster needs.
        self._layout = {}

    def running(self, program):
        """A rig for another `monitor` command, with the same servers and the same backlogs."""
        other = copy.copy(self)
        other.program = program
        return other

    def on(self, cluster, shards=None):
        """A rig for a Redis Cluster, with the same broker and the same backlogs."""
        other = copy.copy(self)
        other.redis = cluster
        other._layout = {"cluster": True, "shards": shards or len(cluster.nodes)}
        return other

    def backlog(self, traffic):
        """The topics that hold this traffic. It is published once, and read by all alike."""
        if traffic not in self._backlogs:
            name = uuid.uuid4().hex[:8]
            topics = {role: f"{name}.{role}" for role in ("predictions", "labels")}
            self.kafka.create_topics(*topics.values(), partitions=PARTITIONS)
            traffic.publish(self.kafka.brokers, topics)
            self._backlogs[traffic] = topics
        return self._backlogs[traffic]

    @contextmanager
    def deployment(self, topics=None, empty=True, **settings):
        """Default settings and, by default, an empty Redis. `topics` are inputs that exist."""
        if empty:
            with self.redis.client() as client:
                client.flushall()
        inputs = {f"kafka__topics__{role}": topic for role, topic in (topics or {}).items()}
        settings = _PRODUCTION | inputs | settings | {"program": self.program}
        settings |= {f"redis__{name}": value for name, value in self._layout.items()}
        with Deployment(self.folder, self.kafka, self.redis.url, **settings) as deployment:
            deployment.topics |= topics or {}
            yield deployment

    def settings(self):
        """For code that reads or fills the deployment's Redis from this process."""
        return Settings(redis={"url": self.redis.url, **self._layout})

    @asynccontextmanager
    async def store(self):
        store = await RedisStore.open(self.settings())
        try:
            yield store
        finally:
            await store.close()

    def nodes(self):
        """The meters of each node, with shard 0's first, started at this moment."""
        if not self._layout:
            return Nodes([self.redis])
        cluster = self.redis
        tags = shard_tags(_DEFAULTS.redis.prefix, len(cluster.primaries()))
        return Nodes([cluster.primary_of(cluster.slot_of(tag)) for tag in tags])

    def peer(self, name, traffic, messages):
        """A peer's CPU seconds for each of the backlog's first `messages`."""
        command = self._peer_command(name)
        topics, group = self.backlog(traffic), uuid.uuid4().hex
        arguments = self.kafka.brokers, group, str(messages), *topics.values()
        done = subprocess.run(
            [*command, *arguments],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            capture_output=True,
            text=True,
            timeout=600,
        )
        if done.returncode:
            raise RuntimeError(f"{name} failed:\n{done.stderr[-2000:]}")
        timed, cpu = json.loads(done.stdout.splitlines()[-1])
        return cpu / timed

    def _peer_command(self, name):
        if name == "floor":
            # The release's, so that no change to the product's schemas can move it.
            folder = released_benchmarks(self.folder)
            return [released().python, "-c", _RUN_FROM, folder, "benchmarks.speed.peers.floor"]
        python = QUIX_PYTHON if name == "quix" else Path(sys.executable)
        if not python.exists():
            raise Missing("Quix Streams needs its own environment: run `make bench`.")
        return [python, "-m", f"benchmarks.speed.peers.{name}"]

    def worker(self, traffic):
        """What one worker spends on a backlog, from its first batch to its last."""
        with self.deployment(self.backlog(traffic)) as deployment:
            nodes, worker = self.nodes(), deployment.worker(wait=False)
            cost = asyncio.run(self._watch(worker, traffic, nodes))
            worker.stop()
            self.check(deployment, traffic)
        return cost

    def delays(self, traffic, rate):
        """Seconds from each prediction to its escalation, on a new worker under a steady load."""
        with self.deployment() as deployment:
            consuming(deployment.worker())
            delays = latency.delays(deployment, traffic, rate)
            deployment.drain()
            self.check(deployment, traffic)
        return delays

    async def _watch(self, worker, traffic, nodes):
        """Progress is read from Redis, since a scrape would be work for the worker."""
        names = [f"{t}/{n}" for t in self.backlog(traffic).values() for n in range(PARTITIONS)]
        tree, polls, deadline = ProcessTree(worker.process.pid), count(), time.monotonic() + 600

        async def reading_at(least):
            while (messages := sum((await store.offsets(names)).values())) < least:
                if not worker.running or time.monotonic() > deadline:
                    raise RuntimeError(f"the worker did not finish:\n{worker.log[-2000:]}")
                if next(polls) % 25 == 0:
                    tree.survey()
                await asyncio.sleep(0.02)
            now, batches = time.monotonic(), own_cpu(tree.root.pid)
            return np.array([messages, tree.cpu(), batches, now, *nodes.cpu()])

        async with self.store() as store:
            first, last = await reading_at(1), await reading_at(traffic.messages)
        messages, *spent = (last - first).tolist()
        cpu, batches_cpu, wall, *node_cpu = (seconds / messages for seconds in spent)
        memory, script = nodes.memory(), nodes.longest_script()
        return Cost(cpu, batches_cpu, wall, tree.peak_memory, node_cpu, memory, script)

    def check(self, deployment, traffic):
        """Compare the deployment's report and its escalations topic with what was sent."""
        report = deployment.report()
        models = report["models"].values()
        right = math.fsum((model.get("accuracy") or 0) * model["labelled"] for model in models)
        sent = self.kafka.end_offsets(deployment.topics["escalations"])
        pairs = {
            "predictions": (report["events"]["predictions"], traffic.size),
            "labelled": (sum(model["labelled"] for model in models), traffic.labels),
            "right answers": (round(right), traffic.correct if traffic.labelled else 0),
            "escalations": (sum(sent.values()), traffic.escalations),
            "rejected": (report["events"]["rejected"], 0),
        }
        if wrong := [f"{a:,} {name} for {b:,}" for name, (a, b) in pairs.items() if a != b]:
            logs = "".join(log.read_text() for log in deployment.folder.glob("worker-*/log"))
            found = f"The worker counted {', '.join(wrong)}, on {traffic} and {self._layout}."
            raise WrongCounts(f"{found} Its log ends:\n{logs[-3000:]}")


def released_benchmarks(folder):
    """Unpack the release's own `benchmarks`, and return the folder to import that from."""
    export(Path(folder, "benchmarks.tar"), "benchmarks")
    subprocess.run(["tar", "-xf", "benchmarks.tar"], cwd=folder, check=True)
    return Path(folder, "released")


def consuming(worker, partitions=2 * PARTITIONS):
    """Wait until the worker has its partitions and has settled."""
    wait_for(lambda: worker.metric("monitor_worker_partitions") == partitions, "the partitions")
    time.sleep(1)
    return worker
