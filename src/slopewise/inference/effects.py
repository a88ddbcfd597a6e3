"""Comparing arms within periods: a two-way model, fitted by Newton's method.

For arm k in period t of one episode,

    link(mean[k, t]) = links[k] + shared_effects[t] + effects[t],    effects[t] ~ Normal(0, effect_variance)

The shared effects come from other episodes. The arms' links have a flat prior here, but for a slight anchor; the
prior over curves comes later, in `belief`. The effects' block of the Hessian is diagonal, so it is eliminated exactly,
which leaves the links with the covariance

    diag(1 / arm_information) + loadings @ loadings.T

The loadings say how errors in the effects move arms together, as far as they were tried in the same periods.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.inference.counts import rows_of
from slopewise.inference.link import from_link, link_slope, residual_weight
from slopewise.model.arms import GAUSSIAN

MOST_STEPS = 40
TOLERANCE = 0.05  # of a step, on the link scale; the error that is left is about its square
DAMPING = 1e-11  # keeps the Hessian invertible where counts are so large that the effects' prior rounds away


class Problem(NamedTuple):
    """The data of the model. Gaussian rewards have been centred and scaled, so that links are about 1 in size."""

    family: int
    trials: Floats  # (E, K, T) less any fading and dispersion
    totals: Floats  # (E, K, T) likewise
    shared_effects: Floats  # (E, T)
    variance: Floats  # (E,) of a Gaussian reward
    effect_variance: Floats  # (E, T)
    anchor: float  # the information that ties each link to `pooled_link`, so that an arm with no success has one
    pooled_link: Floats  # (E,)


class Fit(NamedTuple):
    links: Floats  # (E, K)
    effects: Floats  # (E, T) the episode's own


@dataclass(frozen=True)
class Curvature:
    """The log posterior about a Fit, to second order."""

    information: Floats  # (E, K, T) that each cell has about its link
    scores: Floats  # (E, K, T) the slope of each cell's log likelihood in its link
    arm_information: Floats  # (E, K) with the anchor
    period_precision: Floats  # (E, T) of each effect, were the links known

    @cached_property
    def loadings(self) -> Floats:
        """`(E, K, min(K, T))`, by Woodbury's identity."""
        scale, coupling = self._scaled()
        _, arms, periods = coupling.shape
        if periods > arms:  # a square root of the same product, with fewer columns
            coupling = np.asarray(np.linalg.cholesky(coupling @ coupling.mT + DAMPING / 100 * np.eye(arms)))
        root = np.linalg.cholesky(np.eye(coupling.shape[2]) - coupling.mT @ coupling)
        return np.asarray(scale * (coupling @ np.linalg.inv(root).mT))

    def covariance_times(self, vectors: Floats) -> Floats:
        """Return the links' covariance times `(E, K)` vectors. One small solve does it, without the loadings."""
        scale, coupling = self._scaled()
        scaled = scale * vectors[:, :, None]
        _, arms, periods = coupling.shape
        if periods > arms:
            solved = np.linalg.solve(np.eye(arms) - coupling @ coupling.mT, scaled)
        else:
            solved = scaled + coupling @ np.linalg.solve(np.eye(periods) - coupling.mT @ coupling, coupling.mT @ scaled)
        return np.asarray((scale * solved)[:, :, 0])

    def _scaled(self) -> tuple[Floats, Floats]:
        """Return a scale and a coupling such that the links' covariance is scale (I − coupling couplingᵀ)⁻¹ scale."""
        scale = 1 / np.sqrt(self.arm_information)[:, :, None]
        return scale, self.information * scale / np.sqrt(self.period_precision)[:, None, :]


def fitted(problem: Problem, start: Fit) -> Fit:
    """Return the most probable links and effects. Each episode takes as many steps as it needs."""
    links = start.links.copy()
    effects = start.effects.copy()
    going = np.arange(len(links))
    for steps_done in range(MOST_STEPS):
        step = _newton_step(problem, Fit(links[going], effects[going]))
        if problem.family == GAUSSIAN:  # the log posterior is quadratic
            return Fit(links + step.links, effects + step.effects)
        longest = np.maximum(np.abs(step.links).max(axis=1), np.abs(step.effects).max(axis=1))
        shortening = np.maximum(longest * (1 + steps_done / 4), 1.0)[:, None]
        links[going] += step.links / shortening
        effects[going] += step.effects / shortening
        unsettled = np.flatnonzero(longest >= TOLERANCE)
        if not len(unsettled):
            break
        if len(unsettled) < len(going):
            problem = rows_of(problem, unsettled)
            going = going[unsettled]
    return Fit(links, effects)


def curvature_at(problem: Problem, fit: Fit) -> Curvature:
    family = problem.family
    means = from_link(family, fit.links[:, :, None], (problem.shared_effects + fit.effects)[:, None, :])
    weight = residual_weight(family, means, problem.variance[:, None, None])
    information = problem.trials * link_slope(family, means) * weight
    scores = (problem.totals - problem.trials * means) * weight

    arm_information = over_periods(information) + problem.anchor
    period_precision = over_arms(information) * (1 + DAMPING) + 1 / problem.effect_variance
    return Curvature(information, scores, arm_information, period_precision)


def _newton_step(problem: Problem, fit: Fit) -> Fit:
    curvature = curvature_at(problem, fit)
    link_gradient = over_periods(curvature.scores) + problem.anchor * (problem.pooled_link[:, None] - fit.links)
    effect_gradient = over_arms(curvature.scores) - fit.effects / problem.effect_variance

    # The effects' step if the links stayed, then the links' step given that, and last what it leaves to the effects.
    effect_step = effect_gradient / curvature.period_precision
    gradient = link_gradient - np.einsum("ekt,et->ek", curvature.information, effect_step)
    link_step = curvature.covariance_times(gradient)
    effect_step -= np.einsum("ekt,ek->et", curvature.information, link_step) / curvature.period_precision
    return Fit(link_step, effect_step)


def pearson_statistic(problem: Problem, curvature: Curvature, weights: Floats) -> tuple[Floats, Floats]:
    """Return `(E,)` the squared standardised residuals of arms within periods, and their degrees of freedom.

    `weights` are the periods', by which the problem's counts have faded.
    """
    information = curvature.information
    own_variance = 1 / curvature.arm_information
    shares = information / curvature.period_precision[:, None, :]  # of each arm in each effect's estimate
    common = curvature.loadings.mT @ shares
    arm_variance = own_variance + np.square(curvature.loadings).sum(axis=2)
    effect_variance = 1 / curvature.period_precision + _variance_through_links(curvature, shares)
    covariance = -(shares * own_variance[:, :, None] + curvature.loadings @ common)
    leverage = information * (arm_variance[:, :, None] + effect_variance[:, None, :] + 2 * covariance)

    # A cell says little of either figure if it expects under one event, and nothing if it is all that its arm has.
    is_telling = (information > 0) & (curvature.arm_information[:, :, None] > information + 2 * problem.anchor)
    say = is_telling * 1.0
    if problem.family != GAUSSIAN:
        say *= information / (information + 0.5 * weights[:, None, :] + 1e-300)
    squares = np.square(curvature.scores) / np.where(is_telling, information, 1.0)
    pearson = np.einsum("ekt,ekt->e", say, squares)
    freedom = np.einsum("ekt,ekt,et->e", say, np.maximum(1 - leverage, 0), weights)
    return pearson, freedom


def effect_errors(curvature: Curvature, period_shares: Floats) -> Floats:
    """Return `(E, T)` the standard error of each effect less the average one, which has these shares of the periods."""
    given_links = 1 / curvature.period_precision
    variance = given_links * (1 - 2 * period_shares) + (given_links * period_shares**2).sum(axis=1, keepdims=True)
    shares = curvature.information * given_links[:, None, :]
    variance += _variance_through_links(curvature, shares - shares @ period_shares[:, :, None])
    sd: Floats = np.sqrt(np.maximum(variance, 0))
    return sd


def _variance_through_links(curvature: Curvature, shares: Floats) -> Floats:
    """Return `(E, T)` the variance of the sum of the links, weighted by each column of `(E, K, T)` shares."""
    own = np.einsum("ekt,ek->et", np.square(shares), 1 / curvature.arm_information)
    return np.asarray(own + over_arms(np.square(curvature.loadings.mT @ shares)))


def over_periods(cells: Floats) -> Floats:
    """Sum `(E, K, T)` over its last axis. On short axes `einsum` is several times as fast as `sum`."""
    return np.asarray(np.einsum("ekt->ek", cells))


def over_arms(cells: Floats) -> Floats:
    return np.asarray(np.einsum("ekt->et", cells))
