"""Holding each link to a share of losses. A loss has a price, which rises with the losses that the link is over.

Whichever model chooses for the link takes that price off each rate's throughput, for each loss that it expects.
"""

from typing import Any, NamedTuple

import numpy as np

from slopewise.compiled.jit import inner
from slopewise.compiled.records import Records, zeroed
from slopewise.compiled.types import Bools, Ints
from slopewise.model import checks
from slopewise.model.errors import InputError

AIM = 0.98  # of the limit, so that a link's losses end up under it and not around it
DOUBLING = 6.0  # lost records over the limit that double the price: fewer hold it more tightly, and cost throughput
# Debts, in doublings.
LEAST = -5.0  # losses are free here
STRAINED = 0.0  # over this, a link is tracked
DEAREST = 4.0  # the price rises no further, since it would give up most throughput to spare hardly any losses
RECOVERED = 7.0  # under this, a link is no longer past help
DISTRUSTED = 9.0  # over this, it uses its safest rate, whatever its model says
MOST = 10.0  # further losses are written off
FIRST_PRICE = 0.2  # the scale of a loss's price, in usual payoffs, times the limit
USUAL_MEMORY = 200.0  # records that an account's averages look back
RELIEVED = 8.0  # records that were expected to be lost and were not, after which an outage is over
RELAPSE = 3.0  # of those, that each loss takes away
RARE = 10_000.0  # records without another, for an outage to count as an exception
MOST_OUT = 300.0  # choices without an answer, past which the earliest are given up


class Account:
    """One link's losses."""

    debt: float  # its losses over the limit, in doublings of the price
    payoff: float  # the usual one of its picks
    sent: float  # the usual trials of a record
    loss: float  # its recent share of losses
    relief: float  # see RELIEVED
    wary: float  # records for which another outage would not be forgiven
    written_off: float  # the debt that it has run up past MOST, at its safest rate
    out: float  # choices whose feedback has not come
    at_risk: float  # the losses over the limit that are expected of those
    safe_run: float  # records since it went to its safest rate


class Budget(NamedTuple):
    limit: float  # the share of its trials that a link may lose; 1 if there is no limit
    accounts: Records[Account]


def fresh_budget(links: int, limit: object, goal: str) -> Budget:
    """Return links' empty accounts, for a user's `max_failure`."""
    share = 1.0
    if limit is not None:
        share = checks.number(limit, "max_failure")
        if not 0 < share < 1:
            raise InputError(f"max_failure must be a share between 0 and 1, such as 0.1, not {limit!r}")
        if goal != "max":
            raise InputError("max_failure is for arms whose goal is 'max'")
    return Budget(share, zeroed(Account, links))


def past_help(budget: Budget, links: Ints | slice) -> Bools:
    """Return which of these links lose too much even at their safest rate."""
    accounts: Any = budget.accounts
    return np.asarray(accounts["written_off"][links] > 0)


@inner
def is_limited(budget: Budget) -> bool:
    return budget.limit < 1


@inner
def price_of(budget: Budget, link: int) -> float:
    """Return what a loss costs a link, in units of payoff.

    Choices that are still out count as they are expected to turn out, or late feedback would make a link overshoot.
    """
    if not is_limited(budget):
        return 0.0
    account = budget.accounts[link]
    debt = min(max(account.debt + account.at_risk / DOUBLING, LEAST), DEAREST)
    return float(account.payoff * FIRST_PRICE / budget.limit * (2**debt - 2**LEAST))


@inner
def is_strained(account: Account) -> bool:
    """Whether the price is high enough that a link has to know which of its losses a slower rate would spare it."""
    return account.debt > STRAINED


@inner
def wants_safest(account: Account) -> bool:
    """Whether the link has lost so much that its model has evidently misled it, or no rate will do."""
    return account.written_off > 0 or account.debt > DISTRUSTED


@inner
def release(account: Account) -> None:
    """Release one outstanding choice's share of the loss at risk, once it has been answered or given up."""
    if account.out > 0:
        account.at_risk -= account.at_risk / account.out
        account.out -= 1


@inner
def reserve(budget: Budget, link: int, chance: float) -> None:
    """Count a choice that has this chance of arriving, until its feedback comes."""
    account = budget.accounts[link]
    if account.out >= MOST_OUT:
        release(account)
    account.out += 1
    account.at_risk += 1 - chance - AIM * budget.limit


@inner
def _usual(usual: float, latest: float) -> float:
    """Return a fading average, which starts at its first value."""
    if not usual:
        return latest
    return usual + (latest - usual) / USUAL_MEMORY


@inner
def charge(budget: Budget, link: int, payoff: float, sent: float, won: float) -> None:
    """Take in a record, at a rate with this payoff."""
    account = budget.accounts[link]
    limit = budget.limit
    account.payoff = _usual(account.payoff, payoff)
    account.sent = _usual(account.sent, sent)
    debt = account.debt + (sent - won - AIM * limit * sent) / (account.sent * DOUBLING)
    # A late record may answer a choice from before the link went to its safest rate, and then proves nothing of that.
    if account.safe_run < account.out:
        debt = min(debt, MOST)
    if wants_safest(account):
        account.safe_run += 1
    else:
        account.safe_run = 0.0
    account.debt = min(max(debt, LEAST), MOST)
    _forgive_rare_outage(account, limit, 1 - won / sent, debt > MOST)
    if account.debt > RECOVERED:
        account.written_off += max(debt - MOST, 0.0)
    else:
        account.written_off = 0.0


@inner
def _forgive_rare_outage(account: Account, limit: float, lost: float, is_writing_off: bool) -> None:
    """Clear the debt once packets arrive again, unless that was done not long ago. `lost` is a record's share."""
    account.loss += (lost - account.loss) / USUAL_MEMORY
    account.relief = min(max(account.relief + max(account.loss, limit) - RELAPSE * lost, 0.0), RELIEVED)
    if account.wary and is_writing_off:
        account.wary = RARE
    else:
        account.wary = max(account.wary - 1, 0.0)
    if account.written_off and account.relief == RELIEVED and not account.wary:
        account.debt = 0.0
        account.wary = RARE
