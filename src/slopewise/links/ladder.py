"""Choosing a rate where delivery falls off a cliff, and the cliff moves.

Each group of rates is a ladder. A rate's estimate starts from the rung below it and from what faster rungs have shown,
and each layer of counts, from the longest memory to the shortest, is shrunk toward the layer before. A link sends at
its best rate, or tries the lowest rung of a ladder that might beat it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from slopewise.compiled.jit import inner
from slopewise.compiled.types import Bools, Ints
from slopewise.links.light import Rates

# The rows of scratch, by place in the chain.
ESTIMATES = 0
FLOORS = 1
TRIALS = 2
TOTALS = 3
RUNG = 0.87  # an untried rate's delivery, as a share of the one below: more climbs sooner, and falls off more often
SKEW = 0.026  # the bound of a rate that has only failed, per nat and trial: more returns to it sooner


@inner
def add_layer(rates: Rates, weight: float, first: bool) -> None:
    """Bring ESTIMATES up to date with TRIALS and TOTALS. The earlier estimate counts as `weight` trials."""
    scratch = rates.scratch
    floor = 0.0
    for place in range(len(rates.order) - 1, -1, -1):
        scratch[FLOORS, place] = floor
        floor = 0.0 if rates.starts[place] else max(floor, scratch[TOTALS, place] / (scratch[TRIALS, place] + 1))
    for place in range(len(rates.order)):
        below = 1.0 if rates.starts[place] else scratch[ESTIMATES, place - 1]
        guess = max(RUNG * below if first else min(scratch[ESTIMATES, place], below), scratch[FLOORS, place])
        scratch[ESTIMATES, place] = (scratch[TOTALS, place] + weight * guess) / (scratch[TRIALS, place] + weight)


@inner
def load_layer(rates: Rates, counts: NDArray[np.floating]) -> None:
    """From counts whose first two rows are trials and totals, by arm."""
    for place in range(len(rates.order)):
        rates.scratch[TRIALS, place] = counts[0, rates.order[place]]
        rates.scratch[TOTALS, place] = counts[1, rates.order[place]]


@inner
def leading_place(rates: Rates, allowed: Bools) -> tuple[int, float]:
    """The allowed place of best estimated value, and that value."""
    leader = -1
    top = -math.inf
    for place in range(len(rates.order)):
        value = rates.gains[rates.order[place]] * rates.scratch[ESTIMATES, place]
        if allowed[rates.order[place]] and value > top:
            leader = place
            top = value
    return leader, top


@inner
def ladder_choice(rates: Rates, allowed: Bools, optimism: float) -> int:
    """The arm, with upper bounds from TRIALS and TOTALS that are `optimism` nats wide."""
    scratch = rates.scratch
    (leader, top) = leading_place(rates, allowed)
    chosen = leader
    best = -math.inf
    ceiling = 1.0
    found = False
    for place in range(len(rates.order)):
        if rates.starts[place]:
            ceiling = 1.0
            found = False
        arm = rates.order[place]
        trials = scratch[TRIALS, place] + 1e-9
        mean = min(scratch[TOTALS, place] / trials, 1.0)
        room = optimism / trials
        upper = min(mean + math.sqrt(2 * room * mean * (1 - mean)) + SKEW * room / (1 + SKEW * room) * (1 - mean), 1.0)
        ceiling = upper if place == leader else max(min(upper, ceiling), scratch[TOTALS, place] / (trials + 1))
        value = rates.gains[arm] * max(ceiling, scratch[ESTIMATES, place])
        if allowed[arm] and value > best and (place == leader or (value > top and not found)):
            chosen = place
            best = value
            found = found or place != leader
    return int(rates.order[chosen])


@inner
def fill_chain(rates: Rates, allowed: Bools, chain: Ints, price: float) -> None:
    """After `chain[0]`, the rates to retry at: each the best of those that pay less, and last the surest.

    A loss costs `price`, in units of payoff.
    """
    estimates = rates.scratch[ESTIMATES]
    for slot in range(1, len(chain)):
        chain[slot] = chain[slot - 1]
        best = -math.inf
        for place in range(len(rates.order)):
            arm = rates.order[place]
            fresh = True
            for earlier in range(slot):
                fresh &= chain[earlier] != arm and (rates.gains[arm] < rates.gains[chain[earlier]] or not rates.trended)
            value = (rates.gains[arm] + price) * estimates[place]
            if 1 < slot == len(chain) - 1:
                value = rates.sign * estimates[place] + rates.starts[place] * rates.trended
            if allowed[arm] and fresh and value > best:
                chain[slot] = arm
                best = value
