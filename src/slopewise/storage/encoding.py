"""Names, arms and settings as JSON values, for what is stored. Nothing is pickled."""

import dataclasses
import datetime
import json
import math
import re
import unicodedata
from decimal import Decimal
from typing import Any

import numpy as np

from slopewise.model.arms import Arms, plain
from slopewise.model.errors import InputError
from slopewise.model.types import AnyName

_PADDED = re.compile(r"^(?:(-?\d+)\.0+|(\d{4}-\d\d-\d\d)[ T]00:00(?::00(?:\.0+)?)?)$")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d)(:\d\d)?(?:(\.\d*[1-9])0*|\.0+)?(Z|[-+]\d\d:\d\d)?")
_TAGGED: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date, "decimal": Decimal}


def encode_name(name: AnyName) -> Any:
    name = plain(name)
    if type(name) is tuple:
        return [encode_name(part) for part in name]
    if isinstance(name, np.datetime64) and not np.isnat(name):
        name = name.astype("datetime64[D]" if name == name.astype("datetime64[D]") else "datetime64[us]").item()
    for tag, kind in _TAGGED.items():
        if isinstance(name, kind) and name == name:  # a missing time or number does not equal itself
            return {tag: str(name)}
    if type(name) in (int, bool) or (type(name) is float and math.isfinite(name)):
        return name
    if type(name) is str and "\0" not in name and name.encode(errors="replace").decode() == name:
        return name
    raise InputError(f"the name {name!r} cannot be stored: use text, a number, a date, or a tuple of those")


def decode_name(value: Any) -> AnyName:
    if isinstance(value, dict):
        ((tag, text),) = value.items()
        return getattr(_TAGGED[tag], "fromisoformat", _TAGGED[tag])(text)
    return tuple(map(decode_name, value)) if isinstance(value, list) else value


def text_of(name: AnyName) -> str:
    """A name as it is typed on the command line and written in an export."""
    name = plain(name)
    if isinstance(name, tuple):
        return " / ".join(map(text_of, name))
    return str(int(name) if isinstance(name, float) and name.is_integer() else name)


def canonical(text: str) -> str:
    """One spelling for an episode's name, however a file format wrote it: 7.0 is 7, and midnight is its date."""
    return _PADDED.sub(r"\1\2", unicodedata.normalize("NFC", text))


def key_of(name: AnyName) -> str:
    """What identifies an episode or a batch in a study."""
    return " / ".join(_key_part(canonical(part.strip())) for part in text_of(name).split(" / "))


def _key_part(text: str) -> str:
    """Each file format has its own way to write a time or a boolean."""
    if moment := _MOMENT.fullmatch(text):
        day, minute, second, fraction, zone = moment.groups("")
        return f"{day} {minute}{second or ':00'}{fraction}{zone.replace('Z', '+00:00')}"
    return text.lower() if text.lower() in ("true", "false") else text


def encode_arms(arms: Arms) -> dict[str, Any]:
    return arms.arguments() | {"names": list(map(encode_name, arms.names))}


def decode_arms(value: dict[str, Any]) -> Arms:
    arguments: dict[str, Any] = value | {"names": list(map(decode_name, value["names"]))}
    return Arms(**arguments)


def encode_options(options: Any) -> dict[str, Any]:
    """The fields of a built-in policy or learner."""
    return {name: plain(value) for name, value in dataclasses.asdict(options).items()}


def dumps(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), default=float)
