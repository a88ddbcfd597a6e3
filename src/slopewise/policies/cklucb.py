"""CKL-UCB (Magureanu, Combes and Proutiere): KL-UCB with the evidence of neighbouring arms."""

import math
from dataclasses import dataclass

from slopewise.model import checks
from slopewise.model.evidence import needed_mean
from slopewise.model.jit import inner
from slopewise.policies.base import Compiled
from slopewise.policies.klucb import confidence_level, permits, upper_value
from slopewise.policies.state import (
    BEST,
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


@dataclass(frozen=True)
class CKLUCB(Compiled):
    """Evidence may reach log t + c log log t; the published proof takes c = 3K + 1. Never guarded."""

    c: float = 0.0

    uses_bounds = True

    def __post_init__(self) -> None:
        checks.number(self.c, "c", 0)

    def step(self) -> Step:
        return cklucb_step


@inner
def cklucb_step(setup: Setup, state: State, variance: float, rounds: float) -> Decision:
    structure, options, tally = setup.structure, setup.options, state.tally
    rarest = least_pulled(tally)
    if tally.pulls[rarest] < log_floor(log_floor(rounds)):
        return rarest, 1, UNTRIED
    level, leader = confidence_level(options[0], rounds), find_leader(structure, tally)
    bar = upper_value(structure, tally, variance, leader, level)
    for arm in range(len(tally.pulls)):
        rival = arm != leader and permits(structure, tally, variance, arm, needed_mean(structure, arm, bar), level)
        tally.scores[arm] = 0.0 if rival else -math.inf
    chosen = highest_score(tally)  # the least pulled of the rivals
    return (chosen, 1, PROMISING) if tally.scores[chosen] == 0 else (leader, 1, BEST)
