"""A prior over the means: where they lie, and how they move together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.inference.belief import own_interval
from slopewise.model.history import History, noise_variance
from slopewise.model.payoffs import gains, paid
from slopewise.model.transfer import CurvePrior, Transfer, Typical, noting
from slopewise.model.wording import counted
from slopewise.transfer.base import Learner
from slopewise.transfer.curves import CurveFit, Gaussian
from slopewise.transfer.sites import Sites
from slopewise.transfer.windows import information, usual_length

LEAST_BROAD_WEIGHT = 0.05  # more notices a strange episode sooner, and gains less on the usual ones
# A win adds this to an arm's chance of a jump, and less with each later episode. More holds on to a new winner
# more surely, and checks more arms in vain.
WIN_CHANCE = 0.005
WIN_FADING = 0.8
RECENT = 30


def recent_winners(history: History, sites: Sites) -> Floats:
    """For each kept site, the chance of winning that its latest wins give it, whatever the prior says."""
    recent = history.pasts[-RECENT:]
    (counts, starts) = history.cells
    arms = recent[-1].arms
    starts = starts[-len(recent) - 1 :]
    chances = np.zeros(len(sites))
    trials, totals, _ = counts[:, starts[0] :]
    signed = np.concatenate([gains(paid(past.arms, past.payoff)) for past in recent])
    ends = own_interval(arms, trials, totals, noise_variance(history), 1.0)
    values = np.nan_to_num(np.minimum(*(signed * end for end in ends)), nan=-math.inf)
    for age, (past, first) in enumerate(zip(recent[::-1], (starts[-2::-1] - starts[0]).tolist(), strict=True)):
        winner = sites.keys_of(past.arms)[int(values[first : first + len(past.arms)].argmax())]
        if winner in sites.numbers:
            chances[sites.numbers[winner]] += WIN_CHANCE * WIN_FADING**age * min(history.lengths[-1 - age] / 100, 1)
    return chances[: sites.kept]


def typical_of(history: History) -> Typical:
    variance = noise_variance(history) if history.space.family == "gaussian" else 0.0
    return Typical(usual_length(history.lengths), variance)


def inherited(method: str, history: History, fit: CurveFit, parts: Sequence[Gaussian], unlike: float = 0.0) -> Transfer:
    """A transfer of the mixture of `parts` and the broad prior; `unlike` is the share of episodes that need that.

    Of two parts the first is for features, and has next to no weight until an episode's are known.
    """
    weight = min(LEAST_BROAD_WEIGHT + 0.5 / (information(history.lengths).sum() + 1) + unlike, 0.5)
    prior = fit.prior(parts, [1e-12, 1 - weight, weight][-len(parts) - 1 :])
    learned = typical_of(history), prior._replace(jumps=recent_winners(history, fit.sites))
    return Transfer(method, arms=history.listed, learned=learned, space=history.space)


@dataclass(frozen=True)
class Prior(Learner):
    """The usual curve and its covariance, shrunk toward smoothness while history is short."""

    method = "prior"
    gives = frozenset({CurvePrior})

    def _learn(self, history: History) -> Transfer:
        note = f"Learned from {counted(len(history), 'past episode')}: the usual curve, and how the arms move together."
        fit = CurveFit(history).free()
        return noting(inherited(self.method, history, fit, [fit.gaussian()]), note)
