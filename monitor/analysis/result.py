"""What `analyze` returns: the report as JSON, as tables and as a page."""

import os
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from monitor.analysis.tables import Library, frame
from monitor.analysis.threads import finish
from monitor.evaluation.snapshot import Snapshot
from monitor.events import Reject
from monitor.outputs import json_report
from monitor.outputs.escaping import printable
from monitor.outputs.html import page
from monitor.outputs.report_schema.drift import AlertReport
from monitor.outputs.report_schema.figures import (
    BinReport,
    ClassReport,
    FiguresReport,
    MemberReport,
    PenaltyReport,
)
from monitor.outputs.report_schema.models import ModelReport, SegmentReport
from monitor.store import Store

_FRAME = (
    '<iframe title="Confidence report" sandbox="allow-scripts" '
    'style="width:100%;height:720px;border:0;resize:vertical" srcdoc="{}"></iframe>'
)


class _RejectedRow(BaseModel):
    table: str
    row: int
    cause: str
    detail: str


class Analysis:
    """The figures of some predictions. As the last value of a notebook's cell, it shows the page.

    Its tables are of the same library as the predictions were, or else Arrow's.
    """

    def __init__(
        self,
        store: Store,
        snapshot: Snapshot,
        rejects: list[Reject],
        warnings: list[str],
        library: Library,
    ) -> None:
        self._store, self._snapshot = store, snapshot
        self._rejects, self._library = rejects, library
        #: The JSON report, as `monitor replay --json` prints it.
        self.report: dict[str, Any] = json_report.document(snapshot)
        #: A sentence for each reason that rows were refused, and each sign of misread input.
        self.warnings = warnings

    @property
    def models(self) -> Any:
        """A row for each model."""
        rows = [figures | {"model": name} for name, figures in self.report["models"].items()]
        return frame(self._library, ModelReport, rows, ["model"])

    @property
    def segments(self) -> Any:
        """A row for each segment of each model."""
        return self._named("segments", "segment", SegmentReport)

    @property
    def versions(self) -> Any:
        """A row for each version of each model."""
        return self._named("versions", "version", FiguresReport)

    @property
    def reliability(self) -> Any:
        """A row for each model and bin of confidence."""
        return self._listed("reliability", BinReport)

    @property
    def penalties(self) -> Any:
        """A row for each model and cost of a wrong answer."""
        return self._listed("penalties", PenaltyReport)

    @property
    def classes(self) -> Any:
        """A row for each model and predicted class."""
        return self._listed("classes", ClassReport)

    @property
    def members(self) -> Any:
        """A row for each member of each ensemble."""
        return self._listed("members", MemberReport)

    @property
    def alerts(self) -> Any:
        """A row for each time that an alert would have fired or resolved."""
        return frame(self._library, AlertReport, self.report["alerts"])

    @property
    def rejected(self) -> Any:
        """A row for each refused row, with its position in its table, counted from 0."""
        rows = [
            {"table": table, "row": row, "cause": cause, "detail": printable(detail)}
            for (table, row), cause, detail in self._rejects
        ]
        return frame(self._library, _RejectedRow, rows)

    @cached_property
    def html(self) -> str:
        """The page, as `monitor replay --html` writes it."""
        return finish(page(self._store, self._snapshot))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file."""
        Path(path).write_text(self.html, encoding="utf-8")

    def __repr__(self) -> str:
        verdicts = (f"{name}: {m['verdict']['text']}" for name, m in self.report["models"].items())
        counts = ", ".join(f"{n:,} {name}" for name, n in self.report["events"].items() if n)
        warnings = (f"Warning: {message}" for message in self.warnings)
        return "\n".join(map(printable, [f"Analysis of {counts}", *verdicts, *warnings]))

    def _repr_html_(self) -> str:
        """The page has a frame of its own, so that its styles and the notebook's stay apart."""
        notices = "".join(f"<p><b>Warning:</b> {escape(message)}</p>" for message in self.warnings)
        # In such a frame, a bare #anchor is relative to the notebook's address and would load it.
        inline = self.html.replace('<a href="#', '<a href="about:srcdoc#')
        # Without these classes, a notebook would typeset what stands between two dollar signs.
        plain = f'<div class="tex2jax_ignore mathjax_ignore">{notices}</div>'
        return plain + _FRAME.format(escape(inline))

    def _named(self, part: str, key: str, row: type[BaseModel]) -> Any:
        rows = [
            figures | {"model": model, key: name}
            for model, whole in self.report["models"].items()
            for name, figures in whole[part].items()
        ]
        return frame(self._library, row, rows, ["model", key])

    def _listed(self, part: str, row: type[BaseModel]) -> Any:
        models = self.report["models"].items()
        rows = [each | {"model": model} for model, whole in models for each in whole[part]]
        return frame(self._library, row, rows, ["model"])
