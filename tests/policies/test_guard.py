import numpy as np
import pytest
from helpers import player_with

import slopewise as sw
from slopewise.policies.picks import GUARD


def misleading():
    arms, trials = sw.Arms([0, 0.995, 0.996, 0.997], names=range(4), scale="none"), np.full((30, 4), 2000)
    return sw.History(arms, trials, np.random.default_rng(0).binomial(trials, [0.1, 0.0005, 0.0005, 0.0005]))


def test_an_arm_noisier_than_the_leader_is_not_lost():
    for seed in range(5):
        bandit, rng = sw.Bandit(sw.Arms([0, 1], family="gaussian"), seed=seed), np.random.default_rng(seed)
        bandit.record(1, -3)
        for noise in rng.normal(size=20_000).tolist():
            arm = bandit.choose()
            bandit.record(arm, 2 + 3 * noise if arm else 1 + noise / 10)
        assert bandit.best() == 1


@pytest.mark.parametrize("transfer", ["auto", "prior", "pairwise", "denoised", "quantile", sw.Lipschitz(0)])
def test_the_guard_finds_what_history_hid(transfer):
    history, means = misleading(), [0.1, 0.0005, 0.2005, 0.0005]
    result = sw.simulate(history.arms, means, 50_000, history=history, transfer=transfer, runs=50, seed=0)
    assert (result.trials[:, 2] < 25_000).sum() <= 1


@pytest.mark.parametrize("policy", ["auto", "imed", "light"])
def test_a_wrong_trend_is_no_trap(policy):
    arms = sw.Arms(range(4), trend="decreasing")
    result = sw.simulate(arms, [0.4, 0.2, 0.1, 0.6], 100_000, policy=policy, runs=20, seed=0)
    assert result.trials[:, 3].min() > 70_000


@pytest.mark.parametrize(("leader", "rival", "guarded"), [(3000, 0, False), (20_000, 10, True), (20_000, 60, False)])
def test_guard(leader, rival, guarded):
    """At 20,000 pulls the floor is 4.0 nats, and each failure of the rival gives 0.105."""
    arm, _, reason = player_with(
        sw.Arms([0, 1]), sw.IMED(), sw.Lipschitz(0), [leader, rival], [leader / 10, 0]
    ).decide()
    assert (reason == GUARD) == guarded
    assert arm == 1 or not guarded
