"""One study, inside one transaction."""

import json
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import sqlalchemy as sa

from slopewise.compiled.types import Bools
from slopewise.formats.encoding import decode_arms, decode_space, dumps, encode_arms, encode_name, encode_space
from slopewise.model.arms import Arms, Space
from slopewise.model.errors import StorageError, unknown
from slopewise.model.names import AnyName
from slopewise.study.database.schema import changes, episodes, packs, periods, studies
from slopewise.study.database.statements import select_among, update_by_id, upsert

IS_OPEN = ~episodes.c.dormant & ~episodes.c.closed & ~episodes.c.paused
_STUDY = sa.select(studies).where(studies.c.name == sa.bindparam("name"))
_LAST_POSITION = sa.select(sa.func.max(episodes.c.position)).where(episodes.c.study == sa.bindparam("study"))
Packs = dict[tuple[int, str], tuple[int, bytes, bytes]]  # by shelf and period: its revision, the slots and the cells


def study_names(connection: sa.Connection) -> list[str]:
    return list(connection.scalars(sa.select(studies.c.name).order_by(studies.c.id)))


def create_study(connection: sa.Connection, name: str, arms: Arms | Space, settings: dict[str, Any]) -> None:
    listed = None
    space = None
    if isinstance(arms, Arms):
        listed = encode_arms(arms)
    else:
        space = encode_space(arms)
    values = {"name": name, "arms": dumps(listed), "space": dumps(space), "retired": "[]", "settings": dumps(settings)}
    connection.execute(studies.insert(), values | {"revision": 0, "recorded": 0, "edits": 0, "arrivals": 0})


@lru_cache(maxsize=16)
def _problem_from(listed: str, space: str) -> tuple[Arms | None, Space]:
    if listed == "null":
        return None, decode_space(json.loads(space))
    arms = decode_arms(json.loads(listed))
    return arms, arms.space


class Transaction:
    """The study's own row, and the connection through which the other modules here read and write the rest.

    Attributes:
        listed, active: its list of arms, if it has one, and which of those are not retired.
        revision, recorded, edits: its counters; see `schema.studies`.
        unstored_packs: those that had to be made while reading; see `tables`.
    """

    def __init__(self, connection: sa.Connection, name: str, user: str = "") -> None:
        self.connection = connection
        self.name = name
        self.user = user
        row = connection.execute(_STUDY, {"name": name}).one_or_none()
        if row is None:
            raise unknown("study", name, study_names(connection))
        self.id: int = row.id
        self.revision: int = row.revision
        self.recorded: float = row.recorded
        self.edits: int = row.edits
        self._arrivals: int = row.arrivals
        self._stored_counters = self._counters()
        self.unstored_packs: Packs = {}
        self.before_writing: Callable[[sa.Table, list[tuple[Any, ...]]], None] | None = None  # see `put`
        with self.decoding():
            self.listed, self.space = _problem_from(row.arms, row.space)
            self.settings: dict[str, Any] = json.loads(row.settings)
            self.seed = int(self.settings["seed"])
            self.active = np.ones(len(self.listed or ()), np.bool_)
            self.active[json.loads(row.retired)] = False

    @contextmanager
    def decoding(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, LookupError) as error:
            raise StorageError(f"the study {self.name!r} is damaged ({error}); restore it from a backup") from None

    def finish(self) -> None:
        """Store the counters, and any packs that were made. Every writer ends with this."""
        if self._counters() != self._stored_counters:
            columns = "revision", "recorded", "edits", "arrivals"
            update_by_id(self.connection, studies, columns, [(*self._counters(), self.id)])
        upsert(self.connection, packs, ((self.id, *place, *pack) for place, pack in self.unstored_packs.items()))

    def _counters(self) -> tuple[int, float, int, int]:
        return self.revision, self.recorded, self.edits, self._arrivals

    def put(self, table: sa.Table, rows: Iterable[tuple[Any, ...]], keeping: tuple[str, ...] = ()) -> None:
        """Store rows in place of any with their keys. An import's journal sees them first."""
        if self.before_writing is not None and (rows := list(rows)):
            self.before_writing(table, rows)
        upsert(self.connection, table, rows, keeping=keeping)

    def invalidate_fits(self) -> None:
        """Mark all stored fits as invalid, because what the episodes teach has changed."""
        self.revision += 1

    def count_recorded(self, trials: float) -> None:
        """Count trials that were recorded. A fit is learned again once it lags by enough of them."""
        self.recorded += float(trials)

    def count_edit(self) -> None:
        """Count a change to what an episode may offer its visitors, so that cached menus are read again."""
        self.edits += 1

    def touch_periods(self, names: Mapping[str, AnyName]) -> dict[str, int]:
        """Say that these periods, by key, are being written to. Returns a number for each, above all earlier ones."""
        rows = ((self.id, key, dumps(encode_name(name)), 1) for key, name in names.items())
        upsert(self.connection, periods, rows, adding=("revision",), keeping=("name",))
        self.unstored_packs = {place: pack for place, pack in self.unstored_packs.items() if place[1] not in names}
        arrivals = {key: number for number, key in enumerate(names, self._arrivals + 1)}
        self._arrivals += len(names)
        return arrivals

    def change_settings(self, **values: object) -> None:
        self.settings |= values
        update_by_id(self.connection, studies, ["settings"], [(dumps(self.settings), self.id)])

    def set_listed(self, arms: Arms, active: Bools) -> None:
        retired = dumps(np.flatnonzero(~active).tolist())
        update_by_id(self.connection, studies, ["arms", "retired"], [(dumps(encode_arms(arms)), retired, self.id)])
        self.listed = arms
        self.space = arms.space
        self.active = active
        undone = self.undone_arms()
        if active[undone].any():
            self.change_settings(undone_arms=[arm for arm in undone if not active[arm]])
        self.invalidate_fits()
        self.count_edit()

    def undone_arms(self) -> list[int]:
        """Return the positions of the listed arms that an undo retired; see `imports.placing.offer_undone_arms`."""
        return list(self.settings.get("undone_arms", ()))

    def active_among(self, arms: Arms) -> Bools:
        """Return which of these arms are not retired."""
        listed = self.listed
        if arms is listed:
            return self.active
        if listed is None or self.active.all():
            return np.ones(len(arms), np.bool_)
        return np.array([name not in listed or self.active[listed.position(name)] for name in arms.names])

    def has_own_payoffs(self) -> bool:
        """Return whether any episode has payoffs of its own."""
        return bool(self.settings.get("paid"))

    def size(self) -> int:
        """Return how many episodes the study has."""
        last = self.connection.scalar(_LAST_POSITION, {"study": self.id})
        if last is None:
            return 0
        return int(last) + 1

    def open_keys(self) -> list[str]:
        """Return the keys of the open episodes, in order."""
        query = sa.select(episodes.c.key).where(episodes.c.study == self.id, IS_OPEN)
        return list(self.connection.scalars(query.order_by(episodes.c.position)))

    def existing(self, keys: Collection[str]) -> set[str]:
        """Return those of these keys that episodes have."""
        query = sa.select(episodes.c.key).where(episodes.c.study == self.id)
        return {key for (key,) in select_among(self.connection, query, episodes.c.key, keys)}

    def closed(self) -> set[str]:
        """Return the keys of the closed episodes."""
        query = sa.select(episodes.c.key).where(episodes.c.study == self.id, episodes.c.closed)
        return set(self.connection.scalars(query))

    def ended(self) -> set[str]:
        """Return the keys of the episodes that are closed or paused."""
        query = sa.select(episodes.c.key).where(episodes.c.study == self.id, episodes.c.closed | episodes.c.paused)
        return set(self.connection.scalars(query))

    def stamps(self, ids: Collection[int]) -> dict[int, tuple[int, int, str | None]]:
        """Return each episode's version, decisions and record of traffic, which show whether it has changed."""
        query = sa.select(*episodes.c["id", "version", "decisions", "traffic"])
        return {row[0]: row[1:] for row in select_among(self.connection, query, episodes.c.id, ids)}

    def note(self, what: str, episode: int | None = None) -> None:
        """Log a change to the whole study, or to the episode of that id."""
        self.log([(episode, what)])

    def log(self, made: Sequence[tuple[int | None, str]]) -> None:
        if made:
            shared = {"study": self.id, "made": time.time(), "who": self.user}
            self.connection.execute(changes.insert(), [shared | {"episode": own, "what": what} for own, what in made])
