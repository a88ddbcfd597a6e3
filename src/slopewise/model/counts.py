"""Counts, and trials whose outcomes are still out.

Counts are arrays whose first axis is trials, the sum of rewards, and *scatter*: the sum of squares
about the mean, which keeps its digits under a large offset.
"""

import math

from slopewise.compiled.jit import kernel
from slopewise.compiled.types import Floats

# Patience trades a slow outcome being asked for twice against a lost one keeping its arm from being tried.
PATIENCE = 1000.0  # an unanswered choice fades by a factor e with this many later outcomes...
BATCHES_OF_PATIENCE = 4  # ...or this many batches of them, if that is more
FORGOTTEN = 0.05  # pending trials below this are dropped


@kernel
def add_outcomes(counts: Floats, arm: int, trials: float, total: float, scatter: float) -> None:
    """Pool outcomes of one arm into `(3, K)` counts."""
    before = counts[0, arm]
    if before > 0 and trials > 0:
        scatter += (counts[1, arm] / before - total / trials) ** 2 * before * trials / (before + trials)
    counts[0, arm] += trials
    counts[1, arm] += total
    counts[2, arm] += scatter


@kernel
def answer(pending: Floats, arm: int, trials: float, patience: float) -> bool:
    """Outcomes of `arm` have come in: they are no longer pending, and the rest have waited longer.

    Returns whether any is still pending.
    """
    pending[arm] = max(pending[arm] - trials, 0.0)
    kept, left = math.exp(-trials / patience), 0.0
    for other in range(len(pending)):
        pending[other] = pending[other] * kept if pending[other] > FORGOTTEN else 0.0
        left += pending[other]
    return left > 0
