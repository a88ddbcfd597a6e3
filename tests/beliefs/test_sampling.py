import numpy as np
import pytest
import twins

import slopewise as sw
from slopewise.beliefs.posterior import refresh
from slopewise.beliefs.sampling import LEVEL, couple, draw_means, empty_sampler, factorise, latent_per_link
from slopewise.model.arms import FAMILIES
from slopewise.model.transfer import Mixture


@pytest.mark.parametrize("errors", [0, 1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_draws_have_the_dense_posteriors_mean_and_covariance(seed, errors):
    """A draw is linear in its normals, so zeros give the mean and unit vectors a root of the covariance."""
    rng, arms = np.random.default_rng(seed), sw.Arms(range(5), family="gaussian", variance=0.5)
    prior = Mixture(
        np.log([0.7, 0.3]), rng.normal(size=(2, 5)), rng.normal(size=(2, 5, 2)), rng.uniform(0.1, 1, (2, 5))
    )
    trials, averages = rng.integers(1, 30, 5).astype(float), rng.normal(size=5)
    sampler, loadings, spread = empty_sampler(arms, prior, errors), rng.normal(0, 0.3, (5, errors)), 0.4 * bool(errors)
    if errors:
        couple(sampler, trials, trials * averages, loadings, spread)
    refresh(sampler.posterior, trials, trials * averages, np.zeros(5), 0.5)
    factorise(sampler)
    normals = np.eye(len(sampler.weights) + 6)[:, 1:].copy()
    for part in range(2):
        draws = np.zeros((len(normals), 5))
        draw_means(sampler, np.full(len(normals), part), normals, draws)
        before = prior.factors[part] @ prior.factors[part].T + np.diag(prior.nuggets[part])
        before = sampler.posterior.stretch[part] * before + (LEVEL * spread) ** 2
        noise, root = np.diag(0.5 / trials) + loadings @ loadings.T, draws[1:] - draws[0]
        mean, covariance = twins.dense_posterior(prior.centres[part], before, averages, noise)
        assert draws[0] == pytest.approx(mean, abs=1e-8)
        assert root.T @ root == pytest.approx(covariance, abs=1e-8)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("link", [-4, -1, 0.5])
def test_latent_per_link_is_the_derivative(family, link):
    latent = {"bernoulli": lambda p: np.arcsin(np.sqrt(p)), "poisson": np.sqrt, "exponential": np.log}.get(
        family, float
    )
    below, mean, above = (twins.link_mean(family, link + step) for step in (-1e-5, 0, 1e-5))
    found = latent_per_link(FAMILIES.index(family), 1e9, 1e9 * mean, 1.0)
    assert found == pytest.approx((latent(above) - latent(below)) / 2e-5, rel=1e-5)
