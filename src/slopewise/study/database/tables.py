"""Many episodes' counts and planned trials as arrays, read from their rows or from packs of them.

Reading a row takes a microsecond, and a catalogue has hundreds for each product. So the episodes are put on *shelves*
by their position, and one shelf's rows of one period are also kept as a *pack*. A pack stands until its period is
next written to. It is only a cache: any may be deleted at any time.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from slopewise.compiled.types import Floats, Ints
from slopewise.model.arms import mean_range
from slopewise.model.cells import pool
from slopewise.study.database.counts import COUNT_COLUMNS, SERVED, as_columns
from slopewise.study.database.rows import EpisodeRow, packed
from slopewise.study.database.schema import counts, designs, episodes, packs, periods, plans
from slopewise.study.database.statements import MOST_KEYS, select_among
from slopewise.study.database.transaction import Transaction

SHELF = 1024  # episodes
FEWEST_PACKED = 32  # episodes of a shelf that must be wanted, for all its packs to be worth reading
MOST_PACKED_PERIODS = 5000  # in a study; with more, its episodes can hardly share them
# The columns of a Table's slots...
EPISODE, PERIOD, ARRIVAL, PLAN, DESIGN, WIDTH = range(6)
# ...and of its cells.
TRIALS, TOTAL, SCATTER, CHECKED, PLANNED = range(5)
NONE = -1


class Table(NamedTuple):
    """A *slot* is one period of one episode, and has a cell for each arm up to the last that has anything.

    Attributes:
        slots: `(S, 6)` the episode's id; the period's position in `keys`; when its first counts arrived, or NONE; the
            number of the latest plan that its traffic is held against, or NONE; its stored Design, or NONE; and
            how many cells it has.
        cells: `(C, 5)` of one slot after another: trials, total and scatter; the trials that the server did not
            assign itself; and those of that plan.
        keys, names: of the periods. The names are JSON.
    """

    slots: Ints
    cells: Floats
    keys: list[str]
    names: list[str]


def tables_of(transaction: Transaction, rows: Sequence[EpisodeRow]) -> Iterator[tuple[list[EpisodeRow], Table]]:
    """Yield some of the stored episodes at a time, with a table that has theirs and perhaps others'."""
    shelves = defaultdict(list)
    for row in rows:
        shelves[row.position // SHELF].append(row)
    crowded = [shelf for shelf, members in shelves.items() if len(members) >= FEWEST_PACKED]
    of_study = sa.select(periods).where(periods.c.study == transaction.id)
    known: Sequence[Any] = []
    if crowded:
        known = transaction.connection.execute(of_study.limit(MOST_PACKED_PERIODS + 1)).all()
    if len(known) <= MOST_PACKED_PERIODS:
        for shelf in crowded:
            yield shelves.pop(shelf), _from_packs(transaction, shelf, known)
    others = [row for members in shelves.values() for row in members]
    for start in range(0, len(others), SHELF):
        members = others[start : start + SHELF]
        table = _from_rows(transaction, [row.id for row in members], None)
        names = {row.key: row.name for row in select_among(transaction.connection, of_study, periods.c.key, table.keys)}
        yield members, table._replace(names=[names[key] for key in table.keys])


def _from_packs(transaction: Transaction, shelf: int, known: Sequence[Any]) -> Table:
    """Read what is packed, and pack the rest for the transaction to store if it writes."""
    revisions = {period.key: period.revision for period in known}
    query = sa.select(*packs.c["period", "revision", "slots", "cells"])
    query = query.where(packs.c.study == transaction.id, packs.c.shelf == shelf)
    found = {
        key: (np.frombuffer(slots, "<i8").reshape(-1, 6), np.frombuffer(cells, "<f8").reshape(-1, 5))
        for key, revision, slots, cells in transaction.connection.execute(query)
        if revisions.get(key) == revision
    }
    if stale := [key for key in revisions if key not in found]:
        on_shelf = episodes.c.position.between(shelf * SHELF, (shelf + 1) * SHELF - 1)
        fresh = _from_rows(
            transaction, sa.select(episodes.c.id).where(episodes.c.study == transaction.id, on_shelf), stale
        )
        slot_ends = np.searchsorted(fresh.slots[:, PERIOD], np.arange(len(fresh.keys) + 1))
        cell_ends = np.append(0, fresh.slots[:, WIDTH].cumsum())[slot_ends]
        places = {key: place for place, key in enumerate(fresh.keys)}
        for key in stale:
            first = last = 0
            if key in places:
                first = places[key]
                last = first + 1
            slots = fresh.slots[slot_ends[first] : slot_ends[last]]
            cells = fresh.cells[cell_ends[first] : cell_ends[last]]
            found[key] = slots, cells
            transaction.unstored_packs[shelf, key] = revisions[key], slots.astype("<i8").tobytes(), packed(cells)
    slots = np.concatenate([np.zeros((0, 6), np.int64), *(found[key][0] for key in revisions)])
    slots[:, PERIOD] = np.arange(len(revisions)).repeat([len(found[key][0]) for key in revisions])
    cells = np.concatenate([np.zeros((0, 5)), *(found[key][1] for key in revisions)])
    return Table(slots, cells, list(revisions), [period.name for period in known])


def _queries(among: Any, keys: Sequence[str] | None) -> tuple[Any, Any, Any]:
    """Return the queries for these episodes' counts, checked plans and designs, in these periods or in all."""
    counted = sa.select(*COUNT_COLUMNS, counts.c.arrival).where(counts.c.episode.in_(among))
    planned = sa.select(*plans.c["episode", "period", "arm", "number", "trials"])
    planned = planned.where(plans.c.episode.in_(among), plans.c.is_checked)
    designed = sa.select(designs).where(designs.c.episode.in_(among))
    if keys is not None and len(keys) <= MOST_KEYS:
        designed = designed.where(designs.c.period.in_(keys))
        counted = counted.where(counts.c.period.in_(keys))
        planned = planned.where(plans.c.period.in_(keys))
    has_any = (counts.c.trials != 0) | (counts.c.total != 0)  # a period that was emptied is no period
    return counted.where(has_any | (counts.c.scatter != 0)), planned, designed


def _from_rows(transaction: Transaction, among: Any, keys: Sequence[str] | None) -> Table:
    """Return the table of the episodes with these ids, in these periods or in all. Slots are in order of period."""
    counted, planned, designed = _queries(among, keys)
    count_rows = transaction.connection.execute(counted).all()
    plan_columns = list(zip(*transaction.connection.execute(planned).all(), strict=True)) or [()] * 5
    found = as_columns(count_rows)
    plan_episodes, plan_arms, numbers, plan_trials = np.array([plan_columns[0], *plan_columns[2:]], np.int64)

    # Number the slots, and give each as many cells as its last arm needs.
    places: dict[str, int] = {}
    period_of = np.array([places.setdefault(key, len(places)) for key in (*found.periods, *plan_columns[1])], np.int64)
    codes, slot_of = np.unique((period_of << 32) + np.append(found.episodes, plan_episodes), return_inverse=True)
    arm_of = np.append(found.arms, plan_arms)
    slots = np.full((len(codes), 6), NONE)
    slots[:, PERIOD], slots[:, EPISODE] = np.divmod(codes, 1 << 32)
    np.maximum.at(slots[:, WIDTH], slot_of, arm_of + 1)
    cell_of = (slots[:, WIDTH].cumsum() - slots[:, WIDTH])[slot_of] + arm_of
    cells = np.zeros((int(slots[:, WIDTH].sum()), 5))

    of_counts = slice(len(count_rows))
    slots[slot_of[of_counts], ARRIVAL] = np.iinfo(np.int64).max
    np.minimum.at(slots[:, ARRIVAL], slot_of[of_counts], np.array([row[-1] for row in count_rows], np.int64))
    trials, totals, scatter = pool(found.cells, cell_of[of_counts], len(cells))
    low, high = mean_range(transaction.space.family)
    cells[:, TRIALS] = trials
    cells[:, TOTAL] = np.clip(totals, low, high * np.maximum(trials, 1)) * (trials > 0)  # only rounding is cut off
    cells[:, SCATTER] = np.where(trials > 0, scatter, 0)
    is_checked = np.array([source != SERVED for source in found.sources], np.bool_)
    cells[:, CHECKED] = np.bincount(cell_of[of_counts], found.cells.trials * is_checked, len(cells))

    of_plans = slice(len(count_rows), None)
    np.maximum.at(slots[:, PLAN], slot_of[of_plans], numbers)
    is_latest = numbers == slots[slot_of[of_plans], PLAN]
    cells[cell_of[of_plans][is_latest], PLANNED] = plan_trials[is_latest]

    stated = [
        ((places[key] << 32) + episode, design)
        for episode, key, design in transaction.connection.execute(designed).all()
        if key in places
    ]
    stated_codes, stated_designs = np.array(stated, np.int64).reshape(-1, 2).T
    _, own_slots, rows = np.intersect1d(codes, stated_codes, assume_unique=True, return_indices=True)
    slots[own_slots, DESIGN] = stated_designs[rows]
    return Table(slots, cells, list(places), [])
