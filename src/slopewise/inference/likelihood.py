"""What an episode's own counts say of its arms in an average period, before any prior.

The periods' effects are integrated out by Laplace's approximation. The result is given as *effective counts*: as many
independent trials, all in an average period, as would tell the same. Unlike a mean and a variance, those stay right
for an arm with one trial or no success. What the periods leave uncertain moves arms together, and is kept beside them
as loadings.
"""

from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Bools, Floats
from slopewise.inference.counts import Counts, plain_counts
from slopewise.inference.dispersion import EXCESSES, FEWEST_REPEATS, excess_chances, normalised, variance_ratio
from slopewise.inference.effects import (
    Curvature,
    Fit,
    Problem,
    curvature_at,
    effect_errors,
    fitted,
    over_arms,
    over_periods,
    pearson_statistic,
)
from slopewise.inference.link import from_link, link_information, link_slope, to_link
from slopewise.inference.moods import extra_variances
from slopewise.inference.variances import FEWEST_FREEDOM, freedom_of, padded_variance, with_one_variance
from slopewise.model.arms import BERNOULLI, EXPONENTIAL, GAUSSIAN, Space, family_code, mean_range

EFFECT_STDS = 1.5 / 2.5 ** np.arange(8)  # that the effects may have; the narrowest stands for steady data
STEADY_CHANCE = 0.3  # before any counts: more gains on steady data, and is slower to believe in a swing
EFFECT_STD_PRIOR = np.append(np.full(7, (1 - STEADY_CHANCE) / 7), STEADY_CHANCE)
# The model takes effects to be independent, while real ones include lone odd days, trends and *moods*, which are
# runs of good or bad periods. So they are given more room than they show: this factor on their standard deviation, and
# more the longer a mood could have lasted.
EFFECT_ROOM = 2.5
MOOD_SHARE = 0.25  # of an episode's periods
LONGEST_MOOD = 8.0  # periods
# In a switchback, chance keeps a mood from staying with one arm, so no more room is needed than the effects show.
SWITCHBACK_ROOM = 1.0
# Their size is then all the noise that there is, so it is sought more finely, and days are never taken to be steady.
SWITCHBACK_STDS = np.geomspace(0.02, 1.0, 16)
SWITCHBACK_STD_PRIOR = np.exp(-np.square(np.log(SWITCHBACK_STDS / 0.12) / 0.8) / 2)
ANCHOR = 0.25  # about the information in a quarter of one success
PRIOR_EVENTS = 0.8  # that stand in for the effects' widest prior, in a first guess
GAUSSIAN_ANCHOR = 1e-9  # only so that an untried arm has a link


class Likelihood(NamedTuple):
    trials: Floats  # (E, K) effective ones
    totals: Floats  # (E, K)
    loadings: Floats  # (E, K, R) on the link scale; R is 0 without periods
    scatter: Floats  # (E,) of Gaussian rewards...
    repeats: Floats  # (E,) ...and its degrees of freedom
    dispersion: Floats  # (E,) what the trials have been divided by
    excess_chances: Floats  # (E, excesses) see `dispersion`
    excess_applied: Floats  # (E,) the part of the dispersion that is an excess
    freedom: Floats  # (E,) of the residuals within periods
    effect_std: Floats  # (E,) the estimated standard deviation of the periods' own effects
    effects: Floats  # (E, T) each period's, less the average
    effect_errors: Floats  # (E, T)
    # The rest is for an episode that has had most of its trials in switchback periods.
    switchbacks: Floats  # (E,) the number of those periods; 0 for any other episode
    extra_stds: Floats  # (E, K) of the links, which a verdict also allows for; see `moods`
    trial_worth: Floats  # (E,) the independent trials that one of its own is worth; 1 for any other episode


class _Units(NamedTuple):
    """Gaussian rewards are fitted as (reward − centre) / unit. Other families have 0 and 1. Arrays are `(E,)`."""

    centre: Floats
    unit: Floats
    variance: Floats  # of one reward, as it was recorded


class _Variation(NamedTuple):
    """How much the counts and the periods vary, as a fit with free effects shows. Arrays are `(E,)` unless marked."""

    dispersion: Floats
    excess_chances: Floats  # (E, excesses)
    excess: Floats  # the part of the dispersion that is an excess
    freedom: Floats  # of the residuals within periods
    effect_std: Floats  # in the units of the fit
    extra_stds: Floats  # (E, K) likewise
    is_switchback: Bools  # whether most of the episode's trials were in switchback periods


def likelihood_of(space: Space, counts: Counts) -> Likelihood:
    """Summarise each episode's counts."""
    counts = with_one_variance(space, counts)
    if counts.has_periods:
        return _within_periods(space, counts)
    return _without_periods(space, counts)


def likelihood_of_independent(counts: Floats) -> Likelihood:
    """Return the likelihood of `(E, 3, K)` counts that are taken as they are, with no periods and no dispersion."""
    return _without_periods(Space(), plain_counts(counts))


def with_extra_stds(likelihood: Likelihood) -> Likelihood:
    """Return the likelihood with its `extra_stds` among the loadings."""
    if not likelihood.extra_stds.any():
        return likelihood
    own = likelihood.extra_stds[:, :, None] * np.eye(likelihood.extra_stds.shape[1])
    return likelihood._replace(loadings=np.concatenate([likelihood.loadings, own], axis=2))


def reward_variances(space: Space, likelihood: Likelihood, past: Floats) -> Floats:
    """Return `(E,)` the variance of a Gaussian reward, NaN until it can be estimated; and 1 for the other families.

    `past` is the variance that history had, or 0.
    """
    if space.family != "gaussian" or space.variance:
        return np.full(len(past), space.variance or 1.0)
    freedom = freedom_of(likelihood.repeats, past)
    variance = padded_variance(likelihood.scatter, np.maximum(freedom, FEWEST_FREEDOM), past)
    # Rewards that have all been the same, such as revenue before a sale, show no scale.
    is_tried = likelihood.trials > 0
    averages = likelihood.totals / np.where(is_tried, likelihood.trials, 1)
    highest = averages.max(axis=1, where=is_tried, initial=-np.inf)
    lowest = averages.min(axis=1, where=is_tried, initial=np.inf)
    has_scale = (variance >= 1e-100) | (highest > lowest + 1e-100)
    return np.where((freedom >= FEWEST_FREEDOM) & has_scale, variance, np.nan)


def independent_counts(space: Space, likelihood: Likelihood) -> Floats:
    """Return `(E, 3, K)` counts for a reader that takes no loadings: each arm's are counted as its own noise."""
    trials = likelihood.trials
    variance = likelihood.scatter / np.maximum(likelihood.repeats, 1e-300)
    variance = np.where(variance > 0, variance, space.variance or 1.0)[:, None]
    means = smoothed_means(space.family, trials, likelihood.totals)
    information = trials * link_information(family_code(space), means, variance)
    kept = 1 / (1 + information * np.square(likelihood.loadings).sum(axis=2))
    scatter = np.zeros_like(trials)
    if space.family == "gaussian":
        scatter = variance * np.maximum(kept * trials - 1, 0)
    return np.stack([kept * trials, kept * likelihood.totals, scatter], axis=1)


def smoothed_means(family: str, trials: Floats, totals: Floats) -> Floats:
    """Return averages that are kept off the ends of their range."""
    if family == "gaussian":
        return np.asarray(totals / np.maximum(trials, 1e-300))
    return (totals + 0.5) / (trials + 1)


def _without_periods(space: Space, counts: Counts) -> Likelihood:
    """Return the likelihood of episodes without periods, where only single trials can show a dispersion."""
    episodes, arms, _ = counts.trials.shape
    nothing = np.zeros(episodes)
    if space.family == "gaussian" and space.variance is None:
        ratio = np.ones(episodes)  # the variance is the one that they show
    else:
        ratio = variance_ratio(family_code(space), counts, np.full(episodes, space.variance or 1.0))
    dispersion = np.maximum(ratio, 1.0)
    return Likelihood(
        trials=counts.trials[:, :, 0] / dispersion[:, None],
        totals=counts.totals[:, :, 0] / dispersion[:, None],
        loadings=np.zeros((episodes, arms, 0)),
        scatter=counts.scatter.sum(axis=(1, 2)),
        repeats=np.maximum(counts.trials - 1, 0).sum(axis=(1, 2)),
        dispersion=dispersion,
        excess_chances=excess_chances(ratio, nothing, nothing),
        excess_applied=np.ones(episodes),
        freedom=nothing,
        effect_std=nothing,
        effects=np.zeros((episodes, 0)),
        effect_errors=np.zeros((episodes, 0)),
        switchbacks=nothing,
        extra_stds=np.zeros((episodes, arms)),
        trial_worth=np.ones(episodes),
    )


def _within_periods(space: Space, counts: Counts) -> Likelihood:
    """Fit once with the effects left free, to see how they and the counts vary; and then again with what was seen."""
    family = family_code(space)
    units = _units_of(space, counts)
    problem, start = _free_problem(family, counts, units)
    period_trials = over_arms(counts.trials) * counts.weights
    free_fit = fitted(problem, start)
    free_curvature = curvature_at(problem, free_fit)
    variation = _variation_of(problem, free_fit, free_curvature, counts, units)

    problem = _adjusted_problem(problem, variation, counts, period_trials)
    free_information = over_arms(free_curvature.information) / variation.dispersion[:, None]
    shrinkage = free_information / (free_information + 1 / problem.effect_variance)
    fit = fitted(problem, Fit(free_fit.links, free_fit.effects * shrinkage))
    curvature = curvature_at(problem, fit)

    effects = problem.shared_effects + fit.effects
    average_effect, period_shares = _average_period(family, effects, period_trials)
    trials, means = _effective_counts(problem, curvature, fit.links + average_effect)
    unit = units.unit[:, None]
    means = np.clip(units.centre[:, None] + unit * means, *mean_range(space.family))
    repeats = np.maximum(trials - 1, 0).sum(axis=1)
    switchback_periods = np.count_nonzero(period_trials * counts.is_switchback, axis=1)
    return Likelihood(
        trials=trials,
        totals=trials * means,
        loadings=unit[:, :, None] * _about_the_average_period(curvature),
        scatter=units.variance * repeats,
        repeats=repeats,
        dispersion=variation.dispersion,
        excess_chances=variation.excess_chances,
        excess_applied=variation.excess,
        freedom=variation.freedom,
        effect_std=units.unit * variation.effect_std,
        effects=unit * (effects - average_effect),
        effect_errors=unit * effect_errors(curvature, period_shares),
        extra_stds=unit * variation.extra_stds,
        switchbacks=variation.is_switchback * switchback_periods * 1.0,
        trial_worth=np.where(variation.is_switchback, _trial_worth(problem, curvature), 1.0),
    )


def _variation_of(problem: Problem, fit: Fit, curvature: Curvature, counts: Counts, units: _Units) -> _Variation:
    """Estimate the dispersion and the size of the periods' effects, from the fit in which effects are free."""
    pearson, freedom = pearson_statistic(problem, curvature, counts.weights)
    ratio = variance_ratio(problem.family, counts, units.variance)
    period_trials = over_arms(counts.trials) * counts.weights
    switchback_trials = period_trials * counts.is_switchback
    is_switchback = 2 * switchback_trials.sum(axis=1) > period_trials.sum(axis=1)
    chances = excess_chances(ratio, pearson, freedom)
    chances[is_switchback] = EXCESSES == 1  # any excess is then a part of each period's effect
    excess = (chances * EXCESSES).sum(axis=1)
    dispersion = np.maximum(ratio, 1.0) * excess

    is_drawn = (counts.trials > 0) & counts.is_switchback[:, None, :]
    seen, effect_freedom = _seen_effects(curvature, fit, is_drawn)
    noise = dispersion[:, None] / np.maximum(over_arms(curvature.information), 1e-9)
    effect_std = _effect_std(seen, noise, effect_freedom, np.asarray(counts.is_switchback.any(axis=1)))
    extra_stds = np.zeros(is_drawn.shape[:2])
    if is_switchback.any():
        extra_stds = is_switchback[:, None] * np.sqrt(extra_variances(is_drawn, seen, effect_std))
    return _Variation(
        dispersion=dispersion,
        excess_chances=chances,
        excess=excess,
        freedom=freedom,
        effect_std=effect_std,
        extra_stds=extra_stds,
        is_switchback=is_switchback,
    )


def _adjusted_problem(problem: Problem, variation: _Variation, counts: Counts, period_trials: Floats) -> Problem:
    """Return the problem with its counts divided by the dispersion, and the effects' prior narrowed to their size."""
    mood = np.clip(MOOD_SHARE * np.count_nonzero(period_trials, axis=1), 1, LONGEST_MOOD)
    room = np.where(counts.is_switchback, SWITCHBACK_ROOM, EFFECT_ROOM * np.sqrt(mood)[:, None])
    return problem._replace(
        trials=problem.trials / variation.dispersion[:, None, None],
        totals=problem.totals / variation.dispersion[:, None, None],
        effect_variance=np.minimum(room * variation.effect_std[:, None], EFFECT_STDS[0]) ** 2,
    )


def _trial_worth(problem: Problem, curvature: Curvature) -> Floats:
    """Return `(E,)` the share of the trials' information that is left when each period's effect counts as noise."""
    information = over_arms(curvature.information)
    independent = (information / (1 + information * problem.effect_variance)).sum(axis=1)
    return np.asarray(independent / np.maximum(information.sum(axis=1), 1e-300))


def _units_of(space: Space, counts: Counts) -> _Units:
    episodes = len(counts.trials)
    if space.family != "gaussian":
        return _Units(np.zeros(episodes), np.ones(episodes), np.ones(episodes))
    trials = np.maximum(counts.trials.sum(axis=(1, 2)), 1e-9)
    centre = counts.totals.sum(axis=(1, 2)) / trials
    averages = counts.totals / np.where(counts.trials > 0, counts.trials, 1)
    between = (counts.trials * np.square(averages - centre[:, None, None])).sum(axis=(1, 2))
    if space.variance:
        variance = np.full(episodes, space.variance)
    else:
        within = counts.scatter.sum(axis=(1, 2))
        repeats = np.maximum(counts.trials - 1, 0).sum(axis=(1, 2))
        overall = (within + between) / np.maximum(trials - 1, 1)  # for want of repeats within cells
        variance = np.where(repeats >= FEWEST_REPEATS, within / np.maximum(repeats, 1), overall)
        variance = np.maximum(variance, np.maximum(1e-12 * between / trials, 1e-200))
    return _Units(centre, np.sqrt(variance + between / trials), variance)


def _free_problem(family: int, counts: Counts, units: _Units) -> tuple[Problem, Fit]:
    """Return the problem in which effects have their widest prior, and a first guess at its solution."""
    trials = counts.trials * counts.weights[:, None, :]
    totals = counts.totals * counts.weights[:, None, :]
    episodes = len(trials)
    if family == GAUSSIAN:
        totals = (totals - trials * units.centre[:, None, None]) / units.unit[:, None, None]
        anchor = GAUSSIAN_ANCHOR
        pooled_link = np.zeros(episodes)
        start = Fit(np.zeros(trials.shape[:2]), np.zeros_like(counts.weights))
    else:
        arm_trials = over_periods(trials)
        arm_totals = over_periods(totals)
        pooled = _pooled_mean(family, arm_trials.sum(axis=1), arm_totals.sum(axis=1))
        anchor = ANCHOR
        anchor_trials = (ANCHOR / link_information(family, pooled, 1.0))[:, None]
        pooled_link = to_link(family, pooled)
        means = (arm_totals + anchor_trials * pooled[:, None]) / (arm_trials + anchor_trials)
        start = _first_guess(family, means, trials * np.exp(counts.shared_effects)[:, None, :], totals)
    problem = Problem(
        family=family,
        trials=trials,
        totals=totals,
        shared_effects=counts.shared_effects / units.unit[:, None],
        variance=units.variance / units.unit**2,
        effect_variance=np.full(counts.weights.shape, EFFECT_STDS[0] ** 2),
        anchor=anchor,
        pooled_link=pooled_link,
    )
    return problem, start


def _first_guess(family: int, means: Floats, exposures: Floats, totals: Floats) -> Fit:
    """Return links at the arms' overall means, and each period's effect as its events over those expected of it."""
    if family == EXPONENTIAL:
        events_per_unit = 1 / means
    else:
        events_per_unit = np.ones_like(means)
    seen = np.einsum("ekt,ek->et", totals, events_per_unit)
    expected = np.einsum("ekt,ek->et", exposures, means * events_per_unit)
    return Fit(to_link(family, means), np.log((seen + PRIOR_EVENTS) / (expected + PRIOR_EVENTS)))


def _pooled_mean(family: int, trials: Floats, totals: Floats) -> Floats:
    smoothed = (totals + 0.5) / (trials + 1)
    if family == BERNOULLI:
        return np.minimum(smoothed, 1 - 1e-13)
    return np.where(totals > 0, totals / np.maximum(trials, 1e-300), smoothed)


def _seen_effects(curvature: Curvature, fit: Fit, is_drawn: Bools) -> tuple[Floats, Floats]:
    """Return `(E, T)` each effect as the free fit saw it, and its share of a degree of freedom.

    `is_drawn` marks each switchback period's arm. Such a period shows its effect only against its arm's others.
    """
    information = over_arms(curvature.information)
    taken_by_arms = np.einsum("ekt,ek->et", np.square(curvature.information), 1 / curvature.arm_information)
    freedom = np.where(information > 0, 1 - taken_by_arms / np.maximum(information, 1e-300), 0.0)
    # Undo the little that the widest prior shrank them by. Each is then its true effect plus noise.
    seen = fit.effects * (1 + 1 / (np.maximum(information, 1e-9) * EFFECT_STDS[0] ** 2))
    if is_drawn.any():
        periods = np.maximum(is_drawn.sum(axis=2), 1)
        seen = seen - np.einsum("ekt,ek->et", is_drawn, np.einsum("ekt,et->ek", is_drawn, seen) / periods)
        freedom = np.where(is_drawn.any(axis=1), np.einsum("ekt,ek->et", is_drawn, 1 - 1 / periods), freedom)
    return seen, freedom


def _effect_std(seen: Floats, noise: Floats, freedom: Floats, has_switchbacks: Bools) -> Floats:
    """Return `(E,)` the posterior mean of the effects' standard deviation."""
    std = (_chances_of(EFFECT_STDS, EFFECT_STD_PRIOR, seen, noise, freedom) * EFFECT_STDS).sum(axis=1)
    if has_switchbacks.any():
        chances = _chances_of(SWITCHBACK_STDS, SWITCHBACK_STD_PRIOR, seen, noise, freedom)
        std = np.where(has_switchbacks, (chances * SWITCHBACK_STDS).sum(axis=1), std)
    return np.asarray(std)


def _chances_of(stds: Floats, prior: Floats, seen: Floats, noise: Floats, freedom: Floats) -> Floats:
    """Return `(E, stds)` the posterior chance of each, from `(E, T)` effects that were seen with this noise."""
    variances = noise[:, None, :] + stds[:, None] ** 2
    deviance = np.einsum("est,et->es", np.log(variances), freedom) + np.einsum("est,et->es", 1 / variances, seen**2)
    return normalised(np.log(prior) - deviance / 2)


def _average_period(family: int, effects: Floats, period_trials: Floats) -> tuple[Floats, Floats]:
    """Return `(E, 1)` the effect of the period in which the average trial fell, and each period's share in it."""
    shares = period_trials + 1e-300
    shares /= shares.sum(axis=1, keepdims=True)
    if family == GAUSSIAN:
        return (shares * effects).sum(axis=1, keepdims=True), shares
    shares *= np.exp(effects)
    factor = shares.sum(axis=1, keepdims=True)
    return np.log(factor), shares / factor


def _effective_counts(problem: Problem, curvature: Curvature, links: Floats) -> tuple[Floats, Floats]:
    """Return the trials, and their average, that have each arm's information and score at these links."""
    information = over_periods(curvature.information)
    means = from_link(problem.family, links)
    trials = information / link_information(problem.family, means, problem.variance[:, None])
    step = over_periods(curvature.scores) / np.maximum(information, 1e-300)
    return trials, means + step * link_slope(problem.family, means)


def _about_the_average_period(curvature: Curvature) -> Floats:
    """Return the loadings without the anchor's say, and less the error that all arms share with the average period."""
    information = over_periods(curvature.information)
    weighted = curvature.loadings * curvature.arm_information[:, :, None]
    average = weighted.sum(axis=1, keepdims=True) / np.maximum(information.sum(axis=1), 1e-100)[:, None, None]
    own = weighted / np.maximum(information, 1e-100)[:, :, None]
    return np.where(information[:, :, None] > 1e-9, own - average, 0.0)
