"""The report for a terminal or a pipe."""

from monitor.outputs.terminal.layout import report, write

__all__ = ["report", "write"]
