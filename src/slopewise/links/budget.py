"""Holding each link to a share of losses. A loss has a price, which rises with the losses that the link is over."""

import math
from typing import NamedTuple

import numpy as np

from slopewise.compiled.jit import exact_call, inner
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
from slopewise.links.tracking import Tracks, burstiness, idle_for
from slopewise.model import checks
from slopewise.model.errors import InputError

AIM = 0.98  # of the limit, so that a link's losses end up under it and not around it
DOUBLING = 6.0  # lost records over the limit that double the price: fewer hold it more tightly, and cost throughput
# In doublings: where losses are free, where being past help ends, and where losses are written off.
LEAST = -5.0
SAFEST = 7.0
MOST = 10.0
DISTRUSTED = 9.0  # the debt from which a link uses its safest rate, whatever its model says
FIRST_PRICE = 0.1  # the scale of a loss's price, in usual payoffs, times the limit
USUAL_MEMORY = 200.0  # records that an account's averages look back
# Losses that have nothing to do with the rate can pass for a wide cliff, and only a bolder rate tells them apart.
PROBE_WIDTHS = 2.0  # widths of the cliff by which a probe is bolder
LOSSES_PER_PROBE = 3.15  # allowed losses from one probe to the next
RELIEVED = 8.0  # records that were expected to be lost and were not, after which a link is no longer past help
RARE = 10_000.0  # records without another, for an outage to count as an exception
MOST_OUT = 300.0  # choices without an answer, past which the earliest are given up
# The columns of a link's account.
DEBT = 0  # its losses over the limit, in doublings of the price
PAYOFF = 1  # the usual one of its picks
SENT = 2  # the usual trials of a record
LOSS = 3  # its recent share of losses
RELIEF = 4  # see RELIEVED
WARY = 5  # records for which another outage would not be forgiven
WRITTEN_OFF = 6  # the debt that it has run up past MOST, at its safest rate
OUT = 7  # choices whose feedback has not come
AT_RISK = 8  # the losses over the limit that are expected of those
SAFE_RUN = 9  # records since it went to its safest rate
COLUMNS = 10


class Budget(NamedTuple):
    limit: float
    ladders: Ladders
    margins: Margins
    accounts: Floats  # (links, COLUMNS)
    cross_covariance: Floats  # (SIZE,) scratch, for the signal's covariance with a filter's state


def fresh_budget(rates: Rates, links: int, limit: object) -> Budget:
    if not 0 < (share := checks.number(limit, "max_failure")) < 1:
        raise InputError(f"max_failure must be a share between 0 and 1, such as 0.1, not {limit!r}")
    if rates.sign < 0:
        raise InputError("max_failure is for arms whose goal is 'max'")
    return Budget(
        share,
        ladders_of(rates, share),
        fresh_margins(links, len(rates.order)),
        np.zeros((links, COLUMNS)),
        np.zeros(SIZE),
    )


@inner
def _debt_with_pending(account: Floats) -> float:
    """Choices that are still out count as they are expected to turn out, or late feedback would make it overshoot."""
    return float(min(max(account[DEBT] + account[AT_RISK] / DOUBLING, LEAST), MOST))


@inner
def _answer_one(account: Floats) -> None:
    """One of the choices that are out has been answered, or is given up."""
    if account[OUT] > 0:
        account[AT_RISK] -= account[AT_RISK] / account[OUT]
        account[OUT] -= 1


@exact_call
def choose_within(
    rates: Rates, tracks: Tracks, budget: Budget, link: int, allowed: Bools, now: float, hint: float, chain: Ints
) -> None:
    """Fill `chain` with the rate of most throughput less the price of its losses, and then those to retry at."""
    ladders = budget.ladders
    margins = budget.margins
    account = budget.accounts[link]
    if not margins.state[link, CEILING]:
        begin(rates, ladders, margins, link)
    idle = idle_for(tracks, link, now, False)
    if idle > 0:
        drift(ladders, margins, link, idle)
    read(margins, link, hint)

    price = account[PAYOFF] * FIRST_PRICE / budget.limit * (2 ** _debt_with_pending(account) - 2**LEAST)
    wants_safest = account[WRITTEN_OFF] > 0 or account[DEBT] > DISTRUSTED
    is_probe = not wants_safest and margins.state[link, CHOICES] % math.ceil(LOSSES_PER_PROBE / budget.limit) == 0
    optimism = OPTIMISM if rates.trended else UNRELATED_OPTIMISM
    chances = rates.scratch[ESTIMATES]
    foretell(ladders, margins, link, optimism, PROBE_WIDTHS if is_probe else 0.0, budget.cross_covariance, chances)
    chosen = -1
    best = -math.inf
    for place in range(len(chances)):
        value = chances[place] * (rates.gains[rates.order[place]] + price)
        if wants_safest:  # the trend has the say, since the model has been wrong
            value = chances[place] + ladders.feet[place] - place
        if allowed[rates.order[place]] and (chosen < 0 or value > best):
            chosen = place
            best = value

    margins.sent[link, int(margins.state[link, CHOICES]) % LAGS, 0] = chosen
    if account[OUT] >= MOST_OUT:
        _answer_one(account)
    account[OUT] += 1
    account[AT_RISK] += 1 - chances[chosen] - AIM * budget.limit
    chain[0] = rates.order[chosen]
    if len(chain) > 1:
        fill_chain(rates, allowed, chain, price)


@exact_call
def record_within(rates: Rates, tracks: Tracks, budget: Budget, link: int, arm: int, sent: float, won: float) -> None:
    """Take a record into the link's margins and its account."""
    ladders = budget.ladders
    margins = budget.margins
    account = budget.accounts[link]
    if not margins.state[link, CEILING]:
        begin(rates, ladders, margins, link)
    worth = sent / (1 + (sent - 1) * burstiness(tracks.state[link]))
    drift(ladders, margins, link, 1.0)
    learn(ladders, margins, link, ladders.places[arm], worth, won / sent, budget.cross_covariance)

    _answer_one(account)
    for column, value in ((PAYOFF, rates.gains[arm]), (SENT, sent)):
        account[column] += (value - account[column]) / USUAL_MEMORY if account[column] else value
    debt = account[DEBT] + (sent - won - AIM * budget.limit * sent) / (account[SENT] * DOUBLING)
    # Only a loss at what the link took for its safest rate shows that it is past help.
    if account[SAFE_RUN] < account[OUT]:
        debt = min(debt, MOST)
    account[SAFE_RUN] = account[SAFE_RUN] + 1 if account[WRITTEN_OFF] > 0 or account[DEBT] > DISTRUSTED else 0.0
    account[DEBT] = min(max(debt, LEAST), MOST)

    lost = 1 - won / sent
    account[LOSS] += (lost - account[LOSS]) / USUAL_MEMORY
    account[RELIEF] = min(max(account[RELIEF] + max(account[LOSS], budget.limit) - 3 * lost, 0.0), RELIEVED)
    account[WARY] = RARE if account[WARY] and debt > MOST else max(account[WARY] - 1, 0.0)
    if account[WRITTEN_OFF] and account[RELIEF] == RELIEVED and not account[WARY]:  # a rare outage is forgiven
        account[DEBT] = 0.0
        account[WARY] = RARE
    if account[DEBT] > SAFEST:
        account[WRITTEN_OFF] += max(debt - MOST, 0.0)
    elif account[WRITTEN_OFF]:
        account[WRITTEN_OFF] = 0.0
        begin(rates, ladders, margins, link)  # what it learned meanwhile no longer holds
