import numpy as np
import pytest
import twins
from scipy import stats

import slopewise as sw
from slopewise.inference.belief import LEVEL, infer
from slopewise.inference.likelihood import likelihood_of_independent
from slopewise.inference.normals import COARSE, lattice
from slopewise.inference.prior import broad_priors, joined, uninformed_priors
from slopewise.inference.verdict import quantiles
from slopewise.model.arms import BERNOULLI, FAMILIES, GAUSSIAN
from slopewise.model.transfer import Mixture
from slopewise.policies.posterior import empty_posterior, marginal, refresh


def independent(trials, totals):
    return likelihood_of_independent(np.array([[trials, totals, np.zeros(len(trials))]], float))


@pytest.mark.parametrize("errors", [0, 1, 3])
@pytest.mark.parametrize("arms", [5, 40])
def test_for_gaussian_rewards_it_is_the_textbook_posterior(arms, errors):
    rng = np.random.default_rng(arms + errors)
    centres = rng.normal(0, 0.3, (1, 2, arms))
    prior = Mixture(np.log([[0.7, 0.3]]), centres, rng.normal(size=(1, 2, arms, 2)), rng.uniform(1, 2, (1, 2, arms)))
    trials = rng.integers(1, 30, arms)
    averages = rng.normal(0, 0.5, arms)
    loadings = rng.normal(0, 0.3, (arms, errors))
    effect_std = 0.4 if errors else 0.0
    likelihood = independent(trials, trials * averages)
    likelihood = likelihood._replace(loadings=loadings[None], effect_std=np.array([effect_std]))
    belief = infer(GAUSSIAN, prior, likelihood, np.array([0.5]))

    noise = np.diag(0.5 / trials) + loadings @ loadings.T
    scores = []
    for part in range(2):
        factors = prior.factors[0, part]
        before = factors @ factors.T + np.diag(prior.nuggets[0, part]) + (LEVEL * effect_std) ** 2
        mean, covariance = twins.dense_posterior(centres[0, part], before, averages, noise)
        own = np.diag(belief.own_std[0, part] ** 2) if belief.own_std.size else 0
        assert belief.centres[0, part] == pytest.approx(mean, abs=1e-8)
        assert belief.roots[0, part] @ belief.roots[0, part].T + own == pytest.approx(covariance, abs=1e-8)
        scores.append(stats.multivariate_normal(centres[0, part], before + noise).logpdf(averages))
    assert np.diff(belief.log_evidence[0]) == pytest.approx(np.diff(scores), abs=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", range(4))
def test_single_choices_keep_up_nearly_the_same_posterior(family, seed):
    rng = np.random.default_rng(seed)
    arms = sw.Arms(range(8), family=family)
    code = FAMILIES.index(family)
    centre = -1.2 if family == "exponential" else 0.5
    prior = joined([broad_priors([arms], centre, 0.3), broad_priors([arms], centre, 1)], [0.9, 0.1])
    trials = rng.choice([0.0, 3, 20, 400], 8)
    totals = rng.gamma(trials, 0.3) if family == "exponential" else 1.0 * rng.binomial(trials.astype(int), 0.3)
    belief = infer(code, prior, independent(trials, totals), np.array([0.2]))

    posterior = empty_posterior(arms, Mixture(*(field[0] for field in prior)))
    refresh(posterior, trials, totals, np.zeros(8), 0.2)
    for part in range(2):
        centres, variances = np.transpose([marginal(posterior, part, arm) for arm in range(8)])
        assert (np.abs(belief.centres[0, part] - centres) < 0.1 * np.sqrt(variances)).all()
        assert (belief.roots[0, part] ** 2).sum(axis=1) == pytest.approx(variances)
    running = posterior.log_weights - prior.log_weights[0]
    assert np.diff(belief.log_evidence[0]) == pytest.approx(np.diff(running), abs=0.5)


@pytest.mark.parametrize("chance", [0.002, 0.05, 0.97])
def test_many_arms_of_one_trial_each_settle_where_single_choices_do(chance):
    """All readings are taken at once here, which must not overshoot as it would if each were left to itself."""
    arms = sw.Arms(np.linspace(0, 1, 1000))
    totals = (np.arange(1000) * chance % 1 < chance - 1e-9) * 1.0
    prior = uninformed_priors([arms])
    belief = infer(BERNOULLI, prior, independent(np.ones(1000), totals), np.ones(1))
    posterior = empty_posterior(arms, Mixture(*(field[0] for field in prior)))
    refresh(posterior, np.ones(1000), totals, np.zeros(1000), 1.0)
    running = [marginal(posterior, 0, arm)[0] for arm in range(1000)]
    assert np.median(belief.centres) == pytest.approx(np.median(running), abs=0.02)


@pytest.mark.parametrize("dimensions", [2, 6, 16])
def test_the_fixed_normals_give_accurate_tails_in_any_direction(dimensions):
    directions = np.random.default_rng(0).normal(size=(200, dimensions))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    (tail,) = quantiles(directions @ lattice(dimensions)[1][0], 0.025)
    assert np.abs(tail + 1.96).mean() < 0.06
    assert (directions @ lattice(dimensions, 1, COARSE)[1][0]).std(axis=1) == pytest.approx(1, abs=0.1)
