"""The form that every source of rows is brought to, and finding columns in a header."""

import re
import unicodedata
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter

import numpy as np
import polars as pl

from slopewise.model.errors import InputError, unknown

ROW = "\0row"  # the column of row numbers; no header can have this name
BATCH = 100_000
TITLE_ROWS = 100  # how far down a header is looked for


@dataclass(frozen=True)
class Table:
    """Batches of the wanted columns, under the names they were asked for, plus ROW."""

    label: str  # for messages
    batches: Iterator[pl.DataFrame]
    separator: str | None = None  # of a text file
    numeric: Collection[str] = ()  # columns that were stored as numbers, whose decimal mark is beyond doubt

    def fault(self, row: int, column: str, problem: str) -> InputError:
        return InputError(f"{self.label}, row {row}, column {column!r}: {problem}")

    def refuse(self, batch: pl.DataFrame, bad: pl.Series, column: str, problem: str) -> None:
        """Raise for the first bad row, if any. `{}` in `problem` stands for its cell."""
        if bad.any():
            first = batch.filter(bad).row(0, named=True)
            raise self.fault(first[ROW], column, problem.replace("{}", repr(first[column])))


def header_key(name: object) -> str:
    """A header without its case, spacing and invisible marks."""
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def matches(header: Iterable[object], wanted: Sequence[str]) -> int:
    present = set(map(header_key, header))
    return sum(header_key(name) in present for name in wanted)


def locate(label: str, header: Sequence[object], wanted: Sequence[str], optional: Sequence[str]) -> dict[str, int]:
    """The position of each wanted column, and of each optional one that is there."""
    places = {}
    for name in (*wanted, *optional):
        found = [place for place, cell in enumerate(header) if header_key(cell) == header_key(name)]
        if len(found) > 1:
            found = [place for place in found if str(header[place]).strip() == name] or found
        if len(found) > 1:
            raise InputError(f"{label}: columns {found[0] + 1} and {found[1] + 1} are both named {name!r}")
        if found:
            places[name] = found[0]
        elif name in wanted:
            raise InputError(f"{label}: {unknown('column', name, [str(cell)[:40] for cell in header if cell])}")
    return places


def find_header(
    label: str, rows: Sequence[Sequence[str]], wanted: Sequence[str], optional: Sequence[str]
) -> tuple[int, dict[str, int]]:
    """The header's position among `rows`, and the columns' in it.

    It is the first row with the most of the wanted names; with none anywhere, the first of the widest.
    """
    scores = [(matches(row, wanted), sum(map(bool, row))) for row in rows]
    best = max(scores)
    at = next(place for place, score in enumerate(scores) if (score[0] == best[0] if best[0] else score == best))
    places = locate(label, rows[at], wanted, optional)
    for number, row in enumerate(rows[:at], 1):
        cells = [row[places[name]].strip() for name in wanted] if len(row) == len(rows[at]) else []
        if all(cells) and any(re.fullmatch(r"\W*\d[\d.,\s]*\W*", cell) for cell in cells):
            warnings.warn(
                f"{label}, row {number}: this looks like data, but rows above the header (row {at + 1}) are not read",
                stacklevel=2,
            )
            break
    return at, places


def batches_of_rows(
    label: str, header: Sequence[str], rows: Iterator[Sequence[str]], first_row: int, places: dict[str, int]
) -> Iterator[pl.DataFrame]:
    """Batch the rows under a header. Blank rows and repeats of the header are the only ones passed over."""
    width, probe = len(header), next(iter(places.values()))
    heading, size = header[probe], max(min(BATCH, 1_000_000 // width), 1)
    named, warned = max(place + 1 for place, name in enumerate(header) if name.strip()), False
    while chunk := list(islice(rows, size)):
        numbers = np.arange(first_row, first_row + len(chunk))
        first_row += len(chunk)
        odd = [k for k, row in enumerate(chunk) if len(row) != width or row[probe] == heading or not row[probe].strip()]
        kept = np.ones(len(chunk), np.bool_)
        # A stray separator may push nothing but an empty last cell out of the row.
        longer = any(len(chunk[k]) > width for k in odd)
        inside = width - 1 if longer and any(len(row) == width and not row[-1] for row in chunk) else width
        for k in odd:
            row = list(chunk[k])
            if len(row) > width and any(cell.strip() for cell in row[inside:]):
                raise InputError(
                    f"{label}, row {numbers[k]}: {len(row)} cells under a header of {width}. "
                    "Put quotes around any cell that holds the separator"
                )
            if len(row) < named and any(row) and not warned:
                warned = True
                warnings.warn(
                    f"{label}, row {numbers[k]}: only {len(row)} cells under a header of {named}", stacklevel=2
                )
            chunk[k] = row = (row + [""] * width)[:width]
            kept[k] = any(cell.strip() for cell in row) and list(map(header_key, row)) != list(map(header_key, header))
        columns = {
            name: pl.Series(list(map(itemgetter(place), chunk)), dtype=pl.String) for name, place in places.items()
        }
        yield pl.DataFrame({**columns, ROW: numbers}).filter(pl.Series(kept))
