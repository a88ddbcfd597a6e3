"""Writing a table in the format that its file's extension names. Text stays text when a spreadsheet opens it."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from typing import IO, Any

from slopewise.formats.files import as_path, replacing
from slopewise.model.errors import InputError
from slopewise.model.frames import frame_of
from slopewise.model.jsonable import jsonable
from slopewise.model.names import text_of
from slopewise.reading.labels import marked

Rows = Iterable[Sequence[Any]]
UNWRITABLE = ".xls", ".xlsb", ".xlsm", ".ods", ".html", ".pdf", ".gz", ".zip", ".feather", ".arrow"
MOST_SHEET_ROWS = 1_048_575  # under its header


def cell_of(name: object) -> object:
    if type(name) in (int, float):
        return name
    return text_of(name)


def check_format(path: object) -> str:
    """Return the extension. Refuses one that promises a format which cannot be written."""
    extension = as_path(path).suffix.lower()
    if extension in UNWRITABLE:
        raise InputError(f"cannot write {path}: end its name with .csv, .tsv, .xlsx, .parquet, .json or .jsonl")
    return extension


def write_table(path: object, header: Sequence[str], rows: Rows) -> None:
    """Write the rows, in which None and "" are empty cells. With an extension of no known format, that is CSV."""
    extension = check_format(path)
    with replacing(path) as file:
        if extension == ".parquet":
            columns = list(zip(*_with_nulls(rows), strict=True)) or [()] * len(header)
            frame_of(dict(zip(header, columns, strict=True))).write_parquet(file)
        elif extension == ".xlsx":
            _write_workbook(file, header, rows)
        elif extension in (".json", ".jsonl", ".ndjson"):
            lines = (json.dumps(jsonable(dict(zip(header, row, strict=True)))) for row in _with_nulls(rows))
            if extension == ".json":
                text = "[" + ",\n".join(lines) + "]"
            else:
                text = "\n".join(lines)
            file.write(f"{text}\n".encode())
        elif extension == ".tsv":
            _write_delimited(file, header, rows, "\t")
        else:
            _write_delimited(file, header, rows, ",")


def _with_nulls(rows: Rows) -> Rows:
    return ([None if cell == "" else cell for cell in row] for row in rows)


def _write_delimited(file: IO[bytes], header: Sequence[str], rows: Rows, separator: str) -> None:
    text = io.TextIOWrapper(file, "utf-8-sig", newline="")  # the byte-order mark is what makes Excel read UTF-8
    writer = csv.writer(text, delimiter=separator)
    writer.writerow(map(marked, header))
    writer.writerows([marked(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    text.detach()


def _write_workbook(file: IO[bytes], header: Sequence[str], rows: Rows) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell_for(value: Any) -> Any:
        if not isinstance(value, str):
            return jsonable(value)
        if len(value) > 32_767 or ILLEGAL_CHARACTERS_RE.search(value):
            raise InputError(f"a workbook's cell cannot hold {value[:40]!r}; write .csv or .parquet")
        cell = WriteOnlyCell(sheet, value)
        cell.data_type = "s"  # or one that begins with = would be a formula
        return cell

    sheet.append(list(map(cell_for, header)))
    for number, row in enumerate(_with_nulls(rows), 1):
        if number > MOST_SHEET_ROWS:
            raise InputError(f"a workbook holds {MOST_SHEET_ROWS:,} rows at most; write .csv or .parquet")
        sheet.append(list(map(cell_for, row)))
    book.save(file)
