"""Catching a mistyped price before a visitor sees it."""

import numpy as np

from slopewise.compiled.types import Bools
from slopewise.model.arms import Arms
from slopewise.model.placing import is_relative, is_self_placed

FAR = 5.0  # the factor between neighbouring prices past which one is more likely a slip; a lost decimal mark gives 10


def far_prices(arms: Arms, arm_name: str, offered: Bools, control: int | None) -> Bools:
    """Return the arms on offer that a factor of over FAR parts from the control, or else from the middle price.

    Arms are taken for prices if they are numbers above 0 that are placed relative to one another, or are called so.
    """
    is_far = np.zeros(len(arms), np.bool_)
    if arms.coords is None or arms.coords.shape[1] > 1 or not is_self_placed(arms):
        return is_far
    prices = arms.coords[:, 0]
    if not (is_relative(arms.space) or arm_name.lower() == "price") or arms.scale == "log" or prices.min() <= 0:
        return is_far
    rising = np.flatnonzero(offered)[prices[offered].argsort()]
    gaps_below = np.append(0, np.cumsum(prices[rising[1:]] > FAR * prices[rising[:-1]]))
    usual = (len(rising) - 1) // 2 if control is None else rising.tolist().index(control)
    is_far[rising] = gaps_below != gaps_below[usual]
    return is_far


def too_far(prices: str) -> str:
    return f"the price {prices} is over {FAR:g} times, or under 1/{FAR:g} of, the next one. Correct it, or `confirm` it"
