"""Cells that hold no value."""

import warnings
from collections.abc import Collection, Iterable, Sequence
from functools import cache

import polars as pl

from slopewise.model import checks
from slopewise.reading.numbers import NumberReader, trimmed
from slopewise.reading.table import ROW, WEIGHT

_ERROR = r"#[A-ZÀ-ÝА-Я/0_]+[!?]|#N/[AVD]|#NV|Err:\d+"  # a spreadsheet's
_NO_NAME = r"NA|na|NaT|\\N|[.?…\s]*|"
_NO_NAME += r"(?i:n/[ad]|n\.\s?[ad]\.?|k\.\s?a\.|#n/?a|<na>|-?nan|null|undefined|\((?:blank|null)\))"
_NO_VALUE = r"(?i:na|nat|nd|nil|missing|empty|blank|unknown|[(<\[]?(?:none|null|missing|empty)[)>\]]?)"
_DASHES = r"[-‐-―−_]+"
LIKE_MISSING = f"{_ERROR}|{_NO_NAME}|None|{_DASHES}"  # as a name
STATE = "state"  # the column in which a tuner says how a run ended
UNFINISHED = ["WAITING", "RUNNING", "SCHEDULED"]


def is_error(cells: pl.Series) -> pl.Series:
    """Return which cells hold a spreadsheet's error, such as #DIV/0!."""
    return trimmed(cells).str.contains(f"^(?:{_ERROR})$").fill_null(False)


class Gaps:
    """Refuses rows with a missing cell, or skips and counts them; `missing` is None where there is no choice.

    `meant` are spellings that the user has named, and so are values.
    """

    def __init__(
        self, numbers: NumberReader, missing: str | None, spellings: Iterable[object] | None, meant: Collection[str]
    ) -> None:
        self._numbers = numbers
        table = numbers.table
        self._table = table
        self._meant = list(meant)
        self.skipped = 0
        self._first = 2**63
        way = "error" if missing is None else checks.one_of(missing, "missing", ("error", "skip", "failed"))
        self._skips, self.fails = way == "skip", way == "failed"  # then a missing reward is a trial that failed
        self.unused: dict[str, str] = {}  # the columns in which a missing cell is an axis not in use, and its stand-in
        self.has_none = False  # whether None is a value of the arms' columns, as of a tuner's parameters
        self.unfinished = 0  # runs that were queued, running or pruned
        self.required: dict[str, bool] = {}  # columns, and whether they hold names
        self.arms: Collection[str] = ()  # the columns that name them
        self.hint = "; to leave out such rows, set `missing` to 'skip'" * (missing is not None)
        self.spellings = None if spellings is None else [text.strip().lower() for text in texts_of(spellings)]
        self._has_plus = cache(lambda column: any((trimmed(b[column].unique()) == "+").any() for b in table.batches()))

    def among(self, cells: pl.Series, names: bool = False) -> pl.Series:
        """Which cells are missing. A word such as "unknown" may be a name, and beside + a dash is an answer."""
        distinct = cells.unique()
        texts = trimmed(distinct)
        if self.spellings is None:
            found = texts.str.contains(f"^(?:{_NO_NAME}{f'|{_NO_VALUE}' * (not names)})$")
            has_words = texts.filter(texts != "None").str.contains(r"^\D").any()
            if not (cells.name in self.arms and (has_words or self.has_none)):
                found |= texts == "None"  # beside arms with names, it is the control's
            dashes = texts.str.contains(f"^{_DASHES}$")
            found |= dashes & bool(dashes.any() and not self._has_plus(cells.name))
        else:
            found = texts.str.to_lowercase().is_in(["", *self.spellings]) | self._numbers.equal_to(
                texts, self.spellings
            )
        found = (found | texts.str.contains(f"^(?:{_ERROR})$")) & ~texts.str.to_lowercase().is_in(self._meant)
        return cells.is_null() | cells.is_in(distinct.filter(found).implode())

    def with_stand_ins(self, batch: pl.DataFrame, rewards: Sequence[str]) -> pl.DataFrame:
        """Return a tuner's runs without those that never ended, and with the cells of unused axes filled in."""
        if not self.unused:
            return batch
        is_empty = {column: self._is_empty(batch[column]) for column in self.unused}
        has_no_reward = self.among(batch[rewards[0]].cast(pl.String))
        never_ran = has_no_reward & pl.select(pl.all_horizontal(*is_empty.values())).to_series()
        if STATE in batch.columns:
            state = trimmed(batch[STATE].cast(pl.String)).str.to_uppercase().str.strip_prefix("TRIALSTATE.")
            never_ran |= (state == "PRUNED") | state.is_in(UNFINISHED)
        self.unfinished += int(never_ran.sum())
        filled = (batch[column].cast(pl.String).set(is_empty[column], text) for column, text in self.unused.items())
        return batch.with_columns(filled).filter(~never_ran)

    def _is_empty(self, cells: pl.Series) -> pl.Series:
        """The word None is a value that a run had."""
        texts = cells.cast(pl.String)
        return self.among(texts, True) & (trimmed(texts) != "None")

    def kept(self, batch: pl.DataFrame, columns: Iterable[str], names: bool = False) -> pl.DataFrame:
        gaps = {column: self.among(batch[column], names) for column in columns if batch[column].dtype == pl.String}
        if not any(gap.any() for gap in gaps.values()):
            return batch
        if not self._skips:  # the first row is named, whichever column it lacks
            gaps |= {
                c: self.among(batch[c], named) for c, named in self.required.items() if batch.schema.get(c) == pl.String
            }
        lacking = pl.select(pl.any_horizontal(*gaps.values())).to_series()
        first = batch.filter(lacking).head(1)
        at = lacking.arg_max() or 0
        if not self._skips:
            column = next(column for column, gap in gaps.items() if gap[at])
            cell = trimmed(first[column])
            hint = self.hint
            way = ". If it stands for the name above it, as merged cells do, fill it in" * self.required.get(
                column, False
            )
            self._table.refuse(first, cell == "", column, "the cell is empty" + hint + way)
            self._table.refuse(first, cell.str.contains(_ERROR), column, "{} is an Excel error, so is missing" + hint)
            way = ". If it is a real value, list those that are not as `missing_values`" * bool(hint)
            self._table.refuse(first, True, column, "{} stands for a missing value" + hint + way)
        self.skipped += int(batch[WEIGHT].filter(lacking).sum())
        self._first = min(self._first, first[ROW][0])
        return batch.filter(~lacking)

    def finish(self) -> None:
        if self.skipped:
            what = ("cell" if self._table.wide else "row") + "s" * (self.skipped > 1)
            where = self._table.where(self._first)
            warnings.warn(f"skipped {self.skipped:,} {what} with a missing value, first at {where}", stacklevel=4)


def texts_of(given: object) -> list[str]:
    """One value, or several."""
    return list(map(str, given if isinstance(given, Iterable) and not isinstance(given, str) else [given]))
