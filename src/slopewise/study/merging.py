"""The rule by which a file's rows meet what a study has.

A row is identified by its episode, arm and period. One that is new is stored, one that is there already changes
nothing, and one that has only grown is brought up to date. Any other is refused, unless the user has said what it is.
"""

import datetime
from collections import Counter
from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

from slopewise.model.arms import mean_range
from slopewise.model.errors import InputError
from slopewise.model.names import AnyName, key_of, text_of
from slopewise.model.outcomes import ROUNDING
from slopewise.model.periods import START, grown, is_date, is_unplanned, period_key
from slopewise.study.database.plans import plans_of
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.sources import EMPTY, Cell, Cells, cells_of
from slopewise.study.recording import LATE, NAMED, ROWS, TOTALS, Recorder

PEAK = "peak"  # not a share: what a row was before it was last corrected downward
NEW, ALREADY, CORRECTED = "new", "already there", "corrected"
STALE, NO_TRIALS = "older than what the study has", "no trials and no reward"


class Said(NamedTuple):
    """What the user has said of an import."""

    batch: AnyName = None  # the period of rows that have none
    replace: bool = False  # where it differs from the study, it is right
    stale: bool = False  # where it differs from the study, it is old
    extra: bool = False  # its trials are not among those that were recorded or served


class Merger:
    """Each method takes one episode's cells for one period, and returns what became of each arm's."""

    def __init__(self, recorder: Recorder, said: Said, served: Mapping[int, set[tuple[str, str]]], days: int) -> None:
        """A period that is named by a date lasts that many `days`."""
        self._recorder, self._said, self._served, self._days = recorder, said, served, days

    def merge_period(self, row: EpisodeRow, period: AnyName, cells: Cells, may_grow: bool) -> dict[int, str]:
        """An EMPTY cell is an arm that the file could have had in that period, and has not."""
        recorder, key, log, fates = self._recorder, period_key(period), row.state.log, {}
        found, newest = log.find(period), log.newest
        stored = (
            cells_of(found.counts) if found else cells_of(row.state.counts) if key == START and not log.count else {}
        )
        shares, late = recorder.share(row, ROWS, key), recorder.late_shares(row, key)
        for arm, cell in cells.items():
            if cell.total and not cell.trials:
                fates[arm] = self._merge_late(row, period, arm, cell)
                continue
            held, own = stored.get(arm, EMPTY), shares.get(arm, EMPTY)
            added = reduce(Cell.plus, (share.get(arm, EMPTY) for share in late), EMPTY)
            fates[arm], wanted = self._judge(row, period, arm, cell, held, own, added, may_grow)
            if wanted is not None:
                recorder.put(row, ROWS, arm, wanted, period)
        if NEW in fates.values() and any(cell.trials for cell in cells.values()) and not self._said.extra:
            if row.id in self._served:
                self._refuse_served(row, key)
            if is_date(key):
                self._refuse_same_days(row, key, newest)
        return fates

    def merge_totals(self, row: EpisodeRow, cells: Cells) -> dict[int, str]:
        """Rows without a period stand for the whole episode. What they grew by goes to the latest plan's period."""
        recorder, log, fates = self._recorder, row.state.log, {}
        stored, shares = cells_of(row.state.counts), recorder.shares(row, TOTALS)
        period = grown(log.count) if shares and is_unplanned(log.open) else log.open
        newest = sorted(shares, key=lambda key: -log.places.get(key, 0))
        for arm, cell in cells.items():
            parts = {key: shares[key][arm] for key in newest if arm in shares[key]}
            own = reduce(Cell.plus, parts.values(), EMPTY)
            fates[arm], wanted = self._judge(row, None, arm, cell, stored.get(arm, EMPTY), own, EMPTY, True)
            if wanted is None:
                continue
            if wanted.trials > own.trials:
                latest = parts.pop(period_key(period), EMPTY).plus(wanted.minus(own))
                parts = {period_key(period): latest} | parts
            for key, part in _fitted_to(row, parts, wanted).items():
                recorder.put(row, TOTALS, arm, part, period if key == period_key(period) else key)
        return fates

    def settle_totals(self, row: EpisodeRow, periods: Mapping[AnyName, Cells]) -> None:
        """Before rows with periods join totals that had none, which may or may not be the same trials."""
        shares, said = self._recorder.shares(row, TOTALS), self._said
        if not shares or said.extra:
            return
        if all(
            row.state.log.find(name) or period_key(name) in shares
            for name, cells in periods.items()
            if any(map(any, cells.values()))
        ):
            return  # each of these periods has been met before, and is judged by its rows
        theirs, ours = (Counter[int](), Counter[int]())
        for counter, tables in ((theirs, periods.values()), (ours, shares.values())):
            for cells in tables:
                counter.update({arm: int(cell.trials) for arm, cell in cells.items()})
        if not (said.replace and theirs >= ours):
            includes = "; if it includes them all, ask to `replace` them" * bool(theirs >= ours)
            raise InputError(
                f"episode {row.name!r} has {ours.total():,} trials that were imported without periods, and this "
                f"file has periods. If its trials are others, say that they are `extra`{includes}"
            )
        for key, cells in shares.items():
            for arm in list(cells):
                self._recorder.put(row, TOTALS, arm, EMPTY, key)

    def _judge(
        self, row: EpisodeRow, period: AnyName, arm: int, cell: Cell, held: Cell, own: Cell, late: Cell, may_grow: bool
    ) -> tuple[str, Cell | None]:
        """A row's fate, and what the files' share has to become, if it changes.

        Of the `held` outcomes, `own` came as such rows before, `late` as rows of late outcomes, and the rest directly.
        """
        said = self._said
        if held is EMPTY:
            return (NEW, cell) if cell.trials else (NO_TRIALS, None)
        if not (cell.trials or (said.replace and own.trials)):
            return NO_TRIALS, None
        imported = own.plus(late)
        direct = held.minus(imported)
        whole = imported if said.extra else held
        if cell.same(whole) or (cell.same(own) and not said.replace):
            return ALREADY, None
        if not imported.trials and said.extra:
            return NEW, cell
        if said.stale:
            return STALE, None
        where = f"{_where(row, period, arm)}: the study has {whole}, and the file {cell}"
        if direct is not EMPTY and not said.extra and (not said.replace or cell.trials < direct.trials):
            includes = "; if it includes them, ask to `replace`" * bool(cell.trials >= direct.trials)
            ways = f"If the file's trials are others, say that they are `extra`{includes}"
            ways += ". If earlier files had a `period`, name this one's too" * (period is None)
            raise InputError(f"{where}. Of the study's, {direct} came by the server, or by a record or `batch`. {ways}")
        key = START if period is None else period_key(period)
        peak = self._recorder.share(row, PEAK, key).get(arm)
        grew = _could_grow(row, whole, cell)
        if not said.replace and not (may_grow and grew and (peak is None or cell.trials > peak.trials)):
            other = "; if it holds only new outcomes, give it a `batch` name of its own" * (
                period is None or not may_grow
            )
            raise InputError(
                f"{where}. If the file corrects the study, as after a refund, ask to `replace`; if it is the older, "
                f"say that it is `stale`{other}"
            )
        if not grew and (peak is None or whole.trials >= peak.trials):
            self._recorder.note(row, PEAK, key, arm, whole)
        return CORRECTED, cell.minus(late).minus(EMPTY if said.extra else direct)

    def _merge_late(self, row: EpisodeRow, period: AnyName, arm: int, cell: Cell) -> str:
        """A second row of late outcomes could be more of them, or all so far. So it has to have a name, or replace."""
        said = self._said
        source = LATE if said.batch is None else f"{LATE}:{key_of(said.batch)}"
        old = self._recorder.share(row, source, period_key(period)).get(arm)
        if old is not None and (old.same(cell) or said.stale):
            return ALREADY if old.same(cell) else STALE
        if old is not None and not said.replace:
            raise InputError(
                f"{_where(row, period, arm)}: late outcomes of {old.total:g} were imported before, and the file has "
                f"{cell.total:g}. If they are further ones, give the file a `batch` name of its own; if they are "
                "all so far, ask to `replace`"
            )
        try:
            self._recorder.put(row, source, arm, cell, period)
        except InputError as error:
            raise InputError(f"episode {row.name!r}: {error}") from None
        return NEW if old is None else CORRECTED

    def _overlap(self, key: str, other: str) -> bool:
        """Whether a file's period and another date have a day in common."""
        if self._days > 1 and len(other) >= len(key):
            return 0 <= (datetime.date.fromisoformat(other[:10]) - datetime.date.fromisoformat(key)).days < self._days
        return other.startswith(key[:10]) or key.startswith(other[:10])

    def _refuse_same_days(self, row: EpisodeRow, key: str, newest: str) -> None:
        """The same trials may be there by month, day or hour, or as a record that was named for the day."""
        others = list(self._recorder.shares(row, NAMED + key).keys() - {key})
        if newest and (min(len(newest), 11) != min(len(key), 11) or self._days > 1):
            self._recorder.transaction.load_all([row])
            dated = (own for own in row.state.log.places if is_date(own) and own != key)
            others += [own for own in dated if min(len(own), len(key)) <= 10 and self._overlap(key, own)]
        if others:
            raise InputError(
                f"episode {row.name!r}, period {key!r}: the study has trials of that time already, in the period "
                f"{others[0]!r}. If the file's trials are others, say that they are `extra`; if not, name periods alike"
            )

    def _refuse_served(self, row: EpisodeRow, key: str) -> None:
        """Visitors who were assigned on the same day count already, whatever their period is called."""
        days = {day for period, day in self._served[row.id] if period != key}
        if is_date(key):
            days = {day for day in days if self._overlap(key, day)}
        elif plans_of(self._recorder.transaction, [row], key):
            return
        if days:
            raise InputError(
                f"episode {row.name!r}, period {key!r}: visitors were assigned on {max(days)}, and count as trials "
                "already. If the file's trials are others, say that they are `extra`; if not, leave that day out"
            )


def _could_grow(row: EpisodeRow, before: Cell, after: Cell) -> bool:
    """Whether more trials and more outcomes could have turned the one into the other."""
    if after.trials > before.trials and row.arms.family == "gaussian":
        return True
    return after.trials >= before.trials and after.total >= before.total - ROUNDING * abs(before.total)


def _where(row: EpisodeRow, period: AnyName, arm: int) -> str:
    return (
        f"episode {row.name!r}, {'' if period is None else f'period {text_of(period)!r}, '}arm {row.arms.names[arm]!r}"
    )


def _fitted_to(row: EpisodeRow, parts: dict[str, Cell], whole: Cell) -> dict[str, Cell]:
    """The parts, newest first, changed so that they add up to `whole`. The newest that can takes each change."""
    had, (low, high) = reduce(Cell.plus, parts.values(), EMPTY), mean_range(row.arms.family)
    fewer, change, fitted = had.trials - whole.trials, whole.total - had.total, {}
    for key, part in parts.items():
        trials = max(part.trials - fewer, 0.0)
        total = min(max(part.total + change, low * trials), high * trials) if trials else 0.0
        fewer, change = fewer - (part.trials - trials), change - (total - part.total)
        fitted[key] = Cell(trials, total, part.scatter) if trials else EMPTY
    spare = whole.scatter - reduce(Cell.plus, fitted.values(), EMPTY).scatter
    for key, part in fitted.items():
        if part.trials:
            fitted[key], spare = part._replace(scatter=max(part.scatter + spare, 0.0)), min(part.scatter + spare, 0.0)
    return fitted
