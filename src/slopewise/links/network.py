"""Choosing and recording for many links. Each thread takes the links from `low` to `high`."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.compiled.jit import inner, kernel, vector_call
from slopewise.compiled.rng import STRIDE
from slopewise.compiled.types import Bools, Floats, Ints, Words
from slopewise.links.changes import changed, forget
from slopewise.links.hints import PLACE, Hints, hear
from slopewise.links.ladder import add_layer, fill_chain, load_layer
from slopewise.links.light import Rates, light_choice
from slopewise.links.tracking import (
    GUESS_WEIGHT,
    Tracks,
    climb,
    climbs,
    load_forecast,
    note_change,
    observe,
    tick,
    track,
)
from slopewise.model.arms import BERNOULLI


class Links(NamedTuple):
    """One row per link."""

    counts: Floats  # (links, 3, K), slowly forgotten
    sums: Floats  # (links, K, 2) the CUSUMs
    unforgotten: Floats
    held: NDArray[np.int32]
    hold: Floats  # trials left on the held arm
    words: Words
    changes: Ints


class Network(NamedTuple):
    """All that a choice or a record works on."""

    rates: Rates
    links: Links
    tracks: Tracks
    hints: Hints
    everything: Bools  # (1, K) a mask that allows all
    detect: bool


class Closed(NamedTuple):
    """The last episodes that a thread closed in one call, as a ring."""

    counts: Floats  # (room, 3, K)
    places: Ints  # where in the call each was closed


@kernel
def prepare(rates: Rates, tracks: Tracks, hints: Hints, link: int, counts: Floats, now: float, hint: float) -> bool:
    """Before a choice. `now` and `hint` may be NaN. Returns whether the link has been idle."""
    tracks.state[link, PLACE] = -1.0
    if not math.isnan(hint):
        track(rates, tracks, link, counts)
        hear(hints, tracks.state[link], hint)
    return not math.isnan(now) and tick(tracks, link, counts, now, False)


@kernel
def weigh(
    rates: Rates, tracks: Tracks, hints: Hints, link: int, counts: Floats, arm: int, sent: float, won: float
) -> float:
    """How many independent trials a record is worth. The link is tracked if need be."""
    if sent > 1:
        track(rates, tracks, link, counts)
    return observe(rates, tracks, link, hints, arm, sent, won) if tracks.left[link] > 0 else sent


@vector_call
def _decide(network: Network, link: int, allowed: Bools, masked: bool) -> None:
    rates, links = network.rates, network.links
    if climbs(rates, network.tracks, link, network.hints):
        links.held[link], links.hold[link] = climb(rates, network.tracks, link, network.hints, allowed), 0
        return
    links.words[link] += STRIDE
    trials, totals = links.counts[link, 0], links.counts[link, 1]
    arm, hold = light_choice(rates, trials, totals, trials, allowed, links.words[link])
    links.held[link], links.hold[link] = arm, 0 if masked else hold


@inner
def _choose(network: Network, link: int, allowed: Bools, masked: bool, now: float, hint: float) -> int:
    links, idle = network.links, False
    if not (math.isnan(now) and math.isnan(hint)):
        idle = prepare(network.rates, network.tracks, network.hints, link, links.counts[link], now, hint)
    if masked or idle or links.hold[link] <= 0:
        _decide(network, link, allowed, masked)
    return int(links.held[link])


@inner
def entry_at(values: Floats, place: int) -> float:
    """From an entry per id, one for them all, or none."""
    return float(values[place if len(values) > 1 else 0]) if len(values) else math.nan


@kernel
def choose_links(
    network: Network,
    ids: Ints,
    allowed: Bools,
    masked: bool,
    now: Floats,
    hints: Floats,
    picks: Ints,
    low: int,
    high: int,
) -> None:
    """`allowed` has a row per id, or one for them all. `picks` has a row per id, which gets its retry chain."""
    rates = network.rates
    for place in range(len(ids)):
        link, mask = ids[place], allowed[place if len(allowed) > 1 else 0]
        if low <= link < high:
            picks[place, 0] = _choose(network, link, mask, masked, entry_at(now, place), entry_at(hints, place))
            if picks.shape[1] > 1:
                if climbs(rates, network.tracks, link, network.hints):
                    load_forecast(rates, network.tracks, link, network.hints)
                else:
                    load_layer(rates, network.links.counts[link])
                    add_layer(rates, GUESS_WEIGHT, True)
                fill_chain(rates, mask, picks[place], 0.0)


@kernel
def choose_link(network: Network, link: int, now: float, hint: float) -> int:
    return _choose(network, link, network.everything[0], False, now, hint)


@inner
def _record(network: Network, link: int, arm: int, sent: float, won: float, now: float, ended: Floats) -> bool:
    """Returns whether the link's episode has ended; its counts are then in `ended`."""
    links, counts, over = network.links, network.links.counts[link], False
    links.hold[link] = links.hold[link] - sent if arm == links.held[link] else 0.0
    if not math.isnan(now):
        tick(network.tracks, link, counts, now, True)
    worth = sent
    if (sent > 1 and network.detect) or network.tracks.left[link] > 0:
        worth = weigh(network.rates, network.tracks, network.hints, link, counts, arm, sent, won)
        links.hold[link] *= not climbs(network.rates, network.tracks, link, network.hints)
    total = won if worth == sent else worth * (won / sent)
    if network.detect:
        over = changed(BERNOULLI, 1.0, counts[0, arm], counts[1, arm], links.sums[link, arm], worth, total)
        if over:
            note_change(network.rates, network.tracks, link, counts)
            for other in range(counts.shape[1]):
                for row in range(2):
                    ended[row, other] = counts[row, other]
                    counts[row, other] = links.sums[link, other, row] = 0.0
            links.hold[link], links.changes[link] = 0.0, links.changes[link] + 1
        links.unforgotten[link] = forget(counts, links.unforgotten[link], sent)
    counts[0, arm] += worth
    counts[1, arm] += total
    return over


@kernel
def record_links(
    network: Network,
    ids: Ints,
    picks: Ints,
    rewards: Floats,
    trials: Floats,
    now: Floats,
    closed: Closed,
    low: int,
    high: int,
) -> int:
    """`trials` and `now` are as for `entry_at`. Returns how many episodes were closed."""
    count = slot = 0
    for place in range(len(ids)):
        link, sent = ids[place], entry_at(trials, place)
        if low <= link < high and sent > 0:  # noqa: SIM102  the second has effects
            if _record(network, link, picks[place], sent, rewards[place], entry_at(now, place), closed.counts[slot]):
                closed.places[slot], count = place, count + 1
                slot = count % len(closed.places)
    return count


@kernel
def record_link(network: Network, link: int, arm: int, sent: float, won: float, now: float, ended: Floats) -> bool:
    return _record(network, link, arm, sent, won, now, ended)


@kernel
def climbing_choice(rates: Rates, tracks: Tracks, hints: Hints, allowed: Bools) -> int:
    """This and the next two are for a lone link, whose steady counts and policy are its episode's."""
    return climb(rates, tracks, 0, hints, allowed) if climbs(rates, tracks, 0, hints) else -1


@kernel
def time_record(tracks: Tracks, counts: Floats, now: float, recording: bool) -> None:
    tick(tracks, 0, counts, now, recording)


@kernel
def count_change(rates: Rates, tracks: Tracks, counts: Floats) -> None:
    note_change(rates, tracks, 0, counts)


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
