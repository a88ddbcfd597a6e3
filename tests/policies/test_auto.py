import numpy as np

import slopewise as sw


def test_less_noise_does_not_mean_more_regret():
    means, regrets = (np.linspace(0, 1, 100) - 0.6) ** 2, []
    for noise in (0.01, 0.0001):
        arms = sw.Arms(range(100), family="gaussian", goal="min", variance=noise**2)
        history = sw.History(arms, np.ones((30, 100)), np.random.default_rng(0).normal(means, noise, (30, 100)))
        regrets.append(sw.simulate(arms, means, 100, transfer="auto", history=history, runs=10, seed=0).regret.mean())
    assert regrets[1] < regrets[0] < 0.1 * means.sum()
