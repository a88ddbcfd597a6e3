"""What a reading, such as an acknowledgement's SNR, says of delivery: counts by reading, which all links share.

Readings may have any scale. The bins cover those seen so far, and double in width when they no longer do.
"""

import math
from typing import NamedTuple

import numpy as np

from slopewise.compiled.jit import inner
from slopewise.compiled.types import Floats

BINS = 128
# The entries of `Hints.scale`.
LOW = 0  # the reading at the first bin
WIDTH = 1  # of one bin
STRAYS = 2  # readings off the scale since it last widened
JUDGED = 3  # records on which the readings have been judged, up to JUDGING_MEMORY
SHORTFALL = 4  # how far their forecasts fall short of being useful, on average; negative if they are useful
SAMPLED = 5  # readings taken into the first samples
LEAST = 6  # the lowest reading of the current sample
MOST = 7  # its highest
SCALE_ENTRIES = 8  # the number of entries
MOST_STRAYS = 8  # readings off the scale before it widens: fewer let one wild reading blur all the rest
SAMPLE_SIZE = 64  # readings in a sample
SAMPLES = 8  # samples, at the start, on which the scale's width is checked
FEWEST_BINS = 8  # that each of those has to span, or the scale narrows
# A link's own part: its readings smoothed at three speeds, how badly each foretold the next, and the rest.
SMOOTHED = 0
ERRORS = 3
SPEEDS = 3
OFFSET = 6
READINGS = 7
PLACE = 8
REACH = 9
LATEST = 10
HEARD = 11
USUAL = 12
OWN = 13
QUICKEST = 0.9  # a reading's weight at the first speed
SLOWING = 6.1  # what that weight is divided by for each next speed
HASTE = 0.013  # how much better a slower speed has to foretell
ERROR_MEMORY = 50.0  # readings
BLUR = 0.62  # an outcome counts for readings within this many of their errors
MOST_BLUR = 12.0  # the limit of that reach, in bins
MEMORY = 3200.0  # records at one reading over which its counts fall by a factor e
OFFSET_STEP = 0.015  # errors of a reading, per unit of squared error that a neighbouring reading would have saved
# Readings are used if they leave under this share of what a link's throughput varies by, or if that hardly varies.
UNEXPLAINED = 0.85
STILL = 0.02
FEWEST_JUDGED = 100  # records on which readings are judged before they are used
JUDGING_MEMORY = 2000.0  # records that the judgement looks back
USUAL_MEMORY = 200.0  # records that a link's usual throughput looks back


class Hints(NamedTuple):
    counts: Floats  # (BINS, 2, K)
    scale: Floats  # LOW is NaN until there is a reading, and WIDTH 0 until two differ


def no_hints(arms: int) -> Hints:
    return Hints(np.zeros((BINS, 2, arms)), np.array([math.nan] + [0.0] * (SCALE_ENTRIES - 1)))


@inner
def hear(hints: Hints, own: Floats, reading: float) -> None:
    """Set the link's PLACE among the bins. A repeated reading is news only if an acknowledgement came between."""
    scale = hints.scale
    if math.isnan(scale[LOW]):
        scale[LOW] = reading
    if scale[WIDTH] == 0:
        scale[WIDTH] = abs(reading - scale[LOW]) / 4
        scale[LOW] -= BINS / 2 * scale[WIDTH]
        if scale[WIDTH] == 0:
            return
    best = 0
    span = BINS * scale[WIDTH]
    if reading != own[LATEST] or own[HEARD] or not own[READINGS]:
        own[LATEST] = reading
        own[HEARD] = 0.0
        own[READINGS] = min(own[READINGS] + 1, ERROR_MEMORY)
        if scale[SAMPLED] < SAMPLE_SIZE * SAMPLES:
            _narrow(hints, reading)
            span = BINS * scale[WIDTH]
        if not 0 <= reading - own[OFFSET] - scale[LOW] < span:
            _widen(hints, reading - own[OFFSET] < scale[LOW])
        reading = min(max(reading, scale[LOW] - span), scale[LOW] + 2 * span)
        for speed in range(SPEEDS):
            error = reading - own[SMOOTHED + speed]
            if own[READINGS] > 1:
                own[ERRORS + speed] += (error**2 - own[ERRORS + speed]) / (own[READINGS] - 1)
            own[SMOOTHED + speed] += error * (QUICKEST / SLOWING**speed if own[READINGS] > 1 else 1.0)
    for speed in range(SPEEDS):
        if own[ERRORS + speed] * (1 + HASTE * speed) < own[ERRORS + best] * (1 + HASTE * best):
            best = speed
    own[PLACE] = min(max((own[SMOOTHED + best] - own[OFFSET] - scale[LOW]) / scale[WIDTH], 0.0), BINS - 1.0)
    own[REACH] = min(max(BLUR * math.sqrt(own[ERRORS + best]) / scale[WIDTH], 1.0), MOST_BLUR)


@inner
def _narrow(hints: Hints, reading: float) -> None:
    """Start again if the first two readings, which set the width, prove to have been far apart."""
    scale = hints.scale
    if scale[SAMPLED] % SAMPLE_SIZE == 0:  # a new sample begins
        scale[LEAST] = reading
        scale[MOST] = reading
    else:
        scale[LEAST] = min(scale[LEAST], reading)
        scale[MOST] = max(scale[MOST], reading)
    scale[SAMPLED] += 1
    if scale[SAMPLED] % SAMPLE_SIZE == 0 and 0 < scale[MOST] - scale[LEAST] < FEWEST_BINS * scale[WIDTH]:
        scale[WIDTH] = 4 * (scale[MOST] - scale[LEAST]) / BINS
        scale[LOW] = (scale[LEAST] + scale[MOST] - BINS * scale[WIDTH]) / 2
        scale[JUDGED] = 0.0
        hints.counts[:] = 0.0


@inner
def _widen(hints: Hints, downward: bool) -> None:
    scale = hints.scale
    counts = hints.counts
    scale[STRAYS] += 1
    if scale[STRAYS] < MOST_STRAYS:
        return
    for step in range(BINS):
        target = BINS - 1 - step if downward else step
        source = 2 * target - BINS * downward
        for row in range(2):
            for arm in range(counts.shape[2]):
                kept = 0 <= source < BINS
                counts[target, row, arm] = (
                    (counts[source, row, arm] + counts[source + 1, row, arm]) / 2 if kept else 0.0
                )
    scale[LOW] += scale[WIDTH] * (0.5 - BINS * downward)
    scale[WIDTH] = 2 * scale[WIDTH]
    scale[STRAYS] = 0.0


@inner
def bin_at(place: float) -> int:
    return min(max(int(place + 0.5), 0), BINS - 1)


@inner
def judge(hints: Hints, own: Floats, gains: Floats, value: float, records: float) -> None:
    """Hold what the reading foretold of a record's `value` against the link's usual one.

    Foretelling the chosen rate's delivery would prove nothing, since a timid choice is easy to foretell.
    """
    counts = hints.counts[bin_at(own[PLACE])]
    scale = hints.scale
    trials = 1.0
    earned = own[USUAL]
    for arm in range(len(gains)):
        trials = trials + counts[0, arm]
        earned = earned + gains[arm] * counts[1, arm]
    if records > 1:
        shortfall = (value - earned / trials) ** 2 - UNEXPLAINED * (value - own[USUAL]) ** 2 - STILL * own[USUAL] ** 2
        scale[JUDGED] = min(scale[JUDGED] + 1, JUDGING_MEMORY)
        scale[SHORTFALL] += (shortfall - scale[SHORTFALL]) / scale[JUDGED]
    own[USUAL] += (value - own[USUAL]) / min(records, USUAL_MEMORY)


@inner
def is_usable(hints: Hints, own: Floats) -> bool:
    """Whether the link has a reading, and readings have proved themselves."""
    return bool(own[PLACE] >= 0 and hints.scale[JUDGED] >= FEWEST_JUDGED and hints.scale[SHORTFALL] < 0)


@inner
def teach(hints: Hints, own: Floats, arm: int, trials: float, rate: float) -> None:
    """Count an outcome at the link's PLACE, and move its offset toward the readings that would have foretold it."""
    place = own[PLACE]
    reach = own[REACH]
    for side in (-1, 1):
        near = hints.counts[bin_at(place + side * max(reach / 2, 1.0))]
        error = rate - (near[1, arm] + 0.5) / (near[0, arm] + 1)
        own[OFFSET] += side * OFFSET_STEP * reach * hints.scale[WIDTH] * error**2
    for near_bin in range(max(int(place - reach + 1), 0), min(int(place + reach) + 1, BINS)):
        share = 1 - abs(near_bin - place) / reach
        counts = hints.counts[near_bin]
        for row in range(2):
            for other in range(counts.shape[1]):
                counts[row, other] *= 1 - share / MEMORY
        counts[0, arm] += share * trials
        counts[1, arm] += share * trials * rate
