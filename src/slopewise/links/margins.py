"""The model of a moving link: how far its signal is above each rate's cliff, so that one record speaks for all rates.

Rates stand on a scale of signal that is about one of decibels. Each trend is a ladder of thresholds. A link learns where that is wrong, as an offset for each rate and one for each ladder. It follows its signal with one
filter for each speed of fading, and goes by the one that has lately foretold its outcomes best.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from slopewise.compiled.jit import inner, kernel, vector_call
from slopewise.compiled.records import Records, zeroed
from slopewise.compiled.types import Floats, Ints
from slopewise.links.chain import chain_order, chain_starts
from slopewise.links.filters import (
    CEILING,
    FADE,
    FIRST_LEVEL,
    FIRST_WIDTH,
    LEVEL,
    SLOPE,
    WEIGHTS,
    Filter,
    bound_weights,
    drift_filter,
    logistic,
    open_weights,
    revert_ceiling,
    settle_fade,
    signal_of,
    start_filter,
    update_filter,
)
from slopewise.links.hints import (
    SPEEDS,
    Line,
    Readings,
    add_point,
    is_known,
    is_news,
    scale_by_line,
    scatter_about,
    signal_at,
    slope_of,
    take_reading,
)
from slopewise.links.light import CHANCES, Rates
from slopewise.model.arms import Arms

SPAN = 24.0  # the signal from a ladder's lowest threshold to its highest
# Thresholds are spaced partly evenly, and partly as the square roots of the payoffs are, which fits Shannon's limit.
BY_PAYOFF = 0.7  # the second part's share
# For each filter: how far the fade moves in one record, and the records in which it reverts.
STEPS = (0.082, 0.16, 0.36, 0.95)
REVERSIONS = (280.0, 3900.0, 530.0, 14.0)
FILTERS = len(STEPS)
HANDICAP = 0.02  # nats against each slower filter
OUTDATED = 9.3  # nats behind a quicker filter at which one takes over its state
PROBATION = 2.4  # nats behind that it is then set to
# Standard deviations of offsets at first, and the share of them that they move by in one record.
FIRST_OFFSET = 0.19  # of a rate on a trend, in rungs
FIRST_LADDER = 1.0
UNRELATED_OFFSET = 3.0  # of a rate without a trend
OFFSET_STEP = 0.008
OFFSET_MEMORY = 16000.0  # records over which an offset falls by a factor e
LEAST_DOUBT = 2.0  # the standard deviation of a new link's signal, beyond how other links have varied
TAIL = 0.047  #! makes the logistic's tails as thin as a Gaussian's, or a high price would be paid to avoid them
CEILING_LOST = 0.31  #!
OFFSET_LOST = 0.037  #!
JUMP = 0.7  # the standard deviation of the signal's move at a detected change
# Standard deviations that a rate is credited with. More tries faster rates sooner, and loses more packets.
OFFSET_OPTIMISM = 0.14
SIGNAL_OPTIMISM = 0.63
UNRELATED_OPTIMISM = 2.0  # of the offset of a rate without a trend
MOST_RECALLED = 20.0  # trials that a rate's earlier counts weigh, when a link begins to move
SETTLED = 20  # records after which a link's signal goes into the shared line
LAGS = 32  # the choices that feedback may be late by
LAG_MEMORY = 100.0  # the records that show how late it is


class Choices:
    """A ring of one link's latest choices, so that a late outcome can be matched with the readings of its own time."""

    count: float
    records: float  # the number taken in
    places: Annotated[Floats, LAGS]
    readings: Annotated[Floats, LAGS, SPEEDS]
    lateness: Annotated[Floats, LAGS]  # how often a record has been for the rate that was chosen so long before


class Margins(NamedTuple):
    """The first four have a row for each link, which `begin` sets up. The rest are shared."""

    filters: Any  # (links, FILTERS) of Filter
    offsets: Floats  # (links, 2, 2 K) means and variances: each place's, and then that of the ladder that starts there
    readings: Records[Readings]
    choices: Records[Choices]
    line: Records[Line]  # (1,)
    thresholds: Floats  # (K,) by place in the chain
    feet: Ints  # (K,) the place at which each place's ladder starts
    places: Ints  # (K,) by arm
    rung: float  # the mean distance from one threshold to the next


def fresh_margins(arms: Arms, links: int) -> Margins:
    count = len(arms)
    starts = chain_starts(arms)
    feet = np.flatnonzero(starts)[np.cumsum(starts) - 1]
    order = chain_order(arms)
    rung = SPAN / max((np.arange(count) - feet).max(), 7)
    ladders = np.split(arms.payoff[order], np.flatnonzero(starts)[1:])
    return Margins(
        filters=zeroed(Filter, links, FILTERS),
        offsets=np.zeros((links, 2, 2 * count)),
        readings=zeroed(Readings, links),
        choices=zeroed(Choices, links),
        line=zeroed(Line, 1),
        thresholds=np.concatenate([_foot(payoffs, ladders[0], arms) + rung * _heights(payoffs) for payoffs in ladders]),
        feet=feet,
        places=np.argsort(order),
        rung=float(rung),
    )


def _foot(payoffs: Floats, first_payoffs: Floats, arms: Arms) -> float:
    """Return a ladder's lowest threshold. Twice the streams or bandwidth of the first ladder take about 3 dB more."""
    if arms.trend is None or min(payoffs[0], first_payoffs[0]) <= 0:
        return 0.0
    return 10 * math.log10(payoffs[0] / first_payoffs[0])


def _heights(payoffs: Floats) -> Floats:
    """Return how many mean rungs each rate of a ladder is above its foot."""
    gaps = np.abs(np.diff(np.sqrt(np.abs(payoffs))))
    rungs = np.ones(len(gaps))
    if gaps.any():
        rungs += BY_PAYOFF * (gaps / gaps.mean() - 1)
    return np.append(0.0, rungs.cumsum())


@inner
def _first_variance(rates: Rates, margins: Margins, entry: int) -> float:
    """Return the variance of one of a link's offsets before it has learned anything."""
    count = len(rates.order)
    if entry >= count:
        has_ladders = rates.trended and margins.feet[count - 1] > 0
        return FIRST_LADDER**2 if has_ladders else 0.0
    if rates.trended:
        return (FIRST_OFFSET * margins.rung) ** 2
    return UNRELATED_OFFSET**2


@inner
def _margin(margins: Margins, link: int, place: int) -> tuple[float, float]:
    """Return the mean and variance of how far a signal of 0 is above a rate's cliff."""
    offsets = margins.offsets[link]
    ladder = len(margins.feet) + margins.feet[place]
    return offsets[0, place] + offsets[0, ladder] - margins.thresholds[place], offsets[1, place] + offsets[1, ladder]


@kernel
def begin(rates: Rates, margins: Margins, link: int, counts: Floats) -> None:
    """Start a link from the common prior, and then from its own `(2, K)` trials and totals."""
    level = _adopt_prior(rates, margins, link)
    for kalman in margins.filters[link]:
        start_filter(kalman, level)
    add_doubt(rates, margins, link, _prior_std(rates, margins))
    readings = margins.readings[link]
    readings.count = 0.0
    readings.mean = 0.0
    readings.variance = 0.0
    readings.smoothed[:] = 0.0
    choices = margins.choices[link]
    choices.count = 0.0
    choices.records = 0.0
    choices.places[:] = -1.0
    choices.readings[:] = 0.0
    choices.lateness[:] = 0.0
    for arm in rates.order:
        if counts[0, arm] > 0.1:
            learn(margins, link, arm, min(counts[0, arm], MOST_RECALLED), min(counts[1, arm] / counts[0, arm], 1.0))
    for kalman in margins.filters[link]:
        kalman.score = 0.0


@inner
def _adopt_prior(rates: Rates, margins: Margins, link: int) -> float:
    """Set a link's offsets, and return the signal, at which each ladder's cliff is where the common prior has it."""
    offsets = margins.offsets[link]
    count = len(rates.order)
    for entry in range(2 * count):
        offsets[0, entry] = 0.0
        offsets[1, entry] = _first_variance(rates, margins, entry)
    level = 0.0
    angle = 0.0  # arcsin √p of the prior's delivery
    for place in range(count):
        angle = rates.chains[0, 0, place] + rates.chains[0, 1, place] * angle
        mostly_arrives = angle > math.pi / 4
        foot = margins.feet[place]
        if not rates.trended:
            odds = math.tan(min(max(angle, 0.1), math.pi / 2 - 0.1)) ** 2
            offsets[0, place] = math.log(odds) / SLOPE * math.hypot(FIRST_WIDTH, UNRELATED_OFFSET)
        elif foot == 0 and mostly_arrives:
            level = margins.thresholds[place]
        elif foot > 0 and rates.learned and (mostly_arrives or place == foot):
            offsets[0, count + foot] = margins.thresholds[place] - level
    return level


@inner
def _prior_std(rates: Rates, margins: Margins) -> float:
    """Return the standard deviation of a new link's signal: how far the first ladder's cliff varies in the prior.

    If a Gaussian signal passes each threshold with the chance p, then p (1 − p) integrates to its deviation over √π.
    """
    if not rates.learned:
        return FIRST_LEVEL
    angle = 0.0
    variance = 0.0
    integral = 0.0
    for place in range(len(rates.order)):
        offset, slope, noise = rates.chains[0, :, place]
        angle = offset + slope * angle
        variance = noise + slope**2 * variance
        if margins.feet[place] == 0:
            passes = logistic(SLOPE * (angle - math.pi / 4) / math.sqrt(variance))
            integral += passes * (1 - passes) * margins.rung
    return min(math.hypot(math.sqrt(math.pi) * integral, LEAST_DOUBT), FIRST_LEVEL)


@inner
def add_doubt(rates: Rates, margins: Margins, link: int, std: float) -> None:
    """Allow for a move of the signal with this standard deviation. Rates without a trend share no signal."""
    if rates.trended:
        for kalman in margins.filters[link]:
            kalman.covariance[LEVEL, LEVEL] += std**2


@inner
def allow_for_jump(rates: Rates, margins: Margins, link: int) -> None:
    """A change has been detected, so trust less what was learned before it."""
    add_doubt(rates, margins, link, JUMP)
    for kalman in margins.filters[link]:
        revert_ceiling(kalman, math.exp(-CEILING_LOST))
    for place in range(len(rates.order)):
        margins.offsets[link, 0, place] *= math.exp(-OFFSET_LOST)


@vector_call
def drift(rates: Rates, margins: Margins, link: int, records: float) -> None:
    """Grow as unsure as this many records make a link."""
    for which in range(FILTERS):
        kalman = margins.filters[link, which]
        drift_filter(kalman, STEPS[which], REVERSIONS[which], margins.readings[link].variance, records)
    kept = math.exp(-records / OFFSET_MEMORY)
    for place in range(len(rates.order) if rates.trended else 0):
        margins.offsets[link, 0, place] *= kept
    variances = margins.offsets[link, 1]
    for entry in range(len(variances)):
        first = _first_variance(rates, margins, entry)
        variances[entry] = min(variances[entry] + records * OFFSET_STEP**2 * first, first)


@vector_call
def read(margins: Margins, link: int, reading: float) -> None:
    """Take in a hint. A link's first is read by the shared line, if there is one."""
    readings = margins.readings[link]
    line = margins.line[0]
    if not is_news(readings, reading):
        return
    had_scale = readings.variance > 0
    if not readings.count and is_known(line):
        scale_by_line(readings, line, reading)
        for kalman in margins.filters[link]:
            kalman.mean[WEIGHTS + 1] = slope_of(line)
            if not margins.choices[link].records:
                kalman.mean[LEVEL] = signal_at(line, readings.anchor)
                kalman.covariance[LEVEL, LEVEL] = scatter_about(line) + LEAST_DOUBT**2
    else:
        take_reading(readings, reading)
    for kalman in margins.filters[link]:
        if had_scale:
            bound_weights(kalman, readings.variance)
        elif readings.variance:
            open_weights(kalman, readings.variance)


@inner
def note_choice(margins: Margins, link: int, arm: int) -> None:
    """Put a choice in the ring, with the present readings."""
    choices = margins.choices[link]
    choices.count += 1
    slot = int(choices.count) % LAGS
    choices.places[slot] = margins.places[arm]
    for speed in range(SPEEDS):
        choices.readings[slot, speed] = margins.readings[link].smoothed[speed]


@inner
def _lag(choices: Choices, place: int) -> int:
    """Return the usual lateness of feedback. For a place other than −1, it is one at which that was chosen, if any."""
    usual = 0
    best = -1.0
    for lag in range(LAGS):
        fit = choices.lateness[lag]
        if place >= 0 and choices.places[(int(choices.count) - lag) % LAGS] == place:
            fit += 1
        if fit > best:
            usual = lag
            best = fit
    return usual


@inner
def leader_of(margins: Margins, link: int) -> int:
    """Return the filter with the least recent log loss."""
    filters = margins.filters[link]
    leader = 0
    for which in range(FILTERS):
        if filters[which].score - HANDICAP * which < filters[leader].score - HANDICAP * leader:
            leader = which
    return leader


@vector_call
def foretell(rates: Rates, margins: Margins, link: int, optimism: float) -> None:
    """Fill the row CHANCES of scratch with each place's chance of arriving now. `optimism` is from 0 to 1."""
    which = leader_of(margins, link)
    kalman = margins.filters[link, which]
    lag = _lag(margins.choices[link], -1)
    signal, signal_variance = signal_of(kalman, margins.readings[link].smoothed)
    signal -= kalman.mean[FADE] * min(lag / REVERSIONS[which], 1.0)
    signal += optimism * SIGNAL_OPTIMISM * math.sqrt(signal_variance)
    signal_variance += lag * STEPS[which] ** 2
    ceiling = logistic(kalman.mean[CEILING])
    credit = optimism * (OFFSET_OPTIMISM if rates.trended else UNRELATED_OPTIMISM)
    for place in range(len(rates.order)):
        margin, margin_variance = _margin(margins, link, place)
        above = signal + margin + credit * math.sqrt(margin_variance)
        std = math.sqrt(kalman.width**2 + signal_variance + margin_variance)
        rates.scratch[CHANCES, place] = ceiling * logistic(SLOPE * above / std + TAIL * (above / std) ** 3)


@vector_call
def learn(margins: Margins, link: int, arm: int, trials: float, arrived: float) -> float:
    """Take in that the share `arrived` of so many independent trials got through. Returns what had been foretold."""
    place = margins.places[arm]
    choices = margins.choices[link]
    readings = choices.readings[_slot_answered(choices, place)]
    margin, margin_variance = _margin(margins, link, place)
    offsets = margins.offsets[link]
    leader = leader_of(margins, link)
    foretold = 0.0
    for which in range(FILTERS):
        kalman = margins.filters[link, which]
        chance, step, narrowing = update_filter(kalman, readings, margin, margin_variance, trials, arrived)
        if which == leader:
            foretold = chance
            for entry in (place, len(margins.feet) + margins.feet[place]):
                offsets[0, entry] += offsets[1, entry] * step
                offsets[1, entry] -= offsets[1, entry] ** 2 * narrowing
    _catch_up(margins, link)
    _share_reading(margins, link)
    return foretold


@inner
def _slot_answered(choices: Choices, place: int) -> int:
    """Return the slot of the choice that a record most likely answers, and learn how late records are."""
    latest = int(choices.count)
    slot = (latest - _lag(choices, place)) % LAGS
    for lag in range(LAGS):
        fits = choices.places[(latest - lag) % LAGS] == place
        choices.lateness[lag] += (fits - choices.lateness[lag]) / LAG_MEMORY
    choices.records += 1
    return slot


@inner
def _catch_up(margins: Margins, link: int) -> None:
    """A filter that has fallen far behind a quicker one takes over its state, as after a jump."""
    filters = margins.filters[link]
    leader = leader_of(margins, link)
    for which in range(leader):
        if filters[which].score > filters[leader].score + OUTDATED:
            filters[which] = filters[leader]
            filters[which].score += PROBATION
            settle_fade(filters[which])


@inner
def _share_reading(margins: Margins, link: int) -> None:
    readings = margins.readings[link]
    if readings.variance and margins.choices[link].records > SETTLED:
        signal, _ = signal_of(margins.filters[link, leader_of(margins, link)], readings.smoothed)
        add_point(margins.line[0], readings.anchor + readings.smoothed[0], signal)
