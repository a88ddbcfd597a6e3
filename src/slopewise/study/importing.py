"""Bringing a History into a study: its arms, its settings and its rows, with an account of each row."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from types import MappingProxyType
from typing import cast

import numpy as np

from slopewise.model.arms import Arms
from slopewise.model.errors import InputError
from slopewise.model.history import SKIPPED, History, Past
from slopewise.model.metrics import FAILED
from slopewise.model.names import AnyName
from slopewise.model.payoffs import has_payoffs
from slopewise.model.periods import Period, period_key
from slopewise.model.placing import subset
from slopewise.model.wording import counted
from slopewise.study.arms import add_own, extend_list, find_arm, in_study, listed_arms, position_in, with_arm
from slopewise.study.database.rows import LISTED, RANGED, SEEN, EpisodeRow
from slopewise.study.database.sources import EMPTY, Cells, cells_of
from slopewise.study.database.transaction import Transaction, episode_key
from slopewise.study.database.visitors import days_served
from slopewise.study.merging import ALREADY, CORRECTED, NEW, NO_TRIALS, STALE, Merger, Said
from slopewise.study.recording import NAMED, ROWS, TOTALS, Recorder, check_period
from slopewise.study.settings import identity_of, revise_all
from slopewise.study.traits import options_in, take_beside, take_payoffs


class Account(int):
    """What an import did. As a number it is the trials that the study gained.

    Attributes:
        new, already, corrected: how many rows were stored, were there already, and changed what was there.
        left_out: how many rows were not stored, by reason.
        emptied: how many stored rows `replace` took away because the file has none for them.
        reward: by how much the sum of the rewards changed.
    """

    new = already = corrected = emptied = 0
    reward = 0.0
    left_out: Mapping[str, int] = MappingProxyType({})

    @property
    def rows(self) -> int:
        """How many were read."""
        return self.new + self.already + self.corrected + sum(self.left_out.values())

    def text(self) -> str:
        parts = [f"{self.new:,} {NEW}", f"{self.already:,} {ALREADY}", f"{self.corrected:,} {CORRECTED}"]
        parts += [f"{count:,} left out ({reason})" for reason, count in self.left_out.items()]
        emptied = f" It empties {counted(self.emptied, 'stored row')} that the file lacks." * bool(self.emptied)
        change = f" Rewards change by {self.reward:+,.10g} in all." * bool(self.corrected)
        return f"Of {counted(self.rows, 'row')}: {', '.join(parts)}.{emptied}{change}"


def store_history(transaction: Transaction, history: History, said: Said, add_arms: bool, distinct: bool) -> Account:
    if history.space.family != transaction.space.family:
        raise InputError(
            f"the history has {history.space.family} rewards, but the study has {transaction.space.family}"
        )
    rows = transaction.named(history.episodes, set(map(episode_key, history.episodes)) if distinct else ())
    before = [None if not row.id else identity_of(row) for row in rows]
    rewards = sum(row.state.counts[1].sum() for row in rows)
    places = _places(transaction, history, rows, add_arms)
    for row in rows:
        row.dormant |= not row.id and said.batch is None
    transaction.insert(rows)
    dated = [past.log.count > 0 or said.batch is not None for past in history.pasts]
    names = {period.name for past in history.pasts for period in past.log} | {said.batch}
    running, older = bool(history.rows and history.rows.cumulative), set[int]()
    sources = [TOTALS, *(NAMED + period_key(name) for name in names if name is not None)]
    recorder = Recorder(transaction, rows, names, sources if all(dated) and not running else None)
    if said.batch is not None and not any(past.log.count for past in history.pasts):
        check_period(transaction, rows, said.batch)
    for name in () if distinct else names - {said.batch}:
        check_period(transaction, rows, name)
    for row, past in zip(rows, history.pasts, strict=True) if running else ():
        if past.log.count and (lacking := recorder.shares(row, ROWS).keys() - past.log.places.keys()):
            older.add(row.id)
            if not said.stale:
                raise InputError(
                    f"episode {row.name!r} has the period {min(lacking)!r}, which this file of running totals lacks, "
                    "so its trials would count twice. Give a file from the first day on, or say that it is `stale`"
                )
    repaid = [take_payoffs(*episode, said) for episode in zip(rows, history.pasts, places, strict=True)]
    options = {
        row.key: options_in(row, past, own, said) for row, past, own in zip(rows, history.pasts, places, strict=True)
    }
    revise_all(transaction, rows, {key: own for key, own in options.items() if own})
    merger = Merger(
        recorder, said, days_served(transaction, [row.id for row in rows]), history.rows.days if history.rows else 1
    )
    account, named = (
        Counter[str](history.rows.left_out if history.rows else ()),
        history.listed.names if history.listed else (),
    )
    for m, (row, past, own) in enumerate(zip(rows, history.pasts, places, strict=True)):
        had_trials, cleared = row.state.counts[0].any(), named if said.replace and not account[SKIPPED] else None
        failed = {
            own[k]: ALREADY if (name, key, own[k]) in row.state.log.metrics else NEW
            for name, key, k in past.log.metrics
            if name == FAILED
        }
        old = ((period, dict.fromkeys(own, STALE)) for period in past.periods())
        for period, fates in old if row.id in older else _merge_episode(merger, row, past, own, said, cleared):
            _count(account, history, m, period, own, fates, failed)
        if row.id not in older and take_beside(transaction, row, past, own, said):
            recorder.changed.add(row.id)
        if said.batch is not None or (had_trials and row.id in recorder.changed and not said.replace):
            recorder.wake(row)
        if take_payoffs(row, past, own, said) or repaid[m] or identity_of(row) != before[m]:
            recorder.changed.add(row.id)
    result = Account(recorder.finish(taught=True))
    result.new, result.already, result.corrected, result.emptied = (
        account.pop(fate, 0) for fate in (NEW, ALREADY, CORRECTED, "")
    )
    result.left_out, result.reward = dict(+account), float(sum(row.state.counts[1].sum() for row in rows) - rewards)
    if recorder.changed:
        transaction.note(f"Imported {counted(len(history), 'episode')}. {result.text()}")
    return result


def _merge_episode(
    merger: Merger, row: EpisodeRow, past: Past, places: list[int], said: Said, named: Collection[AnyName] | None
) -> Iterator[tuple[Period, dict[int, str]]]:
    """An arm that the file `named` anywhere has no trials where it has no row, but for periods of late outcomes.

    Without any names, an arm that has no row is left as it is.
    """
    tables = []
    for period in past.periods():
        cells: Cells = {}
        if named is not None and (period.counts[0].any() or not period.counts[1].any()):
            cells = dict.fromkeys((*places, *(row.arms.position(name) for name in named if name in row.arms)), EMPTY)
        for arm, cell in cells_of(period.counts).items():  # two spellings of an arm may have one place
            late = not cell.trials and (row.arms.family == "bernoulli" or not cell.scatter)
            cells[places[arm]] = cells.get(places[arm], EMPTY).plus(cell._replace(scatter=math.nan) if late else cell)
        tables.append((period, cells))
    if not past.log.count:
        ((period, cells),) = tables
        yield (
            period,
            merger.merge_totals(row, cells)
            if said.batch is None
            else merger.merge_period(row, said.batch, cells, False),
        )
        return
    merger.settle_totals(row, {period.name: cells for period, cells in tables})
    for period, cells in tables:
        yield period, merger.merge_period(row, period.name, cells, said.batch is None)


def _count(
    account: Counter[str],
    history: History,
    m: int,
    period: Period,
    places: list[int],
    fates: dict[int, str],
    failed: dict[int, str],
) -> None:
    """In a history that was not read from a file, each cell that has anything is a row. "" counts emptied ones."""
    rows = history.rows.kept[m, period.key] if history.rows else np.asarray(period.counts[:2].any(axis=0))
    unlisted = {place for place, fate in fates.items() if fate == CORRECTED}
    for place, count in zip(places, rows.tolist(), strict=True):
        if count:
            fate = fates.get(place, NO_TRIALS)
            account[failed.get(place, fate) if fate == NO_TRIALS else fate] += count
            unlisted.discard(place)
    account[""] += len(unlisted)


def _places(transaction: Transaction, history: History, rows: list[EpisodeRow], add_arms: bool) -> list[list[int]]:
    """Where each episode's arms stand among those that it has in the study, which grow if need be."""
    keeps_own = transaction.listed is None or transaction.settings.get("own_arms")
    found: dict[tuple[int, int], tuple[Arms, list[int | None]]] = {}

    def lookup(theirs: Arms, ours: Arms) -> list[int | None]:
        if (key := (id(theirs), id(ours))) not in found:
            found[key] = ours, [find_arm(ours, name) for name in theirs.names]  # kept, so that its id stays its own
        return found[key][1]

    for row, past in zip(rows, history.pasts, strict=True):
        theirs = past.arms
        places = lookup(theirs, row.arms) if row.origin else [None]
        try:
            if not row.id and keeps_own and (None in places or len(set(places)) < len(row.arms)):
                own = in_study(transaction, theirs)
                add_own(row, own, SEEN)
                if transaction.listed and has_payoffs(transaction.listed) and has_payoffs(own):
                    row.traits = row.traits._replace(payoff=own.payoff)
            elif None not in places or row.origin == RANGED:
                continue
            elif not add_arms and row.origin != SEEN:
                lacking, whose = theirs.names[places.index(None)], "the study" if row.origin == LISTED else "its arms"
                raise InputError(f"arm {lacking!r} is not in {whose}; add it first, or import with `add_arms`")
            elif row.origin == LISTED:
                _extend_list(transaction, theirs)
            else:
                add_own(
                    row, in_study(transaction, subset(theirs, [k for k, p in enumerate(places) if p is None])), SEEN
                )
        except InputError as error:
            raise InputError(f"episode {row.name!r}: {error}") from None
    for row in rows:
        if row.origin == LISTED:
            row.extend(listed_arms(transaction))
    return [
        [position_in(row, p[0] if len(p) == 1 else p) for p in in_study(transaction, past.arms).values]
        if row.origin == RANGED
        else cast(list[int], lookup(past.arms, row.arms))
        for row, past in zip(rows, history.pasts, strict=True)
    ]


def _extend_list(transaction: Transaction, theirs: Arms) -> None:
    for place, name in enumerate(theirs.names):
        if find_arm(listed := listed_arms(transaction), name) is None:
            coords = theirs.values[place] if theirs.values and listed.values else None
            payoff = theirs.payoff[place] if has_payoffs(theirs) and has_payoffs(listed) else None
            arms = with_arm(listed, name, coords, payoff, theirs.groups and theirs.groups[place])
            extend_list(transaction, arms)
