"""The *sites* of a history: the points that its episodes tried or, without coordinates, the names."""

from collections.abc import Hashable, Sequence

import numpy as np

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.inference.basis import farthest_points, interpolation_of
from slopewise.model.arms import MOST_COMPARED, Arms
from slopewise.model.history import History, distinct_arms

MOST_ANCHORS = 128  # more follow a list of many arms more closely, and make a fit slower


class Sites:
    """They are numbered: first the anchors, then the others that recur, and last the rest.

    The first `kept` go into a prior's table. With `by_name`, coordinates are passed over.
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
        used = np.flatnonzero(visits)
        points = np.zeros((len(keys), 0)) if self.by_name else np.array(keys)
        ranked = used[np.argsort(-visits[used], kind="stable")]
        if len(used) <= MOST_ANCHORS:
            anchors = used
        else:
            anchors = ranked[:MOST_ANCHORS] if self.by_name else used[farthest_points(points[used], MOST_ANCHORS)]
        order = np.append(anchors, ranked[~np.isin(ranked, anchors)]) if len(anchors) < len(used) else anchors
        renumbered = np.zeros(len(keys), np.int64)
        renumbered[order] = np.arange(len(order))

        self.counts: Floats = counts[:, tried]  # of the tried cells, an episode's after another's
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
        return arms.names if self.by_name else arms.sites

    def of(self, arms: Arms) -> Ints:
        """Each arm's number, or −1 if no episode tried it."""
        return np.array([self.numbers.get(key, -1) for key in self.keys_of(arms)])

    def extended(self, values: Floats) -> Floats:
        """Rows for all sites, from those of the first ones."""
        anchors = len(self.between.anchors)
        return np.concatenate([values, self._weights[len(values) - anchors :] @ values[:anchors]])

    def at_cells(self, table: Floats) -> Floats:
        """Each cell's value in an `(episodes, kept)` table."""
        anchors = len(self.between.anchors)
        others = np.flatnonzero(self.of_cells >= self.kept)
        values: Floats = table[self.owners, np.minimum(self.of_cells, self.kept - 1)]
        values[others] = (self._weights[self.of_cells[others] - anchors] * table[self.owners[others], :anchors]).sum(
            axis=1
        )
        return values
