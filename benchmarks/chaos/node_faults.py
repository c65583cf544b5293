"""The faults of a single Redis."""

import time

from benchmarks.chaos.faults import Fault, Faults


class NodeFaults(Faults):
    def of_redis(self):
        return [
            Fault(self.restart_redis),
            Fault(self.fill_redis),
            Fault(self.hang_the_network),
            Fault(self.fail_redis_over, 1, forgets=(0,)),
            Fault(self.restore_an_old_snapshot, 1, forgets=(0,)),
            Fault(self.empty_redis, 1, forgets=(0,), empties=(0,)),
            Fault(self.kill_a_worker_in_a_rebuild, 2, forgets=(0,), empties=(0,)),
        ]

    def restart_redis(self):
        self.redis.client().shutdown(save=True)
        self.redis.primary.process.wait()
        self._expect_unready()
        self.redis.primary.start()

    def fill_redis(self):
        with self._full(self.redis.client()):
            self._expect_unready()

    def hang_the_network(self):
        """Connections to Redis stay open, but carry nothing."""
        self.redis.proxy.hang()
        self._expect_unready()
        self.redis.proxy.resume()

    def fail_redis_over(self):
        self.redis.fail_over(meanwhile=self.traffic.burst)

    def restore_an_old_snapshot(self):
        self.redis.client().save()
        time.sleep(1)
        self.redis.primary.kill()
        self.redis.primary.start()

    def empty_redis(self):
        self.redis.client().flushall()

    def kill_a_worker_in_a_rebuild(self):
        self._kill_a_worker_after(self.empty_redis)
