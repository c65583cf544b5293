"""One model: its figures and drift, with its verdict, promises and parts."""

from typing import Literal

from monitor.misread.signs import MisreadKind
from monitor.outputs.report_schema.base import ReportPart
from monitor.outputs.report_schema.drift import (
    DriftReport,
    ExplanationReport,
)
from monitor.outputs.report_schema.figures import (
    FiguresReport,
)


class SegmentReport(FiguresReport):
    """One segment of a model, over all its versions."""

    drift: DriftReport
    """The comparison with the segment's own baseline."""


class VerdictReport(ReportPart):
    """What the figures mean, as the terminal and the page say it."""

    level: Literal["alert", "warning", "unknown", "ok"]
    """How urgent it is. It is never `ok` while input is misread, labels are lost, or the
    worker is blind."""
    text: str
    """The findings, in words. The wording may change between releases."""


class MisreadReport(ReportPart):
    """A sign that the model's input is misread, so that its figures may be wrong."""

    kind: MisreadKind
    """What is amiss. The runbook explains each kind."""
    count: int
    """The number of events that show it."""
    among: int
    """The number of events that were judged."""
    message: str
    """The fault, an example and the remedy. The wording may change between releases."""


class ThresholdReport(ReportPart):
    """One segment's part in a promise."""

    segment: str | None
    """The segment, if the events name one."""
    threshold: float | None
    """The lowest stated confidence that is answered. It is null if none is."""


class PromiseReport(ReportPart):
    """How `routing.max_error` stands at the report's `time`, whatever the window."""

    version: str | None
    """The version, if the events name one. Each has its own promise."""
    segment: str | None
    """The segment, if it has settings of its own. All other segments share one promise."""
    max_error: float
    """The share of answered requests that may be wrong."""
    assurance: float
    """How sure that is."""
    state: Literal["answering", "too_few_labels", "too_many_errors"]
    """Unless it is `answering`, everything is held back."""
    thresholds: list[ThresholdReport]
    """The threshold in force in each segment."""
    coverage: float
    """The share of requests with a confidence that reach their threshold."""
    error: float | None
    """The share of those that were wrong."""
    error_bound: float | None
    """The upper bound on that share. It is never over `max_error`."""
    labels: int
    """The number of fair labels in use. Older ones are forgotten."""
    changed: bool
    """Whether labels were left out because accuracy has changed since."""
    dispersion: float
    """How many of those labels count as one. It is over 1 where errors come in spells."""
    labels_needed: int | None
    """About how many more fair labels it needs before it answers. It is null if none would do."""
    message: str
    """The same in words. The wording may change between releases."""


class RegressionReport(ReportPart):
    """A version that is credibly less accurate than the one before it."""

    version: str
    """The version that fell."""
    earlier: str
    """The version before it."""
    before: float
    """The earlier version's accuracy."""
    after: float
    """This version's accuracy."""
    by_segment: bool
    """Whether both were weighted to the same mix of segments."""


class ShiftReport(ReportPart):
    """A plain step in the window, found while its baseline was still learning. It is no alert."""

    measure: Literal["accuracy", "confidence", "disagreement"]
    """Whose mean moved."""
    began: str | None
    """Roughly when. It is null if the input has no times."""
    began_row: int | None
    """Roughly at which row, if the input has no times."""
    lasts: bool
    """Whether it goes on to the end of the window."""
    before: float
    """The mean outside the shift."""
    after: float
    """The mean during it."""
    message: str
    """The same in words. The wording may change between releases."""


class _ModelPeriod(ReportPart):
    """A base class only so that these fields come before the figures."""

    since: str | None
    """The start of the window, moved back to a bucket's edge. It is null if there is no start."""
    until: str | None
    """The end of the window, moved on to a bucket's edge. It is null if there is no end."""
    retired: bool
    """Whether the model has had no traffic for `limits.retire_after`."""
    verdict: VerdictReport
    """What the figures mean."""
    misread: list[MisreadReport]
    """The signs that its input is misread."""
    shifts: list[ShiftReport]
    """The plain shifts that no alert could announce yet."""


class ModelReport(FiguresReport, _ModelPeriod):
    """One model, over all its segments and versions."""

    drift: DriftReport
    """The comparison with the model's baseline, or the segment's if `scope` names one."""
    explanation: ExplanationReport | None
    """It is null in a report on over 10 models, and for a caller who may not see requests."""
    promises: list[PromiseReport]
    """Its promised error rates. There are none without `routing.max_error`."""
    segments: dict[str, SegmentReport]
    """Each segment, by name."""
    versions: dict[str, FiguresReport]
    """Each version, by name."""
    regressions: list[RegressionReport]
    """The versions that are less accurate than the one before."""
