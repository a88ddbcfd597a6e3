"""Snapshots: a JSON header and plain arrays in one NumPy archive, whose checksums show any damage."""

import json
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from slopewise.formats.encoding import dumps
from slopewise.formats.files import as_path, replacing
from slopewise.model.arms import Arms
from slopewise.model.errors import StorageError
from slopewise.model.history import from_counts

VERSION = 2
_DAMAGE = (
    ValueError,
    KeyError,
    TypeError,
    IndexError,
    AttributeError,
    EOFError,
    RuntimeError,
    SyntaxError,  # NumPy parses an array's header before the archive checks its sum
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


class Snapshot(NamedTuple):
    """What a file holds. Kernels check nothing, so every array is checked on its way out of here."""

    header: dict[str, Any]
    arrays: dict[str, Any]

    @property
    def is_current(self) -> bool:
        return bool(self.header["version"] == VERSION)

    def array(self, name: str, *shape: int, least: float = -math.inf, finite: bool = True, dtype: type = float) -> Any:
        values = self.arrays[name]
        fits = values.shape == shape and values.dtype.kind == np.dtype(dtype).kind
        if not (fits and (values >= least).all() and (np.isfinite(values).all() or not finite)):
            raise ValueError(f"the array {name} does not fit")
        return np.array(values, dtype, order="C")

    def counts(self, name: str, arms: Arms, *rows: int) -> Any:
        """`(3, *rows, K)` counts that rewards of this family can have given."""
        counts = self.array(name, 3, *rows, len(arms))
        if (counts[0] < 0).any():
            raise ValueError(f"the array {name} has negative trials")
        from_counts(arms, counts.reshape(3, -1, len(arms)))
        return counts


def write_snapshot(path: object, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    text = dumps({"format": f"slopewise {kind}", "version": VERSION, **header})
    with replacing(path) as file:
        np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def read_snapshot(path: object, kind: str) -> Snapshot:
    source = as_path(path)
    try:
        with parsing(path, kind), source.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
            header = json.loads(arrays.pop("header").tobytes())
            found, version = header["format"], int(header["version"])
    except OSError as error:
        raise StorageError(f"cannot read {path}: {error.strerror or error}") from None
    if found != f"slopewise {kind}":
        raise StorageError(f"{path} holds a {found}, not a slopewise {kind}")
    if version > VERSION:
        raise StorageError(
            f"{path} has format {version}, from a newer slopewise than this one ({VERSION}); upgrade to open it"
        )
    return Snapshot(header, arrays)


@contextmanager
def parsing(path: object, kind: str) -> Iterator[None]:
    """Whatever does not fit, in here, is the file's fault."""
    try:
        yield
    except _DAMAGE:
        raise StorageError(f"{path} is not a saved slopewise {kind}, or is cut short or damaged") from None
