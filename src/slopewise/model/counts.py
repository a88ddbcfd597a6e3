"""Counts, and trials whose outcomes are still out.

Counts are arrays whose first axis is trials, the sum of rewards, and *scatter*: the sum of squares
about the mean, which keeps its digits under a large offset.
"""

import numpy as np

from slopewise.compiled.jit import inner, kernel
from slopewise.compiled.types import Floats, Reals

# Patience trades a slow outcome being asked for twice against a lost one keeping its arm from being tried.
PATIENCE = 1000.0  # an unanswered choice fades by a factor e with this many later outcomes...
BATCHES_OF_PATIENCE = 4  # ...or this many batches of them, if that is more
FORGOTTEN = 0.05  # pending trials below this are dropped


@inner
def add_outcomes(counts: Floats, arm: int, trials: float, total: float, scatter: float) -> None:
    """Pool outcomes of one arm into `(3, K)` counts."""
    before = counts[0, arm]
    if before > 0 and trials > 0:
        scatter += (counts[1, arm] / before - total / trials) ** 2 * before * trials / (before + trials)
    counts[0, arm] += trials
    counts[1, arm] += total
    counts[2, arm] += scatter


# For a driver of single choices, which has compiled its policy anyway and adds outcomes very often.
add_outcomes_quickly = kernel(add_outcomes)


def still_pending(pending: Floats, answered: Floats, patience: Reals) -> Floats:
    """Return the trials that are still out once `answered` have come in. Arms are on the last axis.

    Those that are left have waited longer, and so have faded a little.
    """
    left = pending - answered
    kept = np.exp(-answered.sum(axis=-1, keepdims=True) / patience)
    return np.where(left > FORGOTTEN, left * kept, 0.0)
