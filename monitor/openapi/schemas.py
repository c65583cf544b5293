"""The shapes of the answers that have no model where they are made. Tests hold them to these."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from monitor.client import Decision
from monitor.events import Answer, Cause, Role
from monitor.outputs.report_schema import AlertReport


class _Body(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class ErrorBody(_Body):
    error: str
    """The cause, as a sentence."""


class RejectedEvent(_Body):
    index: int
    """Its position in the body, from 0. Blank lines don't count."""
    cause: Cause
    detail: str


@dataclass(frozen=True)
class PredictionDecision(Decision):
    """What to do with a prediction. If `hold` is true, keep its answer from the user."""

    id: str
    hold: bool = field()


class LabelsAnswer(_Body):
    accepted: int
    """How many events are durable, and will be counted once however often they are sent."""
    rejected: list[RejectedEvent]


class PredictionsAnswer(LabelsAnswer):
    decisions: list[PredictionDecision | None]
    """One for each event, in order. It is null for one that was rejected."""


class EscalationEvent(_Body):
    """A request that a person should see. docs/routing.md lists its other fields."""

    event_id: str
    """The same for every copy of one escalation."""
    id: str
    model: str
    version: str | None
    segment: str | None
    time: str
    queue: str
    action: Literal["review", "abstain", "audit"]
    reasons: list[str]
    message: str
    answer: Answer | None
    confidence: float | None
    context: Any


class DeadLetter(_Body):
    role: Role
    offset: int
    time: str
    cause: Cause
    detail: str
    message: str
    """The message as it came."""
    truncated: bool


class _OutputPage(_Body):
    next: int
    """Give this as `after` to read on."""
    missed: int
    """How many after `after` have been deleted to make room."""


class EscalationsPage(_OutputPage):
    escalations: list[EscalationEvent]
    """Their `context` is null: only the inbox stores it."""


class AlertsPage(_OutputPage):
    alerts: list[AlertReport]


class DeadLettersPage(_OutputPage):
    dead_letters: list[DeadLetter]


class OpenReview(EscalationEvent):
    others: list[EscalationEvent]
    """The same request's escalations by other models."""
    opened: str
    expires: str
    leased: bool
    leased_to: str | None


class ReviewList(_Body):
    reviews: list[OpenReview]
    queues: dict[str, int]
    """How many requests are open in each queue."""


class LeasedReview(_Body):
    review: OpenReview | None
    """It is null if nothing is left to review."""
    queues: dict[str, int]


class JudgedAnswer(_Body):
    event_id: str
    model: str
    version: str | None
    answer: Answer | None
    correct: bool | None


class ReviewOutcome(_Body):
    id: str
    status: Literal["open", "reviewed", "expired"]
    label: Answer | None
    correct: bool | None
    reviewer: str | None
    note: str | None
    time: str | None
    answers: list[JudgedAnswer]


class NoOutcome(ErrorBody):
    status: Literal["unknown"] | None = None
    """It is there if the inbox is on, and lacks the request."""
