"""What a form sent."""

import hashlib
import math
from dataclasses import dataclass

from slopewise.model.errors import InputError
from slopewise.model.wording import typed
from slopewise.serve.bodies import LONGEST_NAME


@dataclass(frozen=True)
class Form:
    fields: tuple[tuple[str, str], ...] = ()

    def __getitem__(self, name: str) -> str:
        """Return a field's first value, which is empty if it was not sent."""
        return next(iter(self.every(name)), "")

    def every(self, name: str) -> list[str]:
        return [value.strip() for key, value in self.fields if key == name]

    def digest(self) -> str:
        """Return a hash of the form's settings, to tell whether they are still those that were `checked`."""
        settings = sorted(
            (key, value.strip()) for key, value in self.fields if key not in ("do", "checked", "reviewed", "code")
        )
        return hashlib.sha256(ascii([pair for pair in settings if pair[1]]).encode()).hexdigest()

    def checked_name(self) -> str:
        """Return the name that the form gives a test, or raise `InputError` if it is empty or too long."""
        name = self["name"]
        if not 0 < len(name) <= LONGEST_NAME:
            raise InputError(f"the test needs a name, of {LONGEST_NAME:,} characters at most")
        return name

    def number(self, name: str, label: str, low: float = -math.inf, high: float = math.inf) -> float | None:
        return number_in(self[name], label, low, high)

    def share(self, name: str, label: str) -> float | None:
        """Return a field that is typed in percent as a share from 0 to 1, or None if it is empty."""
        value = self.number(name, label, 0, 100)
        if value is None:
            return None
        return value / 100


def number_in(text: str, label: str, low: float = -math.inf, high: float = math.inf) -> float | None:
    """Return a field's number, written as a browser sends it whatever its user's language, or None if it is empty."""
    if not text:
        return None
    value = typed(text[:100])
    if isinstance(value, str) or not low <= value <= high or not math.isfinite(value):
        within = ""
        if low > -math.inf:
            within += f" from {low:g}"
        if high < math.inf:
            within += f" to {high:,.15g}"
        raise InputError(f"{label} must be a number{within}, not {text[:40]!r}")
    return value
