"""Snapshots: a JSON header and plain arrays in one NumPy archive, whose checksums show any damage."""

import json
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np

from slopewise.formats.encoding import dumps
from slopewise.formats.files import as_path, replacing
from slopewise.model.arms import Arms
from slopewise.model.checks import MOST_TRIALS
from slopewise.model.errors import StorageError
from slopewise.model.outcomes import ROUNDING

VERSION = 4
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
    """A snapshot's header and arrays. Kernels check nothing, so `array` and `counts` check what they return."""

    header: dict[str, Any]
    arrays: dict[str, Any]

    @property
    def version(self) -> int:
        return int(self.header["version"])

    def array(self, name: str, *shape: int, least: float = -math.inf, finite: bool = True, dtype: type = float) -> Any:
        values = self.arrays[name]
        fits = values.shape == shape and values.dtype.kind == np.dtype(dtype).kind
        if not (fits and (values >= least).all() and (np.isfinite(values).all() or not finite)):
            raise ValueError(f"the array {name} does not fit")
        return np.array(values, dtype, order="C")

    def counts(self, name: str, arms: Arms, *rows: int, width: int | None = None) -> Any:
        """`(3, *rows, width)` counts that rewards of this family can have given. The width is K by default."""
        if width is None:
            width = len(arms)
        counts = self.array(name, 3, *rows, width)
        if (counts[0] < 0).any():
            raise ValueError(f"the array {name} has negative trials")
        if arms.family != "gaussian" and (counts[1] < 0).any():
            raise ValueError(f"the array {name} has negative rewards")
        if arms.family == "bernoulli" and (counts[1] > counts[0] * (1 + ROUNDING)).any():
            raise ValueError(f"the array {name} has more successes than trials")
        if ((counts[0] == 0) & (counts[1] != 0)).any() or counts[0].max(initial=0) > MOST_TRIALS:
            raise ValueError(f"the array {name} has rewards without trials, or too many")
        return counts


def write_snapshot(path: object, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        write_archive(file, kind, header, arrays)


def write_archive(file: IO[bytes], kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    text = dumps({"format": f"slopewise {kind}", "version": VERSION, **header})
    np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def read_archive(file: IO[bytes]) -> Snapshot:
    with np.load(file, allow_pickle=False) as archive:
        arrays = dict(archive)
    return Snapshot(json.loads(arrays.pop("header").tobytes()), arrays)


def read_snapshot(path: object, kind: str) -> Snapshot:
    source = as_path(path)
    try:
        with parsing(path, kind), source.open("rb") as file:
            saved = read_archive(file)
            found = saved.header["format"]
            version = saved.version
    except OSError as error:
        raise StorageError(f"cannot read {path}: {error.strerror or error}") from None
    if found != f"slopewise {kind}":
        raise StorageError(f"{path} holds a {found}, not a slopewise {kind}")
    if not 1 <= version <= VERSION:
        raise StorageError(
            f"{path} has format {version}, from a newer slopewise than this one ({VERSION}); upgrade to open it"
        )
    return saved


@contextmanager
def parsing(path: object, kind: str) -> Iterator[None]:
    """Turn the errors that a damaged file causes, within this block, into a StorageError."""
    try:
        yield
    except _DAMAGE:
        raise StorageError(f"{path} is not a saved slopewise {kind}, or is cut short or damaged") from None
