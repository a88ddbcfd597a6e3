"""Catching a mistyped price before a visitor sees it."""

import math

import numpy as np

from slopewise.compiled.types import Bools
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError
from slopewise.model.placing import is_relative, is_self_placed

FAR = 5.0  # the factor between prices past which one is more likely a slip; a lost decimal mark gives 10


def far_prices(arms: Arms, arm_name: str, offered: Bools, is_known: Bools, control: int | None = None) -> Bools:
    """Return the arms on offer that differ by a factor of over FAR from every `is_known` one.

    If none is known the control stands in, or else the middle price. Arms are taken for prices if they are numbers
    above 0 that are placed relative to one another, or are called so.
    """
    is_far = np.zeros(len(arms), np.bool_)
    if arms.coords is None or arms.coords.shape[1] > 1 or not is_self_placed(arms):
        return is_far
    prices = arms.coords[:, 0]
    if not (is_relative(arms.space) or arm_name.lower() == "price") or arms.scale == "log" or prices.min() <= 0:
        return is_far
    logs = np.log(prices)
    if is_known.any():
        apart = np.abs(logs[:, None] - logs[is_known]).min(axis=1)
    elif control is not None:
        apart = np.abs(logs - logs[control])
    else:  # of an even number, both middle ones
        middle = np.sort(logs[offered])[[(offered.sum() - 1) // 2, offered.sum() // 2]]
        apart = np.abs(logs[:, None] - middle).max(axis=1)
    return np.asarray(offered & (apart > math.log(FAR)))


def too_far(prices: str) -> str:
    return f"the price {prices} differs from the others by a factor of over {FAR:g}. Correct it, or `confirm` it"


def refuse_negative(arms: Arms, arm_name: str) -> None:
    if arm_name.lower() == "price":
        for name in arms.names:
            if isinstance(name, int | float) and name < 0:
                raise InputError(f"the price {name} is negative")
