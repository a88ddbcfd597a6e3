"""Opening a file or a data frame as a Table. A file's kind is told from its content, not its name."""

import os
import sys
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from slopewise.model.errors import InputError
from slopewise.reading.table import BATCH, ROW, Table, locate
from slopewise.reading.text import read_text

_UNREADABLE = (OSError, EOFError, UnicodeError, zlib.error, pl.exceptions.PolarsError, pl.exceptions.PanicException)


def open_table(
    source: object,
    wanted: Sequence[str],
    optional: Sequence[str] = (),
    *,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    label = str(source) if isinstance(source, str | os.PathLike) else "the data frame"
    for option, value in {"separator": separator, "encoding": encoding, "sheet": sheet}.items():
        if value is not None and not isinstance(value, str):
            raise InputError(f"`{option}` must be text, not {value!r}")
    try:
        if isinstance(source, pl.DataFrame | pl.LazyFrame):
            table = _polars_table(label, source.lazy(), wanted, optional)
        elif "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
            table = _pandas_table(label, source, wanted, optional)
        elif not isinstance(source, str | os.PathLike):
            raise InputError(f"source must be a path or a pandas or Polars data frame, not a {type(source).__name__}")
        elif (start := _start(path := Path(source).expanduser())) == b"PAR1":
            table = _polars_table(label, pl.scan_parquet(path.resolve(), glob=False), wanted, optional)
        elif start == b"PK\x03\x04":
            from slopewise.reading.workbook import read_workbook

            table = read_workbook(path, wanted, optional, sheet)
        elif start == b"\xd0\xcf\x11\xe0":
            raise InputError(f"{path} is an old or password-protected Excel file; save it as plain xlsx or CSV")
        else:
            table = read_text(path, wanted, optional, separator, encoding)
    except _UNREADABLE as error:
        raise _cannot_read(label, error) from None
    return replace(table, batches=_guarded(label, table.batches))


def _start(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a plain file")  # a pipe could not be read twice
    with path.open("rb") as file:
        return file.read(4)


def _cannot_read(label: str, error: BaseException) -> InputError:
    return InputError(f"cannot read {label}: {getattr(error, 'strerror', None) or str(error).partition(chr(10))[0]}")


def _guarded(label: str, batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    try:
        yield from batches
    except _UNREADABLE as error:
        raise _cannot_read(label, error) from None


def _polars_table(label: str, frame: pl.LazyFrame, wanted: Sequence[str], optional: Sequence[str]) -> Table:
    schema = frame.collect_schema()
    places = locate(label, schema.names(), wanted, optional)
    for name, place in places.items():
        if schema.dtypes()[place].is_nested():
            raise InputError(f"{label}, column {name!r}: {schema.dtypes()[place]} cells are not plain values")
    texts = [pl.nth(place).cast(pl.String).alias(name) for name, place in places.items()]
    blank = pl.all_horizontal(pl.all().is_null()).alias("\0blank")

    def batches() -> Iterator[pl.DataFrame]:
        for start in range(0, frame.select(pl.len()).collect().item(), 5 * BATCH):
            batch = frame.slice(start, 5 * BATCH).select(*texts, blank).collect()
            yield batch.with_row_index(ROW, start + 1).filter(~pl.col("\0blank")).drop("\0blank")

    return Table(
        label, batches(), None, [name for name, place in places.items() if schema.dtypes()[place].is_numeric()]
    )


def _pandas_table(label: str, frame: Any, wanted: Sequence[str], optional: Sequence[str]) -> Table:
    if levels := [k for k, name in enumerate(frame.index.names) if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels, allow_duplicates=True)
    places = locate(label, list(frame.columns), wanted, optional)
    numeric = [name for name, place in places.items() if frame.dtypes.iloc[place].kind in "iuf"]
    return Table(label, _pandas_batches(frame, places), None, numeric)


def _pandas_batches(frame: Any, places: dict[str, int]) -> Iterator[pl.DataFrame]:
    """Column by column, since Polars' own conversion needs PyArrow."""
    for start in range(0, len(frame), BATCH):
        part, columns = frame.iloc[start : start + BATCH], []
        for name, place in places.items():
            values, missing = part.iloc[:, place], pl.Series(part.iloc[:, place].isna().to_numpy())
            plain = values.to_numpy()
            cells = pl.Series(name, plain if plain.dtype.kind in "biuf" else list(map(str, values.tolist())))
            columns.append(cells.cast(pl.String).set(missing, None))
        blank = pl.Series(part.isna().all(axis=1).to_numpy())
        yield pl.DataFrame(columns).with_row_index(ROW, start + 1).filter(~blank)
