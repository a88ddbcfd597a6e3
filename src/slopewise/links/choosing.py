"""Choosing rates for a Fleet's links. Each thread takes the links that are numbered from `low` up to `high`."""

import numpy as np

from slopewise.compiled.jit import inner, kernel, vector_call, vector_inner
from slopewise.compiled.rng import STRIDE
from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.links.budget import is_limited, price_of, reserve, wants_safest
from slopewise.links.counts import TOTALS, TRIALS
from slopewise.links.light import CHANCES, PULLS, estimate, light_choice
from slopewise.links.margins import note_choice
from slopewise.links.network import COUNTS, RISING, Links, Network, entry_at
from slopewise.links.picking import best_rate, fill_chain, safest_rate
from slopewise.links.probing import Prober, or_calm_probe, or_moving_probe
from slopewise.links.tracking import forecast, hear, is_moving, tick


@kernel
def choose_link(network: Network, link: int, now: float, hint: float) -> int:
    """Return one link's rate, among all. The time and the hint may be NaN."""
    return _choose(network, link, network.everything[0], False, now, hint)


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
    """Fill each id's row of `picks` with its retry chain. `allowed` has a row per id, or one for them all."""
    is_plain = not (masked or len(now) or len(hints) or is_limited(network.budget)) and picks.shape[1] == 1
    place = 0
    while place < len(ids):
        if is_plain:
            place = _choose_untracked(network, ids, picks, place, low, high)
        link = ids[place]
        if low <= link < high:
            mask = allowed[place if len(allowed) > 1 else 0]
            price = price_of(network.budget, link)  # for the retries, before the choice itself raises it
            picks[place, 0] = _choose(network, link, mask, masked, entry_at(now, place), entry_at(hints, place))
            if picks.shape[1] > 1:
                _estimate(network, link)
                fill_chain(network.rates, mask, picks[place], price)
        place += 1


@vector_call
def _choose_untracked(network: Network, ids: Ints, picks: Ints, start: int, low: int, high: int) -> int:
    """Do what `_choose` does, in a tight loop, as far as the first tracked link or the last id. Returns its place."""
    links = network.links
    left = network.tracks.left
    everything = network.everything[0]
    for place in range(np.uint64(start), np.uint64(len(ids) - 1)):  # unsigned indices need no check for wrapping
        if low <= ids[place] < high:
            link = np.uint64(ids[place])
            if left[link] > 0:
                return np.int64(place)  # type: ignore[return-value]
            if links.hold[link] <= 0:
                arm, hold = _calm_choice(network, ids[place], everything, 0.0)
                _hold(links, ids[place], arm, hold)
            picks[place, 0] = links.held[link]
    return len(ids) - 1


@inner
def _choose(network: Network, link: int, allowed: Bools, masked: bool, now: float, hint: float) -> int:
    """Return a link's rate. The time and the hint may be NaN."""
    links = network.links
    tracks = network.tracks
    counts = links.cells[link].T[:COUNTS]
    hear(network.rates, tracks, link, counts, hint)
    was_idle = tick(network.rates, tracks, link, counts, now, False)
    if masked or was_idle or links.hold[link] <= 0:
        _decide(network, link, allowed, not masked)
    if tracks.left[link] > 0:
        note_choice(tracks.margins, link, links.held[link])
    return int(links.held[link])


@vector_call
def _decide(network: Network, link: int, allowed: Bools, may_hold: bool) -> None:
    """Set a link's rate and hold: its model's choice or a probe, or else its safest rate if it has lost too much."""
    budget = network.budget
    price = price_of(budget, link)
    if is_moving(network.rates, network.tracks, link):
        arm = _moving_choice(network, link, allowed, price)
        hold = 0
    else:
        arm, hold = _calm_choice(network, link, allowed, price)
    if is_limited(budget):
        _estimate(network, link)  # the choice was made on hopeful chances, and the account needs plain ones
        if wants_safest(budget.accounts[link]):
            arm = safest_rate(network.rates, network.links.cells[link].T[:COUNTS], allowed)
        reserve(budget, link, network.rates.scratch[CHANCES, network.tracks.margins.ladders.places[arm]])
        hold = 0  # the price moves with every record
    if not may_hold:
        hold = 0
    _hold(network.links, link, arm, hold)


@vector_inner
def _calm_choice(network: Network, link: int, allowed: Bools, price: float) -> tuple[int, int]:
    """Return the light policy's rate or a probe, and the trials for which it may be held."""
    links = network.links
    links.rng[link] += STRIDE
    trials = links.cells[link, :, TRIALS]
    totals = links.cells[link, :, TOTALS]
    pulls = network.rates.scratch[PULLS]
    for arm in range(len(trials)):
        pulls[arm] = trials[arm] + links.pending[link, arm]
    arm, hold = light_choice(network.rates, trials, totals, pulls, allowed, links.rng[link], price)
    cells = links.cells[link]
    prober = Prober(link, cells.T[:COUNTS], cells[:, RISING], links.pending[link], network.budget.limit)
    return or_calm_probe(network.rates, network.tracks, prober, arm, hold, allowed)


@inner
def _moving_choice(network: Network, link: int, allowed: Bools, price: float) -> int:
    """Return the margins' rate, or a probe."""
    cells = network.links.cells[link]
    prober = Prober(link, cells.T[:COUNTS], cells[:, RISING], network.links.pending[link], network.budget.limit)
    forecast(network.rates, network.tracks, link, prober.counts, 1.0)
    return or_moving_probe(network.rates, network.tracks, prober, best_rate(network.rates, allowed, price), allowed)


@inner
def _hold(links: Links, link: int, arm: int, hold: int) -> None:
    links.held[link] = arm
    links.hold[link] = hold


@inner
def _estimate(network: Network, link: int) -> None:
    """Fill the row CHANCES of scratch from the model that chooses for a link."""
    cells = network.links.cells[link]
    if is_moving(network.rates, network.tracks, link):
        forecast(network.rates, network.tracks, link, cells.T[:COUNTS], 0.0)
    else:
        estimate(network.rates, cells[:, TRIALS], cells[:, TOTALS])
