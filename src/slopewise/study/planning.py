"""Deciding for a study's episodes: read, compute with no lock held, and store all of it or none."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from slopewise.episode.chooser import Chooser
from slopewise.episode.decision import Decision, Request
from slopewise.episode.ranges import refined
from slopewise.episode.safeguards import Unsplittable
from slopewise.episode.search import Search
from slopewise.formats.encoding import encode_name
from slopewise.model.errors import InputError, some
from slopewise.model.names import AnyName, text_of
from slopewise.model.periods import period_key
from slopewise.model.wording import counted
from slopewise.study.access import Access
from slopewise.study.arms import ensure_arms, lacks_payoffs, offered_in
from slopewise.study.changes import difference, settings_in_words
from slopewise.study.database.fits import store_fit
from slopewise.study.database.plans import Plan, add_plans, plans_of
from slopewise.study.database.rows import LISTED, RANGED, EpisodeRow
from slopewise.study.database.transaction import Transaction
from slopewise.study.learning import Looked, look
from slopewise.study.recording import check_period
from slopewise.study.settings import distinct_among, identity_of, revise_all


class PlannedAlready(InputError):
    """Another process got there first."""


class _Changed(InputError):
    """Arms or settings are not those that the decisions were made for."""


def decide(
    access: Access,
    names: Sequence[AnyName],
    compute: Callable[[Looked], list[Decision]],
    period: AnyName,
    is_plan: bool = True,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    scheduled: bool = False,
    note: str = "",
    dry_run: bool = False,
) -> dict[str, dict[AnyName, int]]:
    """Each episode's trials for its arms on offer, by the episode's key. A plan opens a period, unlike one choice.

    `options` are those of `Study.episode`, by key, and are stored with the decisions. A `scheduled` plan
    replaces none of its period, and no longer waits for the visitors that earlier plans expected.
    `done` is told how many episodes are. A `note` is logged as a change.
    """
    encode_name(period)
    over, distinct = list[AnyName](), distinct_among(options or {})

    def prepare(transaction: Transaction, rows: list[EpisodeRow]) -> bool:
        if closed := [row.name for row in rows if row.closed]:
            raise InputError(f"the episode {some(closed)} is closed")
        if scheduled and plans_of(transaction, rows, period_key(period)):
            raise PlannedAlready("this period has been planned")
        taught = revise_all(transaction, rows, options or {})[1]
        for row in rows:
            ensure_arms(transaction, row)
            taught, row.dormant = taught or row.dormant, False
            if row.origin == RANGED:
                row.extend(refined(row.arms, row.state.counts[0]))
            if scheduled:
                row.state.withdraw(row.state.pending)
        _refuse_unpaid(transaction, rows)
        _refuse_borrowed(transaction, rows)
        if period is not None:
            check_period(transaction, rows, period)
            over[:] = () if scheduled else _withdraw_earlier(transaction, rows, period)
        return taught

    while True:
        looked = look(access, names, prepare, distinct)
        decisions = _computed(looked, compute)
        with suppress(_Changed), access.writing(commit=not dry_run) as transaction:
            rows = transaction.named(names, distinct)
            taught = prepare(transaction, rows)
            for row, earlier, core, decision in zip(rows, looked.rows, looked.cores, decisions, strict=True):
                # Outcomes that came in meanwhile do no harm to a decision, but other arms or payoffs would.
                offered = offered_in(transaction, row)
                if identity_of(row) != identity_of(earlier) or (offered != core.offered[: len(offered)]).any():
                    raise _Changed
                if isinstance(core, Search):  # two workers must not get one arm
                    if row.state.decisions != earlier.state.decisions:
                        raise _Changed
                    row.extend(core.arms if row.origin == RANGED else row.arms)
                is_guarded = not scheduled and decision.guards not in (None, row.state.guards)
                before = settings_in_words(row) if is_guarded else None
                row.state.expect(decision)
                row.changes += [difference(before, settings_in_words(row))] if before else []
                row.state.next_check = earlier.state.next_check
                if is_plan:
                    row.state.open_period(period)
                else:
                    row.state.log.traffic.choose(1)
                row.changes += [note] * (bool(note) and len(rows) == 1)
            transaction.save(rows, taught)
            if note and len(rows) > 1:
                transaction.note(f"{note} for {counted(len(rows), 'episode')}")
            if is_plan:
                add_plans(transaction, rows)
            for name, fit in looked.unstored.items() if len(rows) == 1 else ():  # a plan of many is soon outdated
                store_fit(transaction, name, fit)
            break
    if over:
        message = f"batch {text_of(period)!r} already has most of its outcomes for {some(over)}"
        warnings.warn(f"{message}; to plan the next period, give it a `batch` name of its own", stacklevel=3)
    return {
        row.key: {
            name: n
            for name, n, on in zip(row.arms.names, made.trials.tolist(), core.offered.tolist(), strict=True)
            if on
        }
        for row, core, made in zip(rows, looked.cores, decisions, strict=True)
    }


def is_current(plan: Plan, core: Chooser) -> bool:
    """Whether it is the latest decision, no outcome has come since, and all its arms are still on offer."""
    state = core.state
    is_latest = plan.number == state.decisions and plan.seen == state.counts[:2].sum(axis=1).tolist()
    return is_latest and not plan.trials[~core.offered[: len(plan.trials)]].any()


def next_split(core: Chooser, trials: int) -> Decision:
    """What a plan made now would be, under the safeguards that stay in force."""
    return core.split(1 if isinstance(core, Search) else trials, Request(), None)


def _computed(looked: Looked, compute: Callable[[Looked], list[Decision]]) -> list[Decision]:
    try:
        return compute(looked)
    except InputError as error:
        place = looked.cores.index(error.experiment) if isinstance(error, Unsplittable) else 0
        raise InputError(f"episode {looked.rows[place].name!r}: {error}") from None


def _refuse_unpaid(transaction: Transaction, rows: list[EpisodeRow]) -> None:
    others_have = any(row.traits.payoff is not None for row in rows)
    if unpaid := [row.name for row in rows if lacks_payoffs(transaction, row, others_have)]:
        raise InputError(
            f"other episodes have payoffs of their own, but {some(unpaid)} has none; give it a `payoff` for each arm, "
            "which may be 1"
        )


def _withdraw_earlier(transaction: Transaction, rows: list[EpisodeRow], name: AnyName) -> list[AnyName]:
    """What is still unreported of an earlier plan of this period will not come.

    Returns the episodes that have reported most of it.
    """
    earlier, over = {plan.episode: plan for plan in plans_of(transaction, rows, period_key(name))}, []
    for row in (row for row in rows if row.id in earlier):
        period, plan = row.state.log.find(name), earlier[row.id]
        had = period.counts[0] if period else np.zeros(len(row.arms))
        if plan.payoff is not None and (np.abs(plan.payoff - row.paid.payoff)[had > 0] > 0).any():
            raise InputError(
                f"batch {text_of(name)!r} of episode {row.name!r} has outcomes at other payoffs, whose worth "
                "this plan would change; give it a `batch` name of its own"
            )
        row.state.withdraw(np.clip(plan.trials - (had - plan.reported), 0, plan.trials))
        over += [row.name] * bool(2 * had.sum() > plan.trials.sum())
    return over


def _refuse_borrowed(transaction: Transaction, rows: list[EpisodeRow]) -> None:
    """Where the study's list is gathered from episodes that each had their own arms, it is no episode's."""
    for row in rows if transaction.settings.get("unshared") else ():
        if (
            row.origin == LISTED
            and row.traits.allowed is None
            and row.traits.payoff is None
            and not row.state.counts[0].any()
        ):
            raise InputError(f"in this study episodes have arms of their own; give {row.name!r} `arms` or `allowed`")
