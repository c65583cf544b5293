"""The service's own health, as Prometheus metrics. Each process has its own."""

import os
from collections.abc import Callable, Iterable
from typing import TypeVar, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import Metric

from monitor.events import Cause, Role

M = TypeVar("M", Counter, Gauge)

_PREFIX = "monitor_worker_"
_CPU, _MEMORY = "process_cpu_seconds", "process_resident_memory_bytes"
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class WithChildCollector(ProcessCollector):
    """The usual process metrics. CPU and resident memory include those of the `child`, if any."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self.child: Callable[[], int | None] = lambda: None
        super().__init__(registry=registry)

    def collect(self) -> Iterable[Metric]:
        ended = os.times()
        more = {_CPU: ended.children_user + ended.children_system, _MEMORY: 0.0}
        if pid := self.child():
            for family in ProcessCollector(pid=lambda: pid, registry=None).collect():
                if family.name in more:
                    more[family.name] += family.samples[0].value
        for family in super().collect():
            added = more.get(family.name, 0)
            family.samples = [each._replace(value=each.value + added) for each in family.samples]
            yield family


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.processes = WithChildCollector(self.registry)
        self.messages = self.counter(
            "messages_total",
            "Messages consumed, by role: predictions or labels.",
            role=get_args(Role),
        )
        self.rebuilt = self.counter(
            "rebuilt_messages_total", "Messages read again to rebuild state that was lost."
        )
        self.rejects = self.counter(
            "rejects_total", "Messages dead-lettered, by cause.", cause=get_args(Cause)
        )
        self.sent = self.counter(
            "sent_total",
            "Events durably sent, by role: escalations, alerts or dead_letters.",
            role=("escalations", "alerts", "dead_letters"),
        )
        self.lag = self.gauge(
            "lag_messages",
            "Messages not yet counted, in this worker's partitions.",
            role=get_args(Role),
        )
        self.batches = self.counter("batches_total", "Batches committed to the store.")
        self.retried = self.counter(
            "retried_batches_total", "Batches redone because another batch wrote the same ids."
        )
        self.batch_time = Histogram(
            _PREFIX + "batch_duration_seconds",
            "Time from a batch's fetch to its commit.",
            buckets=_SECONDS,
            registry=self.registry,
        )
        self.stalled = self.gauge(
            "stalled_seconds", "Time since the slowest partition last advanced or had no backlog."
        )
        self.registry_up = self.gauge(
            "registry_up", "0 while a batch waits for the schema registry, and otherwise 1."
        )
        self.upkeep_time = self.gauge(
            "upkeep_duration_seconds",
            "Time that a periodic task last took, on whichever worker: drift or evaluate.",
            task=(),
        )
        self.upkeep_failures = self.counter(
            "upkeep_failures_total",
            "Runs of a periodic task that failed.",
            task=("drift", "evaluate"),
        )
        self.notifications = self.counter(
            "notifications_total",
            "Messages sent, tries that failed, and alerts dropped unsent, by outcome. A receiver "
            "is its position in `notify.urls`.",
            receiver=(),
            outcome=(),
        )
        self.notifications_failing = self.gauge(
            "notifications_failing_seconds",
            "How long a receiver has taken no message although one was tried, or 0.",
            receiver=(),
        )

    def counter(self, name: str, meaning: str, **label: tuple[str, ...]) -> Counter:
        """A label is given with the values whose series start at zero."""
        return _started(Counter(_PREFIX + name, meaning, label, registry=self.registry), label)

    def gauge(self, name: str, meaning: str, **label: tuple[str, ...]) -> Gauge:
        return _started(Gauge(_PREFIX + name, meaning, label, registry=self.registry), label)


def _started(metric: M, label: dict[str, tuple[str, ...]]) -> M:
    # A series that starts at zero lets `increase` see its first event.
    for values in label.values():
        for value in values:
            metric.labels(value)
    return metric
