"""Counts that vary more than their family allows, as baskets and repeat visitors make them."""

import math

import numpy as np

from slopewise.compiled.jit import kernel
from slopewise.compiled.types import Floats
from slopewise.model.arms import BERNOULLI
from slopewise.model.families import reward_variance

STEP, STEPS = 1.5, 16
EXCESSES = STEP ** np.arange(STEPS)  # what the variance may be, over what single trials show
# The prior chance of no excess, and how the chance of one falls with each step. Less of either
# calls winners later, and fewer of them falsely.
SEEN_PRIOR = (0.92, 0.45)  # where the spread of single trials is known, so that only repeat visitors could add to it
UNSEEN_PRIOR = (0.5, 0.6)
FEWEST_REPEATS = 4.0


@kernel
def spread_ratio(family: int, variance: float, counts: Floats) -> float:
    """How single trials in `(periods, 3, K)` counts vary, over what the family allows.

    Sums that came without their squares have next to no scatter, so a ratio under a half means "unknown".
    """
    if family == BERNOULLI:
        return 1.0
    scatter = allowed = repeats = 0.0
    for period in range(counts.shape[0]):
        for arm in range(counts.shape[2]):
            trials, total = counts[period, 0, arm], counts[period, 1, arm]
            if trials > 1:
                scatter, repeats = scatter + counts[period, 2, arm], repeats + trials - 1
                allowed += (trials - 1) * reward_variance(family, total / trials, variance)
    if repeats < FEWEST_REPEATS or allowed <= 0:
        return 0.0
    return scatter / allowed


@kernel
def weigh_excesses(ratio: float, pearson: float, freedom: float, chances: Floats) -> float:
    """Fill `chances` of each of EXCESSES, and return the dispersion to expect.

    `pearson` is the squared standardised residuals of arms within periods, on `freedom` degrees.
    """
    none, fall = SEEN_PRIOR if ratio >= 0.5 else UNSEEN_PRIOR
    least, top = max(ratio, 1.0), -math.inf
    for k in range(STEPS):
        prior = math.log((1 - none) * (1 - fall) * fall ** (k - 1) if k else none)
        chances[k] = prior - (freedom * k * math.log(STEP) + pearson / (least * STEP**k)) / 2
        top = max(top, chances[k])
    whole = mean = 0.0
    for k in range(STEPS):
        chances[k] = math.exp(chances[k] - top)
        whole, mean = whole + chances[k], mean + chances[k] * STEP**k
    for k in range(STEPS):
        chances[k] /= whole
    return least * mean / whole
