"""The paper's policy π(L): directed exploration learning, its Algorithm 1."""

import math
from dataclasses import dataclass

from slopewise.model import checks
from slopewise.model.arms import BERNOULLI
from slopewise.model.evidence import Structure, evidence_against, needed_mean
from slopewise.model.jit import inner
from slopewise.policies.base import Compiled
from slopewise.policies.state import (
    BEST,
    PROMISING,
    UNTRIED,
    Decision,
    Setup,
    State,
    Step,
    Tally,
    find_leader,
    highest_score,
    least_pulled,
    log_floor,
)
from slopewise.theory.rates import Planner, exploration_rates, hear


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

    uses_bounds = True
    solves_programs = True

    def __post_init__(self) -> None:
        checks.number(self.tolerance, "tolerance", 0)
        checks.positive(self.forcing, "forcing")
        checks.positive(self.cap, "cap")
        checks.one_of(self.cap_all, "cap_all", (True, False))
        checks.one_of(self.settle, "settle", (True, False))

    def step(self) -> Step:
        return del_step


@inner
def del_step(setup: Setup, state: State, variance: float, rounds: float) -> Decision:
    structure, options, tally, planner = setup.structure, setup.options, state.tally, state.planner
    margin, forcing, cap, cap_all, settle = 1 + options[0], options[1], options[2], options[3], options[4]
    log_t, fewest = log_floor(rounds), math.inf
    for arm in range(len(tally.pulls)):
        if tally.allowed[arm]:
            fewest = min(fewest, tally.pulls[arm])
    if fewest <= forcing * log_t and fewest <= forcing * log_t / log_floor(log_t):  # the first test spares a log
        return least_pulled(tally), 1, UNTRIED
    leader = find_leader(structure, tally)
    best = structure.gains[leader] * tally.means[leader]
    hear(structure, tally.means, best, variance, planner)
    if _enough_evidence(structure, tally, planner, best, margin * log_t):
        online = len(setup.distances) > 0  # then the structure itself may move with the next pull
        hold = 1 if online else _sure_hold(structure, tally, leader, rounds, margin, fewest / forcing)
        return leader, hold, BEST
    rates = tally.scores
    exploration_rates(structure.gains, tally.allowed, planner, rates)
    for arm in range(len(rates)):
        rate = margin * rates[arm]
        if cap_all or math.isinf(rate):
            rate = min(rate, cap * log_t)
        tally.scores[arm] = rate * log_t - tally.pulls[arm]
    chosen = highest_score(tally)
    return (leader, 1, BEST) if settle and tally.scores[chosen] <= 0 else (chosen, 1, PROMISING)


@inner
def _enough_evidence(structure: Structure, tally: Tally, planner: Planner, best: float, level: float) -> bool:
    for rival in range(len(tally.pulls)):
        if tally.allowed[rival] and structure.gains[rival] * tally.means[rival] < best:
            total = 0.0
            for arm in range(len(tally.pulls)):
                if tally.pulls[arm] > 0:
                    total += tally.pulls[arm] * planner.testimony[arm, rival]
            if total < level:
                return False
    return True


@inner
def _all_ruled_out(structure: Structure, tally: Tally, leader: int, best: float, level: float) -> bool:
    """Whether, were the leader worth `best`, every other arm would be worth less, on evidence of `level`."""
    for arm in range(len(tally.pulls)):
        if tally.allowed[arm] and arm != leader:
            if structure.gains[arm] * tally.means[arm] >= best:
                return False
            needed = needed_mean(structure, arm, best)
            if evidence_against(structure, tally.pulls, tally.means, 1.0, arm, needed, level)[0] < level:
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
        if fewest <= log_t / log_floor(log_t) or not _all_ruled_out(structure, tally, leader, best, margin * log_t):
            break
        hold *= 4
    tally.pulls[leader] = pulls
    return hold
