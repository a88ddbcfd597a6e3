"""Catching a mistyped price before a visitor sees it."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from slopewise.compiled.types import Bools, Floats
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError, some
from slopewise.model.names import AnyName, Name, listed_names
from slopewise.model.placing import is_relative, is_self_placed
from slopewise.study.arms import find_arm

FAR = 5.0  # the factor between prices past which one is more likely a slip; a lost decimal mark gives 10
# A corrected file alone would not do: its row is for another price, so the day would count under both prices.
UNCONFIRMED_REMEDY = (
    "Correct it, or `confirm` it. If an import brought it, undo that before you import a corrected file"
)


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


def main_prices(arms: Arms, arm_name: str, control: int | None = None) -> Bools:
    """Return the prices to judge the others by, in a list that is all new. Arms that are not prices are all main.

    The list is cut at each gap of over a factor FAR, so it may be wide as long as it has none. The main part is the
    control's; or else the longest and, of those, the cheapest, since a lost decimal mark raises a price.
    """
    logs = _log_prices(arms, arm_name)
    if logs is None:
        return np.ones(len(arms), np.bool_)
    order = np.argsort(logs)
    parts = np.zeros(len(arms), np.int64)
    parts[order[1:]] = np.cumsum(np.diff(logs[order]) > math.log(FAR))
    if control is None:
        return np.asarray(parts == np.bincount(parts).argmax())
    return np.asarray(parts == parts[control])


def far_in_new_list(arms: Arms, arm_name: str, confirm: Iterable[Name] | None) -> list[AnyName]:
    """Return the prices that are neither main ones nor in `confirm`."""
    if confirm is None:
        confirm = ()
    confirmed = {find_arm(arms, name) for name in listed_names(confirm, "confirmed price")}
    is_main = main_prices(arms, arm_name)
    return [name for place, name in enumerate(arms.names) if not is_main[place] and place not in confirmed]


def too_far(prices: Sequence[AnyName], remedy: str = "Correct it, or `confirm` it") -> str:
    """Return the message that refuses these prices."""
    if len(prices) == 1:
        return f"the price {some(prices)} differs from the others by a factor of over {FAR:g}. {remedy}"
    return f"each of the prices {some(prices)} differs from the others by a factor of over {FAR:g}. {remedy}"


def refuse_negative(arms: Arms, arm_name: str) -> None:
    if arm_name.lower() == "price":
        for name in arms.names:
            if isinstance(name, int | float) and name < 0:
                raise InputError(f"the price {name} is negative")
