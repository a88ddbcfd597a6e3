"""Following one link: its clock, how far its losses come together, and which of the two models is to choose for it.

Every link keeps counts, which are all that the light policy needs. A *tracked* link keeps margins too, and both are
scored on how well they foretell its records. It is *moving* while margins choose for it; any other link is *calm*.

A link is tracked for a while after each of these:

- a hint (`hear`);
- an aggregate (`take_record`);
- many changes in a short time (`note_change`);
- in a Fleet, a change with late feedback, or more losses than its limit allows (`recording`).

Counts are known to cope badly with all but the first, so those *favour* margins: they choose at once, and need not
first foretell better. So does a hint, once hints have served other links.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from slopewise.compiled.jit import inner, vector_call
from slopewise.compiled.records import Records, zeroed
from slopewise.compiled.types import Floats
from slopewise.links.counts import TOTALS, TRIALS, fade
from slopewise.links.filters import FIRST_LEVEL, scored
from slopewise.links.hints import is_telling
from slopewise.links.light import CHANCES, Rates
from slopewise.links.margins import (
    Margins,
    add_doubt,
    allow_for_jump,
    begin,
    drift,
    fill_chances,
    fresh_margins,
    learn,
    take_hint,
)
from slopewise.model.arms import Arms

TRACKED = 1000.0  # records for which a reason to track holds
RESTLESS = 4.0  # more recent changes than this mean fading
CALMING = 1000.0  # packets over which the count of recent changes falls by a factor e
# Nats by which margins foretell better than counts.
PROVEN = 3.9  # from here, they choose for any link, and it stays tracked
REFUTED = 0.96  # this far behind, they are overruled
GUESS_WEIGHT = 4.7  # trials that the margins' forecast weighs in that of the counts, for a rate that has few
UPSET = 0.42  # the share by which a record has to beat the margins' forecast for its rate to be tried again
# Burstiness is the correlation of losses within a record.
BURST_MEMORY = 31.0  # records that its estimate looks back
FIRST_BURSTINESS = 0.85  # the estimate before any record
BURST_PRIOR = 0.2  # the weight of that first estimate
# A link that meets both of these has no cliff.
INDEPENDENT = 0.1  # its burstiness is under this
GRADUAL = 0.04  # the variance within its records is over this
# These three are in gaps between calls.
USUAL_GAPS = 8.0  # the pause after which a link counts as idle
IDLE_MEMORY = 1000.0  # the idling over which its counts fall by a factor e
GAP_MEMORY = 200.0  # how far the usual gap looks back


class Track:
    """What is known of one link, beside its two models."""

    clock: float  # the time of the latest call, in seconds
    gap: float  # the usual time between calls
    gaps: float  # the calls that this rests on, up to GAP_MEMORY
    within: float  # a fading sum of the packets' variance within their record
    whole: float  # the same, of their variance about the forecast
    aggregates: float  # a fading count of the records of several packets
    unrest: float  # a fading count of changes
    favoured: float  # records for which margins choose without having foretold better than counts
    margins_score: float  # recent log losses
    counts_score: float
    upset: float  # the rate that last got through against the odds
    is_upset_new: float  # 1 until margins next choose, and else 0
    chosen: float  # the rate that margins last chose
    switching: float  # the recent share of their choices that differed from the one before
    probes: float  # the number made
    round_place: float  # the place in the chain that the round of probes has reached
    is_link: float  # in a Bandit, 1 once its arms have behaved as a radio's rates do; see `lone`


class Tracks(NamedTuple):
    """One row per link."""

    left: Floats  # records for which it is still tracked
    unprobed: Floats  # records since its last probe
    state: Records[Track]
    margins: Margins
    detect: bool  # whether the channel may change in ways that no hint shows


def fresh_tracks(arms: Arms, links: int, detect: bool) -> Tracks:
    return Tracks(
        left=np.zeros(links),
        unprobed=np.zeros(links),
        state=zeroed(Track, links),
        margins=fresh_margins(arms, links),
        detect=detect,
    )


def has_hints(tracks: Tracks) -> bool:
    """Return whether any tracked link has had a hint."""
    readings: Any = tracks.margins.readings
    return bool(readings["count"][tracks.left > 0].any())


@inner
def idle_for(state: Track, now: float, recording: bool) -> float:
    """Set a link's clock, and return by how many of its usual gaps it has been idle for longer than it usually is.

    A record may be late, so only a choice can turn the clock back.
    """
    if math.isnan(now):
        return 0.0
    gap = 0.0
    idle = 0.0
    if state.gaps:
        gap = now - state.clock
    if state.gaps > USUAL_GAPS:
        idle = gap / state.gap - USUAL_GAPS
    if gap > 0:
        if state.gaps > 1:
            gap = min(gap, 100 * state.gap)
        state.gap += (gap - state.gap) / state.gaps
    if gap > 0 or not state.gaps:
        state.gaps = min(state.gaps + 1, GAP_MEMORY)
    if gap >= 0 or not recording:
        state.clock = now
    return idle


@inner
def age(counts: Floats, idle: float) -> float:
    """Fade `(rows, K)` counts by so many idle gaps, and return the share that is kept."""
    kept = math.exp(-min(idle / IDLE_MEMORY, 30.0))
    fade(counts, kept)
    return kept


@inner
def tick(rates: Rates, tracks: Tracks, link: int, counts: Floats, now: float, recording: bool) -> bool:
    """Return whether a link has been idle. If so, age its `counts` and its margins. The time may be NaN."""
    idle = idle_for(tracks.state[link], now, recording)
    if idle <= 0:
        return False
    kept = age(counts, idle)
    if tracks.left[link] > 0:
        drift(tracks.margins, link, idle)
        add_doubt(rates, tracks.margins, link, FIRST_LEVEL * (1 - kept))
    return True


@inner
def _track(rates: Rates, tracks: Tracks, link: int, counts: Floats) -> None:
    """Track a link for the next TRACKED records. If it was not tracked, its margins begin from its `counts`."""
    if tracks.left[link] <= 0:
        begin(rates, tracks.margins, link, counts)
        tracks.state[link].margins_score = 0.0
        tracks.state[link].counts_score = 0.0
    tracks.left[link] = TRACKED


@inner
def favour_margins(rates: Rates, tracks: Tracks, link: int, counts: Floats) -> None:
    """Track a link for a reason that counts are known to cope badly with, so that margins need not prove themselves."""
    _track(rates, tracks, link, counts)
    tracks.state[link].favoured = TRACKED


@inner
def hear(rates: Rates, tracks: Tracks, link: int, counts: Floats, hint: float) -> None:
    """Take in a hint, unless it is NaN."""
    if math.isnan(hint):
        return
    if tracks.left[link] <= 0 and is_telling(tracks.margins.line[0]):  # hints have proved themselves to other links
        favour_margins(rates, tracks, link, counts)
    _track(rates, tracks, link, counts)
    take_hint(tracks.margins, link, hint)


@inner
def note_change(rates: Rates, tracks: Tracks, link: int, counts: Floats) -> None:
    """An episode with these `counts` has ended. Many short ones mean a channel that is never still."""
    state = tracks.state[link]
    trials = 0.0
    for arm in range(counts.shape[1]):
        trials += counts[TRIALS, arm]
    state.unrest = state.unrest * math.exp(-trials / CALMING) + 1
    if state.unrest > RESTLESS and rates.trended:
        favour_margins(rates, tracks, link, counts)
    if tracks.left[link] > 0:
        allow_for_jump(rates, tracks.margins, link)
        state.counts_score = max(state.counts_score, state.margins_score)  # the counts that led are gone


@inner
def _burstiness(state: Track) -> float:
    independent = (state.within + BURST_PRIOR * (1 - FIRST_BURSTINESS)) / (state.whole + BURST_PRIOR)
    return max(1 - independent, 0.0)


@inner
def _is_gradual(state: Track) -> bool:
    """Whether a record's packets fail one by one, and often: there is then no cliff, and each is worth a trial."""
    return _burstiness(state) < INDEPENDENT and state.within > GRADUAL * state.aggregates


@inner
def _corrected(chance: float, counts: Floats, arm: int) -> float:
    """Return a rate's delivery by its own counts, to which the margins' `chance` adds a few trials."""
    return float(min((counts[TOTALS, arm] + GUESS_WEIGHT * chance) / (counts[TRIALS, arm] + GUESS_WEIGHT), 1.0))


@inner
def _lead(state: Track) -> float:
    """Return the nats by which margins have lately foretold better than counts."""
    return state.counts_score - state.margins_score


@inner
def take_record(rates: Rates, tracks: Tracks, link: int, counts: Floats, arm: int, sent: float, won: float) -> float:
    """Take in a record, if a link is tracked or now has to be, and return how many independent trials it is worth."""
    if sent > 1 and tracks.detect:
        favour_margins(rates, tracks, link, counts)
    if tracks.left[link] > 0:
        return _observe(rates, tracks, link, counts, arm, sent, won)
    return sent


@vector_call
def _observe(rates: Rates, tracks: Tracks, link: int, counts: Floats, arm: int, sent: float, won: float) -> float:
    """Take a tracked link's record into its margins, and return how many independent trials it is worth."""
    state = tracks.state[link]
    arrived = won / sent
    worth = sent / (1 + (sent - 1) * _burstiness(state))
    if tracks.detect:
        drift(tracks.margins, link, 1.0)
    by_margins = learn(tracks.margins, link, arm, worth, arrived)
    by_counts = _corrected(by_margins, counts, arm)
    state.margins_score = scored(state.margins_score, by_margins, arrived)
    state.counts_score = scored(state.counts_score, by_counts, arrived)

    if arrived - by_margins > UPSET:
        state.upset = arm
        state.is_upset_new = 1.0

    kept = 1 - 1 / BURST_MEMORY
    state.aggregates *= kept
    if sent > 1:
        state.aggregates += 1
        state.within = state.within * kept + arrived * (1 - arrived) * sent / (sent - 1)
        state.whole = state.whole * kept + arrived * (1 - arrived) + (arrived - by_counts) ** 2

    tracks.left[link] -= 1
    state.favoured = max(state.favoured - 1, 0.0)
    if _lead(state) > PROVEN:
        tracks.left[link] = TRACKED
    if _is_gradual(state):
        return sent
    return worth


@inner
def is_moving(rates: Rates, tracks: Tracks, link: int) -> bool:
    """Whether margins are to choose for this link, in place of the light policy.

    Where a moving cliff is likely, they do at once. Elsewhere, as when the link only has hints, they first have to
    foretell clearly better than counts.
    """
    if tracks.left[link] <= 0 or rates.sign < 0:
        return False
    state = tracks.state[link]
    has_cliff = rates.trended and tracks.detect and state.favoured > 0 and not _is_gradual(state)
    return has_cliff or _lead(state) > PROVEN


@vector_call
def forecast(rates: Rates, tracks: Tracks, link: int, counts: Floats, optimism: float) -> None:
    """Fill the row CHANCES of scratch for a moving link. Its counts overrule margins while they foretell better."""
    fill_chances(rates, tracks.margins, link, optimism)
    if _lead(tracks.state[link]) < -REFUTED:
        chances = rates.scratch[CHANCES]
        for place in range(len(rates.order)):
            chances[place] = _corrected(chances[place], counts, rates.order[place])
