"""What comes before every policy's step, and compiled entries for each.

Numba cannot cache a function that takes a kernel as an argument, so each policy gets entries of
its own. That way, too, only the policies in use are ever compiled.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from slopewise.compiled.jit import inner, kernel_for
from slopewise.compiled.types import Floats, Ints
from slopewise.model.evidence import Structure
from slopewise.model.slopes import steepest
from slopewise.policies.base import Step
from slopewise.policies.picks import UNTRIED, Pick
from slopewise.policies.tally import Tally, least_pulled, summarise, variance_now

MOST_STEPS = 1000  # picks in one split: its grain, against its time


class Workspace(NamedTuple):
    """All that a compiled step works on."""

    structure: Structure
    own: Any
    tally: Tally
    distances: Floats  # (K, K) if the slope is estimated each round, else empty
    slope: Floats  # (1,) that estimate


class Split(NamedTuple):
    """A batch being shared out: the policy picks again and again, with its earlier picks pending."""

    n: int
    trials: Ints
    most: Ints
    picked: Ints  # the policy's last reason for each arm, or −1


@cache
def entry_for(step: Step) -> Callable[[Workspace], Pick]:
    @kernel_for(step)
    def decide(work: Workspace) -> Pick:
        variance, rounds = prepare(work)
        if math.isnan(variance):
            return warm_up(work.tally)
        return step(work.structure, work.own, work.tally, variance, rounds)

    return decide


@cache
def split_for(step: Step) -> Callable[[Workspace, Split], None]:
    @kernel_for(step)
    def share_out(work: Workspace, split: Split) -> None:
        left = open_split(work.tally, split)
        while left > 0:
            variance, rounds = prepare(work)
            if math.isnan(variance):
                pick = warm_up(work.tally)
            else:
                pick = step(work.structure, work.own, work.tally, variance, rounds)
            left = grant(work.tally, split, pick, left)

    return share_out


@inner
def open_split(tally: Tally, split: Split) -> int:
    """Count the trials that arms have from the start as pending, and return how many are left."""
    left = split.n
    for arm in range(len(split.trials)):
        left -= split.trials[arm]
        tally.pending[arm] += split.trials[arm]
        tally.allowed[arm] = split.trials[arm] < split.most[arm]
    return int(left)


@inner
def grant(tally: Tally, split: Split, pick: Pick, left: int) -> int:
    """Give a portion to the arm that was picked, and return how many trials are then left."""
    arm, _, reason = pick
    more = min((split.n + MOST_STEPS - 1) // MOST_STEPS, left, split.most[arm] - split.trials[arm])
    split.trials[arm] += more
    tally.pending[arm] += more
    split.picked[arm] = reason
    tally.allowed[arm] = split.trials[arm] < split.most[arm]
    return int(left - more)


@inner
def prepare(work: Workspace) -> tuple[float, float]:
    """The reward's variance, NaN while it is unknown, and the round's number."""
    rounds = summarise(work.tally)
    if work.structure.online:
        work.slope[0] = _follow_own_slope(work.structure.slack, work.distances, work.tally)
    tally = work.tally
    family = work.structure.family
    variance = variance_now(family, tally.stated_variance, tally.past_variance, tally.trials, tally.scatter)
    return variance, rounds


@inner
def warm_up(tally: Tally) -> Pick:
    """Return a pick while the variance is unknown: it shows only in repeated pulls of one arm."""
    for arm in range(len(tally.pulls)):
        if tally.allowed[arm] and 0 < tally.pulls[arm] < 3:
            return arm, 1, UNTRIED
    return least_pulled(tally), 1, UNTRIED


@inner
def _follow_own_slope(slack: Floats, distances: Floats, tally: Tally) -> float:
    """Set the structure from this episode's steepest empirical slope, and return that."""
    tried = tally.scores
    count = 0
    for arm in range(len(tried)):
        if tally.trials[arm] > 0:
            tried[arm] = tally.means[arm]
            count += 1
        else:
            tried[arm] = math.nan
    if count > 1:
        slope = steepest(tried, tried, distances)
    else:
        slope = math.inf
    for j in range(len(tried)):
        for i in range(len(tried)):
            if i != j:
                slack[j, i] = slope * distances[i, j]
            else:
                slack[j, i] = 0.0
    return slope
