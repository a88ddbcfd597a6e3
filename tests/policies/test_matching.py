import numpy as np
import pytest
import twins
from scipy import stats
from scipy.special import softmax

import slopewise as sw
from slopewise.beliefs.belief import Belief
from slopewise.beliefs.effects import empty_adjusted
from slopewise.beliefs.sampling import LEVEL
from slopewise.model.transfer import Jumps, Mixture, Typical
from slopewise.policies.matching import NARROWING
from slopewise.policies.player import Player


@pytest.mark.parametrize("goal", ["max", "min"])
@pytest.mark.parametrize("spread", [0, 0.3])
def test_a_batch_goes_by_each_arms_chance_under_the_narrowed_posterior(goal, spread):
    rng, n = np.random.default_rng(0), 4000
    arms = sw.Arms(range(4), payoff=[1, 1.05, 0.95, 1], family="gaussian", variance=1, goal=goal)
    centres = np.array([[2.4, 2, 2, 1.6], [1.6, 2, 2, 2.4]])
    prior = Mixture(np.log([0.6, 0.4]), centres, rng.normal(0, 0.3, (2, 4, 2)), np.full((2, 4), 0.1))
    transfer = sw.Transfer("test", learned=(prior, Jumps(np.full(4, -1.0)), Typical(5000)))  # none is checked
    trials, averages, loadings = np.array([6.0, 12, 4, 9]), np.array([2, 1.9, 2.1, 2.05]), rng.normal(0, spread, (4, 4))
    scores, chances = [], []
    for centre, factors, nuggets in zip(*prior[1:], strict=True):
        before = factors @ factors.T + np.diag(nuggets) + (LEVEL * spread) ** 2
        noise = np.diag(1 / trials) + loadings @ loadings.T
        mean, covariance = twins.dense_posterior(centre, before, averages, noise)
        draws = twins.values(arms, rng.multivariate_normal(mean, covariance / NARROWING**2, 50_000))
        chances.append(np.bincount(draws.argmax(axis=1), minlength=4) / len(draws))
        scores.append(stats.multivariate_normal(centre, before + noise).logpdf(averages))
    shares = np.zeros(4)
    for word in range(40):
        periods, split = empty_adjusted(1, 4), np.zeros(4, np.int64)
        periods.counts[0, :2], periods.loadings[0], periods.spread[0] = (trials, trials * averages), loadings, spread
        routine = sw.Auto().batch_routine(Belief(arms, prior, periods.counts[0], 1.0, periods), transfer)
        player = Player(arms, sw.Auto(), transfer, word, periods.counts[0], routine=routine)
        player.split(split, np.full(4, n), n)
        shares += split / (40 * n)
    assert shares == pytest.approx(softmax(prior.log_weights + scores) @ chances, abs=0.02)
