"""The faults of a cluster in which each shard has a primary and a replica to itself.

The first shard also holds what is one for the deployment, so most faults strike it and another.
"""

import signal
import time
from functools import cached_property

from benchmarks.chaos.faults import Fault, Faults
from tests.services import wait_for

SHARDS = 3


class ClusterFaults(Faults):
    def of_redis(self):
        first, other, every = (0,), (self._other,), tuple(range(SHARDS))
        return [
            Fault(self.kill_the_first_shard, 1, forgets=first),
            Fault(self.kill_another_shard, 1, forgets=other),
            Fault(self.freeze_the_first_shard, 1, forgets=first),
            Fault(self.freeze_another_shard, 1, forgets=other),
            Fault(self.fail_the_first_shard_over, 1, forgets=first),
            Fault(self.fail_another_shard_over, 1, forgets=other),
            Fault(self.move_the_slots),
            Fault(self.fill_a_shard),
            Fault(self.kill_workers_between_commits, 2),
            Fault(self.empty_the_first_shard, 1, forgets=first, empties=first),
            Fault(self.empty_another_shard, 1, forgets=other, empties=other),
            Fault(self.empty_the_cluster, 1, forgets=every, empties=every),
            Fault(self.kill_a_worker_in_a_rebuild, 2, forgets=other, empties=other),
        ]

    def kill_the_first_shard(self):
        self._kill(0)

    def kill_another_shard(self):
        self._kill(self._other)

    def freeze_the_first_shard(self):
        self._freeze(0)

    def freeze_another_shard(self):
        self._freeze(self._other)

    def fail_the_first_shard_over(self):
        self._fail_over(0)

    def fail_another_shard_over(self):
        self._fail_over(self._other)

    def move_the_slots(self):
        """Each shard goes to the next one's node, and traffic comes when half of it is there."""
        nodes = [self._primary(shard) for shard in range(SHARDS)]
        keys = [node.client().dbsize() for node in nodes]
        for shard in range(SHARDS):
            with self.redis.moving(self._slot(shard), to=nodes[(shard + 1) % SHARDS]) as move_keys:
                assert move_keys(keys[shard] // 2)
                self.traffic.burst()
                time.sleep(0.5)
            self.deployment.drain()

    def fill_a_shard(self):
        with self._full(self._primary(self.random.randrange(SHARDS)).client()):
            self._expect_unready()

    def kill_workers_between_commits(self):
        """One shard refuses its share of a batch, which another has taken."""
        with self._full(self._primary(self._other).client()):
            self.traffic.burst()
            self._expect_unready()
            for worker in self.workers:
                worker.kill()
            assert self._offsets(SHARDS - self._other) != self._offsets(0), "no shard is ahead"
        starting = [self.deployment.worker(wait=False) for _ in self.workers]
        self.workers = [worker.wait_until_ready() for worker in starting]

    def empty_the_first_shard(self):
        self.redis.flush(self._slot(0))

    def empty_another_shard(self):
        self.redis.flush(self._slot(self._other))

    def empty_the_cluster(self):
        self.redis.flush()

    def kill_a_worker_in_a_rebuild(self):
        self._kill_a_worker_after(self.empty_another_shard)

    @cached_property
    def _other(self):
        return self.random.randrange(1, SHARDS)

    def _kill(self, shard):
        primary = self._primary(shard)
        self.redis.kill(primary)
        self.redis.settle()
        self.redis.start(primary)

    def _freeze(self, shard):
        """Its primary wakes after its replica has taken over, and finds commits waiting for it."""
        old = self._primary(shard)
        with self.redis.replica_of(old).client() as new:
            old.process.send_signal(signal.SIGSTOP)
            self.traffic.burst()
            wait_for(lambda: new.info()["role"] == "master", "the replica to take over")
        old.process.send_signal(signal.SIGCONT)
        self.redis.settle()

    def _fail_over(self, shard):
        def writes_to_lose():
            before = self._offsets(shard)
            self.traffic.burst()
            wait_for(lambda: self._offsets(shard) != before, "a commit", every=0.05)
            time.sleep(0.3)

        self.redis.fail_over(self._slot(shard), writes_to_lose)

    def _slot(self, shard):
        return self.redis.slot_of(self.shards.key("", shard))

    def _primary(self, shard):
        return self.redis.primary_of(self._slot(shard))

    def _offsets(self, shard):
        with self._primary(shard).client() as client:
            return client.hgetall(self.shards.key("offsets", shard))
