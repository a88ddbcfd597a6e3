"""Refusing a file whose trials the study may already have, in periods of other names."""

import datetime
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, lru_cache

import numpy as np

from slopewise.compiled.types import Bools
from slopewise.model.errors import InputError
from slopewise.model.periods import is_date
from slopewise.study.database.counts import NAMED, counts_from, periods_with_rows
from slopewise.study.database.plans import plans_of
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.transaction import Transaction
from slopewise.study.database.visitors import days_served
from slopewise.study.imports.incoming import Imported

DAY = len("yyyy-mm-dd")
IF_OTHERS = "If the file's trials are others, say that they are `extra`"


def older_running_totals(transaction: Transaction, episodes: Sequence[Imported], is_stale: bool) -> Bools:
    """Return the episodes for which a file of running totals lacks a period that was imported before.

    That is refused, unless the file is said to be stale.
    """
    is_older = np.zeros(len(episodes), np.bool_)
    dated = {episode.row.id: owner for owner, episode in enumerate(episodes) if episode.past.log.count}
    for number, key in sorted(periods_with_rows(transaction, dated)):
        row, past, _ = episodes[dated[number]]
        if key not in past.log.places:
            is_older[dated[number]] = True
            if not is_stale:
                raise InputError(
                    f"episode {row.name!r} has the period {key!r}, which this file of running totals lacks, "
                    "so its trials would count twice. Give a file from the first day on, or say that it is `stale`"
                )
    return is_older


def refuse_overlaps(
    transaction: Transaction,
    fresh: Sequence[tuple[Imported, str]],
    corrected: Sequence[tuple[Imported, str]],
    days: int,
) -> None:
    """Check each episode and period that a file has new, or corrected, trials for. A date lasts so many `days`."""
    if days > 1:  # a week would otherwise pass for its Monday, grown
        fresh = [*fresh, *corrected]
    ids = {episode.row.id for episode, _ in fresh}
    served = days_served(transaction, ids | {episode.row.id for episode, _ in corrected})
    for (row, _, _), key in corrected:
        # Visitors who came just after midnight are in the day before, whose own row of the file sets that right.
        undated = {(period, date) for period, date in served.get(row.id, ()) if not is_date(period)}
        if undated and is_date(key):
            _refuse_served(transaction, row, key, undated, days)
    named = defaultdict(list)
    for found in counts_from(transaction, ids, {NAMED + key for _, key in fresh if is_date(key)}):
        named[found.episode, found.source.removeprefix(NAMED)].append(found.period)
    clashes = {
        row.id: _overlapping(row.state.log.keys, past.log.keys, days)
        for row, past, _ in {episode.row.id: episode for episode, _ in fresh}.values()
    }
    for (row, _, _), key in fresh:
        if row.id in served:
            _refuse_served(transaction, row, key, served[row.id], days)
        if is_date(key):
            # The same trials may be there as a record that was named for the day, or by month, day or hour.
            others = [period for period in named.get((row.id, key), ()) if period != key]
            others += clashes[row.id](key)
            if others:
                raise InputError(
                    f"episode {row.name!r}, period {key!r}: the study has trials of that time already, in the period "
                    f"{others[0]!r}. {IF_OTHERS}; if not, name periods alike"
                )


def _refuse_served(
    transaction: Transaction, row: EpisodeRow, key: str, served: set[tuple[str, str]], days: int
) -> None:
    """Visitors who were assigned on the same day count already, whatever their period is called."""
    dates = {date for period, date in served if period != key}
    if is_date(key):
        dates = {date for date in dates if _have_a_day_in_common(key, date, days)}
    elif plans_of(transaction, [row], [key]):
        return
    if dates:
        raise InputError(
            f"episode {row.name!r}, period {key!r}: visitors were assigned on {max(dates)}, and count as trials "
            f"already. {IF_OTHERS}; if not, leave that day out"
        )


@lru_cache(maxsize=64)
def _overlapping(stored: tuple[str, ...], given: tuple[str, ...], days: int) -> Callable[[str], list[str]]:
    """Return a function that finds the other dates, among these keys, that share a day with one.

    Two times of one day do not count. Episodes mostly have the same keys, and then share the function.
    """
    dates = list(filter(is_date, stored + given))

    @cache
    def others_of(key: str) -> list[str]:
        others = (other for other in dates if other != key and min(len(other), len(key)) <= DAY)
        return [other for other in others if _have_a_day_in_common(key, other, days)]

    def others_among_single_days(key: str) -> list[str]:
        if len(key) == DAY:  # two single days never overlap
            return []
        return others_of(key)

    if days == 1 and all(len(date) == DAY for date in dates):
        return others_among_single_days
    return others_of


def _have_a_day_in_common(key: str, other: str, days: int) -> bool:
    if days > 1 and len(other) >= len(key):
        return 0 <= (datetime.date.fromisoformat(other[:DAY]) - datetime.date.fromisoformat(key)).days < days
    return other.startswith(key[:DAY]) or key.startswith(other[:DAY])
