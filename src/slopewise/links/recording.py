"""Taking in the outcomes of a Fleet's links. Each thread takes the links that are numbered from `low` up to `high`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.compiled.jit import exact_call, inner, kernel
from slopewise.compiled.types import Floats, Ints
from slopewise.links.budget import charge, is_limited, is_strained, release
from slopewise.links.changes import NOTHING_ARRIVED, THRESHOLD, changed, ends_outage, forget, summed
from slopewise.links.counts import TOTALS, TRIALS
from slopewise.links.network import COUNTS, FALLING, RISING, Links, Network, entry_at
from slopewise.links.tracking import Tracks, favour_margins, is_moving, note_change, take_record, tick
from slopewise.model.arms import BERNOULLI

MOST_PENDING = 100.0  # of one rate
# With more trials out than this, a link is tracked from its first change on. Counts alone would have to try each rate
# anew, and send that many packets at it before learning that it is dead.
LATE = 10.0


class Closed(NamedTuple):
    """The last episodes that a thread closed in one call, as a ring."""

    counts: Floats  # (room, 3, K)
    places: Ints  # where in the call each was closed


@kernel
def record_link(network: Network, link: int, arm: int, sent: float, won: float, now: float, ended: Floats) -> bool:
    """Take in one link's record, as `_record` does. The time may be NaN."""
    _answer(network, link, arm, sent)
    return _record(network, link, arm, sent, won, now, ended)


@kernel
def record_links(
    network: Network,
    ids: Ints,
    picks: Ints,
    rewards: Floats,
    trials: Floats,
    now: Floats,
    attempts: int,
    closed: Closed,
    low: int,
    high: int,
) -> int:
    """Take in a record for each id, and return how many episodes closed.

    Each choice has `attempts` records in a row, as its retry chain has rates. For `trials` and `now`, see `entry_at`.
    """
    are_single = attempts == 1 and len(trials) == 1 and trials[0] == 1
    is_plain = are_single and network.tracks.detect and not (len(now) or is_limited(network.budget))
    count = 0
    place = 0
    while place < len(ids):
        if is_plain:
            place = _record_calm(network.links, network.tracks, ids, picks, rewards, place, low, high)
        link = ids[place]
        sent = entry_at(trials, place)
        is_mine = low <= link < high
        if is_mine and place % attempts == 0:  # the others are retries, which answer no choice
            _answer(network, link, picks[place], sent)
        if is_mine and sent > 0:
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
    counts = links.cells[link].T[:COUNTS]
    if is_limited(network.budget):
        charge(network.budget, link, rates.gains[arm], sent, won)
        if is_strained(network.budget.accounts[link]):
            favour_margins(rates, tracks, link, counts)
    tick(rates, tracks, link, counts, now, True)
    worth = take_record(rates, tracks, link, counts, arm, sent, won)
    total = won * (worth / sent)
    if is_moving(rates, tracks, link):
        links.hold[link] = 0.0
    cell = links.cells[link, arm]
    over = False
    if tracks.detect:
        over = changed(BERNOULLI, 1.0, cell[TRIALS], cell[TOTALS], cell[RISING:], worth, total)
        over = over or (rates.trended and ends_outage(counts, won))
        if rates.trended and (over or tracks.left[link] > 0) and links.pending[link].sum() > LATE:
            favour_margins(rates, tracks, link, counts)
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
        ended[TRIALS, arm] = cells[arm, TRIALS]
        ended[TOTALS, arm] = cells[arm, TOTALS]
    cells[:] = 0.0
    links.hold[link] = 0.0
    links.changes[link] += 1


@inner
def _answer(network: Network, link: int, arm: int, sent: float) -> None:
    """Note that the feedback for one of a link's choices has come."""
    links = network.links
    if sent > 0:
        _count_down(links.held, links.hold, network.tracks.unprobed, links.pending, link, arm, sent)
    if is_limited(network.budget):
        release(network.budget.accounts[link])


@inner
def _count_down(
    held: NDArray[np.int32], hold: Floats, unprobed: Floats, pending: Floats, link: int, arm: int, sent: float
) -> None:
    """Count the record of a choice against the link's hold, and toward its next probe.

    One for another rate ends the hold, and shows that feedback is late: a trial has gone out on the held rate
    meanwhile. So pending trials are known without counting choices.
    """
    row = np.uint64(link)
    unprobed[row] += 1
    if arm == held[row]:
        hold[row] -= sent
        return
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
    """Do what `record_link` does with one packet of a link that is not tracked, and return True.

    If the packet may show a change, write nothing and return False.
    """
    row = np.uint64(link)
    cell = cells[row, np.uint64(arm)]
    rising, falling = summed(BERNOULLI, 1.0, cell[TRIALS], cell[TOTALS], cell[RISING:], 1.0, won)
    may_end_outage = cell[TOTALS] < NOTHING_ARRIVED and won > 0
    if max(rising, falling) > THRESHOLD or may_end_outage:
        return False
    _count_down(held, hold, unprobed, pending, link, arm, 1.0)
    unforgotten[row] = forget(cells[row].T[:COUNTS], unforgotten[row], 1.0)
    cell[TRIALS] += 1
    cell[TOTALS] += won
    cell[RISING] = rising
    cell[FALLING] = falling
    return True


@exact_call
def _record_calm(
    links: Links, tracks: Tracks, ids: Ints, picks: Ints, won: Floats, start: int, low: int, high: int
) -> int:
    """Take in records, in a tight loop, as far as the first that needs `_record` or the last id. Returns its place."""
    for place in range(np.uint64(start), np.uint64(len(ids) - 1)):
        link = ids[place]
        if low <= link < high and (
            tracks.left[np.uint64(link)] > 0
            or not record_calmly(
                links.cells,
                links.unforgotten,
                links.held,
                links.hold,
                tracks.unprobed,
                links.pending,
                link,
                picks[place],
                won[place],
            )
        ):
            return np.int64(place)  # type: ignore[return-value]
    return len(ids) - 1
