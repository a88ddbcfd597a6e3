import numpy as np

import slopewise as sw
from slopewise.lab.backtest import backtest_of


def test_backtest_measures_a_saving_and_owns_up_to_untried_arms():
    arms, means = sw.scenario("radio", 20, 0)
    trials = np.full(means.shape, 200)
    trials[:5, 0] = trials[5, 1:] = 0
    history = sw.History(arms, trials, np.random.default_rng(0).binomial(trials, means))
    result = sw.backtest(history, methods=["auto"], seed=0)
    assert result.episodes == 19
    assert 0 < result.saving["auto"].low < result.saving["auto"].value < result.saving["auto"].high
    assert "5 of 228 episode-arm pairs were never tried" in str(result)


def test_backtest_never_shows_an_episode_to_itself():
    history, seen = sw.History(sw.Arms([0, 1]), np.full((3, 2), 50), np.full((3, 2), 20), episodes=["a", "b", "c"]), []
    spy = sw.Auto(), lambda past: seen.append(past.episodes) or sw.Lipschitz(1)
    backtest_of(history, {"none": spy}, None, 1, 0)
    assert seen == [("b", "c"), ("a", "c"), ("a", "b")]
