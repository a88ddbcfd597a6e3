"""The paper's guarantees for its quantile estimator, as functions.

`alpha` and `epsilon` are α and ε_α of Assumption 1: a share α of the episodes has a slope within
ε_α of L. `beta` and `margin` are the estimator's β and ε_β.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from slopewise.model import checks
from slopewise.model.arms import Arms, checked_arms, checked_means
from slopewise.model.errors import InputError
from slopewise.model.slopes import steepest_slopes
from slopewise.theory.bound import check_structure, lower_bound


@dataclass(frozen=True)
class Requirement:
    """The history that Theorem 3 asks for: `pulls` of every arm in each of `episodes`."""

    pulls: int
    episodes: int


def required_history(
    arms: Arms, horizon: int, *, alpha: float, epsilon: float, beta: float, margin: float
) -> Requirement:
    """Theorem 3's τ and M, for episodes of `horizon` rounds."""
    pulls = _least_pulls(arms, alpha, epsilon, beta, margin)
    z = 1 / (_balance(alpha, beta) * math.log(2 * len(arms)))
    episodes = 2 * z * math.log(2 * z * checks.whole(horizon, "horizon", 1))
    return Requirement(math.ceil(pulls), max(math.ceil(episodes), 1))


def regret_constant(
    arms: Arms, means: ArrayLike, lipschitz: float, *, epsilon: float, margin: float, tolerance: float = 0.1
) -> float:
    """Theorem 3's limit of regret / log T: (1 + λ) C(means, L + 2ε_β − ε_α), where λ is `tolerance`."""
    lipschitz = checks.number(lipschitz, "the Lipschitz constant", 0, finite=False)
    check_structure(checked_arms(arms), checked_means(arms, means, 1), lipschitz)
    widened = lipschitz + _headroom(epsilon, margin) + margin
    return (1 + checks.positive(tolerance, "tolerance")) * lower_bound(arms, means, widened).constant


def failure_chance(
    arms: Arms, pulls: int, episodes: int, *, alpha: float, epsilon: float, beta: float, margin: float
) -> float:
    """Lemma 1's bound on the chance that the estimate misses [L, L + 2ε_β − ε_α]. Above 1 it says nothing."""
    least = _least_pulls(arms, alpha, epsilon, beta, margin)
    episodes = checks.whole(episodes, "episodes", 1)
    if checks.whole(pulls, "pulls") < least:
        raise InputError(f"Lemma 1 needs τ ≥ {math.ceil(least):,} pulls of every arm, not {pulls:,}")
    exponent = _resolution(arms, epsilon, margin) / 4 * _balance(alpha, beta) * pulls * episodes
    return 8 * episodes * math.exp(-exponent)


def necessary_samples(arms: Arms, horizon: int, *, alpha: float, epsilon: float, accuracy: float) -> float:
    """Theorem 5's order of τM, up to a constant, for any estimator that lands in [L, L + accuracy]."""
    if checks.number(accuracy, "accuracy") <= checks.number(epsilon, "epsilon", 0):
        raise InputError(f"Theorem 5 needs ε > ε_α, but accuracy is {accuracy:g} and epsilon is {epsilon:g}")
    rounds = math.log(checks.whole(horizon, "horizon", 1))
    return rounds / (_resolution(arms, epsilon, accuracy) * checks.positive(alpha, "alpha", 1))


def suggested_settings(*, alpha: float, epsilon: float) -> tuple[float, float]:
    """Remark 1's (beta, margin): α / 2 and 2ε_α."""
    return checks.positive(alpha, "alpha", 1) / 2, 2 * checks.number(epsilon, "epsilon", 0)


def learnability(arms: Arms, means: ArrayLike, lipschitz: float, *, epsilon: float) -> float:
    """Assumption 1's α: the share of episodes (rows of `means`) whose slope is within `epsilon` of L."""
    table = checked_means(checked_arms(arms), means, 2)
    lipschitz = checks.number(lipschitz, "the Lipschitz constant", 0)
    slopes = steepest_slopes(arms, table)
    check_structure(arms, table[slopes.argmax()], lipschitz)
    return float(np.mean(slopes >= lipschitz - checks.number(epsilon, "epsilon", 0) - 1e-12 * lipschitz))


def _least_pulls(arms: Arms, alpha: float, epsilon: float, beta: float, margin: float) -> float:
    return 4 / _resolution(arms, epsilon, margin) * (math.log(2 * len(arms)) + 1 / _balance(alpha, beta))


def _balance(alpha: float, beta: float) -> float:
    alpha = checks.positive(alpha, "alpha", 1)
    beta = checks.number(beta, "beta")
    if not 0 < beta < alpha:
        raise InputError(f"Theorem 3 needs 0 < β < α, but beta is {beta:g} and alpha is {alpha:g}")
    return checks.number(min(beta, alpha - beta), "the lesser of beta and alpha − beta", 1e-100)


def _headroom(epsilon: float, margin: float) -> float:
    if checks.number(margin, "margin") <= checks.number(epsilon, "epsilon", 0):
        raise InputError(f"Theorem 3 needs ε_β > ε_α, but margin is {margin:g} and epsilon is {epsilon:g}")
    return margin - epsilon


def _resolution(arms: Arms, epsilon: float, margin: float) -> float:
    """(Δ_x ε′)²: the squared difference of means that the estimator has to resolve."""
    if len(checked_arms(arms)) < 2:
        raise InputError("the guarantees need at least two arms")
    if arms.family != "bernoulli":
        raise InputError(f"the guarantees rest on rewards in [0, 1], and these are {arms.family}")
    difference = float(arms.distances[arms.distances > 0].min() * _headroom(epsilon, margin))
    return checks.number(difference, "the least distance between arms × (margin − epsilon)", 1e-100, 1e100) ** 2
