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
from slopewise.reading.table import ARM, CELL, ROW, WEIGHT, Table


class Product(NamedTuple):
    """One episode of the sheet."""

    trials: int
    arms: dict[AnyName, float | None]  # those that the sheet lists, each with its payoff if it has one
    features: dict[str, Any]
    control: AnyName
    points: Mapping[AnyName, tuple[float, ...]] = {}  # of its arms, if the sheet has coordinates
    span: tuple[float, float, float] | None = None  # the lowest price, the highest and the cost, if it has a range
    problem: str = ""  # why its rows cannot be used

    def with_price(self, price: AnyName) -> "Product":
        """Return the product with `price` as one more arm, if the price lies in its range."""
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
        """Return prices as evenly spaced over the range as rounding allows; none if it holds no rounded price."""
        step, ending = (Decimal(str(number)) for number in (self.step, self.ending))
        first = math.ceil((Decimal(str(low)) - ending) / step)
        last = math.floor((Decimal(str(high)) - ending) / step)
        if first > last:
            return []
        counts = np.unique(np.linspace(first, last, self.rungs).round())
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
    """Return a sheet's products, by name.

    A row is an episode, or one of its arms. In a wide sheet every other column is an arm's payoff.
    """
    wide = layout.get("wide")
    if (wide and (arm or payoff)) or (payoff and not arm):
        raise InputError("payoffs need either an `arm` and a `payoff` column, or a `wide` sheet")
    if (coords and not arm) or (ladder and (arm or wide)):
        raise InputError("`coords` need an `arm` column, and a range from `low` to `high` takes the place of one")
    counts = [trials] if isinstance(trials, str) else []
    figures = list(coords)
    if ladder:
        figures.extend(filter(None, [ladder.low, ladder.high, ladder.cost]))
    wanted = list(dict.fromkeys([*episode, *counts, *features, *figures, *filter(None, [arm, payoff, control])]))
    table = open_table(source, Layout(wanted, **layout))
    numeric = wanted
    if wide:
        arm = ARM
        payoff = CELL
        numeric = [*wanted, ARM, CELL]
    numbers = NumberReader(table, decimal, numeric, counts)
    gaps = Gaps(numbers, arms=[name for name in (arm, control) if name])
    cells = _all_cells(table)
    if wide:
        cells = _without_empty_payoffs(table, cells, gaps, episode)
    cells = gaps.kept(cells, [*episode, *counts, *figures, *filter(None, [arm, payoff])], names=True)

    sheet = _Sheet(cells, numbers, gaps, episode, arms_are_labels=labels)
    sizes = sheet.expected_trials(trials)
    if arm:
        sheet.read_arms(arm, payoff, coords)
    if control:
        sheet.read_controls(control)
    if ladder:
        sheet.read_ranges(ladder)
    return sheet.products(sizes, features)


def _all_cells(table: Table) -> pl.DataFrame:
    batches = list(table.batches())
    if not batches:
        raise InputError(f"{table.label} has no rows under its header")
    return pl.concat(batches).with_columns(pl.lit(1).alias(WEIGHT))


def _without_empty_payoffs(table: Table, cells: pl.DataFrame, gaps: Gaps, episode: Sequence[str]) -> pl.DataFrame:
    """Return a wide sheet's filled cells. An empty one says that the arm is not for this episode."""
    empty = gaps.among(cells[CELL])
    has_no_payoff = cells.select(pl.lit(empty).all().over(episode)).to_series()
    table.refuse(cells, has_no_payoff, episode[0], "{} has no payoff")
    return cells.filter(~empty)


class _Sheet:
    """A sheet's cells, and what has been read from them for each episode. Episodes go by position."""

    def __init__(
        self, cells: pl.DataFrame, numbers: NumberReader, gaps: Gaps, episode: Sequence[str], *, arms_are_labels: bool
    ) -> None:
        self._cells = cells
        self._numbers = numbers
        self._table = numbers.table
        self._gaps = gaps
        self._labels = Labels(cells, numbers, {}, None)
        self._arm_names = self._labels.words if arms_are_labels else self._labels.arms
        # The episodes' names, and the position of each row's episode.
        self._names, self._owners = self._labels.names(episode, self._labels.episodes, len(episode) > 1)
        self._payoffs: list[dict[AnyName, float | None]] = [{} for _ in self._names]
        self._points: list[dict[AnyName, tuple[float, ...]]] = [{} for _ in self._names]
        self._controls: dict[int, AnyName] = {}
        self._problems: dict[int, str] = {}
        self._spans: dict[int, tuple[float, float, float]] = {}

    def expected_trials(self, trials: str | int) -> dict[int, Any]:
        """Return each episode's trials, from a column or from one number for all."""
        if not isinstance(trials, str):
            return dict.fromkeys(range(len(self._names)), trials)
        values = self._numbers.read(self._cells, trials)
        self._table.refuse(self._cells, values < 0, trials, "{} trials is negative")
        return self._by_episode(trials, values.round())  # a forecast need not be whole

    def read_arms(self, arm: str, payoff: str | None, coords: Sequence[str]) -> None:
        """Read the arms that each episode lists, with their payoffs and coordinates."""
        arms, positions = self._labels.names([arm], self._arm_names, False)
        pairs = self._owners * len(arms) + positions

        def whose(pair: int) -> str:
            return f"that arm of episode {self._names[pair // len(arms)]!r}"

        def by_pair(column: str) -> dict[int, Any]:
            return self._labels.each(pairs, column, self._numbers.read(self._cells, column), whose)

        payoffs = by_pair(payoff) if payoff else {}
        axes = [by_pair(column) for column in coords]
        for pair in np.unique(pairs).tolist():
            owner, position = divmod(pair, len(arms))
            if axes:
                self._points[owner][arms[position]] = tuple(axis[pair] for axis in axes)
            self._payoffs[owner][arms[position]] = payoffs.get(pair)

    def read_controls(self, control: str) -> None:
        """Read each episode's control arm, where one is stated."""
        cells = self._cells[control]
        for row in np.flatnonzero(is_error(cells)).tolist():
            self._problems[self._owners[row]] = f"{self._where(row, control)}: its formula is broken"
        stated = ~self._gaps.among(cells, names=True)
        rows = self._cells.filter(stated)
        if len(rows):
            names = dict(zip(rows[control], self._arm_names(rows, control), strict=True))
            texts: list[str | None] = []
            for cell, is_stated in zip(cells, stated, strict=True):
                if is_stated:
                    texts.append(str(names[cell]))
                else:
                    texts.append(None)
            self._controls = self._by_episode(control, pl.Series(texts))

    def read_ranges(self, ladder: Ladder) -> None:
        """Read each episode's range of prices, and make its arms from that."""
        checks.whole(ladder.rungs, "`rungs`", 2, MOST_COMPARED)
        checks.positive(ladder.step, "`step`")
        checks.number(ladder.ending, "`ending`")
        lows = self._numbers_by_episode(ladder.low)
        highs = self._numbers_by_episode(ladder.high)
        costs = self._numbers_by_episode(ladder.cost)
        for owner in range(len(self._names)):
            low = lows[owner]
            high = highs[owner]
            cost = costs.get(owner, 0)
            self._spans[owner] = low, high, cost
            self._payoffs[owner] = {price: round(price - cost, 12) for price in ladder.prices(low, high)}
            if not self._payoffs[owner]:
                first_row = int((self._owners == owner).argmax())
                where = self._where(first_row, ladder.low)
                self._problems[owner] = f"{where}: no price from {low:g} to {high:g} can be rounded as was asked"

    def products(self, trials: dict[int, Any], features: Sequence[str]) -> dict[AnyName, Product]:
        """Return the episodes by name, with all that was read and with the columns of `features`."""
        columns = {}
        for column in features:
            missing = self._gaps.among(self._cells[column], names=True)
            columns[column] = self._labels.feature(self._names, self._owners, column, missing)
        products = {}
        for owner, name in enumerate(self._names):
            product = Product(
                trials=int(trials[owner]),
                arms=self._payoffs[owner],
                features={column: values[owner] for column, values in columns.items()},
                control=self._controls.get(owner),
                points=self._points[owner],
                span=self._spans.get(owner),
                problem=self._problems.get(owner, ""),
            )
            if product.span is not None:
                control_prices = numbers_in(str(product.control))
                if control_prices:
                    product = product.with_price(control_prices[0])
            products[name] = product
        return products

    def _by_episode(self, column: str, values: pl.Series) -> dict[int, Any]:
        """Return each episode's one value, and refuse an episode whose rows disagree."""
        return self._labels.each(self._owners, column, values, lambda owner: f"episode {self._names[owner]!r}")

    def _numbers_by_episode(self, column: str | None) -> dict[int, Any]:
        if not column:
            return {}
        return self._by_episode(column, self._numbers.read(self._cells, column))

    def _where(self, row: int, column: str) -> str:
        return f"{self._table.where(self._cells[ROW][row])}, column {column!r}"
