"""A snapshot as Prometheus metrics. `catalogue` lists them all."""

from monitor.outputs.prometheus.collector import SnapshotCollector

__all__ = ["SnapshotCollector"]
