"""One study's rows, read and written inside one transaction."""

import dataclasses
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from slopewise.episode.state import EpisodeState
from slopewise.model.arms import Arms
from slopewise.model.counts import PATIENCE, between
from slopewise.model.errors import InputError, StorageError, unknown
from slopewise.model.history import History, counts_of, from_counts
from slopewise.model.names import key_of
from slopewise.model.types import AnyName, Bools, Floats
from slopewise.storage.encoding import decode_arms, decode_name, dumps, encode_arms, encode_name
from slopewise.storage.progress import decode_decision, encode_decision
from slopewise.storage.schema import episodes, records, studies

# Records without a batch add up in one row per arm, and imported totals stand in another.
UNNAMED, IMPORTED, NAMED = "", "import", "batch:"


class Counts(NamedTuple):
    trials: int = 0
    total: float = 0.0
    scatter: float = 0.0

    def plus(self, more: "Counts") -> "Counts":
        apart = float(between(self.trials, self.total, more.trials, more.total))
        return Counts(self.trials + more.trials, self.total + more.total, self.scatter + more.scatter + apart)

    def same(self, other: "Counts") -> bool:
        """Equal, but for the order in which floats were added."""
        return self.trials == other.trials and math.isclose(self.total, other.total, rel_tol=1e-11, abs_tol=1e-11)


@dataclass
class Progress:
    """What an episode remembers besides its counts."""

    pending: list[float] = field(default_factory=list)  # by position; short if arms were added since
    patience: float = 0.0
    decisions: int = 0
    latest: dict[str, Any] | None = None  # the last split
    plans: dict[str, list[int]] = field(default_factory=dict)  # splits made under a batch's name
    imports: list[str] = field(default_factory=list)  # digests of the totals that were imported
    cumulative: bool = False  # imported totals are known to include what is recorded directly


@dataclass
class EpisodeRow:
    id: int
    name: AnyName
    closed: bool
    revision: int
    progress: Progress


def study_names(connection: sa.Connection) -> list[str]:
    return list(connection.scalars(sa.select(studies.c.name).order_by(studies.c.id)))


def create_study(connection: sa.Connection, name: str, arms: Arms, settings: dict[str, Any]) -> None:
    values = {
        "name": name,
        "arms": dumps(encode_arms(arms)),
        "retired": "[]",
        "settings": dumps(settings),
        "revision": 0,
    }
    connection.execute(studies.insert(), values)


@lru_cache(maxsize=16)
def _arms_from(text: str) -> Arms:
    return decode_arms(json.loads(text))


class Ledger:
    def __init__(self, connection: sa.Connection, name: str) -> None:
        self._connection = connection
        row = connection.execute(sa.select(studies).where(studies.c.name == name)).one_or_none()
        if row is None:
            raise unknown("study", name, study_names(connection))
        self._id, self.revision = row.id, int(row.revision)
        try:
            self.arms, self.settings = _arms_from(row.arms), json.loads(row.settings)
            self.seed = int(self.settings["seed"])
            self.active: Bools = ~np.isin(np.arange(len(self.arms)), json.loads(row.retired))
        except (ValueError, TypeError, KeyError) as error:
            raise StorageError(f"the study {name!r} is damaged ({error}); restore it from a backup") from None

    def set_arms(self, arms: Arms, active: Bools) -> None:
        self._update(arms=dumps(encode_arms(arms)), retired=dumps(np.flatnonzero(~active).tolist()))
        self.arms, self.active = arms, active

    def episodes(self, *where: sa.ColumnElement[bool]) -> list[EpisodeRow]:
        query = sa.select(episodes).where(episodes.c.study == self._id, *where).order_by(episodes.c.id)
        try:
            return [
                EpisodeRow(
                    r.id, decode_name(json.loads(r.name)), r.closed, r.revision, Progress(**json.loads(r.progress))
                )
                for r in self._connection.execute(query)
            ]
        except (ValueError, TypeError, KeyError) as error:
            raise StorageError(f"an episode is damaged ({error}); restore the study from a backup") from None

    def find(self, name: AnyName) -> EpisodeRow | None:
        encode_name(name)
        return next(iter(self.episodes(episodes.c.key == key_of(name))), None)

    def episode(self, name: AnyName) -> EpisodeRow:
        row = self.find(name)
        if row is None:
            raise unknown("episode", name, [row.name for row in self.episodes()])
        return row

    def find_or_add(self, name: AnyName) -> EpisodeRow:
        if (row := self.find(name)) is not None:
            return row
        if not key_of(name):
            raise InputError("an episode's name cannot be blank")
        values = {"study": self._id, "key": key_of(name), "name": dumps(encode_name(name))}
        self._connection.execute(episodes.insert(), values | {"closed": False, "revision": 0, "progress": "{}"})
        return self.episode(name)

    def position(self, row: EpisodeRow) -> int:
        """How many of the study's episodes came before it."""
        query = sa.select(sa.func.count()).where(episodes.c.study == self._id, episodes.c.id < row.id)
        return self._connection.execute(query).scalar_one()

    def state(self, row: EpisodeRow) -> EpisodeState:
        kept, count = row.progress, len(self.arms)
        counts, pending = (
            counts_of(self.history([row]))[:, 0].copy(),
            np.pad(np.array(kept.pending, float), (0, count - len(kept.pending))),
        )
        return EpisodeState(
            counts, pending, max(kept.patience, PATIENCE), kept.decisions, latest=decode_decision(kept.latest, count)
        )

    def save(self, row: EpisodeRow, state: EpisodeState | None = None) -> None:
        if state is not None:
            kept = row.progress
            kept.pending, kept.patience, kept.decisions = state.pending.tolist(), state.patience, state.decisions
            kept.latest = encode_decision(state.latest)
        values = {"closed": row.closed, "revision": row.revision, "progress": dumps(dataclasses.asdict(row.progress))}
        self._connection.execute(episodes.update().where(episodes.c.id == row.id), values)

    def cells(self, row: EpisodeRow, batch: str | None = None) -> dict[int, Counts]:
        """An episode's counts by arm: of one batch, or of them all."""
        query = sa.select(records.c.arm, records.c.trials, records.c.total, records.c.scatter)
        query = query.where(records.c.episode == row.id, sa.true() if batch is None else records.c.batch == batch)
        found: dict[int, Counts] = {}
        for arm, *counts in self._connection.execute(query.order_by(records.c.batch)):
            found[arm] = found[arm].plus(Counts(*counts)) if arm in found else Counts(*counts)
        return found

    def put(self, row: EpisodeRow, batch: str, cells: dict[int, Counts]) -> None:
        """Set these arms' counts in a batch. The caller still has to `save` the row."""
        if not cells:
            return
        mine = records.c.episode == row.id, records.c.batch == batch, records.c.arm.in_(list(cells))
        self._connection.execute(records.delete().where(*mine))
        values = [{"episode": row.id, "batch": batch, "arm": arm, **counts._asdict()} for arm, counts in cells.items()]
        self._connection.execute(records.insert(), values)
        row.revision += 1
        self.revision += 1
        self._update(revision=self.revision)

    def history(self, rows: Iterable[EpisodeRow] | None = None) -> History:
        rows = self.episodes() if rows is None else list(rows)
        places = {row.id: place for place, row in enumerate(rows)}
        table: Floats = np.zeros((3, len(rows), len(self.arms)))
        query = sa.select(records).join(episodes).where(episodes.c.study == self._id)
        if len(rows) == 1:
            query = query.where(records.c.episode == rows[0].id)
        for episode, _, arm, *counts in self._connection.execute(query.order_by(records.c.episode, records.c.batch)):
            if not 0 <= arm < len(self.arms):
                raise StorageError("the study is damaged (a record has no arm); restore it from a backup")
            if episode in places:
                cell = table[:, places[episode], arm]
                cell[:] = Counts(*cell.tolist()).plus(Counts(*counts)) if cell[0] else counts
        return from_counts(self.arms, table, [row.name for row in rows])

    def _update(self, **values: object) -> None:
        self._connection.execute(studies.update().where(studies.c.id == self._id), values)
