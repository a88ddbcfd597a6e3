"""Results as a Polars frame, and as a table in a notebook. Polars is loaded only when a frame is asked for."""

import html
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from slopewise.model.names import text_of

if TYPE_CHECKING:
    import polars as pl


def frame_of(columns: Mapping[str, Sequence[Any]]) -> "pl.DataFrame":
    """Return the columns as a frame. What is not known is null, and a column of mixed kinds is text."""
    import polars as pl

    return pl.DataFrame([pl.Series(name, _of_one_kind(values), strict=False) for name, values in columns.items()])


def _of_one_kind(values: Sequence[Any]) -> list[Any]:
    known = [None if isinstance(value, float) and math.isnan(value) else value for value in values]
    kinds = {float if isinstance(value, float) else type(value) for value in known if value is not None}
    if kinds <= {int} or kinds == {bool}:
        return known
    convert = float if kinds <= {int, float} else text_of
    return [None if value is None else convert(value) for value in known]


def html_table(rows: Sequence[Sequence[str]], remarks: Iterable[str] = ()) -> str:
    """Return a table whose first row is its header, with a paragraph for each remark."""
    lines = []
    for place, row in enumerate(rows):
        tag = "td" if place else "th"
        lines.append("<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>")
    paragraphs = "".join(f"<p>{html.escape(remark)}</p>" for remark in remarks)
    return f"<table>{''.join(lines)}</table>{paragraphs}"
