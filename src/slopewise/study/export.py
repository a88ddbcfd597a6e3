"""A study as CSV that a spreadsheet opens safely, and that reads back whole."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from slopewise.episode.decision import Safeguards
from slopewise.episode.terms import EARN
from slopewise.formats.encoding import (
    decode_arms,
    decode_name,
    decode_payoff,
    decode_space,
    dumps,
    encode_arms,
    encode_name,
    encode_payoff,
    encode_space,
)
from slopewise.formats.progress import decode_beside, decode_limits, encode_beside, encode_limits
from slopewise.formats.sheets import cell_of, write_table
from slopewise.formats.snapshot import parsing
from slopewise.model.arms import Arms, Space, revised
from slopewise.model.errors import InputError
from slopewise.model.history import History, Past, Rows, history_of
from slopewise.model.names import AnyName, key_of
from slopewise.model.payoffs import paid
from slopewise.model.periods import START, PeriodLog, period_key
from slopewise.model.pooling import pooled, squares_of
from slopewise.reading.header import Layout
from slopewise.reading.logs import read_history
from slopewise.reading.means import AXES
from slopewise.reading.sources import open_table
from slopewise.study.arms import find_name, name_at
from slopewise.study.database.plans import payoff_in, plans_of, standing
from slopewise.study.database.rows import (
    RANGED,
    STATED,
    EpisodeRow,
    Traits,
    decode_own,
    encode_own,
)
from slopewise.study.database.transaction import Transaction
from slopewise.study.settings import traits_by_name

VERSION = 4
NOTES = "slopewise"


class Export(NamedTuple):
    history: History
    problem: Arms | Space | None = None  # what the study was created with, if the file says
    retired: Sequence[AnyName] = ()
    closed: Sequence[AnyName] = ()
    options: dict[AnyName, Any] = {}  # noqa: RUF012  for `Study.describe`, and never changed
    aim: str | None = None
    kept: dict[AnyName, AnyName] = {}  # noqa: RUF012  by episode
    arm_name: str | None = None

    @property
    def has_states(self) -> bool:
        """Whether a study wrote the file. Any other log has only its `history`."""
        return bool(self.options)


def write_export(transaction: Transaction, episodes: list[EpisodeRow], path: object) -> None:
    """Write one row per episode, period and arm. JSON notes in the last column hold the rest of the study."""
    if not episodes:
        raise InputError("the study has no episodes to export")
    space = transaction.space
    listed = transaction.listed
    plans = standing(plans_of(transaction, episodes))
    dated = any(row.state.log.count for row in episodes)
    measures = ["trials", "reward"]
    if space.family != "bernoulli":
        measures.append("squares")
    period_column = ["period"] if dated else []
    header = ["episode", *period_column, "arm", *AXES[1 : len(space.axes) + 1], "payoff"]
    first = {"version": VERSION, "space": encode_space(space), "list": listed and encode_arms(listed)}
    first |= {"retired": np.flatnonzero(~transaction.active).tolist(), "own_arms": transaction.settings.get("own_arms")}
    first["aim"] = transaction.settings.get("aim", EARN)
    if name := transaction.settings.get("arm_name"):
        first["arm_name"] = name

    def lines() -> Iterator[list[object]]:
        notes: dict[str, Any] = first
        for row in episodes:
            notes |= {"episode": encode_name(row.name), "closed": row.closed, "imported": row.dormant}
            notes |= {"traits": _encode_traits(row.traits), "arms": encode_own(row.arms, row.origin)}
            notes |= encode_beside(row.state.log)
            if row.state.safeguards != Safeguards():
                notes["guards"] = row.state.safeguards._asdict()
            for period in row.past.periods():
                payoffs = payoff_in(row, period, plans.get((row.id, period.key)))
                figures = np.array([*period.counts[:2], squares_of(period.counts)])[: len(measures)].T.tolist()
                for arm, (trials, *sums) in enumerate(figures):
                    period_cell = [cell_of(period.name)] if dated else []
                    names = [cell_of(row.name), *period_cell, cell_of(row.arms.names[arm])]
                    point = row.arms.values[arm] if space.axes else ()
                    notes_cell = dumps(notes) if notes else ""
                    yield [*names, *map(cell_of, point), payoffs[arm], int(trials), *sums, notes_cell]
                    notes = {}

    write_table(path, [*header, *measures, NOTES], lines())


def read_export(path: object, **options: Any) -> Export:
    """Return the study in a file with the columns of `write_export`. Only episode, arm and reward are needed.

    `options` are `read_history`'s, and outrank the file's own.
    """
    layout = {name: options[name] for name in ("separator", "encoding", "sheet") if name in options}
    optional = ["period", "trials", "payoff", "squares", NOTES, *AXES]
    table = open_table(path, Layout(["episode", "arm", "reward"], optional, totals="keep", **layout))
    present = table.parts[0].places
    texts = []
    if NOTES in present:
        texts = [text for batch in table.batches() for text in batch[NOTES] if text]
    with parsing(path, "export"):
        notes = list(map(json.loads, texts))
        first: dict[str, Any] = next((note for note in notes if "version" in note), {"version": 0})
        version = int(first["version"])
        stated = {**first.get("options", {})}
        if "groups" in stated:
            stated["groups"] = list(map(decode_name, stated["groups"]))
    if version > VERSION:
        raise InputError(f"{path} has format {version}, from a newer slopewise; upgrade to read it")
    found: dict[str, Any] = {name: name for name in ("trials", "payoff", "squares", "period") if name in present}
    found |= {
        "coords": [axis for axis in AXES if axis in present] or None,
        "labels": bool(version),
        "cumulative": None,
    }
    if version:
        found |= {"cumulative": False, "totals": "keep", "rate": False}
    if "squares" in present:
        found["family"] = "gaussian"
    if notes:
        found["missing_values"] = []
    found |= {"episode": "episode", "arm": "arm", "reward": "reward"} | stated
    if version > 2:  # the notes say where the arms lie
        found |= {"coords": None, "family": first["space"]["family"], "variance": first["space"]["variance"]}
        options = {name: value for name, value in options.items() if name not in ("scale", "bounds", "trend")}
    dated = bool(version) and "period" in present
    if dated:  # a period's name is kept as it is spelt if it is read as part of the episode's name
        found |= {"episode": ["episode", "period"], "period": None}
    read = read_history(path, **found | options)
    if not version:
        return Export(read)
    with parsing(path, "export"):
        return _restored(read, dated, first, notes)


def _restored(read: History, dated: bool, first: dict[str, Any], notes: list[dict[str, Any]]) -> Export:
    """Return the study that an export describes, with names in their original types and each episode's settings.

    Args:
        read: the file's counts. If it is `dated`, each (episode, period) pair was read as an episode of its own.
        dated: whether the file has a column of periods.
        first: the note about the whole study.
        notes: all the notes of the file's last column.
    """
    space, listed, retired = _study_arms(read, first, notes)
    episodes = {}
    for note in notes:
        if "episode" in note:
            name = decode_name(note["episode"])
            episodes[key_of(name)] = name, note

    kept: dict[AnyName, AnyName] = {}
    pasts: dict[AnyName, Past] = {}
    options: dict[AnyName, dict[str, Any]] = {}
    file_rows = {}
    for index, (title, period_read) in enumerate(zip(read.episodes, read.pasts, strict=True)):
        period: AnyName = START
        if dated:
            title, period = cast(Any, title)
        name, note = episodes.get(key_of(title), (title, {}))
        if name not in pasts:
            arms, origin = decode_own(note.get("arms", ""), space, listed)
            traits = _decode_traits(note.get("traits", {}), len(arms))
            pasts[name] = Past(arms, np.zeros((3, len(arms))), PeriodLog(), traits.features, traits.payoff)
            decode_beside(note, pasts[name].log, len(arms))
            kept[name] = name_at(arms, traits.kept)
            options[name] = _episode_options(
                note=note, traits=traits, arms=arms, origin=origin, space=space, version=first["version"]
            )
        columns = _add_period(pasts[name], period, period_read)
        if read.rows:
            rows_by_arm = np.zeros(len(pasts[name].arms), np.int64)
            rows_by_arm[columns] = read.rows.kept[index, START]
            file_rows[name, period_key(period)] = rows_by_arm

    history = _history_from(space, listed, pasts)
    if read.rows:
        positions = dict(zip(pasts, itertools.count()))
        kept_rows = {(positions[name], key): by_arm for (name, key), by_arm in file_rows.items()}
        history.rows = Rows(kept_rows, read.rows.left_out)
    if listed:
        listed.is_pooled = bool(first.get("own_arms")) or not _all_use(listed, pasts)
    return Export(
        history=history,
        problem=listed or space,
        retired=retired,
        closed=[name for name, note in episodes.values() if note.get("closed") and name in pasts],
        options=options,
        aim=first.get("aim"),
        kept=kept,
        arm_name=first.get("arm_name"),
    )


def _history_from(space: Space, listed: Arms | None, pasts: Mapping[AnyName, Past]) -> History:
    """Return the history of episodes whose periods have all been added. It has the list only if they all use it."""
    shared_list = None
    if listed and _all_use(listed, pasts):
        shared_list = listed
    return history_of(space, list(pasts), list(map(_with_totals, pasts.values())), shared_list)


def _all_use(listed: Arms, pasts: Mapping[AnyName, Past]) -> bool:
    return all(past.arms is listed for past in pasts.values())


def _study_arms(
    read: History, first: dict[str, Any], notes: list[dict[str, Any]]
) -> tuple[Space, Arms | None, list[AnyName]]:
    """Return the exported study's space, its list of arms if it had one, and the names of the retired arms."""
    if first["version"] > 2:
        listed = first["list"] and decode_arms(first["list"])
        space = decode_space(first["space"])
        return space, listed, [listed.names[place] for place in first["retired"]]

    # Up to format 2 a study had one list, and each of its arms had a note.
    arm_notes = {decode_name(note["arm"]): note for note in notes if "arm" in note}
    typed = Arms(names=list(arm_notes))
    place_in_file = {find_name(typed, text): place for place, text in enumerate(read.arms.names)}
    places = [place_in_file[name] for name in arm_notes]
    payoff = [
        note.get("payoff", read.arms.payoff[place]) for note, place in zip(arm_notes.values(), places, strict=True)
    ]
    coords = None if read.arms.coords is None else read.arms.coords[places]
    arms = revised(read.arms, coords=coords, names=list(arm_notes), payoff=payoff)
    return arms.space, arms, [name for name, note in arm_notes.items() if note.get("retired")]


def _episode_options(
    note: dict[str, Any], traits: Traits, arms: Arms, origin: str, space: Space, version: int
) -> dict[str, Any]:
    """Return the options for `Study.describe` that give an episode the settings in its note."""
    options: dict[str, Any] = {"open": bool(note) and not note.get("imported"), "distinct": True, "arms": None}
    if origin == RANGED:
        options["arms"] = space
    elif origin == STATED:
        options["arms"] = arms
    options |= _stated(traits_by_name(traits, arms.names)) | note.get("guards", {})
    if version < 4 and options.get("holdout") == 0:  # in those formats, 0 also meant that none was stated
        del options["holdout"]
    if traits.unconfirmed:  # such a price has to be offered again, and is then doubted again
        allowed = set(traits.allowed or range(len(arms))) - set(traits.unconfirmed)
        options["allowed"] = [arms.names[arm] for arm in sorted(allowed)]
    return options


def _add_period(past: Past, period: AnyName, read: Past) -> list[int]:
    """Append the counts that were `read` to an episode's log, and return their arms' positions in the episode."""
    arms = past.arms
    counts = np.zeros_like(past.counts)
    columns = [arms.position(find_name(arms, arm)) for arm in read.arms.names]
    payoffs = np.full(len(arms), np.nan)
    counts[:, columns] = read.counts
    payoffs[columns] = paid(read.arms, read.payoff).payoff
    has_other_payoffs = (np.abs(payoffs - paid(arms, past.payoff).payoff) > 0).any()
    if has_other_payoffs:
        past.log.begin(period, counts, payoffs)
    else:
        past.log.begin(period, counts)
    return columns


def _with_totals(past: Past) -> Past:
    """Return the episode with its counts pooled over its periods, and its log completed."""
    by_period = np.stack([period.counts for period in past.log], axis=1)
    totals = pooled(by_period, np.zeros(past.log.count, np.int64))
    return past._replace(counts=totals[:, 0].copy(), log=_completed(past.log))


def _completed(log: PeriodLog) -> PeriodLog:
    """Return the log with its last period open, or without periods if the episode had used none."""
    if log.keys == (START,) and not log.keeps_lone_start:
        return PeriodLog(traffic=log.traffic, metrics=log.metrics, designs=log.designs)
    log.open = log.names[-1]
    return log


def _encode_traits(traits: Traits) -> dict[str, Any]:
    stored = traits._asdict() | {"payoff": encode_payoff(traits.payoff), "features": traits.features or None}
    stored |= {"limits": encode_limits(traits.limits) or None, "paused": traits.paused or None}
    return {name: value for name, value in stored.items() if value is not None}


def _decode_traits(stored: dict[str, Any], arms: int) -> Traits:
    allowed = None
    if "allowed" in stored:
        allowed = tuple(stored["allowed"])
    return Traits(**stored)._replace(
        payoff=decode_payoff(stored.get("payoff"), arms),
        allowed=allowed,
        limits=decode_limits(stored.get("limits", {})),
    )


def _stated(settings: Mapping[str, object]) -> dict[str, object]:
    """Return the settings that are not None, False or an empty dict."""
    return {name: value for name, value in settings.items() if value is not None and value is not False and value != {}}
