"""An episode as a flag: a key that is safe in any address, and one type for its values."""

import re
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from slopewise.model.arms import Arms
from slopewise.model.errors import InputError
from slopewise.model.names import text_of

TYPES: dict[str, Any] = {"boolean": bool, "integer": int, "float": float, "string": text_of}


def flag_key(key: str) -> str:
    """Return an episode's key with ~ and two hex digits for each byte that a provider might not escape."""
    unsafe = r"[^A-Za-z0-9_.\-]"
    if not key.strip("."):  # in an address, dots alone are a relative path
        unsafe = "."
    return re.sub(unsafe, lambda found: "".join(f"~{byte:02X}" for byte in found[0].encode()), key)


def name_in(flag: str) -> str:
    """Return the episode's key that `flag_key` turned into `flag`. Any other text is returned as it is."""
    if "~" not in flag:
        return flag
    name = unquote(flag.replace("~", "%"))
    if flag_key(name) == flag:
        return name
    return flag


@lru_cache(maxsize=4096)
def flag_type(arms: Arms, floats: bool = False) -> str:
    """Return the type of a flag with these arms, as a key of TYPES. With `floats`, whole numbers count as floats."""
    kinds = {type(name) for name in arms.names}
    if kinds == {bool}:
        return "boolean"
    if kinds == {int} and not floats:
        return "integer"
    if kinds <= {int, float}:
        return "float"
    return "string"


def check_same_type(before: Arms, after: Arms) -> None:
    """Refuse a change of arms that would change the type of a flag which visitors are being served."""
    if flag_type(before) != flag_type(after):
        raise InputError(
            f"that would turn a flag's values from {flag_type(before)} into {flag_type(after)}, and clients "
            "that ask for the one would get their fallback. Give such arms to a new episode"
        )
