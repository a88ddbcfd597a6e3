"""Picking rates by their chances of delivery, which a model has put in the row CHANCES of scratch."""

import math

from slopewise.compiled.jit import inner
from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.links.counts import TRIALS, hopeful_delivery
from slopewise.links.light import CHANCES, Rates

RUNG_PENALTY = 3.0  # more than any chance can be, even a hopeful one, so that a trend's order comes first


@inner
def _worth(rates: Rates, place: int, price: float) -> float:
    """Return a rate's throughput less `price` for each loss, but for a constant."""
    return float((rates.gains[rates.order[place]] + price) * rates.scratch[CHANCES, place])


@inner
def _safety(rates: Rates, place: int, chance: float) -> float:
    """Return a score that puts the earlier rates of a trend first and, among equals, the likelier to arrive."""
    rung = 0
    while not rates.starts[place - rung]:
        rung += 1
    return rates.sign * chance - RUNG_PENALTY * rung


@inner
def best_rate(rates: Rates, allowed: Bools, price: float) -> int:
    """Return the allowed rate with the most throughput, less `price` for each loss."""
    best = -1
    for place in range(len(rates.order)):
        if allowed[rates.order[place]] and (best < 0 or _worth(rates, place, price) > _worth(rates, best, price)):
            best = place
    return int(rates.order[best])


@inner
def safest_rate(rates: Rates, counts: Floats, allowed: Bools) -> int:
    """Return the allowed rate that is least likely to be lost, for a link whose model has misled it.

    So it goes by the trend and by the link's own `(2, K)` counts, and hopes the best of a rate that has few.
    """
    safest = -1
    best = -math.inf
    for place in range(len(rates.order)):
        arm = rates.order[place]
        doubt = 1 / math.sqrt(counts[TRIALS, arm] + 1)
        safety = _safety(rates, place, hopeful_delivery(counts, arm) + doubt)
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
    """Fill in the rates to retry at after `chain[0]`: each the best of those that pay less, and last the safest.

    A loss costs `price`, in units of payoff.
    """
    for slot in range(1, len(chain)):
        is_last_resort = 1 < slot == len(chain) - 1
        chain[slot] = chain[slot - 1]
        best = -math.inf
        for place in range(len(rates.order)):
            arm = rates.order[place]
            if is_last_resort:
                value = _safety(rates, place, rates.scratch[CHANCES, place])
            else:
                value = _worth(rates, place, price)
            if allowed[arm] and value > best and _may_follow(rates, chain, slot, arm):
                chain[slot] = arm
                best = value
