"""Finding a history's arms among the study's, and adding those that it may add."""

from collections.abc import Iterable
from typing import Any, cast

from slopewise.model.arms import Arms
from slopewise.model.errors import InputError
from slopewise.model.history import History, Past
from slopewise.model.payoffs import has_payoffs
from slopewise.model.placing import subset
from slopewise.study.arms import (
    add_own,
    extend_list,
    find_arm,
    in_study,
    listed_arms,
    position_in,
    refuse_too_many,
    roams,
    with_arm,
)
from slopewise.study.database.rows import LISTED, RANGED, SEEN, EpisodeRow
from slopewise.study.database.transaction import Transaction
from slopewise.study.imports.incoming import Imported
from slopewise.study.refusals import check_each


def places_of(transaction: Transaction, history: History, rows: list[EpisodeRow], add_arms: bool) -> list[list[int]]:
    """Return where each episode's arms stand among those that it has in the study, which grow if need be."""
    keeps_own = bool(transaction.listed is None or transaction.settings.get("own_arms"))
    found: dict[tuple[int, int], tuple[Arms, list[int | None]]] = {}

    def lookup(theirs: Arms, ours: Arms) -> list[int | None]:
        key = id(theirs), id(ours)
        if key not in found:
            places: list[int | None] = list(range(len(ours)))
            if theirs.names != ours.names:
                places = [find_arm(ours, name) for name in theirs.names]
            found[key] = ours, places  # the arms are kept, so that their id stays theirs
        return found[key][1]

    for row, past in zip(rows, history.pasts, strict=True):
        places: list[int | None] = [None]  # a new episode in a study without a list has no arms yet
        if row.origin:
            places = lookup(past.arms, row.arms)
        try:
            _add_missing_arms(transaction, row, past, places, keeps_own=keeps_own, add_arms=add_arms)
        except InputError as error:
            raise InputError(f"episode {row.name!r}: {error}") from None
    check_each(((row.name, row) for row in rows), lambda row: refuse_too_many(transaction, row))
    for row in rows:
        if row.origin == LISTED:
            row.extend(listed_arms(transaction))
    by_episode = []
    for row, past in zip(rows, history.pasts, strict=True):
        if row.origin == RANGED:
            points = in_study(transaction, past.arms).values
            by_episode.append([position_in(row, _name_of_point(point)) for point in points])
        else:
            by_episode.append(cast(list[int], lookup(past.arms, row.arms)))
    return by_episode


def _name_of_point(point: tuple[Any, ...]) -> Any:
    """Return a point's value if there is one axis, and otherwise the tuple of its values."""
    if len(point) == 1:
        return point[0]
    return point


def offer_undone_arms(transaction: Transaction, episodes: Iterable[Imported]) -> None:
    """Offer again the arms that went with an undone import, if these episodes bring trials for them."""
    undone = transaction.undone_arms()
    if not undone:
        return
    tried: set[int] = set()
    for row, past, places in episodes:
        if row.origin == LISTED:
            tried.update(place for place, trials in zip(places, past.counts[0], strict=True) if trials)
    if returning := [arm for arm in undone if arm in tried]:
        active = transaction.active.copy()
        active[returning] = True
        transaction.set_listed(listed_arms(transaction), active)


def _add_missing_arms(
    transaction: Transaction, row: EpisodeRow, past: Past, places: list[int | None], *, keeps_own: bool, add_arms: bool
) -> None:
    """Give the episode, or the study's list, the imported arms that it lacks; or raise InputError if that is barred.

    Args:
        places: each imported arm's position among the row's arms, or None if the row lacks it.
        keeps_own: whether a new episode gets arms of its own when they are not the study's whole list.
        add_arms: whether the user allows additions to the study's list, or to arms that were stated.
    """
    theirs = past.arms
    if not row.id and keeps_own and (None in places or len(set(places)) < len(row.arms)):
        own = in_study(transaction, theirs)
        if past.payoff is None and roams(transaction, own):
            add_own(row, own, RANGED)
        else:
            add_own(row, own, SEEN)
        if transaction.listed and has_payoffs(transaction.listed) and has_payoffs(own):
            row.traits = row.traits._replace(payoff=own.payoff)
        return
    if None not in places or row.origin == RANGED:
        return
    if not add_arms and row.origin != SEEN:
        lacking = theirs.names[places.index(None)]
        whose = "the study" if row.origin == LISTED else "its arms"
        raise InputError(f"arm {lacking!r} is not in {whose}; add it first, or import with `add_arms`")
    if row.origin == LISTED:
        _extend_list(transaction, theirs)
    else:
        missing = [arm for arm, place in enumerate(places) if place is None]
        add_own(row, in_study(transaction, subset(theirs, missing)), SEEN)


def _extend_list(transaction: Transaction, theirs: Arms) -> None:
    """Add to the study's list each of these arms that it lacks."""
    for place, name in enumerate(theirs.names):
        listed = listed_arms(transaction)
        if find_arm(listed, name) is None:
            coords = None
            if theirs.values and listed.values:
                coords = theirs.values[place]
            payoff = None
            if has_payoffs(theirs) and has_payoffs(listed):
                payoff = theirs.payoff[place]
            arms = with_arm(listed, name, coords, payoff, theirs.groups and theirs.groups[place])
            extend_list(transaction, arms)
