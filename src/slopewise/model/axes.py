"""The axes of a space. Each turns a user's values into coordinates, and those into scaled positions."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias, cast

import numpy as np

from slopewise.compiled.types import Bools, Floats
from slopewise.model import checks
from slopewise.model.checks import MOST_TRIALS
from slopewise.model.errors import InputError, some
from slopewise.model.names import AnyName, distinct_names, listed_names

SCALES = ("linear", "log", "relative", "none")


@dataclass(frozen=True)
class Axis:
    """A range of numbers, as one axis of a `Space`.

    Args:
        low: the least value.
        high: the greatest value.
        scale: how distance along it is measured. "linear" and "log" map the range to [0, 1], and "none" keeps
            the numbers. "relative" takes each as a share of its episode's `reference`; see `Arms`.
        integer: whether the axis holds whole numbers only.
        step: if given, the axis holds only `low`, `low + step`, `low + 2 * step`, and so on.
        trend: "increasing" or "decreasing", if the mean is known to be so along it.

    Raises:
        InputError: if `low` is not below `high`, a log scale does not begin above 0, `step` is not positive,
            an `integer` axis has a fractional end or step, or the scale or trend is unknown.

    >>> Axis(1, 100, scale="log").positions(np.array([1.0, 10.0])).tolist()
    [[0.0], [0.5]]
    """

    low: float
    high: float
    _: KW_ONLY
    scale: str = "linear"
    integer: bool = False
    step: float | None = None
    trend: str | None = None

    def __post_init__(self) -> None:
        for end in ("low", "high"):
            object.__setattr__(self, end, checks.number(getattr(self, end), f"an axis's `{end}`"))
        if self.step is not None:
            object.__setattr__(self, "step", checks.positive(self.step, "an axis's `step`"))
        checks.one_of(self.scale, "scale", SCALES)
        checks.one_of(self.trend, "trend", (None, "increasing", "decreasing"))
        if checks.one_of(self.integer, "integer", (True, False)):
            for number in (self.low, self.high, self.step or 1):
                checks.whole(number, "each end and step of an axis of whole numbers", -MOST_TRIALS)
        self._check_ends()

    def _check_ends(self) -> None:
        if not self.low < self.high:
            raise InputError(f"an axis must run from low to high, not from {self.low:g} to {self.high:g}")
        if self.scale == "log" and self.low <= 0:
            raise InputError(f"an axis with a log scale must begin above 0, not at {self.low:g}")

    @property
    def grain(self) -> float:
        """The gap between neighbouring values; 0 if the axis is continuous."""
        return self.step or float(self.integer)

    @property
    def size(self) -> float:
        """The number of values on the axis; infinite if it is continuous."""
        if not self.grain:
            return math.inf
        return math.floor((self.high - self.low) / self.grain + 1e-9) + 1

    def coordinates(self, values: Sequence[Any], what: str) -> Floats:
        """Return the user's values as `(K,)` floats.

        Args:
            values: a number for each arm.
            what: what to call the values in an error message.

        Raises:
            InputError: if they are not a flat list of finite numbers.
        """
        coords = checks.array(values, what)
        if coords.ndim != 1:
            raise InputError(f"{what} must be one number for each arm")
        return coords

    def value(self, coordinate: float) -> Any:
        """Return the user's value for a coordinate: an `int` on an integer axis, and else the coordinate."""
        if self.integer:
            return round(coordinate)
        return coordinate

    def holds(self, coords: Floats) -> Bools:
        """Return a `(K,)` mask of the coordinates that are in range and on a step; all of them on a relative scale."""
        if self.scale == "relative":  # its ends place nothing
            return np.ones(len(coords), np.bool_)
        slack = 1e-9 * (self.high - self.low)
        steps = (coords - self.low) / (self.grain or math.inf)
        inside = (self.low - slack <= coords) & (coords <= self.high + slack)
        return np.asarray(inside & (np.abs(steps - steps.round()) < 1e-6))

    def positions(self, coords: Floats) -> Floats:
        """Return the `(K, 1)` scaled positions of `(K,)` coordinates.

        On a linear or log scale, coordinates outside the range lie outside [0, 1]. On the other scales they are
        unchanged: relative ones must come divided by their reference already.

        Raises:
            InputError: if a coordinate on a log scale is negative.
        """
        if self.scale in ("none", "relative"):
            return coords[:, None]
        low, high = self._warped(np.array([self.low, self.high]))
        return np.asarray((self._warped(coords)[:, None] - low) / ((high - low) or 1.0))

    def coords_at(self, shares: Floats) -> Floats:
        """Return the coordinates that lie these shares, in [0, 1], of the way along the axis, rounded to its steps."""
        if self.scale == "log":
            low, high = self._warped(np.array([self.low, self.high]))
            coords = np.exp(low + shares * (high - low))
        else:
            # Half a step beyond each end, so that the ends get their share.
            low = self.low - self.grain / 2
            high = self.high + self.grain / 2
            coords = low + shares * (high - low)
        if self.grain:
            coords = self.low + np.clip(((coords - self.low) / self.grain).round(), 0, self.size - 1) * self.grain
        # A dozen digits, so that the value reads well and survives a file.
        units = 10.0 ** np.clip(11 - np.floor(np.log10(np.maximum(np.abs(coords), self.grain or 1e-300))), 0, 22)
        return np.asarray(np.clip((coords * units).round() / units, self.low, self.high))

    def shares(self, coords: Floats) -> Floats:
        """Return how far along the axis each coordinate lies, as a share. This is the inverse of `coords_at`."""
        pad = 0.0 if self.scale == "log" else self.grain / 2
        low, high = self._warped(np.array([self.low - pad, self.high + pad]))
        return np.asarray((self._warped(coords) - low) / ((high - low) or 1.0))

    def _warped(self, coords: Floats) -> Floats:
        if self.scale != "log":
            return coords
        if (coords < 0).any():
            raise InputError(f"a log scale cannot take coordinates or bounds below 0, such as {np.nanmin(coords):g}")
        return np.log(coords, out=np.full(len(coords), self._log_of_zero()), where=coords != 0)

    def _log_of_zero(self) -> float:
        return math.log(self.low) - 1


@dataclass(frozen=True)
class Extent(Axis):
    """The axis that a list of arms implies. Its ends set the unit of distance, and values may lie beyond them."""

    zero: float = 0.0  # on a log scale, where 0 lies

    def _check_ends(self) -> None:
        if self.low > self.high:
            raise InputError(f"bounds must run from low to high, not {[self.low, self.high]}")

    def holds(self, coords: Floats) -> Bools:
        return np.ones(len(coords), np.bool_)

    def _log_of_zero(self) -> float:
        return self.zero


def extent_of(coords: Floats, ends: Sequence[float], scale: str, trend: str | None) -> Extent:
    """Return the axis that `(K,)` coordinates imply.

    On a log scale 0, such as an untreated control, lies one median step below the least of the rest.
    """
    zero = 0.0
    if scale == "log":
        logs = np.log(np.unique([value for value in (*coords.tolist(), *ends) if value > 0]))
        if len(logs) > 1:
            usual_step = np.median(np.diff(logs))
            zero = float(logs[0] - usual_step)
        else:
            zero = float(logs.sum() - 1)
    return Extent(ends[0], ends[1], scale=scale, trend=trend, zero=zero)


@dataclass(frozen=True)
class Choices:
    """A list of values. Numbers are neighbours in order of size, evenly spaced; others are all equally far apart."""

    values: tuple[AnyName, ...]
    ordered: bool
    trend = None

    @property
    def size(self) -> float:
        return len(self.values)

    def coordinates(self, values: Sequence[Any], what: str) -> Floats:
        """Return `(K,)` coordinates. A number is its own; a category's is its index in the list, or −1 if absent."""
        if self.ordered:
            return checks.array(values, what)
        places = {value: place for place, value in enumerate(self.values)}
        return np.array([places.get(value, -1) for value in listed_names(values, what)], float)

    def value(self, coordinate: float) -> Any:
        if self.ordered:
            return self.values[self.values.index(coordinate)]
        return self.values[int(coordinate)]

    def holds(self, coords: Floats) -> Bools:
        if not self.ordered:
            return coords >= 0
        return np.asarray(np.isclose(coords[:, None], self.values, rtol=1e-9, atol=0).any(axis=1))

    def positions(self, coords: Floats) -> Floats:
        """Return scaled positions: `(K, 1)` for numbers, and else a column for each category."""
        if not self.ordered:
            return np.asarray((coords[:, None] == np.arange(len(self.values))) / math.sqrt(2))
        values = self.values
        last = max(len(self.values) - 1, 1)
        beyond = (coords - np.clip(coords, values[0], values[-1])) / ((values[-1] - values[0]) or 1)
        return np.asarray(np.interp(coords, values, np.arange(len(values)) / last) + beyond)[:, None]

    def coords_at(self, shares: Floats) -> Floats:
        places: Floats = np.clip(np.floor(shares * len(self.values)), 0, len(self.values) - 1)
        if self.ordered:
            return np.asarray(np.array(self.values, float)[places.astype(int)])
        return places

    def shares(self, coords: Floats) -> Floats:
        places = coords
        if self.ordered:
            places = np.interp(coords, self.values, np.arange(len(self.values)))
        return np.asarray((places + 0.5) / len(self.values))


AnyAxis: TypeAlias = Axis | Choices


def as_axis(given: object, name: str) -> AnyAxis:
    if isinstance(given, Axis | Choices):
        return given
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"the axis {name!r} must be an Axis(low, high) or a list of values, not {given!r}")
    values = distinct_names(given, f"{name!r} value")
    if not values:
        raise InputError(f"the axis {name!r} has no values")
    ordered = all(type(value) in (int, float) for value in values)
    if ordered:
        checks.array(values, f"the axis {name!r}")
        values = tuple(sorted(cast(Any, values)))
    return Choices(values, ordered)


def middle_of(axis: AnyAxis) -> Any:
    """The value that stands in where an axis was not used."""
    return axis.value(float(axis.coords_at(np.array([0.5]))[0]))


def values_of(axis: AnyAxis) -> str:
    """Return a description of the axis's values, for a message."""
    if isinstance(axis, Choices):
        return some(axis.values)
    kind = "whole numbers" if axis.integer else "numbers"
    description = f"the {kind} from {axis.low:g} to {axis.high:g}"
    if axis.step:
        description += f" in steps of {axis.step:g}"
    return description


def distances_between(points: Floats, others: Floats) -> Floats:
    """Return the `(len(points), len(others))` Euclidean distances."""
    squared = np.zeros((len(points), len(others)))
    for ours, theirs in zip(points.T, others.T, strict=True):
        squared += (ours[:, None] - theirs) ** 2
    return np.sqrt(squared, out=squared)


def even_shares(count: int, dimensions: int) -> Floats:
    """`(count, dimensions)` points that fill the unit cube evenly: a grid on a line, and else Roberts' sequence."""
    if dimensions == 1:
        return np.linspace(0, 1, count)[:, None]
    root = 2.0
    for _ in range(30):
        root = (1 + root) ** (1 / (dimensions + 1))
    return np.asarray((0.5 + np.arange(count)[:, None] * root ** -np.arange(1.0, dimensions + 1)) % 1)
