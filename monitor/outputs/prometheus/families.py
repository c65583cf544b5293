"""The types that `catalogue` is written in: metrics, and groups of them that share labels."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from prometheus_client.utils import floatToGoString

from monitor.evaluation.snapshot import ModelFigures, Snapshot

T = TypeVar("T")

_number: Callable[[float], str] = floatToGoString

#: None leaves the series out. A dict has an entry for each value of the metric's own label.
MetricValue: TypeAlias = float | Mapping[str, float | None] | None

#: Things to measure, each with the values of its group's labels. None leaves a label out.
Subjects: TypeAlias = Iterable[tuple[Sequence[str | None], T]]


@dataclass(frozen=True)
class Metric(Generic[T]):
    """One metric: its name, its help text, and how to read its value from a subject."""

    name: str
    meaning: str
    read: Callable[[T], MetricValue]
    label: str | None = None

    @property
    def kind(self) -> Literal["counter", "gauge"]:
        return "counter" if self.name.endswith("_total") else "gauge"

    @property
    def heading(self) -> str:
        return f"# HELP {self.name} {self.meaning}\n# TYPE {self.name} {self.kind}\n"

    def lines(self, subjects: Iterable[tuple[list[str], T]]) -> Iterator[str]:
        """Its series in Prometheus's text format. Each subject comes with its written labels."""
        for labels, subject in subjects:
            value = self.read(subject)
            if isinstance(value, dict):
                for key, each in value.items():
                    if each is not None:
                        yield self._line(sorted([*labels, _label(self.label, key)]), each)
            elif value is not None:
                yield self._line(labels, value)

    def _line(self, labels: list[str], value: Any) -> str:
        written = "{" + ",".join(labels) + "}" if labels else ""
        return f"{self.name}{written} {_number(value)}\n"


@dataclass(frozen=True)
class Group(Generic[T]):
    """Metrics that have the same labels and are read from the same subjects.

    `title` and `note` head the group's table in the docs.
    """

    title: str
    note: str
    labels: tuple[str, ...]
    #: It is given the `Snapshot`, which may have no segments or versions (see `evaluate`).
    subjects: Callable[[Any], Subjects[T]]
    metrics: Sequence[Metric[T]]

    def series(self, source: ModelFigures | Snapshot) -> Iterator[tuple[Metric[T], str]]:
        """Each metric that has any series, with their lines.

        A subject's labels are written once for all the metrics. `prometheus_client` would write
        them for each series, which costs as much as evaluating the figures.
        """
        subjects = [
            (sorted(_label(n, v) for n, v in zip(self.labels, values, strict=True) if v), subject)
            for values, subject in self.subjects(source)
        ]
        for metric in self.metrics:
            if lines := "".join(metric.lines(subjects)):
                yield metric, lines


class ModelGroup(Group[T]):
    """A group whose `subjects` is given each model's `ModelFigures` in turn."""


def _label(name: str | None, value: str) -> str:
    escaped = value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
    return f'{name}="{escaped}"'
