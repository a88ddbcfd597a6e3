"""Counts that vary more than their family allows, as baskets and repeat visitors make them.

The *dispersion* is the factor by which they do. It is the product of what single trials show, through their squares,
and an *excess* that shows only in how arms scatter from period to period.
"""

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.inference.counts import Counts
from slopewise.model.arms import BERNOULLI
from slopewise.model.families import reward_variance

EXCESSES = 1.5 ** np.arange(16)  # the values that an excess may have
FEWEST_REPEATS = 4.0  # trials beyond each cell's first, from which their scatter tells a variance
SQUARES_GIVEN = 0.5  # sums that came without their squares have next to no scatter, so a lower ratio means "unknown"


def _log_prior(none: float, fall: float) -> Floats:
    """Return the log chance of each excess, given the chance of none and the factor by which each step's falls."""
    some = (1 - none) * (1 - fall) * fall ** np.arange(len(EXCESSES) - 1)
    logs: Floats = np.log(np.append(none, some))
    return logs


# A smaller chance of none, or a slower fall, calls winners later, and fewer of them falsely.
PRIOR_WITH_SQUARES = _log_prior(none=0.92, fall=0.45)  # then only repeat visitors could add to the variance
PRIOR_WITHOUT_SQUARES = _log_prior(none=0.5, fall=0.6)


def variance_ratio(family: int, counts: Counts, variance: Floats) -> Floats:
    """Return `(E,)` how single trials vary, over what the family allows; 0 if too few show it."""
    if family == BERNOULLI:
        return np.ones(len(variance))
    repeats = np.maximum(counts.trials - 1, 0)
    means = counts.totals / np.maximum(counts.trials, 1)
    allowed = (repeats * reward_variance(family, means, variance[:, None, None])).sum(axis=(1, 2))
    seen = (counts.scatter * (repeats > 0)).sum(axis=(1, 2))
    is_shown = (repeats.sum(axis=(1, 2)) >= FEWEST_REPEATS) & (allowed > 0)
    ratio: Floats = np.divide(seen, allowed, out=np.zeros(len(seen)), where=is_shown)
    return ratio


def excess_chances(ratio: Floats, pearson: Floats, freedom: Floats) -> Floats:
    """Return `(E, excesses)` the posterior chance of each of EXCESSES.

    `ratio` is `variance_ratio`. `pearson` is the sum of squared standardised residuals of arms within periods, which
    has `freedom` degrees of freedom.
    """
    log_prior = np.where(ratio[:, None] >= SQUARES_GIVEN, PRIOR_WITH_SQUARES, PRIOR_WITHOUT_SQUARES)
    unexplained = pearson / np.maximum(ratio, 1.0)
    return normalised(log_prior - (freedom[:, None] * np.log(EXCESSES) + unexplained[:, None] / EXCESSES) / 2)


def normalised(log_weights: Floats) -> Floats:
    """Return weights that sum to 1 along the last axis."""
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))
