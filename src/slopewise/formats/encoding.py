"""Names, arms and settings as JSON values, for what is stored. Nothing is pickled."""

import dataclasses
import datetime
import json
import math
from decimal import Decimal
from typing import Any

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model.arms import Arms, Space
from slopewise.model.axes import AnyAxis, Axis, Choices, Extent
from slopewise.model.errors import InputError
from slopewise.model.names import AnyName, plain
from slopewise.model.settings import Setting

_ENCODER = json.JSONEncoder(separators=(",", ":"), default=float)
_TAGGED: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date, "decimal": Decimal}


def encode_name(name: AnyName) -> Any:
    name = plain(name)
    if type(name) is str and name.isascii() and "\0" not in name:
        return name
    if type(name) is tuple or isinstance(name, Setting):
        return [encode_name(part) for part in name]
    if isinstance(name, np.datetime64) and not np.isnat(name):
        if name == name.astype("datetime64[D]"):
            name = name.astype("datetime64[D]").item()
        else:
            name = name.astype("datetime64[us]").item()
    for tag, kind in _TAGGED.items():
        if isinstance(name, kind) and name == name:  # a missing time or number does not equal itself
            return {tag: str(name)}
    if name is None or type(name) in (int, bool) or (type(name) is float and math.isfinite(name)):
        return name
    if type(name) is str and "\0" not in name and name.encode(errors="replace").decode() == name:
        return name
    raise InputError(f"the name {name!r} cannot be stored: use text, a number, a date, or a tuple of those")


def decode_name(value: Any) -> AnyName:
    if isinstance(value, dict):
        ((tag, text),) = value.items()
        return getattr(_TAGGED[tag], "fromisoformat", _TAGGED[tag])(text)
    if isinstance(value, list):
        return tuple(map(decode_name, value))
    return value


def encode_space(space: Space) -> dict[str, Any]:
    stored = {"axes": [[name, _encode_axis(axis)] for name, axis in space.axes.items()], "family": space.family}
    return stored | {"goal": space.goal, "variance": space.variance, "groups": list(map(encode_name, space.groups))}


def decode_space(stored: dict[str, Any]) -> Space:
    axes = {name: _decode_axis(axis) for name, axis in stored["axes"]}
    space = Space(axes, family=stored["family"], goal=stored["goal"], variance=stored["variance"])
    space.groups = tuple(map(decode_name, stored["groups"]))
    return space


def _encode_axis(axis: AnyAxis) -> dict[str, Any]:
    if isinstance(axis, Choices):
        return {"values": list(map(encode_name, axis.values))}
    stored = {"low": axis.low, "high": axis.high, "scale": axis.scale, "trend": axis.trend}
    if isinstance(axis, Extent):
        return stored | {"zero": axis.zero}
    return stored | {"integer": axis.integer, "step": axis.step}


def _decode_axis(stored: dict[str, Any]) -> Any:
    if "values" in stored:
        return list(map(decode_name, stored["values"]))
    if "zero" in stored:
        return Extent(**stored)
    return Axis(**stored)


def encode_arms(arms: Arms, space: Space | None = None) -> dict[str, Any]:
    """Return arms as JSON values. `space` is the one that is stored beside them, and so need not be repeated."""
    stored = _with_names(arms.arguments(), encode_name)
    if space is not None and arms.space == space:
        return {key: stored[key] for key in ("coords", "payoff", "names", "groups", "reference") if key in stored}
    if "space" in stored:
        stored["space"] = encode_space(arms.space)
    return stored


def decode_arms(stored: dict[str, Any], space: Space | None = None) -> Arms:
    own: dict[str, Any] = {}
    if "space" in stored:
        own["space"] = decode_space(stored["space"])
    elif "scale" not in stored:  # arms with a scale imply their space
        own["space"] = space
    return Arms(**_with_names(stored, decode_name) | own)


def _with_names(arguments: dict[str, Any], change: Any) -> dict[str, Any]:
    """Return a copy of the arguments of Arms, with `change` applied to each name, group and coordinate."""
    names = {key: list(map(change, arguments[key])) for key in ("names", "groups") if key in arguments}
    coords = arguments["coords"]
    if coords:
        coords = [list(map(change, row)) for row in coords]
    return arguments | names | {"coords": coords}


def encode_payoff(payoff: Floats | None) -> list[float | None] | None:
    """An episode's own payoffs, with None for an arm that has none."""
    if payoff is None:
        return None
    return [None if math.isnan(value) else value for value in payoff.tolist()]


def decode_payoff(stored: list[float | None] | None, arms: int) -> Floats | None:
    if stored is None:
        return None
    added_since = [None] * (arms - len(stored))
    return np.array([*stored, *added_since], np.float64).reshape(arms)


def encode_options(options: Any) -> dict[str, Any]:
    """The fields of a built-in policy or learner."""
    return {name: plain(value) for name, value in dataclasses.asdict(options).items()}


def dumps(value: Any) -> str:
    return _ENCODER.encode(value)
