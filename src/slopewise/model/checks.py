"""Turning arguments into numbers and arrays, or into an InputError that names them."""

import dataclasses
import math
import numbers
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, TypeVar, cast

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model.errors import InputError, unknown

T = TypeVar("T")
_NUMBERS = (float, int, numbers.Real, np.bool_, Decimal)  # the plain ones first: an abstract test is slow
MOST_NESTING = 32
TOO_DEEP = f"it is nested more than {MOST_NESTING} deep"
MOST_TRIALS = 2**53 - 1  # counts are exact in a float up to here, and a larger one never rounds down to it


def nesting(value: object, room: int = MOST_NESTING) -> None:
    """Refuse parsed JSON or TOML whose lists and tables go too deep."""
    if isinstance(value, dict | list):
        if not room:
            raise InputError(TOO_DEEP)
        items = value.values() if isinstance(value, dict) else value
        for item in items:
            nesting(item, room - 1)


def number(value: object, what: str, low: float = -math.inf, high: float = math.inf, *, finite: bool = True) -> float:
    """`value` as a float in [low, high]."""
    if not isinstance(value, _NUMBERS):
        raise InputError(f"{what} must be a number, not {value!r}")
    try:
        result = float(value)
    except OverflowError:
        raise InputError(f"{what} is too large") from None
    if math.isnan(result):
        raise InputError(f"{what} is NaN")
    if finite and math.isinf(result):
        raise InputError(f"{what} must be finite, not {result}")
    if result < low:
        raise InputError(f"{what} must be at least {low:g}, not {result:g}")
    if result > high:
        raise InputError(f"{what} must be at most {high:g}, not {result:g}")
    return result


def positive(value: object, what: str, high: float = math.inf) -> float:
    result = number(value, what, high=high)
    if result <= 0:
        raise InputError(f"{what} must be above 0, not {result:g}")
    return result


def whole(value: object, what: str, low: int = 0, high: int = MOST_TRIALS) -> int:
    result = number(value, what, low, high)
    if not result.is_integer():
        raise InputError(f"{what} must be a whole number, not {result:g}")
    return int(result)


def array(values: object, what: str, gaps: bool = False) -> Floats:
    """A fresh, C-ordered array of finite floats; with `gaps`, NaN too."""
    try:
        result = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers, in rows of equal length ({error})") from None
    if gaps:
        bad = np.isinf(result)
    else:
        bad = ~np.isfinite(result)
    if bad.any():
        where: list[int] = []
        if result.ndim:
            where = np.argwhere(bad)[0].tolist()
        kind = "NaN" if np.isnan(result[tuple(where)]) else "infinite"
        raise InputError(f"{what}{where or ''} is {kind}")
    return result


def one_of(value: object, what: str, known: tuple[T, ...]) -> T:
    if isinstance(value, np.generic):
        value = value.item()
    for option in known:
        if isinstance(value, type(option)) and value == option:
            return option
    raise unknown(what, value, known)


def seed_sequence(seed: object) -> np.random.SeedSequence:
    if seed is None:
        return np.random.SeedSequence()
    if not isinstance(seed, numbers.Integral) or int(seed) < 0:
        raise InputError(f"seed must be None or a whole number from 0 up, not {seed!r}")
    return np.random.SeedSequence(int(seed))


def entropy(seed: object) -> int:
    """The seed as a number; for None, a fresh one."""
    return cast(int, seed_sequence(seed).entropy)


class Configured(type):
    """Metaclass for dataclasses of options: a mistyped option is an InputError."""

    def __call__(cls, *args: Any, **options: Any) -> Any:
        if dataclasses.is_dataclass(cls):
            known = [field.name for field in dataclasses.fields(cls)]
            for option in options:
                if option not in known:
                    raise unknown(f"{cls.__name__} option", option, known)
        return super().__call__(*args, **options)


def build(what: str, name: object, kinds: Mapping[str, type[T]], options: Mapping[str, object]) -> T:
    """The object that `name` is short for."""
    return kinds[one_of(name, what, tuple(kinds))](**options)
