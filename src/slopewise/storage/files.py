"""Writing a file so that a reader, or a crash, sees the old one or the new one and never half."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from slopewise.model.errors import InputError, StorageError


def as_path(path: object, what: str = "path") -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{what} must be a file path, not {path!r}")
    return Path(path).expanduser()


@contextmanager
def replacing(path: object) -> Iterator[IO[bytes]]:
    target = as_path(path).resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        if target.exists() and not target.is_file():
            raise StorageError(f"cannot write {path}: it is not a plain file")
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def make_folder(path: object) -> Path:
    try:
        as_path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(f"cannot make the folder {path}: {error.strerror}") from None
    return as_path(path)
