"""The form that every source of rows is brought to: batches of text, in the columns that were asked for."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from slopewise.model.errors import InputError
from slopewise.reading.summaries import PLAIN_TOTAL, SUBTOTAL, SUMMARY_LABEL, TOTAL_LABEL

# Columns of our own, which no header can name: the row's number; how many rows it stands for; the name of its file
# or sheet, and its place among them; and, in a wide table, an arm's header and the cell under it.
ROW = "\0row"
WEIGHT = "\0weight"
SOURCE = "\0source"
PART = "\0part"
ARM = "\0arm"
CELL = "\0cell"
# The name of its file alone, and the cell that calls the row a total, if there is one.
FILE = "\0file"
LABEL = "\0label"
METRIC = "\0metric"  # the start of the names of columns that are added up beside the counts
BATCH = 200_000  # rows
PART_ROWS = 2**40  # ROW counts parts in these units


class Part(NamedTuple):
    """One file, sheet or frame."""

    label: str  # for messages
    name: str | None  # as an episode or an arm
    header: Sequence[str]
    places: dict[str, int]
    batches: Callable[[], Iterator[pl.DataFrame]]
    separator: str | None = None  # of a text file
    numeric: Collection[str] = ()  # columns that were stored as numbers, whose decimal mark is beyond doubt
    percent: Collection[str] = ()  # columns whose cells are shown with a % sign after the number as stored
    left_out: Mapping[str, int] = {}  # rows that `batches` has passed over, by reason
    file: str | None = None  # the name of its workbook
    formats: bool = True  # False if a cell that is shown as a percentage cannot be told from a fraction


class Table:
    """The rows of one or more parts, read as one."""

    def __init__(
        self, parts: list[Part], wanted: Sequence[str], wide: bool, totals: str, meant: Collection[str]
    ) -> None:
        """`totals` says what to do with a row or a wide table's column of them. `meant` labels are names."""
        self.parts = parts
        self._wanted = wanted
        self.wide = wide
        self.separator = parts[0].separator
        self.label = parts[0].label
        if len(parts) > 1:
            self.label += f" and {len(parts) - 1} more"
        self.mixed = len({part.separator for part in parts}) > 1
        typed = {name for part in parts for name in part.places if name not in part.numeric}
        self.numeric = parts[0].places.keys() - typed
        if typed <= set(wanted):  # then all the arms' columns of a wide table are stored as numbers
            self.numeric.add(CELL)
        self._totals = totals
        self._meant = list(meant)
        self._skipped = dict[int, int]()

    @property
    def left_out(self) -> Counter[str]:
        """The rows that `batches` has passed over, by reason."""
        return sum((Counter(part.left_out) for part in self.parts), Counter({"totals": sum(self._skipped.values())}))

    def alone(self, place: int) -> "Table":
        """A table of one of its parts, with every row."""
        return Table([self.parts[place]], self._wanted, self.wide, "keep", ())

    def _without_totals(self, batch: pl.DataFrame, part: Part) -> pl.DataFrame:
        """Return the batch without its totals, or refuse them, as the option `totals` says.

        A column or a sheet also counts as totals if it is called a mean or the like.
        """
        if LABEL in batch.columns:
            labels = batch[LABEL]
        else:
            labels = pl.repeat(None, len(batch), dtype=pl.String, eager=True)
        pattern = f"(?i)^(?:{TOTAL_LABEL}|{SUMMARY_LABEL})$"
        if self.wide:
            labels = labels.fill_null(batch[ARM].set(~batch[ARM].str.strip_chars().str.contains(pattern), None))
        if len(self.parts) > 1 and part.name and re.match(pattern, part.name):
            labels = labels.fill_null(part.name)
        if self._totals == "keep":
            return batch
        found = labels.is_not_null() & ~labels.str.strip_chars().is_in(self._meant)
        if found.any() and LABEL in batch.columns:
            found = found & ~self._only_names(batch)
        if not found.any():
            return batch
        first = batch[ROW].filter(found)[0]
        if self._totals == "error":
            raise InputError(
                f"{self.where(first)}: {labels.filter(found)[0][:80]!r} looks like totals, which would count "
                "everything twice. To leave out such rows, columns and sheets, set `totals` to 'skip'; if it is a "
                "name, to 'keep'"
            )
        self._skipped[first] = int(found.sum())
        return batch.filter(~found)

    def _only_names(self, batch: pl.DataFrame) -> pl.Series:
        """Return which rows have a label that looks like a subtotal's, but is a name in a column that is read.

        "North Total" is taken for a name, unless its row has an empty cell or another row has "North".
        """
        labels = batch[LABEL].str.strip_chars().str.to_lowercase()
        cells = [own.str.strip_chars().str.to_lowercase() for own in batch.drop(LABEL) if own.dtype == pl.String]
        known = labels.str.replace(f"{SUBTOTAL}$", "").is_in(pl.concat([labels.clear(), *cells]).unique().implode())
        gaps = pl.select(pl.any_horizontal(False, *(own.fill_null("") == "" for own in cells))).to_series()
        is_read = pl.select(pl.any_horizontal(False, *(own == labels for own in cells))).to_series()
        return (is_read & ~(labels.str.contains(f"^{PLAIN_TOTAL}$") | known | gaps)).fill_null(False)

    def batches(self) -> Iterator[pl.DataFrame]:
        """Yield the rows of every part in batches, from the start each time that this is called."""
        for place, part in enumerate(self.parts):
            arms = {name: part.header[at] for name, at in part.places.items() if name not in self._wanted}
            for batch in part.batches():
                batch = batch.with_columns(pl.col(ROW).cast(pl.Int64) + place * PART_ROWS)
                if self.wide:
                    index = [*self._wanted, ROW]
                    if LABEL in batch.columns:
                        index.append(LABEL)
                    batch = batch.unpivot(list(arms), index=index, variable_name=ARM, value_name=CELL)
                    batch = batch.with_columns(pl.col(ARM).replace_strict(arms, return_dtype=pl.String))
                    batch = batch.filter((pl.col(ARM) != "") | (pl.col(CELL) != "")).sort(ROW, maintain_order=True)
                batch = self._without_totals(batch, part).drop(LABEL, strict=False)
                if len(batch):
                    names = pl.lit(part.name, pl.String).alias(SOURCE), pl.lit(part.file, pl.String).alias(FILE)
                    yield batch.with_columns(*names, pl.lit(place).alias(PART))

    def where(self, row: int) -> str:
        return f"{self.parts[row // PART_ROWS].label}, row {row % PART_ROWS}"

    def refuse(self, batch: pl.DataFrame, bad: pl.Series | bool, column: str, problem: str) -> None:
        """Raise for the first bad row, if any. `{}` in `problem` stands for its cell."""
        if bad is True or (bad is not False and bad.any()):
            first = batch.filter(bad).row(0, named=True)
            value = first[column]
            if isinstance(value, float):
                cell = f"{value:.15g}"
            else:
                cell = (value or "")[:80]
            heading: str | None = column
            if column in (ARM, CELL):
                heading = first.get(ARM)
            part = self.parts[first[ROW] // PART_ROWS]
            if ":" in column and column in part.places:
                heading = part.header[part.places[column]].strip()
            if column in (SOURCE, FILE):
                place = "in its name"
            else:
                place = f"column {heading!r}"
            raise InputError(f"{self.where(first[ROW])}, {place}: {problem.replace('{}', repr(cell))}")
