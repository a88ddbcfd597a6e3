"""Counts and figures as people read and type them."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise

USUAL_DIGITS = 3
MOST_DIGITS = 12
FEWEST_DIGITS = 2
ALIKE = 0.005  # the share of the narrowest interval within which two figures need not be told apart


def counted(count: float, noun: str, plural: str = "") -> str:
    """Return a count with its noun, in the singular or plural.

    >>> counted(1, "test"), counted(2000, "test")
    ('1 test', '2,000 tests')
    """
    if count != 1:
        noun = plural or noun + "s"
    return f"{count:,.0f} {noun}"


def decimals_for(values: Iterable[float], widths: Iterable[float] = ()) -> int:
    """Return enough decimals to tell these figures apart, and to show intervals of these widths.

    >>> decimals_for([120.5, 119.9, 120.3]), decimals_for([0.0512, 0.04])
    (1, 4)
    """
    ordered = sorted({value for value in values if math.isfinite(value)})
    narrowest = min((width for width in widths if 0 < width < math.inf), default=0.0)
    largest = max(map(abs, ordered), default=0.0) or 1.0
    pairs = [(low, high) for low, high in pairwise(ordered) if high - low > ALIKE * narrowest]
    for digits in range(USUAL_DIGITS, MOST_DIGITS):
        decimals = _decimals(largest, digits)
        hides_an_interval = 0 < narrowest < 2 * 10.0**-decimals
        if not hides_an_interval and all(round(low, decimals) != round(high, decimals) for low, high in pairs):
            return decimals
    return _decimals(largest, MOST_DIGITS)


def figure(value: float, decimals: int | None = None) -> str:
    """Return a number as text. A small one keeps two significant digits, whatever the `decimals`.

    >>> figure(1199.94, 1), figure(0.00012, 1), figure(2e-9), figure(math.nan)
    ('1,199.9', '0.00012', '2.00e-09', '–')
    """
    if math.isnan(value):
        return "–"
    if math.isinf(value):
        return "any"
    if decimals is None:
        decimals = decimals_for([value])
    if value and not 1e-6 <= abs(value) < 1e15:
        return f"{value:.{max(decimals + math.floor(math.log10(abs(value))), FEWEST_DIGITS)}e}"
    least_decimals = 0
    if value:
        least_decimals = _decimals(abs(value), FEWEST_DIGITS)
    return f"{value:z,.{max(decimals, least_decimals)}f}"


def chance(value: float) -> str:
    """Return a probability as a percentage, which is never 0% or 100%."""
    if math.isnan(value):
        return "–"
    if value > 0.99:
        return ">99%"
    if value < 0.01:
        return "<1%"
    return f"{value:.0%}"


def typed(text: str) -> int | float | str:
    """The number that was typed, or else the text."""
    with suppress(ValueError):
        if re.fullmatch(r"-?\d+", text):
            return int(text)
        return float(text)
    return text


def _decimals(size: float, digits: int) -> int:
    return max(digits - 1 - math.floor(math.log10(size)), 0)
