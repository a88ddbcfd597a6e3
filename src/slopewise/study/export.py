"""A study as CSV that a spreadsheet opens safely, and that reads back whole."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from slopewise.compiled.types import Bools
from slopewise.episode.past import rows_of
from slopewise.formats.encoding import decode_name, dumps, encode_arms, encode_name
from slopewise.formats.sheets import cell_of, write_csv
from slopewise.formats.snapshot import parsing
from slopewise.model.arms import Arms, paid, revised
from slopewise.model.errors import InputError
from slopewise.model.features import columns_of
from slopewise.model.history import History, counts_of, from_counts, recast
from slopewise.model.names import AnyName, key_of, text_of
from slopewise.model.periods import periods_from
from slopewise.model.pooling import pooled, squares_of
from slopewise.reading.header import Layout
from slopewise.reading.logs import read_history
from slopewise.reading.means import AXES
from slopewise.reading.sources import open_table
from slopewise.study.database.rows import EpisodeRow, decode_traits, encode_traits

VERSION = 2
NOTES = "slopewise"


class Export(NamedTuple):
    history: History
    retired: Sequence[AnyName] = ()
    closed: Sequence[AnyName] = ()
    options: dict[AnyName, dict[str, Any]] = {}  # noqa: RUF012  for `Study.describe`, and never changed


def write_export(arms: Arms, active: Bools, episodes: list[EpisodeRow], path: object) -> None:
    """One row per episode, period and arm. The last column holds what else the study needs to come back."""
    if not episodes:
        raise InputError("the study has no episodes to export")
    coords = [[]] * len(arms) if arms.coords is None else arms.coords.tolist()
    dated, measures = any(row.state.log.count for row in episodes), 2 + (arms.family != "bernoulli")
    header = ["episode", *["period"] * dated, "arm", *AXES[1 : len(coords[0]) + 1], "payoff"]
    options = {name: value for name, value in encode_arms(arms).items() if name not in ("coords", "payoff", "names")}
    of_arms = [
        {"arm": encode_name(name), "retired": not on, "payoff": payoff}
        for name, on, payoff in zip(arms.names, active.tolist(), arms.payoff.tolist(), strict=True)
    ]
    of_arms[0] |= {"version": VERSION, "options": options}

    def lines() -> Iterator[list[object]]:
        for row in episodes:
            payoffs, own = paid(arms, row.traits.payoff).payoff, {"episode": encode_name(row.name)}
            own |= {"closed": row.closed, "imported": row.dormant, "traits": encode_traits(row.traits)}
            for period, counts in rows_of(row.past):
                figures = np.array([*counts[:2], squares_of(counts)])[:measures].T.tolist()
                for arm, (trials, *sums) in enumerate(figures):
                    notes, own = own | (of_arms.pop(0) if of_arms else {}), {}
                    names = [cell_of(row.name), *[cell_of(period)] * dated, cell_of(arms.names[arm])]
                    yield [*names, *coords[arm], payoffs[arm], int(trials), *sums, dumps(notes) if notes else ""]

    write_csv(path, [*header, *["trials", "reward", "squares"][:measures], NOTES], lines())


def read_export(path: object, **options: Any) -> Export:
    """A file with the columns that `write_export` writes; any but episode, arm and reward may be missing.

    `options` are `read_history`'s, and outrank the file's own.
    """
    layout = {name: options[name] for name in ("separator", "encoding", "sheet") if name in options}
    optional = ["period", "trials", "payoff", "squares", NOTES, *AXES]
    table = open_table(path, Layout(["episode", "arm", "reward"], optional, **layout))
    present = table.parts[0].places
    texts = [text for batch in (table.batches() if NOTES in present else ()) for text in batch[NOTES] if text]
    with parsing(path, "export"):
        notes = list(map(json.loads, texts))
        first: dict[str, Any] = next((note for note in notes if "version" in note), {"version": 0, "options": {}})
        newer, dated = first["version"] > VERSION, first["version"] > 1 and "period" in present
        if "groups" in first["options"]:
            first["options"]["groups"] = list(map(decode_name, first["options"]["groups"]))
        arms = {decode_name(note["arm"]): note for note in notes if "arm" in note}
        episodes = {decode_name(note["episode"]): note for note in notes if "episode" in note}
    if newer:
        raise InputError(f"{path} has format {first['version']}, from a newer slopewise; upgrade to read it")
    found: dict[str, Any] = {name: name for name in ("trials", "payoff", "squares") if name in present}
    found |= {"coords": [axis for axis in AXES if axis in present] or None, "labels": bool(arms)}
    found |= ({"family": "gaussian"} if "squares" in present else {}) | ({"missing_values": []} if notes else {})
    found |= {"episode": ["episode", "period"] if dated else "episode", "arm": "arm", "reward": "reward"}
    read = read_history(path, **found | first["options"] | options | ({"period": None} if dated else {}))
    with parsing(path, "export"):
        return _restored(read, dated, arms, episodes)


def _restored(read: History, dated: bool, arms: dict[AnyName, Any], episodes: dict[AnyName, Any]) -> Export:
    """Names come back in the types that they had, and episodes with what they had of their own."""
    typed_arms = {text: name for name in arms for text in (str(name), text_of(name))}
    typed = {key_of(name): name for name in episodes}
    names = [typed_arms.get(name, name) for name in read.arms.names]
    payoff = [arms.get(name, {}).get("payoff", own) for name, own in zip(names, read.arms.payoff, strict=True)]
    found = revised(read.arms, names=names, payoff=payoff)
    rows = [typed.get(key_of(name), name) for name in (pair[0] if dated else pair for pair in read.episodes)]
    if dated:
        periods = periods_from(rows, [period for _, period in read.episodes], counts_of(read))
        history = from_counts(found, pooled(np.array(periods[2:]), periods.episodes), dict.fromkeys(rows), periods)
    else:
        history = recast(read, found, episodes=rows)
    notes, stored, options = [episodes.get(name, {}) for name in history.episodes], list(arms), {}
    traits = [decode_traits(note.get("traits", {}), len(stored)) for note in notes]
    for name, note, own in zip(history.episodes, notes, traits, strict=True):
        allowed = None if own.allowed is None else [stored[arm] for arm in own.allowed]
        control = None if own.control is None else stored[own.control]
        options[name] = {"allowed": allowed, "control": control, "open": bool(note) and not note.get("imported")}
    if any("traits" in note for note in notes):
        columns, gaps = [stored.index(name) for name in names], np.full(len(stored), np.nan)
        history.features = columns_of([own.features for own in traits])
        payoffs = np.array([gaps if own.payoff is None else own.payoff for own in traits])[:, columns]
        history.payoffs = None if np.isnan(payoffs).all() else payoffs
    retired = [name for name in names if arms.get(name, {}).get("retired")]
    return Export(history, retired, [name for name in options if episodes.get(name, {}).get("closed")], options)
