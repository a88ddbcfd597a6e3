"""Taking periods' effects out of past episodes, before anything is learned from them."""

from collections.abc import Sequence

import numpy as np

from slopewise.beliefs.adjusted import independent
from slopewise.beliefs.periods import compared, recent_periods
from slopewise.model.history import History, Past, history_of
from slopewise.model.periods import is_own

FEWEST_SHARERS = 3  # episodes, so that one product's promotion is not taken for the day's
PASSES = 8  # convergence against time
SHRINKAGE = 10.0  # events, or Gaussian trials, that speak for no effect: more trusts a few episodes' days less


def levelled(history: History) -> tuple[History, dict[str, float]]:
    """A history whose counts are as of an average period; and the effects of the periods that its episodes share.

    Its logs stay as they were recorded, and need only their unfolded periods.
    """
    rows, pasts = [row for row, past in enumerate(history.pasts) if past.log.count > 1], list(history.pasts)
    if not rows:
        return history, {}
    effects = shared_effects(history.space.family, [pasts[row] for row in rows])
    for places, restated in compared([pasts[row].arms for row in rows], [pasts[row].log for row in rows], effects):
        for place, counts in zip(places, independent(pasts[rows[places[0]]].arms, restated), strict=True):
            past = pasts[rows[place]]
            pasts[rows[place]] = Past(past.arms, counts, *past[2:])
    return history_of(history.space, history.episodes, pasts, history.listed), effects


def shared_effects(family: str, pasts: Sequence[Past]) -> dict[str, float]:
    """The effects of the named periods that several episodes share, on the link scale (proportional fitting)."""
    firsts = np.cumsum([0, *(len(past.arms) for past in pasts)]).tolist()
    periods = [(m, p) for m, past in enumerate(pasts) for p in recent_periods(past.arms, past.log) if not is_own(p.key)]
    if not periods:
        return {}
    numbers = {key: number for number, key in enumerate(dict.fromkeys(period.key for _, period in periods))}
    days, widths = np.array([(numbers[period.key], len(pasts[m].arms)) for m, period in periods]).T
    trials, totals, _ = np.concatenate([period.counts for _, period in periods], axis=1)
    # For each cell, its period and its arm among those of all episodes.
    when, starts = days.repeat(widths), np.array([firsts[m] for m, _ in periods])
    owner = np.arange(len(when)) + (starts - (widths.cumsum() - widths)).repeat(widths)
    effects, sums = np.zeros(len(numbers)), np.bincount(owner, totals)
    for _ in range(PASSES):
        if family == "gaussian":
            means = (sums - np.bincount(owner, trials * effects[when])) / np.maximum(np.bincount(owner, trials), 1e-300)
            effects = np.bincount(when, totals - trials * means[owner]) / (np.bincount(when, trials) + SHRINKAGE)
        else:
            means = (sums / np.maximum(np.bincount(owner, trials * np.exp(effects)[when]), 1e-300))[owner]
            units = np.maximum(means, 1e-300) if family == "exponential" else 1.0  # there each trial is an event
            seen, expected = (np.bincount(when, values / units) for values in (totals, trials * means))
            effects = np.log((seen + SHRINKAGE) / (expected + SHRINKAGE))
    sharers = np.bincount(days)
    return {key: float(effects[number]) for key, number in numbers.items() if sharers[number] >= FEWEST_SHARERS}
