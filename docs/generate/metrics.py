"""The tables of metrics.md, from the metric catalogue and the worker's own metrics."""

from collections.abc import Iterable, Sequence
from typing import Any

from prometheus_client.metrics import MetricWrapperBase

from docs.generate.markdown import code, section
from monitor.inbox.metrics import InboxReading, families
from monitor.kafka.metrics import WorkerMetrics
from monitor.outputs.prometheus.catalogue import GROUPS
from monitor.outputs.prometheus.exposition import Freshness
from monitor.outputs.prometheus.families import Group
from monitor.serve.metrics import ServeMetrics
from monitor.service.metrics import Metrics


def tables() -> str:
    return "".join([*map(_group, GROUPS), _inbox(), _freshness(), _worker(), _serve()])


def _group(group: Group[Any]) -> str:
    labels = f"Labels: {code(group.labels)}." if group.labels else ""
    rows = [(m.name, [m.label] if m.label else [], m.meaning) for m in group.metrics]
    return _section(group.title, f"{labels} {group.note}".strip(), rows)


def _inbox() -> str:
    rows = [
        (sample.name, list(sample.labels), family.documentation)
        for family in families(InboxReading({}, {"default": 0}, 0, 0))
        for sample in family.samples
    ]
    return _section("The inbox", "Only where it is on. Every worker has the same values.", rows)


def _freshness() -> str:
    rows = [(family.name, (), family.documentation) for family in Freshness(0, False).collect()]
    return _section("Freshness", "Each process has its own.", rows)


def _worker() -> str:
    note = (
        "Each worker has its own, and the usual `process_*` metrics too. Its CPU and resident "
        "memory include those of its [evaluator](../architecture.md#the-evaluator)."
    )
    return _section("The worker's health", note, _rows(WorkerMetrics()))


def _serve() -> str:
    note = "It has these in place of a worker's metrics of Kafka and Redis."
    shared = _rows(Metrics())
    own = [row for row in _rows(ServeMetrics()) if row not in shared]
    return _section("The health of `monitor serve`", note, own)


def _rows(metrics: Metrics) -> list[tuple[str, Sequence[str], str]]:
    rows = []
    for metric in vars(metrics).values():
        if isinstance(metric, MetricWrapperBase):
            (family,) = metric.describe()
            name = family.name + "_total" * (family.type == "counter")
            meaning = family.documentation + " A histogram." * (family.type == "histogram")
            rows.append((name, metric._labelnames, meaning))
    return rows


def _section(title: str, note: str, metrics: Iterable[tuple[str, Sequence[str], str]]) -> str:
    rows = [
        (f"`{name}{{{','.join(labels)}}}`" if labels else f"`{name}`", meaning)
        for name, labels, meaning in metrics
    ]
    return section(title, note, ("Metric", "Meaning"), rows)
