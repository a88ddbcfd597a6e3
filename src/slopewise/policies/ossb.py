"""Optimal sampling for structured bandits (Combes, Magureanu and Proutiere)."""

import math
from dataclasses import dataclass

from slopewise.model import checks
from slopewise.model.jit import inner
from slopewise.policies.base import Compiled
from slopewise.policies.state import (
    BEST,
    EXPLORED_SLOT,
    PROMISING,
    UNTRIED,
    Decision,
    Setup,
    State,
    Step,
    find_leader,
    highest_score,
    least_pulled,
    log_floor,
)
from slopewise.theory.rates import exploration_rates, hear


@dataclass(frozen=True)
class OSSB(Compiled):
    """Tracks the lower bound's rates, solved afresh each round. Never guarded.

    Args:
        epsilon: every arm gets at least this share of the rounds that do not exploit.
        gamma: pulls must reach (1 + gamma) × rate × log t.
    """

    epsilon: float = 0.0
    gamma: float = 0.0

    uses_bounds = True
    solves_programs = True

    def __post_init__(self) -> None:
        checks.number(self.epsilon, "epsilon", 0, 1)
        checks.number(self.gamma, "gamma", 0)

    def step(self) -> Step:
        return ossb_step


@inner
def ossb_step(setup: Setup, state: State, variance: float, rounds: float) -> Decision:
    structure, options = setup.structure, setup.options
    tally = state.tally
    rarest = least_pulled(tally)
    if tally.pulls[rarest] <= 0:
        return rarest, 1, UNTRIED
    leader, rates = find_leader(structure, tally), tally.scores
    hear(structure, tally.means, structure.gains[leader] * tally.means[leader], variance, state.planner)
    exploration_rates(structure.gains, tally.allowed, state.planner, rates)
    for arm in range(len(rates)):
        tally.scores[arm] = -tally.pulls[arm] / rates[arm] if 0 < rates[arm] < math.inf else -math.inf
    behind = highest_score(tally)
    if -tally.scores[behind] >= (1 + options[1]) * log_floor(rounds):
        return leader, 1, BEST
    state.memory[EXPLORED_SLOT] += 1
    if tally.pulls[rarest] <= options[0] * state.memory[EXPLORED_SLOT]:
        return rarest, 1, UNTRIED
    return behind, 1, PROMISING
