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
    """How much each episode tells, from 0 to 1, which half of the usual length reaches."""
    return np.minimum(lengths / max(usual_length(lengths) / 2, 1), 1)


def widest(history: History) -> int:
    """The most arms that an episode has."""
    return int(np.diff(history.cells[1]).max())


def window(arms: int, lengths: Ints | Floats, span: float = math.inf) -> Ints:
    """The rows to fit: the latest that tell as much as `span` whole episodes, thinned to what a fit can hold."""
    rank = min(arms, RANK)
    room = max(LEAST_ROOM, WORK // (rank * (rank + arms)))
    if len(lengths) <= min(span, room):
        return np.flatnonzero(lengths)
    told = information(lengths)
    rows = np.flatnonzero((told > 0) & (told[::-1].cumsum()[::-1] <= min(span, room)))
    return np.sort(rows[np.argsort(told[rows], kind="stable")[-room:]])
