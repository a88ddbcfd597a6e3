"""Taking in the outcomes of a Fleet's links. Each thread takes the links that are numbered from `low` up to `high`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.compiled.jit import exact_call, inner, kernel
from slopewise.compiled.types import Floats, Ints
from slopewise.links.budget import charge, is_limited, is_strained
from slopewise.links.changes import THRESHOLD, changed, forget, summed
from slopewise.links.network import FALLING, RISING, TOTALS, TRIALS, Links, Network, entry_at
from slopewise.links.tracking import is_moving, note_change, tick, track, weigh
from slopewise.model.arms import BERNOULLI

MOST_PENDING = 100.0  # of one rate


class Closed(NamedTuple):
    """The last episodes that a thread closed in one call, as a ring."""

    counts: Floats  # (room, 3, K)
    places: Ints  # where in the call each was closed


@kernel
def record_link(network: Network, link: int, arm: int, sent: float, won: float, now: float, ended: Floats) -> bool:
    """Do `_record` for one link. The time may be NaN."""
    return _record(network, link, arm, sent, won, now, ended)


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
    """Take in a record for each id, and return how many episodes closed. For `trials` and `now`, see `entry_at`."""
    are_single = len(trials) == 1 and trials[0] == 1
    is_plain = are_single and network.tracks.detect and not (len(now) or is_limited(network.budget))
    count = 0
    place = 0
    while place < len(ids):
        if is_plain:
            place = _record_calm(network.links, network.tracks.left, ids, picks, rewards, place, low, high)
        link = ids[place]
        sent = entry_at(trials, place)
        if low <= link < high and sent > 0:
            slot = count % len(closed.places)
            if _record(network, link, picks[place], sent, rewards[place], entry_at(now, place), closed.counts[slot]):
                closed.places[slot] = place
                count += 1
        place += 1
    return count


@inner
def _record(network: Network, link: int, arm: int, sent: float, won: float, now: float, ended: Floats) -> bool:
    """Take in a record, and return whether it ended the link's episode, whose counts are then in `ended`."""
    rates = network.rates
    links = network.links
    tracks = network.tracks
    counts = links.cells[link].T[:RISING]
    _answer(links.held, links.hold, links.unprobed, links.pending, link, arm, sent)
    if is_limited(network.budget):
        charge(network.budget, link, rates.gains[arm], sent, won)
        if is_strained(network.budget.accounts[link]):
            track(rates, tracks, link, counts)
    tick(rates, tracks, link, counts, now, True)
    worth = weigh(rates, tracks, link, counts, arm, sent, won)
    total = won * (worth / sent)
    if is_moving(rates, tracks, link):
        links.hold[link] = 0.0
    cell = links.cells[link, arm]
    over = False
    if tracks.detect:
        over = changed(BERNOULLI, 1.0, cell[TRIALS], cell[TOTALS], cell[RISING:], worth, total)
        if over:
            note_change(rates, tracks, link, counts)
            _end_episode(links, link, ended)
        links.unforgotten[link] = forget(counts, links.unforgotten[link], sent)
    cell[TRIALS] += worth
    cell[TOTALS] += total
    return over


@inner
def _end_episode(links: Links, link: int, ended: Floats) -> None:
    """Move a link's counts to `ended`."""
    cells = links.cells[link]
    for arm in range(len(cells)):
        ended[0, arm] = cells[arm, TRIALS]
        ended[1, arm] = cells[arm, TOTALS]
    cells[:] = 0.0
    links.hold[link] = 0.0
    links.changes[link] += 1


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
    rising, falling = summed(BERNOULLI, 1.0, cell[TRIALS], cell[TOTALS], cell[RISING:], 1.0, won)
    if max(rising, falling) > THRESHOLD:
        return False
    _answer(held, hold, unprobed, pending, link, arm, 1.0)
    unforgotten[row] = forget(cells[row].T[:RISING], unforgotten[row], 1.0)
    cell[TRIALS] += 1
    cell[TOTALS] += won
    cell[RISING] = rising
    cell[FALLING] = falling
    return True


@exact_call
def _record_calm(
    links: Links, left: Floats, ids: Ints, picks: Ints, won: Floats, start: int, low: int, high: int
) -> int:
    """Take in records, in a tight loop, as far as the first that needs `_record` or the last id. Returns its place."""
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
