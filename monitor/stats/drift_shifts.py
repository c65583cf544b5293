"""The changes that the drift test looks for, and how well each explains one look at the data.

A look is the sums of one step, or of several thin ones. A shift moves the log-odds of an event
(the answer is right, the class is positive, confidence is above a cut) by θ. With U the excess of
events over m forecasts of probability p, its log likelihood ratio is

    ℓ = θU − m·ψ(θ),    ψ(θ) = ln(1 + p(e^θ − 1)) − θp.

While nothing changes e^ℓ averages at most 1, and that is all `drift.Detector` asks of it.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from monitor.stats.drift_curve import CONFIDENCE_BANDS, POSITIVE_BANDS, Bands, rate_at
from monitor.stats.grid import Bools, Cells, Floats, Ints

Subject: TypeAlias = Literal["accuracy", "positives", "share", "errors"]

#: A change smaller than this share of the minimum effect loses evidence, on average.
_BREAK_EVEN = 0.6
#: With heavy traffic, a change of up to this share of the minimum effect counts as no change.
TOLERANCE = 0.75
#: Traffic gets half of that tolerance if one look would show the minimum effect with this squared
#: z-score.
_HEAVY = 3.0
#: The share of the minimum effect by which traffic may always leave its usual range.
_SHARE_TOLERANCE = 0.25

#: A change in traffic that copies of one request could explain gets at most this much evidence for
#: each request, so that it takes about 250 of them to warn.
_MOST_PER_COPY = 0.06

#: From so many to so many copies of one wrong request in a look are taken for retries.
_SHORTEST_BURST, LONGEST_BURST = 6, 100

#: Sizes of θ, with their prior weights. 0.45 takes an accuracy of 85% to 78%.
_SIZES = {0.04: 1, 0.12: 2, 0.25: 4, 0.45: 7, 0.8: 5, 1.4: 2, 2.5: 1}
_SHARE_SIZES = (0.3, 0.8, 2.0)


class Shift(NamedTuple):
    """A rise (+1) or fall (−1) in `subject`, among values above `low` and up to `high`."""

    subject: Subject
    sign: int
    low: float
    high: float


class Look(NamedTuple):
    """What one look says about each shift."""

    log_ratio: Floats
    #: Rows: requests in the shift's range, events among them, their effective number m, and U.
    sums: Floats
    #: Σ m·p(1 − p) over the range.
    variance: Floats
    #: What U would be under a change of just the minimum effect.
    least: Floats
    #: For each series (see `Shifts`), the rows U, its sampling variance, and m.
    series: Floats


def cumulant(theta: Floats, p: Floats | float) -> Floats:
    """ψ(θ), for forecasts of probability p."""
    psi: Floats = np.log1p(np.expm1(theta) * p) - theta * p
    return psi


class Shifts:
    """A family of shifts with prior weights. Only those in `named` can describe an alert.

    Shifts that differ only in sign and size watch the same *series*. `series` has each one's index.
    `wholes` has, for each series, the one over the whole range of which it is a part.
    """

    #: A shift is gone once it is under this share of its size, whatever the minimum effect.
    negligible = 0.1

    def __init__(
        self, shifts: Sequence[Shift], weights: Floats, named: Sequence[bool], wholes: Sequence[int]
    ) -> None:
        self.shifts = shifts
        self.log_prior: Floats = np.log(weights / weights.sum())
        self.named: Bools = np.array(named)
        self.series: Ints = np.arange(len(shifts)) * len(wholes) // len(shifts)
        self.wholes: Ints = np.array(wholes)
        self.over_whole_range: Bools = np.array([shift[2:] == (0, 1) for shift in shifts])
        self._subjects = np.array([shift.subject for shift in shifts])
        self._signs = np.array([shift.sign for shift in shifts])

    def moving(self, subject: Subject, sign: int) -> Bools:
        """The named shifts that move this subject in this direction."""
        found: Bools = self.named & (self._subjects == subject) & (self._signs == sign)
        return found


class _Shape(NamedTuple):
    """A range, and how strongly each band in it moves."""

    subject: Subject
    low: float
    high: float
    profile: Floats
    weight: float
    named: bool = True


def _range(subject: Subject, bands: Bands, low: float, high: float, weight: float) -> _Shape:
    inside = (bands.low >= low) & (bands.high <= high)
    return _Shape(subject, low, high, inside.astype(np.float64), weight)


def _accuracy_shapes() -> list[_Shape]:
    ranges = [(0, 1, 12), (0, 0.7, 1), (0.7, 0.9, 1), (0.9, 1, 1), (0.95, 1, 1.5), (0.99, 1, 0.5)]
    middle = (CONFIDENCE_BANDS.low + CONFIDENCE_BANDS.high) / 2
    log_odds = np.log(middle / (1 - middle))
    return [
        *(_range("accuracy", CONFIDENCE_BANDS, *each) for each in ranges),
        # A change of temperature, and confidence that tells less while the averages stay.
        _Shape("accuracy", 0, 1, np.clip(log_odds, -2, 6) / 2, 3, named=False),
        _Shape("accuracy", 0, 1, np.clip(log_odds - 1.5, -3, 3) / 2, 1, named=False),
    ]


def _positive_shapes() -> list[_Shape]:
    ranges = [(0, 1, 12), (0, 0.01, 2), (0.01, 0.1, 2), (0.1, 0.5, 2), (0.5, 1, 2)]
    return [_range("positives", POSITIVE_BANDS, *each) for each in ranges]


class CalibrationShifts(Shifts):
    """Changes in how often forecasts come true, given what they stated.

    The bands are `CONFIDENCE_BANDS`, followed for a binary model by `POSITIVE_BANDS`.
    """

    def __init__(self, binary: bool) -> None:
        subjects = np.array(
            ["accuracy"] * CONFIDENCE_BANDS.size + ["positives"] * POSITIVE_BANDS.size * binary
        )
        shifts, weights, named, sizes, profiles = [], [], [], [], []
        shapes = _accuracy_shapes() + (_positive_shapes() if binary else [])
        # Each subject's first shape is its whole range.
        wholes = [[each.subject for each in shapes].index(shape.subject) for shape in shapes]
        for shape in shapes:
            profile = np.zeros(len(subjects))
            profile[subjects == shape.subject] = shape.profile
            profiles.append(profile)
            # Overconfidence is the usual way to fail, and the costly one.
            falls = 0.8 if shape.subject == "accuracy" else 0.5
            for sign, lean in ((-1, falls), (1, 1 - falls)):
                for size, weight in _SIZES.items():
                    shifts.append(Shift(shape.subject, sign, shape.low, shape.high))
                    weights.append(shape.weight * lean * weight)
                    named.append(shape.named)
                    sizes.append(sign * size)
        super().__init__(shifts, np.array(weights), named, wholes)
        self.bands = len(subjects)
        self._relative = subjects == "positives"
        self._signed_size, self._size = np.array(sizes), np.abs(sizes)
        by_band = np.array(profiles).T
        #: For each band and series: whether it is inside, and its profile, unsigned and squared.
        self._weights = np.array([by_band != 0, by_band, np.abs(by_band), by_band**2])
        self._growth = np.expm1(self._signed_size * by_band.take(self.series, 1))
        self._same_subject = (subjects[:, None] == subjects).astype(np.float64)

    def compare(
        self,
        labels: Floats,
        reference: Floats | None,
        min_effect: float,
        min_relative: float,
        dispersion: float = 1.0,
    ) -> Look:
        """Compare two sets of `Cells` by band. No reference means perfect calibration.

        Each band is a two-sample test, as in Mantel and Haenszel's: p comes from both samples,
        and n labels against N are worth m = nN/(n + N). So a band that the reference has barely
        seen says little, and no change in the mix of confidences looks like a shift.
        `dispersion` is the stream's usual one over minutes. Clusters within it are not retries.
        """
        labels = labels[:, : self.bands]
        n, hits = labels[0], labels[2]
        p, m = labels[1] / np.maximum(n, 1.0), n
        if reference is not None:
            reference = reference[:, : self.bands]
            both = reference + labels
            p = rate_at(p, Cells(both[0], both[1], both[2]))
            m = n * reference[0] / np.maximum(both[0], 1.0)
        excess, expected = hits - n * p, m * p
        variance = expected * (1.0 - p)
        least = np.where(self._relative, min_relative * variance, min_effect * m)
        sums = np.array([n, hits, m, excess, variance, least, expected]) @ self._weights
        inside = sums[0, :6].take(self.series, 1)
        series = np.array([sums[1, 3], sums[3, 4], sums[0, 2]])

        margin = self._size * sums[2, 5].take(self.series)
        signal = np.square(inside[5])
        tolerance = TOLERANCE * signal / (signal + _HEAVY * inside[4] + 1e-12)
        used = m.nonzero()[0]
        logs = np.log(1.0 + self._growth.take(used, 0) * p.take(used)[:, None])
        cost = m.take(used) @ logs - self._times_theta(sums[1, 6]) + tolerance * margin
        log_ratio = self._times_theta(sums[1, 3]) - np.maximum(cost, _BREAK_EVEN * margin)
        odd = np.square(excess) > dispersion * np.maximum(9.0 * variance, _SHORTEST_BURST**2)
        if reference is not None and np.count_nonzero(odd):
            bursts = odd * self._bursts(n, p, excess, reference[0])
            log_ratio -= np.maximum(self._times_theta(bursts @ self._weights[1]), 0)
        return Look(log_ratio, inside[:4], inside[4], inside[5], series)

    def _times_theta(self, by_series: Floats) -> Floats:
        """Σθx for each shift, given each series' sum of x times its profile."""
        found: Floats = self._signed_size * by_series.take(self.series)
        return found

    def _bursts(self, n: Floats, p: Floats, excess: Floats, usual: Floats) -> Floats:
        """The part of each band's excess that may come from one request being sent many times.

        Such a band has more labels than the other bands lead one to expect, and its excess is about
        what those would make if they all had one outcome. A real shift doesn't add labels.
        """
        others, usual_others = self._same_subject @ n - n, self._same_subject @ usual - usual
        spare = np.where(usual_others > 0, n - others * usual / np.maximum(usual_others, 1), 0)
        if_all_alike = spare * np.where(excess < 0, p, 1 - p)
        burst = (np.abs(excess) > if_all_alike / 2) & (np.abs(excess) < 2 * if_all_alike)
        burst &= spare**2 > 6 * (n - spare)  # more to spare than chance would give
        found: Floats = burst * np.clip(excess, -LONGEST_BURST, LONGEST_BURST)
        return found

    def rates(self, labels: Floats, shift: int) -> tuple[float, float]:
        """The mean forecast and the rate of events, in a shift's range."""
        n, stated, hits = labels[:, : self.bands] @ self._weights[0, :, self.series[shift]]
        return float(stated / max(n, 1)), float(hits / max(n, 1))


class ShareShifts(Shifts):
    """Changes in the share of requests whose value is above each of some cuts."""

    def __init__(self, cuts: Sequence[float]) -> None:
        each = [(c, s, size) for c in range(len(cuts)) for s in (-1, 1) for size in _SHARE_SIZES]
        shifts = [Shift("share", sign, cuts[cut], 1.0) for cut, sign, _ in each]
        super().__init__(shifts, np.ones(len(each)), [True] * len(each), range(len(cuts)))
        self.cuts = tuple(cuts)
        self._cut = np.array([cut for cut, _, _ in each])
        #: Where each shift's usual share is, in the lowest shares followed by the highest.
        self._edge = np.array([cut + len(cuts) * (sign > 0) for cut, sign, _ in each])
        self._theta = np.array([sign * size for _, sign, size in each])
        self._size = np.abs(self._theta)

    def compare(self, n: float, above: Floats, usual: Floats, min_effect: float) -> Look:
        """Compare `above` of `n` requests with the `usual` lowest and highest share at each cut.

        A rise is measured from the highest share and a fall from the lowest, so traffic may move
        between the two in any way.
        """
        p, hits = usual.take(self._edge), above.take(self._cut)
        shares, psi, expected = (usual[0] + usual[1]) / 2.0, cumulant(self._theta, p), n * p
        margin = self._size * min_effect
        cost = np.maximum(psi + _SHARE_TOLERANCE * margin, _BREAK_EVEN * margin)

        def log_ratio_of(requests: float, events: Floats) -> Floats:
            found: Floats = self._theta * (events - requests * p) - requests * cost
            return found

        log_ratio, most = log_ratio_of(n, hits), _MOST_PER_COPY * n
        if np.count_nonzero(log_ratio > most):
            rest, above_in_rest = self._without_burst(n, above, shares)
            in_rest = log_ratio_of(rest, above_in_rest.take(self._cut))
            log_ratio = np.minimum(log_ratio, np.maximum(in_rest, most))
        sums = np.empty((4, len(p)))
        sums[::2], sums[1], sums[3] = n, hits, hits - expected
        series = self.series_of(n, above, shares)
        return Look(log_ratio, sums, expected * (1.0 - p), min_effect * sums[0], series)

    def _without_burst(self, n: float, above: Floats, shares: Floats) -> tuple[float, Floats]:
        """Take out the surplus between the two cuts that have most, since it may be copies."""
        edges = np.array([[n, *above.tolist(), 0.0], [1.0, *shares.tolist(), 0.0]])
        between = edges[:, :-1] - edges[:, 1:]
        counts, usual = between[0], between[1]
        spare = (counts - n * usual) / np.maximum(1.0 - usual, 1e-9)
        fullest = int(spare.argmax())
        copies = min(max(spare.item(fullest), 0.0), LONGEST_BURST, counts.item(fullest))
        rest = above.copy()
        rest[:fullest] -= copies
        return n - copies, rest

    def series_of(self, n: float, above: Floats, shares: Floats) -> Floats:
        """`Look.series`, for requests of which these `shares` are expected above the cuts."""
        p, series = np.minimum(np.maximum(shares, 0.02), 0.98), np.empty((3, len(shares)))
        expected = n * p
        series[0], series[1], series[2] = above - expected, expected * (1.0 - p), n
        return series


MULTICLASS = CalibrationShifts(binary=False)
BINARY = CalibrationShifts(binary=True)
