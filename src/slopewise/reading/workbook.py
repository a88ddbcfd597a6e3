"""Rows from workbooks.

Calamine shows no number formats, and aborts on a far-off cell, so xlsx and xls have parsers of their own.
"""

import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from slopewise.model.errors import InputError, some, unknown, warn
from slopewise.reading.grid import Grid
from slopewise.reading.header import Layout
from slopewise.reading.table import ROW, Part

MOST_UNPACKED_BYTES = 250_000_000
MOST_CELLS = 20_000_000
EVERY_SHEET = "*"
UNCALCULATED = "\ue000formula"
STRICT = b"purl.oclc.org/ooxml/"  # Strict Open XML has the usual parts, under other names
USUAL_NAMES = {
    b"spreadsheetml/main": b"spreadsheetml/2006/main",
    b"officeDocument/relationships": b"officeDocument/2006/relationships",
}
Sheets = dict[str, Iterable[list[str]]]


class _Number(str):
    """The text of a cell that is stored as a number."""


class _Signed(_Number):
    """A number that is shown with a % sign after it, but not multiplied by 100."""


def read_workbook(path: Path, layout: Layout) -> list[Part]:
    """Return a part for each sheet that is read: the one named, the one that fits best, or with "*" all that fit."""
    try:
        kind = _kind(path)
        sheets = {name: iter(rows) for name, rows in kind(path).items()}
        tops = _top_rows(path, sheets, layout)
        chosen, others = _choose_sheets(path, tops, layout)
        parts = [_part(f"{path}, sheet {name!r}", tops[name], sheets[name], layout) for name in chosen]
    except (InputError, Warning):
        raise
    except Exception as error:  # each parser has its own many ways to fail on a damaged file
        raise InputError(f"{path} is not a readable xlsx or xls workbook, or has a password ({error!s:.99})") from None
    if len(parts) > 1 and not layout.sheet:
        raise InputError(f"{path}: sheets {some(chosen)} all have these columns; name one as `sheet`, or '*' for all")
    if layout.sheet and others:
        warn(f"{path}: sheets {some(others)} have none of these columns, and are not read")
    names = chosen if layout.sheet == EVERY_SHEET else [path.stem]
    return [
        part._replace(name=name, file=path.stem, formats=kind is not _other)
        for part, name in zip(parts, names, strict=True)
    ]


def _top_rows(path: Path, sheets: dict[str, Iterator[list[str]]], layout: Layout) -> dict[str, list[list[str]]]:
    """Take the top rows from the sheet that the layout names, or else from every sheet."""
    if layout.sheet not in (None, EVERY_SHEET, *sheets):
        raise InputError(f"{path}: {unknown('sheet', layout.sheet, sheets)}")
    asked_for = [name for name in sheets if layout.sheet in (None, EVERY_SHEET, name)]
    return {name: layout.top_of(sheets[name], iter) for name in asked_for}


def _choose_sheets(path: Path, tops: dict[str, list[list[str]]], layout: Layout) -> tuple[list[str], list[str]]:
    """Return the names of the sheets to read, and of the others that are not empty.

    Those with the most wanted columns are read. If `sheet` was given, so is each that has any of them.
    """
    matches = {}
    for name, top in tops.items():
        if not any(map(any, top)):
            continue
        matches[name] = 0
        if layout.header:
            matches[name] = max(map(layout.matches, top))
    if not matches:
        raise InputError(f"{path} is empty")
    most = max(matches.values())
    chosen = [name for name, count in matches.items() if count == most or (count and layout.sheet)]
    others = [name for name in matches if name not in chosen]
    return chosen, others


def _part(label: str, top: list[list[str]], rest: Iterator[list[str]], layout: Layout) -> Part:
    rows = list(top)
    cells = 0
    for row in rest:
        rows.append(row)
        if (cells := cells + len(row)) > MOST_CELLS:
            raise InputError(f"{label} has more than {MOST_CELLS:,} cells; save it as CSV")
    # Cells to the right of the top rows have no header. Only a wide table would have read them.
    width = max(map(len, top)) + layout.wide
    if layout.wide:
        rows = [[*row[: width - 1], "".join(row[width - 1 :])] for row in rows]
    rows = [row and (row + [""] * width)[:width] for row in rows]
    grid = Grid(label, rows[: len(top)], layout)
    batch = grid.framed(rows[grid.skipped :], grid.skipped + 1)
    body = [rows[number - 1] for number in batch[ROW]]
    for name in grid.places:
        if (unknown_value := batch[name] == UNCALCULATED).any():
            where = (
                f"{label}, row {batch[ROW][unknown_value.arg_max() or 0]}, column {grid.header[grid.places[name]]!r}"
            )
            raise InputError(f"{where}: its formula was never calculated; open the file in a spreadsheet, and save it")
    numeric = [n for n, at in grid.places.items() if all(isinstance(row[at], _Number) or not row[at] for row in body)]
    percent = [n for n, at in grid.places.items() if any(isinstance(row[at], _Signed) for row in body)]
    return Part(
        label,
        name=None,
        header=grid.header,
        places=grid.places,
        batches=lambda: iter([batch]),
        numeric=numeric,
        percent=percent,
        left_out=grid.left_out,
    )


def _text(value: Any, number_format: str = "") -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, int | float):
        return str(value)
    signs = [
        part
        for part in re.findall(r'"[^"]*"|\[[^]]*]|[\\_*].|%', number_format)
        if "%" in part and part[0] not in "_*["
    ]
    if "%" in signs:  # a quoted sign is only for show, and one after _ or * is padding
        return _Number(f"{100 * value:.15g}%")
    number = int(value) if value % 1 == 0 else value
    if signs:
        return _Signed(number)
    return _Number(number)


def _kind(path: Path) -> Any:
    """Return the function that reads this kind of workbook."""
    if not zipfile.is_zipfile(path) or not path.read_bytes().startswith(b"PK"):
        return _xls
    with zipfile.ZipFile(path) as archive:
        if (size := sum(item.file_size for item in archive.infolist())) > MOST_UNPACKED_BYTES:
            limit = f"over the limit of {MOST_UNPACKED_BYTES // 10**6} MB"
            raise InputError(f"{path} unpacks to {size / 1e6:,.0f} MB, {limit}; save it as CSV")
        if "xl/workbook.xml" in archive.namelist():
            return _xlsx
        return _other


def _mended(path: Path) -> io.BytesIO:
    """An xlsx file with the usual names for its parts, and a mark in each formula that has no true value."""
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(content := io.BytesIO(), "w") as copy:
        book = archive.read("xl/workbook.xml")
        # Programs that write formulas store nothing for each, or 0, and leave the rest to the spreadsheet.
        if re.search(rb'fullCalcOnLoad="(?:1|true)"', book):
            value = rb"(?:<v>0?</v>|<v ?/>)?"
        else:
            value = rb"(?:<v></v>|<v ?/>)?"
        formula = re.compile(rb'<c( r="\w+")(?![^>]* t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)' + value + b"</c>")
        for name in archive.namelist():
            xml = archive.read(name)
            if STRICT in book:
                for old, new in USUAL_NAMES.items():
                    xml = xml.replace(STRICT + old, b"schemas.openxmlformats.org/" + new)
            if "worksheets/" in name and b"<f" in xml:
                xml = formula.sub(rb'<c\1 t="str"><v>' + UNCALCULATED.encode() + b"</v></c>", xml)
            copy.writestr(name, xml)
    return content


def _xlsx(path: Path) -> Sheets:
    import openpyxl

    def rows(sheet: Any) -> Iterator[list[str]]:
        sheet.reset_dimensions()  # the stated size may be wrong either way
        cells = sheet.rows
        while True:
            with warnings.catch_warnings(action="ignore"):  # of extensions that it would not save, such as data bars
                some_rows = list(islice(cells, 1000))
            if not some_rows:
                return
            yield from ([_text(cell.value, cell.number_format or "") for cell in row] for row in some_rows)

    with warnings.catch_warnings(action="ignore"):  # of styles that it would not save
        book = openpyxl.load_workbook(_mended(path), read_only=True, data_only=True)
    return {sheet.title: rows(sheet) for sheet in book.worksheets}


def _xls(path: Path) -> Sheets:
    import xlrd

    # Simple exporters write one bare sheet, whatever version they give it, or cells whose formats they never define.
    content = re.sub(rb"(?s)\A(\t\x08..)\x00\x05(\x10\x00)", b"\\1\0\0\\2", path.read_bytes())
    try:
        book = xlrd.open_workbook(file_contents=content, logfile=io.StringIO(), formatting_info=True, ragged_rows=True)
    except (KeyError, IndexError):
        return _other(path)
    readers = {xlrd.XL_CELL_ERROR: xlrd.error_text_from_code.get, xlrd.XL_CELL_BOOLEAN: bool}
    readers[xlrd.XL_CELL_DATE] = lambda days: xlrd.xldate_as_datetime(days, book.datemode)

    formats = {
        k: book.format_map[xf.format_key].format_str
        for k, xf in enumerate(book.xf_list)
        if xf.format_key in book.format_map
    }

    def text(cell: Any) -> str:
        value = cell.value
        if cell.ctype in readers:
            value = readers[cell.ctype](value)
        return _text(value, formats.get(cell.xf_index, ""))

    return {sheet.name: (list(map(text, row)) for row in sheet.get_rows()) for sheet in book.sheets()}


def _other(path: Path) -> Sheets:
    """OpenDocument and binary Excel."""
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
    found = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    return {name: (list(map(_text, row)) for row in rows) for name, rows in found.items()}
