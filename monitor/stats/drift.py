"""A sequential test for drift, which can be read after every look.

It is a Shiryaev–Roberts mixture. For each shift, R ← (R + w)·e^ℓ sums the likelihood ratios of
all the moments at which that shift could have begun, and w is the number of steps since the last
look. While nothing changes, the weighted mean of R grows by at most 1 a step on average, so it
takes at least A steps on average to reach A. Detectors that each spend a share of w, with shares
that add up to 1, thus have one false alarm between them in A steps.

That holds for independent requests. Others are worth less, so each ln R is divided by the stream's
dispersion (see `wobble`) over as many requests as that shift has lasted.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from monitor.stats.drift_shifts import TOLERANCE, Look, Shifts
from monitor.stats.grid import Bools, Floats
from monitor.stats.wobble import Wobble

#: A stream with no drift mostly stays below this evidence, on the scale where 1 fires.
_CALM = 0.3
#: The share of a shift's duration within which its beginning is uncertain.
_UNCERTAIN = 0.2
#: However long ago the last look was, a look may spend at most this share of the false alarms.
_LONGEST_SPELL = 0.03
#: About how much less ln R is for the mixture than for the one shift that fits best.
_PRIOR_COST = 2.0


class FalseAlarmBudget(NamedTuple):
    """One false alarm in `steps` steps of `step` seconds, of which a detector may spend `share`."""

    steps: float
    step: float
    share: float = 1.0

    def spent_in(self, seconds: Floats | float) -> Floats:
        """The weight w of a period."""
        longest = max(_LONGEST_SPELL * self.steps, 1)
        spent: Floats = np.minimum(np.maximum(seconds / self.step, 1.0), longest)
        return self.share * spent


class Weighed(NamedTuple):
    """The evidence for each shift after a look."""

    #: ln of each shift's part of the mixture, once discounted.
    scores: Floats
    #: ln of the mixture when the data say nothing, and when it fires.
    at_rest: float
    threshold: float

    def evidence(self, among: Bools | slice = slice(None)) -> float:
        """0 is no sign of these shifts, and 1 fires."""
        return max(0.0, (_log_sum(self.scores[among]) - self.at_rest) / self.needed)

    @property
    def needed(self) -> float:
        return self.threshold - self.at_rest

    def likeliest(self, among: Bools) -> int:
        return int(np.where(among, self.scores, -np.inf).argmax())


@dataclass
class Detector:
    """The state of one test. Its size is fixed by the family of shifts."""

    log_r: Floats
    #: For each shift, the posterior mean of `Look.sums` since it began, and of when that was.
    sums: Floats
    began: Floats
    #: After the last look: 0 is no sign of a shift, and 1 fires.
    evidence: float = 0.0

    @classmethod
    def start(cls, family: Shifts, time: float, head_start: float = 0.0) -> Self:
        """Make a detector that has seen no data.

        `head_start` is R's first value: the weight given to a shift being there from the start.
        Only shifts over the whole range get it, because only for those can any data count against
        it.
        """
        size, whole = len(family.shifts), family.over_whole_range
        log_r = np.where(whole, math.log(head_start) if head_start else -np.inf, -np.inf)
        return cls(log_r, np.zeros((4, size)), np.full(size, time))

    @property
    def calm(self) -> bool:
        return self.evidence < _CALM

    def restart(self) -> None:
        """Forget the evidence so far."""
        self.log_r, self.evidence = np.full(len(self.log_r), -np.inf), 0.0

    def update(
        self,
        family: Shifts,
        look: Look,
        time: float,
        elapsed: float,
        budget: FalseAlarmBudget,
        wobble: Wobble,
    ) -> Weighed:
        """Take a look at requests made around `time`, `elapsed` seconds after the last look."""
        spent = budget.spent_in(elapsed)
        # A look that can say little about a shift gets less than w. Otherwise R would climb,
        # with nothing to bring it down, in any range of confidence that a model doesn't use.
        information = np.minimum(look.variance + look.least + 1e-4, 1.0)
        with_now = np.logaddexp(self.log_r, np.log(spent * information))
        earlier = np.exp(self.log_r - with_now)
        self.log_r = with_now + look.log_ratio
        self.sums = self.sums * earlier + look.sums
        self.began = time + (self.began - time) * earlier

        # Dividing ln R also divides the ln w in it. The second term gives that back.
        worth = 1.0 / wobble.dispersion(family.series, self.sums[2])
        moments = np.log(budget.spent_in(np.maximum(_UNCERTAIN * (time - self.began), elapsed)))
        prior = family.log_prior + (1.0 - worth) * moments
        scores, at_rest = prior + worth * self.log_r, prior + worth * math.log(spent)
        weighed = Weighed(
            scores, _log_sum(at_rest) - math.log(budget.share), math.log(budget.steps)
        )
        self.evidence = weighed.evidence()
        return weighed


def usual_range(
    expected: float,
    requests: float,
    least: float,
    wobble: Wobble,
    series: int,
    budget: FalseAlarmBudget,
) -> tuple[float, float]:
    """About how far a rate over so many requests may lie from `expected`, and raise no alarm.

    It is where the log likelihood ratio of the best-fitting shift, discounted as in `Detector`,
    falls short of firing, or the change is too far below `least`, the minimum effect.
    """
    [dispersion] = wobble.dispersion(np.array([series]), np.array([requests]))
    moments = budget.spent_in(_UNCERTAIN * wobble.seconds_for(series, requests))
    allowed = dispersion * (math.log(budget.steps / moments) + _PRIOR_COST) / requests
    p = min(max(expected, 1e-6), 1 - 1e-6)
    q = 1 / (1 + (1 - p) / p * np.exp(-np.linspace(-5, 5, 2_001)))
    within = q * np.log(q / p) + (1 - q) * np.log((1 - q) / (1 - p)) <= allowed
    usual = np.concatenate([[0], q[1:-1], [1]])[within]  # The ends stand for all beyond them.
    low, high = max(expected - TOLERANCE * least, 0), min(expected + TOLERANCE * least, 1)
    return float(usual.min(initial=low)), float(usual.max(initial=high))


def _log_sum(logs: Floats) -> float:
    return float(np.logaddexp.reduce(logs, initial=-np.inf))
