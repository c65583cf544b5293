"""Writes a snapshot's metrics in Prometheus's text format."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from prometheus_client.core import GaugeMetricFamily, Metric

from monitor.evaluation.snapshot import ModelFigures, Snapshot
from monitor.outputs.prometheus.catalogue import GROUPS
from monitor.outputs.prometheus.families import ModelGroup

#: The text is kept in compressed pieces of about this many bytes. In all it may reach 100 MB.
_PIECE = 1 << 16


class Exposition:
    """Gathers the text one model at a time, with each metric's series together."""

    def __init__(self) -> None:
        self._pieces: defaultdict[str, list[bytes]] = defaultdict(list)
        self._rest: dict[str, bytes] = {}

    def add(self, model: ModelFigures) -> None:
        self._write(model, by_model=True)

    def finish(self, snapshot: Snapshot) -> list[bytes]:
        """Add the rest of the series. Returns the text in pieces, each compressed with zlib."""
        self._write(snapshot, by_model=False)
        pieces, rest = [], b""
        for name in (metric.name for group in GROUPS for metric in group.metrics):
            if rest and (self._pieces[name] or len(rest) >= _PIECE):
                pieces.append(zlib.compress(rest, 1))
                rest = b""
            pieces += self._pieces[name]
            rest += self._rest.get(name, b"")
        return [*pieces, zlib.compress(rest, 1)]

    def _write(self, source: ModelFigures | Snapshot, by_model: bool) -> None:
        for group in (group for group in GROUPS if isinstance(group, ModelGroup) == by_model):
            for metric, lines in group.series(source):
                name = metric.name
                text = self._rest[name] if name in self._rest else metric.heading.encode()
                text += lines.encode()
                if len(text) >= _PIECE:
                    self._pieces[name].append(zlib.compress(text, 1))
                    text = b""
                self._rest[name] = text


@dataclass(frozen=True)
class Freshness:
    """The two metrics that are served whether or not a snapshot is."""

    age: float
    stale: bool

    def collect(self) -> Iterable[Metric]:
        age = "Age of the figures that this process has, or else the time since it started."
        stale = "1 while there is no current snapshot, so that the stored figures are left out."
        yield GaugeMetricFamily("monitor_snapshot_age_seconds", age, self.age)
        yield GaugeMetricFamily("monitor_snapshot_stale", stale, self.stale)
