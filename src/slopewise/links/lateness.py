"""Matching a late outcome with the readings at which its rate was chosen, though a record does not name its choice."""

from typing import Annotated

from slopewise.compiled.jit import inner
from slopewise.compiled.types import Floats
from slopewise.links.hints import SPEEDS

LAGS = 32  # the choices that feedback may be late by
LAG_MEMORY = 100.0  # the records that show how late it is
NO_PLACE = -1


class Choices:
    """A ring of one link's latest choices."""

    count: float  # the number made
    records: float  # the number answered
    places: Annotated[Floats, LAGS]  # each one's place in the chain
    readings: Annotated[Floats, LAGS, SPEEDS]  # the smoothed readings at its time
    lateness: Annotated[Floats, LAGS]  # how often a record has been for the rate that was chosen so long before


@inner
def clear_choices(choices: Choices) -> None:
    choices.count = 0.0
    choices.records = 0.0
    choices.places[:] = NO_PLACE
    choices.readings[:] = 0.0
    choices.lateness[:] = 0.0


@inner
def add_choice(choices: Choices, place: int, readings: Floats) -> None:
    choices.count += 1
    slot = _slot(choices, 0)
    choices.places[slot] = place
    for speed in range(SPEEDS):
        choices.readings[slot, speed] = readings[speed]


@inner
def _slot(choices: Choices, lag: int) -> int:
    """Return where the ring holds the choice that was made `lag` before the latest."""
    return (int(choices.count) - lag) % LAGS


@inner
def usual_lag(choices: Choices, place: int) -> int:
    """Return the usual lateness of feedback. Unless `place` is NO_PLACE, lags at which it was chosen come first."""
    usual = 0
    best = -1.0
    for lag in range(LAGS):
        fit = choices.lateness[lag]
        if place != NO_PLACE and choices.places[_slot(choices, lag)] == place:
            fit += 1  # more than any lateness
        if fit > best:
            usual = lag
            best = fit
    return usual


@inner
def answer(choices: Choices, place: int) -> int:
    """Return the slot of the choice that a record for this place most likely answers, and learn its lateness."""
    slot = _slot(choices, usual_lag(choices, place))
    for lag in range(LAGS):
        fits = choices.places[_slot(choices, lag)] == place
        choices.lateness[lag] += (fits - choices.lateness[lag]) / LAG_MEMORY
    choices.records += 1
    return slot
