"""What an episode believes of its other metrics, and how likely each arm is to break a limit."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model.metrics import Limit
from slopewise.model.periods import PeriodLog

DRAWS = 2000  # from each arm's posterior
FEWEST_RECORDS = 3  # an amount with fewer records has no variance of its own...
ASSUMED_EVENTS = 10.0  # ...and is taken to be the sum of this many events
PRIOR_RECORDS = 2.0  # the weight, in records, of the prior variance: that of a count with the same mean


class Measured(NamedTuple):
    """A metric's mean per trial on one arm. The fields are NaN if the metric was not recorded there.

    Attributes:
        estimate: The observed mean per trial, in the metric's units.
        low: The lower end of its 95% interval.
        high: The upper end.
        chance_over_limit: The probability that the mean breaks its limit, at either end. NaN without a limit.
    """

    estimate: float
    low: float
    high: float
    chance_over_limit: float  # of breaking its limit, at either end; NaN without one


def measured(
    log: PeriodLog, disregarded: set[str], trials: Floats, limits: Mapping[str, Limit], exact: bool
) -> dict[str, Floats]:
    """Return, for each metric, the fields of Measured as a `(4, K)` array.

    A metric that was reported late is averaged over all of an arm's `trials`.
    The periods with the `disregarded` keys do not count. An `exact` metric is the same on every trial of an arm.
    """
    found = {}
    for name in sorted({*log.metrics.names(), *limits}):
        sums = log.metrics.by_arm(name, len(trials), disregarded)
        if any(own == name and (cell.late or not cell.trials) for (own, _, _), cell in log.metrics.items()):
            sums[0] = np.maximum(sums[0], trials)
        found[name] = np.full((4, len(trials)), math.nan)
        recorded = sums[0] > 0
        if recorded.any():
            means = sums[1, recorded] / sums[0, recorded]
            if exact:
                draws = means[None]
            else:
                draws = _draws(*sums[:, recorded])
            low, high = np.quantile(draws, [0.025, 0.975], axis=0)
            found[name][:3, recorded] = means, np.minimum(low, means), high
            limit = limits.get(name)
            if limit:
                found[name][3, recorded] = _share_outside(draws, limit)
    return found


def _share_outside(draws: Floats, limit: Limit) -> Floats:
    """Return, for each column of `draws`, the share that breaks the limit."""
    low = -math.inf if limit.low is None else limit.low
    high = math.inf if limit.high is None else limit.high
    return np.asarray(((draws < low) | (draws > high)).mean(axis=0))


def _draws(trials: Floats, totals: Floats, scatter: Floats, records: Floats, late: Floats) -> Floats:
    """Return `(DRAWS, arms)` posterior draws of a metric's mean: gamma, or normal if any total is negative."""
    rng = np.random.default_rng(0)
    sizes = (np.abs(totals) + (totals == 0)) / trials
    variances = (scatter + PRIOR_RECORDS * sizes * (1 + sizes)) / (np.maximum(records - 1, 0) + PRIOR_RECORDS)
    unknown = (records < FEWEST_RECORDS) & (late == 0) & (totals % 1 != 0)  # no count, and too few records to tell
    variances = np.maximum(variances, (late + unknown * totals**2 / ASSUMED_EVENTS) / trials)
    variances = np.where(totals == 0, np.maximum(variances, sizes), variances)  # no record shows how large an event is
    if totals.min() < 0:
        return rng.normal(totals / trials, np.sqrt(variances / trials), (DRAWS, len(trials)))
    lumps = variances / sizes  # rare events are far from Gaussian
    return rng.gamma(totals / lumps + 0.5, lumps / trials, (DRAWS, len(trials)))


def breaking_scores(metrics: Mapping[str, Floats], limits: Mapping[str, Limit], arms: int) -> Floats:
    """Return each arm's chance of breaking the limit that it is likeliest to. Without a record that is a toss-up.

    Where it is certain, the share of the limit by which the arm misses it is added, so that such arms can be ranked.
    """
    chances = np.zeros(arms)
    for name, limit in limits.items():
        estimates, _, _, own = metrics[name]
        nearest = np.clip(estimates, limit.low, limit.high)
        misses = np.abs(estimates - nearest) / np.where(nearest == 0, 1, np.abs(nearest))
        chances = np.maximum(chances, np.where(own == 1, 1 + misses, np.nan_to_num(own, nan=0.5)))
    return chances
