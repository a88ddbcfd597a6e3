"""Episodes as the core keeps them, to a History and back."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.episode.periods import PeriodLog
from slopewise.model.arms import Arms
from slopewise.model.features import NO_FEATURES, Features, columns_of, row_of
from slopewise.model.history import History, counts_of, from_counts
from slopewise.model.names import AnyName
from slopewise.model.periods import START, Periods


class Past(NamedTuple):
    """What an episode can teach."""

    counts: Floats  # (3, K)
    log: PeriodLog
    features: Features = NO_FEATURES
    payoff: Floats | None = None


def pasts_of(history: History) -> list[Past]:
    counts, logs = counts_of(history).swapaxes(0, 1).copy(), [PeriodLog() for _ in range(len(history))]
    if (periods := history.periods) is not None:
        rows, alone = np.stack(periods[2:], axis=1), np.bincount(periods.episodes) == 1
        for episode, name, row in zip(periods.episodes.tolist(), periods.names, rows, strict=True):
            if not (alone[episode] and name == START):
                logs[episode].begin(name, row)
                logs[episode].open = name
    payoffs = (
        [None] * len(history)
        if history.payoffs is None
        else [None if np.isnan(row).all() else row for row in history.payoffs]
    )
    return [Past(counts[m], logs[m], row_of(history.features, m), payoffs[m]) for m in range(len(history))]


def history_of(
    arms: Arms, names: Sequence[AnyName] | None, pasts: Sequence[Past], counts: Floats | None = None
) -> History:
    """Every period has to be loaded. `(episodes, 3, K)` `counts` stand in for the episodes' own, and their periods."""
    periods = payoffs = None
    if counts is None:
        counts = np.array([past.counts for past in pasts]).reshape(len(pasts), 3, len(arms))
        if any(past.log.count for past in pasts):
            owners, titles, rows = zip(
                *((m, *row) for m, past in enumerate(pasts) for row in rows_of(past)), strict=True
            )
            periods = Periods(np.array(owners), titles, *np.array(rows).swapaxes(0, 1))
    if any(past.payoff is not None for past in pasts):
        payoffs = np.array([np.full(len(arms), np.nan) if past.payoff is None else past.payoff for past in pasts])
    return from_counts(
        arms, counts.swapaxes(0, 1), names, periods, columns_of([past.features for past in pasts]), payoffs
    )


def rows_of(past: Past) -> list[tuple[AnyName, Floats]]:
    """Each period's name and counts; an episode that used none has the one."""
    periods = [past.log.periods[place] for place in range(past.log.count)]
    return [(period.name, period.counts) for period in periods] or [(START, past.counts)]
