import numpy as np
import pytest
import twins
from scipy.special import softmax

import slopewise as sw
from slopewise.beliefs.adjusted import adjusted
from slopewise.beliefs.effects import Stack


def stack_of(*episodes, weights=None, known=None):
    """Each episode is its `(T, K)` trials and totals."""
    counts = np.concatenate([np.stack([trials, totals, 0.0 * trials], axis=1) for trials, totals in episodes])
    starts = np.cumsum([0, *(len(trials) for trials, _ in episodes)])
    weights, known = (
        np.ones(len(counts)) if weights is None else weights,
        np.zeros(len(counts)) if known is None else known,
    )
    return Stack(counts, starts, weights, known)


def gaussian_case(seed, periods=7, count=4, swing=1.0):
    rng = np.random.default_rng(seed)
    trials = np.round(10 ** rng.uniform(0, 2.5, (periods, count))) * (rng.random((periods, count)) < 0.85)
    means = rng.normal(3, 0.5, count) + rng.normal(0, swing, (periods, 1))
    return sw.Arms(range(count), family="gaussian", variance=2), trials, rng.normal(trials * means, np.sqrt(2 * trials))


def moments(out, variance=2):
    trials, totals, _ = out.counts[0]
    return totals / trials, np.diag(variance / trials) + out.loadings[0] @ out.loadings[0].T


@pytest.mark.parametrize("swing", [0, 0.2, 2])
@pytest.mark.parametrize("seed", range(3))
def test_the_gaussian_fit_is_generalised_least_squares(seed, swing):
    arms, trials, totals = gaussian_case(seed, swing=swing)
    out, averages = adjusted(arms, stack_of((trials, totals)), [None]), totals / np.maximum(trials, 1)
    unit = np.sqrt(2 + np.average((averages - totals.sum() / trials.sum()) ** 2, weights=trials))
    residuals = twins.two_way(trials, averages, 2, 1.5 * unit)[3]
    assert out.residuals[0] == pytest.approx(residuals, rel=1e-6)
    dispersion, spreads = twins.excess_chances(0, *residuals)[1], 1.5 * unit / 2.5 ** np.arange(8)
    assert out.dispersion[0] == pytest.approx(dispersion, rel=1e-6)
    evidence = [twins.two_way(trials, averages, 2 * dispersion, spread)[2] for spread in spreads]
    spread = softmax(np.log([0.1] * 7 + [0.3]) + evidence) @ spreads
    assert out.spread[0] == pytest.approx(spread, rel=1e-5)
    means, covariance, *_ = twins.two_way(trials, averages, 2 * dispersion, min(2.5 * spread, spreads[0]))
    assert moments(out)[0] == pytest.approx(means, rel=1e-6)
    assert moments(out)[1] == pytest.approx(covariance, rel=1e-4, abs=1e-9)


def test_what_the_loadings_miss_counts_as_an_arms_own_noise():
    arms, trials, totals = gaussian_case(0, periods=20, count=12, swing=5)
    out, averages = adjusted(arms, stack_of((trials, totals)), [None]), totals / np.maximum(trials, 1)
    unit = np.sqrt(2 + np.average((averages - totals.sum() / trials.sum()) ** 2, weights=trials))
    covariance = twins.two_way(trials, averages, 2 * out.dispersion[0], min(2.5 * out.spread[0], 1.5 * unit))[1]
    assert out.loadings.shape == (1, 12, 6)
    assert np.diag(moments(out)[1]) == pytest.approx(np.diag(covariance), rel=1e-6)


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "exponential"])
def test_the_other_families_reach_the_most_probable_fit(family):
    rng = np.random.default_rng(0)
    trials = rng.integers(200, 3000, (5, 3)).astype(float)
    means = np.outer([0.5, 1, 2, 1.5, 0.7], [0.1, 0.2, 0.35])
    trials[2, 0] = trials[0, 2] = 8000
    totals = rng.gamma(trials, means) if family == "exponential" else 1.0 * rng.binomial(trials.astype(int), means)
    out = adjusted(sw.Arms(range(3), family=family), stack_of((trials, totals)), [None])
    expected = twins.two_way_links(family, trials, totals, min(2.5 * out.spread[0], 1.5), out.dispersion[0])
    assert out.counts[0, 1] / out.counts[0, 0] == pytest.approx(expected, rel=2e-3)
    assert totals.sum(axis=0) / trials.sum(axis=0) != pytest.approx(expected, rel=0.05)


def test_folded_periods_say_what_they_did_side_by_side():
    arms, trials, totals = gaussian_case(1, periods=24)
    whole = adjusted(arms, stack_of((trials, totals)), [None])
    folded = adjusted(
        arms, stack_of((trials[16:], totals[16:])), [adjusted(arms, stack_of((trials[:16], totals[:16])), [None])]
    )
    contrasts = np.diff(np.eye(4), axis=0)
    (exact, covariance), (found, kept) = moments(whole), moments(folded)
    errors = np.sqrt(np.diag(contrasts @ covariance @ contrasts.T))
    assert (np.abs(contrasts @ (found - exact)) < 0.25 * errors).all()
    assert np.sqrt(np.diag(contrasts @ kept @ contrasts.T)) == pytest.approx(errors, rel=0.15)


def test_episodes_in_one_stack_do_not_touch_one_another():
    cases = [gaussian_case(seed, periods) for seed, periods in enumerate([9, 2, 32, 5])]
    together = adjusted(cases[0][0], stack_of(*(case[1:] for case in cases)), [None] * 4)
    for place, (arms, *counts) in enumerate(cases):
        for ours, alone in zip(together, adjusted(arms, stack_of(counts), [None]), strict=True):
            assert ours[place] == pytest.approx(alone[0], rel=1e-9, abs=1e-12)


def test_known_effects_compare_arms_that_never_met():
    trials, arms = np.array([[400.0, 0], [0, 400]]), sw.Arms([0, 1], family="gaussian", variance=2)
    out = adjusted(arms, stack_of((trials, trials * [[1], [4]]), known=np.array([0, 5.0])), [None])
    assert np.diff(moments(out)[0]) == pytest.approx(-2, abs=1e-6)


def test_a_faded_period_counts_for_its_weight():
    trials, arms = np.full((2, 2), 400.0), sw.Arms([0, 1], family="gaussian", variance=2)
    out = adjusted(arms, stack_of((trials, trials * [[0, 0.1], [0, 0.2]]), weights=np.array([0.25, 1])), [None])
    assert np.diff(moments(out)[0]) == pytest.approx(0.18)
