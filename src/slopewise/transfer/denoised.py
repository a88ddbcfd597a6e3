"""A slope that does not mistake noise for steepness."""

import math
from dataclasses import dataclass

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.inference.belief import own_interval
from slopewise.model import checks
from slopewise.model.history import History, noise_variance
from slopewise.model.slopes import steepest_slopes
from slopewise.model.transfer import Transfer
from slopewise.transfer.base import Learner, comparable, runs_of_arms, upper_quantile
from slopewise.transfer.curves import CurveFit


def denoised_slopes(history: History, fit: CurveFit) -> Floats:
    """Each episode's slope over its own arms: that of its fitted curve, or any steeper one that its counts prove."""
    variance = noise_variance(history)
    slopes = np.zeros(len(history))
    for arms, rows in runs_of_arms(history):
        trials, totals, _ = np.stack([past.counts for past in history.pasts[rows]], axis=1)
        lows, highs = own_interval(arms, trials, totals, variance, math.sqrt(2 * math.log(len(arms))))
        sites = fit.sites.of(arms)
        curves = np.full(trials.shape, math.nan)
        curves[:, sites >= 0] = fit.curves(0, sites[sites >= 0], rows)
        slopes[rows] = np.maximum(steepest_slopes(arms, curves), steepest_slopes(arms, lows, highs))
    return slopes


@dataclass(frozen=True)
class Denoised(Learner):
    """The ⌈beta × M⌉-th largest slope of the episodes' fitted curves, plus `margin`.

    The fit pools episodes and neighbours, so it copes with arms that were rarely or never tried.

    Args:
        beta: the share of past episodes that may be steeper than the estimate.
        margin: added to it, in scaled units.
    """

    beta: float = 0.1
    margin: float = 0.0

    method = "denoised"
    needs_coords = True

    def __post_init__(self) -> None:
        checks.positive(self.beta, "beta", 1)
        checks.number(self.margin, "margin", 0)

    def _learn(self, history: History) -> Transfer:
        history = comparable(history)
        if not len(history):
            return Transfer(self.method, notes=("No episode tried two arms.",))
        slopes = denoised_slopes(history, CurveFit(history))
        note = (
            f"The fitted curves of {len(slopes):,} episodes have slopes from {slopes.min():.3g} to "
            f"{slopes.max():.3g}. About {self.beta:.0%} of them are steeper than the constant."
        )
        constant = upper_quantile(slopes, self.beta) + self.margin
        details = {"beta": self.beta, "margin": self.margin}
        return Transfer(self.method, lipschitz=constant, notes=(note,), details=details)
