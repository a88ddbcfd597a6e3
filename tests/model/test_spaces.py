"""Episodes with arms of their own, and one belief behind every answer."""

import numpy as np
import pytest
from helpers import sampled

import slopewise as sw
from slopewise.model.transfer import Mixture
from slopewise.transfer.placing import placed

LINE = sw.Space({"x": sw.Axis(0, 1)})


def hill(x):
    return 0.1 + 0.6 * np.exp(-(((np.asarray(x) - 0.7) / 0.2) ** 2))


def ladders(episodes=40, seed=0):
    rng = np.random.default_rng(seed)
    parts = [sampled(LINE.arms(x := np.sort(rng.random(4))), [hill(x)], 200, k) for k in range(episodes)]
    return sum(parts[1:], parts[0])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: sw.Axis(1, 1), "low to high"),
        (lambda: sw.Axis(0, 1, scale="log"), "above 0"),
        (lambda: sw.Axis(0.5, 3, integer=True), "whole number"),
        (lambda: sw.Space({"x": "abc"}), "list of values"),
        (lambda: sw.Space({"x": [1, 1]}), "two"),
        (lambda: LINE.arms([0.5, 1.5]), "1.5 is not on the axis 'x'"),
        (lambda: LINE.arms(names=["a"]), "points on its axes"),
        (lambda: sw.Space().arms([1]), "only `names`"),
        (lambda: sw.Space({"n": sw.Axis(1, 9, integer=True), "c": ["a", "b"]}).arms([(2, "z")]), "'z' is not on"),
        (lambda: sw.Space({"n": sw.Axis(1, 9, integer=True)}).arms([2.5]), "whole numbers from 1 to 9"),
        (lambda: sw.Bandit(sw.Space()), "without axes"),
        (lambda: sw.Bandit(LINE).record(2, 1), "not on the axis"),
        (lambda: sw.Bandit(LINE).next_episode(arms=sw.Arms([1], family="poisson")), "family 'poisson'"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(sw.InputError, match=cause):
        call()


@pytest.mark.parametrize("history", [None, ladders()])
def test_an_untried_arm_moves_no_other_arms_estimate(history):
    estimates = []
    for points in ([0.2, 0.5], [0.2, 0.5, 0.51, 0.9]):
        bandit = sw.Bandit(LINE.arms(points), history=history)
        bandit.record(0.2, 4, trials=10)
        estimates.append([row.estimate for row in bandit.explain().arms[:2]])
    assert estimates[0] == pytest.approx(estimates[1], abs=1e-9)


def test_a_prior_is_one_covariance_wherever_it_is_asked():
    transfer, points = sw.learn(ladders()), np.linspace(0, 1, 50)
    whole, part = (placed(transfer, LINE.arms(own)).part(Mixture) for own in (points, points[::20]))
    for ours, theirs in zip(part.factors, whole.factors[:, ::20], strict=True):
        assert ours @ ours.T == pytest.approx(theirs @ theirs.T)
    assert np.sin(whole.centres[0, 3:-3]) ** 2 == pytest.approx(hill(points[3:-3]), abs=0.06)


def test_names_that_never_recur_teach_the_level():
    space, rng = sw.Space(), np.random.default_rng(0)
    parts = [sampled(space.arms(names=[f"{k}a", f"{k}b"]), rng.uniform(0.01, 0.03, (1, 2)), 2000, k) for k in range(60)]
    row = sw.Bandit(space.arms(names=["x", "y", "z"]), history=sum(parts[1:], parts[0])).explain().arms[0]
    assert 0.002 < row.low < 0.015 < row.estimate < 0.025 < row.high < 0.06


@pytest.mark.parametrize("method", ["quantile", "max", "denoised"])
def test_the_papers_method_takes_episodes_with_other_points(method):
    assert 1.5 < sw.learn(ladders(), method).lipschitz < 60
    bandit = sw.Bandit(LINE.arms([0.1, 0.7]), policy=sw.DEL(settle=True), transfer=method, history=ladders(), seed=0)
    bandit.next_episode(arms=LINE.arms([0.33, 0.66, 0.99]))
    for draw in np.random.default_rng(0).random(500):
        bandit.record(x := bandit.choose(), draw < hill(x))
    assert bandit.best() == 0.66


def test_a_whole_range_is_searched_and_resumes(tmp_path):
    bandit, draws = sw.Bandit(LINE, seed=0), np.random.default_rng(0).random(6000)
    bandit.record(0.123456, 0)
    for draw in draws:
        bandit.record(x := bandit.choose(), draw < hill(x))
    assert abs(bandit.best() - 0.7) < 0.06
    assert len(bandit.arms) > 34
    bandit.next_episode()
    bandit.record(0.654321, 1, episode=0)
    bandit.save(tmp_path / "b.npz")
    copy = sw.Bandit.load(tmp_path / "b.npz")
    assert [copy.choose() for _ in range(20)] == [bandit.choose() for _ in range(20)]
    assert {0.123456, 0.654321} <= set(copy.history.arms_of(0).names)


def test_several_axes_give_points_of_the_space():
    space = sw.Space({"rate": sw.Axis(1e-4, 1, scale="log"), "depth": sw.Axis(1, 6, integer=True), "kind": ["a", "b"]})
    rate, depth, kind = sw.Bandit(space, seed=0).choose()
    assert (1e-4 <= rate <= 1, type(depth), kind in "ab") == (True, int, True)


@pytest.mark.parametrize("policy", ["auto", "imed", "del", "klucb", "thompson"])
@pytest.mark.parametrize(
    ("family", "means", "best"), [("bernoulli", [0.9, 0.2, 0.4], 2), ("gaussian", [-3, 1, 1.5], 0)]
)
def test_a_negative_payoff_is_a_loss(policy, family, means, best):
    arms = sw.Arms([0, 1, 2], payoff=[-1, 1, 1], family=family)
    assert sw.simulate(arms, means, 20_000, policy=policy, runs=3, seed=0).trials[:, best].min() > 17_000


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_every_policy_has_the_same_belief(family):
    arms, told = sw.Arms([1, 2, 3], family=family), []
    for policy in ("auto", "thompson", "del", *["light"] * (family == "bernoulli")):
        bandit = sw.Bandit(arms, policy=policy, history=sampled(arms, [[0.1, 0.2, 0.15]] * 20, 300), seed=0)
        bandit.record(1, 30, trials=200), bandit.record(2, 45, trials=200)
        told.append(
            [(row.estimate, row.low, row.chance_best) for row in bandit.explain().arms] + [bandit.explain().outcome]
        )
    assert all(own == told[0] for own in told)


@pytest.mark.parametrize("pace", [{"batch": 100}, {"batch": 100, "delay": 2, "swing": 0.3}, {"delay": 20}])
def test_the_simulator_plays_batches_and_late_outcomes(pace):
    result = sw.simulate(sw.Arms([0, 1]), [0.1, 0.6], 1000, runs=2, seed=0, **pace)
    assert result.trials.sum(axis=1).tolist() == [1000, 1000]
    assert result.regret == pytest.approx(0.5 * result.trials[:, 0])
    # Until the first outcomes are in, trials are spread evenly.
    assert 0.2 * pace.get("batch", 1) * (1 + pace.get("delay", 0)) <= result.regret.min() <= result.regret.max() < 150
