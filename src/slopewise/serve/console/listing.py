"""The part of the programme's list that a page's address asks for."""

import math
from collections.abc import Mapping
from urllib.parse import urlencode

from slopewise.report.programme import COLUMNS, STATUSES, Programme, normalised

PAGE_ROWS = 50
EVERY_PAGE = "all"


def page_number(text: str) -> int:
    if text.isdecimal() and len(text) < 10:
        return max(int(text), 1)
    return 1


class Listing:
    def __init__(self, programme: Programme, query: Mapping[str, str]) -> None:
        self.find = query.get("find", "")[:200]
        sort = query.get("sort", "")
        words = normalised(query.get("find", "")).split()
        column = sort.removeprefix("-")
        self.column = column if column in COLUMNS else "status"
        self.descending = sort.startswith("-")
        status = query.get("status", "")
        self.status = status if status in STATUSES else ""
        found = programme.sorted(self.column, self.descending)
        if words or self.status:
            found = [
                line
                for line in found
                if self.status in ("", line.status) and all(word in line.normalised_name for word in words)
            ]
        if query.get("page") == EVERY_PAGE:
            size = len(found) + 1
        else:
            size = PAGE_ROWS
        self.count = len(found)
        self.pages = max(math.ceil(len(found) / size), 1)
        self.page = min(page_number(query.get("page", "")), self.pages)
        start = (self.page - 1) * size
        self.first = start + 1
        self.lines = found[start : start + size]
        self.sort = f"-{self.column}" if self.descending else self.column

    def address(self, **changed: object) -> str:
        """Return the address of this list with something changed, at its first page unless that is what changes."""
        query = {"find": self.find, "status": self.status, "sort": self.sort} | changed
        return f"./?{urlencode({name: value for name, value in query.items() if value})}#every"
