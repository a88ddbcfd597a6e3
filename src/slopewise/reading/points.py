"""Where a table's arms lie: by their names, or by columns of coordinates."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from slopewise.model.arms import Space
from slopewise.model.axes import Axis, Choices, middle_of, values_of
from slopewise.model.errors import InputError, some
from slopewise.model.names import key_of, text_of
from slopewise.reading.assembly import Assembly
from slopewise.reading.header import header_key
from slopewise.reading.labels import Labels

MOST_LISTED = 20  # values of a setting, past which it is a range


def are_numbers(names: list[Any]) -> bool:
    return all(type(part) in (int, float) for name in names for part in (name if isinstance(name, tuple) else [name]))


def category_names(space: Space | None) -> list[str]:
    axes = space.axes.values() if space else ()
    return [text_of(value) for axis in axes if isinstance(axis, Choices) and not axis.ordered for value in axis.values]


def paired_axes(space: Space, columns: list[str]) -> list[str]:
    """The axis that each column is for: the one of its name if all have one, and else in order."""
    by_key = {header_key(name): name for name in space.axes}
    if set(map(header_key, columns)) <= set(by_key):
        return [by_key[header_key(column)] for column in columns]
    if len(columns) != len(space.axes):
        raise InputError(f"the space has the axes {some(space.axes)}; name a column for each, as `arm` or as `coords`")
    return list(space.axes)


def searched_space(columns: list[str], points: list[Any], options: dict[str, Any]) -> Space:
    """The space of a table of settings. A few numbers are a list, and many that crowd the low end are log."""
    axes: dict[str, Any] = {}
    for column, cells in zip(
        columns, zip(*(p if isinstance(p, tuple) else (p,) for p in points), strict=True), strict=True
    ):
        axes[column] = values = list(dict.fromkeys(cells))
        if len(values) > MOST_LISTED and are_numbers(values):
            low, high = min(values), max(values)
            scale = "log" if low > 0 and float(np.median(values)) - low < (high - low) / 5 else "linear"
            axes[column] = Axis(low, high, scale=options.get("scale", scale))
    return Space(axes, **{name: value for name, value in options.items() if name in ("family", "goal", "variance")})


def axis_values(read: Labels, space: Space, on_axes: dict[str, str], rows: pl.DataFrame, column: str) -> list[Any]:
    """A column's cells as values of its axis."""
    axis = space.axes[on_axes[column]]
    if isinstance(axis, Axis) or axis.ordered:
        numbers = read.numbers.read(rows, column)
        values: list[Any] = list(
            numbers.cast(pl.Int64) if (numbers % 1 == 0).all() and (numbers.abs() < 2**53).all() else numbers
        )
    else:
        known = {key_of(value).casefold(): value for value in axis.values}
        values = [known.get(key_of(text).casefold(), text) for text in read.words(rows, column)]
    # Past episodes may have had a wider range, but not one that lies elsewhere.
    held = axis.holds(axis.coordinates(values, column)).any() or (isinstance(axis, Choices) and axis.ordered)
    read.table.refuse(
        rows,
        not held,
        column,
        f"neither {{}} nor any other is on the axis {on_axes[column]!r}, which has {values_of(axis)}",
    )
    return values


def points_of(
    read: Labels, whole: Assembly, columns: list[str], apart: bool, space: Space | None, on_axes: dict[str, str]
) -> list[Any] | None:
    """Each pair's, from its name or, if `apart`, from columns of coordinates. None if arms are only names."""
    names, pairs = whole.cells.arms, range(len(whole.pair_arms))
    if space is not None and not space.axes and apart:
        raise InputError("a space without axes takes no `coords`")
    if not on_axes and (space is not None or not (apart or are_numbers(names))):
        return None
    if apart:
        reader = partial(axis_values, read, space, on_axes) if space else read.numbers.read
        found = []
        for column in columns:
            values = list(reader(read.cells, column))
            read.each(whole.pairs, column, pl.Series(list(map(repr, values))), whole.whose)  # refuses a second one
            found.append(dict(zip(whole.pairs.tolist(), values, strict=True)))
        points = [tuple(axis[pair] for axis in found) for pair in pairs]
    else:
        points = [names[arm] if isinstance(names[arm], tuple) else (names[arm],) for arm in whole.pair_arms.tolist()]
    if space is None or list(on_axes.values()) == list(space.axes):
        return points
    middle = {name: middle_of(axis) for name, axis in space.axes.items()}  # for those that the file lacks
    return [tuple((middle | dict(zip(on_axes.values(), point, strict=True))).values()) for point in points]
