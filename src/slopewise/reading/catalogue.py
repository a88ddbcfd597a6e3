"""Reading a sheet of the episodes to plan: their expected trials, payoffs, features and controls."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from slopewise.model.errors import InputError
from slopewise.model.names import AnyName
from slopewise.reading.gaps import Gaps
from slopewise.reading.header import Layout
from slopewise.reading.labels import Labels
from slopewise.reading.numbers import NumberReader
from slopewise.reading.sources import open_table
from slopewise.reading.table import ARM, CELL, WEIGHT


class Product(NamedTuple):
    trials: int
    arms: dict[AnyName, float | None]  # those that the sheet lists, each with its payoff if it has one
    features: dict[str, Any]
    control: AnyName


def read_catalogue(
    source: object,
    episode: Sequence[str],
    trials: str | int,
    *,
    arm: str | None = None,
    payoff: str | None = None,
    features: Sequence[str] = (),
    control: str | None = None,
    labels: bool = False,
    decimal: str | None = None,
    **layout: Any,
) -> dict[AnyName, Product]:
    """A row is an episode, or one of its arms. In a wide sheet every other column is an arm's payoff."""
    if ((wide := layout.get("wide")) and (arm or payoff)) or (payoff and not arm):
        raise InputError("payoffs need either an `arm` and a `payoff` column, or a `wide` sheet")
    counts = [trials] if isinstance(trials, str) else []
    wanted = list(dict.fromkeys([*episode, *counts, *features, *filter(None, [arm, payoff, control])]))
    table, (arm, payoff) = open_table(source, Layout(wanted, **layout)), (ARM, CELL) if wide else (arm, payoff)
    numbers = NumberReader(table, decimal, [*wanted, *[ARM, CELL] * bool(wide)], counts)
    gaps = Gaps(numbers, None, None, ())
    if not (batches := list(table.batches())):
        raise InputError(f"{table.label} has no rows under its header")
    cells = pl.concat(batches).with_columns(pl.lit(1).alias(WEIGHT))
    if wide:  # an empty cell says that the arm is not for this episode
        empty = gaps.among(cells[CELL])
        table.refuse(cells, cells.select(pl.lit(empty).all().over(episode)).to_series(), episode[0], "{} has no payoff")
        cells = cells.filter(~empty)
    gaps.arms = [name for name in (arm, control) if name]
    cells = gaps.kept(cells, [*episode, *counts, *filter(None, [arm, payoff])], names=True)
    read = Labels(cells, numbers, {}, None)
    names, owners = read.names(episode, read.episodes, len(episode) > 1)

    def each(column: str, values: pl.Series) -> dict[int, Any]:
        return read.each(owners, column, values, lambda owner: f"episode {names[owner]!r}")

    sizes: dict[int, Any] = dict.fromkeys(range(len(names)), trials)
    for column in counts:
        values = numbers.read(cells, column)
        table.refuse(cells, values < 0, column, "{} trials is negative")
        sizes = each(column, values.round())  # a forecast need not be whole
    offers: list[dict[AnyName, float | None]] = [{} for _ in names]
    if arm:
        arms, places = read.names([arm], read.words if labels else read.arms, False)
        pairs, whose = owners * len(arms) + places, "that arm of episode {!r}".format
        paid = read.each(pairs, payoff, read.payoffs(payoff), lambda i: whose(names[i // len(arms)])) if payoff else {}
        for pair in np.unique(pairs).tolist():
            offers[pair // len(arms)][arms[pair % len(arms)]] = paid.get(pair)
    controls: dict[int, AnyName] = {}
    if control and len(rows := cells.filter(stated := ~gaps.among(cells[control], names=True))):
        spelt = dict(zip(rows[control], (read.words if labels else read.arms)(rows, control), strict=True))
        texts = pl.Series([str(spelt[cell]) if on else None for cell, on in zip(cells[control], stated, strict=True)])
        controls = each(control, texts)
    columns = {name: read.feature(names, owners, name, gaps.among(cells[name], names=True)) for name in features}
    return {
        name: Product(int(sizes[m]), offers[m], {c: values[m] for c, values in columns.items()}, controls.get(m))
        for m, name in enumerate(names)
    }
