"""Everything that the metrics and the reports show, at one moment."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

from monitor.config import Settings
from monitor.config.settings import CalibrationSettings
from monitor.drift.baselines import CALIBRATION, CONFIDENCE, DISAGREEMENT, Kind
from monitor.drift.status import BaselineStatus, DriftStatus, ModelDrift
from monitor.evaluation.figures import Answered, Figures
from monitor.evaluation.misread import Misreading
from monitor.evaluation.selection import Selection
from monitor.explain import Explanation
from monitor.respond.holds import Hold
from monitor.routing.policy import Policy
from monitor.routing.promises import Promise, PromiseScope
from monitor.store import Rebuild
from monitor.streams import Stream
from monitor.sums.catalog import StreamInfo

Measure: TypeAlias = Literal["accuracy", "confidence", "disagreement"]


@dataclass(frozen=True)
class ScopeView:
    """The figures of a model, or of one of its segments or versions.

    `live` is false once it has retired. `windows` holds the figures of each rolling window. A
    segment's or a version's lack the tables that only `figures` shows, and may have been left out
    altogether (see `evaluate`).
    """

    streams: tuple[Stream, ...]
    seen: StreamInfo
    live: bool
    windows: dict[str, Figures]
    figures: Figures  # for the snapshot's own window


@dataclass(frozen=True)
class Regression:
    """A version that is credibly less accurate than the `earlier` one.

    If they were compared `by_segment`, both accuracies are for the same mix of segments.
    """

    version: str
    earlier: str
    before: float
    after: float
    by_segment: bool


@dataclass(frozen=True)
class ModelView:
    """One model's figures: as a whole, by segment and by version.

    `since` and `until` bound the snapshot's window, widened to whole buckets. They may be infinite.
    """

    name: str
    since: float
    until: float
    whole: ScopeView
    segments: dict[str, ScopeView]
    versions: dict[str, ScopeView]
    regressions: list[Regression]
    #: What was answered under each of its promises.
    promised: dict[PromiseScope, Answered]

    def briefly(self) -> "ModelView":
        """Without the rolling windows of its segments and versions."""

        def cut(scopes: dict[str, ScopeView]) -> dict[str, ScopeView]:
            return {name: replace(scope, windows={}) for name, scope in scopes.items()}

        return replace(self, segments=cut(self.segments), versions=cut(self.versions))


class ModelFigures(NamedTuple):
    """What the metrics of one model's scopes and windows are read from."""

    view: ModelView
    drift: ModelDrift
    calibration: CalibrationSettings


@dataclass(frozen=True)
class QueueView:
    """A queue's budget, and the places taken in this clock hour."""

    budget: int
    reviews: int
    audits: int


class MarkedShift(NamedTuple):
    """A plain step in a measure's mean, at a time when its baseline couldn't raise an alert."""

    measure: Measure
    began: float
    ended: float | None
    before: float
    after: float


class Blindness(NamedTuple):
    """Why a worker's figures may lack what is happening, and since when."""

    cause: str
    since: float


class ShownHold(NamedTuple):
    """A hold in force. Tags, names and notes are None in a snapshot that mustn't quote requests."""

    id: str
    model: str
    #: Empty for a hold on the whole model.
    where: dict[str, str] | None
    since: float
    until: float
    by: str | None
    note: str | None

    @classmethod
    def of(cls, hold: Hold, quoting: bool = True) -> "ShownHold":
        if quoting:
            return cls(hold.id, hold.model, hold.where, hold.since, hold.until, hold.by, hold.note)
        where: dict[str, str] | None = None if hold.where else {}
        return cls(hold.id, hold.model, where, hold.since, hold.until, None, None)


# No repr: it would be megabytes long, and `asyncio.run` takes the repr of what it returns.
@dataclass(frozen=True, repr=False)
class Snapshot:
    """The result of one evaluation. Every report and every exported figure is read from it."""

    time: float
    settings: Settings
    window: str
    selection: Selection
    #: By model. Only reports have them: see `with_shifts`.
    shifts: dict[str, list[MarkedShift]] = field(default_factory=dict, kw_only=True)
    #: By model. They quote requests, so only a snapshot that is `quoting` has any.
    explanations: dict[str, Explanation] = field(default_factory=dict, kw_only=True)
    #: Only the reports of a running deployment have any.
    blind: tuple[Blindness, ...] = field(default=(), kw_only=True)
    #: What this worker's OpenTelemetry data is lacking. Only a report that it serves has any.
    incomplete: tuple[str, ...] = field(default=(), kw_only=True)
    #: If such a report leaves out tags and ids, how to see them.
    withheld: str | None = field(default=None, kw_only=True)
    holds: list[ShownHold] = field(default_factory=list, kw_only=True)
    events: dict[str, int]
    labels_waiting: int
    labels_never_joined: int
    #: Labels whose predictions may have expired in a delay: in the window, and in the last day.
    labels_lost: int
    labels_lost_in_a_day: int
    models: dict[str, ModelView]
    queues: dict[str, QueueView]
    policy: Policy
    rebuilt: Rebuild | None
    drift: DriftStatus
    misread: list[Misreading]
    #: Predictions whose `tags` were dropped, in all time.
    dropped_tags: int

    @property
    def dated(self) -> bool:
        """Whether its times are real. A replay of rows that have none lets nothing expire."""
        return math.isfinite(self.settings.join.horizon)

    def learning(self, model: str) -> dict[Kind, BaselineStatus]:
        """The kinds of drift that apply to a model's selected traffic, and can't alert yet."""
        own, whole = self.settings.for_model(model), self.models[model].whole
        baselines = self.drift.models.get(model, ModelDrift()).baselines
        figures, unbegun = whole.figures, BaselineStatus("learned", False, 0.0)
        applies = {
            CALIBRATION: not own.baseline.perfect,
            CONFIDENCE: figures.mean_confidence is not None,
            DISAGREEMENT: figures.uncertainty.disagreement is not None,
        }
        found = {kind: baselines.get((self.selection.segment, kind), unbegun) for kind in applies}
        return {k: b for k, b in found.items() if whole.live and applies[k] and not b.complete}

    def promises_of(self, model: str) -> list[Promise]:
        """The promises in force now, whatever the window, that cover a stream of this snapshot."""
        shown = set(self.models[model].whole.streams)
        return [each for each in self.policy.promises if not shown.isdisjoint(each.streams)]

    def misread_of(self, model: str) -> list[Misreading]:
        return [found for found in self.misread if found.model in (None, model)]
