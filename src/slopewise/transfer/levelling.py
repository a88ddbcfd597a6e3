"""Taking periods' effects out of past episodes, before anything is learned from them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Floats, Ints
from slopewise.inference.batches import batches
from slopewise.inference.counts import counts_by_period, padded_length
from slopewise.inference.likelihood import independent_counts, likelihood_of
from slopewise.model.history import History, Past, history_of
from slopewise.model.periods import is_own

FEWEST_SHARERS = 3  # episodes, so that one product's promotion is not taken for the day's
PASSES = 8  # convergence against time
SHRINKAGE = 10.0  # events, or Gaussian trials, that speak for no effect: more trusts a few episodes' days less


def levelled(history: History, effects: Mapping[str, float]) -> History:
    """Return the history with its counts as of an average period, given the `shared_effects`. Its logs stay."""
    pasts = list(history.pasts)
    rows = [row for row, past in enumerate(pasts) if past.log.count > 1]
    if not rows:
        return history
    dated = [pasts[row] for row in rows]
    for places in by_shape(dated):
        likelihood = likelihood_of(history.space, counts_by_period([dated[place].log for place in places], effects))
        for place, counts in zip(places, independent_counts(history.space, likelihood), strict=True):
            past = dated[place]
            pasts[rows[place]] = Past(past.arms, counts, past.log, past.features, past.payoff)
    return history_of(history.space, history.episodes, pasts, history.listed)


def by_shape(pasts: Sequence[Past]) -> Iterator[list[int]]:
    """Yield the positions of episodes whose periods can be fitted together."""
    shapes = ((len(past.arms), padded_length(past.log.count)) for past in pasts)
    return batches(((arms, periods), 8 * arms * periods) for arms, periods in shapes)


class _Block(NamedTuple):
    """The named periods of episodes that have the same ones, and equally many arms."""

    periods: Ints  # (T,) their numbers among those of all episodes
    trials: Floats  # (T, arms of all these episodes)
    totals: Floats


def shared_effects(history: History) -> dict[str, float]:
    """Return the effects of the named periods that several episodes share, on the link scale.

    Arms' means and periods' effects are fitted in turn (proportional fitting). Ordinary sales count here: they prove
    nothing of a price, but they do tell what a day was like.
    """
    blocks, numbers, sharers = _blocks_of(history)
    effects = _fit_effects(history.space.family, blocks, len(numbers))
    return {key: float(effects[number]) for key, number in numbers.items() if sharers[key] >= FEWEST_SHARERS}


def _blocks_of(history: History) -> tuple[list[_Block], dict[str, int], Counter[str]]:
    """Return the counts of the named periods in blocks, each period's number, and how many episodes have it."""
    tables_by_shape: dict[tuple[tuple[str, ...], int], list[Floats]] = defaultdict(list)
    for past in history.pasts:
        log = past.log
        if log.count > 1:
            counts = log.counts
            if log.traffic.left_out:
                counts = counts * ~log.is_among(log.traffic.left_out)[:, None, None]
            tables_by_shape[log.keys, len(past.arms)].append(counts)
    numbers: dict[str, int] = {}
    sharers: Counter[str] = Counter()
    blocks = []
    for (keys, _), tables in tables_by_shape.items():
        named = [place for place, key in enumerate(keys) if not is_own(key)]
        if named:
            sharers.update({keys[place]: len(tables) for place in named})
            periods = np.array([numbers.setdefault(keys[place], len(numbers)) for place in named])
            trials = np.concatenate([table[:, 0] for table in tables], axis=1)
            totals = np.concatenate([table[:, 1] for table in tables], axis=1)
            blocks.append(_Block(periods, trials[named], totals[named]))
    return blocks, numbers, sharers


def _fit_effects(family: str, blocks: Sequence[_Block], period_count: int) -> Floats:
    """Return each period's effect on the link scale, shrunk toward none."""
    effects = np.zeros(period_count)
    for _ in range(PASSES):
        sums = np.zeros((2, period_count))
        for block in blocks:
            sums[:, block.periods] += _seen_and_expected(family, block, effects[block.periods])
        seen, expected = sums
        if family == "gaussian":
            effects = seen / (expected + SHRINKAGE)
        else:
            effects = np.log((seen + SHRINKAGE) / (expected + SHRINKAGE))
    return effects


def _seen_and_expected(family: str, block: _Block, effects: Floats) -> tuple[Floats, Floats]:
    """Return each period's events, and those of an average period; for Gaussian rewards, its residual and trials."""
    arm_totals = block.totals.sum(axis=0)
    if family == "gaussian":
        means = (arm_totals - effects @ block.trials) / np.maximum(block.trials.sum(axis=0), 1e-300)
        return block.totals.sum(axis=1) - block.trials @ means, block.trials.sum(axis=1)
    means = arm_totals / np.maximum(np.exp(effects) @ block.trials, 1e-300)
    events_per_unit = np.ones(len(means))
    if family == "exponential":  # each trial is an event
        events_per_unit = 1 / np.maximum(means, 1e-100)
    return block.totals @ events_per_unit, block.trials @ (means * events_per_unit)
