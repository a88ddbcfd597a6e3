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


def _nan_as_none(value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        return None
    return value


def _kind_of(value: object) -> type:
    """Return a value's type, with `np.float64` counted as `float`."""
    if isinstance(value, float):
        return float
    return type(value)


def _of_one_kind(values: Sequence[Any]) -> list[Any]:
    known = [_nan_as_none(value) for value in values]
    kinds = {_kind_of(value) for value in known if value is not None}
    if kinds <= {int} or kinds == {bool}:
        return known
    convert = float if kinds <= {int, float} else text_of

    def converted(value: Any) -> Any:
        if value is None:
            return None
        return convert(value)

    return list(map(converted, known))


def html_table(rows: Sequence[Sequence[str]], remarks: Iterable[str] = ()) -> str:
    """Return a table whose first row is its header, with a paragraph for each remark."""
    lines = []
    for place, row in enumerate(rows):
        tag = "td" if place else "th"
        lines.append("<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>")
    paragraphs = "".join(f"<p>{html.escape(remark)}</p>" for remark in remarks)
    return f"<table>{''.join(lines)}</table>{paragraphs}"
