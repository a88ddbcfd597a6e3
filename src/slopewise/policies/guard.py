"""The guard: a floor under each arm's own evidence, which no transfer can lift."""

import math

import numpy as np

from slopewise.compiled.jit import inner
from slopewise.compiled.types import Reals
from slopewise.model.arms import GAUSSIAN
from slopewise.model.evidence import Structure, needed_mean, shortfall
from slopewise.policies.tally import Tally

# An earlier or steeper guard escapes a misleading history sooner, and costs every long episode more pulls.
GRACE = 4000.0  # pulls of the leader before the guard wakes, and...
GRACE_PER_ARM = 50.0  # ...per arm, so that short episodes over many arms do not pay a pull for each
RAMP = 2.5  # nats of floor per e-fold of those pulls
MOST_PER_PULL = 0.25  # nats, under an estimated variance: an arm may be far noisier than the leader that set it
NEAR_TIE = 30.0  # pulls beyond this count as evidence too, or a tied arm would never be let go


@inner
def evidence_floor(leader_trials: Reals, arms: int) -> Reals:
    """Return the nats that each arm's own pulls must have against it. It is negative until the guard wakes."""
    return np.minimum(RAMP * np.log(leader_trials / GRACE), np.log(leader_trials / (GRACE_PER_ARM * arms)))


@inner
def neglected_arm(structure: Structure, tally: Tally, variance: float) -> int:
    """The arm whose own pulls have ruled it out least, if that is under the floor; else −1."""
    leader = -1
    most = max(GRACE, GRACE_PER_ARM * len(tally.trials))
    for arm in range(len(tally.trials)):
        if tally.allowed[arm] and tally.trials[arm] > most:
            leader = arm
            most = tally.trials[arm]
    if leader < 0:
        return -1
    floor = evidence_floor(most, len(tally.trials))
    best = structure.gains[leader] * tally.means[leader]
    chosen = -1
    for arm in range(len(tally.trials)):
        if arm == leader or not tally.allowed[arm] or structure.gains[arm] == 0:
            continue
        rate = shortfall(structure, arm, tally.means[arm], needed_mean(structure, arm, best), variance)
        if structure.family == GAUSSIAN and tally.stated_variance == 0:
            rate = min(rate, MOST_PER_PULL)
        if tally.pulls[arm] > 0 or rate < math.inf:
            own = rate * tally.pulls[arm]
        else:
            own = math.inf
        if own < floor:
            own += math.log1p(tally.pulls[arm] / NEAR_TIE)
            if own < floor:
                chosen = arm
                floor = own
    return chosen
