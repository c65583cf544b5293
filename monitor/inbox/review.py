"""What the inbox stores about one request. Add fields with defaults, and rename none."""

import json
from operator import attrgetter
from typing import Any

import msgspec

from monitor.routing.escalations import Escalation


class HeldAnswer(msgspec.Struct, gc=False):
    """One model's escalation of a request."""

    event_id: str
    model: str
    #: The prediction's time, which tells a copy from a new request with the same id.
    time: str
    queue: str
    #: What answering was expected to lose.
    cost: float
    audit: bool
    held: bool
    #: The prediction as the pipeline's records have it, so that labels are graded as they will be.
    entry: bytes
    event: msgspec.Raw

    def escalation(self) -> Escalation:
        escalation: Escalation = json.loads(bytes(self.event))
        return escalation


class ReviewVerdict(msgspec.Struct, omit_defaults=True):
    """What a person said, in the inbox or in a label that came another way."""

    time: float
    label: Any = None
    #: The inbox gives it by event id. A label gives one value, for its `model` or else for all.
    correct: bool | dict[str, bool] | None = None
    model: str | None = None
    reviewer: str | None = None
    note: str | None = None


class ReviewLease(msgspec.Struct):
    #: One open page, since two may have the same reviewer.
    holder: str
    reviewer: str | None
    until: float


class Review(msgspec.Struct, omit_defaults=True):
    """A request that was escalated, or that a review label has reached before any escalation."""

    id: str
    opened: float
    #: From then on a label might not find the prediction, so no verdict is taken.
    deadline: float
    #: When the record is deleted, once it is closed.
    kept_until: float = 0
    answers: list[HeldAnswer] = []
    #: The latest verdict on each model, and under "" the latest on them all.
    verdicts: dict[str, ReviewVerdict] = {}
    expired: bool = False
    lease: ReviewLease | None = None
    #: A verdict that can still be undone, and when it no longer can.
    draft: ReviewVerdict | None = None
    draft_until: float = 0
    #: Labels that are not known to be published, and when to try next.
    unpublished: list[dict[str, Any]] = []
    publish_at: float = 0
    #: When to post the verdict to the webhook, or 0, and how often that has been tried.
    webhook_at: float = 0
    webhook_tries: int = 0

    @property
    def verdict(self) -> ReviewVerdict | None:
        """The latest verdict that is about one of its answers."""
        if not self.verdicts:
            return None
        models = {answer.model for answer in self.answers}
        about = [v for model, v in self.verdicts.items() if not model or model in models]
        return max(about, key=attrgetter("time"), default=None)

    @property
    def is_open(self) -> bool:
        return bool(self.answers) and not (self.expired or self.draft or self.verdict)

    @property
    def lead(self) -> HeldAnswer:
        """The answer that gives it its queue and its place: the costliest that was held back."""
        # Ties go by name, so that the order in which the answers came doesn't matter.
        return min(self.answers, key=lambda a: (not a.held, -a.cost, a.model, a.event_id))

    def leased_to_other(self, holder: str, now: float) -> ReviewLease | None:
        lease = self.lease
        return lease if lease and lease.until > now and lease.holder != holder else None


encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Review).decode
