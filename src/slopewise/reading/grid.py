"""One table among a sheet's rows of cells: its header, and the rows that belong to it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import dropwhile, islice, takewhile, zip_longest

import polars as pl

from slopewise.model.errors import InputError
from slopewise.reading.gaps import LIKE_MISSING
from slopewise.reading.header import TITLE_ROWS, Layout, header_key
from slopewise.reading.summaries import always_labelled, total_label
from slopewise.reading.table import LABEL, ROW

_NUMBER = re.compile(r"\W*\d[\d.,\s]*\W*")


class Grid:
    """A table among rows of cells.

    Its header is the first of the `top` rows with the most wanted names or, if none has any, the first of the widest.
    """

    def __init__(self, label: str, top: Sequence[Sequence[str]], layout: Layout) -> None:
        self.label = label
        self._layout = layout
        self.skipped = 0
        self.header: Sequence[str] = [str(place) for place in range(1, max(map(len, top)) + 1)]
        if layout.header:
            scores = [_header_score(row, layout) for row in top]
            self.skipped = scores.index(max(scores)) + 1
            self.header = top[self.skipped - 1]
        self.places = layout.locate(label, self.header)
        first = list(takewhile(_filled, dropwhile(lambda row: not _filled(row), top[self.skipped :])))
        self._labelled = always_labelled(first)
        self._has_numbers = bool(first) and not _is_wordy(first[0])
        self._values = {pair for row in first for pair in enumerate(row) if pair[1].strip()}
        self.left_out = Counter[str]()
        self._above = self._other_tables(top[: max(self.skipped - 1, 0)])
        self.restart()

    def restart(self) -> None:
        self.is_outside = False  # within another table
        self._after_gap = False  # just under a blank row
        self.left_out["another table"] = self._above

    def framed(self, rows: Sequence[Sequence[str]], first_row: int) -> pl.DataFrame:
        """Return the rows as a batch. Only blank rows, repeats of the header and other tables are passed over."""
        kept, numbers = self._data_rows(rows, first_row)
        columns = [pl.Series(name, [row[place] for row in kept], pl.String) for name, place in self.places.items()]
        labels = pl.Series(LABEL, [total_label(row, self._labelled) for row in kept], pl.String)
        return pl.DataFrame([*columns, labels, pl.Series(ROW, numbers, pl.Int64)])

    def _data_rows(self, rows: Sequence[Sequence[str]], first_row: int) -> tuple[list[Sequence[str]], list[int]]:
        """Return the rows that are this table's data, each as wide as the header, and their row numbers."""
        width = len(self.header)
        first_wanted = min(self.places.values())
        named_width = max((place + 1 for place, name in enumerate(self.header) if name.strip()), default=0)
        # A stray separator may push nothing but an empty last cell out of the row. So if the last cell is ever empty,
        # a row that is too long must have nothing in that column either.
        filled_width = width
        if any(len(row) == width and not row[-1] for row in rows):
            filled_width = width - 1
        kept = []
        numbers = []
        for number, row in enumerate(rows, first_row):
            # Most rows show by their width and one cell that they are neither blank nor a repeat of the header.
            usual = len(row) == width and row[first_wanted] != self.header[first_wanted] and row[first_wanted].strip()
            if not usual or self._after_gap or self.is_outside:
                if not self._is_data(row, number, islice(rows, number - first_row, None)):
                    continue
                if len(row) != width:
                    self._check_width(row, number, named_width=named_width, filled_width=filled_width)
                    row = [*row, *[""] * width][:width]
            kept.append(row)
            numbers.append(number)
        return kept, numbers

    def _check_width(self, row: Sequence[str], number: int, *, named_width: int, filled_width: int) -> None:
        """Refuse a row that is so long or so short that its cells may be under the wrong headings.

        Args:
            row: its cells.
            number: its row number, for the message.
            named_width: the number of columns up to the last that has a heading.
            filled_width: the number of columns beyond which a row that is too long must be empty.
        """
        width = len(self.header)
        if len(row) > width and "".join(row[filled_width:]).strip():
            raise InputError(
                f"{self.label}, row {number}: {len(row)} cells under a header of {width}. "
                "Put quotes around any cell that holds the separator"
            )
        if len(row) < named_width and _filled(row) > 1:
            raise InputError(
                f"{self.label}, row {number}: only {len(row)} cells under a header of {named_width}, so there is no "
                "telling which is missing. Give it an empty cell for each value that it lacks"
            )

    def _is_data(self, row: Sequence[str], number: int, onward: Iterator[Sequence[str]]) -> bool:
        """Return whether a row is this table's data, and keep track of where other tables begin and end.

        Another table begins with a header of its own, under a blank row and any titles. It ends where this table's
        header comes again.
        """
        if not _filled(row):
            self._after_gap = True
            return False
        after_gap = self._after_gap
        self._after_gap = False
        if self._is_header(row):
            self.is_outside = False
            return False
        if after_gap and self._layout.header:
            head = next((later for later in islice(onward, TITLE_ROWS) if _filled(later) > 1), None)
            if head is not None and (self._is_header(head) or self._is_other_header(head, number)):
                self.is_outside = True
            elif self.is_outside and len(row) == len(self.header):
                raise InputError(
                    f"{self.label}, row {number}: under a second table, there is no telling whose row this is"
                )
        if self.is_outside:
            self.left_out["another table"] += 1
        return not self.is_outside

    def _is_header(self, row: Sequence[str]) -> bool:
        pairs = zip_longest(row, self.header, fillvalue="")
        return self._layout.header and all(header_key(ours) == header_key(theirs) for ours, theirs in pairs)

    def _is_other_header(self, row: Sequence[str], number: int) -> bool:
        if not _is_wordy(row) or not (self._has_numbers or len(row) != len(self.header)) or total_label(row):
            return False
        if len(row) == len(self.header) and self._values & set(enumerate(row)):
            return False
        if self._layout.matches(row) == len(self._layout.wanted):
            raise InputError(
                f"{self.label}, row {number}: a second table has these columns too; give each a file of its own"
            )
        return not any(re.fullmatch(LIKE_MISSING, cell.strip()) for cell in row if cell.strip())

    def _other_tables(self, above: Sequence[Sequence[str]]) -> int:
        """Count the rows above the header that are another table's. Any other that looks like data is refused."""
        headed = False
        count = 0
        for number, row in enumerate(above, 1):
            headed = bool(_filled(row)) and (headed or (_filled(row) > 1 and _is_wordy(row)))
            cells = []
            if len(row) == len(self.header):
                cells = [row[place].strip() for place in self.places.values()]
            apart = headed and not all(map(_filled, above[number:]))
            if not apart and all(cells) and any(map(_NUMBER.fullmatch, cells)):
                raise InputError(
                    f"{self.label}, row {number}: this looks like data, but the header is in row {self.skipped}. "
                    "Move the header above it or, if it is a title, remove it"
                )
            if apart:
                count += 1
        return count


def _header_score(row: Sequence[str], layout: Layout) -> tuple[int, int]:
    """Return how like a header a row is: its number of wanted names, and then of filled cells."""
    named = layout.matches(row)
    filled = sum(map(bool, row))
    if named:  # two cells set it apart from a title, and more should not put a later row first
        return named, min(filled, 2)
    return named, filled


def _filled(row: Sequence[str]) -> int:
    """Return the number of cells that are not blank. A row that is a comment counts as one."""
    cells = [cell for cell in row if cell.strip()]
    if cells and cells[0].startswith("# "):
        return 1
    return len(cells)


def _is_wordy(row: Sequence[str]) -> bool:
    """Return whether no cell of the row is a number."""
    return not any(map(_NUMBER.fullmatch, row))
