"""The form that every source of rows is brought to: batches of text, in the columns that were asked for."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from slopewise.model.errors import InputError

# Columns of our own, which no header can name: the row's number; how many rows it stands for; the name of its file
# or sheet, and its place among them; and, in a wide table, an arm's header and the cell under it.
ROW, WEIGHT, SOURCE, PART, ARM, CELL = "\0row", "\0weight", "\0source", "\0part", "\0arm", "\0cell"
BATCH = 200_000  # rows
_PART = 2**40  # ROW counts parts in these units


class Part(NamedTuple):
    """One file, sheet or frame."""

    label: str  # for messages
    name: str | None  # as an episode
    header: Sequence[str]
    places: dict[str, int]
    batches: Callable[[], Iterator[pl.DataFrame]]
    separator: str | None = None  # of a text file
    numeric: Collection[str] = ()  # columns that were stored as numbers, whose decimal mark is beyond doubt
    percent: Collection[str] = ()  # columns whose cells are shown with a % sign after the number as stored
    formats: bool = True  # False if a cell that is shown as a percentage cannot be told from a fraction


class Table:
    def __init__(self, parts: list[Part], wanted: Sequence[str], wide: bool) -> None:
        self.parts, self._wanted, self.wide, self.separator = parts, wanted, wide, parts[0].separator
        self.label = parts[0].label + f" and {len(parts) - 1} more" * (len(parts) > 1)
        self.mixed = len({part.separator for part in parts}) > 1
        typed = {name for part in parts for name in part.places if name not in part.numeric}
        self.numeric = parts[0].places.keys() - typed | ({CELL} if typed <= set(wanted) else set())

    def batches(self) -> Iterator[pl.DataFrame]:
        """From the start, each time it is called."""
        for place, part in enumerate(self.parts):
            arms = {name: part.header[at] for name, at in part.places.items() if name not in self._wanted}
            for batch in part.batches():
                batch = batch.with_columns(pl.col(ROW).cast(pl.Int64) + place * _PART)
                if self.wide:
                    batch = batch.unpivot(list(arms), index=[*self._wanted, ROW], variable_name=ARM, value_name=CELL)
                    batch = batch.with_columns(pl.col(ARM).replace_strict(arms, return_dtype=pl.String))
                    batch = batch.filter((pl.col(ARM) != "") | (pl.col(CELL) != "")).sort(ROW, maintain_order=True)
                if len(batch):
                    yield batch.with_columns(pl.lit(part.name, pl.String).alias(SOURCE), pl.lit(place).alias(PART))

    def where(self, row: int) -> str:
        return f"{self.parts[row // _PART].label}, row {row % _PART}"

    def refuse(self, batch: pl.DataFrame, bad: pl.Series | bool, column: str, problem: str) -> None:
        """Raise for the first bad row, if any. `{}` in `problem` stands for its cell."""
        if bad is True or (bad is not False and bad.any()):
            first = batch.filter(bad).row(0, named=True)
            cell = f"{first[column]:.15g}" if isinstance(first[column], float) else (first[column] or "")[:80]
            heading = first.get(ARM) if column in (ARM, CELL) else column
            part = self.parts[first[ROW] // _PART]
            heading = part.header[part.places[column]].strip() if ":" in column and column in part.places else heading
            place = "as an episode's name" if column == SOURCE else f"column {heading!r}"
            raise InputError(f"{self.where(first[ROW])}, {place}: {problem.replace('{}', repr(cell))}")
