"""Making sure that a link tries every rate that could be better, whatever its model believes."""

import numpy as np

from slopewise.compiled.jit import vector_inner
from slopewise.compiled.rng import uniform_at
from slopewise.compiled.types import Bools, Floats
from slopewise.links.light import Rates

PROBE_EVERY = 250.0  # packets between the probes of a link that delivers all of them: fewer cost a calm link more
SOONEST = 0.04  # the share of that for a link that delivers none, and so has nothing to lose
GOLDEN = 0.6180339887  # its multiples fill the range from 0 to 1 evenly
FEW_PENDING = 4.0  # trials of a rate that are out, from which it waits for them
LEAST_WEIGHT = 0.02  # of a fast rate in the draw, beside the slowest's 1
NEAREST = 0.6  # the chance of stopping at each rate on the way up
RISEN = 2.0  # the rising CUSUM from which a rate is tried again at once


@vector_inner
def _delivery(cells: Floats, arm: int) -> float:
    return float((cells[arm, 1] + 1) / (cells[arm, 0] + 1))


@vector_inner
def wait_for_probe(cells: Floats, arm: int, link: int) -> float:
    """Return the packets between probes, for a link with these cells that would choose `arm`."""
    stagger = 0.75 + 0.5 * ((0.5 + GOLDEN * link) % 1)  # so that links which began together do not all probe at once
    return stagger * PROBE_EVERY * max(_delivery(cells, arm), SOONEST)


@vector_inner
def probe(rates: Rates, cells: Floats, arm: int, allowed: Bools, seed: np.uint64) -> int:
    """Return a rate that would beat `arm` if it delivered all, or else `arm`. With a trend, the slower are likelier."""
    value = rates.gains[arm] * _delivery(cells, arm)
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
def risen(rates: Rates, cells: Floats, pending: Floats, arm: int, allowed: Bools) -> int:
    """Return a rate that has lately done far better than it used to, and could beat `arm`; or else `arm`."""
    for other in range(len(cells)):
        if cells[other, 2] > RISEN and allowed[other] and pending[other] < FEW_PENDING:
            was_failing = _delivery(cells, other) < 0.5
            if was_failing and rates.gains[other] > rates.gains[arm] * _delivery(cells, arm):
                return other
    return arm
