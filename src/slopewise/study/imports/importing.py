"""The steps of an import, in order."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Bools, Ints
from slopewise.model.cells import EMPTY, Cell
from slopewise.model.errors import InputError, some
from slopewise.model.history import SKIPPED, History
from slopewise.model.metrics import FAILED
from slopewise.model.names import AnyName, text_of
from slopewise.model.periods import START, period_key
from slopewise.model.wording import counted
from slopewise.study.changes import Snapshot, difference
from slopewise.study.database.counts import (
    ROWS,
    TOTALS,
    CountRow,
    CountRows,
    columns_of,
    counts_from,
    counts_in,
    put_memos,
)
from slopewise.study.database.journal import Journal
from slopewise.study.database.loading import bare_or_new, with_counts, with_traffic
from slopewise.study.database.offers import forget_winner
from slopewise.study.database.plans import is_ahead
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.saving import insert_new, put_payoffs, save
from slopewise.study.database.transaction import Transaction
from slopewise.study.imports.account import Account
from slopewise.study.imports.beside import has_beside, new_features, take_beside, take_intended
from slopewise.study.imports.designs import ordinary_trials, take_designs, without_lone_start
from slopewise.study.imports.incoming import SO_FAR, Imported, ImportOptions, Incoming, incoming_of
from slopewise.study.imports.losses import code_for, losses_of
from slopewise.study.imports.merging import Fate, Merged, Merger, Stored, is_late, joined, late_source
from slopewise.study.imports.notices import notices_of, on_confirming
from slopewise.study.imports.overlaps import older_running_totals, refuse_overlaps
from slopewise.study.imports.payoffs import PeriodPayoffs, period_payoffs, present_payoffs
from slopewise.study.imports.placing import offer_undone_arms, places_of
from slopewise.study.imports.serving import over_other_sources
from slopewise.study.imports.slips import hold_new_prices
from slopewise.study.imports.totals import period_of_growth, split_over_periods, takes_over_totals
from slopewise.study.imports.writing import Writes
from slopewise.study.naming import episode_key
from slopewise.study.recording import check_period
from slopewise.study.settings import Settings, revise_all

LEFT_OUT = {Fate.STALE: "older than what the study has", Fate.NO_TRIALS: "no trials and no reward"}


class _Written(NamedTuple):
    """The ids of the episodes that an import wrote to, by what it did to them."""

    saved: set[int]  # their row of the table of episodes was written
    changed: set[int]  # their fits and winners are outdated
    redesigned: set[int]  # the import says anew whether their periods were randomised
    remeasured: set[int]  # it changed their other metrics, or their intended split


def store_history(transaction: Transaction, history: History, options: ImportOptions) -> Account:
    """Store the history's counts and all that comes with them, and return the account of its rows."""
    if history.space.family != transaction.space.family:
        raise InputError(
            f"the history has {history.space.family} rewards, but the study has {transaction.space.family}"
        )
    if options.batch is not None:
        history = without_lone_start(history)
    distinct: set[str] = set()
    if options.distinct:
        distinct = set(map(episode_key, history.episodes))
    rows = with_counts(transaction, bare_or_new(transaction, history.episodes, distinct))
    is_stored = [bool(row.id) for row in rows]
    journal = Journal(transaction, [row.id for row in rows if row.id])
    as_read = [Snapshot.of(row) for row in rows]
    episodes, revised, offered_again = _placed(transaction, history, rows, options)
    is_older = np.zeros(len(rows), np.bool_)
    if history.rows and history.rows.cumulative:
        is_older = older_running_totals(transaction, episodes, options.stale)

    # Judge the file against the study. Each of these may refuse it.
    payoffs = period_payoffs(transaction, episodes, options)
    writes, account = _merge_counts(transaction, history, episodes, options, is_older)
    payoffs = _confirmed(account, payoffs, options)
    revised |= _revise(transaction, episodes, payoffs, options)

    written = _write(
        transaction=transaction,
        episodes=episodes,
        is_older=is_older,
        writes=writes,
        payoffs=payoffs,
        revised=revised,
        account=account,
        options=options,
    )

    _report_changes(account, rows, as_read, is_stored, written, offered_again)
    account.notices = [*on_confirming(account), *notices_of(transaction, episodes, writes.slots, account)]
    if not options.is_restoring:
        account.notices = [*account.notices, *hold_new_prices(transaction, rows, as_read, is_stored)]
    _invalidate(transaction, rows, written.changed)
    if written.changed and not options.dry_run:
        what = f"{_described(history, options)}. {account.text()}"
        account.id = journal.store(sorted(written.saved), what)
        transaction.note(f"Import {account.id}: {what}")
    return account


def _write(
    transaction: Transaction,
    episodes: Sequence[Imported],
    is_older: Bools,
    writes: Writes,
    payoffs: list[PeriodPayoffs],
    revised: set[int],
    account: Account,
    options: ImportOptions,
) -> _Written:
    """Store an import that has passed its checks, and set `account.ordinary`.

    `revised` has the ids of the episodes that are new or whose settings changed. `is_older` marks those whose file is
    older than what the study has.
    """
    rows = [episode.row for episode in episodes]

    # An intended split goes in before the trials, which are held against it.
    beside = [episode for episode, old in zip(episodes, is_older, strict=True) if has_beside(episode.past) and not old]
    with_traffic(transaction, [episode.row for episode in beside])
    changed = take_intended(beside)
    redesigned = take_designs(transaction, episodes, options.batch)
    account.ordinary = ordinary_trials(episodes, options.batch)
    to_save = writes.store(transaction, rows)
    changed |= writes.episodes()
    remeasured = take_beside(transaction, beside, options)
    woken = _wake(rows, changed | remeasured, options)
    payoffs = [own for own in payoffs if writes.leaves_period(own.row, own.key)]
    put_payoffs(transaction, [(own.row.id, own.key, own.payoff) for own in payoffs])

    to_save |= revised | redesigned | woken | {episode.row.id for episode in beside}
    save(transaction, [row for row in rows if row.id in to_save])
    changed |= revised | redesigned | remeasured | woken | {own.row.id for own in payoffs}
    return _Written(saved=to_save, changed=changed, redesigned=redesigned, remeasured=remeasured)


def _invalidate(transaction: Transaction, rows: list[EpisodeRow], changed: set[int]) -> None:
    """Discard the fits, and the stored winners of closed episodes, that a change to these ids has outdated."""
    if not changed:
        return
    for row in rows:
        if row.closed and row.id in changed:
            forget_winner(transaction, row.id)
    transaction.invalidate_fits()


def _report_changes(
    account: Account,
    rows: list[EpisodeRow],
    as_read: list[Snapshot],
    is_stored: list[bool],
    written: _Written,
    offered_again: list[AnyName],
) -> None:
    """Put into the account which episodes are new, what changed in the others, and which arms are back."""
    account.new_episodes = [row.name for row, was_stored in zip(rows, is_stored, strict=True) if not was_stored]
    old_rows = list(compress(rows, is_stored))
    old_pairs = zip(old_rows, compress(as_read, is_stored), strict=True)
    account.changes = [
        *_changes_of([(row, before) for row, before in old_pairs if row.id in written.saved]),
        *_for_episodes("It says anew whether periods were randomised", written.redesigned, old_rows),
        *_for_episodes("It changes other metrics, or the intended split", written.remeasured, old_rows),
    ]
    if offered_again:
        account.changes = [f"It offers again what an undo had retired: {some(offered_again)}.", *account.changes]


def _confirmed(account: Account, payoffs: list[PeriodPayoffs], options: ImportOptions) -> list[PeriodPayoffs]:
    """Refuse losses that the user has not confirmed, and return the payoffs that may be stored."""
    account.revalued = [line for own in payoffs for line in own.revaluing]
    if account.losses or account.revalued:
        account.code = code_for([*account.losses, *account.revalued])
        account.is_confirmed = options.confirm == account.code
    if account.losses and not (account.is_confirmed or options.dry_run):
        raise InputError(on_confirming(account)[0])
    return [own for own in payoffs if account.is_confirmed or not own.revaluing]


def _revise(
    transaction: Transaction, episodes: Sequence[Imported], payoffs: list[PeriodPayoffs], options: ImportOptions
) -> set[int]:
    """Give the episodes the file's features and its latest payoffs. Returns the ids of those that change."""
    repriced = defaultdict(set)
    for own in payoffs:
        repriced[own.row.id].add(own.key)
    settings = {}
    for episode in episodes:
        features = new_features(episode)
        payoff = present_payoffs(episode, options, repriced[episode.row.id])
        if features or payoff:
            settings[episode.row.key] = Settings(features=features, payoff=payoff or None)
    return {row.id for row in revise_all(transaction, [episode.row for episode in episodes], settings)}


def _changes_of(pairs: list[tuple[EpisodeRow, Snapshot]]) -> list[str]:
    """Return a line for each row whose settings, apart from its status, differ from its earlier snapshot."""
    return [
        f"{text_of(row.name)}: {difference(before, Snapshot.of(row))}."
        for row, before in pairs
        if not before._replace(status=row.status).is_like(row)
    ]


def _for_episodes(change: str, ids: set[int], rows: Iterable[EpisodeRow]) -> list[str]:
    """Return a line that names the rows with these ids after `change`; no line if there are none."""
    names = [row.name for row in rows if row.id in ids]
    if not names:
        return []
    return [f"{change}, for {some(names)}."]


def _described(history: History, options: ImportOptions) -> str:
    """Return the file, its periods and its episodes, for the log."""
    source = history.rows.source if history.rows else "A history"
    keys = sorted({key for own in {past.log.keys for past in history.pasts} for key in own})
    if not keys and options.batch is not None:
        keys = [period_key(options.batch)]
    when = ""
    if keys:
        when = f", {keys[0]}"
    if len(keys) > 1:
        when += f" to {keys[-1]}"
    return f"{source}{when}, for {counted(len(history), 'episode')} ({some(history.episodes, 5)})"


def _placed(
    transaction: Transaction, history: History, rows: list[EpisodeRow], options: ImportOptions
) -> tuple[list[Imported], set[int], list[AnyName]]:
    """Give the rows the arms that they need, store the new ones, and check the names of the periods.

    Returns the episodes, the ids of those that are new or have had their arms changed, and the arms offered again.
    """
    as_read = [(row.id, row.arms, row.traits) for row in rows]
    places = places_of(transaction, history, rows, options.add_arms)
    episodes = list(map(Imported, rows, history.pasts, places))
    offered_again = []
    if options.add_arms:
        offered_again = offer_undone_arms(transaction, episodes)
    for row in rows:
        if not row.id and options.batch is None:
            row.dormant = True
    insert_new(transaction, rows)
    names = {name for own in {past.log.names for past in history.pasts} for name in own}
    if options.batch is not None and not names:
        check_period(transaction, rows, options.batch)
    if not options.is_restoring:
        for name in names - {options.batch}:
            check_period(transaction, rows, name)
    revised = {
        row.id
        for row, (old_id, old_arms, old_traits) in zip(rows, as_read, strict=True)
        if not old_id or row.arms is not old_arms or row.traits is not old_traits  # a change makes new objects
    }
    return episodes, revised, offered_again


def _merge_counts(
    transaction: Transaction, history: History, episodes: Sequence[Imported], options: ImportOptions, is_older: Bools
) -> tuple[Writes, Account]:
    """Join the history's cells with the stored rows. Returns what has to be written, and the account of it."""
    left_out = Counter[str]()
    days = 1
    if history.rows:
        left_out.update(history.rows.left_out)
        days = history.rows.days
    clearing = None
    if options.replace and not left_out[SKIPPED]:
        clearing = history.listed.names if history.listed else ()
    incoming = incoming_of(history, episodes, options.batch, clearing)
    writes = Writes(incoming.names)

    ids = [episode.row.id for episode in episodes]
    totals = _remaining_totals(transaction, episodes, is_older, writes, options)
    found = _with_totals(counts_in(transaction, ids, incoming.names), totals)
    stored = joined(incoming, episodes, found, options)
    is_cumulative = history.rows is None or history.rows.cumulative
    merged = Merger(
        transaction=transaction,
        episodes=episodes,
        incoming=incoming,
        stored=stored,
        options=options,
        is_older=is_older,
        is_cumulative=is_cumulative,
    ).merged()
    losses = _losses_from_corrections(episodes, incoming, stored, merged, history.space.family)
    if options.replace and not options.extra:
        merged = over_other_sources(
            transaction=transaction, writes=writes, episodes=episodes, incoming=incoming, found=found, merged=merged
        )

    if not options.extra:
        fresh = _periods_with(merged.fates == Fate.NEW, episodes, incoming)
        corrected = _periods_with(merged.fates == Fate.CORRECTED, episodes, incoming)
        refuse_overlaps(transaction, fresh, corrected, days)
    _add_rows(
        writes=writes, ids=np.array(ids, np.int64), incoming=incoming, stored=stored, merged=merged, options=options
    )
    _add_totals(writes, episodes, incoming, merged, totals)
    put_memos(transaction, merged.peaks)
    account = _account_of(episodes, incoming, merged.fates, left_out, writes)
    account.losses = losses
    return writes, account


def _remaining_totals(
    transaction: Transaction, episodes: Sequence[Imported], is_older: Bools, writes: Writes, options: ImportOptions
) -> dict[int, list[CountRow]]:
    """Return the stored totals without periods, by episode. Those that the file replaces are emptied in `writes`."""
    totals = defaultdict(list)
    for total in counts_from(transaction, [episode.row.id for episode in episodes], [TOTALS]):
        totals[total.episode].append(total)
    for episode, old in zip(episodes, is_older.tolist(), strict=True):
        earlier = totals.get(episode.row.id)
        if earlier and episode.past.log.count and not old and takes_over_totals(episode, earlier, options):
            for total in totals.pop(episode.row.id):
                writes.replace(total._replace(cell=EMPTY), total.cell)
    return totals


def _losses_from_corrections(
    episodes: Sequence[Imported], incoming: Incoming, stored: Stored, merged: Merged, family: str
) -> list[str]:
    """Return the losses of stored results that the file's corrections would cause, for the user to confirm."""
    is_corrected = merged.fates == Fate.CORRECTED
    after = Cell(*np.add(stored.all_sources, is_corrected * np.subtract(merged.wanted, stored.same_source)))
    is_past = ~np.array([*map(is_ahead, incoming.names), False])[incoming.periods]  # one to come was a wrong date
    return losses_of(
        episodes=episodes,
        incoming=incoming,
        before=stored.all_sources,
        after=after,
        is_checked=is_corrected & is_past,
        family=family,
    )


def _with_totals(rows: CountRows, totals: dict[int, list[CountRow]]) -> CountRows:
    """Return the rows, with `totals` in place of those whose source is TOTALS."""
    kept = [place for place, source in enumerate(rows.sources) if source != TOTALS]
    if len(kept) == len(rows.sources) and not totals:
        return rows
    return rows.at(np.array(kept, np.int64)).followed_by(columns_of(row for own in totals.values() for row in own))


def _periods_with(cells: Bools, episodes: Sequence[Imported], incoming: Incoming) -> list[tuple[Imported, str]]:
    """Return each episode and period in which any of these cells has trials."""
    is_wanted = cells & (incoming.cells.trials > 0) & (incoming.periods != SO_FAR)
    keys = list(incoming.names)
    slots = np.unique(incoming.owners[is_wanted] * len(keys) + incoming.periods[is_wanted]).tolist()
    return [(episodes[slot // len(keys)], keys[slot % len(keys)]) for slot in slots]


def _add_rows(
    writes: Writes, ids: Ints, incoming: Incoming, stored: Stored, merged: Merged, options: ImportOptions
) -> None:
    """Add to `writes` the new and corrected cells that have a period."""
    places = np.flatnonzero(merged.is_written & (incoming.periods != SO_FAR))
    keys = list(incoming.names)
    source_of_late = late_source(options)
    rows = CountRows(
        episodes=ids[incoming.owners[places]],
        periods=[keys[period] for period in incoming.periods[places].tolist()],
        arms=incoming.arms[places],
        sources=[source_of_late if late else ROWS for late in is_late(incoming)[places].tolist()],
        cells=merged.wanted.at(places),
    )
    writes.replace_all(rows, stored.same_source.at(places))


def _add_totals(
    writes: Writes, episodes: Sequence[Imported], incoming: Incoming, merged: Merged, totals: dict[int, list[CountRow]]
) -> None:
    """Add to `writes` the new and corrected cells that are totals so far, shared out over periods."""
    for place in np.flatnonzero(merged.is_written & (incoming.periods == SO_FAR)).tolist():
        row = episodes[incoming.owners[place]].row
        arm = int(incoming.arms[place])
        earlier = totals.get(row.id, [])
        period = period_of_growth(row, earlier)
        writes.names.setdefault(period_key(period), period)
        parts = {total.period: total.cell for total in earlier if total.arm == arm}
        for key, part in split_over_periods(row, parts, merged.wanted.at(place), period_key(period)).items():
            writes.replace(CountRow(row.id, key, arm, TOTALS, part), parts.get(key, EMPTY))


def _account_of(
    episodes: Sequence[Imported], incoming: Incoming, fates: Ints, left_out: Counter[str], writes: Writes
) -> Account:
    """Return the account of how many of the file's rows were new, known, corrected or left out."""
    fates = fates.copy()
    for owner, (row, past, places) in enumerate(episodes):
        for name, _, arm in past.log.metrics:
            if name == FAILED:  # a row that has only failures is a row all the same
                first, last = np.searchsorted(incoming.owners, [owner, owner + 1])
                own = fates[first:last]
                has_only_failures = (own == Fate.NO_TRIALS) & (incoming.arms[first:last] == places[arm])
                if (FAILED, START, places[arm]) in row.state.log.metrics:
                    own[has_only_failures] = Fate.ALREADY
                else:
                    own[has_only_failures] = Fate.NEW
    file_rows = np.bincount(fates, incoming.file_rows, len(Fate)).astype(np.int64).tolist()
    left_out.update({reason: file_rows[fate] for fate, reason in LEFT_OUT.items()})
    account = Account(writes.gained())
    account.new = file_rows[Fate.NEW]
    account.already = file_rows[Fate.ALREADY]
    account.corrected = file_rows[Fate.CORRECTED]
    account.emptied = int(np.count_nonzero((fates == Fate.CORRECTED) & (incoming.file_rows == 0)))
    account.left_out = dict(+left_out)
    account.reward = writes.reward()
    return account


def _wake(rows: Sequence[EpisodeRow], changed: set[int], options: ImportOptions) -> set[int]:
    """Mark as running the dormant episodes that this import continues, and return their ids."""
    woken = set()
    for row in rows:
        if row.dormant:
            goes_on = row.id in changed and not options.replace and row.state.counts[0].any()
            if options.batch is not None or goes_on:
                row.dormant = False
                woken.add(row.id)
    return woken
