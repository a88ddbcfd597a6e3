"""A prior over the means: where they lie, and how they move together."""

from dataclasses import dataclass

from slopewise.beliefs.broad import broad_prior, joined
from slopewise.model.history import History, noise_variance
from slopewise.model.transfer import CurvePrior, Mixture, Transfer, Typical, noting
from slopewise.transfer.base import Learner, information, usual_length
from slopewise.transfer.curves import CurveFit, units_of

LEAST_BROAD_WEIGHT = 0.05  # more notices a strange episode sooner, and gains less on the usual ones


def broad_part(history: History) -> Mixture:
    """The belief that stands for an episode unlike the others. Only Bernoulli means bring their own range."""
    return (
        broad_prior(history.arms)
        if history.arms.family == "bernoulli"
        else broad_prior(history.arms, *units_of(history))
    )


def inherited(method: str, history: History, learned: Mixture | None, unlike: float = 0.0) -> Transfer:
    """A transfer of `learned`, hedged with the broad part; `unlike` is the share of episodes that it fails."""
    lengths = history.trials.sum(axis=1)
    weight = min(LEAST_BROAD_WEIGHT + 0.5 / (information(lengths).sum() + 1) + unlike, 0.5)
    typical = Typical(usual_length(lengths), noise_variance(history) if history.arms.family == "gaussian" else 0.0)
    prior = () if learned is None else (CurvePrior(joined([learned, broad_part(history)], [1 - weight, weight])),)
    return Transfer(method, arms=history.arms, learned=(typical, *prior))


@dataclass(frozen=True)
class Prior(Learner):
    """The usual curve and its covariance, shrunk toward smoothness while history is short."""

    method = "prior"
    gives = frozenset({CurvePrior})

    def _learn(self, history: History) -> Transfer:
        note = f"A prior from {len(history):,} episodes: the usual curve, and how the arms move together."
        return noting(inherited(self.method, history, CurveFit(history).free().prior()), note)
