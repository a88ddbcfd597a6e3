"""Taking periods' effects out of past episodes, before anything is learned from them."""

from collections.abc import Sequence

import numpy as np

from slopewise.beliefs.adjusted import independent
from slopewise.episode.past import Past, history_of
from slopewise.episode.periods import PeriodLog, compared, recent_periods
from slopewise.model.arms import Arms
from slopewise.model.history import History
from slopewise.model.names import AnyName
from slopewise.model.periods import is_own

FEWEST_SHARERS = 3  # episodes, so that one product's promotion is not taken for the day's
PASSES = 8  # convergence against time
SHRINKAGE = 10.0  # events, or Gaussian trials, that speak for no effect: more trusts a few episodes' days less


def levelled(arms: Arms, names: Sequence[AnyName] | None, pasts: Sequence[Past]) -> tuple[History, dict[str, float]]:
    """A history without periods, in which arms can be compared; and the effects of the periods that they share."""
    counts = np.array([past.counts for past in pasts]).reshape(len(pasts), 3, len(arms))
    rows = [row for row, past in enumerate(pasts) if past.log.count > 1]
    logs = [pasts[row].log for row in rows]
    effects = shared_effects(arms, logs)
    if rows:
        counts[rows] = independent(arms, compared(arms, logs, effects))
    return history_of(arms, names, pasts, counts), effects


def shared_effects(arms: Arms, logs: Sequence[PeriodLog]) -> dict[str, float]:
    """The effects of the named periods that several episodes share, on the link scale (proportional fitting)."""
    periods = [(m, period) for m, own in enumerate(recent_periods(arms, logs)) for period in own]
    numbers = {
        key: number
        for number, key in enumerate(key for key in dict.fromkeys(p.key for _, p in periods) if not is_own(key))
    }
    periods = [(m, period) for m, period in periods if period.key in numbers]
    if not periods:
        return {}
    when, counts = np.array([numbers[period.key] for _, period in periods]), np.array([p.counts for _, p in periods])
    _, starts, owner = np.unique([m for m, _ in periods], return_index=True, return_inverse=True)
    trials, totals, effects = counts[:, 0], counts[:, 1], np.zeros(len(numbers))
    sums = np.add.reduceat(totals, starts)
    for _ in range(PASSES):
        if arms.family == "gaussian":
            shifts, exposure = trials * effects[when, None], np.add.reduceat(trials, starts)
            means = (sums - np.add.reduceat(shifts, starts)) / np.maximum(exposure, 1e-300)
            excess = np.bincount(when, (totals - trials * means[owner]).sum(axis=1))
            effects = excess / (np.bincount(when, trials.sum(axis=1)) + SHRINKAGE)
        else:
            means = (sums / np.maximum(np.add.reduceat(trials * np.exp(effects)[when, None], starts), 1e-300))[owner]
            units = np.maximum(means, 1e-300) if arms.family == "exponential" else 1.0  # there each trial is an event
            seen, expected = (np.bincount(when, (values / units).sum(axis=1)) for values in (totals, trials * means))
            effects = np.log((seen + SHRINKAGE) / (expected + SHRINKAGE))
    sharers = np.bincount(when)
    return {key: float(effects[number]) for key, number in numbers.items() if sharers[number] >= FEWEST_SHARERS}
