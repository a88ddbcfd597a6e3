"""The paper's policy π(L): directed exploration learning, its Algorithm 1."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from slopewise.compiled.jit import inner
from slopewise.model import checks
from slopewise.model.arms import BERNOULLI, Arms
from slopewise.model.evidence import Structure, structure_of
from slopewise.model.families import TINY
from slopewise.model.transfer import Transfer
from slopewise.policies.base import EVIDENCE_PARTS, Compiled, Routine
from slopewise.policies.picks import BEST, PROMISING, UNTRIED, Pick
from slopewise.policies.tally import Tally, find_leader, highest_score, least_pulled, log_floor
from slopewise.theory.rates import Planner, empty_planner, exploration_rates, update_divergences


class Directing(NamedTuple):
    margin: float  # 1 + λ
    forcing: float
    cap: float
    cap_all: bool
    settle: bool
    planner: Planner


@dataclass(frozen=True)
class DEL(Compiled):
    """Directed exploration learning: the paper's policy π(L), its Algorithm 1.

    It pulls the leader while the evidence rules out every other arm, and otherwise explores at the rates that the
    regret lower bound asks for. It has no guard: a slope that is too small can hide the best arm for good.

    Args:
        tolerance: the paper's λ. Evidence must reach (1 + λ) log t nats in round t.
        forcing: multiplies the forced-sampling threshold log t / log log t.
        cap: multiplies the cap of log t on rates.
        cap_all: cap every arm's rate. False caps only the best arms', as Equation 12 is printed.
        settle: pull the leader when no arm is behind its target, not the arm least ahead.

    Raises:
        InputError: if `tolerance` is negative, `forcing` or `cap` is not positive, or a flag is not a boolean.
    """

    tolerance: float = 0.1
    forcing: float = 1.0
    cap: float = 1.0
    cap_all: bool = True
    settle: bool = False

    usable_parts = EVIDENCE_PARTS

    def __post_init__(self) -> None:
        checks.number(self.tolerance, "tolerance", 0)
        checks.positive(self.forcing, "forcing")
        checks.positive(self.cap, "cap")
        checks.one_of(self.cap_all, "cap_all", (True, False))
        checks.one_of(self.settle, "settle", (True, False))

    def routine(self, arms: Arms, transfer: Transfer, fading: bool) -> Routine:
        own = Directing(
            margin=1 + float(self.tolerance),
            forcing=float(self.forcing),
            cap=float(self.cap),
            cap_all=bool(self.cap_all),
            settle=bool(self.settle),
            planner=empty_planner(len(arms)),
        )
        return Routine(del_step, own, structure_of(arms, transfer))


@inner
def del_step(structure: Structure, own: Directing, tally: Tally, variance: float, rounds: float) -> Pick:
    margin, forcing, cap, cap_all, settle, planner = own
    log_t = log_floor(rounds)
    fewest = math.inf
    for arm in range(len(tally.pulls)):
        if tally.allowed[arm]:
            fewest = min(fewest, tally.pulls[arm])
    if fewest <= forcing * log_t and fewest <= forcing * log_t / log_floor(log_t):  # the first test spares a log
        return least_pulled(tally), 1, UNTRIED
    leader = find_leader(structure, tally)
    best = structure.gains[leader] * tally.means[leader]
    update_divergences(structure, tally.means, best, variance, planner)
    if _enough_evidence(structure, tally, planner, best, margin * log_t):
        # An online structure may move with the next pull, and one unbounded reward may unseat the leader.
        if structure.online or structure.family != BERNOULLI or tally.trials[leader] <= 0:
            return leader, 1, BEST
        unforced = rounds * (fewest / forcing - log_t / log_floor(log_t))  # that threshold grows by under 1 / t a round
        sure = min(unforced, _sure_rounds(structure, tally, planner, leader, margin * log_t, margin / rounds))
        return leader, 1 + int(max(sure - 1e-6, 0.0)), BEST
    rates = tally.scores
    exploration_rates(structure.gains, tally.allowed, planner, rates)
    for arm in range(len(rates)):
        rate = margin * rates[arm]
        if cap_all or math.isinf(rate):
            rate = min(rate, cap * log_t)
        tally.scores[arm] = rate * log_t - tally.pulls[arm]
    chosen = highest_score(tally)
    if settle and tally.scores[chosen] <= 0:
        return leader, 1, BEST
    return chosen, 1, PROMISING


@inner
def _enough_evidence(structure: Structure, tally: Tally, planner: Planner, best: float, level: float) -> bool:
    """Return whether each allowed arm under `best` has `level` nats against it. All have been pulled by now."""
    for rival in range(len(tally.pulls)):
        if (
            tally.pulls[rival] * planner.divergences[rival, rival] < level
            and tally.allowed[rival]
            and structure.gains[rival] * tally.means[rival] < best
        ):
            total = 0.0
            for arm in range(len(tally.pulls)):
                if tally.pulls[arm] > 0:
                    total += tally.pulls[arm] * planner.divergences[arm, rival]
            if total < level:
                return False
    return True


@inner
def _sure_rounds(structure: Structure, tally: Tally, planner: Planner, leader: int, level: float, rise: float) -> float:
    """How many Bernoulli outcomes of `leader`, however bad, leave every other arm ruled out.

    Evidence is convex in the leader's value, so its tangent is a floor under it. `level` grows by at
    most `rise` a round. The leader's own evidence could move either way, so the proof does without.
    """
    sign = structure.sign
    mean = tally.means[leader]
    best = structure.gains[leader] * mean
    room_to_worsen = mean if sign > 0 else 1 - mean
    fall = abs(structure.gains[leader]) * room_to_worsen / tally.trials[leader] + TINY  # a round
    sure = tally.trials[leader]
    for rival in range(len(tally.pulls)):
        if rival == leader or not tally.allowed[rival]:
            continue
        sure = min(sure, (best - structure.gains[rival] * tally.means[rival]) / fall)
        if structure.gains[rival] == 0:
            continue
        total = slope = beyond = 0.0
        for arm in range(len(tally.pulls)):
            rate = planner.divergences[arm, rival]
            if rate > 0 and arm != leader and tally.pulls[arm] > 0:
                reach = planner.needed[rival]
                if arm != rival:
                    reach -= sign * structure.slack[rival, arm]
                if rate == math.inf:
                    beyond = max(beyond, reach - 1, -reach)
                else:
                    total += tally.pulls[arm] * rate
                    slope += tally.pulls[arm] * abs(reach - tally.means[arm]) / (reach * (1 - reach))
        step = fall / abs(structure.gains[rival])
        sure = min(sure, max(beyond / step, (total - level) / (slope * step + rise)))
    return float(sure)
