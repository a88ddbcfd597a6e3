"""Finding the named columns, and the rows under them."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import TypeVar

from slopewise.model import checks
from slopewise.model.errors import InputError, unknown
from slopewise.reading.dates import unit_of

TITLE_ROWS = 100  # how far down a header is looked for at first
DEEPEST_HEADER = 20_000  # how far down it is then looked for, past other tables


T = TypeVar("T")


@lru_cache(maxsize=4096)
def header_key(name: object) -> str:
    """A header without its case, spacing and invisible marks."""
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


@dataclass(frozen=True)
class Layout:
    """What to look for in a source. Without a `header`, columns are named 1, 2, 3, …"""

    wanted: Sequence[str]
    optional: Sequence[str] = ()
    header: bool = True
    wide: bool = False
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    totals: str = "error"
    meant: Collection[str] = ()  # labels that are names, though they look like those of totals

    def __post_init__(self) -> None:
        for option in ("separator", "encoding", "sheet"):
            if not isinstance(value := getattr(self, option), str | None):
                raise InputError(f"`{option}` must be text, not {value!r}")
        checks.one_of(self.totals, "totals", ("error", "skip", "keep"))
        checks.one_of(self.wide, "wide", (True, False))
        checks.one_of(self.header, "header", (True, False))
        if self.wide and not self.header:
            raise InputError("a `wide` table needs a header, to name its arms")

    def matches(self, row: Iterable[str]) -> int:
        """Return how many of the wanted columns a row names."""
        present = set(map(header_key, row))
        return sum(bool({header_key(name), header_key(unit_of(name)[0])} & present) for name in self.wanted)

    def top_of(self, rows: Iterator[T], cells: Callable[[T], Iterable[str]]) -> list[T]:
        """The first rows, down to a little past one that has every wanted name, if there is one."""
        top = list(islice(rows, TITLE_ROWS))
        if self.header and not any(self.matches(cells(row)) == len(self.wanted) for row in top):
            for row in islice(rows, DEEPEST_HEADER - TITLE_ROWS):
                top.append(row)
                if self.matches(cells(row)) == len(self.wanted):
                    return top + list(islice(rows, TITLE_ROWS))
        return top

    def locate(self, label: str, header: Sequence[str]) -> dict[str, int]:
        """The position of each wanted column, of each optional one that is there and, if wide, of all the rest."""
        places = dict[str, int]()
        keys = list(map(header_key, header))
        for name in (*self.wanted, *self.optional):
            heading = name
            if header_key(name) not in keys:
                heading = unit_of(name)[0]
            found = [place for place, key in enumerate(keys) if key == header_key(heading)]
            found = [place for place in found if header[place].strip() == heading] or found
            if len(found) > 1:
                raise InputError(f"{label}: columns {found[0] + 1} and {found[1] + 1} are both named {heading!r}")
            if not found and name in self.wanted:
                raise InputError(f"{label}: {unknown('column', heading, [cell[:40] for cell in header if cell])}")
            if found:
                places[name] = found[0]
        rest = {f"\0{place}": place for place in range(len(header)) if self.wide and place not in places.values()}
        if self.wide and not rest:
            raise InputError(f"{label} has no columns left to be the arms of a `wide` table")
        return places | rest
