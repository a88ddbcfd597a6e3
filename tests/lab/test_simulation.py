import numpy as np
import pytest

import slopewise as sw
from slopewise.bandit.policies import POLICIES


def test_transfer_beats_no_transfer_and_thompson():
    arms, means = sw.scenario("radio", 40, 0)
    ours, alone, thompson = (
        sw.replay(arms, means, 2000, runs=4, seed=0, **options).regret.mean()
        for options in ({}, {"transfer": "none"}, {"policy": "thompson"})
    )
    assert ours < 0.8 * alone
    assert ours < 0.5 * thompson


def test_threads_do_not_change_results():
    arms, means = sw.scenario("steep", 8, 0)
    for play, truth, options in (
        (sw.simulate, means[0], {"policy": "del", "transfer": "online"}),
        (sw.replay, means, {}),
    ):
        one, three = (play(arms, truth, 500, runs=7, seed=1, threads=n, **options) for n in (1, 3))
        assert np.array_equal(one.trials, three.trials)
        assert len(np.unique(one.regret)) > 1


def test_policies_face_the_same_rewards():
    totals = {sw.simulate(sw.Arms([0]), [0.5], 1000, policy=policy, seed=0).totals[0, 0] for policy in POLICIES}
    assert len(totals) == 1


def test_an_episode_inherits_only_from_earlier_ones():
    arms, means = sw.scenario("steep", 5, 0)
    result = sw.replay(arms, means, 500, policy="del", transfer="quantile", seed=0)
    history = sw.History(arms, result.trials[0], result.totals[0])
    assert result.lipschitz[0].tolist() == [sw.learn(history[:m], "quantile").lipschitz for m in range(5)]


@pytest.mark.parametrize("policy", [name for name in POLICIES if name != "light"])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "exponential"])
@pytest.mark.parametrize("goal", ["max", "min"])
def test_families(policy, family, goal):
    means = np.array([1.0, 3, 7, 4]) * np.random.default_rng(0).uniform(0.9, 1.1, (6, 4))
    result = sw.replay(sw.Arms(range(4), family=family, goal=goal), means, 1000, policy=policy, seed=0)
    assert result.trials[0, :, 2 if goal == "max" else 0].mean() > 600


@pytest.mark.parametrize("stated", [False, True])
@pytest.mark.parametrize(("shift", "scale"), [(1e6, 1), (-50, 1e-3), (0, 1e5)])
def test_gaussian_units_do_not_matter(shift, scale, stated):
    means = sw.scenario("steep", 20, 0)[1]

    def regret(shift, scale):
        arms = sw.Arms(range(6), family="gaussian", variance=scale**2 if stated else None)
        return sw.replay(arms, shift + scale * means, 1000, variance=scale**2, runs=12, seed=0).regret.sum() / scale

    assert regret(shift, scale) == pytest.approx(regret(0, 1), rel=0.05)


@pytest.mark.parametrize("means", [[0.001, 0.003], [0.997, 0.999]])
def test_extreme_rates(means):
    assert sw.simulate(sw.Arms([0, 1]), means, 100_000, runs=10, seed=0).trials[:, 1].mean() > 85_000


@pytest.mark.parametrize(
    ("means", "horizon", "cause"), [([0.5], 5, "shape"), ([0.5, 2], 5, r"means\[1\] is 2"), ([0.5, 0.5], 0, "horizon")]
)
def test_bad_input(means, horizon, cause):
    with pytest.raises(sw.InputError, match=cause):
        sw.simulate(sw.Arms([0, 1]), means, horizon)
