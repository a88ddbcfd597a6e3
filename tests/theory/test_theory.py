import math

import numpy as np
import pytest
import twins
from helpers import seeds
from hypothesis import given
from hypothesis import strategies as st

import slopewise as sw
from slopewise.model.arms import FAMILIES


def instance(seed, axes=1, **options):
    rng = np.random.default_rng(seed)
    count = rng.integers(2, 12)
    payoff = rng.uniform(1, 2, count) if options.pop("paid", False) else None
    arms = sw.Arms(rng.random((count, axes)), payoff=payoff, **options)
    means = 0.5 + 0.3 * np.sin(arms.points @ rng.normal(0, 3, axes) + rng.uniform(0, 6))
    return arms, means, twins.steepest(arms, means)


PAPER = sw.Arms([0, 0.8, 0.85, 0.9, 0.95, 1], scale="none")

SETTINGS = {"alpha": 0.6, "epsilon": 0.05, "beta": 0.3, "margin": 0.1}


@given(
    seeds,
    st.sampled_from(FAMILIES),
    st.sampled_from(["max", "min"]),
    st.booleans(),
    st.sampled_from([1.001, 2, math.inf]),
)
def test_bound_agrees_with_highs(seed, family, goal, paid, looseness):
    arms, means, slope = instance(
        seed, 2, family=family, goal=goal, paid=paid, variance=0.3 if family == "gaussian" else None
    )
    bound = sw.lower_bound(arms, means, slope * looseness)
    assert bound.constant == pytest.approx(twins.lower_bound(arms, means, slope * looseness)[0], rel=1e-6)
    assert bound.rates @ (twins.values(arms, means).max() - twins.values(arms, means)) == pytest.approx(bound.constant)


def test_bound_takes_a_thousand_arms():
    arms = sw.Arms(np.linspace(0, 1, 1000))
    means = 0.5 + 0.3 * np.sin(7 * arms.points[:, 0])
    worse, gaps = means < means.max(), means.max() - means
    moved = np.maximum(means, means.max() - 3 * arms.distances)
    table = twins.rel_entr(means, moved) + twins.rel_entr(1 - means, 1 - moved)
    expected = twins.highs(gaps[worse], table[worse][:, worse])[0]
    assert sw.lower_bound(arms, means, 3).constant == pytest.approx(expected, rel=1e-6)


@given(seeds, st.integers(1, 3))
def test_property_1_monotonicity_and_continuity(seed, axes):
    arms, means, slope = instance(seed, axes)
    bounds = [sw.lower_bound(arms, means, slope * factor) for factor in (1, 1 + 1e-7, 1.5, 4, math.inf)]
    assert all(bound.constant <= bound.ceiling for bound in bounds)
    assert (np.diff([bound.constant for bound in bounds]) >= -1e-9 * bounds[-1].constant).all()
    assert bounds[1].constant == pytest.approx(bounds[0].constant, rel=1e-4)


def test_arms_that_need_no_exploring():
    assert sw.lower_bound(sw.Arms([0, 1], payoff=[1, 10]), [0.9, 0.5], math.inf).constant == 0
    assert sw.lower_bound(sw.Arms([0, 1]), [0.4, 0.4], 1).constant == 0
    assert sw.lower_bound(sw.Arms([0, 1], payoff=[1, 3]), [0.3, 0.1]).constant == 0  # 3 × 0.1 is not 0.3 in floats
    assert sw.lower_bound(sw.Arms([0]), [0.4], 1).constant == 0


def test_required_history_has_the_papers_value():
    need = sw.required_history(PAPER, 10_000, **SETTINGS)
    assert need.pulls == 3_723_674  # 640,000 × (ln 12 + 1 / 0.3)
    assert need.episodes == 28  # Z = 1.3414


def test_failure_chance_has_the_papers_value():
    chance = sw.failure_chance(PAPER, 4_000_000, 10, **SETTINGS)
    assert chance == pytest.approx(80 * math.exp(-18.75))


def test_necessary_samples_have_the_papers_value():
    samples = sw.necessary_samples(PAPER, 10_000, alpha=0.5, epsilon=0.1, accuracy=0.3)
    assert samples == pytest.approx(math.log(1e4) / 5e-5)


def test_suggested_settings_have_the_papers_values():
    assert sw.suggested_settings(alpha=0.6, epsilon=0.05) == (0.3, 0.1)


def test_the_regret_constant_follows_from_the_lower_bound():
    means = sw.scenario("steep", 1, 0)[1][0]
    expected = 1.1 * sw.lower_bound(PAPER, means, 5.15).constant
    assert sw.regret_constant(PAPER, means, 5, epsilon=0.05, margin=0.1) == pytest.approx(expected)


def test_learnability_is_the_share_of_episodes_near_the_steepest_slope():
    means = [[0, 0.5], [0, 0.45], [0, 0.3], [0, 0]]
    assert sw.learnability(sw.Arms([0, 1]), means, 0.5, epsilon=0.05) == 0.5


def test_lemma_1_by_monte_carlo():
    rng, arms, settings = (
        np.random.default_rng(0),
        sw.Arms([0, 1]),
        {"alpha": 0.6, "epsilon": 0.05, "beta": 0.3, "margin": 0.15},
    )
    means = np.array([[0.3, 0.65]] * 3 + [[0.5, 0.5]] * 2)  # L = 0.4, with three slopes at L − ε_α
    pulls = sw.required_history(arms, 1000, **settings).pulls

    def misses(pulls):
        trials = np.full(means.shape, pulls)
        found = [
            sw.learn(sw.History(arms, trials, rng.binomial(trials, means)), "quantile", margin=0.15).lipschitz
            for _ in range(300)
        ]
        return np.mean([not 0.4 <= slope <= 0.65 for slope in found])

    bound = sw.failure_chance(arms, pulls, len(means), **settings)
    assert misses(pulls) <= bound < 0.05
    assert misses(10) > bound  # the condition on τ is not idle


@pytest.mark.parametrize(
    ("call", "condition"),
    [
        (lambda: sw.required_history(PAPER, 100, **SETTINGS | {"beta": 0.6}), "β < α"),
        (lambda: sw.required_history(PAPER, 100, **SETTINGS | {"margin": 0.01}), "ε_β > ε_α"),
        (lambda: sw.failure_chance(PAPER, 100, 10, **SETTINGS), "τ ≥ 3,723,674"),
        (lambda: sw.lower_bound(sw.Arms([0, 1]), [0.1, 0.9], 0.5), "Lipschitz condition"),
        (lambda: sw.lower_bound(sw.Arms([0, 1], trend="decreasing"), [0.1, 0.9], 5), "decreasing trend"),
        (lambda: sw.regret_constant(sw.Arms([0, 1]), [0.1, 0.9], 0.7, epsilon=0.1, margin=0.3), "Lipschitz condition"),
    ],
)
def test_a_broken_condition_is_named(call, condition):
    with pytest.raises(sw.InputError, match=condition):
        call()
