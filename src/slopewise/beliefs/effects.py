"""Comparing arms within periods.

On the link scale, a cell's mean is its arm's plus its period's *effect*. How each arm varies from
period to period tells the effects, and says nothing of which arm is better. So the effects are
fitted first, and the counts are then restated as if every trial had fallen in an average period.
What stays uncertain about the effects moves arms together, as far as they were tried in the same
periods, and comes back as *loadings* on a few independent standard normals.

The result has the form of a first period with loadings, which is how old periods are folded away.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from slopewise.beliefs.dispersion import FEWEST_REPEATS, STEPS, spread_ratio, weigh_excesses
from slopewise.compiled.jit import kernel, vector_call
from slopewise.compiled.linalg import cholesky, dot, invert
from slopewise.compiled.types import Floats, Ints
from slopewise.model.arms import BERNOULLI, GAUSSIAN
from slopewise.model.families import from_link, link_information, link_slope, to_link

MOST_PERIODS = 32  # fitted side by side: more are exact for longer, at a cost that grows with their cube
RANK = 6  # loadings kept; what they miss counts as each arm's own noise
# Standard deviations that the effects may have, from WIDEST down. The narrowest stands for steady data.
WIDEST, NARROWING, SPREADS = 1.5, 2.5, 8
STEADY = 0.3  # its prior chance: more gains on steady data, and is slower to believe in a swing
CAUTION = 2.5  # the spread in use, over the estimate: more covers a lone odd day or a trend, and pools less
PERSISTENT, PERSISTENCE = (
    0.6,
    0.9,
)  # the share of an effect's variance that lasts, and how much of it to the next period
ANCHOR = 0.25  # information that ties an arm to the pooled mean, so that one with no success has a finite link


class Adjusted(NamedTuple):
    """Episodes' counts as of an average period. The first axis of every array is the episode."""

    counts: Floats  # (N, 3, K), fewer trials where they tell less than their number suggests
    loadings: Floats  # (N, K, rank), on the link scale
    residuals: Floats  # (N, 2): Pearson's statistic within periods, and its degrees of freedom
    excesses: Floats  # (N, STEPS): the chance of each of `dispersion.EXCESSES`
    dispersion: Floats  # (N,) what the variance of the counts was multiplied by
    spread: Floats  # (N,) the estimated standard deviation of the effects
    effects: Floats  # (N, 2, MOST_PERIODS) those of the unfolded periods, less the average, and their standard errors


class Stack(NamedTuple):
    """Episodes' periods, oldest first, one episode after another."""

    counts: Floats  # (periods, 3, K)
    starts: Ints  # (N + 1,) where each episode's begin
    weights: Floats  # (periods,) under 1 where a period has faded
    known: Floats  # (periods,) what other episodes say of each effect


class Work(NamedTuple):
    """One episode's fit. The unknowns are its periods' effects, and then the normals of the folded ones' loadings."""

    counts: Floats  # (rows, 3, K)
    weights: Floats  # (rows,)
    known: Floats  # (rows,)
    links: Floats  # (K,) of the arms
    information: Floats  # (K,) about each link, and the slope of the log likelihood in it
    scores: Floats
    shares: Floats  # (K, unknowns) information that an arm has in common with each unknown
    unknowns: Floats
    gradient: Floats
    vector: Floats
    hessian: Floats  # (unknowns, unknowns), with the links profiled out
    prior: Floats  # the precision of effects whose spread is 1
    covariance: Floats
    chances: Floats  # (SPREADS,)


class Fit(NamedTuple):
    family: int
    variance: float
    rows: int
    size: int  # of the unknowns
    folded: bool
    pooled: float  # the mean over all cells
    unit: float  # of the link scale
    loadings: Floats


def empty_adjusted(episodes: int, arms: int, rank: int = RANK) -> Adjusted:
    shapes = [(3, arms), (arms, min(arms, rank)), (2,), (STEPS,), (), (), (2, MOST_PERIODS)]
    return Adjusted(*(np.zeros((episodes, *shape)) for shape in shapes))


def empty_work(arms: int) -> Work:
    rows = MOST_PERIODS + 1
    size = rows + RANK
    shapes: list[Any] = [
        (rows, 3, arms),
        rows,
        rows,
        arms,
        arms,
        arms,
        (arms, size),
        size,
        size,
        size,
        *[(size, size)] * 3,
        SPREADS,
    ]
    return Work(*map(np.zeros, shapes))


@kernel
def adjust(
    family: int, stated: float, stack: Stack, base: Adjusted, work: Work, out: Adjusted, first: int, last: int
) -> None:
    """Fill `out` for the episodes from `first` to before `last`. `base` has what was folded, or zeros."""
    for episode in range(first, last):
        fit = _load(family, stated, stack, base, work, episode)
        if fit.unit == 0:
            continue
        _solve(fit, work, WIDEST, 1.0)
        pearson, freedom = _residuals(fit, work)
        out.residuals[episode, 0] = pearson = pearson + base.residuals[episode, 0] / 2
        out.residuals[episode, 1] = freedom = freedom + base.residuals[episode, 1] / 2
        ratio = spread_ratio(family, fit.variance, work.counts[int(fit.folded) : fit.rows])
        out.dispersion[episode] = dispersion = weigh_excesses(ratio, pearson, freedom, out.excesses[episode])
        spread = _likely_spread(fit, work, dispersion)
        out.spread[episode] = spread * fit.unit
        _solve(fit, work, min(CAUTION * spread, WIDEST), dispersion)
        _centre(fit, work)
        _report_effects(fit, work, out.effects[episode])
        _restate(fit, work, dispersion, out.counts[episode], out.loadings[episode])


@vector_call
def _load(family: int, stated: float, stack: Stack, base: Adjusted, work: Work, episode: int) -> Fit:
    start, arms, folded = stack.starts[episode], len(work.links), False
    for arm in range(arms):
        folded |= base.counts[episode, 0, arm] > 0
    rows = stack.starts[episode + 1] - start + int(folded)
    trials = total = scatter = repeats = 0.0
    for row in range(rows):
        place = start + row - int(folded)
        source = base.counts[episode] if place < start else stack.counts[place]
        work.weights[row], work.known[row] = (
            stack.weights[max(place, start)],
            stack.known[place] if place >= start else 0.0,
        )
        for arm in range(arms):
            for kind in range(3):
                work.counts[row, kind, arm] = source[kind, arm]
            trials, total, scatter = trials + source[0, arm], total + source[1, arm], scatter + source[2, arm]
            repeats += max(source[0, arm] - 1, 0.0)
    pooled = (
        (total + 0.5) / (trials + 1) if family != GAUSSIAN and (family == BERNOULLI or total <= 0) else total / trials
    )
    apart = 0.0  # how far cells' means lie from the pooled one
    for arm in range(arms):
        own_trials = ANCHOR / link_information(family, pooled, 1.0) if family != GAUSSIAN else 1e-9
        own_total = own_trials * pooled
        for row in range(rows):
            count, reward = work.counts[row, 0, arm], work.counts[row, 1, arm]
            own_trials, own_total = own_trials + count, own_total + reward
            apart += (reward - count * pooled) ** 2 / count if count > 0 else 0.0
        work.links[arm] = to_link(family, own_total / own_trials)
    variance = unit = 1.0
    if family == GAUSSIAN:
        within = scatter / repeats if repeats >= FEWEST_REPEATS else (scatter + apart) / max(trials - 1, 1.0)
        variance = stated if stated > 0 else max(within, 1e-12 * apart / trials, 1e-200)
        unit = math.sqrt(variance + apart / trials)
    size = rows + base.loadings.shape[2] * int(folded)
    for i in range(size):
        work.unknowns[i] = 0.0
        for j in range(size):
            lasting = PERSISTENT * PERSISTENCE ** abs(i - j) if max(i, j) < rows else 0.0
            work.prior[i, j] = 1.0 if i == j else lasting
    invert(work.prior, size)
    return Fit(family, variance, rows, size, folded, pooled, unit if trials > 0 else 0.0, base.loadings[episode])


@vector_call
def _cell(fit: Fit, work: Work, row: int, arm: int) -> tuple[float, float]:
    """The information in a cell about its link, and the slope of its log likelihood."""
    trials = work.counts[row, 0, arm]
    if trials <= 0:
        return 0.0, 0.0
    link = work.links[arm] + work.unknowns[row] + work.known[row]
    if row == 0 and fit.folded:
        link += dot(fit.loadings[arm], work.unknowns[fit.rows : fit.size])
    mean = from_link(fit.family, link)
    each = link_information(fit.family, mean, fit.variance)
    return trials * each, (work.counts[row, 1, arm] - trials * mean) * each / link_slope(fit.family, mean)


@vector_call
def _weight(fit: Fit, work: Work, row: int, dispersion: float) -> float:
    """Folded periods have had their dispersion taken out already."""
    return float(work.weights[row] / (1.0 if row == 0 and fit.folded else dispersion))


@vector_call
def _linearise(fit: Fit, work: Work, dispersion: float) -> None:
    hessian, gradient, size = work.hessian, work.gradient, fit.size
    for i in range(size):
        gradient[i] = 0.0
        for j in range(size):
            hessian[i, j] = 0.0
    for arm in range(len(work.links)):
        shares, information, score = work.shares[arm], 1e-200, 0.0
        if fit.family != GAUSSIAN:
            information, score = ANCHOR, ANCHOR * (to_link(fit.family, fit.pooled) - work.links[arm])
        for row in range(fit.rows):
            weight, (own, slope) = _weight(fit, work, row, dispersion), _cell(fit, work, row, arm)
            shares[row], information, score = weight * own, information + weight * own, score + weight * slope
            hessian[row, row] += weight * own
            gradient[row] += weight * slope
            for i in range(fit.rows, size if row == 0 else 0):
                loading = fit.loadings[arm, i - fit.rows]
                shares[i] = shares[0] * loading
                gradient[i] += weight * slope * loading
                hessian[0, i] += shares[i]
                hessian[i, 0] += shares[i]
                for j in range(fit.rows, size):
                    hessian[i, j] += shares[i] * fit.loadings[arm, j - fit.rows]
        work.information[arm], work.scores[arm] = information, score
        for i in range(size):
            share = shares[i] / information
            gradient[i] -= share * score
            for j in range(size if share else 0):
                hessian[i, j] -= share * shares[j]


@vector_call
def _posterior(fit: Fit, work: Work, spread: float) -> float:
    """Fill `covariance` for effects of this spread, and return how much likelier a wider one is for that alone."""
    scale = (spread * fit.unit) ** -2
    for i in range(fit.size):
        for j in range(fit.size):
            work.covariance[i, j] = work.hessian[i, j] + work.prior[i, j] * (scale if i < fit.rows else 1.0)
    return (fit.rows * math.log(scale) - invert(work.covariance, fit.size)) / 2


@vector_call
def _solve(fit: Fit, work: Work, spread: float, dispersion: float) -> None:
    """Newton's method, from where the last fit ended."""
    size, unknowns, steps, scale = fit.size, work.unknowns, work.vector, (spread * fit.unit) ** -2
    for done in range(40):
        _linearise(fit, work, dispersion)
        _posterior(fit, work, spread)
        for i in range(size):
            work.gradient[i] -= dot(work.prior[i, :size], unknowns) * (scale if i < fit.rows else 1.0)
        longest = 0.0
        for i in range(size):
            steps[i] = dot(work.covariance[i, :size], work.gradient)
            longest = max(longest, abs(steps[i]) if i < fit.rows else 0.0)
        for arm in range(len(work.links)):
            work.scores[arm] = (work.scores[arm] - dot(work.shares[arm, :size], steps)) / work.information[arm]
            longest = max(longest, abs(work.scores[arm]))
        damping = 1.0 if fit.family == GAUSSIAN else 1 / max(longest * (1 + done / 4), 1.0)
        for i in range(size):
            unknowns[i] += damping * steps[i]
        for arm in range(len(work.links)):
            work.links[arm] += damping * work.scores[arm]
        if longest < 1e-2 or fit.family == GAUSSIAN:
            return


@vector_call
def _residuals(fit: Fit, work: Work) -> tuple[float, float]:
    """Pearson's statistic and its degrees of freedom. A cell that expects under one event says little of either."""
    pearson, freedom, size, common = 0.0, 0.0, fit.size, work.vector
    for arm in range(len(work.links)):
        information = work.information[arm]
        for i in range(size):
            common[i] = dot(work.covariance[i, :size], work.shares[arm]) / information
        variance = (1 + dot(common[:size], work.shares[arm])) / information
        for row in range(int(fit.folded), fit.rows):
            own, slope = _cell(fit, work, row, arm)
            leverage = work.shares[arm, row] * (variance + work.covariance[row, row] - 2 * common[row])
            if own > 0 and work.information[arm] > work.shares[arm, row] + 2 * ANCHOR * (fit.family != GAUSSIAN):
                weight = work.weights[row] * (1.0 if fit.family == GAUSSIAN else own / (own + 0.5))
                pearson, freedom = pearson + weight * slope**2 / own, freedom + weight * max(1 - leverage, 0.0)
    return pearson, freedom


@vector_call
def _likely_spread(fit: Fit, work: Work, dispersion: float) -> float:
    """The posterior mean of the effects' spread, by Laplace's approximation at the widest fit."""
    size, pull, top = fit.size, work.vector, -math.inf
    _linearise(fit, work, dispersion)
    for i in range(size):
        pull[i] = work.gradient[i] + dot(work.hessian[i, :size], work.unknowns)
    for k in range(SPREADS):
        chance = math.log(STEADY if k == SPREADS - 1 else (1 - STEADY) / (SPREADS - 1))
        chance += _posterior(fit, work, WIDEST / NARROWING**k)
        for i in range(size):
            chance += pull[i] * dot(work.covariance[i, :size], pull) / 2
        work.chances[k], top = chance, max(top, chance)
    whole = mean = 0.0
    for k in range(SPREADS):
        chance = math.exp(work.chances[k] - top)
        whole, mean = whole + chance, mean + chance * WIDEST / NARROWING**k
    return mean / whole


@vector_call
def _restate(fit: Fit, work: Work, dispersion: float, counts: Floats, loadings: Floats) -> None:
    """Fill `counts` and `loadings`."""
    family, size, average = fit.family, fit.size, work.vector
    cholesky(work.covariance, size)
    for i in range(size):  # the average period, in terms of independent normals
        average[i] = dot(work.covariance[i:size, i], average[i:])
    for arm in range(len(work.links)):
        shares, information, score = work.shares[arm], 0.0, 0.0
        for row in range(fit.rows):
            weight, (own, slope) = _weight(fit, work, row, dispersion), _cell(fit, work, row, arm)
            information, score = information + weight * own, score + weight * slope
        mean = from_link(family, work.links[arm])
        counts[0, arm] = information / link_information(family, mean, fit.variance)
        counts[1, arm] = mean + score / information * link_slope(family, mean) if information > 0 else 0.0
        whole = 0.0
        for row in range(fit.rows):
            whole += shares[row]
        for i in range(size):
            shares[i] = dot(work.covariance[i:size, i], shares[i:]) / whole - average[i] if whole > 0 else 0.0
        work.information[arm] = information
    _keep_largest(work, size, loadings)
    for arm in range(len(work.links)):
        counts[0, arm] /= 1 + work.information[arm] * dot(work.shares[arm, :size], work.shares[arm])
        mean = counts[1, arm] if family == GAUSSIAN else max(counts[1, arm], 0.0)
        counts[1, arm] = counts[0, arm] * (min(mean, 1.0) if family == BERNOULLI else mean)
        counts[2, arm] = fit.variance * max(counts[0, arm] - 1, 0.0) if family == GAUSSIAN else 0.0


@vector_call
def _centre(fit: Fit, work: Work) -> None:
    """Move the average effect, over all trials, into the links. Leaves each unknown's share of it in `vector`."""
    shares, trials, whole, shift = work.vector, 0.0, 0.0, 0.0
    for i in range(fit.size):
        shares[i] = 0.0
    for row in range(fit.rows):
        effect, count = work.unknowns[row] + work.known[row], 0.0
        for arm in range(len(work.links)):
            count += work.weights[row] * work.counts[row, 0, arm]
        shares[row] = count if fit.family == GAUSSIAN else count * math.exp(effect)
        trials, whole, shift = trials + count, whole + shares[row], shift + count * effect
    shift = shift / trials if fit.family == GAUSSIAN else math.log(whole / trials)
    for row in range(fit.rows):
        shares[row], work.unknowns[row] = shares[row] / whole, work.unknowns[row] - shift
    for arm in range(len(work.links)):
        work.links[arm] += shift


@vector_call
def _report_effects(fit: Fit, work: Work, effects: Floats) -> None:
    size, shares, average = fit.size, work.vector, 0.0
    for i in range(size):
        average += shares[i] * dot(work.covariance[i, :size], shares)
    for row in range(int(fit.folded), fit.rows):
        variance = work.covariance[row, row] - 2 * dot(work.covariance[row, :size], shares) + average
        effects[0, row - int(fit.folded)] = work.unknowns[row] + work.known[row]
        effects[1, row - int(fit.folded)] = math.sqrt(max(variance, 0.0))


@vector_call
def _keep_largest(work: Work, size: int, loadings: Floats) -> None:
    """Take from `shares` the directions that matter most beside the arms' own noise (pivoted Gram and Schmidt)."""
    shares, direction = work.shares, work.vector
    for k in range(loadings.shape[1]):
        pivot, most = 0, 0.0
        for arm in range(len(shares)):
            matters = work.information[arm] * dot(shares[arm, :size], shares[arm])
            if matters > most:
                pivot, most = arm, matters
        length = math.sqrt(most / work.information[pivot]) if most > 1e-12 else math.inf
        for i in range(size):
            direction[i] = shares[pivot, i] / length
        for arm in range(len(shares)):
            loadings[arm, k] = dot(direction[:size], shares[arm])
            for i in range(size):
                shares[arm, i] -= loadings[arm, k] * direction[i]
