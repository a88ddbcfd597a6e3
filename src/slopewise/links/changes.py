"""Following a task that changes unannounced: slow forgetting, and a two-sided CUSUM on every arm.

Forgetting tracks drift and makes a policy return to arms it had left, which is how one that has
improved gets seen. The CUSUM catches jumps. Neither depends on which policy chose the arm.
"""

import math

from slopewise.compiled.jit import inner, kernel
from slopewise.compiled.types import Floats
from slopewise.links.counts import TOTALS, TRIALS, fade
from slopewise.model.arms import BERNOULLI, POISSON
from slopewise.model.families import reward_variance

# A shorter memory or a lower threshold follows a change sooner, and costs a steady task more trials.
MEMORY = 6000.0  # trials over which counts fall by a factor e
FORGET_EVERY = 32.0  # trials between two sweeps, which each cost K
MOST_AGEING = 32.0  # trials that one record may age the counts by, since a probe costs a whole record however large
THRESHOLD = 6.5  # the log likelihood ratio that counts as a change
SHIFT = 0.15  # the change sought, in standard deviations of one trial...
RARE_SHIFT = 2.0  # ...plus this over √trials, since a rarely pulled arm can show only a large one
VARIANCE_FLOOR = 0.01  # one loss on a clean channel is no change
OUTAGE = 60.0  # trials in a link's episode, of which none arrived
NOTHING_ARRIVED = 0.5  # the faded total under which that is so


@inner
def summed(
    family: int, variance: float, seen: float, seen_total: float, sums: Floats, trials: float, total: float
) -> tuple[float, float]:
    """An arm's rising and falling `sums`, after new outcomes."""
    if seen <= 0 or not variance > 0:
        return sums[0], sums[1]
    share = 1 / (seen + 1)
    if family == BERNOULLI:
        variance = reward_variance(family, (seen_total + 0.5) * share, 1.0) + VARIANCE_FLOOR
    else:
        padding = 0.5 if family == POISSON else 0.0
        variance = reward_variance(family, (seen_total + padding) / seen, variance)
    # These two are `seen` times the excess in standard deviations, and that which is expected of half the shift.
    shift = SHIFT + RARE_SHIFT * math.sqrt(share)
    excess = (total * seen - trials * seen_total) / math.sqrt(max(variance, 1e-300))
    half = seen * trials * shift / 2
    if family != BERNOULLI:  # a long tail is no change either
        excess = min(max(excess, -3 * trials * seen), 3 * trials * seen)
    per_trial = 1 / (seen + trials)  # not 1 / seen, since the mean that the outcomes are held against is an estimate
    weight = shift * per_trial
    return max(sums[0] + weight * (excess - half), 0.0), max(sums[1] - weight * (excess + half), 0.0)


@kernel
def changed(
    family: int, variance: float, seen: float, seen_total: float, sums: Floats, trials: float, total: float
) -> bool:
    """Update an arm's `sums` with new outcomes, and say whether its mean has moved."""
    sums[0], sums[1] = summed(family, variance, seen, seen_total, sums, trials, total)
    return bool(max(sums[0], sums[1]) > THRESHOLD)


@kernel
def ends_outage(counts: Floats, won: float) -> bool:
    """Return whether a link's record ends an outage. That is a change, or the failures would hold the link back."""
    return bool(won > 0 and counts[TOTALS].sum() < NOTHING_ARRIVED and counts[TRIALS].sum() > OUTAGE)


@kernel
def forget(counts: Floats, unforgotten: float, trials: float) -> float:
    """Age `(rows, K)` counts by a record. Takes and returns the trials since they last faded."""
    unforgotten += min(trials, MOST_AGEING)
    if unforgotten < FORGET_EVERY:
        return unforgotten
    fade(counts, MEMORY / (MEMORY + unforgotten))
    return 0.0
