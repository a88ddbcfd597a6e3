"""CKL-UCB (Magureanu, Combes and Proutiere): KL-UCB with the evidence of neighbouring arms."""

import math
from dataclasses import dataclass

from slopewise.compiled.jit import inner
from slopewise.model import checks
from slopewise.model.arms import Arms
from slopewise.model.evidence import Structure, needed_mean, structure_of
from slopewise.model.transfer import Transfer
from slopewise.policies.base import EVIDENCE_PARTS, Compiled, Routine
from slopewise.policies.klucb import confidence_level, permits, upper_value
from slopewise.policies.picks import BEST, PROMISING, UNTRIED, Pick
from slopewise.policies.tally import Tally, find_leader, highest_score, least_pulled, log_floor


@dataclass(frozen=True)
class CKLUCB(Compiled):
    """Evidence may reach log t + c log log t; the published proof takes c = 3K + 1. Never guarded."""

    c: float = 0.0

    usable_parts = EVIDENCE_PARTS

    def __post_init__(self) -> None:
        checks.number(self.c, "c", 0)

    def routine(self, arms: Arms, transfer: Transfer, fading: bool) -> Routine:
        return Routine(cklucb_step, float(self.c), structure_of(arms, transfer))


@inner
def cklucb_step(structure: Structure, c: float, tally: Tally, variance: float, rounds: float) -> Pick:
    rarest = least_pulled(tally)
    if tally.pulls[rarest] < log_floor(log_floor(rounds)):
        return rarest, 1, UNTRIED
    level = confidence_level(c, rounds)
    leader = find_leader(structure, tally)
    bar = upper_value(structure, tally, variance, leader, level)
    for arm in range(len(tally.pulls)):
        rival = arm != leader and permits(structure, tally, variance, arm, needed_mean(structure, arm, bar), level)
        tally.scores[arm] = 0.0 if rival else -math.inf
    chosen = highest_score(tally)  # the least pulled of the rivals
    return (chosen, 1, PROMISING) if tally.scores[chosen] == 0 else (leader, 1, BEST)
