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
    """The history that Theorem 3 asks for.

    Attributes:
        pulls: τ, the least number of pulls of every arm in each past episode.
        episodes: M, the least number of past episodes.
    """

    pulls: int
    episodes: int


def required_history(
    arms: Arms, horizon: int, *, alpha: float, epsilon: float, beta: float, margin: float
) -> Requirement:
    """Return the amount of history under which Theorem 3's regret bound holds.

    Slopes, and margins on them, are in mean reward per unit of `arms.distances`.

    Args:
        arms: Two or more arms with Bernoulli rewards.
        horizon: T, the rounds in an episode.
        alpha: α, the share of episodes whose steepest slope is within `epsilon` of L. In (0, 1].
        epsilon: ε_α, how far below L a slope may be and still count as near it. At least 0.
        beta: β, the upper quantile of past slopes that the estimator takes. Between 0 and `alpha`, exclusive.
        margin: ε_β, what the estimator adds to its quantile of past slopes. Greater than `epsilon`.

    Returns:
        The pulls τ of every arm in each episode, and the number of episodes M, both rounded up.

    Raises:
        InputError: If an argument is outside its range, or the arms are fewer than two or not Bernoulli.
    """
    pulls = _least_pulls(arms, alpha, epsilon, beta, margin)
    z = 1 / (_balance(alpha, beta) * math.log(2 * len(arms)))
    episodes = 2 * z * math.log(2 * z * checks.whole(horizon, "horizon", 1))
    return Requirement(math.ceil(pulls), max(math.ceil(episodes), 1))


def regret_constant(
    arms: Arms, means: ArrayLike, lipschitz: float, *, epsilon: float, margin: float, tolerance: float = 0.1
) -> float:
    """Return Theorem 3's bound on the limit of regret / log T, when L is estimated from history.

    Slopes, and margins on them, are in mean reward per unit of `arms.distances`.

    Args:
        arms: The K arms.
        means: `(K,)` true mean rewards of the new episode.
        lipschitz: L, the true Lipschitz constant.
        epsilon: ε_α, how far below L a slope may be and still count as near it. At least 0.
        margin: ε_β, what the estimator adds to that quantile. Greater than `epsilon`.
        tolerance: λ, the policy's share of extra exploration. Positive.

    Returns:
        (1 + λ) C(means, L + 2ε_β − ε_α), where C is the constant of `lower_bound`, in units of payoff × reward.

    Raises:
        InputError: If an argument is outside its range, `means` breaks `lipschitz` or the arms' trend, or the
            arms are Gaussian and have no variance.
    """
    lipschitz = checks.number(lipschitz, "the Lipschitz constant", 0, finite=False)
    check_structure(checked_arms(arms), checked_means(arms, means, 1), lipschitz)
    widened = lipschitz + _headroom(epsilon, margin) + margin
    return (1 + checks.positive(tolerance, "tolerance")) * lower_bound(arms, means, widened).constant


def failure_chance(
    arms: Arms, pulls: int, episodes: int, *, alpha: float, epsilon: float, beta: float, margin: float
) -> float:
    """Return Lemma 1's bound on the probability that the estimate of L misses [L, L + 2ε_β − ε_α].

    Slopes, and margins on them, are in mean reward per unit of `arms.distances`.

    Args:
        arms: Two or more arms with Bernoulli rewards.
        pulls: τ, the pulls of every arm in each past episode.
        episodes: M, the number of past episodes.
        alpha: α, the share of episodes whose steepest slope is within `epsilon` of L. In (0, 1].
        epsilon: ε_α, how far below L a slope may be and still count as near it. At least 0.
        beta: β, the upper quantile of past slopes that the estimator takes. Between 0 and `alpha`, exclusive.
        margin: ε_β, what the estimator adds to that quantile. Greater than `epsilon`.

    Returns:
        The bound. It is not clipped, and says nothing when it is above 1.

    Raises:
        InputError: If an argument is outside its range, or the arms are fewer than two or not Bernoulli.
            Also if `pulls` is fewer than the lemma needs, which `required_history` gives.
    """
    least = _least_pulls(arms, alpha, epsilon, beta, margin)
    episodes = checks.whole(episodes, "episodes", 1)
    if checks.whole(pulls, "pulls") < least:
        raise InputError(f"Lemma 1 needs τ ≥ {math.ceil(least):,} pulls of every arm, not {pulls:,}")
    exponent = _resolution(arms, epsilon, margin) / 4 * _balance(alpha, beta) * pulls * episodes
    return 8 * episodes * math.exp(-exponent)


def necessary_samples(arms: Arms, horizon: int, *, alpha: float, epsilon: float, accuracy: float) -> float:
    """Return Theorem 5's order of the samples that any estimator needs to land in [L, L + accuracy].

    Slopes, and margins on them, are in mean reward per unit of `arms.distances`.

    Args:
        arms: Two or more arms with Bernoulli rewards.
        horizon: T, the rounds in an episode.
        alpha: α, the share of episodes whose steepest slope is within `epsilon` of L. In (0, 1].
        epsilon: ε_α, how far below L a slope may be and still count as near it. At least 0.
        accuracy: ε, how far above L the estimate may be. Greater than `epsilon`.

    Returns:
        The product τM of pulls per arm and past episodes, up to a constant factor.

    Raises:
        InputError: If an argument is outside its range, or the arms are fewer than two or not Bernoulli.
    """
    if checks.number(accuracy, "accuracy") <= checks.number(epsilon, "epsilon", 0):
        raise InputError(f"Theorem 5 needs ε > ε_α, but accuracy is {accuracy:g} and epsilon is {epsilon:g}")
    log_horizon = math.log(checks.whole(horizon, "horizon", 1))
    return log_horizon / (_resolution(arms, epsilon, accuracy) * checks.positive(alpha, "alpha", 1))


def suggested_settings(*, alpha: float, epsilon: float) -> tuple[float, float]:
    """Return Remark 1's settings for the quantile estimator.

    Args:
        alpha: α, the share of episodes whose steepest slope is within `epsilon` of L. In (0, 1].
        epsilon: ε_α, how far below L a slope may be and still count as near it. At least 0.

    Returns:
        `(beta, margin)`, which are α / 2 and 2ε_α. The margin is in the units of `epsilon`.

    Raises:
        InputError: If an argument is outside its range.

    >>> suggested_settings(alpha=0.5, epsilon=0.1)
    (0.25, 0.2)
    """
    return checks.positive(alpha, "alpha", 1) / 2, 2 * checks.number(epsilon, "epsilon", 0)


def learnability(arms: Arms, means: ArrayLike, lipschitz: float, *, epsilon: float) -> float:
    """Return Assumption 1's α for some episodes.

    Slopes, and margins on them, are in mean reward per unit of `arms.distances`.

    Args:
        arms: The K arms.
        means: `(episodes, K)` true mean rewards.
        lipschitz: L, the true Lipschitz constant.
        epsilon: ε_α, how far below L a slope may be and still count as near it. At least 0.

    Returns:
        The share of the episodes whose steepest slope is at least `lipschitz − epsilon`.

    Raises:
        InputError: If an argument has the wrong shape or range, or the steepest episode breaks `lipschitz` or
            the arms' trend.
    """
    table = checked_means(checked_arms(arms), means, 2)
    lipschitz = checks.number(lipschitz, "the Lipschitz constant", 0)
    slopes = steepest_slopes(arms, table)
    check_structure(arms, table[slopes.argmax()], lipschitz)
    return float(np.mean(slopes >= lipschitz - checks.number(epsilon, "epsilon", 0) - 1e-12 * lipschitz))


def _least_pulls(arms: Arms, alpha: float, epsilon: float, beta: float, margin: float) -> float:
    """Return Theorem 3's τ, before rounding."""
    return 4 / _resolution(arms, epsilon, margin) * (math.log(2 * len(arms)) + 1 / _balance(alpha, beta))


def _balance(alpha: float, beta: float) -> float:
    """Return min(β, α − β), after checking that 0 < β < α."""
    alpha = checks.positive(alpha, "alpha", 1)
    beta = checks.number(beta, "beta")
    if not 0 < beta < alpha:
        raise InputError(f"Theorem 3 needs 0 < β < α, but beta is {beta:g} and alpha is {alpha:g}")
    return checks.number(min(beta, alpha - beta), "the lesser of beta and alpha − beta", 1e-100)


def _headroom(epsilon: float, margin: float) -> float:
    """Return ε′ = ε_β − ε_α, after checking that it is positive."""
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
