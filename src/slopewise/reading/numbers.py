"""Numbers as people write them: with currency signs, percent signs, and either decimal mark."""

from collections.abc import Collection

import polars as pl

from slopewise.model import checks
from slopewise.reading.table import Table

_PADDING = r"^[\s\u200b\ufeff]+|[\s\u200b\ufeff]+$"
_ISO = "USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|BRL|SEK|NOK|DKK|PLN|CZK|MXN|NZD|ZAR|HUF|TRY|KRW|SGD|HKD"
_CODE = rf"(?:[A-Z]{{0,2}}\p{{Sc}}|{_ISO}|kr\.?|zł|Kč)"
_FULL_WIDTH = {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.,%-"}
WORDS = {"yes": "1", "y": "1", "true": "1", "t": "1", "no": "0", "n": "0", "false": "0", "f": "0"}


def trimmed(cells: pl.Series) -> pl.Series:
    return cells.fill_null("").str.replace_all(_PADDING, "")


def _bare(cells: pl.Series) -> pl.Series:
    """Cells without what surrounds the digits. A percent sign becomes an exponent, which loses no digits."""
    cells = cells.str.replace_many(list(_FULL_WIDTH), list(_FULL_WIDTH.values()))
    cells = trimmed(cells).str.replace(r"^'", "").str.replace(r'^="(.*)"$', "$1").str.replace_all("[−–]", "-")
    cells = cells.str.replace(r"^\((.*)\)$", "-$1").str.replace(rf"^([-+]?)\s*{_CODE}\s*", "$1")
    return cells.str.replace(rf"\s*{_CODE}$", "").str.replace(r"\s*%$", "e-2").str.replace(r"(\d)[.,]--?$", "$1")


def _read(bare: pl.Series, decimal: str) -> pl.Series:
    """Floats under one decimal mark; null where a cell does not fit it."""
    mark, group = ("\\.", ",") if decimal == "." else (",", "\\.")
    group = rf"[{group}\s'’]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
    fits = bare.str.contains(rf"^[-+]?(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?$")
    values = bare.str.replace_all(group, "").str.replace(mark, ".").cast(pl.Float64, strict=False)
    return values.set(~(fits & values.is_finite()).fill_null(False), None)


class NumberReader:
    """Reads a table's numeric columns, settling each one's decimal mark from the cells themselves."""

    def __init__(
        self, table: Table, decimal: str | None, counts: Collection[str] = (), sums: Collection[str] = ()
    ) -> None:
        """`counts` are the columns that must be whole numbers, and `sums` those that mostly are."""
        self.table, self.counts, self.sums = table, counts, sums
        self.currencies: dict[str, str] = {}
        self.stated = checks.one_of(decimal, "decimal mark", (None, ".", ","))
        self.marks: dict[str, str] = {}

    def survey(self, batch: pl.DataFrame, columns: Collection[str]) -> None:
        """Note the decimal mark of each column that has a cell which only one mark can explain."""
        for column in columns:
            if self.stated or column in self.marks or column in self.table.numeric:
                continue
            cells = batch[column].unique()
            bare = _bare(cells.filter(cells.str.contains("[.,]")))
            point, comma = _read(bare, "."), _read(bare, ",")
            fit_point, fit_comma = point.is_not_null(), comma.is_not_null()
            if column in self.counts:
                fit_point = (point % 1 == 0).fill_null(False)
                # 100,000 is a hundred only where commas may well be decimal marks.
                fit_comma = (comma % 1 == 0).fill_null(False) & (~fit_point | (self.table.separator == ";"))
                fit_comma |= comma.is_not_null() & bare.str.contains(r"\.")
            votes = {".": (fit_point & ~fit_comma).sum(), ",": (fit_comma & ~fit_point).sum()}
            if column in self.counts and self.table.separator != ";" and bare.str.contains(r"^\d+\.\d+$").any():
                votes[","] = 0  # 12.345 trials is as likely a mistake as twelve thousand
            if any(votes.values()):
                self.marks[column] = max(votes, key=lambda mark: votes[mark])

    def attempt(self, batch: pl.DataFrame, column: str, *, words: bool = False) -> pl.Series:
        """The column as floats, null where a cell is no number. Refuses a cell that could be two numbers."""
        cells = batch[column].fill_null("")
        distinct = cells.unique()
        bare = _bare(
            distinct.str.to_lowercase().str.strip_chars().replace_strict(WORDS, default=distinct) if words else distinct
        )
        mark = "." if column in self.table.numeric else self.stated or self._mark(batch, column, distinct, bare)
        return cells.replace_strict(distinct, _read(bare, mark), return_dtype=pl.Float64)

    def read(self, batch: pl.DataFrame, column: str, *, words: bool = False, hint: str = "") -> pl.Series:
        values = self.attempt(batch, column, words=words)
        if values.has_nulls():
            first = batch.filter(values.is_null()).head(1)
            self.table.refuse(first, trimmed(first[column]) == "", column, "the cell is empty")
            mark = self.stated or self.marks.get(column)
            if mark and _read(_bare(first[column]), "," if mark == "." else ".")[0] is not None:
                hint = f" where {mark!r} is the decimal mark, as {'stated' if self.stated else 'in other rows'}"
            self.table.refuse(batch, values.is_null(), column, "{} is not a number" + hint)
        self._check_currency(batch, column)
        return values

    def _check_currency(self, batch: pl.DataFrame, column: str) -> None:
        for sign in batch[column].unique(maintain_order=True).str.extract(_CODE, 0).drop_nulls():
            if (first := self.currencies.setdefault(column, sign)) != sign and not (first + sign).isupper():
                other = batch[column].str.extract(_CODE, 0) == sign
                self.table.refuse(batch, other, column, f"{{}} is in another unit than the {first} of other rows")

    def _mark(self, batch: pl.DataFrame, column: str, distinct: pl.Series, bare: pl.Series) -> str:
        """The column's own decimal mark or, for cells like 1.250, the one that the rest of the file suggests."""
        own, stored = self.marks.get(column), self.table.separator is None
        torn = distinct.filter((_read(bare, ".") != _read(bare, ",")).fill_null(False))
        points, others = torn.str.contains(r"\.").all(), set(self.marks.values())
        # Outside a text file, such a cell may be a true number among cells typed with commas.
        if torn.is_empty() or (own and not (stored and own == "," and torn.str.contains(r"\.").any())):
            return own or "."
        if not own and len(others) == 1 and not (stored and points and others == {","}):
            return others.pop()
        # Beside whole numbers, 1.200 is not how a fraction is written; nor is 1.299 € or 1.299 beside 999.
        wholes = bare.filter(~bare.str.contains(r"\."))
        grouped = len(wholes) and (
            column in self.sums
            or torn.str.contains(rf"\.\d\d0|{_CODE}").any()
            or wholes.str.contains(r"^[1-9]\d\d$").any()
        )
        plain = self.table.separator != ";" and column not in self.counts and not grouped
        if points and plain and not own and (stored or not others):
            return "."
        problem = "{} could have a decimal mark or a thousands separator; say which with `decimal`, as '.' or ','"
        self.table.refuse(batch, batch[column].is_in(torn.implode()), column, problem)
        raise AssertionError("a torn cell is in the batch")
