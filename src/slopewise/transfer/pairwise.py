"""Rise bounds between arms, learned without coordinates."""

import math
from dataclasses import dataclass

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model import checks
from slopewise.model.history import History, history_of
from slopewise.model.transfer import Transfer
from slopewise.model.wording import counted
from slopewise.transfer.base import Learner, comparable, comparable_rows, rank_from_top
from slopewise.transfer.curves import CurveFit
from slopewise.transfer.sites import Sites

ERRORS = 0.7  # standard errors that widen a bound: fewer gain more, but rule an untried arm out ever more firmly
FEWEST_EPISODES = 3  # that tried two arms or more, for there to be any bounds


def rise_quantiles(lows: Floats, highs: Floats, beta: float) -> Floats:
    """Return a matrix whose [i, j] is the upper quantile over episodes (rows) of highs[j] − lows[i], at least 0."""
    place = len(lows) - rank_from_top(beta, len(lows))
    highs = np.array(highs.T, order="C")
    return np.maximum([np.partition(highs - low, place, axis=1)[:, place] for low in lows.T], 0)


def pairwise_rise(history: History, fit: CurveFit, beta: float, margin: float) -> Floats:
    """Return `(K, K)` rise bounds between `history.arms`; infinite for an arm that no episode compared."""
    rows = comparable_rows(history)
    sites = fit.sites.of(history.arms)
    seen = np.flatnonzero(history.trials[rows].any(axis=0))
    rise = np.full((len(sites), len(sites)), math.inf)
    lows, highs = (fit.curves(errors, sites[seen])[rows] for errors in (-ERRORS, ERRORS))
    rise[np.ix_(seen, seen)] = rise_quantiles(lows, highs, beta) + margin
    np.fill_diagonal(rise, 0)
    return rise


@dataclass(frozen=True)
class Pairwise(Learner):
    """For each pair of arms, a rise that all but a share `beta` of episodes kept to, plus `margin`.

    Args:
        beta: the share of past episodes that may break a bound.
        margin: added to each bound, in units of the mean.
    """

    beta: float = 0.1
    margin: float = 0.0

    method = "pairwise"

    def __post_init__(self) -> None:
        checks.positive(self.beta, "beta", 1)
        checks.number(self.margin, "margin", 0)

    def _learn(self, history: History) -> Transfer:
        arms = history.arms
        history = comparable(history)
        history = history_of(history.space, history.episodes, history.pasts, arms)
        if len(history) < FEWEST_EPISODES:
            rise = np.where(np.eye(len(arms)) > 0, 0, math.inf)
            note = f"Bounds need {FEWEST_EPISODES} episodes that tried two arms or more; there are {len(history)}."
        else:
            fit = CurveFit(history, Sites(history, by_name=True)).free()
            rise = pairwise_rise(history, fit, self.beta, self.margin)
            note = (
                f"Rise bounds between all pairs of arms, from {counted(len(history), 'episode')}; the median is "
                f"{np.median(rise[~np.eye(len(arms), dtype=bool)]):.3g}. About {self.beta:.0%} of episodes exceed each."
            )
        details = {"beta": self.beta, "margin": self.margin}
        return Transfer(self.method, rise=rise, arms=arms, notes=(note,), details=details)
