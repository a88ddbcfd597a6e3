"""The one rule for a file and the server's own counts of a period.

A file that may `replace` is right, and includes the visitors that were served so far. Later visitors add to it. So do
later outcomes, but for those that the file had first: a memo says by how much it was ahead, and they use that up.
Say the server has 3 orders and the file 5. The study then has 5, and passes over the next 2 that reach the server.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from slopewise.model.cells import EMPTY, Cell
from slopewise.study.database.counts import (
    AHEAD,
    CREDITED,
    CREDITED_THEN,
    LATE,
    ROWS,
    SERVED,
    CountRow,
    CountRows,
    as_rows,
    memos_of,
    put_memos,
)
from slopewise.study.database.transaction import Transaction
from slopewise.study.imports.incoming import SO_FAR, Imported, Incoming
from slopewise.study.imports.merging import Fate, Merged, is_late
from slopewise.study.imports.writing import Writes


def over_other_sources(
    transaction: Transaction,
    writes: Writes,
    episodes: Sequence[Imported],
    incoming: Incoming,
    found: CountRows,
    merged: Merged,
) -> Merged:
    """Make the recorded and served rows among `found` give way to the cells that the file corrects."""
    others = np.flatnonzero([source != ROWS for source in found.sources])
    by_cell: dict[tuple[int, str, int], dict[str, Cell]] = defaultdict(dict)
    for row in as_rows(found.at(others)):
        by_cell[row[:3]][row.source] = row.cell
    if not by_cell:
        return merged
    keys = list(incoming.names)
    ahead = memos_of(transaction, {cell[0] for cell in by_cell}, [AHEAD])
    memos = []
    is_row = (merged.fates == Fate.CORRECTED) & (incoming.periods != SO_FAR) & ~is_late(incoming)
    stored_totals = _totals_by_cell(found)
    for place in np.flatnonzero(is_row).tolist():
        cell = episodes[incoming.owners[place]].row.id, keys[incoming.periods[place]], int(incoming.arms[place])
        sources = by_cell.get(cell, {})
        given = incoming.cells.at(place)
        if SERVED in sources:
            lead = ahead.get((*cell, AHEAD), EMPTY).total + given.total - stored_totals[cell]
            memos.append(CountRow(*cell, AHEAD, Cell(0.0, lead)))
            credited = EMPTY
            if given.trials:  # a file's row of 0 trials empties the credited row too
                credited = sources.get(CREDITED, EMPTY)
            memos.append(CountRow(*cell, CREDITED_THEN, Cell(0.0, credited.total)))
        if merged.is_short[place]:
            wanted = _fitted_into(given, sources, cell, writes)
            merged.wanted.trials[place], merged.wanted.total[place], merged.wanted.scatter[place] = wanted
    put_memos(transaction, memos)
    return merged


def _totals_by_cell(found: CountRows) -> dict[tuple[int, str, int], float]:
    totals: dict[tuple[int, str, int], float] = defaultdict(float)
    for row in as_rows(found):
        totals[row[:3]] += row.cell.total
    return totals


def _fitted_into(given: Cell, sources: dict[str, Cell], cell: tuple[int, str, int], writes: Writes) -> Cell:
    """Cut the other sources down to a file's row that has fewer trials than they, and return what is left of the row.

    Records go. Served visitors stay as far as there is room, since the split alarm does not check those.
    """
    left = given
    for source, old in sources.items():
        new = EMPTY
        if source == SERVED:
            new = Cell(min(old.trials, given.trials))
        elif given.trials and (source == CREDITED or source.startswith(LATE)):
            new = old
        if new is not old:
            writes.replace(CountRow(*cell, source, new), old)
        left = Cell(left.trials - new.trials, left.total - new.total, left.scatter)
    if left.trials:
        return left
    if not given.scatter:
        return Cell(0.0, left.total, np.nan)
    # Without trials of its own, a row holds the squares that it adds.
    squares = (
        given.scatter + given.total**2 / max(given.trials, 1) - np.nan_to_num(sources.get(CREDITED, EMPTY).scatter)
    )
    return Cell(0.0, left.total, squares)
