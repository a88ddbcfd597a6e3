"""Making sure that a link tries every rate that could be better, whatever its model believes."""

import numpy as np

from slopewise.compiled.jit import vector_inner
from slopewise.compiled.rng import uniform_at
from slopewise.compiled.types import Bools, Floats
from slopewise.links.light import Rates
from slopewise.links.network import RISING, TOTALS, TRIALS, Network

PROBE_EVERY = 250.0  # records between the probes of a link that delivers all of them: fewer cost a calm link more
SOONEST = 0.04  # the share of that for a link that delivers none, and so has nothing to lose
GOLDEN = 0.6180339887  # its multiples fill the range from 0 to 1 evenly
FEW_PENDING = 4.0  # trials of a rate that are out, from which it waits for them
LEAST_WEIGHT = 0.02  # of a fast rate in the draw, beside the slowest's 1
NEAREST = 0.6  # the chance of stopping at each rate on the way up
LOSSES_PER_PROBE = 3.4  # that a limit has to allow from one probe to the next, since most probes are lost
RISEN = 2.0  # the rising CUSUM from which a rate is tried again at once


@vector_inner
def _delivery(cells: Floats, arm: int) -> float:
    """Return the share of a rate's packets that have arrived, counting one more that did."""
    return float((cells[arm, TOTALS] + 1) / (cells[arm, TRIALS] + 1))


@vector_inner
def or_probe(network: Network, link: int, arm: int, hold: int, allowed: Bools, is_moving: bool) -> tuple[int, int]:
    """Return a model's rate, with a hold that ends by the next probe; or else that probe, if it is due."""
    rates = network.rates
    links = network.links
    if not network.tracks.detect or rates.sign < 0:
        return arm, hold
    cells = links.cells[link]
    delivery = _delivery(cells, arm)
    stagger = 0.75 + 0.5 * ((0.5 + GOLDEN * link) % 1)  # so that links which began together do not all probe at once
    wait = stagger * PROBE_EVERY * max(delivery, SOONEST)
    other = arm
    if not is_moving:  # margins answer to a rate that gets through of their own accord
        other = _risen(rates, cells, links.pending[link], arm, allowed)
    wait = max(wait, LOSSES_PER_PROBE / network.budget.limit)
    if other == arm and links.unprobed[link] >= wait:
        other = probe(rates, arm, delivery, allowed, links.rng[link])
        links.unprobed[link] = 0.0
    if other == arm:
        return arm, min(hold, int(wait))
    return other, min(hold, 1)


@vector_inner
def probe(rates: Rates, arm: int, delivery: float, allowed: Bools, seed: np.uint64) -> int:
    """Return a rate that would beat `arm` if it delivered all, or else `arm`. With a trend, the slower are likelier."""
    value = rates.gains[arm] * delivery
    chosen = arm
    best = 0.0
    chance = 1.0
    for place in range(len(rates.order)):
        other = rates.order[place]
        if rates.starts[place]:
            chance = 1.0
        if allowed[other] and other != arm and rates.gains[other] > value:
            lot = uniform_at(seed, len(rates.order) + place) ** (1 / chance)  # the largest is a weighted draw
            if lot >= best:
                chosen = other
                best = lot
            chance = max(chance * (1 - NEAREST), LEAST_WEIGHT)
    return chosen


@vector_inner
def _risen(rates: Rates, cells: Floats, pending: Floats, arm: int, allowed: Bools) -> int:
    """Return a rate that has lately done far better than it used to, and could beat `arm`; or else `arm`."""
    for other in range(len(cells)):
        if cells[other, RISING] > RISEN and allowed[other] and pending[other] < FEW_PENDING:
            was_failing = _delivery(cells, other) < 0.5
            if was_failing and rates.gains[other] > rates.gains[arm] * _delivery(cells, arm):
                return other
    return arm
