"""Choosing and recording for many links. Each thread takes the links from `low` to `high`."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.compiled.jit import exact_call, inner, kernel, twin_of, vector_call, vector_inner
from slopewise.compiled.rng import STRIDE
from slopewise.compiled.types import Bools, Floats, Ints, Words
from slopewise.links.budget import Budget, choose_within, record_within
from slopewise.links.changes import THRESHOLD, changed, forget, summed
from slopewise.links.hints import PLACE, Hints, hear
from slopewise.links.ladder import add_layer, fill_chain, load_layer
from slopewise.links.light import PULLS, Rates, light_choice
from slopewise.links.probing import probe, risen, wait_for_probe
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

MOST_PENDING = 100.0  # of one rate


class Links(NamedTuple):
    """One row per link."""

    cells: Floats  # (links, K, 4) trials and totals, slowly forgotten, and the CUSUMs: a record reads one cache line
    unforgotten: Floats
    held: NDArray[np.int32]
    hold: Floats  # trials left on the held arm
    rng: Words  # each link's random state
    changes: Ints
    unprobed: Floats  # records since the last probe, with the trials left on the held arm
    pending: Floats  # (links, K) about how many trials are out, as far as late feedback shows


def fresh_links(seeds: Words, arms: int) -> Links:
    size = len(seeds)
    room = np.zeros(size * arms * 4 + 4)
    cells = room[-room.ctypes.data // 8 % 4 :][: size * arms * 4].reshape(size, arms, 4)
    return Links(
        cells=cells,
        unforgotten=np.zeros(size),
        held=np.zeros(size, np.int32),
        hold=np.zeros(size),
        rng=seeds,
        changes=np.zeros(size, np.int64),
        unprobed=np.zeros(size),
        pending=np.zeros((size, arms)),
    )


def counts_in(cells: Floats) -> Floats:
    """Return links' cells as `(links, 3, K)` counts, in the layout that episodes have."""
    return np.pad(cells[..., :2].swapaxes(1, 2), ((0, 0), (0, 1), (0, 0)))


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
    """Take in the time and a reading before a choice, and return whether the link was idle. Either may be NaN."""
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


@vector_inner
def _decide_calmly(rates: Rates, links: Links, link: int, allowed: Bools, masked: bool, detect: bool) -> None:
    links.rng[link] += STRIDE
    trials = links.cells[link, :, 0]
    totals = links.cells[link, :, 1]
    pulls = rates.scratch[PULLS]
    for arm in range(len(trials)):
        pulls[arm] = trials[arm] + links.pending[link, arm]
    arm, hold = light_choice(rates, trials, totals, pulls, allowed, links.rng[link])
    cells = links.cells[link]
    if detect and rates.sign > 0:
        wait = wait_for_probe(cells, arm, link)
        other = risen(rates, cells, links.pending[link], arm, allowed)
        if other == arm and links.unprobed[link] >= wait:
            other = probe(rates, cells, arm, allowed, links.rng[link])
            links.unprobed[link] = 0.0
        hold = min(hold, int(wait)) if other == arm else 1
        arm = other
    links.held[link] = arm
    links.hold[link] = 0 if masked else hold
    links.unprobed[link] += 1 if masked else hold


@vector_call
def _decide(network: Network, link: int, allowed: Bools, masked: bool) -> None:
    rates = network.rates
    links = network.links
    if climbs(rates, network.tracks, link, network.hints):
        links.held[link] = climb(rates, network.tracks, link, network.hints, allowed)
        links.hold[link] = 0
    else:
        _decide_calmly(rates, links, link, allowed, masked, network.detect)


@inner
def _choose(network: Network, link: int, allowed: Bools, masked: bool, now: float, hint: float) -> int:
    links = network.links
    idle = False
    if not (math.isnan(now) and math.isnan(hint)):
        idle = prepare(network.rates, network.tracks, network.hints, link, links.cells[link].T[:2], now, hint)
    if masked or idle or links.hold[link] <= 0:
        _decide(network, link, allowed, masked)
    return int(links.held[link])


@inner
def entry_at(values: Floats, place: int) -> float:
    """Return the value for the id at `place`. `values` has one per id, one for all, or none, which gives NaN."""
    return float(values[place if len(values) > 1 else 0]) if len(values) else math.nan


@vector_call
def _choose_calm(network: Network, ids: Ints, picks: Ints, start: int, low: int, high: int) -> int:
    """What `_choose` does for links that are not tracked. Returns the place of the first other, or the last."""
    rates = network.rates
    links = network.links
    left = network.tracks.left
    everything = network.everything[0]
    for place in range(np.uint64(start), np.uint64(len(ids) - 1)):
        if low <= ids[place] < high:
            link = np.uint64(ids[place])
            if links.hold[link] <= 0:
                if left[link] > 0:
                    return np.int64(place)  # type: ignore[return-value]
                _decide_calmly(rates, links, ids[place], everything, False, network.detect)
            picks[place, 0] = links.held[link]
    return len(ids) - 1


@inner
def _fill_retries(network: Network, link: int, allowed: Bools, chain: Ints) -> None:
    rates = network.rates
    if climbs(rates, network.tracks, link, network.hints):
        load_forecast(rates, network.tracks, link, network.hints)
    else:
        load_layer(rates, network.links.cells[link].T[:2])
        add_layer(rates, GUESS_WEIGHT, True)
    fill_chain(rates, allowed, chain, 0.0)


@kernel
def choose_links(
    network: Network,
    budget: Budget | None,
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
    is_plain = not (masked or len(now) or len(hints)) and picks.shape[1] == 1
    place = 0
    while place < len(ids):
        if budget is None and is_plain:
            place = _choose_calm(network, ids, picks, place, low, high)
        link = ids[place]
        if low <= link < high:
            mask = allowed[place if len(allowed) > 1 else 0]
            time = entry_at(now, place)
            hint = entry_at(hints, place)
            if budget is not None:
                choose_within(network.rates, network.tracks, budget, link, mask, time, hint, picks[place])
            else:
                picks[place, 0] = _choose(network, link, mask, masked, time, hint)
                if picks.shape[1] > 1:
                    _fill_retries(network, link, mask, picks[place])
        place += 1


@kernel
def choose_link(network: Network, link: int, now: float, hint: float) -> int:
    return _choose(network, link, network.everything[0], False, now, hint)


@inner
def _answer(
    held: NDArray[np.int32], hold: Floats, unprobed: Floats, pending: Floats, link: int, arm: int, sent: float
) -> None:
    """Count a record against the link's hold. One for another rate ends the hold, and shows that feedback is late.

    As many trials have then gone out on the held rate meanwhile. So pending trials are known without counting choices.

    The whole hold was added to `unprobed` in advance, one for each trial. A record of n trials gives back n − 1, and a
    hold that ends early gives back the rest, so that `unprobed` comes to count records.
    """
    row = np.uint64(link)
    if arm == held[row]:
        if sent > 1:  # a probe costs a whole record, so each counts once
            unprobed[row] -= max(min(sent, hold[row]) - 1, 0.0)
        hold[row] -= sent
        return
    unprobed[row] -= max(hold[row] - 1, 0.0)
    hold[row] = 0.0
    pending[row, held[row]] = min(pending[row, held[row]] + 1, MOST_PENDING)
    pending[row, arm] = max(pending[row, arm] - 1, 0.0)


@inner
def _record(network: Network, link: int, arm: int, sent: float, won: float, now: float, ended: Floats) -> bool:
    """Returns whether the link's episode has ended; its counts are then in `ended`."""
    links = network.links
    counts = network.links.cells[link].T[:2]
    over = False
    _answer(links.held, links.hold, links.unprobed, links.pending, link, arm, sent)
    if not math.isnan(now):
        tick(network.tracks, link, counts, now, True)
    worth = sent
    if (sent > 1 and network.detect) or network.tracks.left[link] > 0:
        worth = weigh(network.rates, network.tracks, network.hints, link, counts, arm, sent, won)
        links.hold[link] *= not climbs(network.rates, network.tracks, link, network.hints)
    total = won if worth == sent else worth * (won / sent)
    if network.detect:
        over = changed(BERNOULLI, 1.0, counts[0, arm], counts[1, arm], links.cells[link, arm, 2:], worth, total)
        if over:
            note_change(network.rates, network.tracks, link, counts)
            for other in range(counts.shape[1]):
                for row in range(2):
                    ended[row, other] = counts[row, other]
                    counts[row, other] = links.cells[link, other, 2 + row] = 0.0
            links.hold[link] = 0.0
            links.changes[link] += 1
        links.unforgotten[link] = forget(counts, links.unforgotten[link], sent)
    counts[0, arm] += worth
    counts[1, arm] += total
    return over


@kernel
def record_calmly(
    cells: Floats,
    unforgotten: Floats,
    held: NDArray[np.int32],
    hold: Floats,
    unprobed: Floats,
    pending: Floats,
    link: int,
    arm: int,
    won: float,
) -> bool:
    """Do what `_record` does with one packet of a link that is not tracked, and return True.

    If the packet shows a change, write nothing and return False.
    """
    row = np.uint64(link)
    cell = cells[row, np.uint64(arm)]
    rising, falling = summed(BERNOULLI, 1.0, cell[0], cell[1], cell[2:], 1.0, won)
    if max(rising, falling) > THRESHOLD:
        return False
    _answer(held, hold, unprobed, pending, link, arm, 1.0)
    unforgotten[row] = forget(cells[row].T[:2], unforgotten[row], 1.0)
    cell[0], cell[1], cell[2], cell[3] = cell[0] + 1, cell[1] + won, rising, falling
    return True


@exact_call
def _record_calm(
    links: Links, left: Floats, ids: Ints, picks: Ints, won: Floats, start: int, low: int, high: int
) -> int:
    """Returns the place of the first record that needs `_record`, or the last."""
    for place in range(np.uint64(start), np.uint64(len(ids) - 1)):
        link = ids[place]
        if low <= link < high and (
            left[np.uint64(link)] > 0
            or not record_calmly(
                links.cells,
                links.unforgotten,
                links.held,
                links.hold,
                links.unprobed,
                links.pending,
                link,
                picks[place],
                won[place],
            )
        ):
            return np.int64(place)  # type: ignore[return-value]
    return len(ids) - 1


@kernel
def record_links(
    network: Network,
    budget: Budget | None,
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
    is_plain = network.detect and not len(now) and len(trials) == 1 and trials[0] == 1
    count = 0
    place = 0
    while place < len(ids):
        if budget is None and is_plain:
            place = _record_calm(network.links, network.tracks.left, ids, picks, rewards, place, low, high)
        link = ids[place]
        sent = entry_at(trials, place)
        if low <= link < high and sent > 0:
            slot = count % len(closed.places)
            if _record(network, link, picks[place], sent, rewards[place], entry_at(now, place), closed.counts[slot]):
                closed.places[slot] = place
                count += 1
            if budget is not None:
                record_within(network.rates, network.tracks, budget, link, picks[place], sent, rewards[place])
        place += 1
    return count


choose_limited_links = twin_of(choose_links)  # with a budget, and the others without
record_limited_links = twin_of(record_links)


@kernel
def record_link(network: Network, link: int, arm: int, sent: float, won: float, now: float, ended: Floats) -> bool:
    return _record(network, link, arm, sent, won, now, ended)


@kernel
def climbing_choice(rates: Rates, tracks: Tracks, hints: Hints, allowed: Bools) -> int:
    """Return the ladder's arm, or −1 if the steady policy is to choose.

    This kernel and the next two are for a lone link, whose steady counts and policy are its episode's.
    """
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
    faults = 0  # counted first, since a loop that cannot end early runs in vector registers
    for place in range(len(values)):
        faults += not 0 <= values[place] < limit
    for place in range(len(values) if faults else 0):
        if not 0 <= values[place] < limit:
            return place
    return -1


@kernel
def first_impossible(rewards: Floats, trials: Floats) -> int:
    """The place of the first reward that its trials cannot have given, or −1."""
    faults = 0 if len(trials) == 1 and trials[0] == 1 else 1
    for place in range(0 if faults else len(rewards)):
        faults += not 0 <= rewards[place] <= 1
    for place in range(len(rewards) if faults else 0):
        sent = trials[place if len(trials) > 1 else 0]
        if not (0 <= rewards[place] <= sent <= 2.0**53 and sent == int(sent)):
            return place
    return -1
