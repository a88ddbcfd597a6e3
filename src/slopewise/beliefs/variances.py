"""Gaussian arms each have a variance of their own. Their counts are restated as so many trials of the pooled one."""

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model.arms import Arms

POOLED_TRIALS = 8.0  # that speak for an arm's variance being the pooled one: more is steadier, and slower to differ
# Where rewards are mostly 0 and sometimes large, an arm that has been unlucky also looks steady. So each is taken to
# have missed this many rewards of its usual size: more calls fewer false winners, and real ones later.
UNSEEN = 14.0
LARGER = 2.5  # how much larger than the others' the rewards may be of an arm that has had none


def trial_weights(arms: Arms, counts: Floats) -> tuple[Floats, float]:
    """What one trial of each arm tells beside one of the pooled variance, and that variance.

    `counts` are `(periods, 3, K)`. The variance is 0 where all weights are 1.
    """
    if arms.family != "gaussian" or arms.variance is not None:
        return np.ones(len(arms)), 0.0
    repeats, scatter = np.maximum(counts[:, 0] - 1, 0).sum(axis=0), counts[:, 2].sum(axis=0)
    if repeats.sum() < POOLED_TRIALS or not scatter.any():
        return np.ones(len(arms)), 0.0
    pooled, totals, missed = float(scatter.sum() / repeats.sum()), counts[:, 1].sum(axis=0), np.zeros(len(arms))
    if (counts[:, 1] >= np.sqrt(counts[:, 2]) * (1 - 1e-9)).all():  # as rewards that are never negative give
        events = totals**2 / np.maximum(scatter, 1e-12 * pooled)
        sizes = np.maximum(scatter / np.maximum(totals, 1e-300), scatter.sum() / totals.sum() * LARGER / (1 + events))
        missed = UNSEEN * np.maximum(sizes**2 / pooled - 1, 0)
    return (repeats + POOLED_TRIALS) / (scatter / pooled + POOLED_TRIALS + missed), pooled


def evened(arms: Arms, counts: Floats) -> Floats:
    """`(periods, 3, K)` counts in which every arm has the same variance, and the same standard error as before."""
    weights, pooled = trial_weights(arms, counts)
    if not pooled:
        return counts
    result = counts * weights
    result[:, 2] = pooled * np.maximum(result[:, 0] - 1, 0)
    return result if result[:, 2].sum() >= POOLED_TRIALS * pooled else counts
