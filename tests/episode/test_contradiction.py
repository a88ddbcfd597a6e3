import warnings

import numpy as np
import pytest
from helpers import play

import slopewise as sw


def misleading():
    arms, trials = sw.Arms([0, 0.995, 0.996, 0.997], names=range(4), scale="none"), np.full((30, 4), 2000)
    return sw.History(arms, trials, np.random.default_rng(0).binomial(trials, [0.1, 0.0005, 0.0005, 0.0005]))


@pytest.mark.parametrize("transfer", ["auto", sw.Lipschitz(0.1)])
def test_a_contradiction_warns_once(transfer):
    history = misleading()
    bandit = sw.Bandit(history.arms, history=history, transfer=transfer, seed=0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        play(bandit, [0.1, 0.0005, 0.0005, 0.0005], 20_000)
        assert not caught
        bandit.next_episode()
        play(bandit, [0.1, 0.0005, 0.3, 0.0005], 50_000)
    assert [warning.category for warning in caught] == [sw.TransferWarning]
    assert bandit.explain().warning


@pytest.mark.parametrize("policy", ["auto", "imed"])
def test_a_trend_that_the_counts_break_is_warned_about(policy):
    bandit = sw.Bandit(sw.Arms([1, 2, 3], trend="decreasing"), policy=policy)
    bandit.record(1, 100, trials=1000)
    bandit.record(3, 110, trials=1000)
    assert bandit.explain().warning is None
    bandit.record(3, 900, trials=1000)
    with pytest.warns(sw.TransferWarning, match="arm 3 lies above that of arm 1, against the stated decreasing trend"):
        bandit.choose()
