"""How far each of a link's rates is from its cliff, so that one acknowledgement speaks for all of them.

Rates stand on a scale of signal that is about one of decibels. A rate arrives with the chance

    ceiling × logistic((level + fade + weights · readings + the rate's offset − its threshold) / width)

Level, fade and weights are the state of a Kalman filter. A link has one for each speed of fading, and goes by the one
that has lately foretold its outcomes best. Thresholds are evenly spaced, and offsets learn where that is wrong.
"""

import math
from typing import NamedTuple

import numpy as np

from slopewise.compiled.jit import inner, vector_call
from slopewise.compiled.types import Floats, Ints
from slopewise.links.light import Rates

SPAN = 24.0  # the signal from a ladder's lowest threshold to its highest
SLOPE = 1.7  # the logistic's, to match a Gaussian
# For each filter: how far the fade moves in one record, and the records in which it reverts.
STEPS = (0.004, 0.04, 0.2, 0.55)
REVERSIONS = (3000.0, 1000.0, 300.0, 40.0)
FILTERS = len(STEPS)
LEVEL = 0
FADE = 1
WEIGHTS = 2
SIZE = 5
# Standard deviations; a weight's is per that of the readings.
FIRST_LEVEL = 8.0
FIRST_WEIGHT = 2.0
LARGEST_WEIGHT = SPAN
LEVEL_STEP = 0.004
WEIGHT_STEP = 0.003
# Standard deviations of a rate's offset and of a ladder's, at first; and what they move by in one record.
FIRST_OFFSET = 0.3
FIRST_LADDER = 3.0
UNRELATED_OFFSET = 3.0
OFFSET_STEP = 0.005
FIRST_WIDTH = 1.0
NARROWEST = 0.3
WIDEST = 12.0
WIDTH_RATE = 0.004
CEILING_MEMORY = 300.0  # records
# Losses that have nothing to do with the rate, as multiples of the limit: those expected at first, and the most.
# If none were expected, collisions would pass for a cliff; if any were believed, so would an outage for collisions.
FIRST_STRAY_LOSS = 0.5
MOST_STRAY_LOSS = 1.5
LOWEST_CEILING = 0.3
HIGHEST_CEILING = 0.9999
SCORE_MEMORY = 200.0  # records that a score looks back
OUTDATED = 8.0  # nats behind at which a filter is set anew
OPTIMISM = 0.8  # standard deviations of its offsets that a rate is credited with
UNRELATED_OPTIMISM = 2.0  # the same, for rates without a trend
SMOOTHING = (0.4, 0.08)  # a new reading's weight in each smoothed one
READING_MEMORY = 500.0  # readings that their mean and variance look back
WILD = 5.0  # standard deviations from that mean at which a reading is clipped
FIRST_READINGS = 5  # from which their level and scale are taken, so that one of them may be wild
LAGS = 32  # the choices that feedback may be late by
LAG_MEMORY = 100.0  # the records that show how late it is
# The columns of a link's state.
WIDTHS = 0
SCORES = FILTERS
CEILING = 2 * FILTERS  # the chance of arriving far from the cliff; 0 until the link has begun
CHOICES = CEILING + 1  # the number made so far
READINGS = CEILING + 2  # the number taken in, up to READING_MEMORY
LATEST = CEILING + 3  # the latest reading, as it was given
ANCHOR = CEILING + 4  # the median of the first readings, from which later ones are measured
CUT = CEILING + 5  # the latest reading, clipped
USUAL = CEILING + 6  # the readings' mean
VARIANCE = CEILING + 7  # their variance
SMOOTHED = CEILING + 8  # the first of the smoothed readings
FIRSTS = SMOOTHED + len(SMOOTHING)
COLUMNS = FIRSTS + FIRST_READINGS


class Margins(NamedTuple):
    """One row per link."""

    means: Floats  # (links, FILTERS, SIZE)
    covariances: Floats  # (links, FILTERS, SIZE, SIZE)
    offsets: Floats  # (links, 2, 2 K) means and variances: each place's, and then that of the ladder that starts there
    sent: Floats  # (links, LAGS, SIZE) a ring of the latest choices: the place, unused, and the readings
    lateness: Floats  # (links, LAGS) how often a record has been for the rate that was chosen so long before
    state: Floats  # (links, COLUMNS)


class Ladders(NamedTuple):
    """What all links share, by place in the chain."""

    thresholds: Floats
    feet: Ints  # the place at which each one's ladder starts
    places: Ints  # by arm
    priors: Floats  # (2 K,) the variances of the offsets at first
    first_ceiling: float
    lowest_ceiling: float


def ladders_of(rates: Rates, limit: float) -> Ladders:
    count = len(rates.order)
    starts = np.flatnonzero(rates.starts)
    ladder = np.cumsum(rates.starts) - 1
    sizes = np.diff(starts, append=count)
    rung = SPAN / max(sizes.max() - 1, 7)
    own = (FIRST_OFFSET * rung if rates.trended else UNRELATED_OFFSET) ** 2
    priors = np.repeat([own, FIRST_LADDER**2 * (rates.trended and len(starts) > 1)], count)
    first_ceiling = 1 - FIRST_STRAY_LOSS * min(limit, 0.1)
    lowest_ceiling = max(1 - MOST_STRAY_LOSS * limit, LOWEST_CEILING)
    return Ladders(
        thresholds=rung * (np.arange(count) - starts[ladder]),
        feet=starts[ladder],
        places=np.argsort(rates.order),
        priors=priors,
        first_ceiling=first_ceiling,
        lowest_ceiling=lowest_ceiling,
    )


def fresh_margins(links: int, arms: int) -> Margins:
    """A link is set up by its first choice or record."""
    shapes = (FILTERS, SIZE), (FILTERS, SIZE, SIZE), (2, 2 * arms), (LAGS, SIZE), (LAGS,), (COLUMNS,)
    return Margins(*(np.zeros((links, *shape)) for shape in shapes))


@vector_call
def begin(rates: Rates, ladders: Ladders, margins: Margins, link: int) -> None:
    """Start where the common prior expects half the packets to arrive."""
    margins.means[link] = 0.0
    margins.covariances[link] = 0.0
    margins.offsets[link] = 0.0
    margins.sent[link] = 0.0
    margins.lateness[link] = 0.0
    margins.state[link] = 0.0
    level = 0.0
    usual = 0.0
    state = margins.state[link]
    offsets = margins.offsets[link, 0]
    count = len(rates.order)
    for place in range(count):
        usual = rates.chains[0, 0, place] + rates.chains[0, 1, place] * usual
        foot = ladders.feet[place]
        if not rates.trended:
            odds = math.tan(min(max(usual, 0.1), math.pi / 2 - 0.1)) ** 2
            offsets[place] = math.log(odds) / SLOPE * math.hypot(FIRST_WIDTH, UNRELATED_OFFSET)
        elif usual > math.pi / 4 and foot == 0:
            level = ladders.thresholds[place]
        elif foot and (usual > math.pi / 4 or place == foot) and rates.learned:
            offsets[count + foot] = ladders.thresholds[place] - level
    for which in range(FILTERS):
        margins.means[link, which, LEVEL] = level
        state[WIDTHS + which] = FIRST_WIDTH
        margins.covariances[link, which, LEVEL, LEVEL] = FIRST_LEVEL**2 * rates.trended
    for place in range(len(ladders.priors)):
        margins.offsets[link, 1, place] = ladders.priors[place]
    for lag in range(LAGS):
        margins.sent[link, lag, 0] = -1
    state[CEILING] = ladders.first_ceiling


@vector_call
def read(margins: Margins, link: int, reading: float) -> None:
    """Put the readings of a new choice in the ring. One that is NaN, or as the last, is no news."""
    state = margins.state[link]
    is_news = not math.isnan(reading) and (reading != state[LATEST] or not state[READINGS])
    if is_news and state[READINGS] < FIRST_READINGS:
        state[LATEST] = state[FIRSTS + int(state[READINGS])] = reading
        state[READINGS] += 1
        if state[READINGS] == FIRST_READINGS:
            _scale_readings(margins, link)
    elif is_news:
        state[LATEST] = reading
        state[READINGS] = min(state[READINGS] + 1, READING_MEMORY)
        reach = WILD * math.sqrt(state[VARIANCE])
        apart = min(max(reading - state[ANCHOR] - state[USUAL], -reach), reach)
        state[CUT] = state[USUAL] + apart
        state[USUAL] += apart / state[READINGS]
        state[VARIANCE] += (apart * (state[CUT] - state[USUAL]) - state[VARIANCE]) / state[READINGS]
        for k in range(len(SMOOTHING)):
            state[SMOOTHED + k] += SMOOTHING[k] * (state[CUT] - state[SMOOTHED + k])
        _bound_weights(margins, link)
    state[CHOICES] += 1
    row = margins.sent[link, int(state[CHOICES]) % LAGS]
    row[WEIGHTS] = state[CUT]
    for k in range(len(SMOOTHING)):
        row[WEIGHTS + 1 + k] = state[SMOOTHED + k]


@inner
def _scale_readings(margins: Margins, link: int) -> None:
    """By the median of the first, and their second largest distance from it."""
    state = margins.state[link]
    for _ in range(FIRST_READINGS):
        for k in range(FIRSTS, COLUMNS - 1):
            state[k], state[k + 1] = min(state[k], state[k + 1]), max(state[k], state[k + 1])
    state[ANCHOR] = middle = state[FIRSTS + FIRST_READINGS // 2]
    outer = min(middle - state[FIRSTS], state[COLUMNS - 1] - middle)
    state[VARIANCE] = max(outer, middle - state[FIRSTS + 1], state[COLUMNS - 2] - middle, 1e-100) ** 2
    for which in range(FILTERS):
        for k in range(WEIGHTS, SIZE):
            margins.covariances[link, which, k, k] = FIRST_WEIGHT**2 / state[VARIANCE]


@inner
def _bound_weights(margins: Margins, link: int) -> None:
    """Shrink those that were sized for readings which varied far less than they now do."""
    for which in range(FILTERS):
        means = margins.means[link, which]
        covariances = margins.covariances[link, which]
        for k in range(WEIGHTS, SIZE):
            size = (means[k] ** 2 + covariances[k, k]) * margins.state[link, VARIANCE]
            if size > LARGEST_WEIGHT**2:
                kept = FIRST_WEIGHT / math.sqrt(size)
                means[k] *= kept
                for other in range(SIZE):
                    covariances[k, other] *= kept
                    covariances[other, k] *= kept


@inner
def _signal(margins: Margins, link: int, which: int, row: Floats, cross_covariance: Floats) -> tuple[float, float]:
    """Return a filter's mean and variance of the signal at these readings.

    `cross_covariance` is filled with the signal's covariance with each component of the state.
    """
    mean = variance = 0.0
    for i in range(SIZE):
        cross_covariance[i] = 0.0
        for j in range(SIZE):
            cross_covariance[i] += margins.covariances[link, which, i, j] * (row[j] if j >= WEIGHTS else 1.0)
        weight = row[i] if i >= WEIGHTS else 1.0
        mean = mean + weight * margins.means[link, which, i]
        variance = variance + weight * cross_covariance[i]
    return mean, max(variance, 0.0)


@inner
def _leader(state: Floats) -> int:
    """Return the filter with the least recent log loss."""
    best = 0
    for which in range(FILTERS):
        if state[SCORES + which] < state[SCORES + best]:
            best = which
    return best


@inner
def _lag(margins: Margins, link: int, place: int) -> int:
    """The usual lateness of feedback: of that for a place, among the choices of it."""
    latest = int(margins.state[link, CHOICES])
    best = 0
    top = -1.0
    for lag in range(LAGS):
        score = margins.lateness[link, lag] + (margins.sent[link, (latest - lag) % LAGS, 0] == place >= 0)
        if score > top:
            best = lag
            top = score
    return best


@vector_call
def foretell(
    ladders: Ladders,
    margins: Margins,
    link: int,
    optimism: float,
    widths: float,
    cross_covariance: Floats,
    chances: Floats,
) -> None:
    """Each place's chance of arriving now, at the latest readings, if the signal were some `widths` stronger."""
    state = margins.state[link]
    offsets = margins.offsets[link]
    count = len(chances)
    which = _leader(state)
    lag = _lag(margins, link, -1)
    mean, variance = _signal(margins, link, which, margins.sent[link, int(state[CHOICES]) % LAGS], cross_covariance)
    mean -= margins.means[link, which, FADE] * min(lag / REVERSIONS[which], 1.0)
    mean += widths * state[WIDTHS + which]
    variance += lag * STEPS[which] ** 2 + state[WIDTHS + which] ** 2
    for place in range(count):
        foot = count + ladders.feet[place]
        offset_variance = offsets[1, place] + offsets[1, foot]
        margin = (
            mean
            + offsets[0, place]
            + offsets[0, foot]
            - ladders.thresholds[place]
            + optimism * math.sqrt(offset_variance)
        )
        exponent = min(-SLOPE * margin / math.sqrt(variance + offset_variance), 50.0)
        chances[place] = state[CEILING] / (1 + math.exp(exponent))


@vector_call
def drift(ladders: Ladders, margins: Margins, link: int, records: float) -> None:
    """Grow as unsure as this many records make it."""
    variance = margins.state[link, VARIANCE]
    for which in range(FILTERS):
        covariances = margins.covariances[link, which]
        kept = math.exp(-records / REVERSIONS[which])
        margins.means[link, which, FADE] *= kept
        for k in range(SIZE):
            covariances[FADE, k] *= kept
            covariances[k, FADE] *= kept
            if k >= WEIGHTS and variance:
                covariances[k, k] += min(records * WEIGHT_STEP**2, 1.0) / variance
        covariances[FADE, FADE] += STEPS[which] ** 2 * REVERSIONS[which] / 2 * (1 - kept**2)
        covariances[LEVEL, LEVEL] += min(records * LEVEL_STEP**2, FIRST_LEVEL**2)
    for place in range(len(ladders.priors)):
        prior = ladders.priors[place]
        margins.offsets[link, 1, place] = min(margins.offsets[link, 1, place] + records * OFFSET_STEP**2 * prior, prior)


@vector_call
def learn(
    ladders: Ladders, margins: Margins, link: int, place: int, trials: float, rate: float, cross_covariance: Floats
) -> None:
    """Take in that this share of so many independent trials arrived."""
    state = margins.state[link]
    offsets = margins.offsets[link]
    foot = len(ladders.feet) + ladders.feet[place]
    latest = int(state[CHOICES])
    leader = _leader(state)
    ceiling = state[CEILING]
    row = margins.sent[link, (latest - _lag(margins, link, place)) % LAGS]
    for lag in range(LAGS):
        fits = margins.sent[link, (latest - lag) % LAGS, 0] == place
        margins.lateness[link, lag] += (fits - margins.lateness[link, lag]) / LAG_MEMORY
    own = offsets[0, place] + offsets[0, foot] - ladders.thresholds[place]
    offset_variance = offsets[1, place] + offsets[1, foot]
    for which in range(FILTERS):
        mean, variance = _signal(margins, link, which, row, cross_covariance)
        width = state[WIDTHS + which]
        total_variance = width**2 + variance + offset_variance
        z = min(max(SLOPE * (mean + own) / math.sqrt(total_variance), -12.0), 12.0)
        clear = 1 / (1 + math.exp(-z))
        chance = ceiling * clear
        slope = ceiling * clear * (1 - clear) * SLOPE / math.sqrt(total_variance)
        # The best linear estimate from the share that arrived, whose trials have the unknown signal in common.
        noise = chance * (1 - chance) / trials + (1 - 1 / trials) * slope**2 * (variance + offset_variance)
        step = slope * (rate - chance) / noise
        narrowing = min(slope**2 / noise, 0.9 / (variance + offset_variance))
        for i in range(SIZE):
            margins.means[link, which, i] += cross_covariance[i] * step
            for j in range(SIZE):
                margins.covariances[link, which, i, j] -= cross_covariance[i] * cross_covariance[j] * narrowing
        score = -rate * math.log(chance) - (1 - rate) * math.log(1 - chance)
        state[SCORES + which] = state[SCORES + which] * (1 - 1 / SCORE_MEMORY) + score
        pull = (rate - chance) * (1 - clear) / (1 - chance) * z * width**2 / total_variance
        state[WIDTHS + which] = min(max(width * math.exp(-WIDTH_RATE * pull), NARROWEST), WIDEST)
        if which == leader:
            for k in (place, foot):
                offsets[0, k] += offsets[1, k] * step
                offsets[1, k] -= offsets[1, k] ** 2 * narrowing
            spared = rate + (1 - rate) * ceiling * (1 - clear) / (1 - chance)  # by whatever else loses packets
            state[CEILING] = min(
                max(ceiling + (spared - ceiling) / CEILING_MEMORY, ladders.lowest_ceiling), HIGHEST_CEILING
            )
    _catch_up(margins, link)


@inner
def _catch_up(margins: Margins, link: int) -> None:
    """A filter that has fallen far behind a quicker one takes over its signal, as after a jump."""
    state = margins.state[link]
    leader = _leader(margins.state[link])
    for which in range(leader):
        if state[SCORES + which] > state[SCORES + leader] + OUTDATED:
            state[SCORES + which] = state[SCORES + leader] + OUTDATED / 2
            state[WIDTHS + which] = state[WIDTHS + leader]
            means = margins.means[link, which]
            covariances = margins.covariances[link, which]
            for i in range(SIZE):
                means[i] = margins.means[link, leader, i]
                for j in range(SIZE):
                    covariances[i, j] = margins.covariances[link, leader, i, j]
            means[LEVEL] = means[LEVEL] + means[FADE]
            means[FADE] = 0.0
            for k in range(SIZE):
                covariances[LEVEL, k] = covariances[LEVEL, k] + covariances[FADE, k]
                covariances[FADE, k] = 0.0
            for k in range(SIZE):
                covariances[k, LEVEL] = covariances[k, LEVEL] + covariances[k, FADE]
                covariances[k, FADE] = 0.0
