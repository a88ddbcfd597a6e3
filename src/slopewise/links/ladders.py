"""Where each rate's cliff is expected to be, on a scale of signal that is about one of decibels.

The rates of one trend make a *ladder* of rising thresholds. A rate without a trend is a ladder of its own. Each link
corrects the thresholds by its *offsets*: K for the places of the chain, and then K for the ladders that start there.
"""

import math
from typing import NamedTuple

import numpy as np

from slopewise.compiled.jit import inner
from slopewise.compiled.types import Floats, Ints
from slopewise.links.chain import chain_order, chain_starts
from slopewise.links.filters import FIRST_LEVEL, FIRST_WIDTH, SLOPE, logistic
from slopewise.links.light import Rates
from slopewise.model.arms import Arms

SPAN = 24.0  # the signal from the lowest threshold of the longest ladder to its highest...
FEWEST_RUNGS = 7  # ...if it has this many rungs; a shorter one spans less
# Thresholds are spaced partly evenly, and partly as the square roots of the payoffs are, which fits Shannon's limit.
BY_PAYOFF = 0.7  # the second part's share
# Standard deviations of offsets, before a link has learned anything.
RATE_OFFSET = 0.19  # of a rate on a trend, in mean rungs
LADDER_OFFSET = 1.0  # of a ladder, if there are several
UNRELATED_OFFSET = 3.0  # of a rate without a trend
LEAST_DOUBT = 2.0  # the standard deviation of a new link's signal, beyond how other links' have varied
HALF = math.pi / 4  # the chain prior's angle for a delivery of one half


class Ladders(NamedTuple):
    """The rates' thresholds and their priors, which all links share."""

    thresholds: Floats  # (K,) by place in the chain: the signal at which half of a rate's packets arrive
    feet: Ints  # (K,) the place at which each place's ladder starts
    places: Ints  # (K,) by arm
    variances: Floats  # (2 K,) of a link's offsets, at first and at most
    rung: float  # the mean distance from one threshold to the next


def ladders_of(arms: Arms) -> Ladders:
    count = len(arms)
    order = chain_order(arms)
    starts = np.flatnonzero(chain_starts(arms))
    feet = starts.repeat(np.diff(starts, append=count))
    rung = float(SPAN / max((np.arange(count) - feet).max(), FEWEST_RUNGS))
    if arms.trend is None:
        thresholds = np.zeros(count)
        stds = [UNRELATED_OFFSET, 0.0]
    else:
        payoffs = np.split(arms.payoff[order], starts[1:])
        thresholds = np.concatenate([_foot(own, payoffs[0]) + rung * _heights(own) for own in payoffs])
        ladder_std = LADDER_OFFSET if len(starts) > 1 else 0.0
        stds = [RATE_OFFSET * rung, ladder_std]
    return Ladders(thresholds, feet, np.argsort(order), np.repeat(stds, count) ** 2, rung)


def _foot(payoffs: Floats, first_payoffs: Floats) -> float:
    """Return a ladder's lowest threshold. Twice the streams or bandwidth of the first ladder take about 3 dB more."""
    if min(payoffs[0], first_payoffs[0]) <= 0:
        return 0.0
    return 10 * math.log10(payoffs[0] / first_payoffs[0])


def _heights(payoffs: Floats) -> Floats:
    """Return how many mean rungs each rate of a ladder is above its foot."""
    gaps = np.abs(np.diff(np.sqrt(np.abs(payoffs))))
    rungs = np.ones(len(gaps))
    if gaps.any():
        rungs += BY_PAYOFF * (gaps / gaps.mean() - 1)
    return np.append(0.0, rungs.cumsum())


@inner
def adopt_prior(rates: Rates, ladders: Ladders, offsets: Floats) -> float:
    """Fill in the means of a link's offsets, and return a signal, that put each cliff where the chain prior has it."""
    count = len(rates.order)
    offsets[:] = 0.0
    signal = 0.0
    angle = 0.0  # arcsin √p of the prior's delivery
    for place in range(count):
        angle = rates.chains[0, 0, place] + rates.chains[0, 1, place] * angle
        foot = ladders.feet[place]
        if not rates.trended:
            odds = math.tan(min(max(angle, 0.1), math.pi / 2 - 0.1)) ** 2
            offsets[place] = math.log(odds) / SLOPE * math.hypot(FIRST_WIDTH, UNRELATED_OFFSET)
        elif foot == 0 and angle > HALF:
            signal = ladders.thresholds[place]
        elif foot > 0 and rates.learned and (angle > HALF or place == foot):
            offsets[count + foot] = ladders.thresholds[place] - signal
    return signal


@inner
def prior_std(rates: Rates, ladders: Ladders) -> float:
    """Return the standard deviation of a new link's signal, from how far the first ladder's cliff varies in the prior.

    If a Gaussian signal passes each threshold with the chance p, then p (1 − p) integrates to its deviation over √π.
    """
    if not rates.learned:
        return FIRST_LEVEL
    angle = 0.0
    variance = 0.0
    integral = 0.0
    for place in range(len(rates.order)):
        slope = rates.chains[0, 1, place]
        angle = rates.chains[0, 0, place] + slope * angle
        variance = rates.chains[0, 2, place] + slope**2 * variance
        if ladders.feet[place] == 0:
            passes = logistic(SLOPE * (angle - HALF) / math.sqrt(variance))
            integral += passes * (1 - passes) * ladders.rung
    return min(math.hypot(math.sqrt(math.pi) * integral, LEAST_DOUBT), FIRST_LEVEL)
