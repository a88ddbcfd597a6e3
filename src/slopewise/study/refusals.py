"""Refusing some episodes of many, so that a caller may go on with the others."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from slopewise.model.errors import InputError, StorageError
from slopewise.model.names import AnyName

T = TypeVar("T")
OnRefusal = Callable[[AnyName, str], object] | None


class Refused(InputError):
    """The refusal of some episodes, with each one's reason. The message gives the first."""

    def __init__(self, reasons: dict[AnyName, str]) -> None:
        name, reason = next(iter(reasons.items()))
        super().__init__(f"episode {name!r}: {reason}")
        self.reasons = reasons

    def __reduce__(self) -> tuple[type, tuple[dict[AnyName, str]]]:
        return Refused, (self.reasons,)

    def report_to(self, on_refusal: OnRefusal) -> None:
        """Call `on_refusal` with each episode and its reason, or raise this error if it is None."""
        if on_refusal is None:
            raise self from None
        for name, reason in self.reasons.items():
            on_refusal(name, reason)


def check_each(episodes: Iterable[tuple[AnyName, T]], check: Callable[[T], object]) -> None:
    """Call `check` for each, and then raise Refused for all that it refused."""
    reasons = {}
    for name, episode in episodes:
        try:
            check(episode)
        except StorageError:
            raise
        except InputError as error:
            reasons[name] = str(error)
    if reasons:
        raise Refused(reasons)
