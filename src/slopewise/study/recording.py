"""Adding outcomes to a study's episodes, and remembering where they came from."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import reduce

from slopewise.episode.outcomes import swap_outcome
from slopewise.formats.encoding import encode_name
from slopewise.model.errors import InputError
from slopewise.model.names import AnyName, key_of, text_of
from slopewise.model.periods import check_spelling, is_date, is_unplanned, period_key
from slopewise.study.database.plans import plans_of
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.sources import EMPTY, Cell, Cells, Share, read_shares, write_shares
from slopewise.study.database.transaction import Transaction
from slopewise.study.database.visitors import forget_winner

# The sources of outcomes: rows of an episode, arm and period; an episode's totals so far, in the periods that they grew
# in; rows of late outcomes; and, after its prefix, the name under which a record is safe to send again.
ROWS, TOTALS, LATE, NAMED = "rows", "totals", "late", "batch:"
METRIC = "metric:"  # not a share of the outcomes: what a named record added to a metric


def check_distinct(episodes: Iterable[AnyName]) -> None:
    """Refuse names that a study cannot store, or cannot tell apart."""
    seen: dict[str, AnyName] = {}
    for name in episodes:
        encode_name(name)
        if (other := seen.setdefault(key_of(name), name)) is not name:
            raise InputError(f"two episodes, {other!r} and {name!r}, read the same, so a study cannot tell them apart")


class Recorder:
    """Outcomes for some stored episodes, within one transaction. `finish` stores them.

    It loads the `periods` that will be named, and the shares of those `sources`; None is all of them.
    """

    def __init__(
        self,
        transaction: Transaction,
        rows: Sequence[EpisodeRow],
        periods: Collection[AnyName],
        sources: Collection[str] | None = (),
    ) -> None:
        self.transaction, self.gained, self.changed = transaction, 0, set[int]()
        self._rows, self._recorded, self._taught, self._unsaved = rows, 0.0, False, dict[Share, Cells]()
        self._doubted = {row.id for row in rows if row.state.log.traffic.faulty()}
        for name in periods:
            encode_name(name)
        keys = {period_key(name) for name in periods if name is not None}
        found = read_shares(transaction, rows, sources, keys) if sources != () else {}
        self._shares: dict[int, dict[tuple[str, str], Cells]] = defaultdict(dict)
        for (episode, source, key), cells in found.items():
            self._shares[episode][source, key] = cells

    def share(self, row: EpisodeRow, source: str, key: str) -> Cells:
        return self._shares[row.id].get((source, key), {})

    def shares(self, row: EpisodeRow, source: str) -> dict[str, Cells]:
        """By the period's key."""
        return {key: cells for (own, key), cells in self._shares[row.id].items() if own == source and cells}

    def late_shares(self, row: EpisodeRow, key: str) -> list[Cells]:
        return [
            cells for (source, own), cells in self._shares[row.id].items() if own == key and source.startswith(LATE)
        ]

    def add(self, row: EpisodeRow, arm: int, cell: Cell, period: AnyName = None, served: bool = False) -> None:
        """Outcomes that have no name, and so always count. `served` trials were drawn from the plan, so match it."""
        self._change(row, arm, EMPTY, cell, period := row.state.log.open if period is None else period)
        row.state.log.see(period, arm, cell.trials * (not served), live=True)
        self.wake(row)

    def add_named(
        self,
        row: EpisodeRow,
        arm: int,
        cell: Cell,
        period: AnyName,
        batch: AnyName,
        replace: bool,
        metrics: Mapping[str, float],
    ) -> None:
        """A batch that was planned or imported is a period, whose row this is, and so is a date while there is no plan.

        Any other goes to the open period.
        """
        source, key, log = NAMED + key_of(batch), period_key(batch), row.state.log
        earlier = [own for own, cells in self.shares(row, source).items() if arm in cells]
        earlier = [own for own in earlier if period is None or own == period_key(period)]
        is_day = is_date(key) and cell.trials and is_unplanned(log.open)
        is_period = is_day or log.find(batch) or plans_of(self.transaction, [row], key)
        if not earlier and is_period and (period is None or period_key(period) == key):
            source, period, earlier = ROWS, batch, [key] * (arm in self.share(row, ROWS, key))
        old = reduce(Cell.plus, (self.share(row, source, own)[arm] for own in earlier), EMPTY)
        if earlier and not replace:
            for name, total in metrics.items():
                if (had := self.share(row, f"{METRIC}{name} {NAMED}{key}", earlier[0]).get(arm, EMPTY).total) != total:
                    raise InputError(
                        f"batch {text_of(batch)!r} of episode {row.name!r} already has {had:g} for the metric {name!r} "
                        f"of arm {row.arms.names[arm]!r}, not {total:g}; to overwrite it, ask to `replace`"
                    )
            if not old.same(cell):
                raise InputError(
                    f"batch {text_of(batch)!r} of episode {row.name!r} already has {old} for arm "
                    f"{row.arms.names[arm]!r}, not {cell}; to overwrite it, ask to `replace`"
                    + ". A late outcome needs a name of its own"
                    * (not cell.trials)
                )
            return
        for own in earlier[1:]:
            self.put(row, source, arm, EMPTY, own)
        self.put(row, source, arm, cell, period := earlier[0] if earlier else log.open if period is None else period)
        for name, total in metrics.items():  # a metric remembers no batches, so the source does
            own = f"{METRIC}{name} {NAMED}{key}"
            before = self.share(row, own, period_key(period)).get(arm, EMPTY)
            if before is EMPTY:
                log.measure(period, arm, cell.trials, {name: total})
            else:
                sums = log.metrics[place := (name, period_key(period), arm)]
                log.metrics[place] = sums._replace(
                    trials=sums.trials + cell.trials - before.trials, total=sums.total + total - before.total
                )
            self.note(row, own, period_key(period), arm, Cell(cell.trials, total))
        self.wake(row)

    def put(self, row: EpisodeRow, source: str, arm: int, cell: Cell, period: AnyName) -> None:
        """Make this a source's share of an arm's outcomes in a period."""
        self._change(row, arm, old := self.share(row, source, key := period_key(period)).get(arm, EMPTY), cell, period)
        row.state.log.see(period, arm, cell.trials - old.trials, live=source.startswith(NAMED))
        self.note(row, source, key, arm, cell)

    def note(self, row: EpisodeRow, source: str, key: str, arm: int, cell: Cell) -> None:
        """Remember a cell, without counting it."""
        cells = self._unsaved[row.id, source, key] = self._shares[row.id].setdefault((source, key), {})
        cells[arm] = cell
        if not (cell.trials or cell.total):
            del cells[arm]

    def wake(self, row: EpisodeRow) -> None:
        """An imported episode that goes on is a running one."""
        self._taught |= row.dormant
        row.dormant = False

    def finish(self, keep_winners: bool = False, taught: bool = False) -> int:
        """Returns the trials gained. A closed episode's winner is sought again if its counts changed, unless kept."""
        changed = [row for row in self._rows if row.id in self.changed]
        for row in changed:
            self._taught |= bool(row.state.log.traffic.faulty()) != (row.id in self._doubted)
            if row.closed and not keep_winners:
                forget_winner(self.transaction, row.id)
        write_shares(self.transaction, self._unsaved)
        self.transaction.save(changed, (taught or self._taught) and bool(changed), self._recorded)
        return self.gained

    def _change(self, row: EpisodeRow, arm: int, old: Cell, new: Cell, period: AnyName) -> None:
        state = row.state
        if old is EMPTY:
            state.take(row.arms, arm, new, period)
        elif old != new:
            swap_outcome(row.arms, state.counts, state.log, arm, old, new, period)
            state.answer(arm, max(new.trials - old.trials, 0.0))
        self.gained += int(new.trials - old.trials)
        self._recorded += max(abs(new.trials - old.trials), 1)
        self.changed.add(row.id)


def check_period(transaction: Transaction, rows: Sequence[EpisodeRow], name: AnyName) -> None:
    """A date in another spelling is refused, unless one of these episodes has a period or a plan of that name."""
    try:
        check_spelling(name)
    except InputError:
        if not any(row.state.log.find(name) for row in rows) and not plans_of(transaction, rows, period_key(name)):
            raise
