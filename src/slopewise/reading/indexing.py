"""The second stage of `read_history`: naming each summed row's episode, arm and period."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from slopewise.compiled.types import Ints
from slopewise.reading.assembly import Assembly, Cells
from slopewise.reading.cells import check_size
from slopewise.reading.columns import Columns
from slopewise.reading.labels import Labels, time_unit
from slopewise.reading.options import Options
from slopewise.reading.points import (
    are_numbers,
    axis_values,
)


def indexed(labels: Labels, options: Options, columns: Columns) -> Assembly:
    """Return the rows indexed by episode, arm and period."""
    episodes, owners = _episode_names(labels, columns.episodes, tupled=isinstance(options.episode, list | tuple))
    arms, places = _arm_names(labels, options, columns)
    periods: list[Any] = []
    times = np.zeros_like(owners)
    if columns.periods:
        periods, times = _period_names(labels, columns.periods)
    cells = Cells(
        table=labels.cells,
        episodes=episodes,
        owners=owners,
        arms=arms,
        places=places,
        periods=periods,
        times=times,
    )
    assembly = Assembly(cells)
    check_size(
        labels.table.label,
        [*columns.episodes, *columns.periods, *columns.arms],
        episodes=len(assembly.slot_owners),
        arms=assembly.widths.max(),
        cells=assembly.slot_starts[-1],
    )
    return assembly


def _episode_names(labels: Labels, columns: list[str], tupled: bool) -> tuple[list[Any], Ints]:
    """Return the episodes' names, in order of time if they are timestamps, and each row's position among them."""
    names, owners = labels.names(columns, labels.episodes, tupled)
    if len(columns) == 1 and time_unit(labels.table, columns[0]):
        return _in_order(names, owners)
    return names, owners


def _arm_names(labels: Labels, options: Options, columns: Columns) -> tuple[list[Any], Ints]:
    """Return the arms' names, sorted if they are their own coordinates, and each row's position among them."""
    reader: Callable[..., list[Any]]
    if options.space and columns.on_axes and not columns.coords:
        reader = partial(axis_values, labels, options.space, columns.on_axes)
    elif columns.imply_search:
        reader = labels.settings
    elif options.labels:
        reader = labels.words
    else:
        reader = labels.arms
    names, places = labels.names(columns.arms, reader, isinstance(options.arm, list | tuple))
    if not columns.coords and are_numbers(names):
        return _in_order(names, places)
    return names, places


def _period_names(labels: Labels, columns: list[str]) -> tuple[list[Any], Ints]:
    """Return the periods' names, and each cell's position among them. Only dates and numbers are sorted."""
    names, times = labels.names(columns, labels.periods, False)
    ordered = all(isinstance(name, int) or (name[:4].isdigit() and name[4:5] == "-") for name in names)
    if ordered:
        return _in_order(names, times)
    return names, times


def _in_order(names: list[Any], places: Ints) -> tuple[list[Any], Ints]:
    order = sorted(range(len(names)), key=names.__getitem__)
    return [names[place] for place in order], np.argsort(order)[places]
