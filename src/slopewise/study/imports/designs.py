"""Whether an import's trials were randomised: what the file says of that, and how they are taken."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slopewise.model.designs import Design, designs_of
from slopewise.model.history import History, history_of
from slopewise.model.names import AnyName
from slopewise.model.periods import START, PeriodLog, period_key
from slopewise.study.database.loading import with_traffic
from slopewise.study.database.transaction import Transaction
from slopewise.study.imports.incoming import Imported


def without_lone_start(history: History) -> History:
    """Return a history whose episodes can take a batch's name. One that is ordinary as a whole has the period START."""
    if all(past.log.keys != (START,) for past in history.pasts):
        return history
    pasts = list(history.pasts)
    for place, past in enumerate(pasts):
        if past.log.keys == (START,):
            pasts[place] = past._replace(log=replace(past.log, names=(), keys=(), counts=PeriodLog().counts))
    renamed = history_of(history.space, history.episodes, pasts, history.listed)
    renamed.rows = history.rows
    return renamed


def take_designs(transaction: Transaction, episodes: Sequence[Imported], batch: AnyName) -> set[int]:
    """Give the rows the designs that the file states, and return the ids of those that changed."""
    news = []
    for row, past, _ in episodes:
        stated = past.log.designs
        if batch is not None and not past.log.count:
            if START not in stated:
                continue
            stated = {period_key(batch): stated[START]}
        known = row.state.log.designs
        # That a period was randomised is no news if it was planned, and the plan knows better in what way.
        new = {key: design for key, design in stated.items() if _is_ordinary(known.get(key)) != _is_ordinary(design)}
        if new:
            news.append((row, new))
    with_traffic(transaction, [row for row, _ in news])
    for row, new in news:
        log = row.state.log
        log.designs = {**log.designs, **new}
        for key in new.keys() & log.traffic.periods.keys():
            log.excuse_if_ordinary(key)
    return {row.id for row, _ in news}


def _is_ordinary(design: Design | None) -> bool | None:
    if design is None:
        return None
    return design == Design.ORDINARY


def ordinary_trials(episodes: Sequence[Imported], batch: AnyName) -> int:
    """Return how many of the file's trials are in periods that the study takes for ordinary sales."""
    found = 0
    for row, past, places in episodes:
        keys = past.log.keys
        trials = past.log.counts[:, 0]
        if not keys and batch is not None:
            keys = (period_key(batch),)
            trials = past.counts[:1]
        log = row.state.log
        has_every_arm = len(places) > 1 and trials.all()
        if not keys or (has_every_arm and not log.designs):  # then none of its periods can be ordinary
            continue
        with_stored = np.zeros((len(keys), len(row.arms)))
        with_stored[:, places] = trials
        stored_places = log.places
        if known := [place for place, key in enumerate(keys) if key in stored_places]:
            with_stored[known] += log.counts[[stored_places[keys[place]] for place in known], 0]
        designs = designs_of(log.designs, keys, with_stored, log.design_of_one_arm)
        found += int(trials[designs == int(Design.ORDINARY)].sum())
    return found
