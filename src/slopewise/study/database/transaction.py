"""One study's rows, read and written inside one transaction."""

import json
import math
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
import sqlalchemy as sa

from slopewise.compiled.types import Bools
from slopewise.episode.state import fresh_state
from slopewise.formats.encoding import (
    decode_arms,
    decode_name,
    decode_space,
    dumps,
    encode_arms,
    encode_name,
    encode_space,
)
from slopewise.model.arms import Arms, Space
from slopewise.model.errors import InputError, StorageError, unknown
from slopewise.model.names import AnyName, key_of, loose_key, plain
from slopewise.model.pooling import padded
from slopewise.study.database.rows import LISTED, EpisodeRow, decode_row, encode_row, packed, unpacked
from slopewise.study.database.schema import changes, episodes, periods, plans, studies
from slopewise.study.database.statements import select_among, upsert

MOST_KEYS = 1000  # of periods in a query; past that, all are read
IS_OPEN = ~episodes.c.dormant & ~episodes.c.closed & ~episodes.c.traits.endswith('"paused":true}')
_PLACEHOLDER = Arms(names=[None])  # of a new episode in a study without a list, until it is given its own
_LAST_POSITION = sa.select(sa.func.max(episodes.c.position)).where(episodes.c.study == sa.bindparam("study"))
_UPDATE = episodes.update().where(episodes.c.id == sa.bindparam("row"))


def study_names(connection: sa.Connection) -> list[str]:
    return list(connection.scalars(sa.select(studies.c.name).order_by(studies.c.id)))


def create_study(connection: sa.Connection, name: str, arms: Arms | Space, settings: dict[str, Any]) -> None:
    listed, space = (encode_arms(arms), None) if isinstance(arms, Arms) else (None, encode_space(arms))
    values = {"name": name, "arms": dumps(listed), "space": dumps(space), "retired": "[]", "settings": dumps(settings)}
    connection.execute(studies.insert(), values | {"revision": 0, "recorded": 0})


@lru_cache(maxsize=16)
def _problem_from(listed: str, space: str) -> tuple[Arms | None, Space]:
    arms = None if listed == "null" else decode_arms(json.loads(listed))
    return arms, decode_space(json.loads(space)) if arms is None else arms.space


@lru_cache(maxsize=4096)
def _name_from(text: str) -> AnyName:
    return decode_name(json.loads(text))


def episode_key(name: AnyName) -> str:
    encode_name(name)
    if not (key := key_of(name)):
        raise InputError("an episode's name cannot be blank")
    return key


def refuse_lookalikes(known: dict[str, str], fresh: Collection[str], distinct: Collection[str]) -> None:
    """`known` has the keys of episodes, by their loose ones. The `fresh` join it."""
    for key in fresh:
        if (other := known.setdefault(loose_key(key), key)) != key and key not in distinct:
            raise InputError(
                f"the new episode {key!r} differs from {other!r} only in case, spaces or leading zeros. If they "
                "are one, spell them alike (in a file, with `rename`); if they are two, say that they are `distinct`"
            )


class Transaction:
    """Episodes come without their periods, which `load_…` then bring in as far as a call needs them."""

    def __init__(self, connection: sa.Connection, name: str, user: str = "") -> None:
        self.connection, self.name, self.user = connection, name, user
        row = connection.execute(sa.select(studies).where(studies.c.name == name)).one_or_none()
        if row is None:
            raise unknown("study", name, study_names(connection))
        self.id, self.revision, self.recorded = row.id, int(row.revision), float(row.recorded)
        with self.decoding():
            (self.listed, self.space), self.settings = _problem_from(row.arms, row.space), json.loads(row.settings)
            self.seed, self.active = int(self.settings["seed"]), np.ones(len(self.listed or ()), np.bool_)
            self.active[json.loads(row.retired)] = False

    @contextmanager
    def decoding(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, LookupError) as error:
            raise StorageError(f"the study {self.name!r} is damaged ({error}); restore it from a backup") from None

    def set_listed(self, arms: Arms, active: Bools) -> None:
        self.revision += 1
        self.update(
            arms=dumps(encode_arms(arms)), retired=dumps(np.flatnonzero(~active).tolist()), revision=self.revision
        )
        self.listed, self.space, self.active = arms, arms.space, active

    def active_among(self, arms: Arms) -> Bools:
        """Which are not retired."""
        if (listed := self.listed) is None or self.active.all():
            return np.ones(len(arms), np.bool_)
        return np.array([name not in listed or self.active[listed.position(name)] for name in arms.names])

    def has_own_payoffs(self) -> bool:
        """Whether any episode has."""
        return bool(self.settings.get("paid"))

    def size(self) -> int:
        """How many episodes the study has."""
        last = self.connection.scalar(_LAST_POSITION, {"study": self.id})
        return 0 if last is None else int(last) + 1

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
            rows = [decode_row(row, self.space, self.listed) for row in found if row.id not in unwanted]
        self.load_all(rows)
        return rows

    def find(self, name: AnyName) -> EpisodeRow | None:
        return next(iter(self.episodes([episode_key(name)])), None)

    def episode(self, name: AnyName) -> EpisodeRow:
        if (row := self.find(name)) is None:
            names = self.connection.scalars(sa.select(episodes.c.name).where(episodes.c.study == self.id).limit(1000))
            raise unknown("episode", name, map(_name_from, names))
        return row

    def named(self, names: Sequence[AnyName], distinct: Collection[str] = ()) -> list[EpisodeRow]:
        """A row for each name. A new one has the id 0 until it is saved, and the study's arms if there are any.

        A new name that is nearly another is refused, unless its key is among the `distinct`.
        """
        keys = list(map(episode_key, names))
        found = {row.key: row for row in self.episodes(keys)}
        if fresh := {key: name for key, name in zip(keys, names, strict=True) if key not in found}:
            query = sa.select(episodes.c.loose, episodes.c.key).where(episodes.c.study == self.id)
            alike = select_among(self.connection, query, episodes.c.loose, set(map(loose_key, fresh)))
            refuse_lookalikes(dict(alike), fresh, distinct)
            arms, origin = (self.listed, LISTED) if self.listed else (_PLACEHOLDER, "")
            for position, (key, name) in enumerate(fresh.items(), self.size()):
                found[key] = EpisodeRow(0, key, plain(name), position, arms, origin, fresh_state(len(arms)))
        return [found[key] for key in keys]

    def running(self, unplanned_in: str | None = None, most: int | None = None) -> list[str]:
        """The keys of the open episodes, or of those among them that lack a period's plan."""
        query = sa.select(episodes.c.key).where(episodes.c.study == self.id, IS_OPEN)
        if unplanned_in is not None:
            query = query.where(~sa.exists().where(plans.c.episode == episodes.c.id, plans.c.period == unplanned_in))
        return list(self.connection.scalars(query.order_by(episodes.c.position).limit(most)))

    def closed(self, keys: Collection[str]) -> set[str]:
        """Those of these episodes that are."""
        query = sa.select(episodes.c.key).where(episodes.c.study == self.id, episodes.c.closed)
        return {row.key for row in select_among(self.connection, query, episodes.c.key, keys)}

    def load_all(self, rows: Iterable[EpisodeRow]) -> None:
        """Bring in the periods of those rows that lack them."""
        by_id = {row.id: row for row in rows if row.id and row.stored is None}
        found = select_among(self.connection, sa.select(periods), periods.c.episode, by_id)
        for row in by_id.values():
            row.stored = {}
        with self.decoding():
            for episode, own in groupby(sorted(found), key=lambda period: period.episode):
                row, listed = by_id[episode], list(own)
                log, arms = row.state.log, len(row.arms)
                row.stored = {one.place: (one.key, one.counts, one.payoff) for one in listed}
                log.names, log.keys = tuple(_name_from(one.name) for one in listed), tuple(one.key for one in listed)
                log.counts = np.array([unpacked(one.counts, arms) for one in listed])
                for one in listed:
                    if one.payoff:
                        log.set_payoff(one.key, padded(np.frombuffer(one.payoff, "<f8"), arms, math.nan))

    def save(self, rows: Sequence[EpisodeRow], taught: bool = False, recorded: float = 0) -> None:
        """Store the rows, and those of their periods that changed.

        `taught` says that they teach something else now, and `recorded` that they do by so many trials.
        """
        old = [row for row in rows if row.id]
        if old:
            self.connection.execute(_UPDATE, [encode_row(row) | {"row": row.id} for row in old])
        self.insert(rows)
        self._log([(row.id, what) for row in rows for what in row.changes])
        changed = []
        for row in rows:
            row.changes.clear()
            stored = row.stored = row.stored or {}
            if any(row.state.log.keys[place] != own[0] for place, own in stored.items()):
                self.connection.execute(periods.delete().where(periods.c.episode == row.id))
                stored.clear()
            for place, period in enumerate(row.state.log):
                if (now := (period.key, packed(period.counts), packed(period.payoff))) != stored.get(place):
                    stored[place], names = now, {"key": period.key, "name": dumps(encode_name(period.name))}
                    changed.append({"episode": row.id, "place": place, "counts": now[1], "payoff": now[2], **names})
        upsert(self.connection, periods, changed)
        if not self.has_own_payoffs() and any(row.traits.payoff is not None for row in rows):
            self.settings["paid"] = True
            self.update(settings=dumps(self.settings))
        if taught or recorded:
            self.revision, self.recorded = self.revision + taught, self.recorded + recorded
            self.update(revision=self.revision, recorded=self.recorded)

    def note(self, what: str, episode: int | None = None) -> None:
        """Log a change to the whole study, or to the episode of that id."""
        self._log([(episode, what)])

    def _log(self, made: Sequence[tuple[int | None, str]]) -> None:
        if made:
            shared = {"study": self.id, "made": time.time(), "who": self.user}
            self.connection.execute(changes.insert(), [shared | {"episode": own, "what": what} for own, what in made])

    def insert(self, rows: Iterable[EpisodeRow]) -> None:
        """Give the new ones among them their ids."""
        if not (new := sorted((row for row in rows if not row.id), key=lambda row: row.position)):
            return
        names = ({"key": row.key, "loose": loose_key(row.key), "name": dumps(encode_name(row.name))} for row in new)
        values = [
            encode_row(row) | own | {"study": self.id, "position": row.position}
            for row, own in zip(new, names, strict=True)
        ]
        self.connection.execute(episodes.insert(), values)
        query = sa.select(episodes.c.id).where(episodes.c.study == self.id, episodes.c.position >= new[0].position)
        for row, number in zip(new, self.connection.scalars(query.order_by(episodes.c.position)), strict=True):
            row.id = number
