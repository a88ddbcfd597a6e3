"""The names of arms, episodes and batches: as values, and as text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias

import numpy as np

from slopewise.model.errors import InputError
from slopewise.model.settings import Setting

Name: TypeAlias = Hashable
AnyName: TypeAlias = Any  # a name handed back: it has the type that the caller gave it

_PADDED = re.compile(r"^(?:(-?\d+)\.0+|(\d{4}-\d\d-\d\d)[ T]00:00(?::00(?:\.0+)?)?)$")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d)(:\d\d)?(?:(\.\d*[1-9])0*|\.0+)?(Z|[-+]\d\d:\d\d)?")


def plain(name: Any) -> Any:
    """A name without NumPy's wrappers, and with tuples for lists."""
    if type(name) is str or type(name) is int:
        return name
    if isinstance(name, np.ndarray | np.number | np.bool_ | np.str_):
        name = name.tolist()
    if isinstance(name, list | Setting) or type(name) is tuple:
        return tuple(map(plain, name))
    return name


def listed_names(given: Any, what: str) -> tuple[Name, ...]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError(f"{what} names must be a list, not {given!r}")
    names = tuple(map(plain, given))
    try:
        hash(names)
    except TypeError as error:
        raise InputError(f"{what} names must be hashable ({error})") from None
    if any(name != name for name in names):
        raise InputError(f"no {what} can be named NaN")
    return names


def distinct_names(given: Any, what: str) -> tuple[Name, ...]:
    names = listed_names(given, what)
    if len(set(names)) < len(names):
        raise InputError(f"two {what}s have the name {Counter(names).most_common(1)[0][0]!r}")
    return names


def text_of(name: AnyName) -> str:
    """A name as it is typed on the command line and written in an export."""
    if type(name) is str:
        return name
    name = plain(name)
    if isinstance(name, tuple):
        return " / ".join(map(text_of, name))
    if isinstance(name, float) and name.is_integer():
        return str(int(name))
    return str(name)


def canonical(text: str) -> str:
    """One spelling for an episode's name, however a file format wrote it: 7.0 is 7, and midnight is its date."""
    return _PADDED.sub(r"\1\2", unicodedata.normalize("NFC", text))


def key_of(name: AnyName) -> str:
    """Return the key that identifies an episode or a batch in a study."""
    text = text_of(name)
    if text.isascii() and text.isalnum():  # most names, and no spelling of a time
        return _key_part(text)
    return " / ".join(_key_part(canonical(part.strip())) for part in text.split(" / "))


def _key_part(text: str) -> str:
    """Return text with a time or a boolean in one spelling, since each file format has its own."""
    if moment := _MOMENT.fullmatch(text):
        day, minute, second, fraction, zone = moment.groups("")
        return f"{day} {minute}{second or ':00'}{fraction}{zone.replace('Z', '+00:00')}"
    if text.lower() in ("true", "false"):
        return text.lower()
    return text


def loose_key(key: str) -> str:
    """Return a name without its case, spaces and leading zeros, which spreadsheets and people change."""
    return re.sub(r"\s+", "", re.sub(r"(?<![\d.])0+(?=\d)", "", unicodedata.normalize("NFKC", key).casefold()))


def brief(name: AnyName, digits: int = 4) -> str:
    """A name for people to read. A setting names its axes, and has its numbers rounded."""
    if isinstance(name, Setting):
        return ", ".join(f"{axis}={brief(value, digits)}" for axis, value in name._asdict().items())
    if isinstance(name, float) and not name.is_integer():
        return f"{name:.{digits}g}"
    if isinstance(name, tuple):
        return str(name)
    return text_of(name)


def shown(name: AnyName) -> str:
    """An arm in a row or a sentence: as it is typed, unless it is a setting."""
    if isinstance(name, Setting):
        return brief(name)
    return text_of(name)


def called(arm: AnyName, arm_name: str) -> str:
    """An arm in a sentence. A bare number says what it is an amount of: "discount 20"."""
    if arm_name and not re.search(r"[^\W\d_]", shown(arm)):  # it has no letter
        return f"{arm_name} {text_of(arm)}"
    return shown(arm)
