"""Drawing curves of means from a posterior, with the errors that periods leave in the counts.

Those errors join the prior's factors while the counts are read, and are taken off each draw again.
"""

import math
from typing import NamedTuple

import numpy as np

from slopewise.beliefs.posterior import Posterior, empty_posterior, nugget_of
from slopewise.compiled.jit import kernel, vector_call
from slopewise.compiled.linalg import cholesky, dot
from slopewise.compiled.types import Floats, Ints
from slopewise.model.arms import GAUSSIAN, Arms
from slopewise.model.families import from_latent, latent_noise, link_information
from slopewise.model.transfer import Mixture

# The share of the periods' spread by which an episode's average period may differ from those of the past.
# More keeps a run of odd days from bending the curve's shape; less lets the level say more of the shape.
LEVEL = 0.8


class Sampler(NamedTuple):
    posterior: Posterior
    errors: int  # how many of the last factors are errors; the one before them is the level of the periods
    roots: Floats  # (parts, rank, rank) of the covariance of the factors' weights
    means: Floats  # (parts, rank) of those weights
    weights: Floats  # (rank,) those of the draw under way


def empty_sampler(arms: Arms, prior: Mixture, errors: int) -> Sampler:
    parts, count, rank = prior.factors.shape
    if errors:
        factors = np.concatenate([prior.factors, np.zeros((parts, count, 1 + errors))], axis=2)
        prior = prior._replace(factors=factors)
        rank += 1 + errors
    posterior = empty_posterior(arms, prior, errors and 1 + errors)
    return Sampler(posterior, errors, *map(np.zeros, [(parts, rank, rank), (parts, rank), rank]))


@kernel
def latent_per_link(family: int, trials: float, total: float, variance: float) -> float:
    """How far the latent scale moves with the link scale, where these counts put the mean."""
    mean = (total + 0.5) / (trials + 1)
    return (
        1.0 if family == GAUSSIAN else math.sqrt(latent_noise(family, variance) * link_information(family, mean, 1.0))
    )


@kernel
def couple(sampler: Sampler, trials: Floats, totals: Floats, loadings: Floats, spread: float) -> None:
    """Write in the factors that stand for periods. The posterior has to be rebuilt after."""
    prior, family = sampler.posterior.prior, sampler.posterior.family
    parts, arms, rank = prior.factors.shape
    for part in range(parts):
        for arm in range(arms):
            usual = from_latent(family, prior.centres[part, arm])
            prior.factors[part, arm, rank - sampler.errors - 1] = (
                LEVEL * spread * latent_per_link(family, 1e6, 1e6 * usual, 1.0)
            )
            scale = latent_per_link(family, trials[arm], totals[arm], 1.0)
            for k in range(sampler.errors):
                prior.factors[part, arm, rank - sampler.errors + k] = scale * loadings[arm, k]


@kernel
def factorise(sampler: Sampler) -> None:
    """Make ready to draw from the posterior as it stands."""
    posterior, prior, scores = sampler.posterior, sampler.posterior.prior, sampler.weights
    parts, arms, rank = prior.factors.shape
    for part in range(parts):
        for k in range(rank):
            scores[k] = 0.0
            for arm in range(arms):
                apart = posterior.readings[part, arm] - prior.centres[part, arm]
                scores[k] += posterior.precisions[part, arm] * apart * prior.factors[part, arm, k]
        for k in range(rank):
            sampler.means[part, k] = dot(posterior.covariance[part, k], scores)
            for other in range(rank):
                sampler.roots[part, k, other] = posterior.covariance[part, k, other]
        cholesky(sampler.roots[part], rank)


@vector_call
def draw_latents(sampler: Sampler, part: int, normals: Floats, latents: Floats) -> None:
    """The latent curve that `(rank + K,)` standard normals stand for, under one part."""
    posterior, prior, weights = sampler.posterior, sampler.posterior.prior, sampler.weights
    rank, first_error = len(weights), len(weights) - sampler.errors
    for k in range(rank):
        weights[k] = sampler.means[part, k] + dot(sampler.roots[part, k], normals)
    for arm in range(len(latents)):
        nugget, factors = nugget_of(posterior, part, arm), prior.factors[part, arm]
        shared, own = prior.centres[part, arm] + dot(weights, factors), nugget * posterior.precisions[part, arm]
        latents[arm] = shared + own * (posterior.readings[part, arm] - shared)
        latents[arm] += normals[rank + arm] * math.sqrt(nugget * abs(1 - own))
        for k in range(first_error, rank):
            latents[arm] -= weights[k] * factors[k]


@kernel
def draw_means(sampler: Sampler, parts: Ints, normals: Floats, means: Floats) -> None:
    """A row of `means` for each row of `normals`, under the part that `parts` gives it."""
    for row in range(len(parts)):
        draw_latents(sampler, parts[row], normals[row], means[row])
        for arm in range(means.shape[1]):
            means[row, arm] = from_latent(sampler.posterior.family, means[row, arm])
