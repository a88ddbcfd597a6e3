"""Where a study is kept. No message from here repeats what may be a password."""

import os
import re
from pathlib import Path

import sqlalchemy as sa

from slopewise.model.errors import InputError

_LIKE_URL = re.compile(r"(?i)postgres(?:ql)?(?:\+\w+)?:|\w\w:[/\\]+[^/\\]*:.*@")  # a Path drops one of the two slashes
_LIKE_LIBPQ = re.compile(r"(?i)(?:^|[\s;?&])(?:password|pwd)\s*=|^\w+\s*=\S*\s+(?:host|hostaddr|dbname|user|port)\s*=")
_STRAY_AT = re.compile(r"://[^:/]*:(?:[^@]*@[^?]*@|[^@]*\?[^@]*=[^@]*@)")  # what follows it would be taken for the host


def url_of(storage: object) -> sa.URL:
    if not isinstance(storage, str | os.PathLike) or not isinstance(text := os.fspath(storage), str):
        raise InputError(f"storage must be a file path or a database URL, not a {type(storage).__name__}")
    if "://" not in text and (_LIKE_URL.search(text) or _LIKE_LIBPQ.search(text)):
        raise InputError(
            "storage looks like a server's address; give that as text: postgresql://user:password@host/name"
        )
    try:
        if "://" in text:
            url = sa.make_url(text)
        else:
            url = sa.URL.create("sqlite", database=text)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError("storage looks like a URL, but is not a valid one; in a password, write @ as %40") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        if _STRAY_AT.search(text):
            raise InputError("the storage URL has an @ that makes it unclear; in a password or an option, write %40")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise InputError(f"storage can be SQLite or PostgreSQL, not {url.get_backend_name()}")
    if url.database in (None, "", ":memory:"):
        raise InputError("a study needs a file; to work in memory, use a Bandit")
    return url.set(database=str(Path(str(url.database)).expanduser().absolute()))


def label_of(url: sa.URL) -> str:
    """Return a database's name for messages: a SQLite file's path, or the URL without password and query."""
    if url.get_backend_name() == "sqlite":
        return str(url.database)
    return url.set(query={}).render_as_string()


def without_secrets(text: str, url: sa.URL) -> str:
    secrets = [
        url.password,
        *(value for key, values in url.normalized_query.items() if "pass" in key for value in values),
    ]
    for secret in filter(None, secrets):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    return text
