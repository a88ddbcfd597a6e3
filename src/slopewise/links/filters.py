"""A Kalman filter for a link's signal, whose measurement is the share of a record's packets that arrived.

A rate arrives with the chance

    logistic(ceiling) × logistic((level + fade + weights · readings + margin) / width)

where the margin is the rate's own, and is given. Level, fade, ceiling and weights are the filter's state. The ceiling
stands for losses that have nothing to do with the rate, such as collisions.
"""

import math
from typing import Annotated

from slopewise.compiled.jit import inner
from slopewise.compiled.types import Floats
from slopewise.links.hints import SPEEDS

# The entries of the state.
LEVEL = 0
FADE = 1
CEILING = 2
WEIGHTS = 3  # the first of them
SIZE = WEIGHTS + SPEEDS
SLOPE = 1.7  # the logistic's, to match a Gaussian
# Standard deviations at first, and of a record's step. A weight's are per standard deviation of the readings.
FIRST_LEVEL = 8.3
LEVEL_STEP = 0.0018
FIRST_WEIGHT = 0.89
WEIGHT_STEP = 0.0036
LARGEST_WEIGHT = 24.0
# The ceiling, in log odds.
USUAL_CEILING = 4.3
CEILING_STD = 1.3
CEILING_REVERSION = 2700.0  # records
LOWEST_CEILING = 0.32  # a chance of 58%; if any were believed, an outage would pass for collisions
HIGHEST_CEILING = 9.0
# The width of the cliff, in signal.
FIRST_WIDTH = 1.5
NARROWEST = 0.66
WIDEST = 12.0
WIDTH_RATE = 0.0031  # the step of its logarithm, along the gradient of the likelihood
SHARPNESS = 0.5  # the correlation of a record's trials, where the cliff is a step at an unknown place
SURPRISE = 0.001  # the least chance that a score gives any outcome
SCORE_MEMORY = 690.0  # records that a score looks back


class Filter:
    """One filter of one link."""

    state: Annotated[Floats, SIZE]  # its mean
    covariance: Annotated[Floats, SIZE, SIZE]
    width: float
    score: float  # its recent log loss
    cross: Annotated[Floats, SIZE]  # scratch: each entry's covariance with the signal, and then with the outcome


@inner
def logistic(odds: float) -> float:
    return 1 / (1 + math.exp(-min(max(odds, -12.0), 12.0)))


@inner
def scored(score: float, chance: float, arrived: float) -> float:
    """Return a fading sum of log losses, after a record of which the share `arrived` was foretold as `chance`."""
    chance = SURPRISE + (1 - 2 * SURPRISE) * chance
    return score * (1 - 1 / SCORE_MEMORY) - arrived * math.log(chance) - (1 - arrived) * math.log(1 - chance)


@inner
def start_filter(kalman: Filter, level: float) -> None:
    """Forget all, and expect the signal to be near `level`."""
    for i in range(SIZE):
        kalman.state[i] = 0.0
        for j in range(SIZE):
            kalman.covariance[i, j] = 0.0
    kalman.state[LEVEL] = level
    kalman.state[CEILING] = USUAL_CEILING
    kalman.covariance[CEILING, CEILING] = CEILING_STD**2
    kalman.width = FIRST_WIDTH
    kalman.score = 0.0


@inner
def signal_of(kalman: Filter, readings: Floats) -> tuple[float, float]:
    """Return the mean and variance of the signal at these smoothed readings, and fill in `cross`."""
    for i in range(SIZE):
        kalman.cross[i] = kalman.covariance[i, LEVEL] + kalman.covariance[i, FADE]
        for speed in range(SPEEDS):
            kalman.cross[i] += kalman.covariance[i, WEIGHTS + speed] * readings[speed]
    mean = kalman.state[LEVEL] + kalman.state[FADE]
    variance = kalman.cross[LEVEL] + kalman.cross[FADE]
    for speed in range(SPEEDS):
        mean += kalman.state[WEIGHTS + speed] * readings[speed]
        variance += kalman.cross[WEIGHTS + speed] * readings[speed]
    return mean, max(variance, 0.0)


@inner
def _revert(kalman: Filter, entry: int, usual: float, variance: float, kept: float) -> None:
    """Keep a share of an entry's distance from what is usual. In the long run it then has this variance."""
    kalman.state[entry] = usual + kept * (kalman.state[entry] - usual)
    for other in range(SIZE):
        kalman.covariance[entry, other] *= kept
        kalman.covariance[other, entry] *= kept
    kalman.covariance[entry, entry] += variance * (1 - kept**2)


@inner
def revert_ceiling(kalman: Filter, kept: float) -> None:
    _revert(kalman, CEILING, USUAL_CEILING, CEILING_STD**2, kept)


@inner
def drift_filter(kalman: Filter, step: float, reversion: float, reading_variance: float, records: float) -> None:
    """Grow as unsure as so many records make it, if the fade moves by `step` in each and reverts in `reversion`."""
    _revert(kalman, FADE, 0.0, step**2 * reversion / 2, math.exp(-records / reversion))
    revert_ceiling(kalman, math.exp(-records / CEILING_REVERSION))
    kalman.covariance[LEVEL, LEVEL] += min(records * LEVEL_STEP**2, FIRST_LEVEL**2)
    if reading_variance:
        for entry in range(WEIGHTS, SIZE):
            kalman.covariance[entry, entry] += min(records * WEIGHT_STEP**2, 1.0) / reading_variance


@inner
def open_weights(kalman: Filter, reading_variance: float) -> None:
    """Let readings count, now that they have a scale."""
    for entry in range(WEIGHTS, SIZE):
        kalman.covariance[entry, entry] = FIRST_WEIGHT**2 / reading_variance


@inner
def bound_weights(kalman: Filter, reading_variance: float) -> None:
    """Shrink weights that were sized for readings which varied far less than they now do."""
    for entry in range(WEIGHTS, SIZE):
        size = (kalman.state[entry] ** 2 + kalman.covariance[entry, entry]) * reading_variance
        if size > LARGEST_WEIGHT**2:
            _revert(kalman, entry, 0.0, 0.0, FIRST_WEIGHT / math.sqrt(size))


@inner
def update_filter(
    kalman: Filter, readings: Floats, margin: float, margin_variance: float, trials: float, arrived: float
) -> tuple[float, float, float]:
    """Take in that the share `arrived` of so many independent trials got through, by the best linear estimate.

    Returns the chance that had been foretold, and a step and a narrowing for the rate's margin: any part of the margin
    with the variance v has its mean raised by v × step, and its variance lowered by v² × narrowing.
    """
    signal, signal_variance = signal_of(kalman, readings)
    unknown = signal_variance + margin_variance
    total_variance = kalman.width**2 + unknown
    odds = SLOPE * (signal + margin) / math.sqrt(total_variance)
    clear = logistic(odds)
    ceiling = logistic(kalman.state[CEILING])
    chance = ceiling * clear

    by_signal = chance * (1 - clear) * SLOPE / math.sqrt(total_variance)  # the chance's two derivatives
    by_ceiling = chance * (1 - ceiling)
    explained = (
        by_signal**2 * unknown
        + 2 * by_signal * by_ceiling * kalman.cross[CEILING]
        + by_ceiling**2 * kalman.covariance[CEILING, CEILING]
    )
    # Where the cliff is sharp beside what is unknown, a record's trials all go one way, and tell no more than one.
    together = SHARPNESS * (unknown / total_variance) ** 2
    noise = max(chance * (1 - chance) - explained, 0.1 * explained) * (together + (1 - together) / trials)
    outcome_variance = explained + noise

    for i in range(SIZE):
        kalman.cross[i] = by_signal * kalman.cross[i] + by_ceiling * kalman.covariance[i, CEILING]
    surprise = (arrived - chance) / outcome_variance
    for i in range(SIZE):
        kalman.state[i] += kalman.cross[i] * surprise
        for j in range(SIZE):
            kalman.covariance[i, j] -= kalman.cross[i] * kalman.cross[j] / outcome_variance
    kalman.state[CEILING] = min(max(kalman.state[CEILING], LOWEST_CEILING), HIGHEST_CEILING)

    kalman.score = scored(kalman.score, chance, arrived)
    gradient = (arrived - chance) * (1 - clear) / (1 - chance) * odds * kalman.width**2 / total_variance
    kalman.width = min(max(kalman.width * math.exp(-WIDTH_RATE * gradient), NARROWEST), WIDEST)
    return chance, by_signal * surprise, by_signal**2 / outcome_variance


@inner
def settle_fade(kalman: Filter) -> None:
    """Count the present fade as part of the level, so that it no longer reverts."""
    kalman.state[LEVEL] += kalman.state[FADE]
    for other in range(SIZE):
        kalman.covariance[LEVEL, other] += kalman.covariance[FADE, other]
    for other in range(SIZE):
        kalman.covariance[other, LEVEL] += kalman.covariance[other, FADE]
    _revert(kalman, FADE, 0.0, 0.0, 0.0)
