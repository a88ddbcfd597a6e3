"""The paper's policy π(L): directed exploration learning, its Algorithm 1."""

import math
from dataclasses import dataclass

from slopewise.model import checks
from slopewise.model.arms import BERNOULLI
from slopewise.model.evidence import Structure, evidence_against, needed_mean
from slopewise.model.jit import inner
from slopewise.model.types import Floats
from slopewise.policies.base import DEL_CODE, Compiled
from slopewise.policies.state import (
    BEST,
    PROMISING,
    UNTRIED,
    Decision,
    Tally,
    find_leader,
    highest_score,
    least_pulled,
    log_floor,
)
from slopewise.theory.rates import exploration_rates
from slopewise.theory.simplex import Program


@dataclass(frozen=True)
class DEL(Compiled):
    """π(L). It is never guarded: a slope that is too small can hide the best arm for good.

    Args:
        tolerance: the paper's λ. Evidence must reach (1 + λ) log t.
        forcing: multiplies the forced-sampling threshold log t / log log t.
        cap: multiplies the cap of log t on rates.
        cap_all: cap every arm's rate. False caps only the best arms', as Equation 12 is printed.
        settle: pull the leader when no arm is behind its target, not the arm least ahead.
    """

    tolerance: float = 0.1
    forcing: float = 1.0
    cap: float = 1.0
    cap_all: bool = True
    settle: bool = False

    code = DEL_CODE
    uses_bounds = True
    solves_programs = True

    def __post_init__(self) -> None:
        checks.number(self.tolerance, "tolerance", 0)
        checks.positive(self.forcing, "forcing")
        checks.positive(self.cap, "cap")
        checks.one_of(self.cap_all, "cap_all", (True, False))
        checks.one_of(self.settle, "settle", (True, False))


@inner
def del_step(
    structure: Structure,
    options: Floats,
    tally: Tally,
    program: Program,
    variance: float,
    rounds: float,
    may_hold: bool,
) -> Decision:
    margin, forcing, cap, cap_all, settle = 1 + options[0], options[1], options[2], options[3], options[4]
    log_t, fewest = log_floor(rounds), math.inf
    for arm in range(len(tally.pulls)):
        if tally.allowed[arm]:
            fewest = min(fewest, tally.pulls[arm])
    if fewest <= forcing * log_t / log_floor(log_t):
        return least_pulled(tally), 1, UNTRIED
    leader = find_leader(structure, tally)
    best = structure.gains[leader] * tally.means[leader]
    if _all_ruled_out(structure, tally, variance, best, -1, margin * log_t):
        hold = _sure_hold(structure, tally, leader, rounds, margin, fewest / forcing) if may_hold else 1
        return leader, hold, BEST
    rates = tally.scores
    exploration_rates(structure, tally.means, variance, tally.allowed, program, rates)
    for arm in range(len(rates)):
        rate = margin * rates[arm]
        if cap_all or math.isinf(rate):
            rate = min(rate, cap * log_t)
        tally.scores[arm] = rate * log_t - tally.pulls[arm]
    chosen = highest_score(tally)
    return (leader, 1, BEST) if settle and tally.scores[chosen] <= 0 else (chosen, 1, PROMISING)


@inner
def _all_ruled_out(structure: Structure, tally: Tally, variance: float, best: float, only: int, level: float) -> bool:
    """Whether the evidence against every arm worth less than `best` reaches `level`.

    If `only` is an arm, no other may be worth as much as `best`.
    """
    for arm in range(len(tally.pulls)):
        if not tally.allowed[arm] or arm == only:
            continue
        if structure.gains[arm] * tally.means[arm] < best:
            needed = needed_mean(structure, arm, best)
            if evidence_against(structure, tally.pulls, tally.means, variance, arm, needed, level)[0] < level:
                return False
        elif only >= 0:
            return False
    return True


@inner
def _sure_hold(structure: Structure, tally: Tally, leader: int, rounds: float, margin: float, fewest: float) -> int:
    """How many rounds Algorithm 1 is sure to exploit `leader`, even if every one of them goes badly."""
    if structure.family != BERNOULLI:
        return 1
    pulls, hold = tally.pulls[leader], 1
    tally.pulls[leader] = 0.0  # its own evidence could move either way, so the proof does without
    while hold < pulls:
        log_t = log_floor(rounds + 4 * hold)
        worst = (tally.means[leader] * pulls + (0 if structure.sign > 0 else 4 * hold)) / (pulls + 4 * hold)
        best = structure.gains[leader] * worst
        if fewest <= log_t / log_floor(log_t) or not _all_ruled_out(
            structure, tally, 1.0, best, leader, margin * log_t
        ):
            break
        hold *= 4
    tally.pulls[leader] = pulls
    return hold
