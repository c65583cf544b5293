"""The drift tests' state for one model. `stored` turns it into bytes and back.

Arrays in it are replaced and never written to, so they may be shared and may be read-only.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from monitor.config.base import DAY
from monitor.drift import summaries
from monitor.drift.baselines import (
    CALIBRATION,
    CONFIDENCE,
    DISAGREEMENT,
    ERROR_RATE,
    Baseline,
    BaselineKey,
    Kind,
)
from monitor.stats.drift import Detector
from monitor.stats.drift_incident import Incident
from monitor.stats.drift_shifts import BINARY, MULTICLASS, Shifts
from monitor.stats.grid import Floats
from monitor.stats.limit_shifts import OVER_LIMIT
from monitor.stats.wobble import Wobble

#: How many alert events each model keeps for the reports.
HISTORY = 200

TRAFFIC_SHIFTS = {
    CONFIDENCE: summaries.CONFIDENCE_SHIFTS,
    DISAGREEMENT: summaries.DISAGREEMENT_SHIFTS,
}


class Scope(NamedTuple):
    """What is tested: one version's traffic, in one segment or (None) in all of them."""

    version: str | None
    segment: str | None

    def overlaps(self, other: "Scope") -> bool:
        """Whether the two share a segment, whatever their versions."""
        return self.segment == other.segment or None in (self.segment, other.segment)


class AlertEvent(NamedTuple):
    """An alert event. It is kept as encoded JSON, so that saving the state stays cheap."""

    time: float
    json: bytes

    def decode(self) -> dict[str, Any]:
        return msgspec.json.decode(self.json, type=dict[str, Any])

    def amended(self, alert_id: str, fields: dict[str, Any]) -> "AlertEvent":
        """The event with these fields set if it belongs to that alert, and else as it is."""
        if (own := self.decode())["alert_id"] != alert_id:
            return self
        return self._replace(json=msgspec.json.encode(own | fields))


@dataclass(slots=True)
class Check:
    """The state of one kind of drift test on one scope."""

    #: The scope's traffic since its behaviour last changed. `accept` makes this the baseline.
    candidate: Baseline
    detector: Detector | None = None
    #: Both are set while an alert fires. The alert's current figures are renewed at each look.
    incident: Incident | None = None
    alert: AlertEvent | None = None
    #: Whether the alert is for a change for the better.
    improved: bool = False
    binary: bool = False
    #: New labels are compared with `reference`: the baseline, plus the later labels that agreed
    #: with it. `settled` is its value at the last look that showed no sign of drift, and is
    #: restored when an alert fires. Both are None when the baseline is perfect calibration.
    reference: Floats | None = None
    settled: Floats | None = None
    #: When that was. Only release 0.1.0 uses it, from the stored state.
    settled_at: float = 0.0
    #: The sums that an alert's current figures come from: the last full run of looks, and the open
    #: one. With no alert, they are the sums since the last look that showed no sign of drift.
    recent: Floats | None = None
    #: For the error rate: the limit that it is tested against, and how many labelled requests have
    #: been held back since one was last answered.
    limit: float | None = None
    held: float = 0.0

    def family(self, kind: Kind) -> Shifts:
        """Return the shifts that this check looks for."""
        if kind == CALIBRATION:
            return BINARY if self.binary else MULTICLASS
        return OVER_LIMIT if kind == ERROR_RATE else TRAFFIC_SHIFTS[kind]


@dataclass(slots=True)
class PendingSteps:
    """The sum of a scope's steps that don't yet hold enough data for a look."""

    row: Floats
    labels: float
    predictions: float
    #: The end of its first step.
    opened: float


@dataclass(slots=True)
class Upload(PendingSteps):
    """Late labels that are pouring in. They are tested together, since they may be in any order."""

    #: When they will be, unless more come.
    due: float


@dataclass(slots=True)
class Volume:
    """A scope's labels and predictions over about the last day, as counts that fade."""

    first: float
    time: float
    labels: float = 0.0
    predictions: float = 0.0

    def add(self, time: float, labels: float, predictions: float) -> None:
        """A step may be late, if its batch waited out an outage."""
        latest = max(self.time, time)
        kept, added = math.exp((self.time - latest) / DAY), math.exp((time - latest) / DAY)
        self.time = latest
        self.labels = self.labels * kept + labels * added
        self.predictions = self.predictions * kept + predictions * added

    def labels_in(self, seconds: float) -> float:
        """How many labels usually come in so long."""
        return self.labels * seconds / min(self.time - self.first + seconds, DAY)


@dataclass(slots=True)
class ScopeState:
    """One scope's checks, and the steps that they have yet to see."""

    #: When the last prediction or label arrived.
    last: float
    volume: Volume
    pending: PendingSteps | None = None
    upload: Upload | None = None
    checks: dict[Kind, Check] = field(default_factory=dict)
    #: Whether it has retired. It is then kept, unseen, in case its traffic comes back.
    idle: bool = False


@dataclass(slots=True)
class Replaced:
    """What the last change of baselines took away. None stands for what wasn't there."""

    time: float
    baselines: dict[BaselineKey, Baseline | None]
    wobbles: dict[BaselineKey, Wobble]


@dataclass(slots=True)
class DriftState:
    """One model's baselines, checks and alerts."""

    model: str
    #: By segment and kind. All versions share them.
    baselines: dict[BaselineKey, Baseline] = field(default_factory=dict)
    wobbles: dict[BaselineKey, Wobble] = field(default_factory=dict)
    scopes: dict[Scope, ScopeState] = field(default_factory=dict)
    replaced: Replaced | None = None
    #: With `labels.mature_after`, the start of the first hour that has not been tested.
    next_hour: int | None = None
    #: Set while old, already mature history is still being loaded: when its sums last changed, and
    #: their checksum. Testing waits until they stop changing.
    backfill: tuple[float, float] | None = None
    history: list[AlertEvent] = field(default_factory=list)
    unsent: list[AlertEvent] = field(default_factory=list)
    #: When a worker claimed `unsent` in order to send it. Other workers leave it alone meanwhile.
    claimed: float | None = None
    #: When each of the model's holds began and ends. `Feed` reads these, and they aren't stored.
    holds: list[tuple[float, float]] = field(default_factory=list)

    @property
    def live(self) -> dict[Scope, ScopeState]:
        """The scopes that have not retired."""
        return {scope: each for scope, each in self.scopes.items() if not each.idle}

    def reference(self, segment: str | None, baseline: Baseline) -> Floats:
        """A calibration baseline's sums, with the most labels that any version has added."""
        checks = (
            each.checks.get(CALIBRATION)
            for scope, each in self.scopes.items()
            if scope.segment == segment
        )
        refined = [check.settled for check in checks if check and check.settled is not None]
        return max([baseline.sums, *refined], key=lambda sums: float(sums[0].sum()))

    def record(self, event: AlertEvent) -> None:
        """Add an alert event to the history, and queue it to be sent."""
        self.history = [*self.history[1 - HISTORY :], event]
        self.unsent.append(event)
