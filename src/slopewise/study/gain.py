"""What trying other arms has earned, over what the control alone would have.

Within each period, the trials of every other arm are set against the control's average in that same
period. A period's split is fixed before its outcomes, so each such difference is unbiased however
the traffic adapted to earlier periods, and their errors are uncorrelated.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.inference.counts import counts_by_period
from slopewise.inference.likelihood import likelihood_of, reward_variances, smoothed_means
from slopewise.inference.variances import trial_weights
from slopewise.model.arms import Arms, family_code
from slopewise.model.families import reward_variance
from slopewise.model.names import AnyName
from slopewise.model.payoffs import goal_sign
from slopewise.model.periods import is_date
from slopewise.study.database.plans import Plan, control_in, payoff_in
from slopewise.study.database.rows import EpisodeRow
from slopewise.transfer.levelling import by_shape

Z = 1.959964
ALLOWANCE = 1.1  # variances come from arms' averages, and adaptive traffic leaves the unlucky ones too low
STEADYING = 5.0  # events that speak for a period being usual, where only its variance is in question


@dataclass(frozen=True)
class Gain:
    """In units of payoff, with a 95% interval.

    Attributes:
        baseline: what the controls alone would have earned.
        trials: those that it speaks for. It leaves out the `unplanned`, whose periods slopewise did not plan; the
            `doubted`, of episodes with an alarm and periods that were left out; and the `uncounted`, in whose
            periods the control was not tried.
        episodes: each episode's gain, and its standard error.
        periods: the same for each period, over all episodes, in order of time. A doubted one adds 0.
    """

    value: float = 0.0
    low: float = 0.0
    high: float = 0.0
    baseline: float = 0.0
    trials: int = 0
    uncounted: int = 0
    unplanned: int = 0
    doubted: int = 0
    episodes: dict[AnyName, tuple[float, float]] = field(default_factory=dict)
    periods: dict[str, tuple[float, float]] = field(default_factory=dict)


def gain_over_controls(rows: Sequence[EpisodeRow], plans: Mapping[tuple[int, str], Plan]) -> Gain:
    """Each row has a control, and has been loaded whole. `plans` are by episode and period."""
    dated = [row for row in rows if row.state.log.count]
    noises: dict[int, tuple[float, Floats]] = {}
    for places in by_shape([row.past for row in dated]):
        space = dated[0].arms.space
        cells = counts_by_period([dated[place].state.log for place in places], {})
        likelihood = likelihood_of(space, cells)
        weights, pooled = trial_weights(space, cells)
        variances = np.where(pooled > 0, pooled, reward_variances(space, likelihood, np.zeros(len(places))))
        for place, dispersion, own in zip(places, likelihood.dispersion, variances[:, None] / weights, strict=True):
            noises[dated[place].id] = dispersion, np.nan_to_num(own)
    by_episode, by_period, whole, unplanned, doubted = {}, dict[str, Floats](), np.zeros(5), 0.0, 0.0
    for row in rows:
        arms, counts, periods = row.arms, row.state.counts, [p for p in row.past.periods() if (row.id, p.key) in plans]
        unplanned += counts[0].sum() - sum(period.counts[0].sum() for period in periods)
        doubted += sum(period.counts[0].sum() for period in periods if is_doubted(row, period.key))
        by_period = {period.key: np.zeros(5) for period in periods if is_doubted(row, period.key)} | by_period
        if not (periods := [period for period in periods if not is_doubted(row, period.key)]):
            continue
        payoffs = np.array([payoff_in(row, period, plans[row.id, period.key]) for period in periods])
        table = np.array([period.counts for period in periods])
        dispersion, variances = noises[row.id]
        controls = [control_in(row, plans[row.id, period.key]) or 0 for period in periods]
        figures = _by_period(arms, counts, table, payoffs, controls, variances)
        figures[:, 1] *= dispersion * ALLOWANCE
        whole += figures.sum(axis=0)
        if figures[:, 3].any():
            by_episode[row.name] = float(figures[:, 0].sum()), math.sqrt(figures[:, 1].sum())
        for period, own in zip(periods, figures, strict=True):
            if own[3]:
                by_period[period.key] = by_period.get(period.key, 0) + own
    (value, _, baseline, trials, uncounted), half = whole.tolist(), Z * math.sqrt(whole[1])
    made = {key: plan.made for (_, key), plan in list(plans.items())[::-1]}
    order = sorted(by_period, key=lambda key: key if is_date(key) else made[key].replace("T", " "))
    periods_gain = {key: (float(by_period[key][0]), math.sqrt(by_period[key][1])) for key in order}
    counted = int(trials), int(uncounted), int(unplanned), int(doubted)
    return Gain(value, value - half, value + half, baseline, *counted, by_episode, periods_gain)


def is_doubted(row: EpisodeRow, period: str) -> bool:
    return bool(row.state.log.traffic.faulty()) or period in row.state.log.traffic.left_out


def _by_period(
    arms: Arms, whole: Floats, periods: Floats, payoffs: Floats, controls: list[int], variance: Floats
) -> Floats:
    """`(T, 5)`: the gain, its variance, the baseline, and the trials that are counted and not."""
    trials, totals, means = periods[:, 0], periods[:, 1], smoothed_means(arms.family, whole[0], whole[1])
    control = np.arange(len(periods)), controls
    counted, everyone = trials[control] > 0, trials.sum(axis=1)
    weights = payoffs * goal_sign(arms)
    weights[control] *= 1 - everyone / np.maximum(trials[control], 1)
    # One cell's own counts are too few to tell its variance, so that comes from its arm and its period.
    usual = STEADYING * (means.mean() if arms.family == "exponential" else 1.0)
    factors = (totals.sum(axis=1) + usual) / (trials @ means + usual) if arms.family != "gaussian" else everyone * 0 + 1
    cells = (
        np.minimum(factors[:, None] * means, 1 - 0.5 / (whole[0] + 1))
        if arms.family == "bernoulli"
        else factors[:, None] * means
    )
    variances = reward_variance(family_code(arms), cells, variance)
    baseline = payoffs[control] * totals[control] * everyone / np.maximum(trials[control], 1)
    figures = np.column_stack(
        [(weights * totals).sum(axis=1), (weights**2 * trials * variances).sum(axis=1), baseline, everyone]
    )
    return np.column_stack([np.where(counted[:, None], figures, 0), everyone * ~counted])
