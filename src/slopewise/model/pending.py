"""Choices whose outcomes are still out."""

import math

import numpy as np

from slopewise.model.jit import kernel
from slopewise.model.types import Floats

PATIENCE = 1000.0  # an unanswered choice fades by a factor e with this many later outcomes...
BATCHES_OF_PATIENCE = 4  # ...or this many batches of them, if that is more
FORGOTTEN = 0.05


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


def answered(pending: Floats, trials: Floats, patience: float) -> Floats:
    """What is left pending after outcomes for several arms at once; a study's writers need no kernel for it."""
    left = np.maximum(pending - trials, 0)
    return np.where(left > FORGOTTEN, left * math.exp(-trials.sum() / patience), 0.0)
