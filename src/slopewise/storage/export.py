"""Writing CSV that a spreadsheet opens safely and `read_history` reads back."""

import csv
import io
from collections.abc import Iterable, Sequence

from slopewise.model.history import History
from slopewise.storage.encoding import text_of
from slopewise.storage.files import replacing
from slopewise.storage.labels import marked


def write_csv(path: object, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as file:
        # The byte-order mark is what makes Excel read UTF-8.
        text = io.TextIOWrapper(file, "utf-8-sig", newline="")
        writer = csv.writer(text)
        writer.writerow(header)
        writer.writerows([marked(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
        text.detach()


def export_history(history: History, path: object) -> None:
    """One row per episode and arm, untried ones too, so that every arm and episode comes back."""
    arms = history.arms
    coords = [[]] * len(arms) if arms.coords is None else arms.coords.tolist()
    extra = [] if history.squares is None else [history.squares]
    header = ["episode", "arm", *(f"x{axis + 1}" for axis in range(len(coords[0]))), "payoff", "trials", "reward"]

    def cell(name: object) -> object:
        return name if type(name) in (int, float) else text_of(name)

    rows = (
        [
            cell(episode),
            cell(arm),
            *coords[i],
            arms.payoff[i],
            *(t[m, i] for t in (history.trials, history.totals, *extra)),
        ]
        for m, episode in enumerate(history.episodes)
        for i, arm in enumerate(arms.names)
    )
    write_csv(path, header + ["squares"] * len(extra), rows)
