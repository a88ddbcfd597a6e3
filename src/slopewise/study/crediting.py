"""Crediting outcomes to the arms and periods that their visitors were assigned in."""

import datetime
import math
import time
import uuid
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slopewise.episode.outcomes import fitted_total
from slopewise.model import checks
from slopewise.model.arms import mean_range
from slopewise.model.cells import EMPTY, Cell
from slopewise.model.errors import InputError
from slopewise.model.metrics import Metrics, checked_metrics
from slopewise.model.names import AnyName
from slopewise.model.outcomes import LARGEST, ROUNDING
from slopewise.study.database.counts import (
    AHEAD,
    CREDITED,
    CountRow,
    add_counts,
    as_rows,
    columns_of,
    counts_in,
    memos_of,
    put_memos,
    within_lead,
)
from slopewise.study.database.loading import bare_episode, bare_episodes
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.saving import add_late_metrics, wake
from slopewise.study.database.transaction import Transaction
from slopewise.study.database.visitors import (
    Assignment,
    Purchase,
    assigned,
    digest,
    key_of_visitors,
    receipts_of,
    store_assignments,
    store_receipts,
)
from slopewise.study.naming import episode_key

LONGEST_ID = 256


class Credit(NamedTuple):
    """An outcome as it was sent; see `Episode.credit`."""

    episode: AnyName
    visitor: object
    reward: object
    id: object = None
    metrics: object = None


class Credited(NamedTuple):
    """What became of an outcome."""

    is_new: bool
    is_left_out: bool = False  # the visitor had since been shown an arm in place of their own


def checked_id(given: object, what: str = "a visitor") -> str:
    is_id = isinstance(given, str | int | np.integer | uuid.UUID) and not isinstance(given, bool)
    if not is_id or not 0 < len(str(given)) <= LONGEST_ID:
        raise InputError(f"{what} must be a whole number, or text of 1 to {LONGEST_ID} characters")
    return str(given)


def credit_all(
    transaction: Transaction, credits: Sequence[Credit], window: float | datetime.timedelta | None
) -> list[Credited]:
    """Store the outcomes. A closed episode's winner stays, or each late sale could move everyone's price."""
    if isinstance(window, datetime.timedelta):
        window = window.total_seconds()
    earliest = -math.inf
    if window is not None:
        earliest = time.time() - checks.positive(window, "the window")
    keys = [episode_key(credit.episode) for credit in credits]
    found = {row.key: row for row in bare_episodes(transaction, set(keys))}
    rows = [found.get(key) or bare_episode(transaction, one.episode) for key, one in zip(keys, credits, strict=True)]
    ledger = _Ledger(transaction, list(found.values()), credits, earliest)
    fates = [ledger.take(row, credit) for row, credit in zip(rows, credits, strict=True)]
    ledger.store()
    return fates


class _Ledger:
    """The assignments and receipts that some outcomes concern, and what the outcomes add."""

    def __init__(
        self, transaction: Transaction, rows: list[EpisodeRow], credits: Sequence[Credit], earliest: float
    ) -> None:
        self._transaction = transaction
        self._rows = {row.id: row for row in rows}
        self._earliest = earliest
        self._secret = key_of_visitors(transaction, create=False) or b""
        self._assignments = assigned(transaction, set(map(self._visitor, credits)), self._rows)
        self._receipts = receipts_of(transaction, self._rows, set(map(self._receipt, credits)) - {b""})
        self._changed: dict[tuple[bytes, int], Assignment] = {}
        self._new_receipts: list[tuple[int, bytes, bytes, bytes]] = []
        self._added: dict[tuple[int, str, int], Cell] = {}  # by episode, period and arm
        self._metrics: dict[int, Metrics] = defaultdict(Metrics)

    def take(self, row: EpisodeRow, credit: Credit) -> Credited:
        reward = checks.number(credit.reward, "the reward", -LARGEST, LARGEST)
        metrics = checked_metrics(credit.metrics, row.traits.limits)
        visitor = self._visitor(credit)
        if receipt := self._receipt(credit):
            content = digest(self._secret, f"{credit.id} {visitor.hex()} {reward + 0.0}{sorted(metrics.items()) or ''}")
            if (row.id, receipt) in self._receipts:
                if self._receipts[row.id, receipt] != content:
                    raise InputError(
                        f"the id {credit.id!r} was already used in episode {row.name!r}, for another outcome"
                    )
                return Credited(is_new=False)
            self._receipts[row.id, receipt] = content
            self._new_receipts.append((row.id, receipt, content, visitor))

        before = self._assignments.get((visitor, row.id))
        who = f"the visitor {credit.visitor!r} of episode {credit.episode!r}"
        if before is None:
            raise InputError(f"{who} is unknown: they were never assigned an arm while it was open, or were erased")
        if before.earlier and before.reward + reward < 0 and self._refund_earlier(before, reward, metrics):
            return Credited(is_new=True)
        is_refund = reward < 0 < before.reward  # what was counted can always be refunded
        if before.moved and not is_refund and (reward or not metrics):
            return Credited(is_new=False, is_left_out=True)
        if before.made < self._earliest and not is_refund:
            raise InputError(f"{who} was assigned {time.time() - before.made:,.0f} s ago, which is outside the window")
        self._add(before, _new_total(row.arms.family, who, before.reward, reward), metrics)
        return Credited(is_new=True)

    def store(self) -> None:
        transaction = self._transaction
        self._pass_over_what_files_had()
        self._refuse_impossible()
        store_assignments(transaction, self._changed.values())
        store_receipts(transaction, self._new_receipts)
        rows = [CountRow(*place, CREDITED, cell) for place, cell in self._added.items()]
        add_counts(transaction, columns_of(rows), {row.period: row.period for row in rows})
        add_late_metrics(transaction, self._metrics.items())
        if dormant := {row.episode for row in rows if self._rows[row.episode].dormant}:
            wake(transaction, dormant)

    def _refund_earlier(self, own: Assignment, refund: float, metrics: dict[str, float]) -> bool:
        """Take a refund off the latest earlier purchase in a switchback that covers it. Returns whether one did."""
        purchases = own.purchases()
        for place, purchase in reversed(list(enumerate(purchases))):
            if purchase.reward + refund >= -ROUNDING:
                purchases[place] = purchase._replace(reward=max(purchase.reward + refund, 0.0))
                self._change(own.with_purchases(purchases))
                self._count(own.episode, purchase, purchases[place].reward, metrics)
                return True
        return False

    def _add(self, before: Assignment, total: float, metrics: dict[str, float]) -> None:
        self._change(before._replace(reward=total))
        self._count(before.episode, Purchase(before.period, before.arm, before.reward), total, metrics)

    def _change(self, own: Assignment) -> None:
        visitor = own.visitor, own.episode
        self._assignments[visitor] = self._changed[visitor] = own

    def _count(self, episode: int, before: Purchase, total: float, metrics: dict[str, float]) -> None:
        if self._transaction.space.family == "bernoulli":
            squares = math.nan
        else:
            squares = total**2 - before.reward**2
        place = episode, before.period, before.arm
        self._added[place] = self._added.get(place, EMPTY).plus(Cell(0.0, total - before.reward, squares))
        self._metrics[episode].add(before.period, before.arm, 0.0, metrics)
        self._transaction.count_recorded(1)

    def _pass_over_what_files_had(self) -> None:
        """Leave out orders and refunds that a file brought first, so that they count once; see `imports.serving`."""
        memos = memos_of(self._transaction, {episode for episode, _, _ in self._added}, [AHEAD])
        used = []
        for place, added in self._added.items():
            ahead = memos.get((*place, AHEAD), EMPTY).total
            if known := within_lead(ahead, added.total):
                left = added.total - known
                self._added[place] = Cell(0.0, left, added.scatter * left / added.total)
                used.append(CountRow(*place, AHEAD, Cell(0.0, ahead - known)))
        put_memos(self._transaction, used)

    def _refuse_impossible(self) -> None:
        """Refuse outcomes that no longer fit their period's trials, as can happen after a file corrected it."""
        held: dict[tuple[int, str, int], Cell] = {}
        episodes = {episode for episode, _, _ in self._added}
        for row in as_rows(counts_in(self._transaction, episodes, {key for _, key, _ in self._added})):
            if row[:3] in self._added:
                held[row[:3]] = held.get(row[:3], EMPTY).plus(row.cell)
        for (episode, key, arm), added in self._added.items():
            cell = held.get((episode, key, arm), EMPTY)
            fitted_total(self._rows[episode].arms, arm, cell.trials, cell.total, added.total, key)

    def _visitor(self, credit: Credit) -> bytes:
        return digest(self._secret, checked_id(credit.visitor))

    def _receipt(self, credit: Credit) -> bytes:
        if credit.id is None:
            return b""
        return digest(self._secret, "id " + checked_id(credit.id, "an id"))


def _new_total(family: str, who: str, before: float, reward: float) -> float:
    """Return a visitor's total after this reward, or raise InputError if it leaves the family's range."""
    low, high = mean_range(family)
    if not low - ROUNDING <= before + reward <= high + ROUNDING:
        hint = ""
        if reward > 0:
            hint = "; a sale is 1, whatever its price, and several purchases need the poisson family"
        raise InputError(f"{who} has {before:g}, and {reward:+g} would leave the {family} range{hint}")
    return min(max(before + reward, low), high)
