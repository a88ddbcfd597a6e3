"""What a switchback's verdict has to allow for, beyond periods that differ independently.

An arm that has an unlucky start is drawn less, and so keeps its bad luck. And a *mood*, which is a run of good or bad
periods, favours whichever arm was mostly drawn during it. Both are added to each arm's variance.
"""

from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Bools, Floats

BAD_START = 3.0  # an arm with n periods has 1 + BAD_START / n times the variance that they would give


class Mood(NamedTuple):
    """An AR(1) process, whose share of the effects' variance is estimated from their correlation at some lags."""

    persistence: float  # from one period to the next
    lags: range
    room: float  # the factor on its variance, for the part of it that outlasts the test and so is not seen


MOODS = Mood(0.6, range(1, 2), room=1.0), Mood(0.95, range(3, 7), room=6.0)  # of some days, and of a season


def extra_variances(is_drawn: Bools, residuals: Floats, effect_std: Floats) -> Floats:
    """Return `(E, K)` further variances of the arms' links.

    Args:
        is_drawn: `(E, K, T)` True where a switchback period had that arm.
        residuals: `(E, T)` each such period's effect, less the average effect of its arm's.
        effect_std: `(E,)` their estimated standard deviation.
    """
    is_period = is_drawn.any(axis=1)
    periods = np.maximum(is_period.sum(axis=1, keepdims=True), 1)
    arm_periods = np.maximum(is_drawn.sum(axis=2), 1)
    # An arm's average effect, less that of the others, is a sum of the effects with these weights.
    others = (np.expand_dims(is_period, 1) & ~is_drawn) / np.maximum(periods - arm_periods, 1)[:, :, None]
    weights = is_drawn / arm_periods[:, :, None] - others

    extra = BAD_START / arm_periods**2
    for mood in MOODS:
        correlation = _correlation(residuals * is_period, mood.lags)
        share = np.clip(correlation + 1 / np.sqrt(periods * len(mood.lags)), 0, 1)  # a standard error more
        # A comparison has two arms, and the one with fewer periods bears most of its doubt.
        extra = extra + mood.room * share * _variance_of_sum(weights, mood.persistence) * (1 - arm_periods / periods)
    return np.asarray(is_drawn.any(axis=2) * effect_std[:, None] ** 2 * extra)


def _correlation(residuals: Floats, lags: range) -> Floats:
    """Return `(E, 1)` the average autocorrelation at these lags."""
    products = sum((residuals[:, lag:] * residuals[:, :-lag]).sum(axis=1, keepdims=True) for lag in lags)
    return np.asarray(products / len(lags) / np.maximum(np.square(residuals).sum(axis=1, keepdims=True), 1e-300))


def _variance_of_sum(weights: Floats, persistence: float) -> Floats:
    """Return `(E, K)` the variance of a sum with `(E, K, T)` weights, over an AR(1) process of variance 1."""
    variance: Floats = np.square(weights).sum(axis=2)
    carried = np.zeros(variance.shape)
    for weight in np.moveaxis(weights, 2, 0):
        variance += 2 * weight * carried
        carried = persistence * (carried + weight)
    return variance
