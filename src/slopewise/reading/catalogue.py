"""Reading a sheet of the episodes to plan: their expected trials, payoffs, features and controls."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from slopewise.model import checks
from slopewise.model.arms import MOST_COMPARED
from slopewise.model.errors import InputError
from slopewise.model.names import AnyName
from slopewise.reading.gaps import Gaps, is_error
from slopewise.reading.header import Layout
from slopewise.reading.labels import Labels
from slopewise.reading.numbers import NumberReader, numbers_in
from slopewise.reading.sources import open_table
from slopewise.reading.table import ARM, CELL, ROW, WEIGHT


class Product(NamedTuple):
    trials: int
    arms: dict[AnyName, float | None]  # those that the sheet lists, each with its payoff if it has one
    features: dict[str, Any]
    control: AnyName
    points: Mapping[AnyName, tuple[float, ...]] = {}  # of its arms, if the sheet has coordinates
    span: tuple[float, float, float] | None = None  # the lowest price, the highest and the cost, if it has a range
    problem: str = ""  # why its rows cannot be used

    def with_price(self, price: AnyName) -> "Product":
        """Return it with one more rung, if it has a range and that holds the price."""
        if self.span is None or not isinstance(price, int | float) or not self.span[0] <= price <= self.span[1]:
            return self
        arms: dict[Any, float | None] = self.arms | {float(price): round(price - self.span[2], 12)}
        return self._replace(arms=dict(sorted(arms.items())))


class Ladder(NamedTuple):
    """How a product's range of prices becomes its arms. `low`, `high` and `cost` are columns."""

    low: str
    high: str
    cost: str | None = None  # a price's payoff is the price less this
    rungs: int = 5
    step: float = 0.01  # prices are `ending` plus a multiple of this
    ending: float = 0.0

    def prices(self, low: float, high: float) -> list[float]:
        """As evenly spread over the range as rounding allows; empty if it holds no such price."""
        step, ending = (Decimal(str(number)) for number in (self.step, self.ending))
        first = math.ceil((Decimal(str(low)) - ending) / step)
        last = math.floor((Decimal(str(high)) - ending) / step)
        counts = np.unique(np.linspace(first, last, self.rungs).round()) if first <= last else ()
        return [float(ending + int(count) * step) for count in counts]


def read_catalogue(
    source: object,
    episode: Sequence[str],
    trials: str | int,
    *,
    arm: str | None = None,
    payoff: str | None = None,
    features: Sequence[str] = (),
    control: str | None = None,
    coords: Sequence[str] = (),
    ladder: Ladder | None = None,
    labels: bool = False,
    decimal: str | None = None,
    **layout: Any,
) -> dict[AnyName, Product]:
    """A row is an episode, or one of its arms. In a wide sheet every other column is an arm's payoff."""
    wide = layout.get("wide")
    if (wide and (arm or payoff)) or (payoff and not arm):
        raise InputError("payoffs need either an `arm` and a `payoff` column, or a `wide` sheet")
    if (coords and not arm) or (ladder and (arm or wide)):
        raise InputError("`coords` need an `arm` column, and a range from `low` to `high` takes the place of one")
    counts = [trials] if isinstance(trials, str) else []
    figures = [*coords, *filter(None, ladder[:3] if ladder else ())]
    wanted = list(dict.fromkeys([*episode, *counts, *features, *figures, *filter(None, [arm, payoff, control])]))
    table = open_table(source, Layout(wanted, **layout))
    numeric = wanted
    if wide:
        arm = ARM
        payoff = CELL
        numeric = [*wanted, ARM, CELL]
    numbers = NumberReader(table, decimal, numeric, counts)
    gaps = Gaps(numbers, arms=[name for name in (arm, control) if name])
    if not (batches := list(table.batches())):
        raise InputError(f"{table.label} has no rows under its header")
    cells = pl.concat(batches).with_columns(pl.lit(1).alias(WEIGHT))
    if wide:  # an empty cell says that the arm is not for this episode
        empty = gaps.among(cells[CELL])
        table.refuse(cells, cells.select(pl.lit(empty).all().over(episode)).to_series(), episode[0], "{} has no payoff")
        cells = cells.filter(~empty)
    cells = gaps.kept(cells, [*episode, *counts, *figures, *filter(None, [arm, payoff])], names=True)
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
    points: list[dict[AnyName, tuple[float, ...]]] = [{} for _ in names]
    if arm:
        arms, places = read.names([arm], read.words if labels else read.arms, False)
        pairs = owners * len(arms) + places
        whose = "that arm of episode {!r}".format
        paid = (
            read.each(pairs, payoff, numbers.read(cells, payoff), lambda i: whose(names[i // len(arms)]))
            if payoff
            else {}
        )
        axes = [read.each(pairs, c, numbers.read(cells, c), lambda i: whose(names[i // len(arms)])) for c in coords]
        for pair in np.unique(pairs).tolist():
            owner, position = divmod(pair, len(arms))
            if axes:
                points[owner][arms[position]] = tuple(axis[pair] for axis in axes)
            offers[owner][arms[position]] = paid.get(pair)
    controls: dict[int, AnyName] = {}
    problems: dict[int, str] = {}
    spans: dict[int, tuple[float, float, float]] = {}
    for place in np.flatnonzero(is_error(cells[control])).tolist() if control else ():
        problems[owners[place]] = f"{table.where(cells[ROW][place])}, column {control!r}: its formula is broken"
    if control and len(rows := cells.filter(stated := ~gaps.among(cells[control], names=True))):
        spelt = dict(zip(rows[control], (read.words if labels else read.arms)(rows, control), strict=True))
        texts = pl.Series([str(spelt[cell]) if on else None for cell, on in zip(cells[control], stated, strict=True)])
        controls = each(control, texts)
    if ladder:
        checks.whole(ladder.rungs, "`rungs`", 2, MOST_COMPARED)
        checks.positive(ladder.step, "`step`")
        checks.number(ladder.ending, "`ending`")
        lows, highs, costs = (each(c, numbers.read(cells, c)) if c else {} for c in ladder[:3])
        for m in range(len(names)):
            spans[m] = lows[m], highs[m], costs.get(m, 0)
            offers[m] = {price: round(price - spans[m][2], 12) for price in ladder.prices(lows[m], highs[m])}
            if not offers[m]:
                where = f"{table.where(cells[ROW][int((owners == m).argmax())])}, column {ladder.low!r}"
                problems[m] = f"{where}: no price from {lows[m]:g} to {highs[m]:g} can be rounded as was asked"
    columns = {name: read.feature(names, owners, name, gaps.among(cells[name], names=True)) for name in features}
    products = {}
    for m, name in enumerate(names):
        own_features = {column: values[m] for column, values in columns.items()}
        product = Product(
            trials=int(sizes[m]),
            arms=offers[m],
            features=own_features,
            control=controls.get(m),
            points=points[m],
            span=spans.get(m),
            problem=problems.get(m, ""),
        )
        for usual in numbers_in(str(controls.get(m)))[:1] if ladder else ():
            product = product.with_price(usual)
        products[name] = product
    return products
