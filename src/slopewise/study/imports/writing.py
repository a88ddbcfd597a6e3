"""The rows that an import changes, gathered so that they are written at once."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from slopewise.model.cells import Cell
from slopewise.model.checks import MOST_TRIALS
from slopewise.model.errors import InputError
from slopewise.model.names import AnyName
from slopewise.model.outcomes import TOO_MANY
from slopewise.model.traffic import KEPT
from slopewise.study.database.counts import CountRow, CountRows, columns_of, put_counts
from slopewise.study.database.loading import with_traffic
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.transaction import Transaction


class Writes:
    """The rows of counts to be written. Add them all before reading any result, as results are cached.

    Attributes:
        names: of the periods, by key, in order. A period that the study has already need not be named.
    """

    def __init__(self, names: Mapping[str, AnyName]) -> None:
        self.names = dict(names)
        self._singles: list[tuple[CountRow, Cell]] = []
        self._bulk = columns_of([])
        self._bulk_before = self._bulk.cells

    def replace(self, row: CountRow, before: Cell) -> None:
        """Put one row in the place of what its source had."""
        self.names.setdefault(row.period, row.period)
        self._singles.append((row, before))

    def replace_all(self, rows: CountRows, before: Cell) -> None:
        """Put many rows in the place of what their sources had. A second call would discard those of the first."""
        self._bulk = rows
        self._bulk_before = before

    def gained(self) -> int:
        """Return the trials that the study gains."""
        return sum(self._changes.trials.astype(np.int64).tolist())

    def reward(self) -> float:
        """Return by how much the sum of its rewards changes."""
        return float(self._changes.total.sum())

    def episodes(self) -> set[int]:
        """Return the ids of the episodes whose counts change."""
        return set(self._rows.episodes.tolist())

    def leaves_period(self, row: EpisodeRow, key: str) -> bool:
        """Return whether the episode has this period once the rows are written."""
        return (row.id, key) in self.slots or key in row.state.log.places

    def store(self, transaction: Transaction, episodes: Sequence[EpisodeRow]) -> set[int]:
        """Write the rows. Returns the ids of the episodes whose record of traffic has to be saved."""
        by_id = {row.id: row for row in episodes}
        self._refuse_too_many(by_id)
        watched = {number for number, key in self.slots if _is_exceptional(by_id[number], key)}
        with_traffic(transaction, [by_id[number] for number in watched])  # which reads the counts as they were
        rows = self._rows
        for place in np.flatnonzero(np.isin(rows.episodes, list(watched))).tolist():
            log = by_id[rows.episodes[place]].state.log
            log.see(
                rows.periods[place],
                int(rows.arms[place]),
                float(self._changes.trials[place]),
                live=False,
                is_record=False,
            )
        put_counts(transaction, rows, self.names)
        transaction.count_recorded(np.maximum(np.abs(self._changes.trials), 1).sum())
        return watched

    @cached_property
    def _rows(self) -> CountRows:
        return columns_of(row for row, _ in self._singles).followed_by(self._bulk)

    @cached_property
    def _changes(self) -> Cell:
        before = np.hstack([np.reshape([cell for _, cell in self._singles], (-1, 3)).T, self._bulk_before])
        return Cell(self._rows.cells.trials - before[0], self._rows.cells.total - before[1])

    @cached_property
    def slots(self) -> set[tuple[int, str]]:
        """The episodes' ids and the periods' keys that are written to."""
        return set(zip(self._rows.episodes.tolist(), self._rows.periods, strict=True))

    def _refuse_too_many(self, by_id: Mapping[int, EpisodeRow]) -> None:
        cells, groups = np.unique((self._rows.episodes << 32) + self._rows.arms, return_inverse=True)
        had = [by_id[cell >> 32].state.counts[0, cell & 0xFFFFFFFF] for cell in cells.tolist()]
        if (had + np.bincount(groups, self._changes.trials, len(cells)) > MOST_TRIALS).any():
            raise InputError(f"{TOO_MANY}, and these would pass that")


def _is_exceptional(row: EpisodeRow, key: str) -> bool:
    """Return whether new trials in this period change what is stored for the split alarm; see `database.traffic`."""
    record = row.traffic_record
    if record.text or row.state.log.traffic.intended:
        return True
    return bool(record.planned) and key not in record.planned[-KEPT:]
