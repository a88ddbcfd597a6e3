"""Turning the cells that name episodes and arms into names."""

import re
import unicodedata
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from slopewise.model.errors import InputError, some
from slopewise.model.names import canonical
from slopewise.model.types import AnyName, Ints
from slopewise.reading.numbers import NumberReader, trimmed
from slopewise.reading.table import ROW, Table

MISSING = r"nan|null|n/a|#n/a|#[a-z/0]+[!?]"
_TOTAL = r"(?:grand |sub-? ?)?totals?|sum|summe|gesamt"
# What a spreadsheet would run, or a reader would trim or refuse.
_NEEDS_MARK = re.compile(rf"^'*[\s=+\-@]|\s$|[\r\n]|^'*(?:{MISSING}|(?:{_TOTAL}):?)$", re.IGNORECASE)


def marked(text: str) -> str:
    """Text that a spreadsheet will not take for a formula, and that `unmarked` gives back whole."""
    return "'" + text if _NEEDS_MARK.search(text) else text


def unmarked(cell: str, plain: str) -> str:
    """The name in a cell; `plain` is the cell without its padding."""
    return cell[1:] if cell.startswith("'") and _NEEDS_MARK.search(cell[1:]) else plain


class Keys:
    """The distinct rows of some columns, numbered as they first appear."""

    def __init__(self, table: Table, columns: Sequence[str]) -> None:
        self.table, self.columns = table, list(dict.fromkeys(columns))
        self.seen = pl.DataFrame(schema={**dict.fromkeys(self.columns, pl.String), ROW: pl.Int64})

    def __len__(self) -> int:
        return len(self.seen)

    def numbers_of(self, batch: pl.DataFrame) -> Ints:
        keys = batch.select(pl.col(ROW).cast(pl.Int64), *(batch[name].fill_null("") for name in self.columns))
        fresh = keys.unique(self.columns, keep="first", maintain_order=True)
        fresh = fresh.join(self.seen, self.columns, "anti", maintain_order="left")
        for column in self.columns:
            self.table.refuse(fresh, trimmed(fresh[column]) == "", column, "the cell is empty")
        self.seen = pl.concat([self.seen, fresh.select(self.seen.columns)])
        numbered = keys.join(self.seen.drop(ROW).with_row_index("\0key"), self.columns, "left", maintain_order="left")
        return numbered["\0key"].to_numpy().astype(np.int64)

    def texts(self, column: str, rename: Mapping[str, str]) -> list[str]:
        cells = self.seen[column]
        texts = [unicodedata.normalize("NFC", unmarked(*pair)) for pair in zip(cells, trimmed(cells), strict=True)]
        for row, cell, text in zip(self.seen[ROW], cells, texts, strict=True):
            if text not in rename and not cell.startswith("'") and (problem := self._not_a_name(text)):
                raise self.table.fault(row, column, f"{text[:60]!r} {problem}; if it is a name, `rename` it to itself")
        return [rename.get(text, text) for text in texts]

    def as_labels(self, column: str, texts: list[str]) -> list[AnyName]:
        """The texts as names, with a warning if two are nearly the same."""
        spellings: dict[str, str] = {}
        for text in dict.fromkeys(texts):
            loose = canonical(" ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".,;:"))
            if (other := spellings.setdefault(loose, text)) != text:
                warnings.warn(
                    f"{self.table.label}, column {column!r}: {other!r} and {text!r} are kept apart; "
                    "if they are one, join them with `rename`",
                    stacklevel=2,
                )
                break
        return list(texts)

    def _not_a_name(self, text: str) -> str | None:
        if re.fullmatch(MISSING, text, re.IGNORECASE):
            return "stands for a missing value"
        if re.fullmatch(f"(?:{_TOTAL}):?", text, re.IGNORECASE):
            return "looks like a row of totals, which would count everything twice"
        if "\n" in text and self.table.separator is not None and self.table.separator in text:
            return "looks like several rows caught between stray quotes"
        return None


def episode_names(keys: Keys, column: str, rename: Mapping[str, str]) -> list[AnyName]:
    """Whole numbers if all are plainly so; else text, which keeps the zeros of 007."""
    texts = list(map(canonical, keys.texts(column, rename)))
    if all(re.fullmatch(r"0|-?[1-9]\d*", text) for text in texts):
        return list(map(int, texts))
    return keys.as_labels(column, texts)


def arm_names(keys: Keys, column: str, rename: Mapping[str, str], numbers: NumberReader | None) -> list[AnyName]:
    """Numbers if the column is of numbers, else text. Without a reader, always text."""
    texts = keys.texts(column, rename)
    if numbers is None:
        return keys.as_labels(column, texts)
    cells = keys.seen.with_columns(pl.Series(column, texts))
    if numbers.attempt(cells, column).null_count() * 2 > len(texts):
        return keys.as_labels(column, texts)
    values = numbers.read(cells, column, hint=", as other arms are; if the arms are only names, say so with `labels`")
    if (values.abs() >= 2**53).any():
        return list(texts)  # long ids would collide as floats
    if (values % 1 == 0).all():
        return list(values.cast(pl.Int64))
    shortest = {f"{value:.13g}": value for value in sorted(values, key=lambda value: -len(repr(value)))}
    return [shortest[f"{value:.13g}"] for value in values]  # 0.1 + 0.2 and 0.3 are one arm


def check_renamed(rename: Mapping[str, str], *all_keys: Keys) -> None:
    cells = (
        {cell for keys in all_keys for column in keys.columns for cell in trimmed(keys.seen[column])} if rename else ()
    )
    if unused := [old for old in rename if old not in cells]:
        raise InputError(f"rename names {some(unused)}, which no episode or arm is called")
