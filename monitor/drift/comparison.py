"""Compares sums with a check's baseline, whichever kind of check it is."""

from dataclasses import dataclass

import numpy as np

from monitor.config.drift import DriftSettings
from monitor.drift.baselines import CALIBRATION, Baseline, Kind, TrafficBaseline
from monitor.drift.state import TRAFFIC_SHIFTS, Check
from monitor.stats.drift_curve import CONFIDENCE_BANDS, TruthfulDrift, truthful_drift
from monitor.stats.drift_shifts import BINARY, MULTICLASS, CalibrationShifts, Look, Shifts
from monitor.stats.grid import CONFIDENCE, Cells, Floats
from monitor.stats.limit_shifts import LimitShifts


def is_binary(labelled: Floats) -> bool:
    return bool(labelled[0, CONFIDENCE_BANDS.size :].any())


def series_while_learning(baseline: Baseline, kind: Kind, sums: Floats) -> tuple[Shifts, Floats]:
    """A family and its `Look.series`, against a baseline that has data but is not yet complete."""
    if kind != CALIBRATION:
        shares, cuts = baseline.sums[1:] / baseline.n, TRAFFIC_SHIFTS[kind]
        return cuts, cuts.series_of(sums[0], sums[1:], shares)
    family = BINARY if is_binary(baseline.sums) else MULTICLASS
    return family, family.compare(sums, baseline.sums, 0, 0).series


@dataclass(slots=True)
class Comparer:
    check: Check
    kind: Kind
    #: None stands for perfect calibration, or for the limit on the error rate.
    baseline: Baseline | None
    settings: DriftSettings

    @property
    def family(self) -> Shifts:
        return self.check.family(self.kind)

    def look(self, sums: Floats, clustering: float) -> Look:
        """Compare new sums with all that is known to be normal."""
        return self._compare(sums, self.check.reference, clustering)

    def review(self, sums: Floats) -> Look:
        """Compare sums that were tested already with what was normal before them."""
        return self._compare(sums, self.check.settled, 1.0)

    def _compare(self, sums: Floats, reference: Floats | None, clustering: float) -> Look:
        family, least = self.family, self.settings
        if isinstance(family, CalibrationShifts):
            effects = least.min_effect, least.min_relative_effect
            return family.compare(sums, reference, *effects, clustering)
        if isinstance(family, LimitShifts):
            assert self.check.limit is not None
            # One error at the limit is added, so that a short run without any has some variance.
            limit, (n, wrong, _) = self.check.limit, self.check.candidate.sums
            return family.compare(sums, limit, (wrong + 1) / (n + 1 / limit), clustering)
        assert isinstance(self.baseline, TrafficBaseline)
        usual = self.baseline.usual
        return TRAFFIC_SHIFTS[self.kind].compare(sums[0], sums[1:], usual, least.min_traffic_shift)

    def baseline_rates(self, shift: int) -> tuple[float, float] | None:
        """The baseline's mean forecast in a shift's range and its rate of events, if it has any."""
        family, reference = self.family, self.check.settled
        if reference is None or not isinstance(family, CalibrationShifts):
            return None
        return family.rates(reference, shift)

    def truthful_drift(self, sums: Floats, bins: int) -> TruthfulDrift | None:
        """The truthful drift of labelled sums. Each band counts as if at its mean confidence."""
        if self.kind != CALIBRATION:
            return None
        bands, reference = slice(CONFIDENCE_BANDS.size), self.check.settled
        n, stated, _ = by_band = sums[:, bands]
        cells = CONFIDENCE.cell(np.clip(stated / np.maximum(n, 1), 0, 1))
        window = np.zeros((3, len(CONFIDENCE.edges)))
        np.add.at(window.T, cells, by_band.T)
        curve = None if reference is None else Cells(*reference[:, bands])
        return truthful_drift(curve, Cells(*window), bins)
