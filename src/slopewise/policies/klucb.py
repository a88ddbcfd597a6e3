"""KL-UCB (Garivier and Cappé): pull the arm with the highest mean that its evidence still permits."""

import math
from dataclasses import dataclass

from slopewise.compiled.jit import inner
from slopewise.model import checks
from slopewise.model.arms import BERNOULLI, Arms
from slopewise.model.evidence import Structure, direction_of, evidence_against, needed_mean, structure_of
from slopewise.model.families import reward_variance
from slopewise.model.transfer import Transfer
from slopewise.policies.base import Compiled, Routine
from slopewise.policies.picks import PROMISING, UNTRIED, Pick
from slopewise.policies.tally import Tally, find_leader, highest_score, least_pulled, log_floor

BISECTIONS = 32  # the precision of a bound, against its time


@dataclass(frozen=True)
class KLUCB(Compiled):
    """KL-UCB (Garivier and Cappé): it pulls the arm with the best value that its own evidence still permits.

    It uses no transfer and no trend.

    Args:
        c: the weight of the second term in the confidence level, log t + c log log t nats in round t. At least 0;
            more explores more.

    Raises:
        InputError: if `c` is not such a number.
    """

    c: float = 0.0

    def routine(self, arms: Arms, transfer: Transfer, fading: bool) -> Routine:
        return Routine(klucb_step, float(self.c), structure_of(arms, None))

    def __post_init__(self) -> None:
        checks.number(self.c, "c", 0)


@inner
def confidence_level(c: float, rounds: float) -> float:
    return log_floor(rounds) + c * log_floor(log_floor(rounds))


@inner
def permits(structure: Structure, tally: Tally, variance: float, arm: int, mean: float, level: float) -> bool:
    """Whether the evidence against `arm` having this mean is under `level`."""
    return evidence_against(structure, tally.pulls, tally.means, variance, arm, mean, level)[0] < level


@inner
def upper_value(structure: Structure, tally: Tally, variance: float, arm: int, level: float) -> float:
    """The best value of `arm` that the evidence permits, and never less than its average."""
    near = tally.means[arm]
    step = direction_of(structure, arm)
    if structure.family != BERNOULLI:
        step *= math.sqrt(reward_variance(structure.family, near, variance)) or 1.0
        while abs(step) < 1e300 and permits(structure, tally, variance, arm, near + step, level):
            step *= 2
    for _ in range(BISECTIONS):
        step /= 2
        if permits(structure, tally, variance, arm, near + step, level):
            near += step
    return float(structure.gains[arm] * near)


@inner
def klucb_step(structure: Structure, c: float, tally: Tally, variance: float, rounds: float) -> Pick:
    rarest = least_pulled(tally)
    if tally.pulls[rarest] <= 0:
        return rarest, 1, UNTRIED
    level = confidence_level(c, rounds)
    leader = find_leader(structure, tally)
    bar = upper_value(structure, tally, variance, leader, level)
    for arm in range(len(tally.pulls)):
        tally.scores[arm] = bar if arm == leader else -math.inf
        # One look at the leader's bound spares most arms their bisection.
        if arm != leader and permits(structure, tally, variance, arm, needed_mean(structure, arm, bar), level):
            tally.scores[arm] = upper_value(structure, tally, variance, arm, level)
    return highest_score(tally), 1, PROMISING
