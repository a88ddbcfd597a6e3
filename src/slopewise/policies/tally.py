"""The counts that a compiled step is given, and the small things that every step needs."""

import math
from typing import NamedTuple

from slopewise.compiled.jit import inner, kernel
from slopewise.compiled.rng import takes_tie
from slopewise.compiled.types import Bools, Floats, Seeds
from slopewise.inference.variances import FEWEST_FREEDOM, freedom_of, padded_variance
from slopewise.model.arms import GAUSSIAN
from slopewise.model.evidence import Structure
from slopewise.policies.picks import UNTRIED, Pick

HOLD_SHARE = 1 / 10  # an arm is held for this share of its pulls so far: more is faster, and reacts later


class Tally(NamedTuple):
    """The counts that a policy goes by, and what follows from them. Every array but `rng` is `(K,)`."""

    trials: Floats
    totals: Floats
    scatter: Floats  # Gaussian sums of squares about each mean
    pending: Floats
    allowed: Bools
    rng: Seeds
    pulls: Floats  # trials + pending
    means: Floats
    scores: Floats  # what `highest_score` picks by
    stated_variance: float  # of a Gaussian reward; 0 if it is not stated
    past_variance: float  # the same as history had it, or 0


@inner
def summarise(tally: Tally) -> float:
    """Fill `pulls` and `means`, and return the round's number.

    Pending pulls count as if they had returned the arm's present mean, or, where it has none yet,
    the average of the others.
    """
    rounds = 1.0
    tried = 0
    average = 0.0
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
def variance_now(family: int, stated: float, past: float, trials: Floats, scatter: Floats) -> float:
    """The variance of a Gaussian reward, padded while it is uncertain; NaN until it can be estimated."""
    if family != GAUSSIAN:
        return 1.0
    if stated > 0:
        return stated
    repeats = squares = 0.0
    for arm in range(len(trials)):
        repeats += max(trials[arm] - 1, 0.0)
        squares += scatter[arm]
    freedom = freedom_of(repeats, past)
    if freedom < FEWEST_FREEDOM:
        return math.nan
    return float(padded_variance(squares, freedom, past))


@inner
def least_pulled(tally: Tally) -> int:
    chosen = 0
    ties = 0
    least = math.inf
    for arm in range(len(tally.pulls)):
        if tally.allowed[arm] and tally.pulls[arm] <= least:
            if tally.pulls[arm] == least:
                ties = ties + 1
            else:
                ties = 1
            least = tally.pulls[arm]
            if takes_tie(tally.rng, ties):
                chosen = arm
    return chosen


@inner
def highest_score(tally: Tally) -> int:
    """The allowed arm with the highest score; among equals the least pulled, and then one at random."""
    chosen = -1
    ties = 0
    scores = tally.scores
    pulls = tally.pulls
    for arm in range(len(scores)):
        if not tally.allowed[arm]:
            continue
        if chosen < 0 or scores[arm] > scores[chosen] or (scores[arm] == scores[chosen] and pulls[arm] < pulls[chosen]):
            chosen = arm
            ties = 1
        elif scores[arm] == scores[chosen] and pulls[arm] == pulls[chosen]:
            ties += 1
            if takes_tie(tally.rng, ties):
                chosen = arm
    return chosen


@inner
def find_leader(structure: Structure, tally: Tally) -> int:
    """The least pulled of the empirically best allowed arms. Leaves the values in `scores`."""
    for arm in range(len(tally.means)):
        if tally.trials[arm] > 0 or structure.gains[arm] == 0:
            tally.scores[arm] = structure.gains[arm] * tally.means[arm]
        else:
            tally.scores[arm] = -math.inf
        if structure.gains[arm] == 0 and structure.sign > 0:
            tally.scores[arm] = -1e-300  # it cannot pay, so it loses a tie with an arm that has not yet
    return highest_score(tally)


@inner
def nothing_to_go_by(structure: Structure, tally: Tally, trended: bool, rounds: float) -> bool:
    """Whether nothing but a prior could tell the arms apart.

    That is so while all choices are still pending, and when the arms are alike in payoff and counts.
    """
    silent = rounds > 1
    alike = not trended
    gains = structure.gains
    for arm in range(len(gains)):
        silent &= tally.trials[arm] == 0
        alike &= (
            gains[arm] == gains[0] and tally.trials[arm] == tally.trials[0] and tally.totals[arm] == tally.totals[0]
        )
    return silent or alike


@inner
def spread_evenly(structure: Structure, tally: Tally) -> Pick:
    for arm in range(len(tally.scores)):
        tally.scores[arm] = (structure.gains[arm] > 0) - (structure.gains[arm] < 0)
    return highest_score(tally), 1, UNTRIED


@inner
def usual_hold(pulls: float) -> int:
    return 1 + int(pulls * HOLD_SHARE)


@inner
def log_floor(value: float) -> float:
    """max(1, log), which keeps log t and log log t positive in the first rounds."""
    if value > math.e:
        return math.log(value)
    return 1.0
