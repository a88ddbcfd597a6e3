"""Many episodes' counts as arrays, by episode, arm and period."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.model.designs import Design
from slopewise.model.periods import PeriodLog

Arrays = TypeVar("Arrays", bound=tuple[Any, ...])


class Counts(NamedTuple):
    """An episode with fewer than T periods is padded with empty ones. Periods come last, as they are the most."""

    trials: Floats  # (E, K, T)
    totals: Floats  # (E, K, T)
    scatter: Floats  # (E, K, T) sums of squares about each cell's mean
    weights: Floats  # (E, T) under 1 where a period has faded
    shared_effects: Floats  # (E, T) what other episodes say of each period's effect
    is_switchback: Bools  # (E, T)
    has_periods: bool  # if not, T is 1 and all arms were tried under the same conditions


def plain_counts(counts: Floats) -> Counts:
    """Return the Counts of episodes without periods, from their `(E, 3, K)` trials, totals and scatter."""
    trials, totals, scatter = counts.swapaxes(0, 1)[..., None]
    shape = len(counts), 1
    return Counts(
        trials,
        totals,
        scatter,
        weights=np.ones(shape),
        shared_effects=np.zeros(shape),
        is_switchback=np.zeros(shape, np.bool_),
        has_periods=False,
    )


def padded_length(periods: int) -> int:
    """Round up by at most a quarter, so that episodes of about the same length can be worked on together."""
    step = 1 << max(periods.bit_length() - 3, 0)
    return -(-periods // step) * step


def counts_by_period(logs: Sequence[PeriodLog], shared_effects: Mapping[str, float]) -> Counts:
    """Return the Counts of episodes that have periods. Those that are no evidence are empty.

    A switchback period keeps only its main arm. Visitors who still saw an earlier price are not like the others.
    """
    length = padded_length(max(1, *(log.count for log in logs)))
    table = np.zeros((3, len(logs), logs[0].counts.shape[2], length))
    weights = np.ones((len(logs), length))
    effects = np.zeros((len(logs), length))
    is_switchback = np.zeros((len(logs), length), np.bool_)
    is_disregarded = is_switchback.copy()
    effects_by_keys: dict[tuple[str, ...], Floats] = {}
    for row, log in enumerate(logs):
        periods = log.count
        designs = log.period_designs()
        table[:, row, :, :periods] = log.counts.transpose(1, 2, 0)
        is_switchback[row, :periods] = designs == int(Design.SWITCHBACK)
        is_disregarded[row, :periods] = log.is_disregarded(designs)
        if log.ages is not None:
            weights[row, :periods] = np.exp(np.minimum(log.ages - log.clock, 0))
        if shared_effects:
            if log.keys not in effects_by_keys:
                effects_by_keys[log.keys] = np.array([shared_effects.get(key, 0.0) for key in log.keys])
            effects[row, :periods] = effects_by_keys[log.keys]
    if is_disregarded.any() or is_switchback.any():
        is_main_arm = np.arange(table.shape[2])[:, None] == table[0].argmax(axis=1)[:, None, :]
        table *= ~is_disregarded[:, None, :] & (is_main_arm | ~is_switchback[:, None, :])
    return Counts(
        trials=table[0],
        totals=table[1],
        scatter=table[2],
        weights=weights,
        shared_effects=effects,
        is_switchback=is_switchback & ~is_disregarded,
        has_periods=True,
    )


def rows_of(arrays: Arrays, rows: Ints | slice) -> Arrays:
    """Return a named tuple of arrays over episodes, cut down to some of the episodes."""
    return type(arrays)(*(field[rows] if isinstance(field, np.ndarray) else field for field in arrays))
