"""Writing a file so that a reader, or a crash, sees the old one or the new one and never half."""

import os
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePath
from typing import IO
from urllib.parse import quote

from slopewise.model.errors import InputError, StorageError


def as_path(path: object, what: str = "path") -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{what} must be a file path, not {path!r}")
    return Path(path).expanduser()


def sqlite_uri(path: PurePath) -> str:
    """Return a file's URI for SQLite, which refuses the host that `as_uri` gives for a Windows share."""
    text = path.as_posix()
    if not text.startswith("/"):
        text = f"/{text}"
    return "file://" + quote(os.fsencode(text), safe="/:")


def is_database(path: Path) -> bool:
    """Whether a SQLite file is there. It looks through SQLite, as closing a plain handle would drop our locks."""
    if not path.is_file():
        return False
    try:
        with closing(sqlite3.connect(f"{sqlite_uri(path.absolute())}?immutable=1", uri=True)) as connection:
            return bool(connection.execute("PRAGMA page_count").fetchone()[0])
    except sqlite3.Error as error:
        return error.sqlite_errorname == "SQLITE_CORRUPT"


def check_target(path: object) -> None:
    """Raise a StorageError if `path` must not be overwritten: it is a database, or not a plain file."""
    target = as_path(path)
    if target.exists() and not target.is_file():
        raise StorageError(f"cannot write {path}: it is not a plain file")
    if is_database(target):
        raise StorageError(f"{path} is a database, perhaps a study; write to another file")


@contextmanager
def replacing(path: object) -> Iterator[IO[bytes]]:
    """Yield a temporary file, which atomically replaces `path` if the block ends without an error."""
    target = as_path(path).resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        check_target(path)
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
