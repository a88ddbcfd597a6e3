"""A study as CSV that a spreadsheet opens safely, and that reads back whole."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from slopewise.model.arms import revised
from slopewise.model.errors import InputError
from slopewise.model.history import History, counts_of, from_counts
from slopewise.model.names import key_of, text_of
from slopewise.model.types import Bools
from slopewise.reading.labels import marked
from slopewise.reading.logs import read_history
from slopewise.reading.means import AXES
from slopewise.reading.sources import open_table
from slopewise.storage.encoding import decode_name, dumps, encode_name
from slopewise.storage.files import replacing
from slopewise.storage.snapshot import parsing

VERSION = 1
NOTES = "slopewise"


def write_csv(path: object, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as file:
        # The byte-order mark is what makes Excel read UTF-8.
        text = io.TextIOWrapper(file, "utf-8-sig", newline="")
        writer = csv.writer(text)
        writer.writerow(header)
        writer.writerows([marked(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
        text.detach()


class Export(NamedTuple):
    history: History
    retired: Bools  # by arm
    closed: Bools  # by episode


def write_export(export: Export, path: object) -> None:
    """One row per episode and arm, untried ones too. The last column holds what else the study needs to come back."""
    history, arms = export.history, export.history.arms
    coords = [[]] * len(arms) if arms.coords is None else arms.coords.tolist()
    tables = [history.trials, history.totals, *([] if history.squares is None else [history.squares])]
    header = [
        "episode",
        "arm",
        *AXES[1 : len(coords[0]) + 1],
        "payoff",
        *["trials", "reward", "squares"][: len(tables)],
        NOTES,
    ]
    options = {name: value for name, value in arms.arguments().items() if name not in ("coords", "payoff", "names")}

    def cell(name: object) -> object:
        return name if type(name) in (int, float) else text_of(name)

    def rows() -> Iterator[list[object]]:
        for m, episode in enumerate(history.episodes):
            for i, arm in enumerate(arms.names):
                notes = {"version": VERSION, "options": options} if m == i == 0 else {}
                notes |= {"arm": encode_name(arm), "retired": bool(export.retired[i])} if m == 0 else {}
                notes |= {"episode": encode_name(episode), "closed": bool(export.closed[m])} if i == 0 else {}
                counts = [table[m, i] for table in tables]
                yield [cell(episode), cell(arm), *coords[i], arms.payoff[i], *counts, dumps(notes) if notes else ""]

    if not len(history):
        raise InputError("the study has no episodes to export")
    write_csv(path, header, rows())


def read_export(path: object, **options: Any) -> Export:
    """A file with the columns that `write_export` writes; any but episode, arm and reward may be missing.

    `options` are `read_history`'s, and outrank the file's own.
    """
    layout = {name: options[name] for name in ("separator", "encoding", "sheet") if name in options}
    table = open_table(path, ["episode", "arm", "reward"], ["trials", "payoff", "squares", NOTES, *AXES], **layout)
    present, notes = [], []
    with parsing(path, "export"):
        for batch in table.batches:
            present = batch.columns
            notes += [json.loads(text) for text in (batch[NOTES] if NOTES in present else ()) if text]
        first: dict[str, Any] = next((note for note in notes if "version" in note), {"version": VERSION, "options": {}})
        newer = first["version"] > VERSION
        arms = {decode_name(note["arm"]): note["retired"] for note in notes if "arm" in note}
        episodes = {decode_name(note["episode"]): note["closed"] for note in notes if "episode" in note}
    if newer:
        raise InputError(f"{path} has format {first['version']}, from a newer slopewise; upgrade to read it")
    found: dict[str, Any] = {name: name for name in ("trials", "payoff", "squares") if name in present}
    found |= {"coords": [axis for axis in AXES if axis in present] or None, "labels": bool(arms)}
    found |= {"family": "gaussian"} if "squares" in present else {}
    read = read_history(path, episode="episode", arm="arm", reward="reward", **found | first["options"] | options)
    # Names come back in the types that they had.
    typed_arms = {text: name for name in arms for text in (str(name), text_of(name))}
    typed_episodes = {key_of(name): name for name in episodes}
    names = [typed_arms.get(name, name) for name in read.arms.names]
    rows = [typed_episodes.get(key_of(name), name) for name in read.episodes]
    return Export(
        from_counts(revised(read.arms, names=names), counts_of(read), rows),
        np.array([arms.get(name, False) for name in names]),
        np.array([episodes.get(name, False) for name in rows]),
    )
