"""Rows from text files, delimited or JSON."""

import csv
import gzip
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, BinaryIO

import charset_normalizer
import polars as pl

from slopewise.model import checks
from slopewise.model.errors import InputError, warn
from slopewise.reading.grid import Grid
from slopewise.reading.header import TITLE_ROWS, Layout, header_key
from slopewise.reading.summaries import MAY_HAVE_TOTAL, TOTAL_LABEL, always_labelled, total_label
from slopewise.reading.table import BATCH, LABEL, ROW, Part

SEPARATORS = ("\t", ";", ",", "|", " ")
# A few names are too little to tell one code page from another, and a guess could change from one night to the next.
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
BLOCK = 4_000_000  # characters that are parsed at a time
MOST_CELL_CHARACTERS = 10_000_000
_JSON_OBJECT = re.compile(r"""\s*\{\s*["'}]""")  # a bare brace may open a name, such as a GUID


def read_text(path: Path, packed: bool, layout: Layout) -> Part:
    label = str(path)
    name = Path(path.name.removesuffix(".gz")).stem
    open_file: Any = gzip.open if packed else open
    opener: Any = partial(open_file, path)
    encoding = layout.encoding or _encoding_of(label, opener)

    @contextmanager
    def opened() -> Iterator[IO[str]]:
        try:
            with opener("rt", encoding=encoding, newline="") as file:
                yield file
        except (UnicodeError, LookupError) as error:
            raise InputError(f"{path} cannot be read as {encoding} text ({error}); name its `encoding`") from None

    with opened() as file:
        head = [line.lstrip("\ufeff") for line in layout.top_of(file, _rough_cells)]
    filled = [line for line in head if line.strip()]
    if not filled:
        raise InputError(f"{label} is empty")
    if layout.separator is None:
        is_array = bool(re.match(r"\s*\[\s*\{", "".join(filled[:2])))
        if is_array or 2 * sum(bool(_JSON_OBJECT.match(line)) for line in filled) > len(filled):
            return _json_part(label, name, partial(_records, label, opened, is_array), layout)
        if filled[0].strip() == "{":
            raise InputError(f"{label} is one JSON object; its records must be an array at the top, or one to a line")
    separator, top = _split_top(label, head, len(filled[0]), layout)
    grid = Grid(label, top, layout)
    return Part(
        label=label,
        name=name,
        header=grid.header,
        places=grid.places,
        batches=partial(_delimited, opened, separator, grid),
        separator=separator,
        left_out=grid.left_out,
    )


def _split_top(label: str, head: list[str], most_cells: int, layout: Layout) -> tuple[str, list[list[str]]]:
    """Return the separator, and the first lines as cells.

    Unless one is stated, it is the one that finds most of the wanted columns, and then the one that gives most cells.
    """
    stated = layout.separator
    if stated is not None:
        stated = stated.replace("\\t", "\t")
        if len(stated) != 1:
            raise InputError(f"separator must be one character, not {stated!r}")
    csv.field_size_limit(max(csv.field_size_limit(), MOST_CELL_CHARACTERS))
    try:
        tops = {mark: list(csv.reader(head, delimiter=mark, skipinitialspace=True)) for mark in stated or SEPARATORS}
    except csv.Error as error:
        raise InputError(f"{label} cannot be read as a table: {error}") from None

    def merit(mark: str) -> tuple[int, float]:
        top = tops[mark]
        matches = 0
        if layout.header:
            matches = max(map(layout.matches, top))
        cap = 1.5 if mark == " " else most_cells  # a space loses to any other mark that splits the row
        return matches, min(len(top[len(top) // 2]), cap)

    separator = max(tops, key=merit)
    return separator, tops[separator]


def _encoding_of(label: str, opener: Callable[[str], BinaryIO]) -> str:
    with opener("rb") as file:
        found = charset_normalizer.from_fp(
            file, cp_isolation=ENCODINGS, preemptive_behaviour=False, threshold=1.0
        ).best()
    if found is None:
        raise InputError(f"{label} is not a workbook, Parquet or text in a usual encoding; name its `encoding`")
    if not found.encoding.startswith(("utf", "ascii")):
        message = f"{label} is not Unicode, and is read as {found.encoding}; if names look wrong, name its `encoding`"
        warn(message)
    return found.encoding


def _rough_cells(line: str) -> list[str]:
    """Return a line split at every usual separator, which is enough to recognise a header."""
    return [*re.split(r'[\t;,|"]', line), *line.split()]


def _delimited(opened: Any, separator: str, grid: Grid) -> Iterator[pl.DataFrame]:
    """Yield the rows of a delimited file, in batches.

    Titles are read leniently; data strictly, since a stray quote could swallow the rows after it.
    """
    number = grid.skipped + 1
    reader = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    with opened() as file:
        list(islice(reader(file), grid.skipped))
        grid.restart()
        while block := (file.read(BLOCK) + file.readline()).lstrip("\ufeff"):
            if (batch := _regular(block, separator, grid)) is not None:
                yield batch.with_row_index(ROW, number)
                number += len(batch)
                continue
            lines = io.StringIO(block, newline="").readlines()
            rows = list[list[str]]()
            parser = reader(chain(lines, file), strict=True)  # a quoted cell may run on past the block
            try:
                while parser.line_num < len(lines):
                    rows.append(next(parser))
            except csv.Error as error:
                where = f"{grid.label}, row {number + len(rows)}"
                raise InputError(f"{where}: a quote is misplaced or left open ({error})") from None
            yield grid.framed(rows, number)
            number += len(rows)


def _regular(block: str, separator: str, grid: Grid) -> pl.DataFrame | None:
    """Return the block as Polars parses it, or None unless each line is one whole row.

    Polars would silently pad, cut or join other lines.
    """
    width = len(grid.header)
    mark = f"\\x{{{ord(separator):x}}}"
    cell = rf'(?:[^\s"{mark}][^"\r\n{mark}]*|"[^"\r\n]+"|)'
    lines = rf"\A(?:{cell}(?:{mark}{cell}){{{width - 1}}}(?:\r?\n|\z))*\z"
    text = pl.Series([block])
    totals = rf'(?im)(?:^|{mark})"?{TOTAL_LABEL}"?(?:{mark}|$)'
    if not 1 < width < 100 or separator not in SEPARATORS[:-1] or grid.is_outside or not text.str.contains(lines)[0]:
        return None
    if text.str.contains(MAY_HAVE_TOTAL)[0] and text.str.contains(totals)[0]:
        return None
    # A line goes first, as Polars would take a start such as x^ for that of a compressed file.
    cells = pl.scan_csv(
        b"-\n" + block.encode(), skip_lines=1, has_header=False, separator=separator, infer_schema=False
    )
    batch = cells.select(pl.nth(place).alias(name) for name, place in grid.places.items()).collect()
    name, place = next(iter(grid.places.items()))
    if batch[name].has_nulls() or (batch[name] == grid.header[place]).any():  # a blank row, or the header again
        return None
    return batch


def _records(label: str, opened: Any, listed: bool) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each JSON record, flattened, with its number. `listed` is for one array, and not a record to a line."""
    with opened() as file:
        lines = [file.read()] if listed else file
        for number, line in enumerate(lines, 1):
            try:
                found: Any = {}
                if line.strip():
                    found = json.loads(line.lstrip("\ufeff"))
                if line.count("{") + line.count("[") > checks.MOST_NESTING:
                    checks.nesting(found)
                numbered: Iterable[tuple[int, Any]]
                if listed:
                    numbered = enumerate(found, 1)
                else:
                    numbered = [(number, found)]
                for place, nested in numbered:
                    record = dict(_flat(nested))
                    if record:
                        yield place, record
            except (ValueError, AttributeError, RecursionError) as error:
                cause = {RecursionError: checks.TOO_DEEP, AttributeError: "it is a bare value"}.get(type(error), error)
                where = label if listed else f"{label}, row {number}"
                raise InputError(f"{where}: not a JSON object ({cause})") from None


def _flat(record: dict[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{above}{key}.")
        else:
            yield above + key, value


def _json_part(label: str, name: str, records: Callable[[], Iterator[tuple[int, Any]]], layout: Layout) -> Part:
    keyed = cache(header_key)
    headings = dict[str, str]()
    lists: list[str] = []  # of objects, in a file of one record
    for seen, (number, record) in enumerate(records()):
        headings |= {keyed(key): key for key in record if keyed(key) not in headings}
        if seen:
            lists = []
        else:
            lists = [k for k, v in record.items() if isinstance(v, list) and v and isinstance(v[0], dict)]
        if number >= TITLE_ROWS and not layout.wide and layout.matches(headings) == len(layout.wanted):
            break
    header = list(headings.values())
    if lists and not layout.matches(header):
        raise InputError(
            f"{label}: its records lie under {lists[0]!r}, but must be an array at the top, or one to a line"
        )
    places = layout.locate(label, header)
    labelled = always_labelled([list(record.values()) for _, record in islice(records(), TITLE_ROWS)])

    def cells(number: int, record: dict[str, Any]) -> Iterator[str | int | None]:
        for heading in (header[place] for place in places.values()):
            if heading in record:
                value = record[heading]
            else:  # this record may spell the key another way
                value = {keyed(key): record[key] for key in record}.get(keyed(heading))
            if isinstance(value, list):
                raise InputError(f"{label}, row {number}, column {heading!r}: {value!r:.80} is not a plain value")
            if value is None:
                yield None
            else:
                yield str(value)
        yield number
        yield total_label(list(record.values()), labelled)

    def batches() -> Iterator[pl.DataFrame]:
        rows = (list(cells(*pair)) for pair in records())
        schema = dict.fromkeys(places, pl.String) | {ROW: pl.Int64, LABEL: pl.String}
        while chunk := list(islice(rows, BATCH)):
            yield pl.DataFrame(chunk, schema, orient="row")

    return Part(label, name, header, places, batches)
