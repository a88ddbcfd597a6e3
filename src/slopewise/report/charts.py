"""Where a chart's marks go, in percent of its box. The page draws them, with labels in the reader's fonts."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slopewise.model.wording import decimals_for

MOST_DOTS = 40  # on a line
MARGIN = 0.04  # of an axis, at each end
WIDE_LETTER_WIDTH = 1.3  # the percent of a chart that one letter takes on a wide screen
PHONE_LETTER_WIDTH = 3.3  # the same on a phone


class Curve(NamedTuple):
    """NaN leaves a gap. `style` is a class of the page's; with "points" among its words, no line joins them."""

    style: str
    x: ArrayLike
    y: ArrayLike
    low: ArrayLike | None = None
    high: ArrayLike | None = None


class Mark(NamedTuple):
    style: str
    line: str  # as an SVG path
    band: str
    dots: list[tuple[float, float]]
    whiskers: list[tuple[float, float, float]]  # an interval at a point that has no neighbour


class Chart(NamedTuple):
    marks: list[Mark]
    rows: list[tuple[float, str]]  # ticks on the vertical axis
    columns: list[tuple[float, str, bool]]


class Scale:
    """A linear map from figures to percent of an axis, with a margin at each end."""

    def __init__(self, values: Iterable[float], flipped: bool = False) -> None:
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        self.low = min(finite)
        self.high = max(finite)
        self._flipped = flipped
        room = MARGIN * (self.high - self.low) or abs(self.high) / 10 or 1.0
        self.low -= room
        self.high += room

    def __call__(self, value: float) -> float:
        share = min(max((value - self.low) / (self.high - self.low), 0.0), 1.0)
        if self._flipped:
            share = 1 - share
        return round(100 * share, 2)

    def ticks(self, most: int = 5) -> list[float]:
        """Return round figures along the axis, at most `most` steps from the first to the last."""
        least = (self.high - self.low) / most
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        return [step * k for k in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


def chart(
    curves: Sequence[Curve], written: Callable[[float], str], labelled: bool = False, zero: bool = False
) -> Chart:
    """Return the marks and ticks of a chart.

    Args:
        curves: what to draw, from back to front.
        written: spells a figure of the vertical axis.
        labelled: whether the horizontal axis names the last curve's points.
        zero: whether the vertical axis must include 0.
    """
    tables = [_table(curve) for curve in curves]
    every_point = np.concatenate(tables)
    heights: list[float] = list(every_point[:, 1:].ravel())
    if zero:
        heights.append(0.0)
    across = Scale(every_point[:, 0])
    up = Scale(heights, flipped=True)
    marks = [_mark(curve, table, across, up) for curve, table in zip(curves, tables, strict=True)]
    rows = [(up(tick), written(tick)) for tick in up.ticks()]
    if not labelled:
        return Chart(marks, rows, [])
    return Chart(marks, rows, _spaced(tables[-1][:, 0].tolist(), across))


def _table(curve: Curve) -> NDArray[np.float64]:
    """Return a row of x, y, low and high for each point. Without an interval, both its ends are y."""
    low = curve.y if curve.low is None else curve.low
    high = curve.y if curve.high is None else curve.high
    return np.array([curve.x, curve.y, low, high], float).T


def _mark(curve: Curve, table: NDArray[np.float64], across: Scale, up: Scale) -> Mark:
    """Return one curve's line, band, dots and whiskers."""
    stretches = groupby(table.tolist(), lambda row: np.isnan(row).any())
    runs = [[(across(x), *map(up, ys)) for x, *ys in rows] for is_gap, rows in stretches if not is_gap]
    is_scatter = "points" in curve.style.split()
    points = [point for run in runs for point in run]
    lone = [run[0] for run in runs if len(run) == 1]
    line = ""
    if not is_scatter:
        line = "".join(_path((x, y) for x, y, *_ in run) for run in runs)
    band = ""
    if curve.low is not None:
        band = "".join(map(_band, runs))
    dotted = lone
    if is_scatter or len(points) <= MOST_DOTS:
        dotted = points
    return Mark(
        style=curve.style,
        line=line,
        band=band,
        dots=[(x, y) for x, y, *_ in dotted],
        whiskers=[(x, low, high) for x, _, low, high in lone],
    )


def _path(points: Iterable[tuple[float, float]]) -> str:
    """Return the SVG path that moves to the first point and draws a line through the others."""
    pairs = [f"{x:g} {y:g}" for x, y in points]
    if not pairs:
        return ""
    return "M" + "L".join(pairs)


def _band(run: Sequence[tuple[float, ...]]) -> str:
    return _path([(x, low) for x, _, low, _ in run] + [(x, high) for x, _, _, high in reversed(run)])


def _spaced(values: list[float], across: Scale) -> list[tuple[float, str, bool]]:
    """Return as many labels as fit without touching, each with whether it fits on a phone too."""
    decimals = decimals_for(values) + 2
    texts = [f"{round(value, decimals):,.12g}" for value in values]
    letters = max(map(len, texts), default=0) + 1.5
    labels = []
    last_wide = -math.inf
    last_on_phone = -math.inf
    for value, text in zip(values, texts, strict=True):
        position = across(value)
        if position - last_wide >= WIDE_LETTER_WIDTH * letters:
            fits_phone = position - last_on_phone >= PHONE_LETTER_WIDTH * letters
            labels.append((position, text, fits_phone))
            last_wide = position
            if fits_phone:
                last_on_phone = position
    return labels
