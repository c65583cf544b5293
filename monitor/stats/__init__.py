"""The statistics, on numpy arrays. The names exported here are public."""

from monitor.stats.ensemble import Signals, ensemble_signals, vote_signals
from monitor.stats.errors import (
    Calibration,
    calibration,
    truthful_classwise,
    truthful_multiclass,
)
from monitor.stats.risk import expected_loss, should_answer, threshold, utility

__all__ = [
    "Calibration",
    "Signals",
    "calibration",
    "ensemble_signals",
    "expected_loss",
    "should_answer",
    "threshold",
    "truthful_classwise",
    "truthful_multiclass",
    "utility",
    "vote_signals",
]
