"""Measures how much is waiting in this worker's partitions, and tells `/healthz` why."""

from typing import get_args

from monitor.config.connections import TopicSettings
from monitor.events import Role
from monitor.kafka.assignment import Assignment
from monitor.kafka.metrics import WorkerMetrics
from monitor.service.health import STANDBY, Health


async def measure_lag(
    own: Assignment, topics: TopicSettings, health: Health, metrics: WorkerMetrics
) -> None:
    """Lag runs to the high watermark, so it includes what waits behind an open transaction.

    Aborted records and markers are fetched as gaps, which move the counted offset past them.
    """
    readable = await own.reader.ends(own.partitions)
    written = await own.reader.high_watermarks()
    lag = dict.fromkeys((topics.predictions, topics.labels), 0)
    for partition, cursor in own.cursors.items():
        end = readable[partition]
        waiting = max(0, max(end, written.get(partition, 0)) - cursor.counted)
        lag[partition.topic] += waiting
        if not waiting:
            health.progressed(partition)
        elif cursor.counted >= end:
            health.held_up(
                partition,
                f"a producer has probably left a transaction open at offset {end}, "
                "and nothing after it can be read until that is committed or aborted",
            )
    health.progressed(STANDBY)
    for role in get_args(Role):
        metrics.lag.labels(role).set(lag[getattr(topics, role)])
    metrics.rebuilding.set(rebuilding := len(own.rebuilding()))
    health.lacks("what Redis lost is still being rebuilt from Kafka", rebuilding > 0)
