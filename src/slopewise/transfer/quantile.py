"""The paper's estimator, and the largest slope that it is compared with."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model import checks
from slopewise.model.errors import InputError
from slopewise.model.history import History, distinct_arms
from slopewise.model.slopes import steepest_slopes
from slopewise.model.transfer import Transfer
from slopewise.theory.guarantees import required_history
from slopewise.transfer.base import Learner, comparable, rank_from_top, runs_of_arms, upper_quantile


def empirical_slopes(history: History) -> Floats:
    """Each comparable episode's steepest slope over all pairs of the arms that it tried."""
    history = comparable(history)
    slopes = [np.zeros(0)]
    for arms, rows in runs_of_arms(history):
        trials, totals, _ = np.stack([past.counts for past in history.pasts[rows]], axis=1)
        slopes.append(steepest_slopes(arms, totals / np.where(trials > 0, trials, np.nan)))
    return np.concatenate(slopes)


def _by_episode(history: History, slopes: Floats) -> dict[Hashable, float]:
    return dict(zip(comparable(history).episodes, slopes.tolist(), strict=True))


@dataclass(frozen=True)
class Quantile(Learner):
    """Equation 5: the ⌈beta × M⌉-th largest of the M episodes' slopes, plus `margin`.

    Args:
        beta: the share of past episodes that may be steeper than the estimate, so that noise does not set it.
        margin: added to it, in scaled units, since too small a slope is the costly mistake.
        alpha, epsilon: Assumption 1's α and ε_α, which serve only the check against Theorem 3. By default they are
            the values for which Remark 1 would choose this `beta` and `margin`.
    """

    beta: float = 0.3
    margin: float = 0.05
    alpha: float | None = None
    epsilon: float | None = None

    method = "quantile"
    needs_coords = True
    fitted = False

    def __post_init__(self) -> None:
        checks.positive(self.beta, "beta", 1)
        checks.number(self.margin, "margin", 0)
        if self.alpha is not None:
            checks.positive(self.alpha, "alpha", 1)
        if self.epsilon is not None:
            checks.number(self.epsilon, "epsilon", 0)

    def _learn(self, history: History) -> Transfer:
        slopes = empirical_slopes(history)
        if not len(slopes):
            return Transfer(self.method, notes=("No episode tried two arms.",))
        verdict, figures = self._against_theorem(history)
        summary = (
            f"Number {rank_from_top(self.beta, len(slopes))} from the top of {len(slopes):,} episodes' slopes "
            f"({slopes.min():.3g} to {slopes.max():.3g}), plus a margin of {self.margin:g}."
        )
        constant = upper_quantile(slopes, self.beta) + self.margin
        details = {"beta": self.beta, "margin": self.margin, **figures}
        return Transfer(
            self.method, constant, notes=(summary, verdict), details=details, slopes=_by_episode(history, slopes)
        )

    def _against_theorem(self, history: History) -> tuple[str, dict[str, float]]:
        """Return a sentence on whether the history is as long as Theorem 3 asks, and its figures."""
        if self.alpha is None:
            alpha = min(2 * self.beta, 1)
        else:
            alpha = self.alpha
        if self.epsilon is None:
            epsilon = self.margin / 2
        else:
            epsilon = self.epsilon
        if history.listed:
            lists = [history.listed]
        else:
            lists = distinct_arms(history)
        has_every_arm = all(len(past.arms) == len(history.listed or past.arms) for past in history.pasts)
        horizon = int(np.median(history.lengths))
        if has_every_arm:
            fewest = int(history.cells[0][0].min())
        else:
            fewest = 0
        try:
            settings = {"alpha": alpha, "epsilon": epsilon, "beta": self.beta, "margin": self.margin}
            needs = [required_history(arms, horizon, **settings) for arms in lists if len(arms) > 1]
            need = max(needs, key=lambda need: need.pulls)  # of the episode whose arms ask most
        except InputError as error:
            return f"Theorem 3 does not apply: {error}.", {"meets_theorem3": False}
        met = fewest >= need.pulls and len(history) >= need.episodes
        relation = "meets" if met else "falls short of"
        verdict = (
            f"The history {relation} Theorem 3, which for α = {alpha:g} and "
            f"ε_α = {epsilon:g} asks for {need.pulls:,} pulls of every arm in each of {need.episodes:,} episodes. "
            f"It has {len(history):,} episodes, and its fewest pulls are {fewest:,}."
        )
        return verdict, {"meets_theorem3": met, "required_pulls": need.pulls, "required_episodes": need.episodes}


@dataclass(frozen=True)
class Max(Learner):
    """The steepest slope of any episode, plus `margin`. It only grows, and mostly by noise.

    Args:
        margin: added to it, in scaled units.
    """

    margin: float = 0.0

    method = "max"
    needs_coords = True
    fitted = False

    def __post_init__(self) -> None:
        checks.number(self.margin, "margin", 0)

    def _learn(self, history: History) -> Transfer:
        slopes = empirical_slopes(history)
        note = f"The steepest of {len(slopes):,} episodes' slopes, plus a margin of {self.margin:g}."
        constant = upper_quantile(slopes, 0) + self.margin
        return Transfer(
            self.method, constant, notes=(note,), details={"margin": self.margin}, slopes=_by_episode(history, slopes)
        )
