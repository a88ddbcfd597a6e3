"""Rewards of any size, with outliers and failures, on one scale."""

import numpy as np

from slopewise.compiled.types import Floats, Ints
from slopewise.model.arms import Arms
from slopewise.model.metrics import FAILED
from slopewise.model.payoffs import gains
from slopewise.model.periods import PeriodLog

NEAR, FAR = 0.25, 30.0  # the share of results that set the unit of a gap to the best; and the units that count at most


def scores_of(values: Floats) -> Floats:
    """About standard normal, and the higher the better; NaN, a failure, is the worst.

    Half is the rank, which no outlier moves, and half the log of the gap to the best, which keeps the size of a lead.
    Equal values count for less than their number, so that a plateau does not flatten the rest.
    """
    from scipy.special import ndtri

    levels, places, ties = np.unique(
        np.where(np.isnan(values), -np.inf, values), return_inverse=True, return_counts=True
    )
    widths, gaps = np.sqrt(ties), levels[-1] - levels[np.isfinite(levels)][::-1]
    ranks = np.asarray(ndtri((widths.cumsum() - widths / 2) / widths.sum())[places])
    if len(gaps) < 3:
        return ranks
    unit = np.interp(NEAR * (len(gaps) - 1), np.arange(len(gaps)), gaps)
    logs = -np.log1p(np.fmin((levels[-1] - values) / unit, min(FAR, gaps[-1] / unit)))
    return np.asarray((ranks + (logs - logs.mean()) / logs.std()) / 2)


def results_of(arms: Arms, counts: Floats, log: PeriodLog) -> tuple[Ints, Floats]:
    """The arms that have been tried, and their values, signed so that more is better; NaN if they only failed."""
    counts = log.totals_without(log.is_among(log.traffic.left_out), counts)[:2]
    tried = np.flatnonzero((counts[0] > 0) | (log.metrics.by_arm(FAILED, len(arms))[1] > 0))
    trials, totals = counts[:, tried]
    return tried, gains(arms)[tried] * totals / np.where(trials > 0, trials, np.nan)
