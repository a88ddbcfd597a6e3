"""Turning the cells that name episodes and arms into names."""

import ast
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from slopewise.compiled.types import Ints
from slopewise.model import checks
from slopewise.model.errors import InputError, some, warn
from slopewise.model.names import AnyName, canonical, loose_key
from slopewise.reading.dates import are_dates, dated, days_of, lack_years, unit_of
from slopewise.reading.gaps import LIKE_MISSING
from slopewise.reading.header import header_key
from slopewise.reading.numbers import NumberReader, trimmed
from slopewise.reading.summaries import TOTAL_LABEL
from slopewise.reading.table import ARM, FILE, PART, ROW, SOURCE, Table

# What a spreadsheet would run, or a reader would trim or refuse.
_NEEDS_MARK = re.compile(rf"^'*[\s=+\-@]|\s$|[\r\n]|^'*(?=.)(?:{LIKE_MISSING}|{TOTAL_LABEL})$", re.IGNORECASE)
_TUPLE = re.compile(r"\(\d+(?:,|(?:, ?\d+)+)\)")  # such as layer sizes, which are no amount in brackets


def _blank_if_tuple(text: str) -> str:
    """Return the text, or an empty one for a tuple such as "(64,32)", which must not be read as a number."""
    if _TUPLE.fullmatch(text):
        return ""
    return text


def marked(text: str) -> str:
    """Text that a spreadsheet will not take for a formula, and that `unmarked` gives back whole."""
    if _NEEDS_MARK.search(text):
        return "'" + text
    return text


def unmarked(cell: str, plain: str) -> str:
    """The name in a cell; `plain` is the cell without its padding."""
    if cell.startswith("'") and _NEEDS_MARK.search(cell[1:]):
        return cell[1:]
    return plain


class Labels:
    """Reads the columns of `cells` that name things, or that have one value for each of them."""

    def __init__(self, cells: pl.DataFrame, numbers: NumberReader, rename: Mapping[str, str], dayfirst: Any) -> None:
        self.cells = cells
        self.numbers = numbers
        self.table = numbers.table
        self._rename = rename
        self._dayfirst = checks.one_of(dayfirst, "dayfirst", (None, True, False))
        self._unused = set(rename)

    def names(self, columns: Sequence[str], read: Callable[..., list[AnyName]], tupled: bool) -> tuple[list[Any], Ints]:
        """The distinct names in order of appearance, and each cell's position among them."""
        keys = list(dict.fromkeys(columns))
        if PART in self.cells.columns and PART not in keys:  # files may differ in decimal mark
            keys.append(PART)
        rows = self.cells.unique(keys, keep="first", maintain_order=True)
        spelt: list[Any]
        if tupled:
            spelt = list(zip(*(read(rows, column) for column in columns), strict=True))
        else:
            spelt = read(rows, columns[0])
        places = {name: place for place, name in enumerate(dict.fromkeys(spelt))}
        found = rows.select(*keys, pl.Series("\0place", [places[name] for name in spelt]))
        return list(places), self.cells.join(found, keys, "left", maintain_order="left")["\0place"].to_numpy()

    def episodes(self, rows: pl.DataFrame, column: str) -> list[AnyName]:
        """Return episodes' names: dates by a stated unit, plain whole numbers, or else text, which keeps 007 whole."""
        if unit := time_unit(self.table, column):
            return list(dated(self.table, rows, column, unit, self._dayfirst))
        texts = list(map(canonical, self._texts(rows, column)))
        if all(re.fullmatch(r"0|-?[1-9]\d{0,99}", text) for text in texts):
            return list(map(int, texts))
        return self._as_labels(column, texts)

    def periods(self, rows: pl.DataFrame, column: str) -> list[AnyName]:
        """Return periods' names. Dates get one spelling, so that they match those of other files and of plans."""
        days = rows.with_columns(pl.col(column).str.replace(r"[ T]0?0:00(?::00(?:\.0+)?)?$", ""))
        if rows[column].str.contains(r"^(?:4\d{4}(?:\.0+)?|20\d\d[01]\d[0-3]\d)$").all():  # serials, or 20240229
            days = rows.with_columns(days_of(rows[column]))
        if time_unit(self.table, column) or not are_dates(days[column]):
            if lack_years(rows[column]):
                problem = "{} has no year, so it would match no day of a plan or another file; save the dates whole"
                self.table.refuse(rows, True, column, problem)
            return self.episodes(rows, column)
        return self.days(days, column)

    def days(self, rows: pl.DataFrame, column: str) -> list[AnyName]:
        return list(dated(self.table, rows, column, "day", self._dayfirst))

    def words(self, rows: pl.DataFrame, column: str) -> list[AnyName]:
        return self._as_labels(column, self._texts(rows, column))

    def arms(self, rows: pl.DataFrame, column: str) -> list[AnyName]:
        """Return arms' names: numbers if the column is of numbers, else text."""
        texts = self._texts(rows, column)
        cells = rows.with_columns(pl.Series(column, texts))
        hint = ", as other arms are; for mere names, say `labels`"
        if any(map(_TUPLE.fullmatch, texts)) or self.numbers.attempt(cells, column).null_count() * 2 > len(texts):
            return self._as_labels(column, texts)
        values = self.numbers.read(cells, column, hint=hint)
        if (values.abs() >= 2**53).any():
            return list(texts)  # long ids would collide as floats
        if (values % 1 == 0).all():
            return list(values.cast(pl.Int64))
        shortest = {f"{value:.13g}": value for value in sorted(values, key=lambda value: -len(repr(value)))}
        return [shortest[f"{value:.13g}"] for value in values]  # 0.1 + 0.2 and 0.3 are one arm

    def settings(self, rows: pl.DataFrame, column: str) -> list[AnyName]:
        """A tuner's values, which may mix numbers with words and with None."""
        texts = self._texts(rows, column)
        candidates = pl.Series(column, [_blank_if_tuple(text) for text in texts])
        is_word = self.numbers.attempt(rows.with_columns(candidates), column).is_null().to_list()
        numbers: list[AnyName] = []
        if not all(is_word):
            numbers = self.arms(rows.filter(~pl.Series(is_word)), column)
        unused_numbers = iter(numbers)
        values: list[AnyName] = []
        for text, is_text in zip(texts, is_word, strict=True):
            if is_text:
                values.append(_literal(text))
            else:
                values.append(next(unused_numbers))
        return values

    def each(self, owners: Ints, column: str, values: pl.Series, whose: Callable[[int], str]) -> dict[int, Any]:
        """The one value, other than null, that each owner has in a column."""
        rows = self.cells.with_columns(values.alias("\0value"), pl.Series("\0owner", owners)).drop_nulls("\0value")
        rows = rows.unique(["\0owner", "\0value"], keep="first", maintain_order=True)
        if len(again := rows.filter(~pl.col("\0owner").is_first_distinct())):
            first = rows.filter(rows["\0owner"] == again["\0owner"][0]).row(0, named=True)
            problem = (
                whose(first["\0owner"]) + f" has {{}} here but {first[column]!r} at {self.table.where(first[ROW])}"
            )
            self.table.refuse(again, True, column, problem)
        return dict(zip(rows["\0owner"].to_list(), rows["\0value"].to_list(), strict=True))

    def feature(self, episodes: list[AnyName], owners: Ints, column: str, unknown: pl.Series) -> tuple[Any, ...]:
        """Return each episode's value: numbers if all known cells are, and none is a code such as 007; else text."""
        texts = trimmed(self.cells[column]).str.normalize("NFC").set(unknown, None)
        values = self.numbers.attempt(self.cells.with_columns(texts), column)
        if values.null_count() > texts.null_count() or texts.str.contains(r"^0\d").any():
            values = texts
        known = self.each(owners, column, values, lambda owner: f"episode {episodes[owner]!r}")
        return tuple(map(known.get, range(len(episodes))))

    def finish(self) -> None:
        if self._unused:
            raise InputError(f"rename names {some(sorted(self._unused))}, which no episode or arm is called")

    def _texts(self, rows: pl.DataFrame, column: str) -> list[str]:
        cells = trimmed(rows[column])
        texts = [unicodedata.normalize("NFC", unmarked(*pair)) for pair in zip(rows[column], cells, strict=True)]
        plain = ~cells.is_in(list(self._rename))
        hint = "; if it is a name, `rename` it to itself"
        if self.table.wide and column not in (ARM, SOURCE, FILE):
            again = plain & (cells.str.to_lowercase() == column.strip().lower())
            self.table.refuse(rows, again, column, "{} looks like a second header, with other arms" + hint)
        caught = cells.str.contains("\n") & cells.str.contains(self.table.separator or "\0", literal=True)
        caught &= plain & ~cells.str.starts_with("'")
        self.table.refuse(rows, caught, column, "{} looks like several rows caught between stray quotes" + hint)
        self._unused.difference_update(texts)
        return [self._rename.get(text, text) for text in texts]

    def _as_labels(self, column: str, texts: list[str]) -> list[AnyName]:
        """The texts as names, with a warning of those that are nearly the same."""
        spellings: dict[str, list[str]] = {}
        for text in dict.fromkeys(texts):
            loose = loose_key(canonical(text.strip().rstrip(".,;:")))
            spellings.setdefault(loose, []).append(text)
        if alike := [" and ".join(map(repr, group)) for group in spellings.values() if len(group) > 1]:
            where = self.table.label
            if column.isprintable():  # internal columns have no name to show
                where += f", column {column!r}"
            message = f"{where}: {'; '.join(alike)} are kept apart; if they are one, join them with `rename`"
            warn(message)
        return list(texts)


def _literal(text: str) -> AnyName:
    """Return None, a boolean or a tuple of whole numbers as Python writes them, and any other text as it is."""
    if text in ("None", "True", "False") or _TUPLE.fullmatch(text):
        with suppress(SyntaxError):  # as for a leading zero
            return ast.literal_eval(text)
    return text


def time_unit(table: Table, column: str) -> str | None:
    """The unit of `when:day`, unless a column has that very name."""
    part = table.parts[0]
    literal = column in part.places and header_key(part.header[part.places[column]]) == header_key(column)
    if literal:
        return None
    return unit_of(column)[1]
