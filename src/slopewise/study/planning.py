"""Deciding for a study's episodes: read, compute with no lock held, and store all of it or none."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from slopewise.episode.decision import Decision
from slopewise.formats.encoding import encode_name
from slopewise.model.arms import has_payoffs, paid
from slopewise.model.errors import InputError, some
from slopewise.model.names import AnyName, text_of
from slopewise.model.periods import period_key
from slopewise.study.database.plans import add_plans, plans_of
from slopewise.study.database.rows import EpisodeRow, encode_traits
from slopewise.study.database.transaction import Transaction
from slopewise.study.learning import Store
from slopewise.study.outlook import Outlook, offered_by
from slopewise.study.settings import revise


class PlannedAlready(InputError):
    """Another process got there first."""


def decide(
    store: Store,
    names: Sequence[AnyName],
    compute: Callable[[Outlook], list[Decision]],
    batch: AnyName,
    is_plan: bool = True,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    scheduled: bool = False,
) -> dict[str, dict[AnyName, int]]:
    """Each episode's trials for its arms on offer, by the episode's key. A plan opens a period, unlike one choice.

    `options` are those of `Study.episode`, by key, and are stored with the decisions. A `scheduled` plan
    replaces none of its batch, and no longer waits for the visitors that earlier plans expected.
    """
    if batch is not None:
        encode_name(batch)
    over: list[AnyName] = []

    def prepare(transaction: Transaction, rows: list[EpisodeRow]) -> bool:
        if closed := [row.name for row in rows if row.closed]:
            raise InputError(f"the episode {some(closed)} is closed")
        if scheduled:
            if plans_of(transaction, rows, period_key(batch)):
                raise PlannedAlready("this period has been planned")
            for row in rows:
                row.state.withdraw(row.state.pending)
        revised = (
            bool(options) and sum(revise(transaction.arms, row, (options or {}).get(row.key, {})) for row in rows) > 0
        )
        if batch is not None:
            transaction.load_keyed(rows, [period_key(batch)])
        if batch is not None and not scheduled:
            over[:] = _withdraw_earlier(transaction, rows, batch)
        return revised

    while True:
        outlooks = store.outlooks(names, prepare)
        made = {row.key: (row, decision) for o in outlooks for row, decision in zip(o.rows, compute(o), strict=True)}
        arms, active = outlooks[0].arms, outlooks[0].active
        with store.writing() as transaction:
            rows = transaction.named(names, add=True)
            # Outcomes that came in meanwhile do no harm to a decision, but other arms or payoffs would.
            same = transaction.arms == arms and np.array_equal(transaction.active, active)
            if not same or any(
                row.revision != made[row.key][0].revision
                and encode_traits(row.traits) != encode_traits(made[row.key][0].traits)
                for row in rows
            ):
                continue
            revised = prepare(transaction, rows)
            for row in rows:
                earlier, decision = made[row.key]
                row.state.expect(decision)
                row.state.next_check, row.dormant = earlier.state.next_check, False
                if is_plan:
                    row.state.open_period(batch)
            if is_plan:
                add_plans(transaction, rows, (paid(arms, row.traits.payoff).payoff for row in rows))
            transaction.save(rows, taught=revised)
        break
    if over:
        message = f"batch {text_of(batch)!r} already has most of its outcomes for {some(over)}"
        warnings.warn(f"{message}; to plan the next period, give it a `batch` name of its own", stacklevel=3)
    unpriced = [row.name for row in rows if row.traits.payoff is None]
    if unpriced and not has_payoffs(arms) and any(outlook.others_are_paid for outlook in outlooks):
        warnings.warn(
            f"other episodes have payoffs of their own, but every arm pays 1 in {some(unpriced)}", stacklevel=3
        )
    splits = {}
    for row in rows:
        offered, trials = offered_by(arms, active, row.traits).tolist(), made[row.key][1].trials.tolist()
        splits[row.key] = {name: count for name, count, on in zip(arms.names, trials, offered, strict=True) if on}
    return splits


def _withdraw_earlier(transaction: Transaction, rows: list[EpisodeRow], batch: AnyName) -> list[AnyName]:
    """What is still unreported of an earlier plan of this batch will not come.

    Returns the episodes that have reported most of it.
    """
    earlier = {plan.episode: plan for plan in plans_of(transaction, rows, period_key(batch))}
    planned, over = [row for row in rows if row.id in earlier], []
    for row in planned:
        period, plan = row.state.log.find(batch), earlier[row.id]
        had, payoff = (
            period.counts[0] if period else np.zeros(len(transaction.arms)),
            paid(transaction.arms, row.traits.payoff).payoff,
        )
        if plan.payoff is not None and (np.abs(plan.payoff - payoff)[had > 0] > 0).any():
            raise InputError(
                f"batch {text_of(batch)!r} of episode {row.name!r} has outcomes at other payoffs, whose worth "
                "this plan would change; give it a `batch` name of its own"
            )
        row.state.withdraw(np.clip(plan.trials - (had - plan.reported), 0, plan.trials))
        over += [row.name] * bool(2 * had.sum() > plan.trials.sum())
    return over
