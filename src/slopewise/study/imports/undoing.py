"""Taking an import back. Each row that it wrote becomes what it was, if nothing has built on it since."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from slopewise.model.cells import EMPTY, Cell
from slopewise.model.errors import InputError
from slopewise.study.database import schema
from slopewise.study.database.counts import (
    AHEAD,
    CREDITED,
    CREDITED_THEN,
    SERVED,
    CountRow,
    as_rows,
    counts_in,
    memos_of,
    put_memos,
    within_lead,
)
from slopewise.study.database.journal import Edit, Values, rows_at, take_edits
from slopewise.study.database.loading import bare_episodes, with_counts
from slopewise.study.database.offers import forget_winner
from slopewise.study.database.removing import (
    arms_in_use,
    delete_episodes,
    delete_rows,
    keys_of,
    last_paid_periods,
    listed_arms_with_counts,
    set_columns,
)
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.saving import save
from slopewise.study.database.transaction import Transaction
from slopewise.study.imports.writing import Writes

SETTINGS = "payoff", "features", "split"  # the columns of an episode that an import may change, beside its arms
OF_ARMS = "arms", "payoff", "allowed", "unconfirmed", "pending"  # and those that go with its arms
PROGRESS = "dormant", "traffic"  # and those that follow from its counts
BOOKKEEPING = "version", "pending"  # which other imports change even when they are taken back
PENDING_BYTES = 16  # for each arm: two doubles


class _Key(NamedTuple):
    """The primary key of a row of counts, or of a memo."""

    episode: int
    period: str
    arm: int
    source: str  # or a memo's kind


def undo_import(transaction: Transaction, number: int) -> None:
    """See `Study.undo`."""
    edits, added_arms = take_edits(transaction, number)
    ids = {edit.episode for own in edits.values() for edit in own}
    rows = {row.id: row for row in with_counts(transaction, bare_episodes(transaction, keys_of(transaction, ids)))}
    edits = {table: [edit for edit in own if edit.episode in rows] for table, own in edits.items()}
    of_episodes = edits.pop(schema.episodes, [])
    as_found = rows_at(transaction, schema.episodes, [edit.after for edit in of_episodes])

    of_memos = edits.get(schema.memos, [])
    edits[schema.memos] = [edit for edit in of_memos if not _is_lead(edit)]
    owed = _undo_leads(transaction, [edit for edit in of_memos if _is_lead(edit)])
    _undo_counts(transaction, rows, edits.pop(schema.counts, []), owed)
    for table, own in edits.items():
        _undo_rows(transaction, rows, table, own)
    for row in rows.values():
        if row.closed:
            forget_winner(transaction, row.id)
    _undo_settings(transaction, of_episodes, as_found, _repriced_later(transaction, edits.get(schema.payoffs, [])))
    _retire_unused(transaction, added_arms)
    transaction.invalidate_fits()
    transaction.note(f"Took import {number} back")


def _retire_unused(transaction: Transaction, added_arms: list[int]) -> None:
    """Retire the import's arms that have no counts left; see `placing.offer_undone_arms`."""
    if not added_arms or transaction.listed is None:
        return
    used = listed_arms_with_counts(transaction, added_arms)
    unused = [arm for arm in added_arms if transaction.active[arm] and arm not in used]
    active = transaction.active.copy()
    active[unused] = False
    transaction.set_listed(transaction.listed, active)
    transaction.change_settings(undone_arms=[*transaction.undone_arms(), *unused])


def _is_lead(memo_edit: Edit) -> bool:
    return _key_of(memo_edit.after).source == AHEAD


def _undo_leads(transaction: Transaction, edits: list[Edit]) -> dict[_Key, float]:
    """Put back the leads that files had over the server, and return the rewards that are owed to its credited rows.

    What has reached the server since the import was either passed over or credited. Without the import, it would
    first have used up the lead of any earlier file, and only the rest would have been credited.
    """
    now = rows_at(transaction, schema.memos, [edit.after for edit in edits])
    credited_since = _credited_since(transaction, edits)
    restored = []
    owed = {}
    for before, after in edits:
        key = _key_of(after)
        passed_over = _lead_of(after) - _lead_of(now.get(key, after))
        used_up = 0.0
        if before is not None:
            lead = _lead_of(before)
            used_up = within_lead(lead, passed_over + credited_since[key])
            restored.append(CountRow._make((*key, Cell(0.0, lead - used_up))))
        if passed_over != used_up:
            owed[key._replace(source=CREDITED)] = passed_over - used_up
    put_memos(transaction, restored)
    delete_rows(transaction, schema.memos, [_key_of(after) for before, after in edits if before is None])
    return owed


def _credited_since(transaction: Transaction, leads: list[Edit]) -> dict[_Key, float]:
    """Return the reward that the server has credited since each of these leads was set, by the lead's key."""
    episodes = {edit.episode for edit in leads}
    then = memos_of(transaction, episodes, [CREDITED_THEN])
    now = _cells_now(transaction, leads)
    since = {}
    for edit in leads:
        key = _key_of(edit.after)
        credited = now.get(key._replace(source=CREDITED), EMPTY)
        since[key] = credited.total - then[key._replace(source=CREDITED_THEN)].total
    return since


def _cells_now(transaction: Transaction, edits: list[Edit]) -> dict[_Key, Cell]:
    """Return the stored counts of the episodes and periods that these edits are about."""
    found = counts_in(transaction, {edit.episode for edit in edits}, {edit.period for edit in edits})
    return {_key_of(row): row.cell for row in as_rows(found)}


def _undo_counts(
    transaction: Transaction, rows: Mapping[int, EpisodeRow], edits: list[Edit], owed: Mapping[_Key, float]
) -> None:
    """Put the counts back. The server's rows may have grown since: they get what the import took, and what is owed."""
    now = _cells_now(transaction, edits)
    wanted = {}
    for before, after in edits:
        key = _key_of(after)
        old = EMPTY if before is None else _cell_of(before)
        if key.source in (SERVED, CREDITED):
            wanted[key] = Cell(*np.add(now.get(key, EMPTY), np.subtract(old, _cell_of(after))))
        elif now.get(key, EMPTY).same(_cell_of(after)):
            wanted[key] = old
        else:
            raise _changed_since(rows[key.episode], key.period)
    wanted |= _with_late_rewards(now | wanted, owed)
    _refuse_orphans(rows, now | wanted)
    writes = Writes({})
    for key, cell in wanted.items():
        writes.replace(CountRow._make((*key, cell)), now.get(key, EMPTY))
    watched = writes.store(transaction, list(rows.values()))
    save(transaction, [rows[number] for number in watched])
    delete_rows(transaction, schema.counts, [key for key, cell in wanted.items() if cell.is_empty])


def _with_late_rewards(cells: Mapping[_Key, Cell], rewards: Mapping[_Key, float]) -> dict[_Key, Cell]:
    """Return the rows that these rewards go to, with the rewards added.

    Their squares are not known, so they leave the pooled scatter as it is, as in `cells.pool`. They get the squares
    that do so, since NaN would erase those that the row has, and those of its later outcomes.
    """
    with_squares: dict[Values, Cell] = defaultdict(Cell)
    for (number, period, arm, _), cell in cells.items():
        if cell.trials or not np.isnan(cell.scatter):
            with_squares[number, period, arm] = with_squares[number, period, arm].plus(cell)
    grown = {}
    for key, reward in rewards.items():
        held = with_squares[key.episode, key.period, key.arm]
        squares = reward * (2 * held.total + reward) / max(held.trials, 1)
        grown[key] = cells.get(key, EMPTY).plus(Cell(0.0, reward, squares))
    return grown


def _key_of(values: Values) -> _Key:
    return _Key._make(values[: len(_Key._fields)])


def _lead_of(memo: Values) -> float:
    """Return the reward by which a memo says that a file was ahead of the server."""
    *_, total = memo
    return float(total)


def _cell_of(values: Values) -> Cell:
    """Return the cell of a row of counts."""
    trials, total, scatter = values[4:7]
    if scatter is None:
        scatter = np.nan
    return Cell(trials, total, scatter)


def _refuse_orphans(rows: Mapping[int, EpisodeRow], cells: Mapping[_Key, Cell]) -> None:
    """Late outcomes that came since must keep the trials that they belong to."""
    sums: dict[Values, tuple[float, float]] = defaultdict(lambda: (0.0, 0.0))
    for (number, period, arm, _), cell in cells.items():
        trials, total = sums[number, period, arm]
        sums[number, period, arm] = trials + cell.trials, total + cell.total
    for (number, period, _), (trials, total) in sums.items():
        if not trials and abs(total) > 1e-9:
            raise _changed_since(rows[number], period)


def _undo_rows(transaction: Transaction, rows: Mapping[int, EpisodeRow], table: sa.Table, edits: list[Edit]) -> None:
    width = len(table.primary_key)
    now = rows_at(transaction, table, [edit.after for edit in edits])
    for edit in edits:
        if now.get(edit.after[:width]) != edit.after:
            raise _changed_since(rows[edit.episode], edit.period)
    transaction.put(table, (edit.before for edit in edits if edit.before is not None))
    delete_rows(transaction, table, [edit.after[:width] for edit in edits if edit.before is None])
    if table is schema.designs:
        transaction.touch_periods({edit.period: edit.period for edit in edits})


def _repriced_later(transaction: Transaction, edits: list[Edit]) -> set[int]:
    """Return the episodes that have payoffs for a later period than this import gave. Their present ones stand."""
    given: dict[int, str] = {}
    for edit in edits:
        given[edit.episode] = max(edit.period, given.get(edit.episode, ""))
    return {number for number, last in last_paid_periods(transaction, given).items() if last > given[number]}


def _undo_settings(
    transaction: Transaction, edits: list[Edit], as_found: Mapping[Values, Values], repriced: set[int]
) -> None:
    """A setting that has been changed again since stays. So does a new episode, or arm, that has been used since."""
    widths = arms_in_use(transaction, [edit.episode for edit in edits])
    unused = []
    for edit in edits:
        number = edit.episode
        after = _by_column(edit.after)
        now = _by_column(as_found[number,])
        changed_since = {name for name in now if now[name] != after[name]} - set(BOOKKEEPING)
        is_untouched = changed_since <= set(PROGRESS)
        if edit.before is None:
            if number not in widths and is_untouched:
                unused.append(number)
            continue
        before = _by_column(edit.before)
        columns = {name for name in SETTINGS if now[name] == after[name]}
        if number in repriced:
            columns.discard("payoff")
        if not changed_since:
            columns.update(PROGRESS)
        arms_before = _arm_count(before)
        if arms_before != _arm_count(after):  # it added arms, and the columns that go by arm must stay in step
            columns.discard("payoff")
            if is_untouched and widths.get(number, 0) <= arms_before:
                columns.update(OF_ARMS)
        if values := {name: before[name] for name in columns if before[name] != after[name]}:
            set_columns(transaction, number, values)
    delete_episodes(transaction, unused)


def _arm_count(episode: Mapping[str, Any]) -> int:
    """Return how many arms an episode had when its row was stored, which the size of its pending trials shows."""
    return len(episode["pending"]) // PENDING_BYTES


def _by_column(episode: Values) -> dict[str, Any]:
    return dict(zip(schema.episodes.c.keys(), episode, strict=True))


def _changed_since(row: EpisodeRow, period: str) -> InputError:
    return InputError(
        f"episode {row.name!r}, period {period!r} has changed since that import. Take any later import of it back "
        "first, or else leave the period out"
    )
