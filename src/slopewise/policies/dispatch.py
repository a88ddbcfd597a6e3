"""One compiled entry to every built-in step.

It switches on an integer because Numba cannot cache a loop that takes a kernel as an argument.
"""

import math

from slopewise.model.jit import inner, kernel
from slopewise.model.rng import STRIDE
from slopewise.model.slopes import steepest
from slopewise.policies.auto import auto_step
from slopewise.policies.base import AUTO, CKLUCB_CODE, DEL_CODE, KLUCB_CODE, LIGHT, OSSB_CODE, THOMPSON
from slopewise.policies.cklucb import cklucb_step
from slopewise.policies.directed import del_step
from slopewise.policies.imed import imed_step
from slopewise.policies.klucb import klucb_step
from slopewise.policies.light import Rates, light_step
from slopewise.policies.ossb import ossb_step
from slopewise.policies.state import (
    PROMISING,
    SLOPE_SLOT,
    UNTRIED,
    Decision,
    Setup,
    State,
    Tally,
    least_pulled,
    summarise,
    variance_now,
)
from slopewise.policies.thompson import thompson_step


@kernel
def step(setup: Setup, state: State) -> Decision:
    structure, options, tally = setup.structure, setup.options, state.tally
    rounds = summarise(tally)
    variance = variance_now(setup, tally)
    if math.isnan(variance):
        return _arm_to_repeat(tally), 1, UNTRIED
    online = len(setup.distances) > 0
    if online:
        state.memory[SLOPE_SLOT] = _follow_own_slope(setup, tally)
    if setup.policy == AUTO:
        return auto_step(setup, state, variance, rounds)
    if setup.policy == THOMPSON:
        return thompson_step(structure, tally, variance)
    if setup.policy == DEL_CODE:
        return del_step(structure, options, tally, state.program, variance, rounds, not online)
    if setup.policy == KLUCB_CODE:
        return klucb_step(structure, options, tally, variance, rounds)
    if setup.policy == OSSB_CODE:
        return ossb_step(structure, options, state, variance, rounds)
    if setup.policy == CKLUCB_CODE:
        return cklucb_step(structure, options, tally, variance, rounds)
    if setup.policy == LIGHT:
        tally.rng[0] += STRIDE
        rates = Rates(structure.sign, structure.gains, setup.order, setup.chain, state.posterior.seen)
        arm, hold = light_step(rates, tally.trials, tally.totals, tally.pulls, tally.allowed, tally.rng[0])
        return arm, hold, PROMISING
    return imed_step(structure, tally, variance)


@inner
def _arm_to_repeat(tally: Tally) -> int:
    """An unknown variance shows only in repeated pulls of one arm."""
    for arm in range(len(tally.pulls)):
        if tally.allowed[arm] and 0 < tally.pulls[arm] < 3:
            return arm
    return least_pulled(tally)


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
