"""Making sure that a link tries every rate that could be better, whatever its model believes.

A rate *could be better* if it would beat the link's choice by delivering all. Probes take turns among three kinds:

- the next rate up, which is the likeliest to have become the best;
- the next one up that has been failing, where a single packet that arrives shows a change;
- all rates that could be better, in a round, in case the trend is wrong.
"""

from slopewise.compiled.jit import inner, vector_inner
from slopewise.compiled.types import Bools, Floats
from slopewise.links.light import CHANCES, Rates
from slopewise.links.network import RISING, TOTALS, TRIALS, Network
from slopewise.links.tracking import Track, Tracks

FAILING = 0.3  # the delivery under which a rate counts as failing
LOSSES_PER_PROBE = 3.7  # that a limit has to allow from one probe to the next, since most probes are lost
GOLDEN = 0.6180339887  # its multiples fill the range from 0 to 1 evenly
SOONEST = 0.04  # the share of its wait for a link that delivers nothing, and so has nothing to lose
# A calm link. Shorter waits find a better channel sooner, and cost a steady one more.
CALM_WAIT = 350.0  # records between its probes, if it delivers all
RISEN = 2.0  # the rising CUSUM from which a rate that used to fail is tried again at once
FEW_PENDING = 4.0  # trials of that rate that are out, from which it waits for them
# A moving link waits the longer, the more often the next rate up has failed.
FIRST_WAIT = 15.0  # records
WAIT_PER_FAILURE = 15.0
LONGEST_WAIT = 75.0
# It waits longer still if it has other ways to learn of a better channel.
HINTED_PATIENCE = 3.6  # times as long, with hints
SWITCHING_PATIENCE = 23.0  # times as long again, if its model changes rate at every choice
MOST_PATIENT = 500.0  # records that it waits at most
SWITCHING_MEMORY = 50.0  # choices over which those changes are counted


@vector_inner
def or_calm_probe(network: Network, link: int, arm: int, hold: int, allowed: Bools) -> tuple[int, int]:
    """Return the light policy's rate, with a hold that ends by the next probe; or else that probe, if it is due."""
    rates = network.rates
    links = network.links
    if not network.tracks.detect or rates.sign < 0:
        return arm, hold
    cells = links.cells[link]
    delivery = _delivery(cells, arm)
    wait = _paced(network, link, CALM_WAIT * max(delivery, SOONEST))
    other = _risen(rates, cells, links.pending[link], arm, allowed)
    if other == arm and links.unprobed[link] >= wait:
        other = _probe(rates, network.tracks.state[link], cells.T[:RISING], arm, delivery, allowed)
        links.unprobed[link] = 0.0
    if other == arm:
        return arm, min(hold, int(wait - links.unprobed[link]) + 1)
    return other, 1


@inner
def or_moving_probe(network: Network, link: int, arm: int, allowed: Bools) -> int:
    """Return the margins' rate, or else a probe if one is due. The row CHANCES of scratch holds the link's forecast."""
    rates = network.rates
    tracks = network.tracks
    counts = network.links.cells[link].T[:RISING]
    wait = _paced(network, link, moving_wait(rates, tracks, link, counts, arm, allowed))
    is_due = network.links.unprobed[link] >= wait
    if is_due:
        network.links.unprobed[link] = 0.0
    return moving_rate(rates, tracks, link, counts, arm, allowed, is_due)


@inner
def moving_wait(rates: Rates, tracks: Tracks, link: int, counts: Floats, arm: int, allowed: Bools) -> float:
    """Return the records that a moving link waits between probes, if margins choose `arm`."""
    other = _next_up(rates, counts, arm, allowed, FAILING)
    failures = counts[TRIALS, other] - counts[TOTALS, other]
    wait = min(FIRST_WAIT + WAIT_PER_FAILURE * failures, LONGEST_WAIT)
    wait *= 1 + SWITCHING_PATIENCE * tracks.state[link].switching
    if tracks.margins.readings[link].variance:
        wait *= HINTED_PATIENCE
    return float(min(wait, MOST_PATIENT) * max(_delivery(counts.T, arm), SOONEST))


@inner
def moving_rate(rates: Rates, tracks: Tracks, link: int, counts: Floats, arm: int, allowed: Bools, is_due: bool) -> int:
    """Take in that margins have chosen `arm`, and return the rate to send at.

    That is a probe if one is due, or a faster rate that has just got through against the odds, or else `arm`.
    """
    state = tracks.state[link]
    state.switching += ((arm != state.chosen) - state.switching) / SWITCHING_MEMORY
    state.chosen = arm
    if is_due:
        delivery = rates.scratch[CHANCES, tracks.margins.ladders.places[arm]]
        return _probe(rates, state, counts, arm, delivery, allowed)
    upset = int(state.upset) - 1
    state.upset = 0.0
    if 0 <= upset < len(allowed) and allowed[upset] and rates.gains[upset] > rates.gains[arm]:
        return upset
    return arm


@vector_inner
def _paced(network: Network, link: int, wait: float) -> float:
    """Return a wait between probes as it holds for one link, within its limit on losses."""
    stagger = 0.75 + 0.5 * ((0.5 + GOLDEN * link) % 1)  # so that links which began together do not all probe at once
    return max(stagger * wait, LOSSES_PER_PROBE / network.budget.limit)


@vector_inner
def _probe(rates: Rates, state: Track, counts: Floats, arm: int, delivery: float, allowed: Bools) -> int:
    """Return the rate to probe, for a link whose choice `arm` delivers this share; `arm` if none could be better."""
    state.probes += 1
    turn = state.probes % 3
    if turn > 0:
        other = _next_up(rates, counts, arm, allowed, 1.0 if turn == 1 else FAILING)
        if other != arm:
            return other
    count = len(rates.order)
    for step in range(1, count + 1):
        place = (int(state.round_place) + step) % count
        if _could_be_better(rates, rates.order[place], arm, delivery, allowed):
            state.round_place = place
            return int(rates.order[place])
    return arm


@vector_inner
def _could_be_better(rates: Rates, other: int, arm: int, delivery: float, allowed: Bools) -> bool:
    return bool(allowed[other] and other != arm and rates.gains[other] > rates.gains[arm] * delivery)


@vector_inner
def _next_up(rates: Rates, counts: Floats, arm: int, allowed: Bools, most_delivery: float) -> int:
    """Take each ladder's first rate that pays more than `arm` and has delivered no more than `most_delivery`.

    Returns the least tried of those, or else `arm`.
    """
    chosen = arm
    is_first = True
    for place in range(len(rates.order)):
        other = rates.order[place]
        if rates.starts[place]:
            is_first = True
        fits = counts[TOTALS, other] <= most_delivery * counts[TRIALS, other]  # as an untried one does
        if is_first and fits and allowed[other] and rates.gains[other] > rates.gains[arm]:
            is_first = False
            if chosen == arm or counts[TRIALS, other] < counts[TRIALS, chosen]:
                chosen = other
    return chosen


@vector_inner
def _delivery(cells: Floats, arm: int) -> float:
    """Return the share of a rate's packets that have arrived, counting one more that did."""
    return float((cells[arm, TOTALS] + 1) / (cells[arm, TRIALS] + 1))


@vector_inner
def _risen(rates: Rates, cells: Floats, pending: Floats, arm: int, allowed: Bools) -> int:
    """Return a rate that has lately done far better than it used to, and could be better; or else `arm`."""
    for other in range(len(cells)):
        if cells[other, RISING] > RISEN and pending[other] < FEW_PENDING:
            was_failing = _delivery(cells, other) < 0.5
            if was_failing and _could_be_better(rates, other, arm, _delivery(cells, arm), allowed):
                return other
    return arm
