"""Picking rates by their chances of delivery, which a model has put in the row CHANCES of scratch."""

import math

from slopewise.compiled.jit import inner
from slopewise.compiled.types import Bools, Ints
from slopewise.links.light import CHANCES, Rates


@inner
def best_rate(rates: Rates, allowed: Bools, price: float) -> int:
    """Return the allowed rate with the most throughput, less `price` for each loss."""
    chosen = -1
    best = -math.inf
    for place in range(len(rates.order)):
        arm = rates.order[place]
        value = (rates.gains[arm] + price) * rates.scratch[CHANCES, place]
        if allowed[arm] and value > best:
            chosen = arm
            best = value
    return chosen


@inner
def safest_rate(rates: Rates, allowed: Bools) -> int:
    """Return the allowed rate that is earliest in its trend and, among several such, the likeliest to arrive."""
    safest = -1
    best = -math.inf
    rung = 0
    for place in range(len(rates.order)):
        arm = rates.order[place]
        if rates.starts[place]:
            rung = 0
        else:
            rung += 1
        safety = rates.sign * rates.scratch[CHANCES, place] - rung
        if allowed[arm] and safety > best:
            safest = arm
            best = safety
    return safest


@inner
def _may_follow(rates: Rates, chain: Ints, slot: int, arm: int) -> bool:
    """Whether a rate is not yet in the chain and, given a trend, pays less than all that are."""
    for earlier in range(slot):
        if chain[earlier] == arm or (rates.trended and rates.gains[arm] >= rates.gains[chain[earlier]]):
            return False
    return True


@inner
def fill_chain(rates: Rates, allowed: Bools, chain: Ints, price: float) -> None:
    """Fill in the rates to retry at after `chain[0]`: each the best of those that pay less, and last the surest.

    A loss costs `price`, in units of payoff.
    """
    chances = rates.scratch[CHANCES]
    for slot in range(1, len(chain)):
        is_last_resort = 1 < slot == len(chain) - 1
        chain[slot] = chain[slot - 1]
        best = -math.inf
        for place in range(len(rates.order)):
            arm = rates.order[place]
            if is_last_resort:
                value = rates.sign * chances[place]
                if rates.trended and rates.starts[place]:
                    value += 1
            else:
                value = (rates.gains[arm] + price) * chances[place]
            if allowed[arm] and value > best and _may_follow(rates, chain, slot, arm):
                chain[slot] = arm
                best = value
