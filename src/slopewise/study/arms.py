"""A study's arms, and its episodes': comparing them, adding to them, and finding them by their text."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np

from slopewise.compiled.types import Bools
from slopewise.episode.ranges import first_points, with_point
from slopewise.episode.state import fresh_state
from slopewise.episode.terms import EARN, FIND, WEEK, Terms
from slopewise.formats.encoding import encode_name
from slopewise.model import checks
from slopewise.model.arms import MOST_COMPARED, Arms, playable, revised
from slopewise.model.errors import InputError, some, unknown
from slopewise.model.names import AnyName, Name, loose_key, plain, text_of
from slopewise.model.payoffs import has_payoffs
from slopewise.model.placing import in_space, is_relative, is_self_placed, joined_arms, subset, with_reference
from slopewise.model.wording import counted
from slopewise.study.database.offers import offers_for
from slopewise.study.database.rows import LISTED, RANGED, SEEN, STATED, EpisodeRow, Traits
from slopewise.study.database.transaction import Transaction
from slopewise.study.flags import check_same_type


def frozen(arms: Arms) -> Arms:
    """Return a list of arms as a study stores it: with its names checked, and no axis of zero width."""
    if checked_names(arms).bounds is None or not arms.imply_space:
        return arms
    bounds = []
    for low, high in arms.arguments()["bounds"]:
        if high > low:
            bounds.append([low, high])
        else:
            bounds.append([low, low + max(abs(low), 1)])
    return revised(arms, bounds=bounds)


def checked_names(arms: Arms) -> Arms:
    """Return the arms, or raise InputError if their names cannot be stored or do not differ as text."""
    texts: dict[str, Name] = {}
    for name in arms.names:
        encode_name(name)
        if not text_of(name).strip():
            raise InputError("an arm's name cannot be blank in a study")
        if texts.setdefault(text_of(name), name) is not name:
            raise InputError(
                f"arms {texts[text_of(name)]!r} and {name!r} read the same as text, so a study cannot tell them apart"
            )
    return arms


def differences(stored: Arms, given: Arms) -> list[str]:
    """Return how `given` differs from a study's arms, in words. Order and default bounds do not count."""
    found = []
    if missing := [name for name in stored.names if name not in given.names]:
        found.append(f"the study also has {some(missing)}")
    if extra := [name for name in given.names if name not in stored.names]:
        found.append(f"the study lacks {some(extra)}")
    ours = stored.arguments()
    theirs = given.arguments()
    options = ["scale", "trend", "family", "goal", "variance"]
    if not (stored.imply_space and given.imply_space):
        if stored.space != given.space:
            found.append("it has another space")
        options = []
    elif given.coords is not None and theirs["bounds"] != revised(given, bounds=None).arguments()["bounds"]:
        options.append("bounds")
    found += [f"its {key} is {ours[key]!r}, not {theirs[key]!r}" for key in options if ours[key] != theirs[key]]
    for key in ("coords", "payoff", "groups"):
        for name in (name for name in stored.names if name not in missing):
            mine, other = (
                side.get(key) and side[key][arms.position(name)] for side, arms in ((ours, stored), (theirs, given))
            )
            if mine != other:
                found.append(f"arm {name!r} has {key} {mine}, not {other}")
                break
    return found


def with_arm(
    arms: Arms, name: Name, coords: Any, payoff: float | None, group: AnyName = None, *, place: int | None = None
) -> Arms:
    """Return the list with one more arm, or with this one instead of that at `place`.

    It needs a payoff, coordinates and a group if the others have them.
    """
    values = arms.arguments()
    if place is None:
        refuse_lookalike(arms, name)
        place = len(arms)
    slot = slice(place, place + 1)
    if payoff is None and (arms.payoff != 1).any():
        raise InputError(f"arm {name!r} needs a payoff, as the study's other arms have")
    if (group is None) != (arms.groups is None):
        raise InputError(f"arm {name!r} needs a `group` if, and only if, the study's other arms have one")
    values["names"][slot] = [name]
    values.get("groups", [])[slot] = [group]
    if payoff is None:
        values["payoff"][slot] = [1.0]
    else:
        values["payoff"][slot] = [checks.number(payoff, f"the payoff of arm {name!r}")]
    if arms.coords is not None:
        if coords is None and isinstance(name, str) and arms.imply_space:
            raise InputError(f"arm {name!r} needs coords, as the study's other arms have")
        if coords is None:
            coords = name
        point = plain(coords)
        if type(point) is not tuple:
            point = (point,)
        if len(point) != arms.coords.shape[1]:
            raise InputError(f"arm {name!r} needs {counted(arms.coords.shape[1], 'coordinate')}, not {len(point)}")
        values["coords"][slot] = [list(point)]
    elif coords is not None:
        raise InputError("the study's arms have no coordinates, so a new one can have none")
    return frozen(Arms(**values))


def find_arm(arms: Arms, name: Name) -> int | None:
    """Return the position of an arm given by its name, its text or another spelling of its number; or None."""
    if plain(name) in arms:
        return arms.position(plain(name))
    texts = [text_of(known) for known in arms.names]
    if text_of(name) in texts:
        return texts.index(text_of(name))
    if isinstance(name, float):  # 27.99 + 5 and 32.99 are one price, as they are to the reader
        for place, known in enumerate(arms.names):
            if isinstance(known, float | int) and f"{known:.13g}" == f"{name:.13g}":
                return place
    with suppress(ValueError):
        numbers = tuple(float(part) for part in text_of(name).split(" / "))
        if numbers in arms:
            return arms.position(numbers)
        if len(numbers) == 1 and numbers[0] in arms:
            return arms.position(numbers[0])
        return None
    if isinstance(name, str) and re.search(r"\d", name) and not isinstance(arms.names[0], str):  # 10%, or 4,99 €
        from slopewise.reading.numbers import numbers_in

        found = {arms.position(number) for number in numbers_in(name) if number in arms}
        if len(found) == 1:
            return found.pop()
    return None


def find_name(arms: Arms, name: Name) -> AnyName:
    place = find_arm(arms, name)
    if place is None:
        raise unknown("arm", name, arms.names)
    return arms.names[place]


def name_at(arms: Arms, place: int | None) -> AnyName:
    """Return the name of the arm at a position, or None for None."""
    if place is None:
        return None
    return arms.names[place]


def refuse_lookalike(arms: Arms, name: Name) -> None:
    for known in arms.names:
        if loose_key(text_of(known)) == loose_key(text_of(name)):
            raise InputError(
                f"the new arm {name!r} differs from {known!r} only in case, spaces or leading zeros; spell them alike "
                "(in a file, with `rename`), or further apart"
            )


def extend_list(transaction: Transaction, arms: Arms) -> None:
    """Store `arms`, which are the study's list with one arm appended, as its list."""
    if "visitors" in transaction.settings:
        check_same_type(listed_arms(transaction), arms)
    transaction.set_listed(arms, np.append(transaction.active, True))


def listed_arms(transaction: Transaction) -> Arms:
    if transaction.listed is None:
        raise InputError("this study has no list of arms: each episode has its own, so give that episode its `arms`")
    return transaction.listed


def offered_by(arms: Arms, active: Bools, traits: Traits) -> Bools:
    """Return the arms that are not retired, are allowed and confirmed, and have a payoff if they need one."""
    offered = active
    if traits.allowed is not None:
        offered = np.zeros(len(arms), np.bool_)
        offered[list(traits.allowed)] = active[list(traits.allowed)]
    if barred := [*_unpaid(arms, traits), *(traits.unconfirmed or ())]:
        offered = offered.copy()
        offered[barred] = False
    return offered


def offered_in(transaction: Transaction, row: EpisodeRow) -> Bools:
    return offered_by(row.arms, transaction.active_among(row.arms), row.traits)


def _unpaid(arms: Arms, traits: Traits) -> tuple[int, ...]:
    """Return the arms that have no payoff, while others have."""
    if traits.payoff is None:
        return ()
    unpaid = tuple(arm for arm, payoff in enumerate(traits.payoff.tolist()) if math.isnan(payoff))
    if unpaid and has_payoffs(arms):
        return ()
    return unpaid


def terms_of(transaction: Transaction, rows: Sequence[EpisodeRow]) -> list[Terms]:
    """Return each episode's terms, as the core takes them."""
    # A closed episode's visitors get the arm that the user kept, while that is on offer; and else a stored winner.
    closed = [row for row in rows if row.closed]
    unkept = [row for row in closed if row.traits.kept is None or not offered_in(transaction, row)[row.traits.kept]]
    offers = offers_for(transaction, unkept) if unkept else {}
    has_retired = not transaction.active.all()

    def terms(row: EpisodeRow) -> Terms:
        kept = row.traits.kept
        earlier = None
        if row.key in offers:
            kept = offers[row.key].winner
            earlier = offers[row.key].earlier
        retired: tuple[int, ...] = ()
        if has_retired:
            retired = tuple(np.flatnonzero(~transaction.active_among(row.arms)).tolist())
        min_days = row.traits.min_days
        if min_days is None:
            min_days = WEEK
        return Terms(
            aim=row.traits.aim or transaction.settings.get("aim", EARN),
            control=row.traits.control,
            limits=row.traits.limits,
            min_days=min_days,
            ranged=row.origin == RANGED,
            unpaid=_unpaid(row.arms, row.traits),
            closed=row.closed,
            features=row.traits.features,
            kept=kept,
            earlier=earlier,
            paused=row.traits.paused,
            retired=retired,
            arm_name=arm_name_of(transaction, row),
            unconfirmed=row.traits.unconfirmed or (),
            earlier_draw=row.earlier_draw,
        )

    return [terms(row) for row in rows]


def arm_name_of(transaction: Transaction, row: EpisodeRow) -> str:
    """Return what the arms are amounts of: as was stated, or else the name of their one axis, or else empty."""
    if stated := transaction.settings.get("arm_name"):
        return str(stated)
    space = transaction.space
    if len(space.axes) == 1 and not space.is_implied and is_self_placed(row.arms):
        return next(iter(space.axes))
    return ""


def ensure_arms(transaction: Transaction, row: EpisodeRow) -> None:
    """Give the whole space to a new episode that has no arms, or raise InputError if it needs a list."""
    if not row.origin:
        if transaction.space.is_implied or not transaction.space.axes:
            raise InputError(
                f"the episode {row.name!r} is new, and in this study each has its own arms: give it `arms`"
            )
        start_afresh(row, first_points(transaction.space), RANGED)
    elif row.origin == SEEN and row.traits.payoff is None and roams(transaction, row.arms):  # from an earlier release
        row.origin = RANGED


def roams(transaction: Transaction, arms: Arms) -> bool:
    """Return whether an imported episode with these arms is a search, which may go on to any point of the space."""
    space = transaction.space
    if transaction.listed is not None or space.is_implied or not space.axes or any(space.relative_axes):
        return False
    points = tuple(map(name_of_point, arms.values))
    is_search = space.variance == 0 or (len(space.axes) > 1 and transaction.settings.get("aim") == FIND)
    return is_search and arms.names == points and not has_payoffs(arms)


def name_of_point(point: Sequence[Any]) -> AnyName:
    """Return the name that a point of a whole space has as an arm: the point, or its one value."""
    if len(point) == 1:
        return point[0]
    return point


def start_afresh(row: EpisodeRow, arms: Arms, origin: str) -> None:
    """Replace the arms of an episode with no trial and no decision, and clear the settings that refer to them."""
    safeguards = row.state.safeguards
    row.arms = arms
    row.origin = origin
    row.state = fresh_state(len(arms))
    row.state.safeguards = safeguards
    row.traits = row.traits._replace(payoff=None, allowed=None, control=None, kept=None, unconfirmed=None)


def add_own(row: EpisodeRow, given: Arms, origin: str) -> list[int]:
    """Give an episode those of these arms that it lacks, without payoffs, and return where each stands."""
    unpaid = given
    if has_payoffs(given):
        unpaid = subset(given, range(len(given)), np.ones(len(given)))
    if row.origin in ("", LISTED, RANGED) and not (row.state.counts[0].any() or row.state.decisions):
        start_afresh(row, checked_names(unpaid), origin)
        return list(range(len(given)))
    if has_payoffs(row.arms):
        row.traits = row.traits._replace(payoff=row.paid.payoff)
        row.arms = subset(row.arms, range(len(row.arms)), np.ones(len(row.arms)))
    found = [find_arm(row.arms, name) for name in given.names]
    for own, place in enumerate(found):
        if place is None:
            refuse_lookalike(row.arms, given.names[own])
        elif given.values and not _same_point(row.arms.values[place], given.values[own]):
            raise InputError(f"arm {given.names[own]!r} lies at {list(row.arms.values[place])}, and cannot move")
    if fresh := [own for own, place in enumerate(found) if place is None]:
        row.extend(checked_names(joined_arms(row.arms, subset(unpaid, fresh))))
    if origin == STATED or row.origin == LISTED:
        row.origin = origin
    return [row.arms.position(name) if place is None else place for name, place in zip(given.names, found, strict=True)]


def _same_point(ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    pairs = zip(ours, theirs, strict=True)
    return all(
        a == b or (isinstance(a, float) and isinstance(b, float) and math.isclose(a, b, rel_tol=1e-6)) for a, b in pairs
    )


def position_in(row: EpisodeRow, arm: Name) -> int:
    """Return an arm's position in the episode. An episode over a whole space gains the point if it is new."""
    if row.origin != RANGED:
        return row.arms.position(arm)
    arms, place = with_point(row.arms, arm)
    row.extend(arms)
    return place


def in_study(transaction: Transaction, arms: Arms, has_coords: bool = False) -> Arms:
    """Return a file's arms in the study's space: as in its list if all are there, and else by their coordinates."""
    space = transaction.space
    listed = transaction.listed
    if listed:
        places = [find_arm(listed, name) for name in arms.names]
        if None not in places:
            return with_reference(subset(listed, list(dict.fromkeys(cast(list[int], places)))), arms.reference)
    if arms.space != space and space.axes:
        by_column = space.is_implied and "x1" not in space.axes  # the study's arms were placed by a column
        if not arms.values or (by_column and is_self_placed(arms) and not has_coords):
            raise InputError(f"its arms {some(arms.names)} are new, and need `coords` on the axes {some(space.axes)}")
        if is_relative(space) and space.is_implied and not is_self_placed(arms):
            raise InputError("this study places each episode's arms relative to one another, and takes no `coords`")
        if space.variance != 0:  # a past search may have had a wider range
            return with_reference(space.arms(in_space(arms, space).values, names=arms.names), arms.reference)
    return in_space(arms, space)


def own_arms(transaction: Transaction, names: Sequence[AnyName], points: Sequence[Any], had: Arms | None) -> Arms:
    """Return arms in the study's space: at `points`, else where the episode `had` them, else at their numbers."""
    if had is not None:
        places = [find_arm(had, name) for name in names]
        names = [name if place is None else had.names[place] for name, place in zip(names, places, strict=True)]
        if not points and None not in places:
            return with_reference(subset(had, cast(list[int], places), np.ones(len(names))), None)
    are_numbers = not any(isinstance(name, str) for name in names)
    if points and not transaction.space.axes:
        raise InputError("this study's arms are only names, and take no `coords`")
    coords = None
    if points:
        coords = points
    elif are_numbers:
        coords = names
    given = Arms(coords, names=names, family=transaction.space.family)
    return in_study(transaction, given, bool(points))


def is_paid(row: EpisodeRow) -> bool:
    """Return whether payoffs were given for the episode, or for the study's arms."""
    return row.traits.payoff is not None or has_payoffs(row.arms)


def lacks_payoffs(transaction: Transaction, row: EpisodeRow, others_have: bool = False) -> bool:
    """Return whether the episode has no payoffs while others have, so that a payoff of 1 cannot be assumed."""
    return not is_paid(row) and row.origin != RANGED and (others_have or transaction.has_own_payoffs())


def refuse_too_many(transaction: Transaction, row: EpisodeRow) -> None:
    """Refuse an episode with too many arms to play or search: it would keep the others from learning."""
    if len(row.arms) > MOST_COMPARED and transaction.space.family != "gaussian":
        playable(row.arms)
