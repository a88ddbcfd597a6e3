"""One study's rows, read and written inside one transaction."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import sqlalchemy as sa

from slopewise.beliefs.effects import MOST_PERIODS
from slopewise.compiled.types import Bools
from slopewise.episode.periods import Period
from slopewise.episode.state import fresh_state
from slopewise.formats.encoding import decode_arms, decode_name, dumps, encode_arms, encode_name
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError, StorageError, unknown
from slopewise.model.names import AnyName, key_of, plain
from slopewise.study.database.rows import EpisodeRow, decode_row, encode_row, packed, unpacked
from slopewise.study.database.schema import episodes, periods, studies
from slopewise.study.database.statements import select_among, upsert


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


@lru_cache(maxsize=4096)
def _name_from(text: str) -> AnyName:
    return decode_name(json.loads(text))


def episode_key(name: AnyName) -> str:
    encode_name(name)
    if not (key := key_of(name)):
        raise InputError("an episode's name cannot be blank")
    return key


class Transaction:
    """Episodes come without their periods, which `load_…` then bring in as far as a call needs them."""

    def __init__(self, connection: sa.Connection, name: str) -> None:
        self.connection, self.name = connection, name
        row = connection.execute(sa.select(studies).where(studies.c.name == name)).one_or_none()
        if row is None:
            raise unknown("study", name, study_names(connection))
        self.id, self.revision = row.id, int(row.revision)
        with self.decoding():
            self.arms, self.settings = _arms_from(row.arms), json.loads(row.settings)
            self.seed, self.active = int(self.settings["seed"]), np.ones(len(self.arms), np.bool_)
            self.active[json.loads(row.retired)] = False

    @contextmanager
    def decoding(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, LookupError) as error:
            raise StorageError(f"the study {self.name!r} is damaged ({error}); restore it from a backup") from None

    def set_arms(self, arms: Arms, active: Bools) -> None:
        self.update(arms=dumps(encode_arms(arms)), retired=dumps(np.flatnonzero(~active).tolist()))
        self.arms, self.active = arms, active

    def update(self, **values: object) -> None:
        self.connection.execute(studies.update().where(studies.c.id == self.id), values)

    def episodes(self, keys: Collection[str] | None = None, apart_from: Iterable[EpisodeRow] = ()) -> list[EpisodeRow]:
        """Those with these keys, or else all in order."""
        query, unwanted = sa.select(episodes).where(episodes.c.study == self.id), {row.id for row in apart_from}
        found = (
            self.connection.execute(query.order_by(episodes.c.position))
            if keys is None
            else select_among(self.connection, query, episodes.c.key, keys)
        )
        with self.decoding():
            return [decode_row(row, len(self.arms)) for row in found if row.id not in unwanted]

    def find(self, name: AnyName) -> EpisodeRow | None:
        return next(iter(self.episodes([episode_key(name)])), None)

    def episode(self, name: AnyName) -> EpisodeRow:
        if (row := self.find(name)) is None:
            names = self.connection.scalars(sa.select(episodes.c.name).where(episodes.c.study == self.id).limit(1000))
            raise unknown("episode", name, map(_name_from, names))
        return row

    def named(self, names: Sequence[AnyName], *, add: bool, dormant: bool = False) -> list[EpisodeRow]:
        """A row for each name. New ones are stored if `add`, and else have the id 0."""
        keys = list(map(episode_key, names))
        found = {row.key: row for row in self.episodes(keys)}
        if fresh := {key: name for key, name in zip(keys, names, strict=True) if key not in found}:
            last = self.connection.scalar(
                sa.select(sa.func.max(episodes.c.position)).where(episodes.c.study == self.id)
            )
            for position, (key, name) in enumerate(fresh.items(), 0 if last is None else last + 1):
                found[key] = EpisodeRow(0, key, plain(name), position, fresh_state(len(self.arms)), dormant=dormant)
            if add:
                self._insert([found[key] for key in fresh])
        return [found[key] for key in keys]

    def load_unfolded(self, rows: Iterable[EpisodeRow]) -> None:
        """What a decision needs. The rows must be as they were read."""
        query = sa.select(periods).join(episodes).where(periods.c.place >= episodes.c.folded)
        self._load(rows, query)

    def load_all(self, rows: Iterable[EpisodeRow]) -> None:
        self._load(rows, sa.select(periods))

    def load_keyed(self, rows: Iterable[EpisodeRow], keys: Collection[str]) -> None:
        self._load(rows, sa.select(periods).where(periods.c.key.in_(keys) if len(keys) < 1000 else sa.true()))

    def save(self, rows: Sequence[EpisodeRow], taught: bool = False) -> None:
        """Store the rows, and those of their periods that changed. `taught` says that they teach something else now."""
        overfull = [row for row in rows if len(row.state.log.unfolded) > MOST_PERIODS]
        self.load_all(row for row in overfull if row.state.log.folded is None)
        self.load_unfolded(overfull)
        changed = []
        for row in rows:
            row.state.log.fold(self.arms)
            row.revision += taught
            for place, period in row.state.log.periods.items():
                if (counts := packed(period.counts)) != row.stored.get(place):
                    name = dumps(encode_name(period.name))
                    changed.append(
                        {"episode": row.id, "place": place, "key": period.key, "name": name, "counts": counts}
                    )
        upsert(self.connection, periods, changed)
        if rows:
            statement = episodes.update().where(episodes.c.id == sa.bindparam("row"))
            self.connection.execute(statement, [encode_row(row) | {"row": row.id} for row in rows])
        if rows and taught:
            self.revision += len(rows)
            self.update(revision=self.revision)

    def _insert(self, rows: list[EpisodeRow]) -> None:
        values = [
            encode_row(row)
            | {"study": self.id, "key": row.key, "name": dumps(encode_name(row.name)), "position": row.position}
            for row in rows
        ]
        self.connection.execute(episodes.insert(), values)
        query = sa.select(episodes.c.id).where(episodes.c.study == self.id, episodes.c.position >= rows[0].position)
        for row, number in zip(rows, self.connection.scalars(query.order_by(episodes.c.position)), strict=True):
            row.id = number

    def _load(self, rows: Iterable[EpisodeRow], query: sa.Select[Any]) -> None:
        by_id, arms = {row.id: row for row in rows if row.state.log.count}, len(self.arms)
        found = select_among(self.connection, query, periods.c.episode, by_id)
        with self.decoding():
            for episode, place, key, name, counts in found:
                row = by_id[episode]
                row.stored[place] = counts
                row.state.log.hold(place, Period(_name_from(name), key, unpacked(counts, arms)))
