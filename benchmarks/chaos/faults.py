"""The faults. Each strikes while traffic flows, and returns once its cause is gone."""

import random
import signal
import time

from tests.services import wait_for


class Faults:
    def __init__(self, deployment, redis, traffic, seed):
        self.deployment = deployment
        self.kafka = deployment.kafka
        self.redis = redis
        self.traffic = traffic
        self.random = random.Random(seed)
        starting = [deployment.worker(wait=False) for _ in range(2)]
        self.workers = [worker.wait_until_ready() for worker in starting]

    def schedule(self, times):
        """Every fault this many times, in a seeded order."""
        faults = [
            self.kill_a_worker,
            self.terminate_a_worker,
            self.freeze_a_worker,
            self.add_and_remove_a_worker,
            self.add_partitions,
            self.restart_redis,
            self.restore_an_old_snapshot,
            self.empty_redis,
            self.fill_redis,
            self.kill_a_worker_in_a_rebuild,
            self.restart_the_broker,
        ]
        return [fault for _ in range(times) for fault in self.random.sample(faults, len(faults))]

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

    def add_partitions(self):
        with self.traffic.gate:
            for role in ("predictions", "labels"):
                topic = self.deployment.topics[role]
                self.kafka.add_partitions(topic, len(self.kafka.partitions(topic)) + 1)

    def restart_redis(self):
        self.redis.client().shutdown(save=True)
        self.redis.process.wait()
        self._expect_unready()
        self.redis.start()

    def restore_an_old_snapshot(self):
        self.redis.client().save()
        time.sleep(1.5)
        self.redis.kill()
        self.redis.start()

    def empty_redis(self):
        self.redis.client().flushall()

    def fill_redis(self):
        """Fresh events wait behind the limit, or an idle worker would have nothing refused."""
        self.redis.client().config_set("maxmemory", 1)
        self.deployment.produce("predictions", [None] * len(self._partitions()))
        self._expect_unready()
        self.redis.client().config_set("maxmemory", 0)

    def kill_a_worker_in_a_rebuild(self):
        victim = self.random.choice(self.workers)
        before = victim.metric("monitor_worker_rebuilt_messages_total")
        self.redis.client().flushall()
        wait_for(
            lambda: victim.metric("monitor_worker_rebuilt_messages_total") > before,
            "the rebuild to start",
            every=0.02,
        )
        self._replace(victim, signal.SIGKILL)

    def restart_the_broker(self):
        with self.traffic.gate:
            self.kafka.stop(self.random.choice([signal.SIGTERM, signal.SIGKILL]))
            self._expect_unready()
            self.kafka.start()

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
