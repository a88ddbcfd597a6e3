"""A history as one flat table of cells, in the study's own terms."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.model.cells import Cell, pool
from slopewise.model.history import History, Past
from slopewise.model.names import AnyName
from slopewise.model.periods import START, period_key
from slopewise.study.database.rows import EpisodeRow

SO_FAR = -1  # in place of a period: the cell has its episode's totals so far


class ImportOptions(NamedTuple):
    """What the user has said of an import."""

    batch: AnyName = None  # the period of rows that have none
    replace: bool = False  # where it differs from the study, it is right
    stale: bool = False  # where it differs from the study, it is old
    extra: bool = False  # its trials are new ones, to be added to those that were recorded or served
    add_arms: bool = False  # arms that the study lacks are to be added
    distinct: bool = False  # its new episodes are no misspellings
    confirm: str | None = None  # the code of the losses and past payoffs that it may change
    dry_run: bool = False  # nothing will be stored, so losses are only reported
    is_restoring: bool = False  # it is a study's export, whose periods keep their names however they are spelt


class Imported(NamedTuple):
    """One episode of the history."""

    row: EpisodeRow
    past: Past
    places: list[int]  # of the past's arms, among the row's


class Incoming(NamedTuple):
    """Arrays have an entry for each cell, in the order of `codes`."""

    owners: Ints  # its episode's position in the history
    periods: Ints  # its period's position in `names`, or SO_FAR
    arms: Ints
    cells: Cell
    file_rows: Ints  # how many of the file's rows it stands for
    may_empty: Bools  # whether having no trials means that the study should have none
    names: dict[str, AnyName]  # of the periods, by key, in order
    width: int  # more than any arm's position

    def codes(self, owners: Ints, periods: Ints, arms: Ints) -> Ints:
        """Return one number for each of these cells, by which they sort and are joined."""
        keys: Ints = (owners * (len(self.names) + 1) + periods - SO_FAR) * self.width + arms
        return keys

    def positions(self, owners: Ints, periods: Ints, arms: Ints) -> Ints:
        """Return where each of these cells stands in the table, or −1."""
        own = np.append(self.codes(self.owners, self.periods, self.arms), -1)
        wanted = self.codes(owners, periods, arms)
        found = np.searchsorted(own[:-1], wanted)
        return np.where(own[found] == wanted, found, -1)


def incoming_of(
    history: History, episodes: Sequence[Imported], batch: AnyName, clearing: Collection[AnyName] | None
) -> Incoming:
    """Return the history's cells.

    Args:
        batch: the period of the episodes that have none.
        clearing: if the file is to replace what the study has, the arms that it names anywhere. In each of its periods
            these, and its episode's own, have no trials where they have no row; but not in a period of late outcomes.
    """
    names: dict[str, AnyName] = {}
    default_period = SO_FAR  # for the episodes that have no periods
    if batch is not None:
        names[period_key(batch)] = batch
        default_period = 0
    blocks = defaultdict(list)
    for owner, (row, past, places) in enumerate(episodes):
        lacking = [row.arms.position(name) for name in clearing or () if name in row.arms and name not in past.arms]
        blocks[past.log.keys, tuple(places), tuple(lacking)].append(owner)
    for (keys, _, _), owners in blocks.items():
        for key, name in zip(keys, episodes[owners[0]].past.log.names, strict=True):
            names.setdefault(key, name)
    numbers = {key: number for number, key in enumerate(names)}

    columns = [np.zeros((8, 0))]
    for (keys, own_places, others), owners in blocks.items():
        periods = [numbers[key] for key in keys] or [default_period]
        block = _block(history, owners, keys, len(others), clearing is not None)
        block[0] = np.array(owners)[:, None, None]
        block[1] = np.array(periods)[:, None]
        block[2] = own_places + others
        columns.append(block[:, block[3:].any(axis=0)])
    table = np.concatenate(columns, axis=1)
    whole = table[:3].astype(np.int64)
    trials, totals, scatter, file_rows, may_empty = table[3:]
    has_no_squares = (scatter == 0) | (history.space.family == "bernoulli")
    cells = Cell(trials, totals, np.where((trials == 0) & (totals != 0) & has_no_squares, np.nan, scatter))
    width = max((len(episode.row.arms) for episode in episodes), default=1)
    return _in_order(
        Incoming(
            owners=whole[0],
            periods=whole[1],
            arms=whole[2],
            cells=cells,
            file_rows=file_rows,
            may_empty=may_empty,
            names=names,
            width=width,
        )
    )


def _block(history: History, owners: list[int], keys: tuple[str, ...], more_arms: int, is_clearing: bool) -> Floats:
    """Return `(8, episodes, periods, arms)` for episodes of one shape.

    The eight are the columns of Incoming, with a cell as three. The owners, periods and arms are left to fill in.
    """
    pasts = [history.pasts[owner] for owner in owners]
    if keys:
        by_episode = [past.log.counts for past in pasts]
    else:
        by_episode = [past.counts[None] for past in pasts]
    counts = np.array(by_episode).transpose(2, 0, 1, 3)
    arms = counts.shape[3]
    block = np.zeros((8, *counts.shape[1:3], arms + more_arms))
    block[3:6, :, :, :arms] = counts
    if history.rows:
        block[6, :, :, :arms] = [[history.rows.kept[owner, key] for key in keys or (START,)] for owner in owners]
    else:  # each cell that has anything is then a row
        block[6, :, :, :arms] = counts[:2].any(axis=0)
    if is_clearing:
        block[7] = (counts[0].any(axis=2) | ~counts[1].any(axis=2))[:, :, None]
    return block


def _in_order(table: Incoming) -> Incoming:
    """Sort the cells, and pool those of two spellings of one arm."""
    codes = table.codes(table.owners, table.periods, table.arms)
    _, firsts, groups = np.unique(codes, return_index=True, return_inverse=True)
    return table._replace(
        owners=table.owners[firsts],
        periods=table.periods[firsts],
        arms=table.arms[firsts],
        cells=pool(table.cells, groups, len(firsts)),
        file_rows=np.bincount(groups, table.file_rows, len(firsts)).astype(np.int64),
        may_empty=table.may_empty[firsts] > 0,
    )
