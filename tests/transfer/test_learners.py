import math

import numpy as np
import pytest
from helpers import sampled

import slopewise as sw
from slopewise.links.learning import fit_chain
from slopewise.transfer.registry import LEARNERS


def test_quantile_and_max():
    slopes = np.arange(1, 31) / 100
    history = sw.History(sw.Arms([0, 1]), np.full((30, 2), 100), np.column_stack([slopes * 0, slopes * 100]))
    assert sw.learn(history, "quantile", beta=0.1, margin=0.05).lipschitz == pytest.approx(0.28 + 0.05)
    assert sw.learn(history, "max").lipschitz == pytest.approx(0.3)


def test_quantile_says_whether_theorem_3_is_met():
    arms, means = sw.Arms([0, 1]), [[0.2, 0.6]] * 200
    assert "falls short of Theorem 3" in str(sw.learn(sampled(arms, means, 10), "quantile"))
    assert "meets Theorem 3" in str(sw.learn(sampled(arms, means, 100_000), "quantile"))
    assert "β < α" in str(sw.learn(sampled(arms, means, 10), "quantile", alpha=0.1))


def test_denoised_sees_through_noise_and_untried_arms():
    arms, means = sw.scenario("hills", 40, 0)
    truth = np.quantile(np.abs(np.diff(means)).max(axis=1) * 99, 0.9)
    history = sampled(arms, means, np.random.default_rng(0).choice([0, 100], means.shape))
    assert truth / 2 < sw.learn(history, "denoised").lipschitz < truth * 2
    assert sw.learn(history, "quantile").lipschitz > truth * 5


def test_pairwise_finds_groups_without_coordinates():
    arms = sw.Arms(None, names=list("abcdef"))
    means = np.random.default_rng(0).uniform(0.1, 0.9, (40, 2))[:, [0, 1, 0, 1, 0, 1]]
    transfer = sw.learn(sampled(arms, means, 1000), "pairwise")
    points = transfer.embedding(2)
    assert transfer.distances[0, 2] < transfer.distances[0, 1] / 4
    assert math.dist(points[0], points[2]) < math.dist(points[0], points[1]) / 4
    helped, alone = (
        sw.simulate(arms, [0.4, 0.7] * 3, 3000, policy="imed", transfer=t, runs=100, seed=0) for t in (transfer, "none")
    )
    assert helped.regret.mean() < 0.8 * alone.regret.mean()


def test_prior_predicts_untried_arms():
    arms, means = sw.scenario("radio", 61, 0)
    bandit = sw.Bandit(arms, history=sampled(arms, means[1:], 300), transfer="prior")
    for arm in (6, 9):
        bandit.record(arms.names[arm], round(2000 * means[0, arm]), trials=2000)
    assert [row.estimate for row in bandit.explain().arms] == pytest.approx(means[0], abs=0.08)


def test_auto_says_what_it_chose():
    transfer = sw.learn(sampled(*sw.scenario("radio", 40, 0), 200))
    assert transfer.details["chosen"] == "prior"
    assert {"beta", "margin", "rise_beta", "rise_margin"} <= transfer.details.keys()
    assert "held out" in str(transfer)
    assert transfer.lipschitz < math.inf


def test_auto_declines_a_history_that_does_not_help():
    transfer = sw.learn(sampled(sw.Arms(range(10)), np.random.default_rng(0).random((60, 10)), 200))
    assert "no transfer, because" in str(transfer)
    assert (transfer.lipschitz, transfer.rise) == (math.inf, None)


@pytest.mark.parametrize("method", LEARNERS)
@pytest.mark.parametrize("kind", ["none", "empty", "zeros", "ones", "one arm", "one tried", "rare", "huge"])
def test_learners_take_awkward_histories(method, kind):
    count = 1 if kind == "one arm" else 4
    trials = np.full((0 if kind == "none" else 20, count), {"empty": 0, "rare": 5000, "huge": 10**12}.get(kind, 30))
    trials[:, 1:] *= kind != "one tried"
    history = sampled(
        sw.Arms(range(count)), np.full(trials.shape, {"zeros": 0, "ones": 1, "rare": 0.001}.get(kind, 0.4)), trials
    )
    transfer = sw.learn(history, method)
    assert transfer.lipschitz >= 0
    assert sw.simulate(history.arms, np.linspace(0.2, 0.8, count), 100, transfer=transfer, seed=0).trials.sum() == 100


def test_a_long_history_says_that_a_window_was_used():
    assert "latest 213 of 300" in str(sw.learn(sampled(*sw.scenario("hills", 300, 0), 20), "prior"))


@pytest.mark.parametrize("scenario", ["prices", "hills"])
@pytest.mark.parametrize("through", ["learn", "bandit"])
def test_barely_started_episodes_do_not_push_out_finished_ones(scenario, through):
    arms, means = sw.scenario(scenario, 300, seed=0)
    trials = np.zeros((280, len(arms)), int)
    trials[:40], trials[np.arange(40, 280), np.arange(240) % len(arms)] = 3200 // len(arms), 1
    history = sampled(arms, means[:280], trials)
    bandit = sw.Bandit(arms, history=history[:40])
    for row in range(40, 280 if through == "bandit" else 40):
        bandit.record(arms.names[(row - 40) % len(arms)], history.totals[row].sum())
        bandit.next_episode()
    before, after = (
        sum(sw.simulate(arms, row, 3200, transfer=transfer, runs=10, seed=0).regret.sum() for row in means[280:])
        for transfer in (sw.learn(history[:40]), bandit.transfer if through == "bandit" else sw.learn(history))
    )
    assert after < 1.15 * before


def test_chain_recovers_its_slope():
    rng = np.random.default_rng(0)
    first = rng.normal(0.8, 0.15, 2000)
    means = np.sin(np.column_stack([first, 0.2 + 0.6 * first + rng.normal(0, 0.1, 2000)])) ** 2
    chain = fit_chain(sw.Arms([0, 1]), np.full(means.shape, 200.0), rng.binomial(200, means).astype(float))
    assert chain[:, 1] == pytest.approx([0.2, 0.6, 0.01], rel=0.15)


@pytest.mark.parametrize(
    ("method", "options", "cause"),
    [
        ("quantil", {}, "Did you mean 'quantile'"),
        ("quantile", {"bta": 1}, "Did you mean 'beta'"),
        ("quantile", {"beta": 0}, "beta"),
        ("max", {"margin": -1}, "margin"),
    ],
)
def test_bad_options(method, options, cause):
    with pytest.raises(sw.InputError, match=cause):
        sw.learn(sampled(sw.Arms([0, 1]), [[0.5, 0.5]], 5), method, **options)


def test_episodes_that_tried_one_arm_give_no_bounds():
    arms, trials = sw.Arms(range(6)), np.array([500, 0, 0, 0, 0, 0])
    learned = sw.learn(sampled(arms, np.full((20, 6), 0.4), trials))
    assert (learned.lipschitz, learned.rise) == (math.inf, None)


def test_a_prior_that_could_not_be_judged_says_so():
    learned = sw.learn(sampled(sw.Arms(range(6)), np.random.default_rng(0).random((8, 6)), 200))
    assert "too few episodes could be held out" in str(learned)
