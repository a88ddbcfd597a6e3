"""Adding one record to an episode. A record under a batch's name is remembered, so that it counts once."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce

from slopewise.episode.outcomes import swap_outcome
from slopewise.formats.encoding import encode_name
from slopewise.model.cells import EMPTY, Cell
from slopewise.model.errors import InputError
from slopewise.model.names import AnyName, key_of, text_of
from slopewise.model.periods import check_spelling, is_date, is_unplanned, period_key
from slopewise.study.database.counts import (
    METRIC,
    NAMED,
    RECORDED,
    RECORDED_LATE,
    RECORDED_SQUARES,
    ROWS,
    CountRow,
    CountRows,
    add_counts,
    as_rows,
    columns_of,
    counts_from,
    counts_in,
    memos_of,
    put_counts,
    put_memos,
)
from slopewise.study.database.offers import forget_winner
from slopewise.study.database.plans import plans_of
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.saving import save
from slopewise.study.database.transaction import Transaction


class Recorder:
    """One record for one arm of a stored episode, which has been loaded with its traffic. `finish` stores the rest."""

    def __init__(self, transaction: Transaction, row: EpisodeRow, arm: int) -> None:
        self._transaction = transaction
        self._row = row
        self._arm = arm
        self._had_alarm = bool(row.state.log.traffic.faulty())
        self._gained = 0
        self._has_changed = False

    def add(self, cell: Cell, period: AnyName, metrics: Mapping[str, float]) -> None:
        """Add outcomes that have no name, and so always count."""
        log = self._row.state.log
        if period is None:
            period = log.open
        if cell.trials:
            old = self._stored(RECORDED, period_key(period))
            self._count(EMPTY, cell, period, is_live=True)
            put_counts(self._transaction, *self._as_row(RECORDED, old.plus(cell), period))
        else:  # a late outcome of trials that were counted before
            self._count(EMPTY, cell, period, is_live=True)
            source = RECORDED_LATE if math.isnan(cell.scatter) else RECORDED_SQUARES
            if cell.total:
                add_counts(self._transaction, *self._as_row(source, cell, period))
        log.measure(period, self._arm, cell.trials, metrics)

    def add_named(
        self, cell: Cell, period: AnyName, batch: AnyName, replace: bool, metrics: Mapping[str, float]
    ) -> None:
        """Add outcomes under a batch's name, unless they are there already."""
        source, period, earlier = self._place_of(cell, period, batch)
        kinds = {name: f"{METRIC}{name} {NAMED}{key_of(batch)}" for name in metrics}
        key = next(iter(earlier), period_key(period))
        memos = memos_of(self._transaction, [self._row.id], list(kinds.values()))
        measured = {name: memos.get((self._row.id, key, self._arm, kind), EMPTY) for name, kind in kinds.items()}
        if earlier and not replace:
            self._refuse_other_figures(batch, reduce(Cell.plus, earlier.values()), cell, measured, metrics)
            return
        for other in list(earlier)[1:]:
            self._put(source, earlier[other], EMPTY, other)
        if earlier:
            self._put(source, earlier[key], cell, key)
        else:
            self._put(source, EMPTY, cell, period)
        for name, total in metrics.items():
            self._replace_metric(name, key, measured[name], Cell(cell.trials, total))
        new_memos = (
            CountRow(self._row.id, key, self._arm, kinds[name], Cell(cell.trials, metrics[name])) for name in kinds
        )
        put_memos(self._transaction, new_memos)

    def finish(self) -> int:
        """Store the episode, and return the trials that it gained."""
        row = self._row
        if not self._has_changed:
            return 0
        if row.dormant or bool(row.state.log.traffic.faulty()) != self._had_alarm:
            self._transaction.invalidate_fits()
        row.dormant = False  # an imported episode that goes on is a running one
        if row.closed:
            forget_winner(self._transaction, row.id)
        save(self._transaction, [row])
        return self._gained

    def _place_of(self, cell: Cell, period: AnyName, batch: AnyName) -> tuple[str, AnyName, dict[str, Cell]]:
        """Return the source and the period of a named record, and what that name has already, by period.

        A batch that was planned or imported is a period, whose row this is, and so is a date while there is no plan.
        Any other goes to the open period.
        """
        row = self._row
        log = row.state.log
        source = NAMED + key_of(batch)
        key = period_key(batch)
        earlier = {
            found.period: found.cell
            for found in counts_from(self._transaction, [row.id], [source])
            if found.arm == self._arm and (period is None or found.period == period_key(period))
        }
        is_day = is_date(key) and cell.trials and is_unplanned(log.open)
        is_period = is_day or log.find(batch) or plans_of(self._transaction, [row], [key])
        if not earlier and is_period and (period is None or period_key(period) == key):
            stored = self._stored(ROWS, key)
            if stored.is_empty:
                return ROWS, batch, {}
            return ROWS, batch, {key: stored}
        if period is None:
            period = log.open
        return source, period, earlier

    def _refuse_other_figures(
        self, batch: AnyName, old: Cell, new: Cell, measured: Mapping[str, Cell], metrics: Mapping[str, float]
    ) -> None:
        """Refuse a record whose batch is stored already with other outcomes or metrics."""
        arm = self._row.arms.names[self._arm]
        already = f"batch {text_of(batch)!r} of episode {self._row.name!r} already has"
        for name, total in metrics.items():
            if measured[name].total != total:
                raise InputError(
                    f"{already} {measured[name].total:g} for the metric {name!r} of arm {arm!r}, not {total:g}; "
                    "to overwrite it, ask to `replace`"
                )
        if not old.same(new):
            hint = "" if new.trials else ". A late outcome needs a name of its own"
            raise InputError(f"{already} {old} for arm {arm!r}, not {new}; to overwrite it, ask to `replace`{hint}")

    def _replace_metric(self, name: str, key: str, old: Cell, new: Cell) -> None:
        metrics = self._row.state.log.metrics
        if old.is_empty:
            metrics.add(key, self._arm, new.trials, {name: new.total})
            return
        sums = metrics[name, key, self._arm]
        trials = sums.trials + new.trials - old.trials
        metrics[name, key, self._arm] = sums._replace(trials=trials, total=sums.total + new.total - old.total)

    def _stored(self, source: str, key: str) -> Cell:
        for found in as_rows(counts_in(self._transaction, [self._row.id], [key])):
            if (found.arm, found.source) == (self._arm, source):
                return found.cell
        return EMPTY

    def _put(self, source: str, old: Cell, new: Cell, period: AnyName) -> None:
        """Make `new` a source's share of the arm's outcomes in a period, in place of `old`."""
        self._count(old, new, period, is_live=source.startswith(NAMED))
        if not (old.is_empty and new.is_empty):
            put_counts(self._transaction, *self._as_row(source, new, period))

    def _as_row(self, source: str, cell: Cell, period: AnyName) -> tuple[CountRows, dict[str, AnyName]]:
        key = period_key(period)
        return columns_of([CountRow(self._row.id, key, self._arm, source, cell)]), {key: period}

    def _count(self, old: Cell, new: Cell, period: AnyName, is_live: bool) -> None:
        """Replace `old` by `new` in the episode in memory. A Bandit's rules apply, and refuse impossible outcomes."""
        encode_name(period)
        row = self._row
        gained = new.trials - old.trials
        if old.is_empty:
            row.state.take(row.arms, self._arm, new, period)
        else:
            swap_outcome(row.arms, row.state.counts, row.state.log, self._arm, old=old, new=new, period=period)
            row.state.answer(self._arm, max(gained, 0.0))
        row.state.log.see(period, self._arm, gained, is_live)
        self._transaction.count_recorded(max(abs(gained), 1))
        self._gained += int(gained)
        self._has_changed = True


def check_period(transaction: Transaction, rows: Sequence[EpisodeRow], name: AnyName) -> None:
    """Refuse a date in another spelling, unless one of these episodes has a period or a plan of that name."""
    encode_name(name)
    try:
        check_spelling(name)
    except InputError:
        if not any(row.state.log.find(name) for row in rows) and not plans_of(transaction, rows, [period_key(name)]):
            raise
