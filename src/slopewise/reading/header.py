"""Finding the named columns, and the rows under them."""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from slopewise.model import checks
from slopewise.model.errors import InputError, unknown
from slopewise.reading.dates import unit_of
from slopewise.reading.table import ROW

TITLE_ROWS = 100  # how far down a header is looked for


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

    def __post_init__(self) -> None:
        for option in ("separator", "encoding", "sheet"):
            if not isinstance(value := getattr(self, option), str | None):
                raise InputError(f"`{option}` must be text, not {value!r}")
        if checks.one_of(self.wide, "wide", (True, False)) > checks.one_of(self.header, "header", (True, False)):
            raise InputError("a `wide` table needs a header, to name its arms")

    def matches(self, row: Iterable[str]) -> int:
        present = set(map(header_key, row))
        return sum(bool({header_key(name), header_key(unit_of(name)[0])} & present) for name in self.wanted)

    def locate(self, label: str, header: Sequence[str]) -> dict[str, int]:
        """The position of each wanted column, of each optional one that is there and, if wide, of all the rest."""
        places, keys = dict[str, int](), list(map(header_key, header))
        for name in (*self.wanted, *self.optional):
            heading = name if header_key(name) in keys else unit_of(name)[0]
            found = [place for place, key in enumerate(keys) if key == header_key(heading)]
            found = [place for place in found if header[place].strip() == heading] or found
            if len(found) > 1:
                raise InputError(f"{label}: columns {found[0] + 1} and {found[1] + 1} are both named {heading!r}")
            if not found and name in self.wanted:
                raise InputError(f"{label}: {unknown('column', heading, [cell[:40] for cell in header if cell])}")
            places |= dict.fromkeys([name] * len(found), *found[:1])
        rest = {f"\0{place}": place for place in range(len(header)) if self.wide and place not in places.values()}
        if self.wide and not rest:
            raise InputError(f"{label} has no columns left to be the arms of a `wide` table")
        return places | rest


class Grid:
    """A header among the `top` rows: the first with the most wanted names or, with none, the first of the widest."""

    def __init__(self, label: str, top: Sequence[Sequence[str]], layout: Layout) -> None:
        self.label, self._headed, self._warned, self.skipped = label, layout.header, False, 0
        self.header: Sequence[str] = [str(place) for place in range(1, max(map(len, top)) + 1)]
        if layout.header:
            scores = [(layout.matches(row), sum(map(bool, row))) for row in top]
            scores = [(named, min(filled, 2) if named else filled) for named, filled in scores]
            self.skipped = scores.index(max(scores)) + 1
            self.header = top[self.skipped - 1]
        self.places = layout.locate(label, self.header)
        for number, row in enumerate(top[: max(self.skipped - 1, 0)], 1):
            cells = [row[place].strip() for place in self.places.values()] if len(row) == len(self.header) else []
            if all(cells) and any(re.fullmatch(r"\W*\d[\d.,\s]*\W*", cell) for cell in cells):
                self._warn(number, f"this looks like data, but rows above the header (row {self.skipped}) are not read")

    def framed(self, rows: Sequence[Sequence[str]], first_row: int) -> pl.DataFrame:
        """Blank rows and repeats of the header are the only ones passed over."""
        width, probe, kept, numbers = len(self.header), min(self.places.values()), [], []
        named = max((place + 1 for place, name in enumerate(self.header) if name.strip()), default=0)
        # A stray separator may push nothing but an empty last cell out of the row.
        inside = width - any(len(row) == width and not row[-1] for row in rows)
        for number, row in enumerate(rows, first_row):
            if len(row) != width or row[probe] == self.header[probe] or not row[probe].strip():
                if len(row) > width and "".join(row[inside:]).strip():
                    raise InputError(
                        f"{self.label}, row {number}: {len(row)} cells under a header of {width}. "
                        "Put quotes around any cell that holds the separator"
                    )
                if len(row) < named and any(row):
                    self._warn(number, f"only {len(row)} cells under a header of {named}")
                row = [*row, *[""] * width][:width]
                repeat = self._headed and all(
                    header_key(a) == header_key(b) for a, b in zip(row, self.header, strict=True)
                )
                if not "".join(row).strip() or repeat:
                    continue
            kept.append(row)
            numbers.append(number)
        columns = [pl.Series(name, [row[place] for row in kept], pl.String) for name, place in self.places.items()]
        return pl.DataFrame([*columns, pl.Series(ROW, numbers, pl.Int64)])

    def _warn(self, row: int, problem: str) -> None:
        if not self._warned:
            warnings.warn(f"{self.label}, row {row}: {problem}", stacklevel=2)
        self._warned = True
