"""Kernels for a lone link in a Bandit. Its counts and its calm policy are its episode's, and its number is 0.

A Bandit that detects changes may as well be a shop's. There a long run without a success is no outage, and probing
every arm that could be better would cost much. So calm probes and the outage rule wait until the Bandit *counts as a
link*: its arms have a trend, and its chosen arm mostly succeeds. Until then only the safest arm is probed, in case the
run began in an outage.
"""

from slopewise.compiled.jit import inner, kernel
from slopewise.compiled.records import Records
from slopewise.compiled.types import Bools, Floats
from slopewise.links.changes import NOTHING_ARRIVED
from slopewise.links.counts import TOTALS, TRIALS, hopeful_delivery
from slopewise.links.light import Rates
from slopewise.links.margins import note_choice
from slopewise.links.picking import best_rate, safest_rate
from slopewise.links.probing import Prober, has_risen, or_calm_probe, or_moving_probe
from slopewise.links.tracking import (
    Track,
    Tracks,
    age,
    forecast,
    hear,
    idle_for,
    is_moving,
    note_change,
    take_record,
    tick,
)

# What the chosen arm needs in one episode, for a Bandit to count as a link.
LINK_SUCCESSES = 20.0
LINK_DELIVERY = 0.5
SAFEST_WAIT = 50.0  # records between probes of the safest arm: fewer leave an outage sooner, and cost a shop more


@kernel
def prepare(rates: Rates, tracks: Tracks, counts: Floats, now: float, hint: float) -> None:
    """Take in the time and a hint before a choice. Either may be NaN."""
    hear(rates, tracks, 0, counts, hint)
    tick(rates, tracks, 0, counts, now, False)


@kernel
def time_call(state: Records[Track], counts: Floats, now: float, recording: bool) -> None:
    """Take in the time, for rewards that have no margins."""
    idle = idle_for(state[0], now, recording)
    if idle > 0:
        age(counts, idle)


@kernel
def moving_choice(rates: Rates, tracks: Tracks, prober: Prober, allowed: Bools) -> int:
    """Return the margins' rate or, now and then, a probe. Returns −1 if the calm policy is to choose."""
    if not is_moving(rates, tracks, 0):
        return -1
    forecast(rates, tracks, 0, prober.counts, 1.0)
    arm = best_rate(rates, allowed, 0.0)
    _notice_link(rates, tracks.state[0], prober.counts, arm)
    return or_moving_probe(rates, tracks, prober, arm, allowed)


@kernel
def calm_choice(rates: Rates, tracks: Tracks, prober: Prober, arm: int, hold: int, allowed: Bools) -> tuple[int, int]:
    """Return the calm policy's `arm` and `hold` or, now and then, a probe."""
    _notice_link(rates, tracks.state[0], prober.counts, arm)
    if tracks.state[0].is_link:
        return or_calm_probe(rates, tracks, prober, arm, hold, allowed)
    if rates.trended and rates.sign > 0:
        return _or_safest(rates, tracks, prober, arm, hold, allowed)
    return arm, hold


@inner
def _or_safest(rates: Rates, tracks: Tracks, prober: Prober, arm: int, hold: int, allowed: Bools) -> tuple[int, int]:
    """Return `arm` and its hold, or else a probe of the safest arm.

    The safest arm is probed every SAFEST_WAIT records while all its trials have failed, and at once if it has risen.
    """
    safest = safest_rate(rates, prober.counts, allowed)
    if safest == arm:
        return arm, hold
    if has_risen(prober, safest):
        return safest, 1
    if prober.counts[TRIALS, safest] == 0 or prober.counts[TOTALS, safest] >= NOTHING_ARRIVED:
        return arm, hold
    if tracks.unprobed[0] < SAFEST_WAIT:
        return arm, min(hold, int(SAFEST_WAIT - tracks.unprobed[0]) + 1)
    tracks.unprobed[0] = 0.0
    return safest, 1


@inner
def _notice_link(rates: Rates, state: Track, counts: Floats, arm: int) -> None:
    """Take the Bandit for a radio link from now on, if it has a trend and its chosen arm has mostly succeeded."""
    if rates.trended and counts[TOTALS, arm] >= LINK_SUCCESSES and hopeful_delivery(counts, arm) > LINK_DELIVERY:
        state.is_link = 1.0


@kernel
def moving_chances(rates: Rates, tracks: Tracks, counts: Floats) -> bool:
    """Return whether margins choose for the link. If so, fill the row CHANCES of scratch with their estimates."""
    if not is_moving(rates, tracks, 0):
        return False
    forecast(rates, tracks, 0, counts, 0.0)
    return True


@kernel
def worth_of(rates: Rates, tracks: Tracks, counts: Floats, arm: int, sent: float, won: float, now: float) -> float:
    """Take in a record and its time, and return how many independent trials it is worth."""
    tick(rates, tracks, 0, counts, now, True)
    if tracks.left[0] > 0:  # a Bandit's policy may choose without these kernels, so a record stands for its choice
        note_choice(tracks.margins, 0, arm)
    return take_record(rates, tracks, 0, counts, arm, sent, won)


@kernel
def count_change(rates: Rates, tracks: Tracks, counts: Floats) -> None:
    note_change(rates, tracks, 0, counts)
