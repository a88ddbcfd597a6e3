"""Bringing arms, and whole histories, into another space."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model.arms import Arms, Space, revised
from slopewise.model.axes import middle_of
from slopewise.model.errors import InputError, some, warn
from slopewise.model.history import History, Past, checked_history, distinct_arms, history_of
from slopewise.model.names import AnyName
from slopewise.model.periods import PeriodLog
from slopewise.model.pooling import pooled


def in_space(arms: Arms, space: Space) -> Arms:
    """The same arms by their values, which go with the axes by name or, if either space is implied, by order.

    On an axis that they lack, they lie in the middle.
    """
    if arms.space == space:
        return arms
    if arms.family != space.family:
        raise InputError(f"these arms have {arms.family} rewards, but the others have {space.family}")
    theirs = list(arms.space.axes)
    points = None
    if space.axes and (space.is_implied or arms.space.is_implied) and len(theirs) == len(space.axes):
        points = arms.values
    elif theirs and set(theirs) <= set(space.axes):
        middle = {name: middle_of(axis) for name, axis in space.axes.items()}
        points = [tuple((middle | dict(zip(theirs, row, strict=True))).values()) for row in arms.values]
    elif space.axes:
        raise InputError(
            f"these arms need points on the axes {some(space.axes)}, and have {some(theirs) or 'only names'}"
        )
    reference = arms.reference if points is arms.values else None
    return Arms(points, names=arms.names, payoff=arms.payoff, groups=arms.groups, space=space, reference=reference)


def beside(arms: Arms, listed: Arms) -> Arms | None:
    """`arms` in the space of `listed`, or those of them that have a place there; None if none has.

    Without a space that both were made in, an arm lies where the one of its name does.
    """
    space = listed.space
    are_both_stated = not space.is_implied and not arms.space.is_implied
    if arms.space == space or not space.axes or (arms.space.axes and are_both_stated):
        return in_space(arms, space)
    known = {place: listed.position(name) for place, name in enumerate(arms.names) if name in listed}
    alike = len(arms.space.axes) == len(space.axes) and bool(arms.groups) == bool(listed.groups)
    if alike and all(arms.values[place] == listed.values[other] for place, other in known.items()):
        return in_space(arms, space)
    if not known:
        return None
    return subset(listed, list(known.values()), arms.payoff[list(known)])


def is_among(arms: Arms, listed: Arms) -> bool:
    """Whether `listed` has each of them, under its name and at its point."""
    pairs = zip(arms.names, arms.sites, strict=True)
    return all(name in listed and listed.sites[listed.position(name)] == site for name, site in pairs)


def subset(arms: Arms, places: Sequence[int], payoff: Floats | None = None) -> Arms:
    """Return some of the arms, which stay where they were."""
    coords = None
    if arms.values:
        coords = [arms.values[place] for place in places]
    if payoff is None:
        payoff = arms.payoff[list(places)]
    return Arms(
        coords,
        names=[arms.names[place] for place in places],
        payoff=payoff,
        groups=arms.groups and [arms.groups[place] for place in places],
        space=arms.space,
        reference=arms.reference,
    )


def with_reference(arms: Arms, reference: Floats | None) -> Arms:
    """Return arms on a relative scale as shares of this point, or else of their own largest."""
    if arms.reference is None or np.array_equal(arms.reference, reference):  # type: ignore[arg-type]
        return arms
    return revised(arms, reference=reference)


def placed_by_control(arms: Arms, control: int | None) -> Arms:
    """Return arms on a relative scale as shares of the control. One at 0 cannot be a reference."""
    if (
        control is None
        or arms.coords is None
        or arms.reference is None
        or not arms.coords[control, arms.space.relative_axes].all()
    ):
        return arms
    placed = with_reference(arms, arms.coords[control])
    if not placed.is_placed_by_control:
        placed = copy.copy(placed)  # others may share the arms
        placed.is_placed_by_control = True
    return placed


def joined_arms(arms: Arms, more: Arms) -> Arms:
    """`arms` and then `more`, which lie in the same space."""
    return Arms(
        [*arms.values, *more.values] or None,
        names=[*arms.names, *more.names],
        payoff=[*arms.payoff, *more.payoff],
        groups=arms.groups and [*arms.groups, *(more.groups or ())],
        space=arms.space,
        reference=arms.reference,
    )


def matched(history: object, arms: Arms, listed_only: bool = False) -> History:
    """`history` in the space of `arms`. A warning names the tried arms that have no place there.

    With `listed_only`, only `arms` themselves have a place.
    """
    if history is None:
        return history_of(arms.space, [], [], arms)
    history = checked_history(history)
    if history.space.family != arms.family:
        raise InputError(f"the history has {history.space.family} rewards, but the arms have {arms.family}")
    if history.listed is arms:
        return history
    if not (history.space.is_implied or arms.space.is_implied) and history.space.axes.keys() - arms.space.axes.keys():
        history = _without_other_axes(history, arms.space)
    moved = {id(own): _placed_beside(own, arms, listed_only) for own in distinct_arms(history)}
    if moved and not any(there for there, _ in moved.values()):
        raise InputError(
            f"the history's arms ({some(history.pasts[0].arms.names)}) share no name with these ({some(arms.names)})"
        )
    pasts = []
    unused = dict[AnyName, None]()
    for past in history.pasts:
        there, columns = moved[id(past.arms)]
        if len(columns) < len(past.arms):
            unused |= {name: None for k, name in enumerate(past.arms.names) if past.counts[0, k] and k not in columns}
            if there:
                past = past.over(there, columns)
            else:
                past = Past(arms, np.zeros((3, len(arms))), PeriodLog(), past.features)
        pasts.append(past._replace(arms=there or arms))
    if unused:
        warn(f"the history's trials of {some(unused)} are not used: these arms have no such name")
    within = listed_only or all(is_among(there, arms) for there, _ in moved.values() if there)
    listed = arms if within else None
    return history_of(arms.space, history.episodes, pasts, listed)


def _placed_beside(own: Arms, arms: Arms, listed_only: bool) -> tuple[Arms | None, list[int]]:
    """Return those of `own` that have a place in the space of `arms`, or None; and their indices in `own`."""
    placed = beside(own, arms)
    if placed is not None and listed_only:
        kept = [place for place, name in enumerate(placed.names) if name in arms]
        if not kept:
            return None, []
        placed = subset(placed, kept)
    if placed is None:
        return None, []
    if placed == arms:
        placed = arms
    return placed, [own.position(name) for name in placed.names]


def _without_other_axes(history: History, space: Space) -> History:
    """Return the history on only the axes that `space` has too, if any. Arms that then share a point are pooled."""
    columns = [column for column, name in enumerate(history.space.axes) if name in space.axes]
    if not columns or any(past.log.count for past in history.pasts):
        return history
    axes = list(history.space.axes.items())
    pasts = []
    fewer = Space(
        dict(axes[column] for column in columns), family=space.family, goal=space.goal, variance=space.variance
    )
    for past in history.pasts:
        found: dict[tuple[Any, ...], int] = {}
        places = [found.setdefault(tuple(row[k] for k in columns), len(found)) for row in past.arms.values]
        log = PeriodLog(metrics=past.log.metrics.moved(dict(enumerate(places))))
        pasts.append(Past(Arms(list(found), space=fewer), pooled(past.counts, np.array(places)), log, past.features))
    return history_of(fewer, history.episodes, pasts)


def admitted(arms: Arms, space: Space) -> Arms:
    """The arms of a further episode, in the space of the earlier ones."""
    for option in ("family", "goal", "variance"):
        if (theirs := getattr(arms, option)) != (ours := getattr(space, option)):
            raise InputError(f"these arms have the {option} {theirs!r}, but the other episodes have {ours!r}")
    return in_space(arms, space)


def relative_space(**options: Any) -> Space:
    """Return a space in which an arm is a number, placed as a share of its episode's reference.

    `options` are keyword arguments of Arms.
    """
    return Arms([0, 1], scale="relative", **options).space


def is_self_placed(arms: Arms) -> bool:
    """Return whether the arms' names are their coordinates."""
    return list(map(_as_tuple, arms.names)) == arms.values


def _as_tuple(name: object) -> tuple[object, ...]:
    if isinstance(name, tuple):
        return name
    return (name,)


def is_relative(space: Space) -> bool:
    return any(space.relative_axes)
