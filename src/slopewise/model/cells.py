"""The outcomes of one arm in one period: a cell. Its fields may be floats, or arrays with an entry for each cell."""

from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Bools, Ints, Reals
from slopewise.model.pooling import between


class Cell(NamedTuple):
    """Trials, their reward total and their scatter (the sum of squared deviations from the mean).

    A cell without trials holds late outcomes. Its scatter is then what they add to the sum of squares, or NaN.
    """

    trials: Reals = 0.0
    total: Reals = 0.0
    scatter: Reals = 0.0

    def __str__(self) -> str:
        return f"{self.total:.10g} from {self.trials:,.0f} trials"

    @property
    def is_empty(self) -> Reals:
        return np.logical_and(self.trials == 0, self.total == 0)

    def at(self, index: int | Ints | Bools) -> "Cell":
        """Return some of many cells."""
        return Cell(self.trials[index], self.total[index], self.scatter[index])

    def where(self, condition: Reals, other: "Cell") -> "Cell":
        """Return these cells where the condition holds, and the others elsewhere."""
        return Cell(*(np.where(condition, ours, theirs)[()] for ours, theirs in zip(self, other, strict=True)))

    def same(self, other: "Cell") -> Reals:
        """Return whether they are equal, but for the order in which floats were added."""
        slack = 1e-11 * np.maximum(np.maximum(np.abs(self.total), np.abs(other.total)), 1)
        return np.logical_and(self.trials == other.trials, np.abs(self.total - other.total) <= slack)

    def plus(self, other: "Cell") -> "Cell":
        scatter = self.scatter + other.scatter + between(self.trials, self.total, other.trials, other.total)
        return Cell(self.trials + other.trials, self.total + other.total, scatter)

    def minus(self, part: "Cell") -> "Cell":
        """Return what is left without a part. Taking late outcomes away leaves the scatter as it is."""
        trials = self.trials - part.trials
        total = self.total - part.total
        parts_scatter = np.where(part.trials > 0, part.scatter + between(part.trials, part.total, trials, total), 0)
        left = Cell(trials, total, np.maximum(self.scatter - parts_scatter, 0))
        only_late = EMPTY.where(self.same(part), Cell(0.0, total, np.nan))
        return left.where(trials != 0, only_late)


EMPTY = Cell()


def pool(cells: Cell, groups: Ints, count: int) -> Cell:
    """Return `count` cells, each of which pools those that `groups` gives its number.

    Late outcomes join the trials of their group. Where their squares are not known, they leave its scatter as it is.
    """

    def summed(values: Reals) -> Reals:
        return np.bincount(groups, values, count).astype(np.float64)

    is_timely = cells.trials > 0
    trials = summed(cells.trials)
    timely_total = summed(cells.total * is_timely)
    apart = cells.total / np.maximum(cells.trials, 1) - (timely_total / np.maximum(trials, 1))[groups]
    scatter = summed(np.nan_to_num(cells.scatter) + cells.trials * apart**2)
    if is_timely.all():
        return Cell(trials, timely_total, scatter)

    has_squares = ~is_timely & ~np.isnan(cells.scatter)
    late_total = summed(cells.total * has_squares)
    scatter_of_trials = scatter - late_total * (2 * timely_total + late_total) / np.maximum(trials, 1)
    squares_of_late = np.where(summed(np.isnan(cells.scatter)) > 0, np.nan, scatter)
    return Cell(trials, summed(cells.total), np.where(trials > 0, np.maximum(scatter_of_trials, 0), squares_of_late))
