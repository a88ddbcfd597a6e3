"""What a compiled step is given, and the small things that every step needs."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from slopewise.model.arms import GAUSSIAN
from slopewise.model.evidence import Structure
from slopewise.model.jit import inner, kernel
from slopewise.model.rng import takes_tie
from slopewise.model.transfer import Mixture
from slopewise.model.types import Bools, Floats, Ints, Words
from slopewise.theory.rates import Planner

Decision: TypeAlias = tuple[int, int, int]  # the arm, how many rounds to hold it, and why
BEST, PROMISING, UNTRIED, GUARD = range(4)
HOLD_SHARE = 1 / 10  # an arm is held for this share of its pulls so far
PAST_VARIANCE_WORTH = 10.0  # in degrees of freedom


class Setup(NamedTuple):
    """What stays fixed through an episode."""

    options: Floats  # the policy's own, in the order of its fields
    structure: Structure
    trended: bool
    learned: bool  # whether the prior or the chain comes from history
    order: Ints  # arms along the trend or the chain; empty if there is neither
    chains: Floats  # the light policy's priors
    distances: Floats  # (K, K) if the slope is estimated each round, else empty
    prior: Mixture
    horizon: float  # trials in a usual episode; 0 if counts fade, so that there is no horizon
    variance: float  # of a Gaussian reward, if stated; else 0
    past_variance: float  # the same as history had it, or 0


class Tally(NamedTuple):
    """The counts of an episode, and scratch derived from them. Every array but `rng` is `(K,)`."""

    trials: Floats
    totals: Floats
    scatter: Floats  # Gaussian sums of squares about each mean
    pending: Floats
    allowed: Bools
    rng: Words
    pulls: Floats  # trials + pending
    means: Floats
    scores: Floats


class Posterior(NamedTuple):
    """Belief under each part of the prior. Arrays are `(parts, K)` unless marked."""

    log_weights: Floats  # (parts,)
    centres: Floats  # mean and variance of the share of each arm that the factors explain
    spreads: Floats
    precisions: Floats  # each arm's counts, as one Gaussian reading of that share
    readings: Floats
    covariance: Floats  # (parts, rank + 1, rank), of the factors' weights; the last row is scratch
    seen: Floats  # (4, K): trials, totals and pending pulls taken in, and the mean imagined for those pending


class State(NamedTuple):
    """Everything that a step may change."""

    tally: Tally
    posterior: Posterior
    planner: Planner
    memory: Floats  # see the slots below


Step: TypeAlias = Callable[[Setup, State, float, float], Decision]  # also given the variance and the round
NOISE_SLOT, EXPLORED_SLOT, SLOPE_SLOT, SLOTS = range(4)


@inner
def summarise(tally: Tally) -> float:
    """Fill `pulls` and `means`, and return the round's number.

    Pending pulls count as if they had returned the arm's present mean, or, where it has none yet,
    the average of the others.
    """
    rounds, tried, average = 1.0, 0, 0.0
    for arm in range(len(tally.trials)):
        tally.pulls[arm] = tally.trials[arm] + tally.pending[arm]
        rounds += tally.pulls[arm]
        if tally.trials[arm] > 0:
            tally.means[arm] = tally.totals[arm] / tally.trials[arm]
            tried += 1
            average += tally.means[arm]
    if tried < len(tally.trials):
        for arm in range(len(tally.trials)):
            if tally.trials[arm] <= 0:
                tally.means[arm] = average / max(tried, 1)
    return rounds


@kernel
def variance_now(setup: Setup, tally: Tally) -> float:
    """The variance of a Gaussian reward, padded while it is uncertain; NaN until it can be told."""
    if setup.structure.family != GAUSSIAN:
        return 1.0
    if setup.variance > 0:
        return setup.variance
    freedom = PAST_VARIANCE_WORTH if setup.past_variance > 0 else 0.0
    scatter = freedom * setup.past_variance
    for arm in range(len(tally.trials)):
        freedom += max(tally.trials[arm] - 1, 0.0)
        scatter += tally.scatter[arm]
    return max(scatter / freedom * (1 + 4 / freedom), 1e-200) if freedom >= 4 else math.nan


@inner
def least_pulled(tally: Tally) -> int:
    chosen, ties, least = 0, 0, math.inf
    for arm in range(len(tally.pulls)):
        if tally.allowed[arm] and tally.pulls[arm] <= least:
            ties = ties + 1 if tally.pulls[arm] == least else 1
            least = tally.pulls[arm]
            if takes_tie(tally.rng, ties):
                chosen = arm
    return chosen


@inner
def highest_score(tally: Tally) -> int:
    """The allowed arm with the highest score; among equals the least pulled, and then one at random."""
    chosen, ties = -1, 0
    scores, pulls = tally.scores, tally.pulls
    for arm in range(len(scores)):
        if not tally.allowed[arm]:
            continue
        if chosen < 0 or scores[arm] > scores[chosen] or (scores[arm] == scores[chosen] and pulls[arm] < pulls[chosen]):
            chosen, ties = arm, 1
        elif scores[arm] == scores[chosen] and pulls[arm] == pulls[chosen]:
            ties += 1
            if takes_tie(tally.rng, ties):
                chosen = arm
    return chosen


@inner
def find_leader(structure: Structure, tally: Tally) -> int:
    """The least pulled of the empirically best allowed arms. Leaves the values in `scores`."""
    for arm in range(len(tally.means)):
        known = tally.trials[arm] > 0 or structure.gains[arm] == 0
        tally.scores[arm] = structure.gains[arm] * tally.means[arm] if known else -math.inf
        if structure.gains[arm] == 0 and structure.sign > 0:
            tally.scores[arm] = -1e-300  # it cannot pay, so it loses a tie with an arm that has not yet
    return highest_score(tally)


@inner
def nothing_to_go_by(setup: Setup, tally: Tally, rounds: float) -> bool:
    """Whether only a prior that was never learned could tell the arms apart.

    That is so while all choices are still pending, and when the arms are alike in payoff and counts.
    """
    if setup.learned:
        return False
    silent, alike, gains = rounds > 1, not setup.trended, setup.structure.gains
    for arm in range(len(gains)):
        silent &= tally.trials[arm] == 0
        alike &= (
            gains[arm] == gains[0] and tally.trials[arm] == tally.trials[0] and tally.totals[arm] == tally.totals[0]
        )
    return silent or alike


@inner
def spread_evenly(structure: Structure, tally: Tally) -> Decision:
    for arm in range(len(tally.scores)):
        tally.scores[arm] = structure.sign if structure.gains[arm] != 0 else 0.0
    return highest_score(tally), 1, UNTRIED


@inner
def usual_hold(pulls: float) -> int:
    return 1 + int(pulls * HOLD_SHARE)


@inner
def log_floor(value: float) -> float:
    """max(1, log), which keeps log t and log log t positive in the first rounds."""
    return math.log(value) if value > math.e else 1.0
