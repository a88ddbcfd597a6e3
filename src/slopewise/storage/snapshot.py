"""Snapshots: a JSON header and plain arrays in one NumPy archive, whose checksums show any damage."""

import json
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from slopewise.model.errors import StorageError
from slopewise.storage.encoding import dumps
from slopewise.storage.files import as_path, replacing

VERSION = 1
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


def write_snapshot(path: object, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    text = dumps({"format": f"slopewise {kind}", "version": VERSION, **header})
    with replacing(path) as file:
        np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def read_snapshot(path: object, kind: str) -> tuple[dict[str, Any], dict[str, Any]]:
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
    return header, arrays


@contextmanager
def parsing(path: object, kind: str) -> Iterator[None]:
    """Whatever does not fit, in here, is the file's fault."""
    try:
        yield
    except _DAMAGE:
        raise StorageError(f"{path} is not a saved slopewise {kind}, or is cut short or damaged") from None


def fill(target: Any, saved: Any) -> None:
    """Copy a saved array into one of the shape that the kernels rely on."""
    if saved.shape != target.shape or saved.dtype.kind != target.dtype.kind:
        raise ValueError("a saved array does not fit")
    target[...] = saved
