"""The *sites* of a history: the points that its episodes tried or, without coordinates, the names."""

from collections.abc import Hashable, Sequence

import numpy as np

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.inference.basis import farthest_points, interpolation_of
from slopewise.model.arms import MOST_COMPARED, Arms
from slopewise.model.history import History, distinct_arms

MOST_ANCHORS = 128  # more follow a list of many arms more closely, and make a fit slower


class Sites:
    """A numbering of a history's sites: first the anchors, then the others that recur, and last the rest.

    The anchors are the sites from which values at the others are interpolated. A *cell* is one tried arm of one
    episode.

    Args:
        history: the past episodes.
        by_name: tell sites apart by name, even if they have coordinates.

    Attributes:
        counts: `(3, cells)` the cells' counts, one episode after another.
        starts: where each episode's cells begin, and where the last one's end.
        owners: each cell's episode.
        of_cells: each cell's site.
        recurs: whether each site has more than one cell.
        kept: how many of the first sites go into a prior's table.
        numbers: each site's number, by its coordinates or name.
        between: the interpolation from the anchors.
    """

    def __init__(self, history: History, by_name: bool = False) -> None:
        self.by_name = by_name or not history.space.axes
        found = dict[Hashable, int]()
        numbers = {
            id(arms): np.array([found.setdefault(key, len(found)) for key in self.keys_of(arms)])
            for arms in distinct_arms(history)
        }
        counts, starts = history.cells
        tried = counts[0] > 0
        cells = np.concatenate([numbers[id(past.arms)] for past in history.pasts])[tried]
        keys = list(found)
        visits = np.bincount(cells, minlength=len(found))
        if self.by_name:
            points = np.zeros((len(keys), 0))
        else:
            points = np.array(keys)
        anchors, order = _anchors_and_order(visits, points, self.by_name)
        renumbered = np.zeros(len(keys), np.int64)
        renumbered[order] = np.arange(len(order))

        self.counts: Floats = counts[:, tried]
        self.starts: Ints = np.append(0, tried.cumsum())[starts]
        self.owners: Ints = np.arange(len(history)).repeat(np.diff(self.starts))
        self.of_cells: Ints = renumbered[cells]
        self.recurs: Bools = visits[order] > 1
        self.kept = min(len(anchors) + int(self.recurs[len(anchors) :].sum()), MOST_COMPARED)
        self.numbers = {keys[old]: new for new, old in enumerate(order.tolist())}
        self.between = interpolation_of(points[anchors])
        self._weights = self.between.weights(points[order[len(anchors) :]])[0]

    def __len__(self) -> int:
        return len(self.numbers)

    def keys_of(self, arms: Arms) -> Sequence[Hashable]:
        if self.by_name:
            return arms.names
        return arms.sites

    def of(self, arms: Arms) -> Ints:
        """Each arm's number, or −1 if no episode tried it."""
        return np.array([self.numbers.get(key, -1) for key in self.keys_of(arms)])

    def extended(self, values: Floats) -> Floats:
        """Return a row of values for every site, by interpolating beyond the rows that are given."""
        anchors = len(self.between.anchors)
        return np.concatenate([values, self._weights[len(values) - anchors :] @ values[:anchors]])

    def at_cells(self, table: Floats) -> Floats:
        """Each cell's value in an `(episodes, kept)` table."""
        anchors = len(self.between.anchors)
        others = np.flatnonzero(self.of_cells >= self.kept)
        values: Floats = table[self.owners, np.minimum(self.of_cells, self.kept - 1)]
        weights = self._weights[self.of_cells[others] - anchors]
        values[others] = (weights * table[self.owners[others], :anchors]).sum(axis=1)
        return values


def _anchors_and_order(visits: Ints, points: Floats, by_name: bool) -> tuple[Ints, Ints]:
    """Return the anchors among the visited sites, and all visited sites: the anchors, then the most visited first."""
    used = np.flatnonzero(visits)
    if len(used) <= MOST_ANCHORS:
        return used, used
    ranked = used[np.argsort(-visits[used], kind="stable")]
    if by_name:
        anchors = ranked[:MOST_ANCHORS]
    else:
        anchors = used[farthest_points(points[used], MOST_ANCHORS)]
    return anchors, np.append(anchors, ranked[~np.isin(ranked, anchors)])
