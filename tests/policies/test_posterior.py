import numpy as np
import pytest
import twins
from helpers import seeds
from hypothesis import given
from scipy import stats

import slopewise as sw
from slopewise.inference.prior import broad_priors, joined
from slopewise.model.counts import add_outcomes
from slopewise.model.transfer import Jumps, Mixture, Typical
from slopewise.policies.auto import MOST_VARIANCE_RATIO, OPTIMISM, STAKE
from slopewise.policies.player import Player
from slopewise.policies.posterior import COVERED, empty_posterior, marginal, refresh


def two_parts(arms, *centres_and_scales):
    mixture = joined([broad_priors([arms], *units) for units in centres_and_scales], [0.9, 0.1])
    return Mixture(*(field[0] for field in mixture))


@given(seeds)
def test_posterior_weights_and_choice_are_the_textbook_ones(seed):
    """For Gaussian rewards nothing is approximated, so all of it can be held to dense formulas."""
    rng, count = np.random.default_rng(seed), 7
    arms = sw.Arms(rng.random(count), family="gaussian", variance=0.5)
    prior = two_parts(arms, (0.3, 0.7), (0, 3))
    # No arm is thought able to jump, so that none is checked.
    player = Player(
        arms, sw.Auto(), sw.Transfer("test", learned=(prior, Jumps(np.full(count, -1.0)), Typical(5000))), 0
    )
    for arm in rng.integers(count - 1, size=12):
        add_outcomes(player.counts, arm, float(trials := rng.integers(1, 30)), trials * rng.normal(0.3, 0.3), 0.0)
        chosen = player.decide()[0]
    trials, tried = player.tally.trials, player.tally.trials > 0
    readings, scores, beliefs = player.tally.totals / np.maximum(trials, 1), [], []
    for part in range(2):
        covariance = prior.factors[part] @ prior.factors[part].T + np.diag(prior.nuggets[part])
        beliefs.append(twins.gaussian_posterior(prior.centres[part], covariance, readings, trials / 0.5))
        found = [marginal(player.routine.own.posterior, part, arm) for arm in range(count)]
        assert np.transpose(found) == pytest.approx(np.array(beliefs[-1]), abs=1e-8)
        seen = covariance[np.ix_(tried, tried)] + np.diag(0.5 / trials[tried])
        scores.append(
            prior.log_weights[part]
            + stats.multivariate_normal(prior.centres[part][tried], seen).logpdf(readings[tried])
        )
    assert np.diff(player.routine.own.posterior.log_weights) == pytest.approx(np.diff(scores), abs=1e-7)
    odds, bounds = max(scores) - np.array(scores), []
    for (means, variances), against in zip(beliefs, odds, strict=True):
        widths = OPTIMISM * (
            np.log1p(STAKE * (5000 - trials.sum() - 1) * np.minimum(variances / 0.5, MOST_VARIANCE_RATIO)) - against
        )
        bounds.append(np.where(widths >= 0, means + np.sqrt(np.abs(widths) * variances), -np.inf))
    assert chosen in twins.best_of(np.max(bounds, axis=0))


@pytest.mark.parametrize(
    ("average", "trials", "stretched"), [(9.0, 50, True), (-9.0, 1, True), (0.5, 50, False), (2.0, 1, False)]
)
def test_a_stretched_broad_part_is_the_textbook_one_with_wider_variances(average, trials, stretched):
    arms, counts = sw.Arms(range(4), family="gaussian", variance=1), np.array([0.0, trials, 3, 0])
    prior = two_parts(arms, (0, 0.1), (0, 1))
    posterior, readings = empty_posterior(arms, prior), np.array([0, average, 0.1, 0])
    for seen in (counts * [0, 0, 1, 0], counts):
        refresh(posterior, seen, seen * readings, np.zeros(4), 1.0)
    for part in range(2):
        covariance = prior.factors[part] @ prior.factors[part].T + np.diag(prior.nuggets[part])
        covariance *= (average / COVERED) ** 2 / covariance[1, 1] if stretched and part else 1
        expected = twins.gaussian_posterior(prior.centres[part], covariance, readings, counts)
        assert np.transpose([marginal(posterior, part, arm) for arm in range(4)]) == pytest.approx(np.array(expected))
