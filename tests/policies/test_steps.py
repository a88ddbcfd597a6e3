import math

import numpy as np
import pytest
import twins
from helpers import player_with, seeds
from hypothesis import given
from hypothesis import strategies as st

import slopewise as sw
from slopewise.model.arms import FAMILIES
from slopewise.policies.picks import BEST


@pytest.mark.parametrize(
    ("lipschitz", "payoff", "options"),
    [
        (5, None, {}),
        (math.inf, None, {}),
        (0.5, None, {"cap_all": False}),
        (2, [1, 1.2, 1.4, 1.6, 1.8, 2], {"settle": True}),
        (5, None, {"tolerance": 0.001, "forcing": 2, "cap": 3}),
    ],
)
@pytest.mark.parametrize("seed", [0, 1])
def test_del_is_algorithm_1_round_for_round(lipschitz, payoff, options, seed):
    rng = np.random.default_rng(seed)
    arms = sw.Arms([0, 0.8, 0.85, 0.9, 0.95, 1], payoff=payoff, names=range(6), scale="none")
    means = sw.scenario("steep", 1, seed)[1][0] if seed else np.array([0.9, 0.2, 0.3, 0.2, 0.1, 0.2])
    bandit, (trials, totals) = (
        sw.Bandit(arms, policy=sw.DEL(**options), transfer=sw.Lipschitz(lipschitz), seed=0),
        np.zeros((2, 6)),
    )
    for _ in range(700):
        arm = bandit.choose()
        assert arm in twins.algorithm_1(arms, trials, totals, lipschitz, **options)
        reward = float(rng.random() < means[arm])
        bandit.record(arm, reward)
        trials[arm] += 1
        totals[arm] += reward


@pytest.mark.parametrize("goal", ["max", "min"])
@pytest.mark.parametrize("lipschitz", [0.5, math.inf])
def test_del_holds_only_rounds_that_the_worst_outcomes_would_exploit(goal, lipschitz):
    rng, holds = np.random.default_rng(0), []
    for case in range(150):
        arms = sw.Arms(rng.random(4), payoff=rng.uniform(1, 3, 4) if case % 2 else None, goal=goal)
        trials = np.round(10 ** rng.uniform(0.7, 3, 4))
        totals = trials * rng.uniform(0.02, 0.98, 4)
        leader, hold, reason = player_with(arms, sw.DEL(), sw.Lipschitz(lipschitz), trials, totals).decide()
        if hold > 1:
            holds.append(hold)
            trials[leader] += hold - 1
            totals[leader] += (hold - 1) * (goal == "min")
            level, others = math.log(trials.sum() + 1), np.arange(4) != leader
            assert reason == BEST
            assert twins.leaders(arms, trials, totals / trials) == {leader}
            assert trials.min() > level / math.log(level)
            assert (twins.evidence(arms, trials, totals / trials, lipschitz)[others] >= 1.1 * level).all()
    assert len(holds) > 20
    assert np.median(holds) > 4


@given(
    seeds,
    st.sampled_from([(sw.OSSB, twins.ossb), (sw.KLUCB, twins.klucb), (sw.CKLUCB, twins.cklucb), (sw.IMED, twins.imed)]),
)
def test_index_policies(seed, pair):
    rng, (policy, twin) = np.random.default_rng(seed), pair
    arms, trials = sw.Arms(rng.random(4), payoff=rng.uniform(1, 1.5, 4)), np.round(10 ** rng.uniform(0, 3, 4))
    totals = trials * rng.uniform(0.2, 0.6, 4)
    assert player_with(arms, policy(), sw.Lipschitz(1), trials, totals).decide()[0] in twin(arms, trials, totals, 1)


@pytest.mark.parametrize("family", FAMILIES)
def test_thompson_picks_each_arm_with_its_posterior_chance(family):
    rng, trials, totals = np.random.default_rng(0), np.array([5.0, 12, 30]), np.array([2.0, 6, 14])
    shape = 50_000, 3
    draws = {
        "bernoulli": rng.beta(1 + totals, 1 + trials - totals, shape),
        "gaussian": rng.normal(totals / trials, np.sqrt(2 / trials), shape),
        "poisson": rng.gamma(1 + totals, 1 / trials, shape),
        "exponential": 1 / rng.gamma(trials, 1 / totals, shape),
    }[family]
    arms = sw.Arms([0, 1, 2], family=family, variance=2 if family == "gaussian" else None)
    player = player_with(arms, sw.Thompson(), sw.Lipschitz(math.inf), trials, totals)
    picks = [player.decide()[0] for _ in range(10_000)]
    assert np.bincount(picks) / 10_000 == pytest.approx(np.bincount(draws.argmax(axis=1)) / 50_000, abs=0.02)


@given(seeds, st.sampled_from([None, "decreasing"]))
def test_light(seed, trend):
    rng = np.random.default_rng(seed)
    arms, trials = sw.Arms(range(6), payoff=rng.uniform(1, 2, 6), trend=trend), np.round(10 ** rng.uniform(0, 4.5, 6))
    totals = rng.binomial(trials.astype(int), rng.random(6))
    player = player_with(arms, sw.Light(), sw.Lipschitz(math.inf), trials, totals)
    assert player.decide()[0] in twins.light(arms, player.routine.own.chains, trials, totals)
