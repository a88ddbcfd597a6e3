"""Numbers as people write them: with currency signs, percent signs, and either decimal mark."""

import re
from collections.abc import Collection

import polars as pl

from slopewise.model import checks
from slopewise.reading.table import PART_ROWS, ROW, Table

_PADDING = r"^[\s\u200b\ufeff]+|[\s\u200b\ufeff]+$"
_ISO = "USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|BRL|SEK|NOK|DKK|PLN|CZK|MXN|NZD|ZAR|HUF|TRY|KRW|SGD|HKD"
_CODE = rf"(?:[A-Z]{{0,2}}\p{{Sc}}|{_ISO}|kr\.?|zł|Kč)"
_SIGNS = {"USD": "$", "US$": "$", "CAD": "$", "AUD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹", "PLN": "zł"}
_FULL_WIDTH = {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.,%-"}
_AMBIGUOUS = "{} could have a decimal mark or a thousands separator; say which with `decimal`, as '.' or ','"
WORDS = {"yes": "1", "y": "1", "true": "1", "t": "1", "no": "0", "n": "0", "false": "0", "f": "0"}


def trimmed(cells: pl.Series) -> pl.Series:
    return cells.fill_null("").str.replace_all(_PADDING, "")


def _bare(cells: pl.Series) -> pl.Series:
    """Cells without what surrounds the digits. A percent sign becomes an exponent, which loses no digits."""
    cells = cells.str.replace_many(list(_FULL_WIDTH), list(_FULL_WIDTH.values()))
    cells = trimmed(cells).str.replace(r"^'", "").str.replace(r'^="(.*)"$', "$1").str.replace_all("[−–]", "-")
    cells = cells.str.replace(r"^\((.*[^,])\)$", "-$1").str.replace(rf"^([-+]?)\s*{_CODE}\s*", "$1")
    return cells.str.replace(rf"\s*{_CODE}$", "").str.replace(r"\s*%$", "e-2").str.replace(r"(\d)[.,]--?$", "$1")


def _read(bare: pl.Series, decimal: str) -> pl.Series:
    """Floats under one decimal mark; null where a cell does not fit it."""
    if decimal == ".":
        mark = r"\."
        group = ","
    else:
        mark = ","
        group = r"\."
    group = rf"[{group}\s'’]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
    fits = bare.str.contains(rf"^[-+]?(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?$")
    values = bare.str.replace_all(group, "").str.replace(mark, ".").cast(pl.Float64, strict=False)
    return values.set(~(fits & values.is_finite()).fill_null(False), None)


def _as_digits(cells: pl.Series) -> pl.Series:
    return trimmed(cells).str.to_lowercase().replace_strict(WORDS, default=cells)


def numbers_in(text: str) -> list[float]:
    """Return the numbers that this text could be, with a decimal point and then with a decimal comma."""
    return [value for mark in ".," if (value := _read(_bare(pl.Series([text])), mark)[0]) is not None]


def _alike(first: str, second: str) -> bool:
    """Return whether one is the code of a currency and the other its sign."""
    return _SIGNS.get(first) == second or _SIGNS.get(second) == first


def _is_ambiguous(bare: pl.Series) -> pl.Series:
    """Return which cells are one number with a decimal point and another with a decimal comma, such as 1.250."""
    return (_read(bare, ".") != _read(bare, ",")).fill_null(False)


def _bare_digits(cells: pl.Series, words: bool) -> pl.Series:
    """Return `_bare` of the cells. With `words`, those such as "yes" and "no" first become 1 and 0."""
    if words:
        cells = _as_digits(cells)
    return _bare(cells)


class NumberReader:
    """Reads a table's numeric `columns`. Each one's decimal mark is decided once for each file, or else for all."""

    def __init__(
        self,
        table: Table,
        decimal: str | None,
        columns: Collection[str],
        counts: Collection[str] = (),
        sums: Collection[str] = (),
    ) -> None:
        """`counts` are the columns that must be whole numbers, and `sums` those that mostly are."""
        self.table = table
        self._counts = counts
        self._sums = sums
        self._unseen = table.batches()
        self._stated = checks.one_of(decimal, "decimal mark", (None, ".", ","))
        self._undecided = {column: list[pl.DataFrame]() for column in columns if column not in table.numeric}
        self._votes: dict[str, str] = {}
        self._marks: dict[str, str] = {}
        if decimal:
            self._marks = dict.fromkeys(columns, str(decimal))
        self._marks |= dict.fromkeys(table.numeric, ".")
        self._currencies: dict[str, str] = {}
        self._files: list[NumberReader] = []  # a reader for each file, if their marks may differ
        if len(table.parts) > 1 and not decimal:
            self._files = [NumberReader(table.alone(k), None, columns, counts, sums) for k in range(len(table.parts))]

    def plain(self, batch: pl.DataFrame, column: str) -> pl.Series:
        """The column as floats if it holds bare numbers only, which is quick; else as it is."""
        pointed = self._marks.get(column) == "." and (not self._files or column in self.table.numeric)
        dtype = pl.Float64 if pointed else pl.Int64
        values = batch[column].cast(dtype, strict=False)
        if values.has_nulls() or not values.is_finite().all():
            return batch[column]
        return values.cast(pl.Float64)

    def attempt(self, batch: pl.DataFrame, column: str, *, words: bool = False) -> pl.Series:
        """The column as floats, null where a cell is no number. Refuses a cell that could be two numbers."""
        if batch[column].dtype == pl.Float64:
            return batch[column]
        marks: list[str | None] = []
        if self._files and batch[column].str.contains("[.,]").any():
            marks = self._marks_by_file(column)
        if len(set(marks) - {None}) > 1:
            return self._by_file(batch, column, marks, words)
        cells = batch[column].fill_null("")
        distinct = cells.unique()
        bare = _bare_digits(distinct, words)
        mark = self._mark(column, bare)
        if mark == "," and not self._stated and self.table.separator is None:
            # Outside a text file, 1.250 may be a true number among cells typed with commas.
            ambiguous = distinct.filter(_is_ambiguous(bare) & bare.str.contains(r"\."))
            self.table.refuse(batch, cells.is_in(ambiguous.implode()), column, _AMBIGUOUS)
        if self.table.mixed and marks and column not in self.table.numeric:  # a file of another kind may have its own
            unsure = (batch[ROW] // PART_ROWS).is_in([place for place, own in enumerate(marks) if own is None])
            ambiguous = distinct.filter(_is_ambiguous(bare))
            self.table.refuse(batch, unsure & cells.is_in(ambiguous.implode()), column, _AMBIGUOUS)
        return cells.replace_strict(distinct, _read(bare, mark), return_dtype=pl.Float64)

    def read(self, batch: pl.DataFrame, column: str, *, words: bool = False, hint: str = "") -> pl.Series:
        values = self.attempt(batch, column, words=words)
        mark = self._marks.get(column)
        if values.has_nulls():
            other_mark = "," if mark == "." else "."
            if mark and _read(_bare(batch[column].filter(values.is_null())), other_mark)[0] is not None:
                reason = "stated" if self._stated else "in other rows"
                hint = f" where {mark!r} is the `decimal` mark, as {reason}"
            self.table.refuse(batch, values.is_null(), column, "{} is not a number" + hint)
        if batch[column].dtype == pl.String:
            self._check_currency(batch, column)
        return values

    def _check_currency(self, batch: pl.DataFrame, column: str) -> None:
        """Refuse a cell whose currency is not the first that the column had."""
        cells = batch[column].unique(maintain_order=True)
        for sign in cells.str.extract(_CODE, 0).drop_nulls().unique(maintain_order=True):
            first = self._currencies.setdefault(column, sign)
            if first != sign and not _alike(first, sign):
                other = batch[column].str.extract(_CODE, 0) == sign
                self.table.refuse(batch, other, column, f"{{}} is in another unit than the {first} of other rows")

    def equal_to(self, cells: pl.Series, spellings: list[str]) -> pl.Series:
        """Which cells are one of these numbers, however they are written. None is, outside the numeric columns."""
        codes = [float(text.replace(",", ".")) for text in spellings if re.fullmatch(r"[-+]?\d+(?:[.,]\d+)?", text)]
        if not codes or cells.name not in {*self._undecided, *self._marks}:
            return pl.repeat(False, len(cells), eager=True)
        bare = _bare(cells)
        found = (_read(bare, ".").is_in(codes) | _read(bare, ",").is_in(codes)).fill_null(False)
        ambiguous = found & _is_ambiguous(bare)
        if ambiguous.any():  # -999.000 is the code only if the point is the decimal mark
            found &= ~ambiguous | _read(bare, self._mark(cells.name, bare)).is_in(codes)
        return found

    def own_mark(self, column: str) -> str | None:
        """The decimal mark that some cell of the column leaves no doubt of."""
        while column in self._undecided and column not in self._votes:
            batch = next(self._unseen, None)
            if batch is None:
                break
            for other in self._undecided.keys() - self._votes.keys():
                self._survey(batch, other)
        if column in self._votes:
            return self._votes[column]
        if column in self.table.numeric:
            return "."
        return None

    def _marks_by_file(self, column: str) -> list[str | None]:
        return [file.own_mark(column) for file in self._files]

    def _by_file(self, batch: pl.DataFrame, column: str, marks: list[str | None], words: bool) -> pl.Series:
        """Where files differ in their mark, a cell that could be two numbers goes by its own file's."""
        cells = batch[column].fill_null("")
        bare = _bare_digits(cells, words)
        own = pl.Series(marks, dtype=pl.String).gather(batch[ROW] // PART_ROWS)
        self.table.refuse(batch, own.is_null() & _is_ambiguous(bare), column, _AMBIGUOUS)
        return _read(bare, ",").zip_with((own == ",").fill_null(False), _read(bare, "."))

    def _mark(self, column: str, bare: pl.Series) -> str:
        """The column's decimal mark, decided when the first cells that have one come."""
        if column not in self._marks and bare.str.contains(r"\d[.,]|[.,]\d").any():
            self._marks[column] = self._decide(column)
        return self._marks.get(column, ".")

    def _survey(self, batch: pl.DataFrame, column: str) -> None:
        """Note the decimal mark, if the column has a cell which only one mark can explain."""
        rows = batch.unique(column, keep="first", maintain_order=True)
        bare = _bare(rows[column])
        semicolons = self.table.separator == ";"
        point = _read(bare, ".")
        comma = _read(bare, ",")
        fit_point = point.is_not_null()
        fit_comma = comma.is_not_null()
        if column in self._counts:
            fit_point = (point % 1 == 0).fill_null(False)
            # 100,000 is a hundred only where commas may well be decimal marks.
            fit_comma = (comma % 1 == 0).fill_null(False) & (~fit_point | semicolons | ~bare.str.contains(","))
        votes = {".": (fit_point & ~fit_comma).sum(), ",": (fit_comma & ~fit_point).sum()}
        if column in self._counts and not semicolons and bare.str.contains(r"^\d+\.\d+$").any():
            votes[","] = 0  # 12.345 trials is as likely a mistake as twelve thousand
        if any(votes.values()):
            self._votes[column] = max(votes, key=lambda mark: votes[mark])
        seen = pl.concat([*self._undecided[column], rows], how="diagonal")
        self._undecided[column] = [seen.unique(column, keep="first", maintain_order=True)]

    def _decide(self, column: str) -> str:
        """The column's own decimal mark or, if it has only cells like 1.250, the one that the file suggests."""
        if mark := self.own_mark(column):
            return mark
        (rows,) = self._undecided[column]
        others = set(self._votes.values())
        stored = self.table.separator is None
        bare = _bare(rows[column])
        ambiguous = rows[column].filter(_is_ambiguous(bare))
        wholes = bare.filter(~bare.str.contains(r"\."))
        points = ambiguous.str.contains(r"\.").all()
        if len(others) == 1 and not (stored and points and others == {","}):
            return others.pop()
        # Beside whole numbers, 1.200 is not how a fraction is written; nor is 1.299 € or 1.299 beside 999.
        grouped = ambiguous.str.contains(rf"\.\d\d0|{_CODE}").any() or wholes.str.contains(r"^[1-9]\d\d$").any()
        doubtful = self.table.separator == ";" or column in self._counts or (len(wholes) and column in self._sums)
        if not points or doubtful or (len(wholes) and grouped) or (others and not stored):
            self.table.refuse(rows, _is_ambiguous(bare), column, _AMBIGUOUS)
        return "."
