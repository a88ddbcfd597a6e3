"""Rows, columns and sheets that sum up the others, and would count everything twice."""

import re
from collections.abc import Collection, Sequence

_WORD = r"(?:grand |sub-? ?)?(?:totals?|totale|totaal)|sum|summe|gesamt(?:summe|ergebnis)?|zwischensumme"
# A whole cell. Ad platforms write "Total: search", and a spreadsheet's subtotals "North Total".
PLAIN_TOTAL = rf"(?:{_WORD})(?:\s*[:(].*|\s+[-–—]\s.*|\s+(?:for|of|all)\s.*)?"
SUBTOTAL = r"\s(?:sub)?total"
TOTAL_LABEL = rf"\s*(?:{PLAIN_TOTAL}|.*\S{SUBTOTAL})\s*"
SUMMARY_LABEL = r"summary|overview|overall|all|mean|average|avg|median|sd|std(?:ev)?|sem"  # of a column or a sheet
MAY_HAVE_TOTAL = r"(?i)tota|sum|gesamt"  # a quick first test
_LIKELY = re.compile(MAY_HAVE_TOTAL)
_LABEL = re.compile(TOTAL_LABEL, re.IGNORECASE)


def total_label(cells: Sequence[object], but: Collection[int] = ()) -> str | None:
    """The first of a row's cells that calls it a total, other than those at the places `but`."""
    texts = [cell if isinstance(cell, str) else "" for cell in cells]
    if not _LIKELY.search(" ".join(texts)):
        return None
    return next((text for place, text in enumerate(texts) if place not in but and _LABEL.fullmatch(text)), None)


def always_labelled(rows: Sequence[Sequence[object]]) -> set[int]:
    """The columns in which every one of several rows has such a label, which is then only a value."""
    if len(rows) < 2:
        return set()
    width = min(map(len, rows))
    return {place for place in range(width) if all(total_label([row[place]]) for row in rows)}
