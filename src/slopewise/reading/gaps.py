"""Cells that hold no value."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache

import polars as pl

from slopewise.model import checks
from slopewise.model.errors import warn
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
    """The handling of missing cells: their rows are refused, or skipped and counted, or taken for failed trials.

    Args:
        numbers: the reader of the table's numbers.
        missing: "error", "skip" or "failed". None is "error" where the user has no such option to be told of.
        spellings: the texts that mean missing, in place of the usual ones.
        meant: lower-case texts that the user has named, and so are values.
        arms: the columns that name arms.
        required: the columns in which every row needs a value, each with whether it holds names.
        stand_ins: the columns in which a missing cell is an axis not in use, each with the text to put there.
        none_is_value: whether None is a value of the arms' columns, as of a tuner's parameters.
        is_exact: whether results have no noise, so that messages suggest that a trial without one failed.
    """

    def __init__(
        self,
        numbers: NumberReader,
        *,
        missing: str | None = None,
        spellings: Iterable[object] | None = None,
        meant: Collection[str] = (),
        arms: Collection[str] = (),
        required: Mapping[str, bool] | None = None,
        stand_ins: Mapping[str, str] | None = None,
        none_is_value: bool = False,
        is_exact: bool = False,
    ) -> None:
        self._numbers = numbers
        table = numbers.table
        self._table = table
        self._meant = list(meant)
        self._arms = arms
        self._required = required or {}
        self._stand_ins = stand_ins or {}
        self._none_is_value = none_is_value
        if missing is not None:
            missing = checks.one_of(missing, "missing", ("error", "skip", "failed"))
        self._skips = missing == "skip"
        self.fails = missing == "failed"  # then a missing reward is a trial that failed
        if missing is None:
            self._hint = ""
        elif is_exact:
            self._hint = "; if such trials failed, set `missing` to 'failed', and to leave them out, to 'skip'"
        else:
            self._hint = "; to leave out such rows, set `missing` to 'skip'"
        self.skipped = 0
        self._first_skipped = 2**63
        self.unfinished = 0  # runs that were queued, running or pruned
        self.spellings: list[str] | None = None
        if spellings is not None:
            self.spellings = [text.strip().lower() for text in texts_of(spellings)]
        self._has_plus = cache(lambda column: any((trimmed(b[column].unique()) == "+").any() for b in table.batches()))

    def among(self, cells: pl.Series, names: bool = False) -> pl.Series:
        """Return which cells are missing. A word such as "unknown" may be a name, and beside + a dash is an answer."""
        distinct = cells.unique()
        texts = trimmed(distinct)
        if self.spellings is None:
            pattern = _NO_NAME
            if not names:
                pattern += f"|{_NO_VALUE}"
            found = texts.str.contains(f"^(?:{pattern})$")
            has_words = texts.filter(texts != "None").str.contains(r"^\D").any()
            if not (cells.name in self._arms and (has_words or self._none_is_value)):
                found |= texts == "None"  # beside arms with names, it is the control's
            dashes = texts.str.contains(f"^{_DASHES}$")
            found |= dashes & bool(dashes.any() and not self._has_plus(cells.name))
        else:
            is_listed = texts.str.to_lowercase().is_in(["", *self.spellings])
            found = is_listed | self._numbers.equal_to(texts, self.spellings)
        found = (found | texts.str.contains(f"^(?:{_ERROR})$")) & ~texts.str.to_lowercase().is_in(self._meant)
        return cells.is_null() | cells.is_in(distinct.filter(found).implode())

    def with_stand_ins(self, batch: pl.DataFrame, rewards: Sequence[str]) -> pl.DataFrame:
        """Return a tuner's runs without those that never ended, and with the cells of unused axes filled in."""
        if not self._stand_ins:
            return batch
        is_empty = {column: self._is_empty(batch[column]) for column in self._stand_ins}
        has_no_reward = self.among(batch[rewards[0]].cast(pl.String))
        never_ran = has_no_reward & pl.select(pl.all_horizontal(*is_empty.values())).to_series()
        if STATE in batch.columns:
            state = trimmed(batch[STATE].cast(pl.String)).str.to_uppercase().str.strip_prefix("TRIALSTATE.")
            never_ran |= (state == "PRUNED") | state.is_in(UNFINISHED)
        self.unfinished += int(never_ran.sum())
        filled = (batch[column].cast(pl.String).set(is_empty[column], text) for column, text in self._stand_ins.items())
        return batch.with_columns(filled).filter(~never_ran)

    def _is_empty(self, cells: pl.Series) -> pl.Series:
        """Return which cells are missing, other than the word None, which is a value that a run had."""
        texts = cells.cast(pl.String)
        return self.among(texts, True) & (trimmed(texts) != "None")

    def kept(self, batch: pl.DataFrame, columns: Iterable[str], names: bool = False) -> pl.DataFrame:
        """Return the rows that have a value in all of `columns`. The others are skipped, or else refused."""
        gaps = {column: self.among(batch[column], names) for column in columns if batch[column].dtype == pl.String}
        if not any(gap.any() for gap in gaps.values()):
            return batch
        if not self._skips:
            self._refuse_first(batch, gaps)
        lacking = pl.select(pl.any_horizontal(*gaps.values())).to_series()
        self.skipped += int(batch[WEIGHT].filter(lacking).sum())
        self._first_skipped = min(self._first_skipped, batch[ROW].filter(lacking)[0])
        return batch.filter(~lacking)

    def _refuse_first(self, batch: pl.DataFrame, gaps: dict[str, pl.Series]) -> None:
        """Raise for the first row that lacks a value, whether in a column of `gaps` or in another required one."""
        gaps = gaps | {
            column: self.among(batch[column], holds_names)
            for column, holds_names in self._required.items()
            if batch.schema.get(column) == pl.String
        }
        lacking = pl.select(pl.any_horizontal(*gaps.values())).to_series()
        first = batch.filter(lacking).head(1)
        at = lacking.arg_max() or 0
        column = next(column for column, gap in gaps.items() if gap[at])
        cell = trimmed(first[column])

        problem = "the cell is empty" + self._hint
        if self._required.get(column, False):
            problem += ". If it stands for the name above it, as merged cells do, fill it in"
        self._table.refuse(first, cell == "", column, problem)

        problem = "{} is an Excel error, so is missing" + self._hint
        self._table.refuse(first, cell.str.contains(_ERROR), column, problem)

        problem = "{} stands for a missing value" + self._hint
        if self._hint:
            problem += ". If it is a real value, list those that are not as `missing_values`"
        self._table.refuse(first, True, column, problem)

    def finish(self) -> None:
        """Warn of the rows that were skipped."""
        if self.skipped:
            what = "cell" if self._table.wide else "row"
            if self.skipped > 1:
                what += "s"
            where = self._table.where(self._first_skipped)
            warn(f"skipped {self.skipped:,} {what} with a missing value, first at {where}")


def texts_of(given: object) -> list[str]:
    """Return one value, or several, as a list of texts."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(map(str, given))
    return [str(given)]
