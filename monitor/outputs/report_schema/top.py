"""The top level of the report, and what it says of the whole deployment."""

from monitor.outputs.report_schema.base import ReportPart
from monitor.outputs.report_schema.drift import AlertReport
from monitor.outputs.report_schema.models import ModelReport


class EventsReport(ReportPart):
    """The events that arrived in the window, for all models."""

    predictions: int
    """The number of predictions counted."""
    labels: int
    """The number of labels counted."""
    duplicates: int
    """The number of repeated events, which were dropped."""
    conflicts: int
    """The number of predictions dropped for differing from an earlier one with the same id."""
    rejected: int
    """The number of events that could not be used."""


class UnjoinedLabelsReport(ReportPart):
    """Labels that have no prediction, whatever the window."""

    waiting: int
    """The number whose prediction may still come."""
    never_joined: int
    """The number that found no prediction within `join.horizon`."""


class QueueReport(ReportPart):
    """A review queue in the current clock hour."""

    budget: int
    """The number of places in each hour."""
    reviews: int
    """The places taken by reviews."""
    audits: int
    """The places taken by audits."""


class ScopeReport(ReportPart):
    """What the report was narrowed to. `events`, `unjoined_labels` and `queues` never are."""

    model: str | None
    """The only model, if one was chosen."""
    segment: str | None
    """The only segment, if one was chosen."""
    version: str | None
    """The only version, if one was chosen."""


class BlindReport(ReportPart):
    """A reason why the worker that serves this report can't see what is happening."""

    cause: str
    """What is wrong, in words."""
    since: str
    """When the worker noticed."""


class HoldReport(ReportPart):
    """A hold that sends some of a model's requests to people, from `monitor hold`."""

    id: str
    """The id by which it can be lifted."""
    model: str
    """The model's name."""
    where: dict[str, str] | None
    """The tags, or the `segment`, `version` or `answer`, that a request must all have. It is empty
    for a hold on the whole model, and otherwise null for a caller who may not see requests."""
    since: str
    """When it was placed."""
    until: str
    """When it ends, unless it is lifted or renewed."""
    by: str | None
    """Who placed or last renewed it. It is null for such a caller, as the note is."""
    note: str | None
    """What they wrote, if anything."""


class JsonReport(ReportPart):
    """The whole report."""

    time: str
    """When the report was made. In a replay, this is by the events' own clock."""
    window: str
    """The name of the period that the figures cover, such as `24h` or `all`."""
    scope: ScopeReport
    """The model, segment and version that the figures cover."""
    dated: bool
    """Whether the input has times. If not, every time in this report is made up: go by the rows."""
    blind: list[BlindReport]
    """Why the figures may be out of date. `monitor report` knows only of a shard's lost writes."""
    incomplete: list[str]
    """What OpenTelemetry data lacks, such as the replies. Only `GET /v1/report` can have any."""
    withheld: str | None
    """If `GET /v1/report` leaves out the tags and ids of requests, how to see them."""
    complete_since: str | None
    """After a rebuild, the time from which the figures are complete. 1970 means always.
    Rebuilt requests were calibrated again, which changes the `*_calibrated` figures."""
    events: EventsReport
    """Counts of the events that were read."""
    unjoined_labels: UnjoinedLabelsReport
    """Counts of the labels that have no prediction."""
    lost_labels: int
    """How many labels in the window found no prediction, and were processed so late that its
    record may have expired meanwhile. The figures lack them."""
    models: dict[str, ModelReport]
    """Each model, by name."""
    queues: dict[str, QueueReport]
    """Each review queue that has a budget, by name."""
    holds: list[HoldReport]
    """The holds in force at the report's `time`, oldest first."""
    alerts: list[AlertReport]
    """Alert events, oldest first: each model's latest 200, or all of them in a replay."""
