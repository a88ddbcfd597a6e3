"""Following one radio link: its clock, how far its losses come together, and which memory foretells it best.

A link keeps counts at several speeds of forgetting. Each of those, and two blends of the shared counts for its
reading with its latest ones, is a *forecaster*, scored by its recent log loss. The best one's counts choose the rate.
A link of single packets on a calm channel needs none of this, and is not tracked.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.compiled.jit import inner, vector_call
from slopewise.compiled.types import Bools, Floats
from slopewise.links.changes import MOST_AGEING
from slopewise.links.hints import HEARD, OWN, PLACE, Hints, bin_at, is_usable, judge, teach
from slopewise.links.ladder import TOTALS, TRIALS, add_layer, ladder_choice, leading_place, load_layer
from slopewise.links.light import Rates

MEMORIES = (160.0, 37.0, 15.0, 5.7)  # records of one packet: shorter follows a fade sooner, and probes more
AGEING = 0.4  # a record of n packets ages the counts as n to this power do
HINT_WEIGHTS = (2.0, 42.0)  # trials that the shared counts weigh against a link's latest ones, in each blend
SCALES = len(MEMORIES)
FORECASTERS = len(MEMORIES) + len(HINT_WEIGHTS)
# More weight is steadier and slower.
GUESS_WEIGHT = 0.57  # trials that a guess weighs
LAYER_WEIGHT = 2.7  # trials that a longer memory weighs
# More optimism probes more.
SLOW_OPTIMISM = 0.12  # nats, with the longest memory
QUICK_OPTIMISM = 0.23  # nats, with the shortest
HINT_OPTIMISM = 0.038  # nats, with a blend
LOSS_MEMORY = 52.0  # records that a score looks back
SURPRISE = 0.01  # the least chance that a forecast gives
HANDICAP = 0.48  # nats against each shorter memory
HINT_HANDICAP = -0.9  # nats against a blend
HINT_MARGIN = 0.3  # nats within which a blend has to keep up, more often than not, to take over from the steady policy
OUTDATED = 18.0  # nats behind at which a memory takes over a shorter one's counts
PROBATION = 16.0  # nats behind that it is then set to
# Burstiness is the correlation of losses within a record.
BURST_MEMORY = 31.0  # records that its estimate looks back
FIRST_BURSTINESS = 0.86  # the estimate before any record
FIRST_WEIGHT = 0.2  # the weight of that first estimate
# A link that meets both of these has no cliff.
INDEPENDENT = 0.1  # its burstiness is under this
GRADUAL = 0.04  # the variance within its records is over this
RESTLESS = 4.0  # more recent changes than this mean fading
CALMING = 1000.0  # packets over which the count of recent changes falls by a factor e
TRACKED = 1000.0  # records for which a reason to track holds
GUARD_EVERY = 600  # records between tries of a rate that the trend rules out: fewer mend a wrong trend sooner
# These three are in gaps between calls.
USUAL_GAPS = 8.0  # the pause after which a link counts as idle
IDLE_MEMORY = 1000.0  # the idling over which its counts fall by a factor e
GAP_MEMORY = 200.0  # how far the usual gap looks back
# The columns of a link's state, after those of its hints.
LOSSES = OWN
WITHIN = LOSSES + FORECASTERS  # a fading sum of the packets' variance within their record
WHOLE = WITHIN + 1  # the same, of their variance about the forecast
AGGREGATES = WITHIN + 2  # a fading count of the records of several packets
HINT_LEAD = WITHIN + 3  # the recent share of records at which a blend has kept up
UNREST = WITHIN + 4  # a fading count of changes
FADING = WITHIN + 5  # records for which the channel still counts as fading
RECORDS = WITHIN + 6  # the number taken in while tracked
CLOCK = WITHIN + 7  # the time of the latest call, in seconds
GAP = WITHIN + 8  # the usual time between calls
GAPS = WITHIN + 9  # the calls that this rests on, up to GAP_MEMORY
COLUMNS = WITHIN + 10  # the number of columns


class Tracks(NamedTuple):
    """One row per link."""

    left: Floats  # records for which it is still tracked
    recent: NDArray[np.float32]  # (links, SCALES, 2, K)
    state: Floats  # (links, COLUMNS)


def fresh_tracks(links: int, arms: int) -> Tracks:
    tracks = Tracks(np.zeros(links), np.zeros((links, SCALES, 2, arms), np.float32), np.zeros((links, COLUMNS)))
    tracks.state[:, PLACE] = -1
    return tracks


@inner
def idle_for(tracks: Tracks, link: int, now: float, recording: bool) -> float:
    """Set a link's clock, and return by how many of its usual gaps it has been idle for longer than it usually is.

    A record may be late, so only a choice can turn the clock back.
    """
    if math.isnan(now):
        return 0.0
    state = tracks.state[link]
    gap = now - state[CLOCK] if state[GAPS] else 0.0
    idle = gap / state[GAP] - USUAL_GAPS if state[GAPS] > USUAL_GAPS else 0.0
    if gap > 0:
        clipped = min(gap, 100 * state[GAP]) if state[GAPS] > 1 else gap
        state[GAP] += (clipped - state[GAP]) / state[GAPS]
    if gap > 0 or not state[GAPS]:
        state[GAPS] = min(state[GAPS] + 1, GAP_MEMORY)
    if gap >= 0 or not recording:
        state[CLOCK] = now
    return float(idle)


@inner
def tick(tracks: Tracks, link: int, counts: Floats, now: float, recording: bool) -> bool:
    """Age a link's `counts`, and its recent ones, if it has been idle."""
    idle = idle_for(tracks, link, now, recording)
    if idle > 0:
        _fade(counts, math.exp(-min(idle / IDLE_MEMORY, 30.0)))
        for scale in range(SCALES):
            _fade(tracks.recent[link, scale], math.exp(-idle / MEMORIES[scale]))
    return bool(idle > 0)


@inner
def _fade(counts: Floats | NDArray[np.float32], kept: float) -> None:
    for row in range(counts.shape[0]):
        for arm in range(counts.shape[1]):
            counts[row, arm] = counts[row, arm] * kept if counts[row, arm] > 1e-20 or len(counts) > 2 else 0.0


@inner
def track(rates: Rates, tracks: Tracks, link: int, counts: Floats) -> None:
    """Track a link for the next TRACKED records.

    A link that was not tracked starts from its `counts`, and from what others learned.
    """
    if tracks.left[link] <= 0:
        usual = 0.0
        for place in range(len(rates.order)):
            arm = rates.order[place]
            usual = rates.chains[0, 0, place] + rates.chains[0, 1, place] * usual
            for scale in range(SCALES):
                kept = 1 / (1 + counts[0, arm] / MEMORIES[scale])
                lent = rates.learned * (scale == 0)
                tracks.recent[link, scale, 0, arm] = kept * counts[0, arm] + lent
                delivery = math.sin(min(max(usual, 0.0), math.pi / 2)) ** 2
                tracks.recent[link, scale, 1, arm] = kept * counts[1, arm] + lent * delivery
    tracks.left[link] = TRACKED


@inner
def note_change(rates: Rates, tracks: Tracks, link: int, counts: Floats) -> None:
    """An episode with these `counts` has ended. Many short ones mean a channel that is never still."""
    state = tracks.state[link]
    trials = 0.0
    for arm in range(counts.shape[1]):
        trials += counts[0, arm]
    state[UNREST] = state[UNREST] * math.exp(-trials / CALMING) + 1
    if state[UNREST] > RESTLESS and rates.trended:
        state[FADING] = TRACKED
        track(rates, tracks, link, counts)


@inner
def burstiness(state: Floats) -> float:
    return float(max(1 - (state[WITHIN] + FIRST_WEIGHT * (1 - FIRST_BURSTINESS)) / (state[WHOLE] + FIRST_WEIGHT), 0.0))


@vector_call
def observe(rates: Rates, tracks: Tracks, link: int, hints: Hints, arm: int, sent: float, won: float) -> float:
    """Take in a tracked link's record, and return how many independent trials it is worth."""
    state = tracks.state[link]
    recent = tracks.recent[link]
    rate = won / sent
    tracks.left[link] -= 1
    state[FADING] -= 1
    state[RECORDS] += 1
    state[AGGREGATES] = state[AGGREGATES] * (1 - 1 / BURST_MEMORY) + (sent > 1)
    if sent > 1:  # what packets vary by within their record, and about the forecast
        error = rate - (recent[1, 1, arm] + 0.5) / (recent[1, 0, arm] + 1)
        state[WITHIN] = state[WITHIN] * (1 - 1 / BURST_MEMORY) + rate * (1 - rate) * sent / (sent - 1)
        state[WHOLE] = state[WHOLE] * (1 - 1 / BURST_MEMORY) + rate * (1 - rate) + error**2
    worth = sent / (1 + (sent - 1) * burstiness(state))
    best = _score(state, recent, hints, arm, rate)
    ageing = min(sent, MOST_AGEING) ** AGEING
    for scale in range(SCALES):
        _fade(recent[scale], math.exp(-ageing / MEMORIES[scale]))
        recent[scale, 0, arm] += worth
        recent[scale, 1, arm] += worth * rate
    for scale in range(best):
        if state[LOSSES + scale] > state[LOSSES + best] + OUTDATED:
            state[LOSSES + scale] = state[LOSSES + best] + PROBATION
            for other in range(recent.shape[2]):
                recent[scale, 0, other] = recent[best, 0, other]
                recent[scale, 1, other] = recent[best, 1, other]
    if state[PLACE] >= 0:
        judge(hints, state, rates.gains, rates.gains[arm] * rate, state[RECORDS])
        teach(hints, state, arm, worth, rate)
    state[PLACE] = -1.0
    state[HEARD] = max(state[HEARD], won)
    return float(sent if _is_gradual(state) else worth)


@inner
def _score(state: Floats, recent: NDArray[np.float32], hints: Hints, arm: int, rate: float) -> int:
    """Add each forecaster's loss, and return the best memory."""
    forecast = 0.5
    slowest = 0.5
    best = 0
    least = math.inf
    loss = 0.0
    for which in range(FORECASTERS):
        scale = min(which, SCALES - 1)
        guess = forecast
        weight = LAYER_WEIGHT if which else GUESS_WEIGHT
        if which >= SCALES:
            if state[PLACE] < 0:  # without a reading, a blend neither gains nor loses
                state[LOSSES + which] = state[LOSSES + which] * (1 - 1 / LOSS_MEMORY) + loss + 1 / LOSS_MEMORY
                continue
            shared = hints.counts[bin_at(state[PLACE])]
            weight = HINT_WEIGHTS[which - SCALES]
            guess = (shared[1, arm] + GUESS_WEIGHT * slowest) / (shared[0, arm] + GUESS_WEIGHT)
        forecast = (recent[scale, 1, arm] + weight * guess) / (recent[scale, 0, arm] + weight)
        chance = SURPRISE + (1 - 2 * SURPRISE) * min(forecast, 1.0)
        if which == 0:
            slowest = forecast
        own = -rate * math.log(chance) - (1 - rate) * math.log(1 - chance)
        state[LOSSES + which] = state[LOSSES + which] * (1 - 1 / LOSS_MEMORY) + own
        if which < SCALES and state[LOSSES + which] < least:
            best = which
            least = state[LOSSES + which]
            loss = own
    ahead = min(state[LOSSES + SCALES], state[LOSSES + SCALES + 1]) < least + HINT_MARGIN
    state[HINT_LEAD] += (ahead - state[HINT_LEAD]) / (4 * LOSS_MEMORY)
    return best


@inner
def _is_gradual(state: Floats) -> bool:
    """Whether a record's packets fail one by one, and often: there is then no cliff, and each is worth a trial."""
    return bool(burstiness(state) < INDEPENDENT and state[WITHIN] > GRADUAL * state[AGGREGATES])


@inner
def climbs(rates: Rates, tracks: Tracks, link: int, hints: Hints) -> bool:
    """Whether the ladder is to choose for this link, in place of the steady policy."""
    if tracks.left[link] <= 0 or rates.sign < 0:
        return False
    state = tracks.state[link]
    cliff = rates.trended and state[AGGREGATES] > 0.5 and not _is_gradual(state)
    return bool(cliff or state[FADING] > 0 or (is_usable(hints, state) and state[HINT_LEAD] > 0.5))


@vector_call
def load_forecast(rates: Rates, tracks: Tracks, link: int, hints: Hints) -> float:
    """Fill scratch from the best forecaster, and return the optimism that goes with it."""
    state = tracks.state[link]
    recent = tracks.recent[link]
    best = 0
    least = math.inf
    for which in range(FORECASTERS if is_usable(hints, state) else SCALES):
        score = state[LOSSES + which] + (HANDICAP * which if which < SCALES else HINT_HANDICAP - 0.01 * which)
        if score < least:
            best = which
            least = score
    for scale in range(best + 1 if best < SCALES else 1):
        load_layer(rates, recent[scale])
        add_layer(rates, LAYER_WEIGHT if scale else GUESS_WEIGHT, scale == 0)
    if best < SCALES:
        return SLOW_OPTIMISM + (QUICK_OPTIMISM - SLOW_OPTIMISM) * best / (SCALES - 1)
    shared = hints.counts[bin_at(state[PLACE])]
    weight = HINT_WEIGHTS[best - SCALES]
    load_layer(rates, shared)
    add_layer(rates, GUESS_WEIGHT, False)
    load_layer(rates, recent[SCALES - 1])
    add_layer(rates, weight, False)
    for place in range(len(rates.order)):
        arm = rates.order[place]
        rates.scratch[TRIALS, place] += shared[0, arm] * weight / (shared[0, arm] + weight)
        rates.scratch[TOTALS, place] += shared[1, arm] * weight / (shared[0, arm] + weight)
    return HINT_OPTIMISM


@vector_call
def climb(rates: Rates, tracks: Tracks, link: int, hints: Hints, allowed: Bools) -> int:
    """The ladder's choice or, now and then, the least tried of the rates that could pay more."""
    chosen = ladder_choice(rates, allowed, load_forecast(rates, tracks, link, hints))
    if (tracks.state[link, RECORDS] + 1) % GUARD_EVERY == 0:
        trials = tracks.recent[link, 0, 0]
        top = leading_place(rates, allowed)[1]
        for arm in range(len(trials)):
            if allowed[arm] and rates.gains[arm] > top and trials[arm] < trials[chosen]:
                chosen = arm
    return chosen
