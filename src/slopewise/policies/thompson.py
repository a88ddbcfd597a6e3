"""Thompson sampling: pull the best arm of one draw from a flat prior's posterior."""

import math
from dataclasses import dataclass

from slopewise.compiled.jit import inner
from slopewise.compiled.rng import gamma, normal
from slopewise.model.arms import BERNOULLI, GAUSSIAN, POISSON, Arms
from slopewise.model.evidence import Structure, structure_of
from slopewise.model.transfer import Transfer
from slopewise.policies.base import Compiled, Routine
from slopewise.policies.picks import PROMISING, Pick
from slopewise.policies.tally import Tally, highest_score


@dataclass(frozen=True)
class Thompson(Compiled):
    """Thompson sampling: it draws each arm's mean from its posterior, and pulls the best, weighted by payoff.

    Each arm has an uninformative prior of its own. It uses no transfer and no trend, and has no options.
    """

    def routine(self, arms: Arms, transfer: Transfer, fading: bool) -> Routine:
        return Routine(thompson_step, None, structure_of(arms, None))


@inner
def thompson_step(structure: Structure, own: None, tally: Tally, variance: float, rounds: float) -> Pick:
    for arm in range(len(tally.trials)):
        trials = tally.trials[arm]
        total = tally.totals[arm]
        if structure.family == BERNOULLI:
            wins = gamma(tally.rng, 1 + total)
            mean = wins / (wins + gamma(tally.rng, 1 + max(trials - total, 0.0)))
        elif trials <= 0:  # a flat prior on an unbounded mean cannot be drawn from
            tally.scores[arm] = math.inf
            continue
        elif structure.family == GAUSSIAN:
            mean = total / trials + math.sqrt(variance / trials) * normal(tally.rng)
        elif structure.family == POISSON:
            mean = gamma(tally.rng, 1 + total) / trials
        else:
            mean = total / gamma(tally.rng, max(trials, 1.0))
        tally.scores[arm] = structure.gains[arm] * mean
    return highest_score(tally), 1, PROMISING
