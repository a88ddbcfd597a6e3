"""A link's counts: an array with a column for each rate, whose first rows are TRIALS and TOTALS."""

from slopewise.compiled.jit import inner
from slopewise.compiled.types import Floats

TRIALS = 0  # packets that were sent
TOTALS = 1  # packets that arrived


@inner
def fade(counts: Floats, kept: float) -> None:
    """Keep only this share of every count."""
    for arm in range(counts.shape[1]):
        for row in range(counts.shape[0]):
            counts[row, arm] *= kept


@inner
def hopeful_delivery(counts: Floats, arm: int) -> float:
    """Return the share of a rate's packets that have arrived, counting one more that did."""
    return float((counts[TOTALS, arm] + 1) / (counts[TRIALS, arm] + 1))
