"""Exports a snapshot as Prometheus metrics. Start at `catalogue`, which lists them all."""

from monitor.outputs.prometheus.exposition import Exposition, Freshness

__all__ = ["Exposition", "Freshness"]
