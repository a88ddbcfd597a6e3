"""What comes before every policy's step, and a compiled entry for each.

Numba cannot cache a function that takes a kernel as an argument, so each policy gets an entry of
its own. That way, too, only the policies in use are ever compiled.
"""

import math
from collections.abc import Callable
from functools import cache

from slopewise.model.jit import inner, kernel_for
from slopewise.model.slopes import steepest
from slopewise.policies.state import (
    SLOPE_SLOT,
    UNTRIED,
    Decision,
    Setup,
    State,
    Step,
    Tally,
    least_pulled,
    summarise,
    variance_now,
)


@cache
def entry_for(step: Step) -> Callable[[Setup, State], Decision]:
    @kernel_for(step)
    def decide(setup: Setup, state: State) -> Decision:
        variance, rounds = prepare(setup, state)
        return warm_up(state.tally) if math.isnan(variance) else step(setup, state, variance, rounds)

    return decide


@inner
def prepare(setup: Setup, state: State) -> tuple[float, float]:
    """The reward's variance, NaN while it is unknown, and the round's number."""
    rounds = summarise(state.tally)
    if len(setup.distances):
        state.memory[SLOPE_SLOT] = _follow_own_slope(setup, state.tally)
        state.planner.known[-1] = math.nan
    return variance_now(setup, state.tally), rounds


@inner
def warm_up(tally: Tally) -> Decision:
    """An unknown variance shows only in repeated pulls of one arm."""
    for arm in range(len(tally.pulls)):
        if tally.allowed[arm] and 0 < tally.pulls[arm] < 3:
            return arm, 1, UNTRIED
    return least_pulled(tally), 1, UNTRIED


@inner
def _follow_own_slope(setup: Setup, tally: Tally) -> float:
    """Set the structure from this episode's steepest empirical slope, and return that."""
    tried, count = tally.scores, 0
    for arm in range(len(tried)):
        tried[arm] = tally.means[arm] if tally.trials[arm] > 0 else math.nan
        count += tally.trials[arm] > 0
    slope = steepest(tried, tried, setup.distances) if count > 1 else math.inf
    slack = setup.structure.slack
    for j in range(len(tried)):
        for i in range(len(tried)):
            slack[j, i] = slope * setup.distances[i, j] if i != j else 0.0
    return slope
