"""Rows from an Excel workbook."""

import logging
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import fastexcel
import polars as pl

from slopewise.model.errors import InputError, some, unknown
from slopewise.reading.table import TITLE_ROWS, Table, batches_of_rows, find_header, matches

MOST_UNPACKED_BYTES = 250_000_000
MOST_CELLS = 20_000_000
# An empty column is no news to a user, and fastexcel logs a line for each.
logging.getLogger("fastexcel.types.dtype").addFilter(lambda record: "determine dtype" not in record.getMessage())


def read_workbook(path: Path, wanted: Sequence[str], optional: Sequence[str], sheet: str | None) -> Table:
    try:
        _check_size(path)
        book = fastexcel.read_excel(path.read_bytes())
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"{path}: {unknown('sheet', sheet, book.sheet_names)}")
        tops = {name: list(_rows(book, name, TITLE_ROWS)) for name in book.sheet_names if sheet in (None, name)}
        fits = {name: max(matches(row, wanted) for row in top) for name, top in tops.items() if top}
        if not fits:
            raise InputError(f"{path} is empty")
        fitting = [name for name, fit in fits.items() if fit == max(fits.values())]
        label, top = f"{path}, sheet {fitting[0]!r}", tops[fitting[0]]
        at, places = find_header(label, top, wanted, optional)
        if len(fitting) > 1:
            raise InputError(f"{path}: sheets {some(fitting)} all have these columns; name one as `sheet`")
        rows = _rows(book, fitting[0], None, skip=at + 1)
        body = book.load_sheet(fitting[0], header_row=None, skip_rows=at + 1, schema_sample_rows=None).to_polars()
        numeric = [name for name, place in places.items() if place < body.width and body.dtypes[place].is_numeric()]
    except (zipfile.BadZipFile, fastexcel.FastExcelError) as error:
        raise InputError(f"{path} is not a readable xlsx workbook ({str(error).splitlines()[0]})") from None
    return Table(label, batches_of_rows(label, top[at], rows, at + 2, places), None, numeric)


def _check_size(path: Path) -> None:
    """A small archive can unpack to, or claim, more cells than fit in memory."""
    with zipfile.ZipFile(path) as archive:
        size = sum(item.file_size for item in archive.infolist())
        if size > MOST_UNPACKED_BYTES:
            raise InputError(
                f"{path} unpacks to {size / 1e6:,.0f} MB, "
                f"over the limit of {MOST_UNPACKED_BYTES // 10**6} MB; save it as CSV"
            )
        if _has_uncalculated(archive):
            warnings.warn(
                f"{path} has formulas that were never calculated and read as 0; open and save it", stacklevel=2
            )
        for name in archive.namelist():
            with archive.open(name) as part:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4096))
            width = sum((letter - 64) * 26**power for power, letter in enumerate(corner[1][::-1])) if corner else 0
            if corner and width * int(corner[2]) > MOST_CELLS:
                raise InputError(f"{path} has a sheet of more than {MOST_CELLS:,} cells; save it as CSV")


def _has_uncalculated(archive: zipfile.ZipFile) -> bool:
    """Programs that write formulas store 0 for each, and ask the spreadsheet to work them out on opening."""
    asks = "xl/workbook.xml" in archive.namelist() and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    return asks and any(b"</f><v>0</v>" in archive.read(name) for name in archive.namelist() if "worksheets/" in name)


def _rows(book: fastexcel.ExcelReader, sheet: str, most: int | None, skip: int = 0) -> Iterator[tuple[str, ...]]:
    cells = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=most, dtypes="string").to_polars()
    if most is None:
        # As text a number is rounded to nine places, so take fractions from the numbers themselves.
        numbers = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars()
        cells = pl.DataFrame(map(_exact, cells.get_columns(), numbers.get_columns()))
    return cells[skip:].fill_null("").iter_rows()


def _exact(text: pl.Series, number: pl.Series) -> pl.Series:
    rounded = ((text.cast(pl.Float64, strict=False) - number).abs() > 0).fill_null(False)
    return number.cast(pl.String).zip_with(rounded, text).alias(text.name)
