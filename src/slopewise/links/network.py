"""The arrays that hold a Fleet's links, as its kernels are given them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.compiled.jit import inner
from slopewise.compiled.types import Bools, Floats, Ints, Seeds
from slopewise.links.budget import Budget
from slopewise.links.light import Rates
from slopewise.links.tracking import Tracks

# A link's cells have a row for each rate. The columns are its counts, TRIALS and TOTALS, and then two CUSUMs.
COUNTS = 2  # so `cells.T[:COUNTS]` is a view of its counts, which a kernel can pass on but not return
RISING = 2
FALLING = 3
COLUMNS = 4


class Links(NamedTuple):
    """One row per link. These are all that a calm link needs, and are kept small so that it is fast."""

    cells: Floats  # (links, K, COLUMNS)
    unforgotten: Floats  # trials since its counts last faded
    held: NDArray[np.int32]  # the rate that it last chose
    hold: Floats  # trials left on that rate, before it decides again
    rng: Seeds  # its random state
    changes: Ints  # the number that it has detected
    pending: Floats  # (links, K) about how many trials are out, as far as late feedback shows


def fresh_links(seeds: Seeds, arms: int) -> Links:
    size = len(seeds)
    return Links(
        cells=_aligned_cells(size, arms),
        unforgotten=np.zeros(size),
        held=np.zeros(size, np.int32),
        hold=np.zeros(size),
        rng=seeds,
        changes=np.zeros(size, np.int64),
        pending=np.zeros((size, arms)),
    )


def _aligned_cells(links: int, arms: int) -> Floats:
    """Return empty cells, placed in memory so that a record reads one cache line."""
    count = links * arms * COLUMNS
    room = np.zeros(count + COLUMNS)
    start = -room.ctypes.data // room.itemsize % COLUMNS
    return room[start : start + count].reshape(links, arms, COLUMNS)


def counts_in(cells: Floats) -> Floats:
    """Return links' cells as `(links, 3, K)` counts, in the layout that episodes have."""
    return np.pad(cells[..., :COUNTS].swapaxes(1, 2), ((0, 0), (0, 1), (0, 0)))


class Network(NamedTuple):
    """All that a choice or a record works on."""

    rates: Rates
    links: Links
    tracks: Tracks
    budget: Budget
    everything: Bools  # (1, K) a mask that allows all


@inner
def entry_at(values: Floats, place: int) -> float:
    """Return the value for the id at `place`. `values` has one per id, one for all, or none, which gives NaN."""
    if len(values) == 0:
        return math.nan
    if len(values) == 1:
        return float(values[0])
    return float(values[place])
