"""Kernels for a lone link in a Bandit. Its counts and its calm policy are its episode's, and its number is 0."""

from slopewise.compiled.jit import kernel
from slopewise.compiled.records import Records
from slopewise.compiled.types import Bools, Floats
from slopewise.links.light import Rates
from slopewise.links.margins import note_choice
from slopewise.links.picking import best_rate
from slopewise.links.probing import moving_rate, moving_wait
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
def moving_choice(rates: Rates, tracks: Tracks, counts: Floats, allowed: Bools) -> int:
    """Return the margins' rate or, now and then, a probe. Returns −1 if the calm policy is to choose."""
    if not is_moving(rates, tracks, 0):
        return -1
    forecast(rates, tracks, 0, counts, 1.0)
    arm = best_rate(rates, allowed, 0.0)
    state = tracks.state[0]
    state.unprobed += 1
    is_due = state.unprobed >= moving_wait(rates, tracks, 0, counts, arm, allowed)
    if is_due:
        state.unprobed = 0.0
    return moving_rate(rates, tracks, 0, counts, arm, allowed, is_due)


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
