"""The evidence index: pull the arm that is least ruled out, for the pulls spent on it."""

import math
from dataclasses import dataclass

from slopewise.model.evidence import evidence_against, needed_mean
from slopewise.model.jit import inner
from slopewise.policies.base import Compiled
from slopewise.policies.guard import neglected_arm
from slopewise.policies.state import (
    BEST,
    GUARD,
    PROMISING,
    UNTRIED,
    Decision,
    Setup,
    State,
    Step,
    find_leader,
    highest_score,
    least_pulled,
    usual_hold,
)


@dataclass(frozen=True)
class IMED(Compiled):
    """Indexed minimum empirical divergence (Honda and Takemura) on any rise bounds, guarded."""

    uses_bounds = True

    def step(self) -> Step:
        return imed_step


@inner
def imed_step(setup: Setup, state: State, variance: float, rounds: float) -> Decision:
    structure, tally = setup.structure, state.tally
    guarded = neglected_arm(setup, tally, variance)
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
    return chosen, usual_hold(tally.pulls[chosen]), BEST if chosen == leader else PROMISING
