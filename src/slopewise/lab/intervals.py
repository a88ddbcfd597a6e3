"""Figures with 95% intervals."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from slopewise.compiled.types import Floats


class Estimate(NamedTuple):
    """A value with its 95% confidence interval.

    Attributes:
        value: The point estimate.
        low: The interval's lower end. NaN when there is only one observation.
        high: Its upper end, likewise.
    """

    value: float
    low: float
    high: float

    def text(self, form: str = ".3g") -> str:
        """Return the estimate as text, such as "0.5 (0.4 to 0.6)".

        Args:
            form: The format specification of each number, such as ".0%".

        Returns:
            The value and its interval, the value alone if the interval is NaN, or "n/a" if the value is.
        """
        if math.isnan(self.value):
            return "n/a"
        if math.isnan(self.low):
            return f"{self.value:{form}}"
        return f"{self.value:{form}} ({self.low:{form}} to {self.high:{form}})"


def half_width(values: Floats) -> Floats:
    """Return the half-width of Student's 95% interval for the mean over the first axis."""
    if len(values) < 2:
        return np.full(values.shape[1:], math.nan)
    return np.asarray(stdtrit(len(values) - 1, 0.975) * values.std(axis=0, ddof=1) / math.sqrt(len(values)))


def average(values: Floats) -> Estimate:
    """Return the mean, with Student's interval."""
    mean = float(values.mean())
    half = float(half_width(values))
    return Estimate(mean, mean - half, mean + half)


def ratio(values: Floats, baseline: Floats) -> Estimate:
    """The ratio of the means of paired values, by the delta method."""
    if not baseline.any():
        return Estimate(math.nan, math.nan, math.nan)
    share = values.mean() / baseline.mean()
    return average(share + (values - share * baseline) / baseline.mean())


def saving(regret: Floats, baseline: Floats) -> Estimate:
    """The share of the baseline's regret that was avoided."""
    value, low, high = ratio(regret, baseline)
    return Estimate(1 - value, 1 - high, min(1 - low, 1.0))


def proportion(hits: int, count: int) -> Estimate:
    """Wilson's interval."""
    from scipy.stats import binomtest  # slow to load, and seldom needed

    return Estimate(hits / count, *map(float, binomtest(hits, count).proportion_ci(method="wilson")))
