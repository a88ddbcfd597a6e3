"""Where a chart's marks go, in percent of its box. The page draws them, with labels in the reader's fonts."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from slopewise.model.wording import decimals_for

MOST_DOTS = 40  # on a line
MARGIN = 0.04  # of an axis, at each end
LABEL_ROOM = 1.3, 3.3  # the percent of a chart that one letter takes, on a wide screen and on a phone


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
    """From figures to percent."""

    def __init__(self, values: Iterable[float], flipped: bool = False) -> None:
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        self.low = min(finite)
        self.high = max(finite)
        self._flipped = flipped
        room = MARGIN * (self.high - self.low) or abs(self.high) / 10 or 1.0
        self.low, self.high = self.low - room, self.high + room

    def __call__(self, value: float) -> float:
        share = min(max((value - self.low) / (self.high - self.low), 0.0), 1.0)
        return round(100 * (1 - share if self._flipped else share), 2)

    def ticks(self, most: int = 5) -> list[float]:
        """Round figures."""
        least = (self.high - self.low) / most
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        return [step * k for k in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


def chart(
    curves: Sequence[Curve], written: Callable[[float], str], labelled: bool = False, zero: bool = False
) -> Chart:
    """`written` spells a figure of the vertical axis. If `labelled`, the other names the last curve's points."""
    tables = [np.array([curve.x, *(curve.y if own is None else own for own in curve[2:])], float).T for curve in curves]
    across = Scale(np.concatenate(tables)[:, 0])
    up = Scale([*np.concatenate(tables)[:, 1:].ravel(), *[0.0] * zero], True)
    marks = []
    for curve, table in zip(curves, tables, strict=True):
        stretches = groupby(table.tolist(), lambda row: np.isnan(row).any())
        runs = [[(across(x), *map(up, ys)) for x, *ys in rows] for is_gap, rows in stretches if not is_gap]
        is_scatter = "points" in curve.style.split()
        points = [point for run in runs for point in run]
        lone = [run[0] for run in runs if len(run) == 1]
        marks.append(
            Mark(
                curve.style,
                "" if is_scatter else "".join(_path((x, y) for x, y, *_ in run) for run in runs),
                "" if curve.low is None else "".join(map(_band, runs)),
                [(x, y) for x, y, *_ in (points if is_scatter or len(points) <= MOST_DOTS else lone)],
                [(x, low, high) for x, _, low, high in lone],
            )
        )
    rows = [(up(tick), written(tick)) for tick in up.ticks()]
    return Chart(marks, rows, _spaced(tables[-1][:, 0].tolist(), across) if labelled else [])


def _path(points: Iterable[tuple[float, float]]) -> str:
    return "".join(f"{'L' if place else 'M'}{x:g} {y:g}" for place, (x, y) in enumerate(points))


def _band(run: Sequence[tuple[float, ...]]) -> str:
    return _path([(x, low) for x, _, low, _ in run] + [(x, high) for x, _, _, high in reversed(run)])


def _spaced(values: list[float], across: Scale) -> list[tuple[float, str, bool]]:
    """As many as fit without touching, each with whether it does on a phone too."""
    decimals = decimals_for(values) + 2
    labels = []
    ends = [-math.inf] * 2
    texts = [f"{round(value, decimals):,.12g}" for value in values]
    for value, text in zip(values, texts, strict=True):
        fits = [
            across(value) - end >= room * (max(map(len, texts)) + 1.5)
            for end, room in zip(ends, LABEL_ROOM, strict=True)
        ]
        if fits[0]:
            labels.append((across(value), text, fits[1]))
            ends = [across(value), across(value) if fits[1] else ends[1]]
    return labels
