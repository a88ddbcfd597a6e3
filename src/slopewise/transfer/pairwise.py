"""Rise bounds between arms, learned without coordinates."""

import math
from dataclasses import dataclass

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model import checks
from slopewise.model.history import History
from slopewise.model.transfer import Transfer
from slopewise.transfer.base import Learner, comparable, comparable_rows, rank_from_top
from slopewise.transfer.curves import CurveFit

ERRORS = 0.7  # standard errors that widen a bound: fewer gain more, but rule an untried arm out ever more firmly
FEWEST_EPISODES = 3


def rise_quantiles(lows: Floats, highs: Floats, beta: float) -> Floats:
    """[i, j]: the upper quantile over episodes (rows) of highs[j] − lows[i], and never below 0."""
    place, highs = len(lows) - rank_from_top(beta, len(lows)), np.array(highs.T, order="C")
    return np.maximum([np.partition(highs - low, place, axis=1)[:, place] for low in lows.T], 0)


def pairwise_rise(history: History, fit: CurveFit, beta: float, margin: float) -> Floats:
    rows = comparable_rows(history)
    rise = rise_quantiles(fit.curves(-ERRORS)[rows], fit.curves(ERRORS)[rows], beta) + margin
    unseen = ~history.trials[rows].any(axis=0)
    rise[unseen] = rise[:, unseen] = math.inf
    np.fill_diagonal(rise, 0)
    return rise


@dataclass(frozen=True)
class Pairwise(Learner):
    """For each pair of arms, a rise that all but a share `beta` of episodes kept to, plus `margin`."""

    beta: float = 0.1
    margin: float = 0.0

    method = "pairwise"

    def __post_init__(self) -> None:
        checks.positive(self.beta, "beta", 1)
        checks.number(self.margin, "margin", 0)

    def _learn(self, history: History) -> Transfer:
        history, arms = comparable(history), history.arms
        if len(history) < FEWEST_EPISODES:
            rise = np.where(np.eye(len(arms)) > 0, 0, math.inf)
            note = f"Bounds need {FEWEST_EPISODES} episodes that tried two arms or more; there are {len(history)}."
        else:
            rise = pairwise_rise(history, CurveFit(history, coords=False).free(), self.beta, self.margin)
            note = (
                f"Rise bounds between all pairs of arms, from {len(history):,} episodes; the median is "
                f"{np.median(rise[~np.eye(len(arms), dtype=bool)]):.3g}. About {self.beta:.0%} of episodes exceed each."
            )
        return Transfer(self.method, math.inf, rise, arms, (note,), {"beta": self.beta, "margin": self.margin})
