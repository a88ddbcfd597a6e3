"""Choosing and recording for many links. Each thread takes the links from `low` to `high`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.engine.changes import changed, forget
from slopewise.model.arms import BERNOULLI
from slopewise.model.jit import kernel
from slopewise.model.rng import STRIDE
from slopewise.model.types import Bools, Floats, Ints, Words
from slopewise.policies.light import Rates, light_choice


class Links(NamedTuple):
    """One row per link."""

    counts: Floats  # (links, 3, K), slowly forgotten
    sums: Floats  # (links, K, 2) the CUSUMs
    unforgotten: Floats
    held: NDArray[np.int32]
    hold: Floats  # trials left on the held arm
    words: Words
    changes: Ints


class Closed(NamedTuple):
    """The last episodes that a thread closed in one call, as a ring."""

    counts: Floats  # (room, 3, K)
    places: Ints  # where in the call each was closed


@kernel
def choose_links(
    rates: Rates, links: Links, ids: Ints, allowed: Bools, masked: bool, picks: Ints, low: int, high: int
) -> None:
    """`allowed` has a row per id, or one for them all."""
    for place in range(len(ids)):
        link = ids[place]
        if low <= link < high:
            if masked or links.hold[link] <= 0:
                links.words[link] += STRIDE
                trials, totals = links.counts[link, 0], links.counts[link, 1]
                mask = allowed[place if len(allowed) > 1 else 0]
                arm, hold = light_choice(rates, trials, totals, trials, mask, links.words[link])
                links.held[link], links.hold[link] = arm, 0 if masked else hold
            picks[place] = links.held[link]


@kernel
def record_links(
    links: Links,
    ids: Ints,
    picks: Ints,
    rewards: Floats,
    trials: Floats,
    detect: bool,
    closed: Closed,
    low: int,
    high: int,
) -> int:
    """`trials` has an entry per id, or one for them all. Returns how many episodes were closed."""
    count, arms = 0, links.counts.shape[2]
    for place in range(len(ids)):
        link, arm, sent = ids[place], picks[place], trials[place if len(trials) > 1 else 0]
        if not low <= link < high or sent == 0:
            continue
        counts = links.counts[link]
        links.hold[link] = links.hold[link] - sent if arm == links.held[link] else 0.0
        if detect:
            if changed(BERNOULLI, 1.0, counts[0, arm], counts[1, arm], links.sums[link, arm], sent, rewards[place]):
                slot = count % len(closed.places)
                for other in range(arms):
                    for row in range(2):
                        closed.counts[slot, row, other] = counts[row, other]
                        counts[row, other] = links.sums[link, other, row] = 0.0
                closed.places[slot], links.hold[link] = place, 0.0
                links.changes[link] += 1
                count += 1
            links.unforgotten[link] = forget(counts, links.unforgotten[link], sent)
        counts[0, arm] += sent
        counts[1, arm] += rewards[place]
    return count


@kernel
def first_outside(values: Ints, limit: int) -> int:
    """The place of the first value outside 0 to limit − 1, or −1."""
    for place in range(len(values)):
        if not 0 <= values[place] < limit:
            return place
    return -1


@kernel
def first_impossible(rewards: Floats, trials: Floats) -> int:
    """The place of the first reward that its trials cannot have given, or −1."""
    for place in range(len(rewards)):
        sent = trials[place if len(trials) > 1 else 0]
        if not (0 <= rewards[place] <= sent <= 2.0**53 and sent == int(sent)):
            return place
    return -1
