"""A slope that does not mistake noise for steepness."""

import math
from dataclasses import dataclass

import numpy as np

from slopewise.beliefs.belief import own_interval
from slopewise.compiled.types import Floats
from slopewise.model import checks
from slopewise.model.history import History, noise_variance
from slopewise.model.slopes import steepest_slopes
from slopewise.model.transfer import Transfer
from slopewise.transfer.base import Learner, comparable, upper_quantile
from slopewise.transfer.curves import CurveFit


def denoised_slopes(history: History, fit: CurveFit) -> Floats:
    """Each episode's slope: that of its fitted curve, or any steeper one that its counts prove."""
    errors = math.sqrt(2 * math.log(len(history.arms)))
    lows, highs = own_interval(
        history.arms, history.trials.astype(float), history.totals, noise_variance(history), errors
    )
    return np.maximum(steepest_slopes(history.arms, fit.curves()), steepest_slopes(history.arms, lows, highs))


@dataclass(frozen=True)
class Denoised(Learner):
    """The ⌈beta × M⌉-th largest slope of the episodes' fitted curves, plus `margin`.

    The fit pools episodes and neighbours, so it copes with arms that were rarely or never tried.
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
            return Transfer(self.method, arms=history.arms, notes=("No episode tried two arms.",))
        slopes = denoised_slopes(history, CurveFit(history))
        note = (
            f"The fitted curves of {len(slopes):,} episodes have slopes from {slopes.min():.3g} to "
            f"{slopes.max():.3g}. About {self.beta:.0%} of them are steeper than the constant."
        )
        constant = upper_quantile(slopes, self.beta) + self.margin
        return Transfer(self.method, constant, None, history.arms, (note,), {"beta": self.beta, "margin": self.margin})
