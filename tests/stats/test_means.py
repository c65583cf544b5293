import numpy as np
import pytest

from monitor.stats.means import Scored, difference, mean, student


@pytest.fixture(scope="module")
def stats():
    """Imported here, since every process that collects the tests would otherwise pay for it."""
    from scipy import stats

    return stats


def rows(score, cluster=None):
    cluster = np.arange(len(score)) if cluster is None else cluster
    return Scored(score, np.ones(len(score)), cluster)


@pytest.mark.parametrize("chance", [0.975, 0.99, 0.9999])
def test_the_quantile_is_students_or_a_little_more(stats, chance):
    ratios = {n: student(chance, n) / stats.t.ppf(chance, n) for n in (1, 2, 5, 9, 29, 200, 10**6)}
    assert min(ratios.values()) > 1 - 1e-6
    assert max(ratio for n, ratio in ratios.items() if n >= 9) < 1.02


def test_on_independent_rows_the_intervals_are_the_t_tests(stats):
    rng = np.random.default_rng(0)
    one = rng.normal(0, 5, 400)
    other = one + rng.normal(0.2, 2, 400)
    for found, test in (
        (mean(rows(one)), stats.ttest_1samp(one, 0)),
        (difference(rows(one), rows(other)), stats.ttest_rel(one, other)),
        (
            difference(rows(one), rows(other, 400 + np.arange(400))),
            stats.ttest_ind(one, other, equal_var=False),
        ),
    ):
        assert found.interval(0.05) == pytest.approx(test.confidence_interval(), abs=2e-3)


def test_copies_of_a_row_add_no_certainty():
    score = np.random.default_rng(0).normal(0, 5, 40)
    copied = mean(rows(score.repeat(25), np.arange(40).repeat(25)))
    assert copied.interval(0.05) == pytest.approx(mean(rows(score)).interval(0.05), abs=5e-3)
    assert mean(rows(score, np.zeros(40, int))).interval(0.05) == (-np.inf, np.inf)
