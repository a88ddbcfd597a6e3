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
    """CKL-UCB (Magureanu, Combes and Proutiere): KL-UCB with the evidence of neighbouring arms.

    It pulls the least pulled of the arms that may still beat the leader's upper bound, or else the leader.
    It has no guard: a slope that is too small can hide the best arm.

    Args:
        c: the weight of the second term in the confidence level, log t + c log log t nats in round t. At least 0;
            more explores more. The published proof takes c = 3K + 1, for K arms.

    Raises:
        InputError: if `c` is not such a number.
    """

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
    if tally.scores[chosen] == 0:
        return chosen, 1, PROMISING
    return leader, 1, BEST
