"""Rows from text files: delimited, or JSON Lines, in whatever encoding they were saved."""

import codecs
import csv
import gzip
import io
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, cast

import polars as pl

from slopewise.model.errors import InputError
from slopewise.reading.table import BATCH, ROW, TITLE_ROWS, Table, batches_of_rows, find_header, locate, matches

SEPARATORS = (",", ";", "\t", "|", " ")
MOST_CELL_CHARACTERS = 10_000_000
_JSON_OBJECT = re.compile(r"""\s*\{\s*["'}]""")  # a bare brace may open a name, such as a GUID
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read_text(
    path: Path, wanted: Sequence[str], optional: Sequence[str], separator: str | None, encoding: str | None
) -> Table:
    label, encoding = str(path), encoding or _encoding_of(path)
    head = list(islice(_lines(path, encoding), TITLE_ROWS))
    filled = [line for line in head if line.strip()]
    if not filled:
        raise InputError(f"{label} is empty")
    if re.match(r"\s*\[\s*\{", "".join(filled[:2])):
        raise InputError(f"{label} is a JSON array; save it as JSON Lines, with one object to a line")
    csv.field_size_limit(max(csv.field_size_limit(), MOST_CELL_CHARACTERS))
    if separator is None and 2 * sum(bool(_JSON_OBJECT.match(line)) for line in filled) > len(filled):
        return Table(label, _json_batches(label, _lines(path, encoding), wanted, optional))
    if separator is not None and len(separator := separator.replace("\\t", "\t")) != 1:
        raise InputError(f"separator must be one character, not {separator!r}")
    separator = separator or max(SEPARATORS, key=lambda mark: _fit(head, mark, wanted))
    rows = _rows(label, _lines(path, encoding), separator, strict=False)
    top = list(islice(rows, TITLE_ROWS))
    at, places = find_header(label, top, wanted, optional)
    rows = _rows(label, _lines(path, encoding), separator, strict=True, skip=at + 1)
    return Table(label, batches_of_rows(label, top[at], rows, at + 2, places), separator)


def _open(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if packed else path.open("rb")


def _lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with io.TextIOWrapper(_open(path), encoding, newline="") as file:
            yield from file
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{path} cannot be read as {encoding} text ({error}); name its `encoding`") from None


def _encoding_of(path: Path) -> str:
    with _open(path) as file:
        block = file.read(1 << 20)
        for mark, name in _MARKS.items():
            if block.startswith(mark):
                return name
        if b"\0" in block:
            if block.count(0) < len(block) / 4:
                line = block[: block.index(0)].count(b"\n") + 1
                raise InputError(f"{path} is not a workbook or Parquet, and not text: line {line} has a NUL byte")
            return "utf-16-le" if block[1::2].count(0) > block[::2].count(0) else "utf-16-be"
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            while block:
                decoder.decode(block)
                block = file.read(1 << 20)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return _legacy_encoding(path, block)
    return "utf-8"


def _legacy_encoding(path: Path, block: bytes) -> str:
    """Western European unless whole words are foreign to ASCII, since detectors guess poorly from a few accents."""
    lines = [line for line in block.splitlines() if not line.isascii()]
    if any(line.decode(errors="ignore").encode() == line for line in lines):
        raise InputError(f"{path} mixes UTF-8 with another encoding; save it again, or name its `encoding`")
    text, guess = b"\n".join(lines).decode("cp1252", "replace"), "cp1252"
    words = [word for word in re.findall(r"[^\W\d_]+", text) if not word.isascii()]
    foreign = sum(len(word) > 1 and not re.search("[A-Za-z]", word) for word in words)
    if foreign * 2 > len(words) or "\ufffd" in text:
        from charset_normalizer import from_bytes

        best = from_bytes(b"\n".join(lines)).best()
        guess = best.encoding if best else guess
    elif not re.search(r"[£¥¹³¿¼¾][^\W\d_]|[^\W\d_][£¥¹¿¼¾Ÿ]", text):  # what Central European letters turn into
        return guess
    warnings.warn(
        f"{path} is not UTF-8, and is read as {guess}; if names look wrong, name its `encoding`", stacklevel=2
    )
    return guess


def _fit(head: list[str], separator: str, wanted: Sequence[str]) -> tuple[int, int]:
    """How well a separator splits some line into the wanted names, and then into cells at all."""
    rows = list(_rows("the header", iter(head), separator, strict=False))
    return max(matches(row, wanted) for row in rows), 0 if separator == " " else len(rows[len(rows) // 2])


def _rows(label: str, lines: Iterator[str], separator: str, *, strict: bool, skip: int = 0) -> Iterator[list[str]]:
    """Titles are read leniently; data strictly, since a stray quote could swallow the rows after it."""
    titles = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        list(islice(titles, skip))
        yield from reader
    except csv.Error as error:
        raise InputError(
            f"{label}, line {titles.line_num + reader.line_num}: a quote is misplaced or left open ({error})"
        ) from None


def _json_batches(
    label: str, lines: Iterator[str], wanted: Sequence[str], optional: Sequence[str]
) -> Iterator[pl.DataFrame]:
    records = ((number, _record(label, number, line)) for number, line in enumerate(lines, 1) if line.strip())
    first = next(records)
    names = list(locate(label, list(first[1]), wanted, optional))
    layouts: dict[tuple[str, ...], dict[str, int]] = {}
    records = chain([first], records)  # type: ignore[assignment]
    while chunk := list(islice(records, BATCH // 4)):
        columns: dict[str, list[Any]] = {name: [] for name in names}
        for number, record in chunk:
            keys, cells = tuple(record), list(record.values())
            if keys not in layouts:
                layouts[keys] = locate(f"{label}, row {number}", keys, names, ())
            for name, place in layouts[keys].items():
                if isinstance(cells[place], dict | list):
                    raise InputError(f"{label}, row {number}, column {name!r}: {cells[place]!r} is not a plain value")
                columns[name].append(None if cells[place] is None else str(cells[place]))
        frame = pl.DataFrame(columns, schema=dict.fromkeys(names, pl.String))
        yield frame.with_columns(pl.Series(ROW, [number for number, _ in chunk]))


def _record(label: str, number: int, line: str) -> dict[str, Any]:
    try:
        record = json.loads(line.lstrip("\ufeff"))
    except ValueError as error:
        raise InputError(f"{label}, row {number}: not a JSON object ({error})") from None
    if not isinstance(record, dict):
        raise InputError(f"{label}, row {number}: not a JSON object")
    return record
