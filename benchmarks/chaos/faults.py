"""The faults. Each strikes while traffic flows, and returns once its cause is gone."""

import random
import signal
import time
from collections.abc import Callable
from contextlib import contextmanager
from typing import NamedTuple

from benchmarks.chaos import producer
from benchmarks.chaos.settings import VARIANTS, overrides
from tests.services import wait_for


class Fault(NamedTuple):
    strike: Callable[[], None]
    #: How often it can part a worker from a batch that it has sent on but not yet committed. Each
    #: time explains one more copy of that batch's outputs.
    interruptions: int = 0
    #: The shards that may lose their latest writes, and those of them that lose everything.
    forgets: tuple[int, ...] = ()
    empties: tuple[int, ...] = ()

    @property
    def name(self):
        return self.strike.__name__.replace("_", " ")


class Faults:
    """Those of the workers and of Kafka. A subclass adds those of its kind of Redis."""

    def __init__(self, deployment, redis, shards, traffic, seed):
        self.deployment = deployment
        self.kafka = deployment.kafka
        self.redis, self.shards = redis, shards
        self.traffic = traffic
        self.random = random.Random(seed)
        #: The settings in force come first.
        self.variants = list(VARIANTS)
        deployment.settings |= overrides(self.variants[0])
        starting = [deployment.worker(wait=False) for _ in range(2)]
        self.workers = [worker.wait_until_ready() for worker in starting]

    def schedule(self, times, only=()):
        """Every fault this many times, in a seeded order. `only` has parts of their names."""
        faults = [
            Fault(self.kill_a_worker, 2),
            Fault(self.terminate_a_worker, 1),
            Fault(self.freeze_a_worker, 2),
            Fault(self.add_and_remove_a_worker, 1),
            Fault(self.change_the_settings, 1),
            Fault(self.add_partitions, 1),
            Fault(self.leave_a_transaction_open),
            Fault(self.restart_the_broker, 2),
            *self.of_redis(),
        ]
        if unknown := [text for text in only if not any(text in fault.name for fault in faults)]:
            raise ValueError(f"no fault has {unknown[0]!r} in its name")
        faults = [fault for fault in faults if not only or any(text in fault.name for text in only)]
        return [fault for _ in range(times) for fault in self.random.sample(faults, len(faults))]

    def of_redis(self):
        raise NotImplementedError

    def variants_during(self, fault):
        """The settings that a worker may have while this fault strikes."""
        return self.variants[: 2 if fault.strike == self.change_the_settings else 1]

    def kill_a_worker(self):
        self._replace(self.random.choice(self.workers), signal.SIGKILL)

    def terminate_a_worker(self):
        self._replace(self.random.choice(self.workers), signal.SIGTERM)

    def freeze_a_worker(self):
        frozen, other = self.random.sample(self.workers, 2)
        total = len(self._partitions())
        frozen.process.send_signal(signal.SIGSTOP)
        wait_for(lambda: other.metric("monitor_worker_partitions") == total, "the takeover")
        frozen.process.send_signal(signal.SIGCONT)
        wait_for(lambda: other.metric("monitor_worker_partitions") < total, "the return")

    def add_and_remove_a_worker(self):
        self.workers.append(self.deployment.worker())
        _terminate(self.workers.pop(self.random.randrange(3)))

    def change_the_settings(self):
        """The workers are replaced in turn, and count some traffic while they differ."""
        self.variants.reverse()
        self.deployment.settings |= overrides(self.variants[0])
        first, second = self.workers
        self._replace(first, signal.SIGTERM)
        self.traffic.burst()
        self.deployment.drain()
        self._replace(second, signal.SIGTERM)

    def add_partitions(self):
        with self.traffic.gate:
            for role in ("predictions", "labels"):
                topic = self.deployment.topics[role]
                self.kafka.add_partitions(topic, len(self.kafka.partitions(topic)) + 1)

    def leave_a_transaction_open(self):
        def lag():
            name = "monitor_worker_lag_messages"
            return sum(worker.metric(name, role="predictions") for worker in self.workers)

        self.deployment.drain()
        with producer.doomed_transaction(self.deployment, "long"):
            waiting = self.traffic.burst()
            time.sleep(2)  # Lag that only shows while the workers catch up must not pass.
            wait_for(lambda: lag() >= waiting, "the lag behind an open transaction to show")

    def restart_the_broker(self):
        with self.traffic.gate:
            self.kafka.stop(self.random.choice([signal.SIGTERM, signal.SIGKILL]))
            self._expect_unready()
            self.kafka.start()

    def _kill_a_worker_after(self, loss):
        victim = self.random.choice(self.workers)
        before = victim.metric("monitor_worker_rebuilt_messages_total")
        loss()
        wait_for(
            lambda: victim.metric("monitor_worker_rebuilt_messages_total") > before,
            "the rebuild to start",
            every=0.02,
        )
        self._replace(victim, signal.SIGKILL)

    @contextmanager
    def _full(self, client):
        """Fresh events wait behind the limit, or an idle worker would have nothing refused."""
        client.config_set("maxmemory", 1)
        producer.tombstones(self.deployment)
        yield
        client.config_set("maxmemory", 0)

    def _replace(self, worker, how):
        if how == signal.SIGTERM:
            _terminate(worker)
        else:
            worker.kill()
        self.workers[self.workers.index(worker)] = self.deployment.worker()

    def _expect_unready(self):
        wait_for(lambda: not any(worker.ready() for worker in self.workers), "/readyz to fail")

    def _partitions(self):
        topics = self.deployment.topics
        return self.kafka.partitions(topics["predictions"]) + self.kafka.partitions(
            topics["labels"]
        )


def _terminate(worker):
    status = worker.stop(timeout=10)
    assert status == 0, f"SIGTERM ended a worker with status {status}:\n{worker.log[-2000:]}"
