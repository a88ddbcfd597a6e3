"""Optimal sampling for structured bandits (Combes, Magureanu and Proutiere)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slopewise.compiled.jit import inner
from slopewise.compiled.types import Floats
from slopewise.model import checks
from slopewise.model.arms import Arms
from slopewise.model.evidence import Structure, structure_of
from slopewise.model.transfer import Transfer
from slopewise.policies.base import EVIDENCE_PARTS, Compiled, Routine
from slopewise.policies.picks import BEST, PROMISING, UNTRIED, Pick
from slopewise.policies.tally import Tally, find_leader, highest_score, least_pulled, log_floor
from slopewise.theory.rates import Planner, empty_planner, exploration_rates, update_divergences


class Tracking(NamedTuple):
    epsilon: float
    gamma: float
    planner: Planner
    explored: Floats  # (1,) the rounds that did not exploit


@dataclass(frozen=True)
class OSSB(Compiled):
    """Optimal sampling for structured bandits (Combes, Magureanu and Proutiere).

    Each round it solves for the exploration rates of the regret lower bound, and pulls the arm that is furthest
    behind its rate, or the leader if none is behind. It has no guard: a slope that is too small can hide the best arm.

    Args:
        epsilon: every arm gets at least this share of the rounds that do not exploit; from 0 to 1.
        gamma: pulls must reach (1 + gamma) × rate × log t in round t; at least 0.

    Raises:
        InputError: if an option is out of its range.
    """

    epsilon: float = 0.0
    gamma: float = 0.0

    usable_parts = EVIDENCE_PARTS

    def __post_init__(self) -> None:
        checks.number(self.epsilon, "epsilon", 0, 1)
        checks.number(self.gamma, "gamma", 0)

    def routine(self, arms: Arms, transfer: Transfer, fading: bool) -> Routine:
        own = Tracking(float(self.epsilon), float(self.gamma), empty_planner(len(arms)), np.zeros(1))
        return Routine(ossb_step, own, structure_of(arms, transfer), _restart, kept={"explored": own.explored})


@inner
def _restart(own: Tracking) -> None:
    own.explored[0] = 0.0


@inner
def ossb_step(structure: Structure, own: Tracking, tally: Tally, variance: float, rounds: float) -> Pick:
    rarest = least_pulled(tally)
    if tally.pulls[rarest] <= 0:
        return rarest, 1, UNTRIED
    leader = find_leader(structure, tally)
    rates = tally.scores
    update_divergences(structure, tally.means, structure.gains[leader] * tally.means[leader], variance, own.planner)
    exploration_rates(structure.gains, tally.allowed, own.planner, rates)
    for arm in range(len(rates)):
        if 0 < rates[arm] < math.inf:
            tally.scores[arm] = -tally.pulls[arm] / rates[arm]
        else:
            tally.scores[arm] = -math.inf
    behind = highest_score(tally)
    if -tally.scores[behind] >= (1 + own.gamma) * log_floor(rounds):
        return leader, 1, BEST
    own.explored[0] += 1
    if tally.pulls[rarest] <= own.epsilon * own.explored[0]:
        return rarest, 1, UNTRIED
    return behind, 1, PROMISING
