"""Holding each link to a share of losses. A loss has a price, which rises with the losses that the link is over."""

import math
from typing import NamedTuple

import numpy as np

from slopewise.compiled.jit import inner, kernel
from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.links.ladder import ESTIMATES, fill_chain
from slopewise.links.light import Rates
from slopewise.links.margins import (
    CEILING,
    CHOICES,
    LAGS,
    OPTIMISM,
    SIZE,
    UNRELATED_OPTIMISM,
    Ladders,
    Margins,
    begin,
    drift,
    foretell,
    fresh_margins,
    ladders_of,
    learn,
    read,
)
from slopewise.links.network import Network, entry_at
from slopewise.links.tracking import burstiness, idle_for
from slopewise.model import checks
from slopewise.model.errors import InputError

AIM = 0.98  # of the limit, so that a link's losses end up under it and not around it
DOUBLING = 6.0  # lost records over the limit that double the price: fewer hold it more tightly, and cost throughput
# In doublings: where losses are free, where being past help ends, and where losses are written off.
LEAST, SAFEST, MOST = -5.0, 7.0, 10.0
FIRST_PRICE, USUAL_MEMORY = 0.1, 200.0  # usual payoffs, times the limit; and records
# Losses that have nothing to do with the rate can pass for a wide cliff, and only a bolder rate tells them apart.
PROBE, PROBE_EVERY = 2.0, 3.15  # widths by which a choice is bolder, once in so many allowed losses
RELIEVED = 8.0  # records that were expected to be lost and were not, after which a link is no longer past help
RARE = 10_000.0  # records without another, for an outage to count as an exception
DEBT, PAYOFF, SENT, LOSS, RELIEF, WARY, WRITTEN_OFF, COLUMNS = range(8)


class Budget(NamedTuple):
    limit: float
    ladders: Ladders
    margins: Margins
    accounts: Floats  # (links, COLUMNS)
    spread: Floats  # scratch


def fresh_budget(rates: Rates, links: int, limit: object) -> Budget:
    if not 0 < (share := checks.number(limit, "max_failure")) < 1:
        raise InputError(f"max_failure must be a share between 0 and 1, such as 0.1, not {limit!r}")
    if rates.sign < 0:
        raise InputError("max_failure is for arms whose goal is 'max'")
    return Budget(
        share, ladders_of(rates), fresh_margins(links, len(rates.order)), np.zeros((links, COLUMNS)), np.zeros(SIZE)
    )


@inner
def _price(budget: Budget, link: int) -> float:
    """In units of payoff."""
    account = budget.accounts[link]
    return float(account[PAYOFF] * FIRST_PRICE / budget.limit * (2 ** account[DEBT] - 2**LEAST))


@kernel
def choose_within(
    network: Network, budget: Budget, ids: Ints, allowed: Bools, now: Floats, hints: Floats, picks: Ints
) -> None:
    """As `choose_links`."""
    rates, ladders, margins = network.rates, budget.ladders, budget.margins
    for row in range(len(ids)):
        link, mask = ids[row], allowed[row if len(allowed) > 1 else 0]
        if not margins.state[link, CEILING]:
            begin(rates, ladders, margins, link)
        idle = idle_for(network.tracks, link, entry_at(now, row), False)
        if idle > 0:
            drift(ladders, margins, link, idle)
        read(margins, link, entry_at(hints, row))
        chances, price, chosen, best = rates.scratch[ESTIMATES], _price(budget, link), -1, -math.inf
        is_safest = budget.accounts[link, WRITTEN_OFF] > 0
        bolder = PROBE * (not is_safest and margins.state[link, CHOICES] % math.ceil(PROBE_EVERY / budget.limit) == 0)
        optimism = OPTIMISM if rates.trended else UNRELATED_OPTIMISM
        foretell(ladders, margins, link, optimism, bolder, budget.spread, chances)
        for place in range(len(chances)):
            value = chances[place] * (1.0 if is_safest else rates.gains[rates.order[place]] + price)
            if mask[rates.order[place]] and (chosen < 0 or value > best):
                chosen, best = place, value
        margins.sent[link, int(margins.state[link, CHOICES]) % LAGS, 0], picks[row, 0] = chosen, rates.order[chosen]
        if picks.shape[1] > 1:
            fill_chain(rates, mask, picks[row], price)


@kernel
def record_within(network: Network, budget: Budget, ids: Ints, picks: Ints, rewards: Floats, trials: Floats) -> bool:
    """Returns whether any of these links is past help."""
    rates, ladders, margins, is_over = network.rates, budget.ladders, budget.margins, False
    for row in range(len(ids)):
        link, sent, account = ids[row], entry_at(trials, row), budget.accounts[ids[row]]
        if sent <= 0:
            continue
        if not margins.state[link, CEILING]:
            begin(rates, ladders, margins, link)
        worth = sent / (1 + (sent - 1) * burstiness(network.tracks.state[link]))
        drift(ladders, margins, link, 1.0)
        learn(ladders, margins, link, ladders.places[picks[row]], worth, rewards[row] / sent, budget.spread)
        for column, value in ((PAYOFF, rates.gains[picks[row]]), (SENT, sent)):
            account[column] += (value - account[column]) / USUAL_MEMORY if account[column] else value
        debt = account[DEBT] + (sent - rewards[row] - AIM * budget.limit * sent) / (account[SENT] * DOUBLING)
        account[DEBT] = min(max(debt, LEAST), MOST)
        lost = 1 - rewards[row] / sent
        account[LOSS] += (lost - account[LOSS]) / USUAL_MEMORY
        account[RELIEF] = min(max(account[RELIEF] + max(account[LOSS], budget.limit) - 3 * lost, 0.0), RELIEVED)
        account[WARY] = RARE if account[WARY] and debt > MOST else max(account[WARY] - 1, 0.0)
        if account[WRITTEN_OFF] and account[RELIEF] == RELIEVED and not account[WARY]:  # a rare outage is forgiven
            account[DEBT], account[WARY] = 0.0, RARE
        if account[WRITTEN_OFF] and account[DEBT] <= SAFEST:  # what it learned meanwhile no longer holds
            begin(rates, ladders, margins, link)
        account[WRITTEN_OFF] = (account[WRITTEN_OFF] + max(debt - MOST, 0.0)) * (account[DEBT] > SAFEST)
        is_over |= account[WRITTEN_OFF] > 0
    return is_over
