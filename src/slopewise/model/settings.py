"""A point of a space of several axes, as a tuple whose members have the axes' names."""

from collections import namedtuple
from functools import cache
from typing import Any


class Setting(tuple[Any, ...]):
    """It equals the plain tuple of its values. `setting.gamma` gives one of them, and `_asdict()` all by name."""

    __slots__ = ()
    _axes: tuple[str, ...] = ()

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._axes, self, strict=True))

    def __repr__(self) -> str:
        return f"Setting({', '.join(f'{name}={value!r}' for name, value in self._asdict().items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        return setting_of, (self._axes, tuple(self))


@cache
def _setting_class(axes: tuple[str, ...]) -> Any:
    """An axis whose name cannot be an attribute's is still in `_asdict()`."""
    fields = namedtuple("Setting", axes, rename=True)  # type: ignore[misc]
    return type("Setting", (Setting, fields), {"__slots__": (), "_axes": axes})


def setting_of(axes: tuple[str, ...], values: tuple[Any, ...]) -> Setting:
    setting: Setting = tuple.__new__(_setting_class(axes), values)
    return setting
