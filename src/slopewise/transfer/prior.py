"""A prior over the means: where they lie, and how they move together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slopewise.beliefs.belief import own_interval
from slopewise.beliefs.broad import joined
from slopewise.compiled.types import Floats
from slopewise.model.arms import sign_of
from slopewise.model.history import History, noise_variance, payoffs_of
from slopewise.model.transfer import CurvePrior, Mixture, Part, Transfer, Typical, noting
from slopewise.transfer.base import Learner, information, usual_length
from slopewise.transfer.curves import CurveFit

LEAST_BROAD_WEIGHT = 0.05  # more notices a strange episode sooner, and gains less on the usual ones
# A win adds this to an arm's chance of a jump, and less with each later episode. More holds on to a new winner
# more surely, and checks more arms in vain.
WIN_CHANCE, WIN_FADING, RECENT = 0.005, 0.8, 30


def recent_winners(history: History) -> Floats:
    """For each arm, the chance of winning that its wins in the latest episodes give it, whatever the prior says."""
    arms, trials, totals = history.arms, history.trials[-RECENT:], history.totals[-RECENT:]
    ends = own_interval(arms, trials.astype(float), totals, noise_variance(history), 1.0)
    values = sign_of(arms) * payoffs_of(history)[-RECENT:] * ends[arms.goal == "min"]
    weights = WIN_CHANCE * WIN_FADING ** np.arange(len(trials))[::-1] * np.minimum(trials.sum(axis=1) / 100, 1)
    return np.bincount(np.where(trials > 0, values, -np.inf).argmax(axis=1), weights, len(arms)).astype(float)


def inherited(method: str, history: History, learned: Sequence[Mixture] = (), unlike: float = 0.0) -> Transfer:
    """A transfer of the mixture `learned`, whose last part is the broad one; `unlike` is the share that need it.

    Of three parts the first is for features, and has next to no weight until an episode's are known.
    """
    lengths, arms = history.trials.sum(axis=1), history.arms
    parts: list[Part] = [Typical(usual_length(lengths), noise_variance(history) if arms.family == "gaussian" else 0.0)]
    if learned:
        weight = min(LEAST_BROAD_WEIGHT + 0.5 / (information(lengths).sum() + 1) + unlike, 0.5)
        weights = [1e-12, 1 - weight, weight][-len(learned) :]
        parts.append(CurvePrior(joined(list(learned), weights), recent_winners(history)))
    return Transfer(method, arms=arms, learned=tuple(parts))


@dataclass(frozen=True)
class Prior(Learner):
    """The usual curve and its covariance, shrunk toward smoothness while history is short."""

    method = "prior"
    gives = frozenset({CurvePrior})

    def _learn(self, history: History) -> Transfer:
        note = f"Learned from {len(history):,} past episodes: the usual curve, and how the arms move together."
        fit = CurveFit(history).free()
        return noting(inherited(self.method, history, [fit.prior(), fit.broad()]), note)
