"""Making sure that a link tries every rate that could be better, whatever its model believes.

A rate *could be better* if it would beat the link's choice by delivering all. Probes take turns among three kinds:

- the next rate up, which is the likeliest to have become the best;
- the next one up that has been failing, where a single packet that arrives shows a change;
- all rates that could be better, in a round, in case the trend is wrong.
"""

from typing import NamedTuple

from slopewise.compiled.jit import inner, vector_inner
from slopewise.compiled.types import Bools, Floats
from slopewise.links.counts import TOTALS, TRIALS, hopeful_delivery
from slopewise.links.light import CHANCES, Rates
from slopewise.links.tracking import Track, Tracks

# The kinds of probe, by a link's count of them modulo PROBE_KINDS. The one at 0 is the round.
NEXT_UP = 1
NEXT_FAILING = 2
PROBE_KINDS = 3
FAILING = 0.3  # the delivery under which a rate counts as failing
LOSSES_PER_PROBE = 3.7  # that a limit has to allow from one probe to the next, since most probes are lost
GOLDEN = 0.6180339887  # its multiples fill the range from 0 to 1 evenly
SOONEST = 0.04  # the share of its wait for a link that delivers nothing, and so has nothing to lose
# A calm link. Shorter waits find a better channel sooner, and cost a steady one more.
CALM_WAIT = 350.0  # records between its probes, if it delivers all
RISEN = 2.0  # the rising CUSUM from which a rate is tried again at once...
MOSTLY_LOST = 0.5  # ...if its delivery has been under this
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


class Prober(NamedTuple):
    """One link, as the rules for probes see it, whether it is in a Fleet or in a Bandit."""

    link: int  # its number
    counts: Floats  # (2, K)
    rising: Floats  # (K,) each rate's rising CUSUM
    pending: Floats  # (K,) each rate's trials that are out
    limit: float  # the share of its trials that it may lose


@vector_inner
def or_calm_probe(rates: Rates, tracks: Tracks, prober: Prober, arm: int, hold: int, allowed: Bools) -> tuple[int, int]:
    """Return a calm link's rate, with a hold that ends by the next probe; or else that probe, if it is due."""
    if not tracks.detect or rates.sign < 0:
        return arm, hold
    link = prober.link
    delivery = hopeful_delivery(prober.counts, arm)
    wait = _paced(prober, CALM_WAIT * max(delivery, SOONEST))
    other = _risen(rates, prober, arm, allowed)
    if other == arm and tracks.unprobed[link] >= wait:
        other = _probe(rates, tracks.state[link], prober.counts, arm, delivery, allowed)
        tracks.unprobed[link] = 0.0
    if other == arm:
        return arm, min(hold, int(wait - tracks.unprobed[link]) + 1)
    return other, 1


@inner
def or_moving_probe(rates: Rates, tracks: Tracks, prober: Prober, arm: int, allowed: Bools) -> int:
    """Take in that margins have chosen `arm` by the row CHANCES of scratch, and return the rate to send at.

    That is a probe if one is due, or a faster rate that has just got through against the odds, or else `arm`.
    """
    link = prober.link
    state = tracks.state[link]
    wait = _paced(prober, _moving_wait(rates, tracks, link, prober.counts, arm, allowed))
    state.switching += ((arm != state.chosen) - state.switching) / SWITCHING_MEMORY
    state.chosen = arm
    if tracks.unprobed[link] >= wait:
        tracks.unprobed[link] = 0.0
        delivery = rates.scratch[CHANCES, tracks.margins.ladders.places[arm]]
        return _probe(rates, state, prober.counts, arm, delivery, allowed)
    if state.is_upset_new:
        state.is_upset_new = 0.0
        upset = int(state.upset)
        if 0 <= upset < len(allowed) and allowed[upset] and rates.gains[upset] > rates.gains[arm]:
            return upset
    return arm


@inner
def _moving_wait(rates: Rates, tracks: Tracks, link: int, counts: Floats, arm: int, allowed: Bools) -> float:
    """Return the records that a moving link waits between probes, if margins choose `arm`."""
    other = _next_up(rates, counts, arm, allowed, FAILING)
    failures = counts[TRIALS, other] - counts[TOTALS, other]
    wait = min(FIRST_WAIT + WAIT_PER_FAILURE * failures, LONGEST_WAIT)
    wait *= 1 + SWITCHING_PATIENCE * tracks.state[link].switching
    if tracks.margins.readings[link].variance:
        wait *= HINTED_PATIENCE
    return float(min(wait, MOST_PATIENT) * max(hopeful_delivery(counts, arm), SOONEST))


@vector_inner
def _paced(prober: Prober, wait: float) -> float:
    """Return a wait between probes as it holds for one link, within its limit on losses."""
    # From 0.75 to 1.25, so that links which began together do not all probe at once.
    stagger = 0.75 + 0.5 * ((0.5 + GOLDEN * prober.link) % 1)
    return max(stagger * wait, LOSSES_PER_PROBE / prober.limit)


@vector_inner
def _probe(rates: Rates, state: Track, counts: Floats, arm: int, delivery: float, allowed: Bools) -> int:
    """Return the rate to probe, for a link whose choice `arm` delivers this share; `arm` if none could be better."""
    state.probes += 1
    kind = state.probes % PROBE_KINDS
    other = arm
    if kind == NEXT_UP:
        other = _next_up(rates, counts, arm, allowed, 1.0)
    elif kind == NEXT_FAILING:
        other = _next_up(rates, counts, arm, allowed, FAILING)
    if other != arm:
        return other
    return _next_in_round(rates, state, arm, delivery, allowed)


@vector_inner
def _next_in_round(rates: Rates, state: Track, arm: int, delivery: float, allowed: Bools) -> int:
    """Move a link's round of probes on to the next rate that could be better, and return it; or else `arm`."""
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
def _risen(rates: Rates, prober: Prober, arm: int, allowed: Bools) -> int:
    """Return a rate that has lately done far better than it used to, and could be better; or else `arm`."""
    for other in range(len(allowed)):
        if has_risen(prober, other):
            delivery = hopeful_delivery(prober.counts, arm)
            if _could_be_better(rates, other, arm, delivery, allowed):
                return other
    return arm


@vector_inner
def has_risen(prober: Prober, arm: int) -> bool:
    """Return whether a rate that used to fail has lately done far better, and is not awaiting feedback on that."""
    if prober.rising[arm] <= RISEN or prober.pending[arm] >= FEW_PENDING:
        return False
    return hopeful_delivery(prober.counts, arm) < MOSTLY_LOST
