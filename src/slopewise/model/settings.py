"""A point of a space of several axes, as a tuple whose members have the axes' names."""

from collections import namedtuple
from functools import cache
from typing import Any


class Setting(tuple[Any, ...]):
    """A point on several axes, which equals the plain tuple of its values.

    Each value is also an attribute with its axis's name, such as `setting.gamma`.
    """

    __slots__ = ()
    _axes: tuple[str, ...] = ()

    def _asdict(self) -> dict[str, Any]:
        """Return the values by axis name, including names that cannot be attributes."""
        return dict(zip(self._axes, self, strict=True))

    def __repr__(self) -> str:
        return f"Setting({', '.join(f'{name}={value!r}' for name, value in self._asdict().items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        return setting_of, (self._axes, tuple(self))


@cache
def _setting_class(axes: tuple[str, ...]) -> Any:
    """Return the subclass of Setting that has an attribute for each axis whose name allows one."""
    fields = namedtuple("Setting", axes, rename=True)  # type: ignore[misc]
    return type("Setting", (Setting, fields), {"__slots__": (), "_axes": axes})


def setting_of(axes: tuple[str, ...], values: tuple[Any, ...]) -> Setting:
    setting: Setting = tuple.__new__(_setting_class(axes), values)
    return setting
