"""The model of a moving link: how far its signal is above each rate's cliff, so that one record speaks for all rates.

A rate's *margin* is the link's signal less the rate's threshold, as the link's offsets correct it. A link follows its
signal with one filter for each speed of fading, and goes by the one that has lately foretold its outcomes best.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from slopewise.compiled.jit import inner, kernel, vector_call
from slopewise.compiled.records import Records, zeroed
from slopewise.compiled.types import Floats
from slopewise.links.filters import (
    CEILING,
    FADE,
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
    Line,
    Readings,
    add_point,
    clear_readings,
    is_known,
    scale_by_line,
    scatter_about,
    signal_at,
    slope_of,
    take_reading,
    take_repeat,
)
from slopewise.links.ladders import LEAST_DOUBT, Ladders, adopt_prior, ladders_of, prior_std
from slopewise.links.lateness import NO_PLACE, Choices, add_choice, answer, clear_choices, usual_lag
from slopewise.links.light import CHANCES, Rates
from slopewise.model.arms import Arms

# For each filter: how far the fade moves in one record, and the records in which it reverts.
STEPS = (0.05, 0.14, 0.37, 1.3)
REVERSIONS = (240.0, 4100.0, 490.0, 13.0)
FILTERS = len(STEPS)
OUTDATED = 6.4  # nats behind a quicker filter at which one takes over its state
PROBATION = 4.0  # nats behind that it is then set to
OFFSET_STEP = 0.0062  # the share of its first standard deviation that an offset may move by in one record
# At a detected change.
JUMP = 0.54  # the standard deviation of the signal's move
CEILING_KEPT = 0.74  # the share of the ceiling's distance from the usual one that is kept
OFFSET_KEPT = 0.95  # the same, of a rate's offset
# Standard deviations that a rate is credited with. More tries faster rates sooner, and loses more packets.
SIGNAL_OPTIMISM = 0.58
OFFSET_OPTIMISM = 0.47
UNRELATED_OPTIMISM = 2.0  # of the offset of a rate without a trend
THINNING = 0.07  # of the logistic's tails to a Gaussian's, or a link would pay a high price to stay out of them
MOST_RECALLED = 20  # of a rate's earlier trials, when a link begins to be tracked
FEWEST_RECALLED = 0.1  # the share of a trial that counts as one
SETTLED = 20  # records after which a link's signal goes into the shared line
LINE_SPEED = 1  # the smoothed reading whose weight a new link takes from that line
# The rows of a link's offsets.
MEANS = 0
VARIANCES = 1


class Margins(NamedTuple):
    """The first four have a row for each link, which `begin` sets up. The last two are shared."""

    filters: Any  # (links, FILTERS) of Filter
    offsets: Floats  # (links, 2, 2 K)
    readings: Records[Readings]
    choices: Records[Choices]
    line: Records[Line]  # (1,)
    ladders: Ladders


def fresh_margins(arms: Arms, links: int) -> Margins:
    return Margins(
        filters=zeroed(Filter, links, FILTERS),
        offsets=np.zeros((links, 2, 2 * len(arms))),
        readings=zeroed(Readings, links),
        choices=zeroed(Choices, links),
        line=zeroed(Line, 1),
        ladders=ladders_of(arms),
    )


@inner
def _ladder_entry(margins: Margins, place: int) -> int:
    """Return which of a link's offsets is that of a place's ladder."""
    return int(len(margins.ladders.feet) + margins.ladders.feet[place])


@inner
def _margin(margins: Margins, link: int, place: int) -> tuple[float, float]:
    """Return the mean and variance of a rate's margin at a signal of 0."""
    offsets = margins.offsets[link]
    ladder = _ladder_entry(margins, place)
    mean = offsets[MEANS, place] + offsets[MEANS, ladder] - margins.ladders.thresholds[place]
    return mean, offsets[VARIANCES, place] + offsets[VARIANCES, ladder]


@kernel
def begin(rates: Rates, margins: Margins, link: int, counts: Floats) -> None:
    """Start a link from the chain prior, and then from its own `(2, K)` trials and totals."""
    ladders = margins.ladders
    level = adopt_prior(rates, ladders, margins.offsets[link, MEANS])
    for entry in range(len(ladders.variances)):
        margins.offsets[link, VARIANCES, entry] = ladders.variances[entry]
    for kalman in margins.filters[link]:
        start_filter(kalman, level)
    add_doubt(rates, margins, link, prior_std(rates, ladders))
    clear_readings(margins.readings[link])
    clear_choices(margins.choices[link])
    for trial in range(MOST_RECALLED):  # one at a time, since a filter takes in much at once only roughly
        for arm in rates.order:
            if counts[0, arm] > trial + FEWEST_RECALLED:
                learn(margins, link, arm, 1.0, min(counts[1, arm] / counts[0, arm], 1.0))
    for kalman in margins.filters[link]:
        kalman.score = 0.0


@inner
def add_doubt(rates: Rates, margins: Margins, link: int, std: float) -> None:
    """Allow for a move of the signal with this standard deviation. Without a trend, rates move one by one."""
    if rates.trended:
        for kalman in margins.filters[link]:
            kalman.covariance[LEVEL, LEVEL] += std**2


@inner
def allow_for_jump(rates: Rates, margins: Margins, link: int) -> None:
    """A change has been detected, so trust less what was learned before it."""
    add_doubt(rates, margins, link, JUMP)
    for kalman in margins.filters[link]:
        revert_ceiling(kalman, CEILING_KEPT)
    for place in range(len(rates.order)):
        margins.offsets[link, MEANS, place] *= OFFSET_KEPT


@vector_call
def drift(margins: Margins, link: int, records: float) -> None:
    """Grow as unsure as this many records make a link."""
    for which in range(FILTERS):
        kalman = margins.filters[link, which]
        drift_filter(kalman, STEPS[which], REVERSIONS[which], margins.readings[link].variance, records)
    variances = margins.offsets[link, VARIANCES]
    for entry in range(len(variances)):
        first = margins.ladders.variances[entry]
        variances[entry] = min(variances[entry] + records * OFFSET_STEP**2 * first, first)


@vector_call
def take_hint(margins: Margins, link: int, reading: float) -> None:
    """Take in a hint. A link's first is read by the shared line, if there is one."""
    readings = margins.readings[link]
    line = margins.line[0]
    if readings.count and reading == readings.latest:
        take_repeat(readings)
        return
    had_scale = readings.variance > 0
    if not readings.count and is_known(line):
        scale_by_line(readings, line, reading)
        for kalman in margins.filters[link]:
            kalman.state[WEIGHTS + LINE_SPEED] = slope_of(line)
            if not margins.choices[link].records:
                kalman.state[LEVEL] = signal_at(line, readings.anchor)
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
    """Remember a choice, and the readings at its time."""
    add_choice(margins.choices[link], margins.ladders.places[arm], margins.readings[link].smoothed)


@inner
def leader_of(margins: Margins, link: int) -> int:
    """Return the filter with the least recent log loss, and the quickest of those that tie."""
    filters = margins.filters[link]
    leader = 0
    for which in range(FILTERS):
        if filters[which].score <= filters[leader].score:
            leader = which
    return leader


@vector_call
def fill_chances(rates: Rates, margins: Margins, link: int, optimism: float) -> None:
    """Fill the row CHANCES of scratch with each place's chance of arriving now. `optimism` is from 0 to 1."""
    which = leader_of(margins, link)
    kalman = margins.filters[link, which]
    lag = usual_lag(margins.choices[link], NO_PLACE)  # so many records have passed since the latest that it knows of
    signal, signal_variance = signal_of(kalman, margins.readings[link].smoothed)
    signal -= kalman.state[FADE] * min(lag / REVERSIONS[which], 1.0)
    signal += optimism * SIGNAL_OPTIMISM * math.sqrt(signal_variance)
    signal_variance += lag * STEPS[which] ** 2
    ceiling = logistic(kalman.state[CEILING])
    most_credit = OFFSET_OPTIMISM if rates.trended else UNRELATED_OPTIMISM
    credit = optimism * most_credit
    for place in range(len(rates.order)):
        margin, margin_variance = _margin(margins, link, place)
        std = math.sqrt(kalman.width**2 + signal_variance + margin_variance)
        above = (signal + margin + credit * math.sqrt(margin_variance)) / std
        rates.scratch[CHANCES, place] = ceiling * logistic(SLOPE * above + THINNING * above**3)


@vector_call
def learn(margins: Margins, link: int, arm: int, trials: float, arrived: float) -> float:
    """Take in that the share `arrived` of so many independent trials got through. Returns what had been foretold."""
    place = margins.ladders.places[arm]
    choices = margins.choices[link]
    readings = choices.readings[answer(choices, place)]
    margin, margin_variance = _margin(margins, link, place)
    offsets = margins.offsets[link]
    leader = leader_of(margins, link)
    foretold = 0.0
    for which in range(FILTERS):
        kalman = margins.filters[link, which]
        chance, step, narrowing = update_filter(kalman, readings, margin, margin_variance, trials, arrived)
        if which == leader:
            foretold = chance
            for entry in (place, _ladder_entry(margins, place)):
                offsets[MEANS, entry] += offsets[VARIANCES, entry] * step
                offsets[VARIANCES, entry] -= offsets[VARIANCES, entry] ** 2 * narrowing
    _catch_up(margins, link)
    _share_reading(margins, link)
    return foretold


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
