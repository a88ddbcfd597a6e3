"""Catching a mistyped price before a visitor sees it."""

import math
from collections.abc import Iterable

import numpy as np

from slopewise.compiled.types import Bools, Floats
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError
from slopewise.model.names import Name, listed_names
from slopewise.model.placing import is_relative, is_self_placed
from slopewise.study.arms import find_arm

FAR = 5.0  # the factor between prices past which one is more likely a slip; a lost decimal mark gives 10


def _log_prices(arms: Arms, arm_name: str) -> Floats | None:
    """Return the logarithms of the arms, or None if they are not prices.

    Arms are taken for prices if they are numbers above 0 that are placed relative to one another, or are called so.
    """
    if not (is_relative(arms.space) or arm_name.lower() == "price"):
        return None
    if arms.coords is None or arms.coords.shape[1] > 1 or not is_self_placed(arms):
        return None
    prices = arms.coords[:, 0]
    if arms.scale == "log" or prices.min() <= 0:
        return None
    return np.log(prices)


def far_prices(arms: Arms, arm_name: str, offered: Bools, is_known: Bools, control: int | None = None) -> Bools:
    """Return the arms on offer that differ by a factor of over FAR from every `is_known` one.

    If none is known the control stands in, or else the middle price.
    """
    logs = _log_prices(arms, arm_name)
    if logs is None:
        return np.zeros(len(arms), np.bool_)
    if is_known.any():
        apart = np.abs(logs[:, None] - logs[is_known]).min(axis=1)
    elif control is not None:
        apart = np.abs(logs - logs[control])
    else:  # of an even number, both middle ones
        middle = np.sort(logs[offered])[[(offered.sum() - 1) // 2, offered.sum() // 2]]
        apart = np.abs(logs[:, None] - middle).max(axis=1)
    return np.asarray(offered & (apart > math.log(FAR)))


def isolated_prices(arms: Arms, arm_name: str) -> list[Name]:
    """Return the prices that differ by a factor of over FAR from the nearest other one.

    This judges a whole list, which may be wide so long as it has no such gap.
    """
    logs = _log_prices(arms, arm_name)
    if logs is None or np.ptp(logs) <= math.log(FAR):
        return []
    order = np.argsort(logs)
    gaps = np.diff(logs[order], prepend=-math.inf, append=math.inf)
    nearest = np.minimum(gaps[:-1], gaps[1:])
    return [arms.names[arm] for arm in order[nearest > math.log(FAR)]]


def unconfirmed_prices(arms: Arms, arm_name: str, confirm: Iterable[Name] | None) -> list[Name]:
    """Return the isolated prices of a list that are not in `confirm`."""
    if confirm is None:
        confirm = ()
    confirmed = {find_arm(arms, name) for name in listed_names(confirm, "confirmed price")}
    return [name for name in isolated_prices(arms, arm_name) if arms.position(name) not in confirmed]


def too_far(prices: str) -> str:
    return f"the price {prices} differs from the others by a factor of over {FAR:g}. Correct it, or `confirm` it"


def refuse_negative(arms: Arms, arm_name: str) -> None:
    if arm_name.lower() == "price":
        for name in arms.names:
            if isinstance(name, int | float) and name < 0:
                raise InputError(f"the price {name} is negative")
