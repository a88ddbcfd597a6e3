"""The evidence index: pull the arm that is least ruled out, for the pulls spent on it."""

import math
from dataclasses import dataclass

from slopewise.compiled.jit import inner
from slopewise.model.arms import Arms
from slopewise.model.evidence import Structure, evidence_against, needed_mean, structure_of
from slopewise.model.transfer import Transfer
from slopewise.policies.base import EVIDENCE_PARTS, Compiled, Routine
from slopewise.policies.guard import neglected_arm
from slopewise.policies.picks import BEST, GUARD, PROMISING, UNTRIED, Pick
from slopewise.policies.tally import Tally, find_leader, highest_score, least_pulled, usual_hold


@dataclass(frozen=True)
class IMED(Compiled):
    """Indexed minimum empirical divergence (Honda and Takemura), extended to any rise bounds.

    It pulls the arm with the lowest index: the evidence against that arm being the best, plus the log of the pulls
    spent on it. With a slope or rise bounds, other arms' pulls count toward that evidence. It has no options.

    A guard makes each arm's own pulls rule it out in a long episode, so a wrong transfer cannot hide the best arm
    for good.
    """

    usable_parts = EVIDENCE_PARTS

    def routine(self, arms: Arms, transfer: Transfer, fading: bool) -> Routine:
        return Routine(imed_step, None, structure_of(arms, transfer))


@inner
def imed_step(structure: Structure, own: None, tally: Tally, variance: float, rounds: float) -> Pick:
    guarded = neglected_arm(structure, tally, variance)
    if guarded >= 0:
        return guarded, usual_hold(tally.pulls[guarded]), GUARD
    leader = find_leader(structure, tally)
    if tally.scores[leader] == -math.inf:
        return least_pulled(tally), 1, UNTRIED
    best = structure.gains[leader] * tally.means[leader]
    # The leader's index counts no evidence, or one lucky pull would never be corrected.
    least = math.log(max(tally.pulls[leader], 1.0))
    for arm in range(len(tally.pulls)):
        index = least if arm == leader else math.inf
        if arm != leader and tally.allowed[arm]:
            needed = needed_mean(structure, arm, best)
            enough = least - math.log(max(tally.pulls[arm], 1.0)) + 1e-9
            total, pulls = evidence_against(structure, tally.pulls, tally.means, variance, arm, needed, enough)
            index = total + math.log(max(pulls, 0.5))
        tally.scores[arm] = -index
        least = min(least, index)
    tally.scores[leader] = -math.log(max(tally.pulls[leader], 1.0))
    chosen = highest_score(tally)
    reason = BEST if chosen == leader else PROMISING
    return chosen, usual_hold(tally.pulls[chosen]), reason
