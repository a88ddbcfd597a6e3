"""From a table's summed cells to each episode's own arms, counts and periods."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from slopewise.compiled.types import Floats, Ints
from slopewise.model.arms import MOST_COMPARED, Arms, Space, implied_axes
from slopewise.model.history import History, distinct_arms, history_of
from slopewise.model.metrics import FAILED, Sums
from slopewise.model.names import AnyName
from slopewise.model.periods import START, PeriodLog, log_of, period_key
from slopewise.model.placing import in_space, is_self_placed, relative_space, subset, with_reference
from slopewise.reading.cells import summed
from slopewise.reading.outcomes import COUNTS, TRIALS
from slopewise.reading.table import CELL, METRIC, WEIGHT


class Cells(NamedTuple):
    """`table` has COUNTS, and the arrays have a position for each of its rows."""

    table: pl.DataFrame
    episodes: list[AnyName]
    owners: Ints
    arms: list[AnyName]
    places: Ints
    periods: list[AnyName]  # empty without any
    times: Ints


class Assembly:
    """A *pair* is one arm of one episode. Pairs are numbered by episode, and then by arm."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        codes, self.pairs = np.unique(cells.owners * len(cells.arms) + cells.places, return_inverse=True)
        self.pair_owners, self.pair_arms = np.divmod(codes, len(cells.arms))
        self.starts = np.searchsorted(self.pair_owners, np.arange(len(cells.episodes) + 1))
        self.widths = np.diff(self.starts)
        # A *slot* is one period of one episode.
        codes, self.slots = np.unique(cells.owners * max(len(cells.periods), 1) + cells.times, return_inverse=True)
        self.slot_owners, self.slot_times = np.divmod(codes, max(len(cells.periods), 1))
        self.slot_starts = np.append(0, self.widths[self.slot_owners].cumsum())
        self.positions = self.slot_starts[self.slots] + self.pairs - self.starts[cells.owners]  # among all slots' arms

    def whose(self, pair: int) -> str:
        return (
            f"arm {self.cells.arms[self.pair_arms[pair]]!r} of episode {self.cells.episodes[self.pair_owners[pair]]!r}"
        )

    def by_arm(self, values: Sequence[Any]) -> list[Any] | None:
        """Return one value for each arm, given one for each pair; None if episodes disagree about an arm."""
        found = dict(zip(self.pair_arms.tolist(), values, strict=True))
        agree = all(found[arm] == value for arm, value in zip(self.pair_arms.tolist(), values, strict=True))
        if not agree:
            return None
        return [found[arm] for arm in range(len(found))]

    def arms(
        self,
        points: list[Any] | None,
        payoff: list[float] | None,
        space: Space | None,
        axes: Sequence[str],
        options: dict[str, Any],
    ) -> tuple[list[Arms], Arms | None, bool]:
        """Return each episode's arms; all arms as one list, if they can be; and whether episodes share that list.

        `points` has an entry for each pair, and `payoff` for each arm. `axes` names the columns that the points are
        from, if they are not the names themselves.
        """
        names = self.cells.arms
        common = points and self.by_arm(points)
        whole = None
        if len(names) <= MOST_COMPARED and (points is None or (common and len(set(common)) == len(common))):
            whole = Arms(common, names=names, payoff=payoff, space=space, **options)
            whole.is_pooled = bool((self.widths < len(names)).any())
        shared = whole is not None and self._share_a_list(points)
        if whole is not None and (shared or not axes):
            space = whole.space
            whole.is_shared = shared
        elif space is None:
            coords = None
            if points is not None:
                coords = np.array(points, float)
            rest = dict(options)
            found = implied_axes(coords, rest.pop("scale", "linear"), rest.pop("bounds", None), rest.pop("trend", None))
            space = Space(dict(zip(axes or found, found.values(), strict=True)), **rest)
            whole = None
        return self._arms_by_episode(points, payoff, space, whole), whole, shared

    def _arms_by_episode(
        self, points: list[Any] | None, payoff: list[float] | None, space: Space | None, whole: Arms | None
    ) -> list[Arms]:
        """Return each episode's arms, as a part of `whole` if that is given. Equal lists are one object."""
        names = self.cells.arms
        lists = []
        made = dict[object, Arms]()
        for first, last in pairwise(self.starts.tolist()):
            places = self.pair_arms[first:last].tolist()
            own = points and points[first:last]
            key = (*places, *(own or ()))
            if key not in made:
                if whole is None:
                    own_payoff = payoff and [payoff[place] for place in places]
                    made[key] = Arms(own, names=[names[place] for place in places], payoff=own_payoff, space=space)
                elif len(places) == len(whole):
                    made[key] = whole
                else:
                    made[key] = with_reference(subset(whole, places), None)
            lists.append(made[key])
        return lists

    def _share_a_list(self, points: list[Any] | None) -> bool:
        """Return whether the episodes draw on one list of arms.

        They do if one episode has every arm. Otherwise the average arm must be in two episodes or more and, if arms
        lie on a line, the median episode must span at least half of it.
        """
        if (self.widths == len(self.cells.arms)).any():
            return True
        if points is not None and len(points[0]) == 1 and isinstance(points[0][0], int | float):
            line = np.array(points)[:, 0]
            spans = np.maximum.reduceat(line, self.starts[:-1]) - np.minimum.reduceat(line, self.starts[:-1])
            median_span = 0.0
            if self.widths.max() > 1:
                median_span = float(np.median(spans[self.widths > 1]))
            if 2 * median_span < np.ptp(line):
                return False
        return len(self.pair_arms) >= 2 * len(self.cells.arms)

    def counts(self, table: pl.DataFrame, by_slot: bool, has_scatter: bool) -> Floats:
        """Return COUNTS of shape `(3, pairs)`, or if `by_slot` with a column for each slot's arms in turn."""
        if by_slot:
            places = self.positions
            size = int(self.slot_starts[-1])
        else:
            places = self.pairs
            size = len(self.pair_arms)
        sums = summed(table.with_columns(pl.Series(CELL, places)), [CELL], has_scatter)
        counts = np.zeros((3, size))
        counts[:, sums[CELL]] = sums.select(COUNTS).to_numpy().T
        counts[2] = np.where(counts[0] > 0, np.maximum(counts[2], 0), counts[2] * (counts[1] != 0))
        return counts

    def logs(self, counts: Floats, payoffs: Floats | None) -> list[PeriodLog]:
        """Return each episode's log of periods, from the counts and payoffs of each slot's arms."""
        names = [self.cells.periods[time] for time in self.slot_times.tolist()]
        first_slots = np.searchsorted(self.slot_owners, np.arange(len(self.cells.episodes) + 1))
        logs = []
        for (first, last), (start, end) in zip(
            pairwise(first_slots.tolist()), pairwise(self.slot_starts[first_slots].tolist()), strict=True
        ):
            own_counts = counts[:, start:end].reshape(3, last - first, -1).swapaxes(0, 1).copy()
            own_payoffs = None
            if payoffs is not None:
                own_payoffs = payoffs[start:end].reshape(last - first, -1)
            logs.append(log_of(names[first:last], own_counts, own_payoffs))
        return logs

    def measure(self, logs: list[PeriodLog], metrics: Sequence[str]) -> None:
        """Put the other metrics, and the failures, in each episode's log."""
        cells = self.cells
        keys = list(map(period_key, self.cells.periods)) or [START]
        table = cells.table
        arms = (self.pairs - self.starts[cells.owners]).tolist()
        if METRIC in table.columns:
            failures = table[METRIC]
            for row in np.flatnonzero(failures.to_numpy()).tolist():
                logs[cells.owners[row]].metrics.add(START, arms[row], failures[row], {FAILED: failures[row]})
        for place, name in enumerate(metrics):
            rows = table.select(TRIALS, f"{METRIC} {place}", f"{METRIC} {place} squares", f"{METRIC} records").rows()
            for owner, time, arm, (trials, total, squares, records) in zip(
                cells.owners, cells.times, arms, rows, strict=True
            ):
                sums = Sums(
                    trials, total, max(squares - total**2 / max(trials, 1), 0.0), records, total**2 * (not trials)
                )
                own = logs[owner].metrics
                own[name, keys[time], arm] = own.get((name, keys[time], arm), Sums()).plus(sums)

    def rows(self) -> dict[tuple[int, str], Ints]:
        """Return the number of the file's rows for each arm, by episode and period."""
        keys = list(map(period_key, self.cells.periods)) or [START]
        rows = np.bincount(self.positions, self.cells.table[WEIGHT].to_numpy(), self.slot_starts[-1]).astype(np.int64)
        slots = zip(
            self.slot_owners.tolist(), self.slot_times.tolist(), pairwise(self.slot_starts.tolist()), strict=True
        )
        return {(owner, keys[time]): rows[first:last] for owner, time, (first, last) in slots}


def placed_apart(history: History) -> History:
    """Return the history with each episode's arms placed relative to that episode's own ladder.

    It is returned unchanged unless episodes have ladders of their own, of numbers that are their own coordinates.
    """
    space = history.space
    lists = distinct_arms(history)
    if history.listed or not space.is_implied or list(space.axes) != ["x1"] or not all(map(is_self_placed, lists)):
        return history
    space = relative_space(trend=space.trend, family=space.family, goal=space.goal, variance=space.variance)
    moved = {id(arms): in_space(arms, space) for arms in lists}
    result = history_of(space, history.episodes, [past._replace(arms=moved[id(past.arms)]) for past in history.pasts])
    result.rows = history.rows
    result.has_late = history.has_late
    return result
