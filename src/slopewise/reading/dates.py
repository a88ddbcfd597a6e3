"""Timestamps as the days, weeks or months that they fall in."""

import datetime
import re

import polars as pl

from slopewise.reading.numbers import trimmed
from slopewise.reading.table import Table

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_TIME = r"(?i)(?:T|,?\s+(?:at\s+)?)\d{1,2}:\d\d.*$|T\d{4,6}\S*$"
# A date and time with nothing between. As Unix times these would lie before 1977 or after 2033.
_COMPACT = r"^(20\d\d(?:0[1-9]|1[0-2])[0-3]\d)[0-2]\d(?:[0-5]\d){0,2}$"
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+")
_DATE = re.compile(r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?\W+(\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?\W+(\d{1,4})\.?")


def unit_of(column: str) -> tuple[str, str | None]:
    """Return a column's name and its unit of time, if any: `when:day` is the column `when`, by day."""
    name, _, unit = column.rpartition(":")
    if name and unit.lower() in ("day", "week", "month"):
        return name, unit.lower()
    return column, None


def days_of(cells: pl.Series) -> pl.Series:
    """Return cells without the time of day, so that few are distinct. Unix times and sheet serials become dates."""
    texts = cells.str.strip_chars().str.replace(_TIME, "").str.replace(_COMPACT, "$1")
    texts = texts.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3")
    n = pl.lit(texts.cast(pl.Float64, strict=False))
    seconds = pl.when(n.is_between(2e4, 7e4)).then((n - 25_569) * 86_400).when(n.is_between(1e8, 1e10)).then(n)
    for unit in (1e3, 1e6, 1e9):  # milliseconds, microseconds and nanoseconds
        seconds = seconds.when(n.is_between(1e8 * unit, 1e10 * unit)).then(n / unit)
    days = seconds // 86_400
    return pl.select(days.cast(pl.Int32).cast(pl.Date).cast(pl.String).fill_null(texts).alias(cells.name)).to_series()


def lack_years(cells: pl.Series) -> bool:
    """Whether these are dates such as 10-Dec, which is how a spreadsheet may save them."""
    return all(re.search("[^\\W\\d]", text) and _date(f"{text} 2000", True) for text in trimmed(cells))


def are_dates(cells: pl.Series) -> bool:
    return all(_date(text, True) or _date(text, False) for text in trimmed(cells))


def dated(table: Table, rows: pl.DataFrame, column: str, unit: str, dayfirst: bool | None) -> list[str]:
    """ISO names: a day's date, a week's Monday, or a year and month. One cell can settle the order for all."""
    orders = (True, False) if dayfirst is None else (dayfirst,)
    readings = [pl.Series([_date(text, order) for text in trimmed(rows[column])], dtype=pl.Date) for order in orders]
    days = min(readings, key=pl.Series.null_count)
    other = max(readings[::-1], key=pl.Series.null_count)
    problem = "{} is not a date"
    if dayfirst is not None:
        problem += " in that order"
    table.refuse(rows, days.is_null() & other.is_null(), column, problem)
    table.refuse(rows, days.is_null(), column, "{} has day and month in another order than other rows")
    short = trimmed(rows[column]).str.extract(r"^(\d\d-\d\d-\d\d)$").str.to_date("%y-%m-%d", strict=False)
    if dayfirst is None and not short.has_nulls():
        table.refuse(rows, True, column, "{} may begin with its year; write four digits, or else set `dayfirst`")
    if not other.has_nulls():
        table.refuse(
            rows, days != other, column, "in {} day and month cannot be told apart; set `dayfirst` to true or false"
        )
    if unit == "week":
        return days.dt.truncate("1w").dt.strftime("%F").to_list()
    pattern = "%Y-%m" if unit == "month" else "%F"
    return days.dt.truncate("1d").dt.strftime(pattern).to_list()


def _date(text: str, dayfirst: bool) -> datetime.date | None:
    found = _DATE.fullmatch(_WEEKDAY.sub("", text.lower()))
    if not found:
        return None
    first, second, third = found.groups()
    month = first
    day = second
    year = third
    if first.isdigit() and len(first) == 4:
        year = first
        month = second
        day = third
    elif second.isalpha() or (dayfirst and first.isdigit()):
        day = first
        month = second
    if len(year) not in (2, 4):
        return None
    try:
        if month.isdigit():
            number = int(month)
        else:
            number = _MONTHS.index(month[:3]) + 1
        century = 0
        if len(year) == 2:
            century = 2000 if int(year) < 69 else 1900
        return datetime.date(century + int(year), number, int(day))
    except ValueError:
        return None
