"""Spending a queue's hourly budget on the requests with the most to lose.

Requests must be decided as they come, so each claim on a place carries a ceiling: the budget, less
the places that costlier requests are expected to need before the hour ends. The store grants a
claim while fewer places than that are taken, which holds the budget across workers.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from monitor.config import Settings
from monitor.config.base import HOUR
from monitor.routing.policy import Policy, ReviewQueue
from monitor.routing.reasons import RISKY, Reason
from monitor.routing.route import Routes
from monitor.scoring.scores import Scores
from monitor.stats.grid import Bools, Floats, Ints

#: Demand is counted in bins of expected loss with these upper edges, and one more for the rest.
#: Stored sums depend on them.
LOSS_EDGES = np.sinh(np.linspace(np.arcsinh(-1.0), np.arcsinh(10_000.0), 191))


class QueueHour(NamedTuple):
    """A queue's places in one clock hour: either those for audits, or those for reviews."""

    queue: ReviewQueue
    audits: bool
    hour: int


class Claim(NamedTuple):
    """A request for a place, which is granted if fewer than `ceiling` places are taken."""

    queue_hour: QueueHour
    holder: str
    ceiling: float


class Candidate(NamedTuple):
    """A row of a batch that needs a place."""

    row: int
    queue: ReviewQueue
    holder: str
    expected_loss: float
    #: When it is processed, and whether it is then too old to be given a new place.
    time: float
    too_old: bool

    def queue_hour(self, audit: bool) -> QueueHour:
        return QueueHour(self.queue, audit, int(self.time // HOUR))


#: A store's `reserve`.
Reserve = Callable[[Sequence[Claim]], Awaitable[list[bool]]]


def needs_place(scores: Scores, routes: Routes, settings: Settings) -> Bools:
    """The rows that would go to a queue that has a budget."""
    if not settings.queues:
        return np.zeros(scores.size, dtype=bool)
    limited = [settings.queue(rule.queue).reviews_per_hour is not None for rule in routes.rules]
    has_budget: Bools = np.array(limited, dtype=bool)[scores.stream]
    return has_budget & scores.valid() & (routes.reasons > 0)


def holder(id: str) -> str:
    """Whom a place is given to. It is the request, however many models escalate it."""
    return blake2b(id.encode(), digest_size=16).hexdigest()


def candidates(
    scores: Scores, routes: Routes, clock: Floats, rows: list[int], settings: Settings
) -> list[Candidate]:
    if not rows:
        return []
    queues = list(map(ReviewQueue.of, routes.rules))
    max_ages = [settings.queue(queue.name).max_age for queue in queues]
    return [
        Candidate(
            row,
            queues[index],
            holder(scores.ids[row]),
            float(routes.expected_loss[row]),
            time=float(clock[row]),
            too_old=clock[row] - scores.time[row] > max_ages[index],
        )
        for row, index in zip(rows, scores.stream[rows].tolist(), strict=True)
    ]


async def retake(
    given: Iterable[tuple[QueueHour, str]], settings: Settings, reserve: Reserve
) -> None:
    """Take places again for holders who were sent to reviewers, in case the store has lost them."""
    claims = [
        Claim(queue_hour, holder, sum(budget))
        for queue_hour, holder in given
        if (budget := places(settings, queue_hour.queue.name))
    ]
    if claims:
        await reserve(claims)


def without_places(reasons: Ints, needs_place: Bools) -> Ints:
    """The reasons of requests for which no audit and no place is known to have been granted."""
    over_budget = needs_place & (reasons & RISKY > 0)
    return reasons & ~int(Reason.AUDIT) | over_budget * int(Reason.OVER_BUDGET)


async def spend(
    candidates: Sequence[Candidate], reasons: Ints, policy: Policy, reserve: Reserve
) -> Ints:
    """Claim places for audits and then for reviews, and return the reasons that result.

    An audit with no place is dropped. A review with no place is marked as over budget.
    """

    async def denied(claims: dict[int, Claim]) -> list[int]:
        granted = await reserve(list(claims.values())) if claims else []
        return [row for row, has_place in zip(claims, granted, strict=True) if not has_place]

    if not candidates:
        return reasons
    reasons = reasons.copy()
    audits = [c for c in candidates if reasons[c.row] & Reason.AUDIT]
    reasons[await denied(_audit_claims(audits, policy))] ^= Reason.AUDIT
    reviews = [
        c for c in candidates if reasons[c.row] & RISKY and not reasons[c.row] & Reason.AUDIT
    ]
    reasons[await denied(_review_claims(reviews, policy))] |= Reason.OVER_BUDGET
    return reasons


def loss_bin(expected_loss: Floats) -> Ints:
    return np.searchsorted(LOSS_EDGES, expected_loss)


def places(settings: Settings, name: str) -> tuple[int, int] | None:
    """A queue's (review, audit) places an hour. None are set aside if nothing is audited."""
    queue = settings.queue(name)
    if queue.reviews_per_hour is None:
        return None
    audited = any(rule.queue == name and rule.audit_rate for rule in settings.all_routing())
    audits = int(np.ceil(queue.reviews_per_hour * queue.audit_share - 1e-9)) if audited else 0
    if audits and audits == queue.reviews_per_hour and queue.audit_share < 1:
        audits -= 1  # rounding up must not take the last place from reviews
    return queue.reviews_per_hour - audits, audits


def _audit_claims(candidates: Sequence[Candidate], policy: Policy) -> dict[int, Claim]:
    """Claims by row, in order of arrival: a choice by loss would bias the sample."""
    budgets = _budgets(candidates, policy)
    return {c.row: _claim(c, True, budgets[c.queue][1]) for c in candidates}


def _review_claims(candidates: Sequence[Candidate], policy: Policy) -> dict[int, Claim]:
    """Claims by row, the costliest first among those that arrived together."""
    plans = {
        queue: _Plan(queue, own, policy) for queue, own in _budgets(candidates, policy).items()
    }
    bins = loss_bin(np.array([c.expected_loss for c in candidates])).tolist()
    in_turn = sorted(zip(candidates, bins, strict=True), key=_order)
    return {c.row: _claim(c, False, plans[c.queue].ceiling(c, at)) for c, at in in_turn}


def _claim(candidate: Candidate, audit: bool, ceiling: float) -> Claim:
    """Under a ceiling of 0, an old request keeps a place that it has, but gets no other."""
    return Claim(candidate.queue_hour(audit), candidate.holder, 0 if candidate.too_old else ceiling)


class _Plan:
    """How a queue spends its review places.

    Calibrated routing learns only about the confidences that are reviewed, and the costliest
    requests are those furthest from the threshold. So where nothing is audited, the audits' share
    goes to *probes*: risky requests picked by hash, which go ahead of the rest.
    """

    def __init__(self, queue: ReviewQueue, budget: tuple[int, int], policy: Policy) -> None:
        self._places, audits = budget
        demand = policy.demand.get(queue, np.zeros(len(LOSS_EDGES) + 1))
        total, rules = float(demand.sum()), policy.settings.all_routing()
        learns = any(
            ReviewQueue.of(rule) == queue and rule.confidence == "calibrated" for rule in rules
        )
        share = policy.settings.queue(queue.name).audit_share if learns and not audits else 0.0
        self._probed = min(share * self._places / total, 1.0) if total else 0.0
        #: For each bin of loss, the requests an hour that go ahead of it.
        self._ahead: list[float] = (total - (1 - self._probed) * np.cumsum(demand)).tolist()

    def ceiling(self, candidate: Candidate, loss_bin: int) -> int:
        if int(candidate.holder[:8], 16) < self._probed * 2**32:
            return self._places
        rest_of_hour = 1 - candidate.time % HOUR / HOUR
        return self._places - round(self._ahead[loss_bin] * rest_of_hour)


def _order(binned: tuple[Candidate, int]) -> tuple[float, float]:
    return binned[0].time, -binned[0].expected_loss


def _budgets(candidates: Sequence[Candidate], policy: Policy) -> dict[ReviewQueue, tuple[int, int]]:
    queues = {candidate.queue for candidate in candidates}
    return {queue: places(policy.settings, queue.name) or (0, 0) for queue in queues}
