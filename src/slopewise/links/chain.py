"""A prior small enough for thousands of links: each arm leans on its neighbour alone.

In the order of `chain_order`, on the scale y = arcsin √p,

    y[k] = offset[k] + slope[k] × y[k − 1] + noise[k], whose variance is variance[k]

and a chain is the `(3, K)` array of offsets, slopes and variances.
"""

import math

import numpy as np

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError
from slopewise.model.trends import falling_order, group_codes

# (offset, slope, variance) before anything is learned. More variance tries more rates, and trusts a neighbour less.
FIRST_OF_TREND = (1.0, 0.0, 0.2)
ALONG_TREND = (-0.03, 1.0, 0.15**2)  # a random walk that leans, so a slightly wrong trend rules nothing out
UNRELATED = (math.pi / 4, 0.0, 0.3)
NOISE = 0.25  # one trial's variance on the scale arcsin √p


def chain_order(arms: Arms) -> Ints:
    if arms.trend is not None:
        return falling_order(arms)
    if arms.points is None:
        return np.arange(len(arms))
    return np.lexsort(arms.points.T[::-1])


def chain_starts(arms: Arms) -> Bools:
    """The places of the chain that the trend does not tie to the one before."""
    return np.asarray((np.diff(group_codes(arms)[chain_order(arms)], prepend=-1) != 0) | (arms.trend is None))


def first_chain(arms: Arms) -> Floats:
    """The chain before anything is learned."""
    if arms.family != "bernoulli":
        raise InputError(f"Fleet and the light policy take rewards in [0, 1], not the {arms.family} family")
    if arms.trend:
        links = [FIRST_OF_TREND if is_first else ALONG_TREND for is_first in chain_starts(arms)]
    else:
        links = [UNRELATED] * len(arms)
    return np.array(np.transpose(links), order="C")
