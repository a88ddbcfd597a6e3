"""Rewards of any size, with outliers and failures, on one scale."""

from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Floats, Ints
from slopewise.model.arms import Arms
from slopewise.model.metrics import FAILED
from slopewise.model.payoffs import gains
from slopewise.model.periods import PeriodLog

UNIT_QUANTILE = 0.25  # the share of results that set the unit of a gap to the best
MOST_UNITS = 30.0  # of a gap, beyond which it counts no more
FEWEST_LEVELS = 16  # different values, under which ranks are the safer scores
WAYS = 7
SHARPEST = 1.0  # the least offset, as a multiple of the lower quartile of the gaps
FLATTEST = 10.0  # the largest, as a multiple of the upper quartile
WILD = 100.0  # times the upper quartile, at which a gap is capped


def scores_of(values: Floats) -> Floats:
    """About standard normal, and the higher the better; NaN, a failure, is the worst.

    Half is the rank, which no outlier moves, and half the log of the gap to the best, which keeps the size of a lead.
    Equal values count for less than their number, so that a plateau does not flatten the rest.
    """
    from scipy.special import ndtri

    levels, places, ties = np.unique(
        np.where(np.isnan(values), -np.inf, values), return_inverse=True, return_counts=True
    )
    widths = np.sqrt(ties)
    gaps = levels[-1] - levels[np.isfinite(levels)][::-1]
    ranks = np.asarray(ndtri((widths.cumsum() - widths / 2) / widths.sum())[places])
    if len(gaps) < 3:
        return ranks
    unit = np.interp(UNIT_QUANTILE * (len(gaps) - 1), np.arange(len(gaps)), gaps)
    logs = -np.log1p(np.fmin((levels[-1] - values) / unit, min(MOST_UNITS, gaps[-1] / unit)))
    return np.asarray((ranks + (logs - logs.mean()) / logs.std()) / 2)


class Warps(NamedTuple):
    """Several ways to turn the same values into scores, for a fit to choose among."""

    scores: Floats  # (ways, n)
    log_slopes: Floats  # (ways, n) of each score by its value, which makes the ways' likelihoods comparable


def warps_of(values: Floats) -> Warps | None:
    """Return scores that go by the log of the gap to the best, plus an offset; None if too few values differ.

    A small offset spreads out the best values, as a sharp optimum needs. A large one leaves the values as they are, as
    noise and smooth bowls need: ranks would blow up the least differences among the best into a rugged landscape.
    """
    gaps = np.fmax.reduce(values, initial=-np.inf) - values
    levels = np.unique(gaps[np.isfinite(gaps)])
    if len(levels) < FEWEST_LEVELS:
        return None
    near, usual = np.quantile(levels, [UNIT_QUANTILE, 1 - UNIT_QUANTILE])
    gaps = np.fmin(gaps, min(levels[-1], WILD * usual))
    offsets = np.geomspace(SHARPEST * near, FLATTEST * usual, WAYS)[:, None]
    logs = -np.log(gaps + offsets)
    stds = logs.std(axis=1, keepdims=True)
    return Warps((logs - logs.mean(axis=1, keepdims=True)) / stds, logs - np.log(stds))


def results_of(arms: Arms, counts: Floats, log: PeriodLog) -> tuple[Ints, Floats]:
    """The arms that have been tried, and their values, signed so that more is better; NaN if they only failed."""
    counts = log.totals_without(log.is_among(log.traffic.left_out), counts)[:2]
    tried = np.flatnonzero((counts[0] > 0) | (log.metrics.by_arm(FAILED, len(arms))[1] > 0))
    trials, totals = counts[:, tried]
    return tried, gains(arms)[tried] * totals / np.where(trials > 0, trials, np.nan)
