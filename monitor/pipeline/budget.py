"""Spending a queue's hourly budget on the requests with the most to lose.

Requests must be decided as they come, so each claim on a place carries a ceiling: the budget, less
the places that costlier requests are expected to need before the hour ends. The store grants a
claim while fewer places than that are taken, which holds the budget across workers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.config import Settings
from monitor.config.base import HOUR
from monitor.pipeline.policy import Policy, Pool
from monitor.pipeline.tables import LOSS_EDGES
from monitor.stats.grid import Floats, Ints


class Purse(NamedTuple):
    """A pool's places in one clock hour, for audits or for reviews."""

    pool: Pool
    audits: bool
    hour: int


class Claim(NamedTuple):
    purse: Purse
    event_id: str
    ceiling: float


class Candidate(NamedTuple):
    row: int
    pool: Pool
    event_id: str
    expected_loss: float
    time: float


def loss_bin(expected_loss: Floats) -> Ints:
    return np.searchsorted(LOSS_EDGES, expected_loss)


def places(settings: Settings, name: str) -> tuple[int, int] | None:
    """A queue's (review, audit) places an hour. None are set aside if nothing is audited."""
    queue = settings.queue(name)
    if queue.reviews_per_hour is None:
        return None
    audited = any(rule.queue == name and rule.audit_rate for rule in settings.all_routing())
    audits = int(np.ceil(queue.reviews_per_hour * queue.audit_share - 1e-9)) if audited else 0
    return queue.reviews_per_hour - audits, audits


def audit_claims(candidates: Sequence[Candidate], policy: Policy) -> dict[int, Claim]:
    """Claims by row, in order of arrival: a choice by loss would bias the sample."""
    budgets = _budgets(candidates, policy)
    return {
        c.row: Claim(Purse(c.pool, True, int(c.time // HOUR)), c.event_id, budgets[c.pool][1])
        for c in candidates
    }


def review_claims(candidates: Sequence[Candidate], policy: Policy) -> dict[int, Claim]:
    """Claims by row, the costliest first among those that arrived together."""
    budgets = _budgets(candidates, policy)
    costlier = {pool: rate.sum() - np.cumsum(rate) for pool, rate in policy.demand.items()}
    bins = loss_bin(np.array([c.expected_loss for c in candidates])).tolist()
    claims = {}
    for c, at in sorted(zip(candidates, bins, strict=True), key=_turn):
        rest_of_hour = 1 - c.time % HOUR / HOUR
        kept = float(costlier[c.pool][at]) * rest_of_hour if c.pool in costlier else 0.0
        purse = Purse(c.pool, False, int(c.time // HOUR))
        claims[c.row] = Claim(purse, c.event_id, budgets[c.pool][0] - kept)
    return claims


def _turn(binned: tuple[Candidate, int]) -> tuple[float, float]:
    return binned[0].time, -binned[0].expected_loss


def _budgets(candidates: Sequence[Candidate], policy: Policy) -> dict[Pool, tuple[int, int]]:
    pools = {candidate.pool for candidate in candidates}
    return {pool: places(policy.settings, pool.queue) or (0, 0) for pool in pools}
