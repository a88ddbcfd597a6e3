import numpy as np
import pytest
import twins

import slopewise as sw
from slopewise.inference import likelihood as module
from slopewise.inference.counts import Counts, rows_of
from slopewise.inference.likelihood import likelihood_of
from slopewise.model.arms import FAMILIES

GAUSSIAN = sw.Space(family="gaussian", variance=2)


def counts_of(*episodes, weights=1.0, shared=0.0):
    """Each episode is its `(T, K)` trials and totals."""
    trials, totals = np.array(episodes, float).transpose(1, 0, 3, 2)
    by_period = np.zeros((len(trials), trials.shape[2]))
    return Counts(trials, totals, np.zeros_like(trials), by_period + weights, by_period + shared, by_period != 0, True)


def gaussian_case(seed, periods=7, arms=4, swing=1.0):
    rng = np.random.default_rng(seed)
    trials = np.round(10 ** rng.uniform(0, 2.5, (periods, arms))) * (rng.random((periods, arms)) < 0.85)
    trials[0] += 1
    trials[:, 0] += 1
    means = rng.normal(3, 0.5, arms) + rng.normal(0, swing, (periods, 1))
    return trials, rng.normal(trials * means, np.sqrt(2 * trials))


def effect_std_in_use(found, periods, unit=1.0):
    mood = np.clip(module.MOOD_SHARE * periods, 1, module.LONGEST_MOOD)
    return min(module.EFFECT_ROOM * found.effect_std[0] * mood**0.5, 1.5 * unit)


def means_of(found):
    return found.totals[0] / found.trials[0]


@pytest.mark.parametrize("swing", [0, 0.2, 2])
@pytest.mark.parametrize(("periods", "arms"), [(7, 4), (3, 9), (40, 2)])
def test_the_gaussian_fit_is_generalised_least_squares(periods, arms, swing):
    trials, totals = gaussian_case(periods, periods, arms, swing)
    found = likelihood_of(GAUSSIAN, counts_of((trials, totals)))
    averages = totals / np.maximum(trials, 1)
    unit = np.sqrt(2 + np.average((averages - totals.sum() / trials.sum()) ** 2, weights=trials))

    pearson, freedom = twins.two_way(trials, averages, 2, 1.5 * unit)[2]
    if (np.count_nonzero(trials, axis=0) > 1).all():
        assert found.freedom[0] == pytest.approx(freedom, rel=1e-5)
        assert found.dispersion[0] == pytest.approx(twins.excess_chances(0, pearson, freedom)[1], rel=1e-5)
    means, covariance, _ = twins.two_way(
        trials, averages, 2 * found.dispersion[0], effect_std_in_use(found, periods, unit)
    )
    assert means_of(found) == pytest.approx(means, rel=1e-6)
    ours = np.diag(2 / found.trials[0]) + found.loadings[0] @ found.loadings[0].T
    assert ours == pytest.approx(covariance, rel=1e-4, abs=1e-8)


@pytest.mark.parametrize("swing", [0.1, 0.25, 0.6])
def test_the_size_of_the_effects_is_found(swing):
    rng = np.random.default_rng(0)
    trials = np.full((60, 30, 3), 3000)
    sales = rng.binomial(trials, 0.03 * rng.lognormal(0, swing, (60, 30, 1)))
    found = likelihood_of(sw.Space(), counts_of(*zip(trials, sales, strict=True)))
    assert np.median(found.effect_std) == pytest.approx(swing, rel=0.3)


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "exponential"])
def test_the_other_families_reach_the_most_probable_fit(family):
    rng = np.random.default_rng(0)
    trials = rng.integers(200, 3000, (5, 3)).astype(float)
    means = np.outer([0.5, 1, 2, 1.5, 0.7], [0.1, 0.2, 0.35])
    trials[2, 0] = trials[0, 2] = 8000
    totals = rng.gamma(trials, means) if family == "exponential" else 1.0 * rng.binomial(trials.astype(int), means)
    found = likelihood_of(sw.Space(family=family), counts_of((trials, totals)))
    expected = twins.two_way_links(family, trials, totals, effect_std_in_use(found, 5), found.dispersion[0])
    assert means_of(found) == pytest.approx(expected, rel=2e-3)
    assert totals.sum(axis=0) / trials.sum(axis=0) != pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_episode_does_not_depend_on_the_others_in_its_batch(family):
    rng = np.random.default_rng(0)
    trials = rng.integers(0, 10 ** rng.integers(1, 6, (12, 1, 1)), (12, 9, 4))
    totals = rng.binomial(trials, rng.random((12, 1, 1)) * rng.random((12, 9, 1)) * rng.random((12, 1, 4)))
    space = sw.Space(family=family)
    counts = counts_of(*zip(trials, totals, strict=True))
    together = likelihood_of(space, counts)
    for row in range(12):
        alone = likelihood_of(space, rows_of(counts, slice(row, row + 1)))
        for ours, theirs in zip(rows_of(together, slice(row, row + 1)), alone, strict=True):
            assert ours == pytest.approx(theirs, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_extreme_counts_give_finite_figures(family):
    rng = np.random.default_rng(1)
    trials = np.floor(10 ** rng.uniform(-1, 15, (300, 5, 3))) * (rng.random((300, 5, 3)) < 0.6)
    totals = trials * rng.choice([0, 1e-9, 0.3, 1], trials.shape)
    found = likelihood_of(sw.Space(family=family), counts_of(*zip(trials, totals, strict=True)))
    assert all(np.isfinite(field).all() for field in found)
    assert ((found.trials > 0) == (trials.sum(axis=1) > 0)).all()


def test_shared_effects_compare_arms_that_never_met():
    trials = np.array([[400.0, 0], [0, 400]])
    found = likelihood_of(GAUSSIAN, counts_of((trials, trials * [[1], [4]]), shared=np.array([0, 5.0])))
    assert np.diff(means_of(found)) == pytest.approx(-2, abs=1e-6)


def test_a_faded_period_counts_for_its_weight():
    trials = np.full((2, 2), 400.0)
    found = likelihood_of(GAUSSIAN, counts_of((trials, trials * [[0, 0.1], [0, 0.2]]), weights=np.array([0.25, 1])))
    assert np.diff(means_of(found)) == pytest.approx(0.18)
