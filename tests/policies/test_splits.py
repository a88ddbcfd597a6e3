import numpy as np
import pytest
import twins
from helpers import seeds
from hypothesis import given
from scipy import stats
from scipy.special import softmax

import slopewise as sw
from slopewise.inference.belief import infer
from slopewise.inference.likelihood import likelihood_of_independent
from slopewise.inference.prior import uninformed_priors
from slopewise.model.arms import BERNOULLI, GAUSSIAN
from slopewise.model.evidence import structure_of
from slopewise.model.transfer import NOTHING, Mixture
from slopewise.policies.guard import neglected_arm
from slopewise.policies.player import Player
from slopewise.policies.splits.matching import NARROWING, match_chances
from slopewise.policies.splits.owed import owed_by_checks, owed_by_guard
from slopewise.policies.splits.sharing import Sharing
from slopewise.policies.tally import summarise


def sharing_of(runs, arms, size, most=None, pending=0.0):
    least = np.zeros((runs, arms), np.int64)
    most = least + (size if most is None else most)
    return Sharing(np.full(runs, size), least, most, least + pending, np.arange(runs, dtype=np.uint64))


def counts_of(trials, totals, runs=1):
    return likelihood_of_independent(np.array([[trials, totals, np.zeros(len(trials))]] * runs, float))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_batch_goes_by_each_arms_chance_under_the_narrowed_posterior(sign):
    rng = np.random.default_rng(0)
    gains = sign * np.array([1, 1.05, 0.95, 1])
    centres = np.array([[2.4, 2, 2, 1.6], [1.6, 2, 2, 2.4]])
    prior = Mixture(np.log([0.6, 0.4]), centres, rng.normal(0, 0.3, (2, 4, 2)), np.full((2, 4), 0.1))
    trials = np.array([6.0, 12, 4, 9])
    averages = np.array([2, 1.9, 2.1, 2.05])
    scores = []
    chances = []
    for centre, factors, nuggets in zip(*prior[1:], strict=True):
        before = factors @ factors.T + np.diag(nuggets)
        mean, covariance = twins.dense_posterior(centre, before, averages, np.diag(1 / trials))
        draws = gains * rng.multivariate_normal(mean, covariance / NARROWING**2, 50_000)
        chances.append(np.bincount(draws.argmax(axis=1), minlength=4) / len(draws))
        scores.append(stats.multivariate_normal(centre, before + np.diag(1 / trials)).logpdf(averages))

    priors = Mixture(*(np.array([field] * 40) for field in prior))
    belief = infer(GAUSSIAN, priors, counts_of(trials, trials * averages, 40), np.ones(40))
    sharing = sharing_of(40, 4, 4000)
    match_chances(belief, belief, np.tile(gains, (40, 1)), None, None, sharing, np.ones(40, bool))
    assert sharing.trials.mean(axis=0) / 4000 == pytest.approx(softmax(prior.log_weights + scores) @ chances, abs=0.01)


@given(seeds)
def test_any_weights_fill_a_split_exactly_and_within_the_caps(seed):
    rng = np.random.default_rng(seed)
    size = int(10 ** rng.uniform(0, 15.9))
    most = (size * rng.dirichlet(np.ones(5), 8) * rng.uniform(1, 2)).astype(np.int64) + 2
    weights = rng.random((8, 5)) * (rng.random((8, 5)) < 0.6)
    sharing = sharing_of(8, 5, size, most)
    sharing.fill(np.ones(8, bool), lambda has_room: weights, 0)
    assert (sharing.trials.sum(axis=1) == size).all()
    assert ((sharing.trials >= 0) & (sharing.trials <= most)).all()


def test_rounding_gives_each_arm_its_share_on_average():
    sharing = sharing_of(4000, 3, 2)
    sharing.fill(np.ones(4000, bool), lambda has_room: np.array([0.05, 0.25, 0.7]), 0)
    assert sharing.trials.mean(axis=0) == pytest.approx([0.1, 0.5, 1.4], abs=0.02)


def test_an_even_split_brings_the_least_tried_level_and_passes_over_arms_that_cannot_pay():
    sharing = sharing_of(1, 4, 100)
    sharing.fill_evenly(np.ones(1, bool), np.array([[0.0, 20, 500, 0]]), np.array([[1.0, 2, 1, 0]]), 0)
    assert sharing.trials.tolist() == [[60, 40, 0, 0]]


@given(seeds)
def test_the_guard_is_owed_what_single_choices_would_give_it(seed):
    rng = np.random.default_rng(seed)
    arms = sw.Arms(range(4), payoff=rng.uniform(1, 2, 4))
    trials = np.append(10 ** rng.uniform(3.7, 6), rng.integers(1, 30, 3)).round()
    totals = rng.binomial(trials.astype(int), rng.uniform(0.05, 0.7, 4))
    belief = infer(BERNOULLI, uninformed_priors([arms]), counts_of(trials, totals), np.ones(1))
    owed = owed_by_guard(belief, arms.payoff[None], sharing_of(1, 4, 10**6), False)

    tally = Player(arms, sw.Thompson(), NOTHING, 0, np.array([trials, totals, 0 * trials])).tally
    summarise(tally)
    tally.pulls[:] += np.maximum(owed[0] - 20, 0)  # a head start, which would show if it were too long
    while (arm := neglected_arm(structure_of(arms, None), tally, 1.0)) >= 0:
        tally.pulls[arm] += 1
    assert owed[0] == pytest.approx(tally.pulls - trials, abs=1)


def test_a_batch_checks_the_arms_that_are_short_of_their_bars_and_have_nothing_on_its_way():
    rng = np.random.default_rng(0)
    checked = 0
    for _ in range(100):
        payoff = rng.uniform(1, 1.5, 5)
        means = rng.uniform(0.05, 0.5, 5)
        # A prior that is sure of itself, so that the means stay what they are.
        centres = np.arcsin(np.sqrt(means))[None, None]
        prior = Mixture(np.zeros((1, 1)), centres, np.zeros((1, 1, 5, 1)), np.full((1, 1, 5), 1e-12))
        trials = rng.integers(1, 14, 5)
        totals = rng.binomial(trials, means)
        pending = rng.integers(0, 2, 5)
        chances = rng.uniform(0, 0.02, 5)
        horizon = 10 ** rng.uniform(2.5, 4)
        sharing = sharing_of(1, 5, 3000, pending=pending)
        belief = infer(BERNOULLI, prior, counts_of(trials, totals), np.ones(1))
        owed = owed_by_checks(belief, payoff[None], sharing, chances[None], np.array([horizon]))

        ahead = horizon - 1 - trials.sum() - pending.sum()
        luck = sharing.checking_luck[0]
        short = twins.shortfalls_of_checks(means, payoff, chances, ahead, luck, trials, totals / trials, pending)
        assert owed[0].tolist() == (3 * ((short > 0) & (pending == 0))).tolist()
        checked += owed.any()
    assert 10 < checked < 90
