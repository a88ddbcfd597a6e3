"""A prior over the means: where they lie, and how they move together."""

from dataclasses import dataclass

import numpy as np

from slopewise.model.history import History, noise_variance
from slopewise.model.smoothness import broad_prior, joined
from slopewise.model.transfer import Mixture, Transfer
from slopewise.transfer.base import Learner
from slopewise.transfer.curves import CurveFit, units_of

LEAST_BROAD_WEIGHT = 0.05


def broad_part(history: History) -> Mixture:
    """The belief that stands for an episode unlike the others. Only Bernoulli means bring their own range."""
    return (
        broad_prior(history.arms)
        if history.arms.family == "bernoulli"
        else broad_prior(history.arms, *units_of(history))
    )


def inherited(method: str, history: History, learned: Mixture | None, unlike: float = 0.0) -> Transfer:
    """A transfer of `learned`, hedged with the broad part; `unlike` is the share of episodes that it fails."""
    weight = min(LEAST_BROAD_WEIGHT + 0.5 / (len(history) + 1) + unlike, 0.5)
    return Transfer(
        method,
        arms=history.arms,
        _prior=None if learned is None else joined([learned, broad_part(history)], [1 - weight, weight]),
        _horizon=float(np.median(history.trials.sum(axis=1))),
        _variance=noise_variance(history) if history.arms.family == "gaussian" else 0.0,
    )


@dataclass(frozen=True)
class Prior(Learner):
    """The usual curve and its covariance, shrunk toward smoothness while history is short."""

    method = "prior"
    gives_prior = True
    gives_bounds = False

    def _learn(self, history: History) -> Transfer:
        note = f"A prior from {len(history):,} episodes: the usual curve, and how the arms move together."
        return inherited(self.method, history, CurveFit(history).free().prior())._noting(note)
