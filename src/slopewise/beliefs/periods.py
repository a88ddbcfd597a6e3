"""Fitting an episode's periods. The latest are fitted side by side, and older ones are folded into one."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from slopewise.beliefs.adjusted import adjusted, smoothed_means
from slopewise.beliefs.effects import MOST_PERIODS, Adjusted, Stack, empty_adjusted
from slopewise.compiled.types import Floats
from slopewise.model.arms import Arms, mean_range
from slopewise.model.families import slopes_of
from slopewise.model.names import AnyName
from slopewise.model.periods import Period, PeriodLog, period_key, resumed
from slopewise.model.pooling import padded

FOLD = MOST_PERIODS // 2


class Folded(NamedTuple):
    periods: int
    trials: Floats  # (K,) as they were recorded
    adjusted: Adjusted


def compared(
    lists: Sequence[Arms], logs: Sequence[PeriodLog], known: Mapping[str, float]
) -> Iterator[tuple[list[int], Adjusted]]:
    """Each log's counts as of its average period, for the places that have one number of arms at a time.

    `known` has what other episodes say of periods' effects, by key.
    """
    alike = defaultdict(list)
    for place, arms in enumerate(lists):
        alike[len(arms)].append(place)
    for places in alike.values():
        arms, own = lists[places[0]], [logs[place] for place in places]
        periods = [recent_periods(arms, log) for log in own]
        stack = _stack_of(periods, [log.clock for log in own])
        if known:
            stack.known[:] = [known.get(period.key, 0.0) for recent in periods for period in recent]
        yield places, adjusted(arms, stack, [log.folded and log.folded.adjusted for log in own])


def recent_periods(arms: Arms, log: PeriodLog) -> list[Period]:
    fold(arms, log)
    return list(map(log.trusted, log.unfolded))


def fold(arms: Arms, log: PeriodLog) -> None:
    """Leave no more periods unfolded than one fit can take. It needs the unfolded ones to be loaded."""
    while len(log.unfolded) > MOST_PERIODS:
        first, base = log.unfolded[0], log.folded
        stack = _stack_of([list(map(log.trusted, range(first, first + FOLD)))], [log.periods[first + FOLD].age])
        trials = stack.counts[:, 0].sum(axis=0) + (base.trials if base else 0)
        log.folded = Folded(first + FOLD, trials, adjusted(arms, stack, [base and base.adjusted]))


def keep_open_recent(log: PeriodLog) -> None:
    """Open a new period if the open one is due to be folded, since each trial in it would undo the folding."""
    if log.places.get(period_key(log.open), log.count) < math.ceil((log.count - MOST_PERIODS) / FOLD) * FOLD:
        log.open = resumed(log.count)


def refold(arms: Arms, log: PeriodLog, name: AnyName, arm: int, late: float | None) -> None:
    """A period's counts have changed: by a `late` total, or else in some other way."""
    place, folded = log.places[period_key(name)], log.folded
    if folded is None or place >= folded.periods:
        return
    if late is None or log.traffic.left_out:
        log.folded = None
        return
    # The period's effect takes up what its arms have in common, and only the rest sets this arm apart.
    counts, trials = folded.adjusted.counts[0], log.periods[place].counts[0]
    slopes = slopes_of(arms.family, smoothed_means(arms, counts))
    apart = (np.arange(len(arms)) == arm) - trials * slopes / (trials @ slopes)
    moves = late * (apart / np.maximum(folded.trials, 1) + slopes / (folded.trials @ slopes))
    low, high = mean_range(arms.family)
    counts[1] = counts[0] * np.clip(counts[1] / np.maximum(counts[0], 1e-300) + moves, low, high)


def padded_summary(periods: int, trials: Any, counts: Floats, loadings: Floats, residuals: Any, arms: int) -> Folded:
    """Folded periods from their figures. Arms that were added since have nothing."""
    base = empty_adjusted(1, arms)
    base.counts[0], base.residuals[0] = padded(counts, arms), residuals
    base.loadings[0, : len(loadings), : loadings.shape[1]] = loadings
    return Folded(periods, padded(trials, arms), base)


def _stack_of(episodes: list[list[Period]], clocks: list[float]) -> Stack:
    lengths = list(map(len, episodes))
    ages = np.array([period.age for periods in episodes for period in periods])
    counts = np.array([period.counts for periods in episodes for period in periods])
    weights = np.exp(np.minimum(ages - np.repeat(clocks, lengths), 0))
    return Stack(counts, np.cumsum([0, *lengths]), weights, np.zeros(len(ages)))
