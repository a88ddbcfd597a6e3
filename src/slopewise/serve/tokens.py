"""The token that a server makes for itself when none is set."""

import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

from slopewise.model.errors import InputError


def token_path(label: str) -> Path:
    """Return the default token file: beside a SQLite file, and else in the user's own folder."""
    if Path(label).is_file():
        return Path(f"{label}.token")
    return platformdirs.user_state_path("slopewise") / f"{hashlib.sha256(label.encode()).hexdigest()[:16]}.token"


def token_in(path: Path) -> str:
    """Return the token in a file. A missing one is made, private to its owner; servers that start at once share it."""
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=path.parent) as file, suppress(FileExistsError):
                print(secrets.token_urlsafe(32), file=file, flush=True)
                os.link(file.name, path)
        token = path.read_text("utf-8").strip()
    except OSError as error:
        raise InputError(f"cannot keep a token in {path} ({error.strerror}); set one in SLOPEWISE_TOKEN") from None
    if not token:
        raise InputError(f"{path} is empty; delete it, and a new token will be made")
    return token
