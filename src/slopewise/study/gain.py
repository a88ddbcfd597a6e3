"""What trying other arms has earned, over what the control alone would have.

Within each period, the trials of every other arm are set against the control's average in that same
period. A period's split is fixed before its outcomes, so each such difference is unbiased however
the traffic adapted to earlier periods, and their errors are uncorrelated.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from slopewise.beliefs.adjusted import smoothed_means, unadjusted
from slopewise.compiled.types import Floats
from slopewise.episode.past import Past, rows_of
from slopewise.episode.periods import compared
from slopewise.model.arms import Arms, paid, sign_of
from slopewise.model.families import informations_of, slopes_of
from slopewise.model.names import AnyName
from slopewise.model.periods import period_key
from slopewise.model.transfer import NOTHING
from slopewise.policies.player import reward_variance_of

Z = 1.959964
ALLOWANCE = 1.1  # variances come from arms' averages, and adaptive traffic leaves the unlucky ones too low
STEADYING = 5.0  # events that speak for a period being usual, where only its variance is in question


@dataclass(frozen=True)
class Gain:
    """In units of payoff, with a 95% interval.

    Attributes:
        baseline: what the controls alone would have earned.
        trials: those that it speaks for; `uncounted` fell in periods in which the control was not tried.
        episodes: each episode's gain, and its standard error.
        periods: the same for each period, over all episodes, in order of first appearance.
    """

    value: float
    low: float
    high: float
    baseline: float
    trials: int
    uncounted: int
    episodes: dict[AnyName, tuple[float, float]]
    periods: dict[str, tuple[float, float]]


def gain_over_controls(arms: Arms, episodes: Mapping[AnyName, tuple[Past, int, Mapping[str, Floats]]]) -> Gain:
    """`episodes` has each one's counts, with every period loaded, the position of its control, and the
    payoffs that its periods were planned with, by key. Other periods count at the present payoffs.
    """
    dated = [name for name, (past, *_) in episodes.items() if past.log.count]
    dispersions = (
        dict(zip(dated, compared(arms, [episodes[name][0].log for name in dated]).dispersion, strict=True))
        if dated
        else {}
    )
    by_episode, by_period, whole = {}, dict[str, Floats](), np.zeros(5)
    for name, (past, control, planned) in episodes.items():
        periods, variance = rows_of(past), reward_variance_of(arms, NOTHING, past.counts)
        dispersion = max(dispersions.get(name) or unadjusted(arms, past.counts, variance).dispersion[0], 1.0)
        usual = paid(arms, past.payoff).payoff
        payoffs = np.array([planned.get(period_key(period), usual) for period, _ in periods])
        payoffs = np.where(np.isnan(payoffs), usual, payoffs)
        rows = _by_period(arms, past.counts, np.array([own for _, own in periods]), payoffs, control, variance)
        rows[:, 1] *= dispersion * ALLOWANCE
        whole += rows.sum(axis=0)
        by_episode[name] = float(rows[:, 0].sum()), math.sqrt(rows[:, 1].sum())
        for (period, _), row in zip(periods, rows, strict=True):
            if row[3]:
                by_period[period_key(period)] = by_period.get(period_key(period), 0) + row
    (value, variance, baseline, trials, uncounted), half = whole.tolist(), Z * math.sqrt(whole[1])
    periods_gain = {key: (float(row[0]), math.sqrt(row[1])) for key, row in by_period.items()}
    return Gain(value, value - half, value + half, baseline, int(trials), int(uncounted), by_episode, periods_gain)


def _by_period(arms: Arms, whole: Floats, periods: Floats, payoffs: Floats, control: int, variance: float) -> Floats:
    """`(T, 5)`: the gain, its variance, the baseline, and the trials that are counted and not."""
    trials, totals, means = periods[:, 0], periods[:, 1], smoothed_means(arms, whole)
    counted, everyone = trials[:, control] > 0, trials.sum(axis=1)
    weights = payoffs * sign_of(arms)
    weights[:, control] *= 1 - everyone / np.maximum(trials[:, control], 1)
    # One cell's own counts are too few to tell its variance, so that comes from its arm and its period.
    usual = STEADYING * (means.mean() if arms.family == "exponential" else 1.0)
    factors = (totals.sum(axis=1) + usual) / (trials @ means + usual) if arms.family != "gaussian" else everyone * 0 + 1
    cells = (
        np.minimum(factors[:, None] * means, 1 - 0.5 / (whole[0] + 1))
        if arms.family == "bernoulli"
        else factors[:, None] * means
    )
    variances = slopes_of(arms.family, cells) ** 2 / informations_of(arms.family, cells, variance)
    baseline = payoffs[:, control] * totals[:, control] * everyone / np.maximum(trials[:, control], 1)
    figures = np.column_stack(
        [(weights * totals).sum(axis=1), (weights**2 * trials * variances).sum(axis=1), baseline, everyone]
    )
    return np.column_stack([np.where(counted[:, None], figures, 0), everyone * ~counted])
