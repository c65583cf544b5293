"""Drift tests, their alerts, and the explanations of those."""

from typing import Literal

from pydantic import ConfigDict, Field

from monitor.drift.alerts import Resolution
from monitor.drift.baselines import Kind
from monitor.explain.explanation import Pattern
from monitor.outputs.report_schema.base import ReportPart


class SliceReport(ReportPart):
    """The requests that share one or two tags, where they account for a change."""

    tags: dict[str, str]
    """What they share. `segment`, `version` and `answer` count as tags."""
    share: float
    """Their share of the period's predictions, within any chosen segment or version."""
    requests: int
    """How many they are. It is an estimate if a period had over `explain.sample_size` requests."""
    sampled: int
    """How many of them `observed` was measured on."""
    observed: float
    """Their accuracy, or whatever else the explanation measures."""
    expected: float
    """What it would be if they were as usual."""
    examples: list[str]
    """The ids of up to five of them, those that fell furthest short."""


class ExplanationReport(ReportPart):
    """Where a model has worsened. `monitor explain --json` gives this, with the scope."""

    measure: Literal["accuracy", "positives", "confidence", "disagreement"]
    """What `observed` and `expected` measure."""
    pattern: Pattern
    """Whether the change is in `slices`, a `group` of values, `everywhere`, or the `mix`."""
    since: str | None
    """The start of the period that is explained. It is null if the rows have no times."""
    until: str | None
    """Its end."""
    rows: list[int] | None
    """Its first and last row, if the rows have no times."""
    compared: bool
    """Whether there was earlier traffic. If not, slices are compared only with one another."""
    observed: float | None
    """The measure over all the period's sampled requests."""
    expected: float | None
    """What it would be if they were as usual."""
    explanation: str
    """What was found, in words. The wording may change between releases."""
    slices: list[SliceReport]
    """Best first. It is empty if none stands out."""
    examples: list[str]
    """The first slice's examples, or some of all the requests if the change is everywhere."""


class AcknowledgementReport(ReportPart):
    """Who is dealing with an alert, from `monitor ack`."""

    by: str | None
    """The name that they gave. It and the note are null for a caller who may not see requests."""
    time: str
    """When they acknowledged it."""
    note: str | None
    """What they wrote, if anything."""


class AlertReport(ReportPart):
    """A drift alert firing or resolving, as it goes to the alerts topic."""

    model_config = ConfigDict(extra="allow")

    event_id: str
    """The id of this event. An event that is sent twice has the same id both times."""
    alert_id: str
    """The id that an alert's firing and resolved events share."""
    severity: Literal["critical", "warning", "info"]
    """`error_rate` is `critical`. So is calibration drift, or `info` if the model has improved. The
    other kinds are warnings. Only `critical` is meant to page."""
    kind: Kind
    """What drifted, or `error_rate` if answers are wrong more often than `alerts.max_error`."""
    model: str
    """The model's name."""
    version: str | None
    """The version, if the events name one."""
    segment: str | None
    """The segment, or null for the model as a whole."""
    state: Literal["firing", "resolved"]
    """Whether the alert began or ended. A resolved event repeats the figures that it fired with."""
    time: str
    """When it fired or resolved."""
    began: str
    """An estimate of when the first affected predictions were made."""
    message: str
    """What happened, in words. The wording may change between releases."""
    measure: Literal["accuracy", "positives", "confidence", "disagreement", "error_rate"]
    """What `observed` and `expected` measure."""
    direction: Literal[
        "overconfident", "underconfident", "more_positives", "fewer_positives", "higher", "lower"
    ]
    """Which way the measure moved from the baseline."""
    size: float
    """The gap between `observed` and `expected` when it fired. It tends to be a little high."""
    observed: float
    """The share of requests that were right, were wrong, were positive, or were above `cut`."""
    expected: float
    """The share that the baseline implies, or the limit on the error rate."""
    confidence_range: list[float]
    """The two ends of the range of confidence, or of a binary score, where the change is plainest.
    """
    cut: float | None
    """For a warning, the confidence or disagreement above which requests were counted."""
    requests: int
    """The number of requests behind `observed`, since `began`."""
    baseline_rate: float | None = None
    """For calibration drift, the baseline's own rate in that range. It differs from `expected` if
    the confidences or scores have moved."""
    usual_range: list[float] | None = None
    """For calibration drift, the range that chance and the usual wobble would explain over as many
    requests. It is null if the alert rests on earlier evidence too."""
    current_size: float | None = None
    """The gap over the latest requests, or 0 if it has closed. An alert of release 0.1.0 lacks
    the fields from here to `recovering` until its next requests are tested."""
    current_observed: float | None = None
    """`observed`, over the latest requests."""
    current_expected: float | None = None
    """`expected`, over the latest requests."""
    current_requests: int | None = None
    """How many requests those are."""
    current_time: str | None = None
    """When the last of them was tested."""
    current_range: list[float] | None = None
    """The range of confidence, score or disagreement in which they were counted. It can differ
    from the first if the shift has left and come back."""
    truthful_drift: float | None = None
    """For calibration drift, the squared distance of their outcomes from the baseline's curve."""
    truthful_drift_floor: float | None = None
    """What that distance would average if nothing had changed."""
    recovering: bool | None = None
    """Whether the shift seems to have ended, and the alert is waiting to see that it stays away."""
    row: int | None = None
    """In a replay of rows that have no times, the row at which this happened."""
    began_row: int | None = None
    """In such a replay, roughly the row at which the shift began."""
    explanation: str | None = None
    """Where the change lies, in words. It is null until the alert has been explained. It, `slices`
    and `examples` are empty for a caller who may not see requests."""
    slices: list[SliceReport] = Field([])
    """The slices that account for the change, best first. It is empty if none stands out."""
    examples: list[str] = Field([])
    """The ids of some requests that show the change."""
    explained: str | None = None
    """When the explanation was last worked out. It is renewed while the alert fires."""
    acknowledged: AcknowledgementReport | None = None
    """Absent or null until someone acknowledges the alert. That sends no event, so on the alerts
    topic only the resolved event has it."""
    resolution: Resolution | None
    """Why the alert resolved. It is null on a firing event."""


class CheckReport(ReportPart):
    """One drift test on one version's traffic."""

    kind: Kind
    """What is tested."""
    version: str | None
    """The version, if the events name one."""
    state: Literal["learning", "ok", "firing"]
    """Whether it has found a shift. It can't while its baseline is `learning`."""
    alert: AlertReport | None
    """While it is `firing`, its alert with the current figures. If the whole version and a segment
    show the same shift, only one of them has an alert, and both give that."""
    evidence: float
    """The evidence of drift: 0 is none, and 1 fires."""
    baseline: Literal["learned", "accepted", "imported", "fitted", "perfect", "limit"]
    """Where its baseline came from. The error rate has a `limit` instead."""
    baseline_progress: float
    """How complete the baseline is, from 0 to 1."""
    baseline_stalled: bool
    """Whether the baseline is still learning two weeks after it could first have completed."""


class DriftReport(ReportPart):
    """The comparison with the baseline. Its figures are null until the baseline is complete."""

    expected_accuracy: float | None
    """The accuracy that the baseline expects at the window's confidences. It needs no labels."""
    truthful_drift: float | None
    """The squared distance of the outcomes from the baseline's curve."""
    truthful_drift_floor: float | None
    """What that distance would average if nothing had changed."""
    usual_accuracy: dict[Literal["1h", "24h", "7d"], list[float]]
    """The lowest and highest accuracy that would raise no alert over an hour, a day and a week of
    usual traffic, at the window's confidences. A period with few labels is left out."""
    usual_positives: dict[Literal["1h", "24h", "7d"], list[float]]
    """The same for a binary model's rate of positives, at the scores that its baseline saw."""
    checks: list[CheckReport]
    """The drift tests as they stand now, less those that fired after the window."""
