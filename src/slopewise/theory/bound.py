"""Theorem 1's lower bound on regret, and Property 1's ceiling on it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from slopewise.compiled.types import Floats
from slopewise.model.arms import Arms, checked_arms, checked_means
from slopewise.model.errors import InputError
from slopewise.model.evidence import structure_of
from slopewise.model.payoffs import gaps
from slopewise.model.transfer import NOTHING, Lipschitz, rise_bounds
from slopewise.theory.rates import ROUNDING, empty_planner, exploration_rates, update_divergences


@dataclass(frozen=True)
class LowerBound:
    """A lower bound: no uniformly good policy has regret below `constant × log T` as the horizon T grows.

    Attributes:
        constant: C(means, L), in units of value.
        rates: `(K,)` pulls per unit of log T that attain it; 0 for the best arms, which cost nothing.
        ceiling: Property 1's bound on the constant, or None outside the paper's setting
            (Bernoulli rewards, equal payoffs, coordinates within a unit cube).
    """

    constant: float
    rates: Floats
    ceiling: float | None


def lower_bound(arms: Arms, means: ArrayLike, lipschitz: float = math.inf) -> LowerBound:
    """Return Theorem 1's asymptotic lower bound on the regret of one episode.

    Args:
        arms: The K arms. Their trend, if any, is part of the structure that a policy may use.
        means: `(K,)` true mean rewards, before payoffs.
        lipschitz: The Lipschitz constant L, in mean reward per unit of `arms.distances`. Infinite if none is known.

    Returns:
        The constant of log T, the exploration rates that attain it, and Property 1's ceiling on it.

    Raises:
        InputError: If `means` has the wrong shape or range, or breaks `lipschitz` or the trend, or if the arms are
            Gaussian and have no variance.

    >>> round(lower_bound(Arms([0, 1]), [0.5, 0.4], math.inf).constant, 3)
    4.966
    """
    means = checked_means(checked_arms(arms), means, 1)
    transfer: Lipschitz
    if isinstance(lipschitz, Lipschitz):
        transfer = lipschitz
    else:
        transfer = Lipschitz(lipschitz, scaled=True)
    if arms.family == "gaussian" and arms.variance is None:
        raise InputError("the bound for Gaussian rewards needs the variance: Arms(..., variance=...)")
    check_structure(arms, means, transfer.lipschitz)
    rates = np.zeros(len(arms))
    everything = np.ones(len(arms), np.bool_)
    structure = structure_of(arms, transfer)
    planner = empty_planner(len(arms))
    update_divergences(structure, means, float((structure.gains * means).max()), arms.variance or 1.0, planner)
    constant = exploration_rates(structure.gains, everything, planner, rates)
    rates[np.isinf(rates)] = 0
    return LowerBound(constant, rates, _ceiling(arms, means, transfer.lipschitz))


def check_structure(arms: Arms, means: Floats, lipschitz: float) -> None:
    """Raise InputError if the `(K,)` means break the Lipschitz condition or the arms' trend."""
    climb = means - means[:, None] - 1e-12 * np.abs(means).max()
    if lipschitz < math.inf and (climb > lipschitz * arms.distances * (1 + 1e-9)).any():
        slopes = climb / np.where(arms.distances > 0, arms.distances, 1)
        i, j = np.unravel_index(slopes.argmax(), slopes.shape)
        raise InputError(
            f"the means break the Lipschitz condition |mean[i] − mean[j]| ≤ L × distance for L = {lipschitz:g}: "
            f"the slope between arms {arms.names[i]!r} and {arms.names[j]!r} is {slopes.max():.6g}, "
            "in the scaled distances that L is for"
        )
    trend = rise_bounds(arms, NOTHING)
    if trend is not None and (climb > trend).any():
        i, j = np.argwhere(climb > trend)[0]
        raise InputError(f"the means break the {arms.trend} trend between arms {arms.names[i]!r} and {arms.names[j]!r}")


def _ceiling(arms: Arms, means: Floats, lipschitz: float) -> float | None:
    """Return Property 1's upper bound on the constant, or None outside the paper's setting."""
    if arms.family != "bernoulli" or np.ptp(arms.payoff) > 0:
        return None
    losses = gaps(arms, means)
    losses[losses <= ROUNDING * arms.payoff[0] * means.max()] = 0
    if not losses.any():
        return 0.0
    gap = losses[losses > 0].min() / arms.payoff[0]
    cells = float(len(arms))
    if arms.points is not None and lipschitz < math.inf:
        if np.ptp(arms.points, axis=0).max() > 1:
            return None
        axes = arms.points.shape[1]
        cells = math.exp(min(math.log(cells), axes * math.log(8 * lipschitz * math.sqrt(axes) / gap + 1)))
    return float(arms.payoff[0] * 8 / gap**2 * cells)
