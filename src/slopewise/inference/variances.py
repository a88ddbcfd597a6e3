"""The variance of Gaussian rewards. Each arm has its own, and its trials count for more or less accordingly."""

import numpy as np

from slopewise.compiled.jit import inner
from slopewise.compiled.types import Floats, Reals
from slopewise.inference.counts import Counts
from slopewise.model.arms import Space

POOLED_TRIALS = 8.0  # that speak for an arm's variance being the pooled one: more is steadier, and slower to differ
# Where rewards are mostly 0 and sometimes large, an arm that has been unlucky also looks steady. So each is taken to
# have missed this many rewards of its usual size: more calls fewer false winners, and real ones later.
UNSEEN = 14.0
LARGER = 2.5  # how much larger than the others' the rewards may be of an arm that has had none
PAST_FREEDOM = 10.0  # the trials that history's variance counts as: more is slower to see a noisier episode
FEWEST_FREEDOM = 4.0  # degrees of freedom from which a variance is known


@inner
def freedom_of(repeats: Reals, past: Reals) -> Reals:
    """Return the degrees of freedom of a variance, from an episode's `repeats` and history's variance, or 0."""
    return repeats + PAST_FREEDOM * (past > 0)


@inner
def padded_variance(scatter: Reals, freedom: Reals, past: Reals) -> Reals:
    """Return the variance of a Gaussian reward, raised while it is uncertain. `freedom` is at least FEWEST_FREEDOM."""
    return np.maximum((scatter + PAST_FREEDOM * past) / freedom * (1 + 4 / freedom), 1e-200)


def trial_weights(space: Space, counts: Counts) -> tuple[Floats, Floats]:
    """Return `(E, K)` what one trial of each arm tells beside one of the pooled variance, and `(E,)` that variance.

    Where arms are not told apart, the weights are 1 and the variance is 0.
    """
    weights = np.ones(counts.trials.shape[:2])
    pooled = np.zeros(len(weights))
    if space.family != "gaussian" or space.variance is not None:
        return weights, pooled
    repeats = np.maximum(counts.trials - 1, 0).sum(axis=2)
    scatter = counts.scatter.sum(axis=2)
    rows = np.flatnonzero((repeats.sum(axis=1) >= POOLED_TRIALS) & scatter.any(axis=1))
    repeats = repeats[rows]
    scatter = scatter[rows]
    pooled[rows] = scatter.sum(axis=1) / repeats.sum(axis=1)

    # Rewards that are never negative have a total at least as large as the root of their scatter.
    is_lumpy = (counts.totals[rows] >= np.sqrt(counts.scatter[rows]) * (1 - 1e-9)).all(axis=(1, 2))
    unit = np.sqrt(pooled[rows, None])
    relative_scatter = scatter / unit**2
    missed = np.zeros_like(scatter)
    missed[is_lumpy] = _missed_scatter((counts.totals[rows].sum(axis=2) / unit)[is_lumpy], relative_scatter[is_lumpy])
    weights[rows] = (repeats + POOLED_TRIALS) / (relative_scatter + POOLED_TRIALS + missed)
    return weights, pooled


def _missed_scatter(totals: Floats, scatter: Floats) -> Floats:
    """Return the scatter of the large rewards that each arm may have missed. Units are the pooled variance's."""
    events = totals**2 / np.maximum(scatter, 1e-12)
    own_size = scatter / np.maximum(totals, 1e-100)
    usual_size = scatter.sum(axis=1, keepdims=True) / totals.sum(axis=1, keepdims=True)
    size = np.maximum(own_size, usual_size * LARGER / (1 + events))
    return np.asarray(UNSEEN * np.maximum(size**2 - 1, 0))


def with_one_variance(space: Space, counts: Counts) -> Counts:
    """Return counts in which every arm has the pooled variance, and the same standard error as before."""
    weights, pooled = trial_weights(space, counts)
    if not pooled.any():
        return counts
    repeats = np.maximum(counts.trials * weights[:, :, None] - 1, 0)
    is_weighted = (pooled > 0) & (repeats.sum(axis=(1, 2)) >= POOLED_TRIALS)
    weights = np.where(is_weighted[:, None], weights, 1.0)[:, :, None]
    scatter = np.where(is_weighted[:, None, None], pooled[:, None, None] * repeats, counts.scatter)
    return counts._replace(trials=counts.trials * weights, totals=counts.totals * weights, scatter=scatter)
