"""A study's arms: comparing them, adding to them, and finding them by their text."""

from contextlib import suppress
from typing import Any

import numpy as np

from slopewise.formats.encoding import encode_arms
from slopewise.model import checks
from slopewise.model.arms import Arms, revised
from slopewise.model.errors import InputError, some, unknown
from slopewise.model.names import AnyName, Name, plain, text_of


def frozen(arms: Arms) -> Arms:
    """The arms as a study keeps them: storable, distinct as text, and with room on every axis."""
    texts: dict[str, Name] = {}
    encode_arms(arms)
    for name in arms.names:
        if not text_of(name).strip():
            raise InputError("an arm's name cannot be blank in a study")
        if texts.setdefault(text_of(name), name) is not name:
            raise InputError(
                f"arms {texts[text_of(name)]!r} and {name!r} read the same as text, so a study cannot tell them apart"
            )
    if arms.bounds is None:
        return arms
    bounds = [[low, high if high > low else low + max(abs(low), 1)] for low, high in arms.bounds.tolist()]
    return revised(arms, bounds=bounds)


def differences(stored: Arms, given: Arms) -> list[str]:
    """How `given` differs from a study's arms. Order does not count, nor do bounds that were left to default."""
    found = []
    if missing := [name for name in stored.names if name not in given.names]:
        found.append(f"the study also has {some(missing)}")
    if extra := [name for name in given.names if name not in stored.names]:
        found.append(f"the study lacks {some(extra)}")
    ours, theirs = stored.arguments(), given.arguments()
    options = ["scale", "trend", "family", "goal", "variance"]
    if given.coords is not None and theirs["bounds"] != revised(given, bounds=None).arguments()["bounds"]:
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


def with_arm(arms: Arms, name: Name, coords: Any, payoff: float | None, group: AnyName = None) -> Arms:
    values = arms.arguments()
    if payoff is None and (arms.payoff != 1).any():
        raise InputError(f"arm {name!r} needs a payoff, as the study's other arms have")
    if (group is None) != (arms.groups is None):
        raise InputError(f"arm {name!r} needs a `group` if, and only if, the study's other arms have one")
    values["names"].append(name)
    values.get("groups", []).append(group)
    values["payoff"].append(1.0 if payoff is None else checks.number(payoff, f"the payoff of arm {name!r}"))
    if arms.coords is not None:
        if coords is None and isinstance(name, str):
            raise InputError(f"arm {name!r} needs coords, as the study's other arms have")
        point = np.atleast_1d(checks.array(name if coords is None else coords, f"the coords of arm {name!r}"))
        if point.shape != arms.coords.shape[1:]:
            raise InputError(f"arm {name!r} needs {arms.coords.shape[1]} coordinate(s), not {point.size}")
        values["coords"].append(point.tolist())
    elif coords is not None:
        raise InputError("the study's arms have no coordinates, so a new one can have none")
    return frozen(Arms(**values))


def find(arms: Arms, name: Name) -> int | None:
    """The position of an arm given by its name, by its text, or by another spelling of its number."""
    with suppress(InputError):
        return arms.position(plain(name))
    texts = [text_of(known) for known in arms.names]
    if text_of(name) in texts:
        return texts.index(text_of(name))
    with suppress(ValueError):
        numbers = tuple(float(part) for part in text_of(name).split(" / "))
        return arms.position(numbers if numbers in arms.names else numbers[0] if len(numbers) == 1 else numbers)
    return None


def find_name(arms: Arms, name: Name) -> AnyName:
    place = find(arms, name)
    if place is None:
        raise unknown("arm", name, arms.names)
    return arms.names[place]
