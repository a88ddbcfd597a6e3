"""The reward families, each fixed by its mean. Kernels take a family as its position in FAMILIES.

Each family also has a *latent* scale on which one trial's noise does not depend on the mean:
arcsin √p, the mean itself, √mean and log mean. Learned priors are Gaussian there.
"""

import math
from typing import cast

import numpy as np

from slopewise.compiled.jit import inner, kernel
from slopewise.compiled.rng import normal_from, uniform_at
from slopewise.compiled.types import Floats
from slopewise.model.arms import BERNOULLI, EXPONENTIAL, FAMILIES, GAUSSIAN, POISSON

TINY = 1e-300


@kernel
def divergence(family: int, mean: float, other: float, variance: float) -> float:
    """KL(mean ‖ other) of one trial; infinite where `other` cannot be a mean or cannot give `mean`."""
    if mean == other:
        return 0.0
    step = other - mean
    if family == GAUSSIAN:
        return step * step / (2 * variance)
    if other <= 0 or (family == BERNOULLI and other >= 1):
        return math.inf
    if family == EXPONENTIAL:
        return _excess(max(mean, TINY) / other, -step / other)
    # Sums of terms that are each positive, so a near tie keeps its digits.
    result = mean * _excess(other / mean, step / mean) if mean > TINY else other
    if family == BERNOULLI:
        rest = 1 - mean
        result += rest * _excess((1 - other) / rest, -step / rest) if rest > 0 else 1 - other
    return result


@inner
def _excess(ratio: float, change: float) -> float:
    """change − log(ratio), where ratio = 1 + change."""
    if abs(change) < 1e-3:
        return change * change * (1 / 2 - change * (1 / 3 - change * (1 / 4 - change / 5)))
    return change - math.log(ratio)


@inner
def reward_variance(family: int, mean: float, variance: float) -> float:
    if family == BERNOULLI:
        return mean * (1 - mean)
    if family == GAUSSIAN:
        return variance
    return mean if family == POISSON else mean * mean


@inner
def to_latent(family: int, mean: float) -> float:
    if family == BERNOULLI:
        return math.asin(math.sqrt(min(max(mean, 0.0), 1.0)))
    if family == GAUSSIAN:
        return mean
    return math.sqrt(max(mean, 0.0)) if family == POISSON else math.log(max(mean, TINY))


@inner
def from_latent(family: int, latent: float) -> float:
    if family == BERNOULLI:
        return math.sin(clip_latent(family, latent)) ** 2
    if family == GAUSSIAN:
        return latent
    return max(latent, 0.0) ** 2 if family == POISSON else math.exp(min(latent, 700.0))


@inner
def clip_latent(family: int, latent: float) -> float:
    if family == BERNOULLI:
        return min(max(latent, 0.0), math.pi / 2)
    return max(latent, 0.0) if family == POISSON else latent


@inner
def latent_noise(family: int, variance: float) -> float:
    """The variance of one trial on the latent scale."""
    if family == GAUSSIAN:
        return variance
    return 1.0 if family == EXPONENTIAL else 0.25


@inner
def observe(family: int, centre: float, prior_trials: float, trials: float, total: float) -> float:
    """How far counts move a latent belief that sits at `centre` and is as sure as `prior_trials`.

    The belief is treated as conjugate, which stays right for one trial and for means near 0 or 1,
    where transforming the raw average does not.
    """
    mean = from_latent(family, centre)
    return to_latent(family, (prior_trials * mean + total) / (prior_trials + trials)) - centre


@inner
def surprise(family: int, mean: float, prior_trials: float, trials: float, total: float, variance: float) -> float:
    """Minus the log chance of counts under a belief in `mean` that is as sure as `prior_trials`.

    This is Laplace's approximation, less terms that do not depend on the belief.
    """
    if trials <= 0:
        return 0.0
    pooled = (prior_trials * mean + total) / (prior_trials + trials)
    misfit = trials * divergence(family, total / trials, pooled, variance)
    return (
        min(misfit + prior_trials * divergence(family, mean, pooled, variance), 1e12)
        + math.log1p(trials / prior_trials) / 2
    )


@kernel
def draw(family: int, mean: float, variance: float, stream: np.uint64, place: int) -> float:
    """The reward of pull number `place` of an arm whose random stream is `stream`."""
    u = uniform_at(stream, place)
    if family == BERNOULLI:
        return 1.0 if u < mean else 0.0
    if family == GAUSSIAN:
        return mean + math.sqrt(variance) * normal_from(u, uniform_at(~stream, place))
    return _poisson(mean, u) if family == POISSON else -mean * math.log(u)


@inner
def _poisson(mean: float, u: float) -> float:
    """Inversion, outward from the mode, so that a large mean neither underflows nor takes long."""
    if mean <= 0:
        return 0.0
    low = high = float(math.floor(mean))
    below = above = math.exp(low * math.log(mean) - mean - math.lgamma(low + 1))
    u -= above
    while u > 0 and above > 0:
        if low > 0:
            below *= low / mean
            low -= 1
            u -= below
            if u <= 0:
                return low
        high += 1
        above *= mean / high
        u -= above
    return high


@kernel
def _map_latent(family: int, forward: bool, values: Floats) -> None:
    for i in range(len(values)):
        values[i] = to_latent(family, values[i]) if forward else from_latent(family, values[i])


def latents_of(family: int, means: Floats) -> Floats:
    result = np.array(means, dtype=np.float64, order="C")
    _map_latent(family, True, result.reshape(-1))
    return result


def means_of(family: int, latents: Floats) -> Floats:
    result = np.array(latents, dtype=np.float64, order="C")
    _map_latent(family, False, result.reshape(-1))
    return result


@inner
def to_link(family: int, mean: float) -> float:
    """The scale on which a period's effect adds to every arm alike: the mean itself if Gaussian, and else its log.

    A period thus multiplies chances, until they near 1, where the scale bends so that they cannot pass it.
    """
    if family == GAUSSIAN:
        return mean
    return math.log(mean) - (math.log(max(1 - mean**4, 1e-15)) / 4 if family == BERNOULLI else 0.0)


@inner
def from_link(family: int, link: float) -> float:
    if family == GAUSSIAN:
        return link
    factor = math.exp(min(max(link, -600.0), 8.0 if family == BERNOULLI else 600.0))
    return factor / math.sqrt(math.sqrt(1 + factor**4)) if family == BERNOULLI else factor


@inner
def link_slope(family: int, mean: float) -> float:
    """How fast the mean moves with its link."""
    return 1.0 if family == GAUSSIAN else mean * (1 - mean**4) if family == BERNOULLI else mean


@inner
def link_information(family: int, mean: float, variance: float) -> float:
    """What one trial tells of its link."""
    if family == BERNOULLI:
        return link_slope(family, mean) * (1 + mean) * (1 + mean * mean)
    return 1 / variance if family == GAUSSIAN else 1.0 if family == EXPONENTIAL else mean


def slopes_of(family: str, means: Floats) -> Floats:
    """`link_slope` of each mean."""
    return np.ones_like(means) * link_slope(FAMILIES.index(family), cast(float, means))


def informations_of(family: str, means: Floats, variance: Floats | float) -> Floats:
    """`link_information` of each mean."""
    return np.ones_like(means) * link_information(FAMILIES.index(family), cast(float, means), cast(float, variance))
