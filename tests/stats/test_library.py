import numpy as np
import pytest

from monitor import stats
from monitor.stats.errors import coarsen
from monitor.stats.grid import CONFIDENCE, RESOLUTION, fixed_bin
from monitor.stats.risk import auarc


@pytest.mark.parametrize("bins", [b for b in range(1, RESOLUTION + 1) if RESOLUTION % b == 0])
def test_merged_cells_are_the_fixed_bins(bins):
    values = np.concatenate([np.arange(1001) / 1000, np.float32(np.arange(301) / 300)])
    merged, _ = coarsen(CONFIDENCE.tally(values, values > 0.5), bins, "fixed")
    assert merged.n.tolist() == np.bincount(fixed_bin(values, bins), minlength=bins).tolist()


def test_quantile_bins_are_even_but_never_split_equal_confidences():
    values = np.concatenate([np.random.default_rng(0).uniform(0, 0.9, 7_000), np.full(3_000, 0.95)])
    merged, _ = coarsen(CONFIDENCE.tally(values, values > 0.5), 10, "quantile")
    assert merged.n[merged.n > 0] == pytest.approx([1_000] * 7 + [3_000], abs=40)


def test_auarc_is_the_mean_accuracy_as_the_least_sure_are_rejected():
    rng = np.random.default_rng(1)
    confidence = rng.random(50_000).round(1)
    correct = rng.random(50_000) < confidence
    kept = correct[np.argsort(-confidence, kind="stable")]
    by_hand = (np.cumsum(kept) / np.arange(1, len(kept) + 1)).mean()
    assert auarc(CONFIDENCE.tally(confidence, correct)) == pytest.approx(by_hand, abs=1e-3)


def test_an_absent_member_is_as_good_as_left_out():
    members = np.random.default_rng(2).dirichlet([1] * 3, (20, 4))
    masked = stats.ensemble_signals(members, present=np.tile([True, False, True, True], (20, 1)))
    without = stats.ensemble_signals(members[:, [0, 2, 3]])
    for name in ("mean", "disagreement", "entropy", "confidence_variance", "mutual_information"):
        assert getattr(masked, name) == pytest.approx(getattr(without, name))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: stats.calibration([85], [1]), "between 0 and 1"),
        (lambda: stats.calibration([], []), "non-empty"),
        (lambda: stats.calibration([0.5], [2]), "a 0 or a 1"),
        (lambda: stats.calibration([0.5], [1], binning="equal"), "binning"),
        (lambda: stats.truthful_classwise([[0.5, 0.5]], [2]), "class index"),
        (lambda: stats.ensemble_signals([[0.5, 0.5]]), "shaped"),
    ],
)
def test_bad_arrays_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()
