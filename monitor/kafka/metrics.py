"""The worker's health: the service's own metrics, and those of Kafka and Redis.

Counters and the gauges of partitions belong to one process, so queries `sum` them over instances.
Gauges that are read from Redis repeat on every replica, so queries take their `max`.
"""

from prometheus_client import Gauge

from monitor.service.metrics import Metrics


class WorkerMetrics(Metrics):
    def __init__(self) -> None:
        super().__init__()
        counter, gauge = self.counter, self.gauge
        self.lost = counter(
            "lost_messages_total", "Messages that Kafka deleted before they were counted."
        )
        self.oversized = counter(
            "oversized_total",
            "Events too large for their topic, by outcome: cut (down, and sent) or dropped.",
            outcome=("cut", "dropped"),
        )
        self.rewinds = counter(
            "rewinds_total", "Times that a partition was read again because Redis had lost writes."
        )
        self.partitions = gauge("partitions", "Partitions assigned to this worker.")
        self.rebuilding = gauge(
            "rebuilding_partitions", "Partitions of this worker whose state is being rebuilt."
        )
        self.shards_behind = gauge(
            "shards_behind",
            "Shards that have lost writes and aren't yet rebuilt. The figures lack their events.",
        )
        self.kafka_up = gauge("kafka_up", "1 while Kafka answers and accepts this worker's events.")
        self.redis_up = gauge("redis_up", "1 while Redis answers and accepts this worker's writes.")
        self.redis_memory = gauge(
            "redis_memory_bytes", "Memory that Redis uses. In a cluster, that of the fullest node."
        )
        self.redis_limit = gauge(
            "redis_memory_limit_bytes", "That node's maxmemory. 0 is no limit."
        )
        self.state_lost = gauge(
            "state_lost_timestamp_seconds",
            "When Redis was last found empty, so that baselines were learnt again. 0 is never.",
        )
        self.redis_may_evict = gauge(
            "redis_may_evict",
            "1 if Redis's maxmemory-policy isn't noeviction. Absent where INFO is forbidden.",
        )
        self.redis_evicted = gauge(
            "redis_evicted_keys",
            "Keys that Redis has evicted since it started. Absent where INFO is forbidden.",
        )
        # A zero would say that all is well, and the first real count would look like a rise.
        self._unknown = {self.redis_may_evict, self.redis_evicted}
        for unknown in self._unknown:
            self.registry.unregister(unknown)

    def reveal(self, gauge: Gauge, value: float) -> None:
        """Set a gauge that is left out until its value is known."""
        gauge.set(value)
        if gauge in self._unknown:
            self._unknown.remove(gauge)
            self.registry.register(gauge)
