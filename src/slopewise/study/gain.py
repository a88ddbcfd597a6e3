"""What trying other arms has earned, over what the control alone would have.

Within each period, the trials of every other arm are set against the control's average in that same
period. A period's split is fixed before its outcomes, so each such difference is unbiased however
the traffic adapted to earlier periods, and their errors are uncorrelated.

A switchback period has one arm, and is set against what earlier periods foretold of the control. When the control
itself is drawn, the error of that forecast is seen, and is divided by the control's chance. That takes out any bias.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, islice

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.inference.counts import counts_by_period
from slopewise.inference.likelihood import likelihood_of, reward_variances, smoothed_means
from slopewise.inference.variances import trial_weights
from slopewise.model.arms import Arms, family_code
from slopewise.model.designs import Design
from slopewise.model.families import reward_variance
from slopewise.model.frames import html_table
from slopewise.model.names import AnyName, text_of
from slopewise.model.payoffs import goal_sign
from slopewise.model.periods import Period, is_date
from slopewise.model.wording import counted, figure
from slopewise.study.database.plans import Plan, control_in, payoff_in
from slopewise.study.database.rows import EpisodeRow
from slopewise.transfer.levelling import by_shape

COUNTED = "counted"
UNCOUNTED = "uncounted"
UNPLANNED = "unplanned"
DOUBTED = "doubted"

MOST_SHOWN = 50  # episodes, in a notebook
Z = 1.959964  # the normal quantile of a two-sided 95% interval
VARIANCE_INFLATION = 1.1  # variances come from arms' averages, and adaptive traffic leaves the unlucky ones too low
PRIOR_EVENTS = 5.0  # events that speak for a period being usual, where only its variance is in question


@dataclass(frozen=True)
class Gain:
    """What a study's episodes have earned over what their controls alone would have, in units of payoff.

    Attributes:
        value: the estimated gain, over all episodes that have a control.
        low: the lower end of its 95% interval.
        high: the upper end of that interval.
        baseline: what the controls alone would have earned.
        trials: the number of trials that the gain covers. The next three count those that it leaves out.
        uncounted: trials of periods in which the control had no trial or no chance, and of a switchback's first.
        unplanned: trials of periods that had no plan before their results.
        doubted: trials of episodes with an alarm, and of periods that were left out.
        episodes: each episode's gain and its standard error, by name.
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

    def _repr_html_(self) -> str:
        def row(name: str, value: float, error: float) -> tuple[str, str, str]:
            return name, figure(value), f"{figure(value - Z * error)} to {figure(value + Z * error)}"

        rows = [("episode", "gain", "95% interval"), row("all", self.value, (self.high - self.value) / Z)]
        rows += [row(text_of(name), *own) for name, own in islice(self.episodes.items(), MOST_SHOWN)]
        left_out = f"{self.unplanned:,} unplanned, {self.doubted:,} doubted and {self.uncounted:,} uncounted"
        covered = f"{counted(self.trials, 'trial')} of {counted(len(self.episodes), 'episode')}"
        return html_table(rows, [f"It covers {covered}, and leaves out {left_out}."])


def gain_over_controls(rows: Sequence[EpisodeRow], plans: Mapping[tuple[int, str], Plan]) -> Gain:
    """Return the gain of episodes that have a control and are loaded whole. `plans` are by episode and period."""
    noises = _noise_by_episode(rows)
    by_episode = {}
    by_period: dict[str, Floats] = {}
    whole = np.zeros(4)
    trials_by_standing = dict.fromkeys((UNPLANNED, DOUBTED, UNCOUNTED, COUNTED), 0.0)
    for row in rows:
        standings = standings_in_gain(row, plans)
        for period in row.past.periods():
            trials_by_standing[standings[period.key]] += period.counts[0].sum()
            if standings[period.key] == DOUBTED:
                by_period.setdefault(period.key, np.zeros(4))
        periods = [period for period in row.past.periods() if standings[period.key] in (COUNTED, UNCOUNTED)]
        is_counted = np.array([standings[period.key] == COUNTED for period in periods])
        if not is_counted.any():
            continue
        figures = _figures_of(row, periods, [plans[row.id, period.key] for period in periods], *noises[row.id])
        figures = figures[is_counted]
        whole += figures.sum(axis=0)
        by_episode[row.name] = float(figures[:, 0].sum()), math.sqrt(figures[:, 1].sum())
        for period, own in zip(compress(periods, is_counted), figures, strict=True):
            by_period[period.key] = by_period.get(period.key, 0) + own
    value, variance, baseline, _ = whole.tolist()
    half = Z * math.sqrt(variance)
    made = {key: plan.made for (_, key), plan in list(plans.items())[::-1]}

    def time_of(key: str) -> str:
        """Return a period's date, or else when it was first planned."""
        if is_date(key):
            return key
        return made[key].replace("T", " ")

    order = sorted(by_period, key=time_of)
    periods_gain = {key: (float(by_period[key][0]), math.sqrt(by_period[key][1])) for key in order}
    return Gain(
        value=value,
        low=value - half,
        high=value + half,
        baseline=baseline,
        trials=int(trials_by_standing[COUNTED]),
        uncounted=int(trials_by_standing[UNCOUNTED]),
        unplanned=int(trials_by_standing[UNPLANNED]),
        doubted=int(trials_by_standing[DOUBTED]),
        episodes=by_episode,
        periods=periods_gain,
    )


def _noise_by_episode(rows: Sequence[EpisodeRow]) -> dict[int, tuple[float, Floats]]:
    """Return the dispersion and each arm's reward variance, by id, for the episodes that have periods and designs."""
    dated = [row for row in rows if row.state.log.count and row.state.log.designs]
    noises: dict[int, tuple[float, Floats]] = {}
    for places in by_shape([row.past for row in dated]):
        space = dated[0].arms.space
        cells = counts_by_period([dated[place].state.log for place in places], {})
        likelihood = likelihood_of(space, cells)
        weights, pooled = trial_weights(space, cells)
        variances = np.where(pooled > 0, pooled, reward_variances(space, likelihood, np.zeros(len(places))))
        for place, dispersion, own in zip(places, likelihood.dispersion, variances[:, None] / weights, strict=True):
            noises[dated[place].id] = dispersion, np.nan_to_num(own)
    return noises


def standings_in_gain(row: EpisodeRow, plans: Mapping[tuple[int, str], Plan]) -> dict[str, str]:
    """Return, by each period's key, whether it counts in the gain of an episode that has a control, or why not."""
    log = row.state.log
    standings = {}
    has_forecast = False  # of what the control would earn, which takes an earlier period
    for period in row.past.periods():
        plan = plans.get((row.id, period.key))
        trials = period.counts[0]
        if plan is None or log.designs.get(period.key, Design.ORDINARY) == Design.ORDINARY:
            standings[period.key] = UNPLANNED
        elif log.traffic.faulty() or period.key in log.traffic.left_out:
            standings[period.key] = DOUBTED
        else:
            control = control_in(row, plan) or 0
            if draw := plan.draw(len(trials)):
                is_counted = has_forecast and draw.chances[control] > 0 and trials.argmax() == draw.arm and trials.any()
            else:
                is_counted = trials[control] > 0
            standings[period.key] = COUNTED if is_counted else UNCOUNTED
            has_forecast |= bool(trials.any())
    return standings


def _figures_of(
    row: EpisodeRow, periods: list[Period], plans: list[Plan], dispersion: float, variances: Floats
) -> Floats:
    """Return `(T, 4)` each planned period's gain, its variance, the baseline and the trials."""
    payoffs = np.array([payoff_in(row, period, plan) for period, plan in zip(periods, plans, strict=True)])
    table = np.array([period.counts for period in periods])
    controls = [control_in(row, plan) or 0 for plan in plans]
    figures = _of_splits(
        arms=row.arms, whole=table.sum(axis=0), periods=table, payoffs=payoffs, controls=controls, variance=variances
    )
    figures[:, 1] *= dispersion * VARIANCE_INFLATION
    draws = [plan.draw(len(row.arms)) for plan in plans]
    if places := [place for place, draw in enumerate(draws) if draw]:
        chances = [draw.chances[control] if draw else 0.0 for draw, control in zip(draws, controls, strict=True)]
        figures[places] = _of_switchbacks(row.arms, table, payoffs, controls, np.array(chances))[places]
    return figures


def _of_switchbacks(arms: Arms, periods: Floats, payoffs: Floats, controls: list[int], chances: Floats) -> Floats:
    """Return `_figures_of` as if each period were a switchback in which the control had these `(T,)` chances."""
    control = np.arange(len(periods)), controls
    trials = periods[:, 0].sum(axis=1)
    earned = (payoffs * periods[:, 1]).sum(axis=1)
    earlier = periods[:, :2].cumsum(axis=0) - periods[:, :2]
    of_control = earlier[control[0], :, controls]
    earlier_trials, earlier_totals = np.where(of_control[:, :1] > 0, of_control, earlier.sum(axis=2)).T
    forecast = trials * payoffs[control] * earlier_totals / np.maximum(earlier_trials, 1)
    surprise = np.where(earlier_trials > 0, earned - forecast, 0.0)
    inverse_chances = np.divide(1, chances, out=np.ones(len(chances)), where=chances > 0)
    baseline = forecast + (periods[:, 0].argmax(axis=1) == controls) * surprise * inverse_chances
    # The control may not have been drawn yet, so every period's surprise stands for how large its own could be.
    per_trial = np.square(surprise).sum() / max(np.square(trials[earlier_trials > 0]).sum(), 1)
    variances = per_trial * np.square(trials) * (inverse_chances - 1)
    return np.column_stack([goal_sign(arms) * (earned - baseline), variances, baseline, trials])


def _of_splits(
    arms: Arms, whole: Floats, periods: Floats, payoffs: Floats, controls: list[int], variance: Floats
) -> Floats:
    """Return `_figures_of` as if each period were split, and gave the control some trials."""
    trials = periods[:, 0]
    totals = periods[:, 1]
    means = smoothed_means(arms.family, whole[0], whole[1])
    control = np.arange(len(periods)), controls
    everyone = trials.sum(axis=1)
    weights = payoffs * goal_sign(arms)
    weights[control] *= 1 - everyone / np.maximum(trials[control], 1)
    # One cell's own counts are too few to tell its variance, so that comes from its arm and its period.
    event_size = means.mean() if arms.family == "exponential" else 1.0
    usual = PRIOR_EVENTS * event_size
    if arms.family == "gaussian":
        # A Gaussian variance does not depend on the mean, so no period needs scaling.
        factors = everyone * 0 + 1
    else:
        expected = trials @ means
        factors = (totals.sum(axis=1) + usual) / (expected + usual)
    cells = factors[:, None] * means
    if arms.family == "bernoulli":
        cells = np.minimum(cells, 1 - 0.5 / (whole[0] + 1))
    variances = reward_variance(family_code(arms), cells, variance)
    baseline = payoffs[control] * totals[control] * everyone / np.maximum(trials[control], 1)
    return np.column_stack(
        [(weights * totals).sum(axis=1), (weights**2 * trials * variances).sum(axis=1), baseline, everyone]
    )
