"""CSV that a spreadsheet opens safely."""

import csv
import io
from collections.abc import Iterable, Sequence

from slopewise.formats.files import replacing
from slopewise.model.names import text_of
from slopewise.reading.labels import marked


def cell_of(name: object) -> object:
    return name if type(name) in (int, float) else text_of(name)


def write_csv(path: object, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as file:
        # The byte-order mark is what makes Excel read UTF-8.
        text = io.TextIOWrapper(file, "utf-8-sig", newline="")
        writer = csv.writer(text)
        writer.writerow(header)
        writer.writerows([marked(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
        text.detach()
