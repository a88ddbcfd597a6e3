"""The link scale, on which a period's effect adds to every arm alike.

The link is the mean itself for Gaussian rewards, and else its log. A period thus multiplies chances, until they
near 1, where the scale bends so that they cannot pass it: for Bernoulli rewards it is log(p) − log(1 − p⁴) / 4.
"""

import numpy as np

from slopewise.compiled.types import Floats, Reals
from slopewise.model.arms import BERNOULLI, EXPONENTIAL, GAUSSIAN

LARGEST_LINK = 300.0  # of either sign; the product of two such factors is still a float
LARGEST_BERNOULLI_FACTOR = 3000.0  # past it a chance would round to 1


def to_link(family: int, means: Floats) -> Floats:
    if family == GAUSSIAN:
        return means
    links = np.log(means)
    if family == BERNOULLI:
        links -= np.log(np.maximum(1 - means**4, 1e-15)) / 4
    return links


def from_link(family: int, links: Floats, effects: Reals = 0.0) -> Floats:
    """Return the means at `links + effects`. The two are kept apart, since their sum may be a far larger array."""
    if family == GAUSSIAN:
        return np.asarray(links + effects)
    factors = _exp(links) * _exp(effects)
    if family != BERNOULLI:
        return factors
    factors = np.minimum(factors, LARGEST_BERNOULLI_FACTOR)
    return np.asarray(factors / np.sqrt(np.sqrt(1 + np.square(np.square(factors)))))


def link_slope(family: int, means: Floats) -> Floats:
    """Return how fast each mean moves with its link."""
    if family == GAUSSIAN:
        return np.ones_like(means)
    if family == BERNOULLI:
        slopes: Floats = means * (1 - np.square(np.square(means)))
        return slopes
    return means


def residual_weight(family: int, means: Floats, variance: Reals) -> Reals:
    """Return what turns a reward's residual into the slope of the log likelihood in the link.

    That is `link_slope` over the reward's variance. `variance` is that of a Gaussian reward.
    """
    if family == GAUSSIAN:
        return 1 / variance
    if family == BERNOULLI:
        return (1 + means) * (1 + means * means)
    if family == EXPONENTIAL:
        return 1 / means
    return 1.0


def link_information(family: int, means: Floats, variance: Reals) -> Floats:
    """Return the Fisher information that one trial has about its link."""
    return np.asarray(link_slope(family, means) * residual_weight(family, means, variance))


def _exp(links: Reals) -> Floats:
    return np.asarray(np.exp(np.minimum(np.maximum(links, -LARGEST_LINK), LARGEST_LINK)))
