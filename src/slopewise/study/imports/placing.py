"""Finding a history's arms among the study's, and adding those that it may add."""

from collections.abc import Sequence
from itertools import compress
from typing import cast

import numpy as np

from slopewise.model.arms import Arms
from slopewise.model.errors import InputError
from slopewise.model.history import History, Past
from slopewise.model.names import AnyName
from slopewise.model.payoffs import has_payoffs
from slopewise.model.placing import subset
from slopewise.study.arms import (
    add_own,
    extend_list,
    find_arm,
    in_study,
    listed_arms,
    name_of_point,
    position_in,
    refuse_too_many,
    roams,
    with_arm,
)
from slopewise.study.database.rows import LISTED, RANGED, SEEN, EpisodeRow
from slopewise.study.database.transaction import Transaction
from slopewise.study.imports.incoming import Imported
from slopewise.study.prices import far_prices, too_far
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
            by_episode.append([position_in(row, name_of_point(point)) for point in points])
        else:
            by_episode.append(cast(list[int], lookup(past.arms, row.arms)))
    return by_episode


def offer_undone_arms(transaction: Transaction, episodes: Sequence[Imported]) -> list[AnyName]:
    """Offer again the undone arms that these episodes bring trials for, and return their names.

    A study's list only grows, so an undo cannot delete the arms that its import added. It retires those that have no
    counts left, and notes them in the setting `undone_arms`. An import with `add_arms` treats such an arm as new: it
    is offered, with the payoff, coordinates and group of that file, and undoing that import retires it once more.
    An arm stops being undone when it is offered in any way, or when the user retires it.
    """
    undone = transaction.undone_arms()
    if not undone:
        return []
    on_list = [episode for episode in episodes if episode.row.origin == LISTED]
    listed = listed_arms(transaction)
    active = transaction.active.copy()
    names = []
    for _, past, places in on_list:
        for their_place, place in enumerate(places):
            if not active[place] and place in undone and past.counts[0, their_place]:
                listed = _with_their_arm(listed, past.arms, their_place, place)
                active[place] = True
                names.append(listed.names[place])
    if names:
        transaction.set_listed(listed, active)
        for episode in on_list:
            episode.row.extend(listed)
    return names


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
    """Add to the study's list each of these arms that it lacks, but refuse a far price: all episodes would get it."""
    count_before = len(listed_arms(transaction))
    for place, name in enumerate(theirs.names):
        listed = listed_arms(transaction)
        if find_arm(listed, name) is None:
            extend_list(transaction, _with_their_arm(listed, theirs, place))
    listed = listed_arms(transaction)
    is_known = np.arange(len(listed)) < count_before
    is_far = far_prices(listed, transaction.settings.get("arm_name", ""), ~is_known, is_known)
    if is_far.any():
        remedy = "Correct it in the file, or first add it with: study arm STUDY PRICE --confirm"
        raise InputError(too_far(list(compress(listed.names, is_far)), remedy))


def _with_their_arm(listed: Arms, theirs: Arms, their_place: int, place: int | None = None) -> Arms:
    """Return the list with one of a file's arms: at its end, or at `place` under the name that it has there."""
    name = theirs.names[their_place] if place is None else listed.names[place]
    coords = None
    if theirs.values and listed.values:
        coords = theirs.values[their_place]
    payoff = None
    if has_payoffs(theirs) and has_payoffs(listed):
        payoff = theirs.payoff[their_place]
    group = theirs.groups and theirs.groups[their_place]
    return with_arm(listed, name, coords, payoff, group, place=place)
