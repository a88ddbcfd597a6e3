"""The reward families, each fixed by its mean. Kernels take a family as its position in FAMILIES.

Each family also has a *latent* scale on which one trial's noise does not depend on the mean:
arcsin √p, the mean itself, √mean and log mean. Learned priors are Gaussian there.

A function of `Reals` serves both the kernels, on floats, and NumPy, on arrays.
"""

import math

import numpy as np
from scipy.special import kl_div

from slopewise.compiled.jit import inner, kernel
from slopewise.compiled.rng import normal_from, uniform_at
from slopewise.compiled.types import Floats, Reals
from slopewise.model.arms import BERNOULLI, EXPONENTIAL, GAUSSIAN, POISSON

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
    if mean > TINY:
        result = mean * _excess(other / mean, step / mean)
    else:
        result = other
    if family == BERNOULLI:
        rest = 1 - mean
        if rest > 0:
            result += rest * _excess((1 - other) / rest, -step / rest)
        else:
            result += 1 - other
    return result


@inner
def _excess(ratio: float, change: float) -> float:
    """change − log(ratio), where ratio = 1 + change."""
    if abs(change) < 1e-3:
        return change * change * (1 / 2 - change * (1 / 3 - change * (1 / 4 - change / 5)))
    return change - math.log(ratio)


def divergences(family: int, means: Reals, others: Reals, variance: Reals) -> Floats:
    """Return `divergence` for arrays."""
    if family == GAUSSIAN:
        return np.asarray((others - means) ** 2 / (2 * variance))
    if family == BERNOULLI:
        return np.asarray(kl_div(means, others) + kl_div(1 - means, 1 - others))
    if family == POISSON:
        return np.asarray(kl_div(means, others))
    ratio = np.maximum(means, TINY) / np.maximum(others, TINY)
    return np.where(others > 0, ratio - 1 - np.log(np.maximum(ratio, TINY)), math.inf)


@inner
def reward_variance(family: int, mean: Reals, variance: Reals) -> Reals:
    """Return the variance of one trial. `variance` is that of a Gaussian reward."""
    if family == BERNOULLI:
        return mean * (1 - mean)
    if family == GAUSSIAN:
        return variance
    if family == POISSON:
        return mean
    return mean * mean


@inner
def to_latent(family: int, mean: Reals) -> Reals:
    if family == BERNOULLI:
        return np.arcsin(np.sqrt(np.minimum(np.maximum(mean, 0.0), 1.0)))
    if family == GAUSSIAN:
        return mean
    if family == POISSON:
        return np.sqrt(np.maximum(mean, 0.0))
    return np.log(np.maximum(mean, TINY))


@inner
def from_latent(family: int, latent: Reals) -> Reals:
    if family == BERNOULLI:
        return np.sin(clip_latent(family, latent)) ** 2
    if family == GAUSSIAN:
        return latent
    if family == POISSON:
        return clip_latent(family, latent) ** 2
    return np.exp(np.minimum(latent, 700.0))


@inner
def clip_latent(family: int, latent: Reals) -> Reals:
    """Return the nearest latent value that stands for a mean of this family."""
    if family == BERNOULLI:
        return np.minimum(np.maximum(latent, 0.0), math.pi / 2)
    if family == POISSON:
        return np.maximum(latent, 0.0)
    return latent


@inner
def latent_noise(family: int, variance: Reals) -> Reals:
    """Return the variance of one trial on the latent scale."""
    if family == GAUSSIAN:
        return variance
    if family == EXPONENTIAL:
        return 1.0
    return 0.25


@inner
def observe(family: int, centre: Reals, prior_trials: Reals, trials: Reals, total: Reals) -> Reals:
    """Return how far counts move a latent belief that sits at `centre` and is as sure as `prior_trials`.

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


def surprises(
    family: int, means: Floats, prior_trials: Floats, trials: Floats, totals: Floats, variance: Reals
) -> Floats:
    """Return `surprise` for arrays."""
    pooled = (prior_trials * means + totals) / (prior_trials + trials)
    averages = np.where(trials > 0, totals / np.maximum(trials, TINY), pooled)
    misfit = trials * divergences(family, averages, pooled, variance)
    misfit += prior_trials * divergences(family, means, pooled, variance)
    return np.asarray(np.minimum(misfit, 1e12) + np.log1p(trials / prior_trials) / 2)


@kernel
def draw(family: int, mean: float, variance: float, stream: np.uint64, place: int) -> float:
    """The reward of pull number `place` of an arm whose random stream is `stream`."""
    u = uniform_at(stream, place)
    if family == BERNOULLI:
        return 1.0 if u < mean else 0.0
    if family == GAUSSIAN:
        return mean + math.sqrt(variance) * normal_from(u, uniform_at(~stream, place))
    if family == POISSON:
        return _poisson(mean, u)
    return -mean * math.log(u)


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
