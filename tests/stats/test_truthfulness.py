"""By exact expectation over every outcome, a model can't gain by misreporting."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor import stats


def of_answers(figure, binning="fixed"):
    def measure(reports, labels, bins):
        found = stats.calibration(
            reports.max(axis=1), reports.argmax(axis=1) == labels, bins, binning
        )
        return getattr(found, figure)

    return measure


TRUTHFUL = {
    "confidence": of_answers("truthful_confidence"),
    "confidence, quantile bins": of_answers("truthful_confidence", "quantile"),
    "classwise": stats.truthful_classwise,
    "multiclass": stats.truthful_multiclass,
}


def expectation(measure, reports, truth, bins):
    n, k = truth.shape
    outcomes = map(np.array, product(range(k), repeat=n))
    return sum(truth[np.arange(n), y].prod() * measure(reports, y, bins) for y in outcomes)


def distortions(truth, rng):
    share, rounded = rng.random(), truth.round(1) + 1e-9
    switched = truth.copy()
    second, first = np.argsort(truth[0])[-2:]
    switched[0, [first, second]] = truth[0, [second, first]]
    yield (1 - share) * truth + share * truth.mean(axis=0)
    yield (1 - share) * truth + share / truth.shape[1]
    yield np.tile(truth.mean(axis=0), (len(truth), 1))
    yield rounded / rounded.sum(axis=1, keepdims=True)
    yield switched
    yield rng.dirichlet(np.ones(truth.shape[1]), len(truth))


@pytest.mark.parametrize("name", TRUTHFUL)
@settings(derandomize=True, max_examples=15, deadline=None)
@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(1, 3), (3, 3), (4, 2)]),
    bins=st.sampled_from([1, 3, 15]),
)
def test_no_distortion_lowers_a_truthful_error(name, seed, shape, bins):
    rng = np.random.default_rng(seed)
    truth = rng.dirichlet(np.ones(shape[1]), shape[0])
    honest = expectation(TRUTHFUL[name], truth, truth, bins)
    for reports in distortions(truth, rng):
        assert expectation(TRUTHFUL[name], reports, truth, bins) >= honest - 1e-12


TRUTH = np.array([[p, 1 - p] for p in (0.55, 0.65, 0.75, 0.85, 0.95)])


def test_blurring_to_a_constant_lowers_ece():
    blurred, ece = np.tile(TRUTH.mean(axis=0), (len(TRUTH), 1)), of_answers("ece")
    assert expectation(ece, blurred, TRUTH, 15) < 0.6 * expectation(ece, TRUTH, TRUTH, 15)


def test_the_floor_is_what_true_confidences_average():
    floor = stats.calibration(TRUTH[:, 0], np.ones(len(TRUTH))).noise_floor
    assert expectation(TRUTHFUL["confidence"], TRUTH, TRUTH, 15) == pytest.approx(floor)
