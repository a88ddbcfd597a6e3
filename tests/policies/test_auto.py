import numpy as np
import pytest

import slopewise as sw


def test_less_noise_does_not_mean_more_regret():
    means, regrets = (np.linspace(0, 1, 100) - 0.6) ** 2, []
    for noise in (0.01, 0.0001):
        arms = sw.Arms(range(100), family="gaussian", goal="min", variance=noise**2)
        history = sw.History(arms, np.ones((30, 100)), np.random.default_rng(0).normal(means, noise, (30, 100)))
        regrets.append(sw.simulate(arms, means, 100, transfer="auto", history=history, runs=10, seed=0).regret.mean())
    assert regrets[1] < regrets[0] < 0.1 * means.sum()


SHAPE, RISING = np.array([1, 1.1, 1.2, 1.1, 1, 0.9]), np.array([0.3, 0.3, 0.3, 0.3, 0.3, 0.5])


@pytest.mark.parametrize(
    ("family", "past", "present"),
    [
        ("bernoulli", 0.001 * SHAPE, RISING / 5),
        ("bernoulli", 1 - 0.01 / SHAPE, RISING),
        ("gaussian", 0.3 * SHAPE, 2 * RISING + 1),
        ("gaussian", 0.3 * SHAPE, 2 * RISING - 10),
        ("poisson", 0.1 * SHAPE, 10 * RISING),
    ],
)
def test_an_episode_far_outside_all_past_ones_is_judged_by_its_own_counts(family, past, present):
    arms, rng = sw.Arms(range(6), family=family, variance=1 if family == "gaussian" else None), np.random.default_rng(0)
    trials = np.full((30, 6), 1000)
    draw = {"bernoulli": rng.binomial, "poisson": lambda n, m: rng.poisson(n * m)}.get(
        family, lambda n, m: rng.normal(n * m, np.sqrt(n))
    )
    history = sw.History(arms, trials, draw(trials, past))
    played = sw.simulate(arms, present, 3000, transfer="auto", history=history, runs=100, seed=0)
    assert played.regret.mean() < sw.simulate(arms, present, 3000, policy="thompson", runs=100, seed=0).regret.mean()
    bandit = sw.Bandit(arms, history=history)
    for arm, count in enumerate([2000, 200, 200, 200, 200, 200]):
        bandit.record(arm, count * present[arm], trials=count)
    rows = bandit.explain().arms
    assert bandit.best() == 5
    assert all(row.low < mean < row.high for row, mean in zip(rows, present, strict=True))
