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
WIN_FADING = 0.8  # the share of a win's chance that is left after each later episode
RECENT_EPISODES = 30  # whose winners count


def recent_winners(history: History, sites: Sites) -> Floats:
    """Return each kept site's chance of a jump: of winning because it won lately, whatever the prior says.

    An episode's winner is the arm whose value is best at the worse end of its interval.
    """
    recent = history.pasts[-RECENT_EPISODES:]
    counts, starts = history.cells
    arms = recent[-1].arms
    starts = starts[-len(recent) - 1 :]
    chances = np.zeros(len(sites))
    trials, totals, _ = counts[:, starts[0] :]
    signed_payoffs = np.concatenate([gains(paid(past.arms, past.payoff)) for past in recent])
    interval = own_interval(arms, trials, totals, noise_variance(history), 1.0)
    worst_values = np.nan_to_num(np.minimum(*(signed_payoffs * end for end in interval)), nan=-math.inf)
    firsts = (starts[:-1] - starts[0]).tolist()  # where each episode's cells begin
    for age, (past, first) in enumerate(zip(recent[::-1], firsts[::-1], strict=True)):
        best = int(worst_values[first : first + len(past.arms)].argmax())
        winner = sites.keys_of(past.arms)[best]
        if winner in sites.numbers:
            chances[sites.numbers[winner]] += WIN_CHANCE * WIN_FADING**age * min(history.lengths[-1 - age] / 100, 1)
    return chances[: sites.kept]


def typical_of(history: History) -> Typical:
    """Return the usual length of an episode and, for Gaussian rewards, the variance of one."""
    variance = 0.0
    if history.space.family == "gaussian":
        variance = noise_variance(history)
    return Typical(usual_length(history.lengths), variance)


def inherited(method: str, history: History, fit: CurveFit, parts: Sequence[Gaussian], unlike: float = 0.0) -> Transfer:
    """Return a transfer whose prior mixes the components in `parts` with the broad prior.

    `unlike` is the share of episodes that need the broad prior. Of two components the first is for features, and has
    next to no weight until an episode's features are known.
    """
    broad_weight = min(LEAST_BROAD_WEIGHT + 0.5 / (information(history.lengths).sum() + 1) + unlike, 0.5)
    weights = [1 - broad_weight, broad_weight]
    if len(parts) > 1:
        weights.insert(0, 1e-12)
    prior = fit.prior(parts, weights)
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
