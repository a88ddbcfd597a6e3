"""Deciding for a study's episodes: read, compute with no lock held, and store all of it or none."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from slopewise.episode.chooser import Chooser
from slopewise.episode.decision import Decision
from slopewise.episode.ranges import refined
from slopewise.episode.safeguards import Unsplittable
from slopewise.episode.search import Search
from slopewise.episode.terms import FIND
from slopewise.formats.encoding import encode_name
from slopewise.model.arms import MOST_COMPARED, playable
from slopewise.model.errors import InputError, some, warn
from slopewise.model.names import AnyName, text_of
from slopewise.model.periods import period_key
from slopewise.model.wording import counted
from slopewise.study.access import Access
from slopewise.study.arms import ensure_arms, lacks_payoffs, offered_in
from slopewise.study.changes import Snapshot, difference
from slopewise.study.database.counts import episodes_with_counts
from slopewise.study.database.fits import store_fit
from slopewise.study.database.loading import bare_or_new, with_counts, with_traffic
from slopewise.study.database.plans import Plan, add_plans, plans_of
from slopewise.study.database.rows import LISTED, RANGED, EpisodeRow, settings_columns
from slopewise.study.database.saving import insert_new, save, save_progress
from slopewise.study.database.transaction import Transaction
from slopewise.study.learning import LoadedEpisodes, Refit
from slopewise.study.naming import episode_key
from slopewise.study.prices import UNCONFIRMED_REMEDY, too_far
from slopewise.study.recording import check_period
from slopewise.study.refusals import OnRefusal, Refused, check_each
from slopewise.study.settings import Settings, any_has_trials, distinct_among, revise_all

EPISODES_PER_PART = 100  # episodes whose scheduled plans are stored in one transaction
PAUSE_SECONDS = 0.05  # seconds between two such, in which waiting writers get the lock


class PlannedAlready(InputError):
    """Another process got there first."""


class _Changed(InputError):
    """Arms or settings are not those that the decisions were made for."""


@dataclass(frozen=True)
class PlanRequest:
    """Decisions to make and store.

    Attributes:
        names: of the episodes. New ones are created.
        compute: gives each one's decision.
        period: the name of the period that the plans open; None for one that each episode makes up.
        is_plan: False for a single choice, which opens no period.
        settings: changes by the episode's key, which are stored with the decisions.
        is_scheduled: it replaces no plan of its period, and no longer waits for the visitors of earlier plans.
        note: is logged as a change.
        dry_run: nothing is stored.
        on_refusal: is called with each episode that cannot be planned, and the others are then planned without it.
    """

    names: Sequence[AnyName]
    compute: Callable[[LoadedEpisodes], list[Decision]]
    period: AnyName = None
    is_plan: bool = True
    settings: Mapping[str, Settings] = field(default_factory=dict)
    is_scheduled: bool = False
    note: str = ""
    dry_run: bool = False
    on_refusal: OnRefusal = None


class _Prepared(NamedTuple):
    """What was done to the rows before they were decided for."""

    touched: set[str]  # the keys of those whose settings changed, or whose period had a plan
    invalidates_fits: bool
    mostly_reported: list[AnyName]  # those that have most of the outcomes of an earlier plan of the period


class _Computed(NamedTuple):
    loaded: LoadedEpisodes
    prepared: _Prepared
    decisions: list[Decision]
    read: Transaction  # which has ended; it tells what the study was like


def decide(access: Access, request: PlanRequest) -> dict[str, dict[AnyName, int]]:
    """Return each episode's trials for its arms on offer, by key. If its settings change meanwhile, it starts again."""
    encode_name(request.period)
    while True:
        request, computed = _compute_what_can_be(access, request)
        if computed is None:
            return {}
        with suppress(_Changed), access.writing(commit=not request.dry_run) as transaction:
            _store(transaction, request, computed)
            break
    if late := computed.prepared.mostly_reported:
        message = f"batch {text_of(request.period)!r} already has most of its outcomes for {some(late)}"
        warn(f"{message}; to plan the next period, give it a `batch` name of its own")
    rows, choosers, _ = computed.loaded
    return {
        row.key: dict(
            compress(zip(chooser.arms.names, decision.trials.tolist(), strict=True), chooser.offered.tolist())
        )
        for row, chooser, decision in zip(rows, choosers, computed.decisions, strict=True)
    }


def decide_in_parts(access: Access, request: PlanRequest) -> int:
    """Compute once, but store a few episodes at a time, so that visitors never wait long. Returns how many were stored.

    A part whose episodes have been changed or planned meanwhile is left out, for the caller to ask for again.
    """
    request, computed = _compute_what_can_be(access, request)
    if computed is None:
        return 0
    rows, choosers, fits = computed.loaded
    if len(rows) != 1:  # the fits for a plan of many are not stored, even with a last part of one episode
        fits = {}
    stored = 0
    for start in range(0, len(rows), EPISODES_PER_PART):
        part = slice(start, start + EPISODES_PER_PART)
        loaded = LoadedEpisodes(rows[part], choosers[part], fits)
        own = computed._replace(loaded=loaded, decisions=computed.decisions[part])
        if start:
            computed.read.unstored_packs = {}  # the first part has stored them
            time.sleep(PAUSE_SECONDS)
        with suppress(_Changed, PlannedAlready), access.writing() as transaction:
            _store(transaction, replace(request, names=request.names[part]), own)
            stored += len(loaded.rows)
    return stored


def _compute_what_can_be(access: Access, request: PlanRequest) -> tuple[PlanRequest, _Computed | None]:
    """Return the request without the episodes that were refused, and its decisions if any episode is left."""
    while request.names:
        try:
            return request, _compute(access, request)
        except Refused as refused:
            refused.report_to(request.on_refusal)
            keys = set(map(episode_key, refused.reasons))
            request = replace(request, names=[name for name in request.names if episode_key(name) not in keys])
    return request, None


def _compute(access: Access, request: PlanRequest) -> _Computed:
    with access.reading() as transaction:
        rows = with_counts(transaction, bare_or_new(transaction, request.names, distinct_among(request.settings)))
        prepared = _prepare(transaction, request, rows)
        refit = Refit(access, transaction, rows, prepared.invalidates_fits)
    loaded = refit.learned()
    try:
        return _Computed(loaded, prepared, request.compute(loaded), transaction)
    except Unsplittable as error:
        names = {id(chooser): row.name for row, chooser in zip(rows, loaded.choosers, strict=True)}
        raise Refused({names[id(culprit)]: problem for culprit, problem in error.problems}) from None
    except InputError as error:
        if len(rows) > 1:
            raise
        raise Refused({rows[0].name: str(error)}) from None


def _prepare(transaction: Transaction, request: PlanRequest, rows: list[EpisodeRow]) -> _Prepared:
    """Bring the rows to the state in which they are decided for, or refuse them."""
    if closed := [row.name for row in rows if row.closed]:
        raise InputError(f"the episode {some(closed)} is closed")
    earlier: list[Plan] = []
    if request.period is not None:
        earlier = plans_of(transaction, rows, [period_key(request.period)])
    if earlier and request.is_scheduled:
        raise PlannedAlready("this period has been planned")
    revised = revise_all(transaction, rows, request.settings)
    woken = [row for row in rows if row.dormant]
    check_each(((row.name, row) for row in rows), lambda row: ensure_arms(transaction, row))
    for row in rows:
        row.dormant = False
        if row.origin == RANGED:
            row.extend(refined(row.arms, row.state.counts[0]))
        if request.is_scheduled:
            row.state.withdraw(row.state.pending)
    others_are_paid = any(row.traits.payoff is not None for row in rows)
    check_each(((row.name, row) for row in rows), lambda row: _check(transaction, request, row, others_are_paid))
    if request.period is not None:
        check_period(transaction, rows, request.period)

    latest = {plan.episode: plan for plan in earlier}
    replanned = [row for row in rows if row.id in latest]
    for row in replanned:
        row.earlier_draw = latest[row.id].draw(len(row.arms))
    check_each(
        ((row.name, row) for row in replanned), lambda row: _refuse_revaluing(row, latest[row.id], request.period)
    )
    mostly_reported = [row.name for row in replanned if _withdraw_earlier(row, latest[row.id], request.period)]
    touched = {row.key for row in (*revised, *woken, *replanned)}
    return _Prepared(touched, bool(woken) or any_has_trials(revised), mostly_reported)


def _store(transaction: Transaction, request: PlanRequest, computed: _Computed) -> None:
    """Store the decisions. Only episodes that need more than their plan stored are read again, under the lock."""
    loaded = computed.loaded
    rows = list(loaded.rows)
    unsure = _unsure_places(transaction, request, computed)
    again = _read_again(transaction, request, computed, unsure)
    for place, row in zip(unsure, again, strict=True):
        rows[place] = row
    insert_new(transaction, again)

    for row, decision in zip(rows, computed.decisions, strict=True):
        _expect(row, decision, request)
    if request.note and len(rows) == 1:
        rows[0].changes.append(request.note)
    transaction.unstored_packs = computed.read.unstored_packs | transaction.unstored_packs
    if request.is_plan:
        add_plans(transaction, rows)
    whole = {*unsure, *(place for place, row in enumerate(rows) if row.changes)}
    save(transaction, [row for place, row in enumerate(rows) if place in whole])
    save_progress(transaction, [row for place, row in enumerate(rows) if place not in whole])
    if request.note and len(rows) > 1:
        transaction.note(f"{request.note} for {counted(len(rows), 'episode')}")
    if len(rows) == 1:  # the fits for a plan of many are soon outdated
        for fold, fit in loaded.unstored_fits.items():
            store_fit(transaction, fold, fit)


def _unsure_places(transaction: Transaction, request: PlanRequest, computed: _Computed) -> list[int]:
    """Return the positions of the episodes that cannot simply be stored as they were read."""
    rows = computed.loaded.rows
    read = computed.read
    is_same_study = transaction.listed == read.listed and np.array_equal(transaction.active, read.active)
    if not (request.is_plan and is_same_study):
        return list(range(len(rows)))
    stamps = transaction.stamps([row.id for row in rows])
    begun: set[int] = set()
    if request.period is not None and (key := period_key(request.period)):
        begun = episodes_with_counts(transaction, [row.id for row in rows], key)

    def is_unsure(row: EpisodeRow, chooser: Chooser, decision: Decision) -> bool:
        was_changed_by_others = stamps.get(row.id) != (row.version, row.state.decisions, row.traffic_record.text)
        changes_settings = row.key in computed.prepared.touched
        may_gain_arms = row.origin == RANGED or isinstance(chooser, Search)
        # The alarm has to keep a note of a plan with caps, or of one whose period has counts already.
        needs_its_traffic = bool(decision.caps) or row.id in begun
        return was_changed_by_others or changes_settings or may_gain_arms or needs_its_traffic

    return list(compress(range(len(rows)), map(is_unsure, rows, computed.loaded.choosers, computed.decisions)))


def _read_again(
    transaction: Transaction, request: PlanRequest, computed: _Computed, places: list[int]
) -> list[EpisodeRow]:
    """Return these episodes as they now are, prepared in the same way."""
    if not places:
        return []
    names = [request.names[place] for place in places]
    rows = with_traffic(transaction, bare_or_new(transaction, names, distinct_among(request.settings)))
    if _prepare(transaction, request, rows).invalidates_fits:
        transaction.invalidate_fits()
    for row, place in zip(rows, places, strict=True):
        _catch_up(transaction, row, computed.loaded.rows[place], computed.loaded.choosers[place])
    return rows


def _catch_up(transaction: Transaction, row: EpisodeRow, earlier: EpisodeRow, chooser: Chooser) -> None:
    """Apply to a freshly read row what deciding did to its earlier copy.

    Outcomes that came meanwhile do no harm, but other arms or settings would, so those raise _Changed.
    """
    offered = offered_in(transaction, row)
    if settings_columns(row) != settings_columns(earlier) or (offered != chooser.offered[: len(offered)]).any():
        raise _Changed
    if isinstance(chooser, Search):
        if row.state.decisions != earlier.state.decisions:  # two workers must not get one arm
            raise _Changed
        if row.origin == RANGED:
            row.extend(chooser.arms)
        row.state.patience = chooser.state.patience
    row.state.next_check = earlier.state.next_check


def _expect(row: EpisodeRow, decision: Decision, request: PlanRequest) -> None:
    """Make the decision the row's latest, with its trials pending."""
    before = None
    if not request.is_scheduled and decision.safeguards not in (None, row.state.safeguards):
        before = Snapshot.of(row)
    row.state.expect(decision)
    if before:
        row.changes.append(difference(before, Snapshot.of(row)))
    if request.is_plan:
        row.state.open_period(request.period)
    else:
        row.state.log.traffic.choose(1)
        row.is_latest_a_plan = False


def _refuse_revaluing(row: EpisodeRow, plan: Plan, name: AnyName) -> None:
    """Refuse to plan a period again at new payoffs if it has outcomes at the earlier plan's."""
    period = row.state.log.find(name)
    if period and (np.abs(plan.payoff(len(row.arms)) - row.paid.payoff)[period.counts[0] > 0] > 0).any():
        raise InputError(
            f"batch {text_of(name)!r} has outcomes at other payoffs, whose worth this plan would change; give it a "
            "`batch` name of its own"
        )


def _withdraw_earlier(row: EpisodeRow, plan: Plan, name: AnyName) -> bool:
    """Stop waiting for the unreported trials of the period's earlier plan. Returns whether most were reported."""
    arms = len(row.arms)
    period = row.state.log.find(name)
    had = period.counts[0] if period else np.zeros(arms)
    trials = plan.trials(arms)
    row.state.withdraw(np.clip(trials - (had - plan.reported(arms)), 0, trials))
    return bool(2 * had.sum() > trials.sum())


def _check(transaction: Transaction, request: PlanRequest, row: EpisodeRow, others_are_paid: bool) -> None:
    """Refuse an episode that cannot be planned as it is."""
    if lacks_payoffs(transaction, row, others_are_paid):
        raise InputError(
            f"other episodes have payoffs of their own, but {row.name!r} has none; give it a `payoff` for each arm, "
            "which may be 1"
        )
    # Where the study's list is gathered from episodes that each had their own arms, it is no episode's.
    if transaction.settings.get("unshared") and row.origin == LISTED:
        has_chosen_among_them = row.traits.allowed is not None or row.traits.payoff is not None
        if not has_chosen_among_them and not row.state.counts[0].any():
            raise InputError(f"in this study episodes have arms of their own; give {row.name!r} `arms` or `allowed`")
    if row.traits.unconfirmed and not request.is_scheduled:  # a server goes on without them
        raise InputError(too_far([row.arms.names[arm] for arm in row.traits.unconfirmed], UNCONFIRMED_REMEDY))
    if (
        len(row.arms) > MOST_COMPARED
        and (row.traits.aim or transaction.settings.get("aim")) != FIND
        and row.arms.variance != 0
    ):
        playable(row.arms)
