"""What slopewise raises and warns."""

import difflib
import inspect
import re
import warnings
from collections.abc import Iterable


class InputError(ValueError):
    """An error in something that the caller supplied. Nothing was changed."""


class StorageError(InputError):
    """A file or database could not be read or written: the disk is full, say, or the server is down."""


class TransferWarning(UserWarning):
    """A warning that the present episode contradicts what was carried over from history."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Give a warning that points at the line which called slopewise, however deep its cause was found."""
    level = 1
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "slopewise":
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


def unknown(what: str, given: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one suggested."""
    known = list(known)
    spelt = {str(name).casefold(): name for name in known}
    near = difflib.get_close_matches(str(given).casefold(), spelt, n=1)
    hint = ""
    if near:
        hint = f" Did you mean {spelt[near[0]]!r}?"
    return InputError(f"unknown {what} {given!r}.{hint} Choose from: {some(known) or '(there are none)'}")


def some(items: Iterable[object], most: int = 12) -> str:
    """The first few items, for a message."""
    items = list(items)
    text = ", ".join(map(_quoted, items[:most]))
    if len(items) > most:
        text += f" and {len(items) - most:,} more"
    return text


def _quoted(item: object) -> str:
    """Return its `repr`, in which spaces and joiners that are part of a name stay as they were typed."""
    return re.sub(r"(?<!\\)\\(?:xa0|u200[0-9acd]|u202f|u3000)", lambda found: chr(int(found[0][2:], 16)), repr(item))
