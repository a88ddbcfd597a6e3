"""Names, arms and settings as JSON values, for what is stored. Nothing is pickled."""

import dataclasses
import datetime
import json
import math
from decimal import Decimal
from typing import Any

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError
from slopewise.model.names import AnyName, plain

_ENCODER = json.JSONEncoder(separators=(",", ":"), default=float)
_TAGGED: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date, "decimal": Decimal}


def encode_name(name: AnyName) -> Any:
    name = plain(name)
    if type(name) is str and name.isascii() and "\0" not in name:
        return name
    if type(name) is tuple:
        return [encode_name(part) for part in name]
    if isinstance(name, np.datetime64) and not np.isnat(name):
        name = name.astype("datetime64[D]" if name == name.astype("datetime64[D]") else "datetime64[us]").item()
    for tag, kind in _TAGGED.items():
        if isinstance(name, kind) and name == name:  # a missing time or number does not equal itself
            return {tag: str(name)}
    if type(name) in (int, bool) or (type(name) is float and math.isfinite(name)):
        return name
    if type(name) is str and "\0" not in name and name.encode(errors="replace").decode() == name:
        return name
    raise InputError(f"the name {name!r} cannot be stored: use text, a number, a date, or a tuple of those")


def decode_name(value: Any) -> AnyName:
    if isinstance(value, dict):
        ((tag, text),) = value.items()
        return getattr(_TAGGED[tag], "fromisoformat", _TAGGED[tag])(text)
    return tuple(map(decode_name, value)) if isinstance(value, list) else value


def encode_arms(arms: Arms) -> dict[str, Any]:
    return _with_names(arms.arguments(), encode_name)


def decode_arms(value: dict[str, Any]) -> Arms:
    return Arms(**_with_names(value, decode_name))


def _with_names(arguments: dict[str, Any], change: Any) -> dict[str, Any]:
    return arguments | {key: list(map(change, arguments[key])) for key in ("names", "groups") if key in arguments}


def encode_payoff(payoff: Floats | None) -> list[float | None] | None:
    """An episode's own payoffs, with None for an arm that has none."""
    return None if payoff is None else [None if math.isnan(value) else value for value in payoff.tolist()]


def decode_payoff(stored: list[float | None] | None, arms: int) -> Floats | None:
    return None if stored is None else np.array([*stored, *[None] * (arms - len(stored))], np.float64).reshape(arms)


def encode_options(options: Any) -> dict[str, Any]:
    """The fields of a built-in policy or learner."""
    return {name: plain(value) for name, value in dataclasses.asdict(options).items()}


def dumps(value: Any) -> str:
    return _ENCODER.encode(value)
