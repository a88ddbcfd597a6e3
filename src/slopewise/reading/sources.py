"""Opening files and data frames as a Table. A file's kind is told from its content, not its name."""

import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from slopewise.model.errors import InputError
from slopewise.reading.header import TITLE_ROWS, Layout
from slopewise.reading.summaries import TOTAL_LABEL, always_labelled
from slopewise.reading.table import BATCH, LABEL, ROW, Part, Table
from slopewise.reading.text import read_text
from slopewise.reading.tuners import Runs
from slopewise.reading.workbook import read_workbook

# A zip archive, a compound file, and the bare xls streams that simple exporters write.
WORKBOOK_STARTS = {b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\t\0\4\0", b"\t\2\6\0", b"\t\4\6\0"}
WORKBOOK_STARTS |= {b"\t\x08%c\0" % size for size in (4, 6, 8, 12, 16)}


def open_table(source: object, layout: Layout) -> Table:
    """Return the table in `source`, which is a path or a frame, or a list of them."""
    parts: list[Part] = []
    sources = [source]
    if isinstance(source, list | tuple) and source:
        sources = list(source)
    for one in sources:
        label = _label_of(one)
        with _reading(label):
            found = _parts(label, one, layout)
        if found[0].name is not None and any(part.label == found[0].label for part in parts):
            raise InputError(f"{label} is listed twice, which would count it twice")
        parts += [part._replace(batches=partial(_batches_of, part)) for part in found]
    return Table(parts, layout.wanted, layout.wide, layout.totals, layout.meant)


def _label_of(source: object) -> str:
    """Return what messages call a source."""
    if isinstance(source, Runs):
        return f"the task {source.name!r}"
    if isinstance(source, str | os.PathLike):
        return str(source)
    return "the data frame"


def headings_in(source: object, **layout: Any) -> list[str]:
    """Return the headings in the first of the source's widest rows, on any sheet, for a user to pick from."""
    layout["sheet"] = layout.get("sheet") or "*"
    parts = open_table(source, Layout([], wide=True, **layout)).parts
    header = max((part.header for part in parts), key=len)
    return list(dict.fromkeys(filter(None, map(str.strip, header))))


def _parts(label: str, source: Any, layout: Layout) -> list[Part]:
    if isinstance(source, Runs):
        return [_polars_part(label, source.name, source.table.lazy(), layout)]
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return [_polars_part(label, None, source.lazy(), layout)]
    if "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        return [_pandas_part(label, source, layout)]
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"source must be a path or a pandas or Polars data frame, not a {type(source).__name__}")
    path = Path(source).expanduser()
    if path.is_dir():
        return [_polars_part(label, path.name, _parquet_folder(path), layout)]
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a plain file")  # a pipe could not be read twice
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        return [_polars_part(label, path.stem, pl.scan_parquet(path.resolve(), glob=False), layout)]
    if start in WORKBOOK_STARTS:
        return read_workbook(path, layout)
    return [read_text(path, start[:2] == b"\x1f\x8b", layout)]


def _parquet_folder(path: Path) -> pl.LazyFrame:
    """Return its files as one table. Folders named as in `day=2025-03-10` give a column, as warehouses write them."""
    parts = {file: file.relative_to(path).parts for file in path.rglob("*.parquet")}
    files = sorted(file for file, own in parts.items() if file.is_file() and not any(part[0] in "._" for part in own))
    if not files:
        raise InputError(f"{path} is a folder, and has no .parquet files")
    return pl.scan_parquet(files, glob=False, hive_partitioning=True, try_parse_hive_dates=False)


@contextmanager
def _reading(label: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"cannot read {label}: {cause}") from None


def _batches_of(part: Part) -> Iterator[pl.DataFrame]:
    """Yield a part's batches, with any failure to read them raised as an InputError."""
    with _reading(part.label):
        yield from part.batches()


def _headings(names: Any, layout: Layout) -> list[str]:
    if layout.header:
        return [str(name) for name in names]
    return [str(place) for place, _ in enumerate(names, 1)]


def _labels_among(columns: list[pl.Expr]) -> pl.Expr:
    """Return the column LABEL: each row's first cell that calls it a total, if any."""
    pattern = f"(?i)^(?:{TOTAL_LABEL})$"
    return pl.coalesce(pl.when(cells.str.contains(pattern)).then(cells) for cells in columns).alias(LABEL)


def _polars_part(label: str, name: str | None, frame: pl.LazyFrame, layout: Layout) -> Part:
    while nested := [column for column, kind in frame.collect_schema().items() if kind == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    header = _headings(frame.collect_schema(), layout)
    kinds = frame.collect_schema().dtypes()
    places = layout.locate(label, header)
    for place in places.values():
        if kinds[place].is_nested():
            raise InputError(f"{label}, column {header[place]!r}: {kinds[place]} cells are not plain values")
    texts = [pl.nth(place).cast(pl.String).alias(column) for column, place in places.items()]
    labelled = always_labelled(frame.head(TITLE_ROWS).collect().rows())
    words = [pl.nth(place) for place, kind in enumerate(kinds) if kind == pl.String and place not in labelled]
    if words:
        texts.append(_labels_among(words))
    filled = pl.any_horizontal(pl.all().is_not_null()).alias("\0filled")

    def batches() -> Iterator[pl.DataFrame]:
        for start in range(0, frame.select(pl.len()).collect().item(), 5 * BATCH):
            batch = frame.slice(start, 5 * BATCH).select(*texts, filled).collect()
            yield batch.with_row_index(ROW, start + 1).filter("\0filled").drop("\0filled")

    numeric = [column for column, place in places.items() if kinds[place].is_numeric()]
    return Part(label, name, header, places, batches, numeric=numeric)


def _pandas_part(label: str, frame: Any, layout: Layout) -> Part:
    """Return a pandas frame as a part. It is converted column by column, since Polars' own way needs PyArrow."""
    if levels := [k for k, name in enumerate(frame.index.names) if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels, allow_duplicates=True)
    header = _headings(frame.columns, layout)
    places = layout.locate(label, header)
    columns = []
    for name, place in places.items():
        plain = frame.iloc[:, place].to_numpy()
        missing = pl.Series(frame.iloc[:, place].isna().to_numpy())
        if plain.dtype.kind in "biuf":
            cells = pl.Series(name, plain)
        else:
            cells = pl.Series(name, list(map(str, frame.iloc[:, place])))
        columns.append(cells.cast(pl.String).set(missing, None))
    labelled = always_labelled(frame.head(TITLE_ROWS).to_numpy().tolist())
    wordy = [place for place, kind in enumerate(frame.dtypes) if kind.kind == "O" and place not in labelled]
    if words := [pl.lit(pl.Series(list(map(str, frame.iloc[:, place])), dtype=pl.String)) for place in wordy]:
        columns.append(pl.select(_labels_among(words)).to_series())
    rows = pl.DataFrame(columns).with_row_index(ROW, 1).filter(pl.Series(frame.notna().any(axis=1).to_numpy()))
    numeric = [name for name, place in places.items() if frame.dtypes.iloc[place].kind in "iuf"]
    return Part(
        label, name=None, header=header, places=places, batches=partial(rows.iter_slices, BATCH), numeric=numeric
    )
