"""How much each past episode tells, and which of them a fit reads."""

import math

import numpy as np

from slopewise.compiled.types import Floats, Ints
from slopewise.inference.basis import RANK
from slopewise.model.history import History

# A larger fit knows the usual curve better, and takes longer.
LEAST_ROOM = 200  # episodes in any fit
WORK = 900_000  # multiplications in a pass, where that allows more episodes


def usual_length(lengths: Ints | Floats) -> float:
    """The length of the episode that the median trial belongs to, which barely started ones do not move."""
    ordered = np.sort(lengths)
    sums = ordered.cumsum(dtype=float)
    return float(ordered[sums.searchsorted(sums[-1] / 2)])


def information(lengths: Ints | Floats) -> Floats:
    """Return each episode's weight: its length over half of the usual length, and at most 1."""
    return np.minimum(lengths / max(usual_length(lengths) / 2, 1), 1)


def widest(history: History) -> int:
    """The most arms that an episode has."""
    return int(np.diff(history.cells[1]).max())


def window(arms: int, lengths: Ints | Floats, span: float = math.inf) -> Ints:
    """Return the rows to fit: the latest episodes whose weights add up to `span`, thinned to what a fit can hold."""
    rank = min(arms, RANK)
    room = max(LEAST_ROOM, WORK // (rank * (rank + arms)))
    if len(lengths) <= min(span, room):
        return np.flatnonzero(lengths)
    weights = information(lengths)
    weight_since = weights[::-1].cumsum()[::-1]  # of each episode and all later ones
    rows = np.flatnonzero((weights > 0) & (weight_since <= min(span, room)))
    heaviest = np.argsort(weights[rows], kind="stable")[-room:]
    return np.sort(rows[heaviest])
