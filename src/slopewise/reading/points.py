"""Where a table's arms lie: by their names, or by columns of coordinates."""

import re
from typing import Any

import numpy as np
import polars as pl

from slopewise.model.arms import Space
from slopewise.model.axes import AnyAxis, Axis, Choices, middle_of, values_of
from slopewise.model.errors import InputError, some
from slopewise.model.names import key_of, text_of
from slopewise.reading.assembly import Assembly
from slopewise.reading.header import header_key
from slopewise.reading.labels import Labels

MOST_LISTED = 20  # values of a setting, past which it is a range
_PREFIX = re.compile(r"^(?:params?[_.:]|config[/.])")  # Optuna's, scikit-learn's, MLflow's and Ray Tune's


def are_numbers(names: list[Any]) -> bool:
    """Return whether every name is a number or a tuple of numbers."""
    return all(type(part) in (int, float) for name in names for part in _as_tuple(name))


def _as_tuple(name: Any) -> tuple[Any, ...]:
    if isinstance(name, tuple):
        return name
    return (name,)


def category_names(space: Space | None) -> list[str]:
    if not space:
        return []
    axes = space.axes.values()
    return [text_of(value) for axis in axes if isinstance(axis, Choices) and not axis.ordered for value in axis.values]


def parameter_in(column: str) -> str:
    """Return a column's name without what a tuner put before it, as in `params_depth`."""
    return _PREFIX.sub("", column) or column


def paired_axes(space: Space, columns: list[str], has_header: bool) -> list[str]:
    """Return the axis that each column is for. They go by name, unless there are no names to go by or to mix up."""
    paired = [_axis_named(space, column) for column in columns]
    found = [name for name in paired if name is not None]
    if len(set(found)) == len(columns):
        return found
    if len(columns) == len(space.axes) and (len(columns) == 1 or space.is_implied or not has_header):
        return list(space.axes)
    strangers = [column for column, name in zip(columns, paired, strict=True) if name is None or found.count(name) > 1]
    raise InputError(
        f"the space has the axes {some(space.axes)}, and it cannot be told which is meant by {some(strangers)}; "
        "name a column for each, as `arm` or as `coords`, and give columns and axes the same names"
    )


def _axis_named(space: Space, column: str) -> str | None:
    """Return the one axis that a column names, if any. A pipeline's step may go first, as in `param_svc__C`."""
    for spelling in (column, parameter_in(column), column.rpartition("__")[2]):
        alike = [name for name in space.axes if header_key(name) == header_key(spelling)]
        if spelling in alike:
            return spelling
        if len(alike) == 1:
            return alike[0]
    return None


def stand_in_for(axis: AnyAxis) -> str:
    """Return what an empty cell means: None if the axis lists that, and else that the run had no use for the axis."""
    if isinstance(axis, Choices) and None in axis.values:
        return "None"
    return text_of(middle_of(axis))


def searched_space(columns: list[str], points: list[Any], options: dict[str, Any]) -> Space:
    """The space of a table of settings. A few numbers are a list, and many that crowd the low end are log."""
    axes: dict[str, Any] = {}
    names = list(map(parameter_in, columns))
    if len(set(names)) < len(columns):  # only the prefixes tell them apart
        names = columns
    cells_by_column = zip(*map(_as_tuple, points), strict=True)
    for name, cells in zip(names, cells_by_column, strict=True):
        axes[name] = list(dict.fromkeys(cells))
        values = [value for value in axes[name] if value is not None]
        if len(values) > MOST_LISTED and are_numbers(values):
            low = min(values)
            high = max(values)
            crowds_low_end = low > 0 and float(np.median(values)) - low < (high - low) / 5
            usual_scale = "log" if crowds_low_end else "linear"
            scale = options.get("scale", usual_scale)
            axes[name] = Axis(low, high, scale=scale, integer=all(type(value) is int for value in values))
    return Space(axes, **{name: value for name, value in options.items() if name in ("family", "goal", "variance")})


def axis_values(read: Labels, space: Space, on_axes: dict[str, str], rows: pl.DataFrame, column: str) -> list[Any]:
    """A column's cells as values of its axis."""
    axis = space.axes[on_axes[column]]
    if isinstance(axis, Axis) or axis.ordered:
        numbers = read.numbers.read(rows, column)
        if (numbers % 1 == 0).all() and (numbers.abs() < 2**53).all():
            numbers = numbers.cast(pl.Int64)
        values: list[Any] = list(numbers)
    else:
        known = {key_of(value).casefold(): value for value in axis.values}
        known |= {str(value).casefold(): value for value in axis.values if isinstance(value, tuple)}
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
    """Return each pair's point, from its name or, if `apart`, from columns of coordinates. None for mere names."""
    names = whole.cells.arms
    pairs = range(len(whole.pair_arms))
    if space is not None and not space.axes and apart:
        raise InputError("a space without axes takes no `coords`")
    if not on_axes and (space is not None or not (apart or are_numbers(names))):
        return None
    if apart:
        found = []
        for column in columns:
            if space:
                values = list(axis_values(read, space, on_axes, read.cells, column))
            else:
                values = list(read.numbers.read(read.cells, column))
            read.each(whole.pairs, column, pl.Series(list(map(repr, values))), whole.whose)  # refuses a second one
            found.append(dict(zip(whole.pairs.tolist(), values, strict=True)))
        points = [tuple(axis[pair] for axis in found) for pair in pairs]
    else:
        points = [_as_tuple(names[arm]) for arm in whole.pair_arms.tolist()]
    if space is None:
        return points
    middle = {name: middle_of(axis) for name, axis in space.axes.items()}  # for an axis that a run had no use for
    ranges = {name for name, axis in space.axes.items() if isinstance(axis, Axis)}

    def placed(point: tuple[Any, ...]) -> tuple[Any, ...]:
        pairs = zip(on_axes.values(), point, strict=True)
        return tuple(
            (middle | {name: value for name, value in pairs if value is not None or name not in ranges}).values()
        )

    return list(map(placed, points))
