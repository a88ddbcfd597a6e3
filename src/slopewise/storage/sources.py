"""Opening a file or a data frame as a Table. A file's kind is told from its content, not its name."""

import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from slopewise.model.errors import InputError
from slopewise.storage.table import BATCH, ROW, Table, locate
from slopewise.storage.text import read_text

_UNREADABLE = (OSError, EOFError, zlib.error, pl.exceptions.PolarsError, pl.exceptions.PanicException)


def open_table(
    source: object,
    wanted: Sequence[str],
    optional: Sequence[str] = (),
    *,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return _polars_table("the data frame", source.lazy(), wanted, optional)
    if type(source).__module__.split(".")[0] == "pandas" and hasattr(source, "columns"):
        return Table("the data frame", _pandas_batches(source, wanted, optional))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"source must be a path or a pandas or Polars data frame, not a {type(source).__name__}")
    path = Path(source).expanduser()
    try:
        with path.open("rb") as file:
            start = file.read(4)
        if start == b"PAR1":
            table = _polars_table(str(path), pl.scan_parquet(path.resolve(), glob=False), wanted, optional)
        elif start == b"PK\x03\x04":
            from slopewise.storage.workbook import read_workbook

            table = read_workbook(path, wanted, optional, sheet)
        elif start == b"\xd0\xcf\x11\xe0":
            raise InputError(f"{path} is an old or password-protected Excel file; save it as plain xlsx or CSV")
        else:
            table = read_text(path, wanted, optional, separator, encoding)
    except _UNREADABLE as error:
        raise _cannot_read(path, error) from None
    return replace(table, batches=_guarded(path, table.batches))


def _cannot_read(path: Path, error: BaseException) -> InputError:
    return InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or str(error).splitlines()[0]}")


def _guarded(path: Path, batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    try:
        yield from batches
    except _UNREADABLE as error:
        raise _cannot_read(path, error) from None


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

    return Table(label, batches())


def _pandas_batches(frame: Any, wanted: Sequence[str], optional: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Column by column, since Polars' own conversion needs PyArrow."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    places = locate("the data frame", list(frame.columns), wanted, optional)
    for start in range(0, len(frame), BATCH):
        part, columns = frame.iloc[start : start + BATCH], []
        for name, place in places.items():
            values, missing = part.iloc[:, place], pl.Series(part.iloc[:, place].isna().to_numpy())
            plain = values.to_numpy()
            cells = pl.Series(name, plain if plain.dtype.kind in "biuf" else list(map(str, values.tolist())))
            columns.append(cells.cast(pl.String).set(missing, None))
        blank = pl.Series(part.isna().all(axis=1).to_numpy())
        yield pl.DataFrame(columns).with_row_index(ROW, start + 1).filter(~blank)
