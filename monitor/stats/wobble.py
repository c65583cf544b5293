"""How much a stream normally wobbles, at time scales from minutes to weeks.

The excess of events over their forecasts is summed in blocks of each span in `SPANS`. If requests
are independent, two successive blocks differ only by sampling noise. The *dispersion* Φ at a span
is how many times larger their squared difference really is, on average: an Allan variance. It is
1 for independent requests, about 9 when five requests at a time share one outcome, and grows with
the span when the weather or the day of the week moves a whole block.

A difference doesn't see a lasting change of level, so such a change is never learnt as wobble.
"""

import math
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np

from monitor.stats.grid import Bools, Floats, Ints

_DAY = 86_400

#: From under 6 minutes to 16 days, in seconds. Each is twice the one before.
SPANS: Floats = _DAY * 2.0 ** np.arange(-8, 5)

#: The estimate is renewed whenever a block of this span closes, which is every 45 minutes.
_RENEWED_AT = 3
#: One difference counts as at most this many times the dispersion that is already known.
_CLIP = 16.0
#: The dispersion at a span starts from that of the span below, with this many degrees of freedom.
_PRIOR = 3.0
#: It stays there unless it differs by so many standard errors, or by more to leave 1.
_DIFFERS, _DEPENDENT = 1.3, 3.0
#: Now and then a cluster is far longer than most, so what clusters add counts this much more.
_LONG_CLUSTERS = 0.4
#: A part's own clustering counts for half once it has had about twice this many clusters of errors.
_CLUSTERS = 20
#: A test with no time to learn in assumes this dispersion at first, and lets the assumption fade
#: with this many degrees of freedom.
_ASSUMED, _ASSUMED_PRIOR = 9.0, 1.0
#: A difference fades over about half a year, but never in under 24 later ones or over 2,000.
_KEEP: Floats = 1 - 1 / np.clip(180 * _DAY / SPANS, 24, 2_000)


@dataclass
class Wobble:
    """What has been learnt about some series, such as the accuracy in each range of confidence.

    Arrays have an axis for the spans and then one for the series.
    """

    #: The last block that closed and the open one. Each has the rows of `Look.series`.
    closed: Floats
    open: Floats
    #: When each open block began, and whether an alert fired during the closed and the open one.
    starts: Floats
    alerted: Floats
    #: Over the differences d, with w the inverse of their sampling variance: Σw, Σw², Σw²d² and
    #: Σwm, where m is the requests in a block.
    learnt: Floats
    #: The same for the latest alert. It is only learnt once another alert shows that such things
    #: recur, so one real incident doesn't dull the test.
    held: Floats
    #: What `learnt` last came to: the dispersion at each span, and the requests in its blocks.
    estimate: Floats
    #: Beyond 45 minutes, a span counts only if its blocks hold at most this many requests.
    largest_block: float = math.inf
    firing: bool = False

    @classmethod
    def empty(cls, series: int, longest: float = math.inf, largest_block: float = math.inf) -> Self:
        """Learn at the spans of up to `longest` seconds."""
        spans = int((longest >= SPANS).sum())
        blocks, sums = np.zeros((3, spans, series)), np.zeros((4, spans, series))
        starts, alerted = np.zeros(spans), np.zeros((2, spans))
        estimate = _estimate(sums, np.arange(series), largest_block)
        return cls(blocks, blocks, starts, alerted, sums, sums, estimate, largest_block)

    def add(self, series: Floats, wholes: Ints, time: float, firing: bool, calm: bool) -> None:
        """Add a look's `series`. `firing` is whether an alert was firing on these requests.

        `wholes` has, for each series, the index of the one that it is a part of. Unless the test is
        `calm`, the estimate stays as it is, so that a shift can't raise the bar for itself.
        """
        if missing := self.open.shape[2] - len(wholes):
            series, wholes = np.pad(series, ((0, 0), (0, missing))), np.pad(wholes, (0, missing))
        if firing and not self.firing:
            self.learnt, self.held = self.learnt + self.held, np.zeros_like(self.held)
        if time >= self.starts[0] + SPANS[0]:
            spans = SPANS[: len(self.starts)]
            starts = time // spans * spans
            due, self.starts = starts > self.starts, starts
            self._close(due)
            if calm and due[_RENEWED_AT]:
                self.estimate = _estimate(self.learnt, wholes, self.largest_block)
        self.open = self.open + series[:, None]
        if firing or self.firing:
            self.alerted = np.maximum(self.alerted, [[0], [1]])
        self.firing = firing

    def rebase(self) -> None:
        """The forecasts are about to change, so the blocks so far can't be compared with later."""
        self.closed = self.open = np.zeros_like(self.open)

    def dispersion(self, series: Ints, requests: Floats) -> Floats:
        """How many times its sampling variance the excess over so many `requests` varies.

        Each span at least as long as those requests adds its own part of the variance. Beyond the
        longest span that has been learnt, blocks are taken to be independent.
        """
        dispersions, sizes = self.estimate[0], self.estimate[1, 1:]
        added = dispersions[1:] - dispersions[:-1]
        found: Floats = dispersions[0].take(series)
        if np.count_nonzero(added):
            shares = requests / np.maximum(sizes.take(series, 1), np.maximum(requests, 1e-9))
            found += np.add.reduce(added.take(series, 1) * shares)
        return found

    def wary(self) -> Self:
        """A copy that takes requests to be dependent until enough blocks have shown otherwise."""
        weight, squares, observed, _ = self.learnt[:, 0]
        freedom = _freedom(weight, squares)
        seen = np.maximum(observed / np.maximum(weight, 1e-12), 1)
        least = (_ASSUMED_PRIOR * _ASSUMED + freedom * seen) / (_ASSUMED_PRIOR + freedom)
        dispersions, sizes = self.estimate
        return replace(self, estimate=np.array([np.maximum(dispersions, least), sizes]))

    @property
    def clustering(self) -> float:
        """The dispersion of the first series at the shortest span."""
        return float(self.estimate[0, 0, 0])

    def has(self, series: int) -> bool:
        return bool(series < self.open.shape[2])

    def seconds_for(self, series: int, requests: float) -> float:
        """How long so many requests usually take to come, or 0 if that isn't known."""
        weight, squares, _, size = self.learnt[:, :, series]
        # The longest span that has had a few blocks. The first of them was only partly filled.
        known = np.flatnonzero(weight**2 > 3 * squares)
        return float(requests * (SPANS[known] * weight[known] / size[known])[-1:].sum())

    def _close(self, due: Bools) -> None:
        closed, opened = self.closed, self.open
        v0, m0, v1, m1 = closed[1], closed[2], opened[1], opened[2]
        closing = due[:, None] & (v1 > 0.0)
        both = np.maximum(v0 + v1, 1e-12)
        w = closing * v0 * v1 / both
        squared = np.square((opened[0] * v0 - closed[0] * v1) / both)
        size = 2.0 * m0 * m1 / np.maximum(m0 + m1, 1e-12)
        sums = np.array([w, w * w, np.minimum(squared, _CLIP * self.estimate[0] * w), w * size])

        fading = w > 0.0
        if np.count_nonzero(self.alerted):
            alerted = self.alerted.max(axis=0)[:, None] > 0
            self.held, sums, fading = self.held + sums * alerted, sums * ~alerted, fading & ~alerted
            self.alerted = np.where(due, self.alerted[::-1] * [[1], [0]], self.alerted)
        self.learnt = self.learnt * np.where(fading, _KEEP[: len(due), None], 1.0) + sums
        self.closed, self.open = np.where(closing, opened, closed), np.where(closing, 0.0, opened)


def _freedom(weight: Floats, squares: Floats) -> Floats:
    """Successive differences share a block, and with few errors their squares vary more."""
    freedom: Floats = weight**2 / np.maximum(1.5 * squares + 0.25 * weight, 1e-13)
    return freedom


def _estimate(learnt: Floats, wholes: Ints, largest_block: float) -> Floats:
    weight = np.maximum(learnt[0], 1e-12)
    freedom = _freedom(weight, learnt[1])
    sizes = np.maximum.accumulate(learnt[3] / weight)
    freedom[_RENEWED_AT + 1 :][sizes[_RENEWED_AT + 1 :] > largest_block] = 0
    seen, total = learnt[2] / weight, freedom + _PRIOR
    trust, error = freedom / total, np.sqrt(2.0 / total)
    dispersions = _from_span_to_span(seen, freedom, trust, error)
    dispersions += _LONG_CLUSTERS * (_over_minutes(dispersions) - 1.0)
    # A part may be too small to show its wobble. It gets its share of the whole's, as far as its
    # own blocks allow.
    share = np.minimum(weight / weight.take(wholes, 1), 1.0)
    allowed = (dispersions + trust * (seen - dispersions)) * (1.0 + _DEPENDENT * error)
    inherited = np.minimum(1.0 + (dispersions.take(wholes, 1) - 1.0) * share, allowed)
    # It is taken to have the whole's clusters too, until it has had errors enough to show its own.
    own = _over_minutes(dispersions)
    of_whole = own.take(wholes)
    clustering = own + (of_whole - own) * _CLUSTERS / (_CLUSTERS + weight[0] / of_whole)
    clustering[clustering <= own] = 1
    return np.array([np.maximum(np.maximum(dispersions, inherited), clustering), sizes])


def _from_span_to_span(seen: Floats, freedom: Floats, trust: Floats, error: Floats) -> Floats:
    """Each span has the dispersion of the one below, unless what was `seen` at it differs.

    Each depends on the last, and for so few numbers a loop is quicker than an array for each span.
    """
    # The cube root of a χ² over its degrees of freedom is nearly normal (Wilson and Hilferty).
    spread = 2.0 / (9.0 * np.maximum(freedom, 1.0))
    deviation = np.where(freedom >= 1.0, np.sqrt(spread), np.inf)
    columns = np.array([np.cbrt(seen), 1.0 - spread, deviation, seen, trust, error])
    by_series = zip(*columns.swapaxes(1, 2).reshape(len(columns), -1).tolist(), strict=True)
    dispersions = []
    for _ in range(seen.shape[1]):
        below = padded = root_below = 1.0
        enough = _DEPENDENT
        for root, mean, sd, at_span, weight, relative_error in islice(by_series, len(seen)):
            if abs(root / root_below - mean) > enough * sd:
                below = max(below + weight * (at_span - below), 1.0)
                root_below, enough = math.cbrt(below), _DIFFERS if below > 1 else _DEPENDENT
                # It is uncertain and real tails are heavy, so it gets a standard error more.
                padded = below + (below - 1) * relative_error
            dispersions.append(padded)
    return np.fromiter(dispersions, float, seen.size).reshape(-1, len(seen)).T.copy()


def _over_minutes(dispersions: Floats) -> Floats:
    """The mean over the spans of up to 45 minutes."""
    mean: Floats = np.add.reduce(dispersions[: _RENEWED_AT + 1]) / (_RENEWED_AT + 1)
    return mean
