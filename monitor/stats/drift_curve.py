"""A model's own calibration curve, and how far a window of labels lies from it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.stats.grid import CONFIDENCE, POSITIVE, Cells, Floats, Grid

_TINY = 1e-12


class Bands:
    """Runs of a grid's cells, each given by its upper edge. Stored baselines depend on these."""

    def __init__(self, grid: Grid, edges: Sequence[float]) -> None:
        self.size = len(edges)
        self.high: Floats = np.array(edges, dtype=np.float64)
        self.low: Floats = np.append(0.0, self.high[:-1])
        self.of_cell = Grid(self.high).cell(grid.edges)
        self._first_cell = np.searchsorted(self.of_cell, np.arange(self.size))

    def merge(self, cells: Floats) -> Floats:
        """Add up the last axis, from cells to bands."""
        return np.add.reduceat(cells, self._first_cell, axis=-1)


#: From 0.5 up, each round number that an LLM states has a band of its own.
CONFIDENCE_BANDS = Bands(
    CONFIDENCE,
    [0.1, 0.2, 0.3, 0.4, *(j / 20 for j in range(10, 20)), 0.97, 0.98, 0.99, 0.995, 0.999, 1],
)
POSITIVE_BANDS = Bands(
    POSITIVE,
    [1e-4, 3e-4, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05]
    + [j / 10 for j in range(1, 10)]
    + [0.95, 0.99, 0.999, 1],
)


def rate_at(stated: Floats, curve: Cells) -> Floats:
    """Estimate how often a forecast of `stated` comes true, from its band of `curve`.

    It is the band's rate, moved by how far `stated` lies from the band's mean forecast. The move
    is damped where the rate is nearer to 0 or 1 than the forecasts are.

    >>> band = Cells(n=np.array([100.0]), stated=np.array([92.0]), hits=np.array([80.0]))
    >>> rate_at(np.array([0.93]), band).round(3).tolist()
    [0.81]
    """
    n = np.maximum(curve.n, _TINY)
    rate, mean = curve.hits / n, curve.stated / n
    slope = np.minimum(rate * (1.0 - rate) / np.maximum(mean * (1.0 - mean), _TINY), 1.0)
    return np.minimum(np.maximum(rate + slope * (stated - mean), 0.0), 1.0)


def _accuracy_by_cell(curve: Cells | None, n: Floats, stated: Floats) -> Floats:
    """Return the baseline's accuracy in each cell, or the confidence where it has no labels."""
    confidence = stated / np.maximum(n, _TINY)
    if curve is None:
        return confidence
    by_cell = Cells(*(sums[CONFIDENCE_BANDS.of_cell] for sums in curve))
    return np.where(by_cell.n > 0, rate_at(confidence, by_cell), confidence)


def expected_accuracy(curve: Cells | None, n: Floats, stated: Floats) -> float | None:
    """The accuracy that the baseline leads one to expect of some predictions. Needs no labels.

    `n` and `stated` are their count and confidence sum on the `CONFIDENCE` grid. `curve` is on
    `CONFIDENCE_BANDS`; None stands for perfect calibration.
    """
    return float(n @ _accuracy_by_cell(curve, n, stated) / n.sum()) if n.any() else None


class TruthfulDrift(NamedTuple):
    value: float
    #: What `value` averages when nothing has changed.
    floor: float


def truthful_drift(curve: Cells | None, window: Cells, bins: int) -> TruthfulDrift | None:
    """Measure how far a window's accuracy is from the baseline's, with its noise floor.

    The value is (1/n²) Σ_bins (Σ (b(c) − z))², where b(c) is the baseline's accuracy at confidence
    c. The floor includes the sampling noise of both the window and the baseline.
    """
    total = window.n.sum()
    if not total:
        return None
    accuracy = _accuracy_by_cell(curve, window.n, window.stated)
    into = np.minimum(np.ceil(CONFIDENCE.edges * bins - 1e-9).astype(np.intp), bins) - 1
    residual = np.bincount(into, window.n * accuracy - window.hits, bins)
    variance = accuracy * (1 - accuracy)
    noise = window.n @ variance
    if curve is not None:
        # Labels that share a bin and a band share that band's error too.
        pair = into * CONFIDENCE_BANDS.size + CONFIDENCE_BANDS.of_cell
        together = np.bincount(pair, window.n)[pair]
        behind = np.maximum(curve.n[CONFIDENCE_BANDS.of_cell], 1)
        noise += window.n @ (variance * together / behind)
    return TruthfulDrift(float(residual @ residual / total**2), float(noise / total**2))
