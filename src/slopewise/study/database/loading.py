"""Reading episodes from a study, with their counts."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import sqlalchemy as sa

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.episode.state import fresh_state
from slopewise.model.arms import Arms
from slopewise.model.counts import still_pending
from slopewise.model.designs import Design
from slopewise.model.errors import unknown
from slopewise.model.metrics import Metrics, Sums
from slopewise.model.names import AnyName, loose_key, plain
from slopewise.model.periods import START
from slopewise.model.pooling import summed
from slopewise.model.traffic import KEPT, Planned, may_be_faulty
from slopewise.study.database.rows import LISTED, EpisodeRow, decode_row, name_from_json, unpacked_payoff
from slopewise.study.database.schema import episodes, metrics, payoffs
from slopewise.study.database.statements import select_among
from slopewise.study.database.tables import (
    ARRIVAL,
    CHECKED,
    DESIGN,
    EPISODE,
    NONE,
    PERIOD,
    PLAN,
    PLANNED,
    SCATTER,
    TOTAL,
    TRIALS,
    WIDTH,
    Table,
    tables_of,
)
from slopewise.study.database.traffic import TrafficRecord
from slopewise.study.database.transaction import Transaction
from slopewise.study.naming import episode_key, refuse_lookalikes

_PLACEHOLDER = Arms(names=[None])  # of a new episode in a study without a list, until it is given its own


def bare_episodes(
    transaction: Transaction, keys: Collection[str] | None = None, apart_from: Iterable[EpisodeRow] = ()
) -> list[EpisodeRow]:
    """Return the episodes with these keys, or else all in order, with their settings and no counts."""
    query = sa.select(episodes).where(episodes.c.study == transaction.id)
    if keys is None:
        unwanted = {row.id for row in apart_from}
        in_order = sa.select(episodes.c.key, episodes.c.id).where(episodes.c.study == transaction.id)
        listed = transaction.connection.execute(in_order.order_by(episodes.c.position))
        keys = [key for key, number in listed if number not in unwanted]
    found = select_among(transaction.connection, query, episodes.c.key, keys)
    names = episodes.c.keys()
    with transaction.decoding():
        rows = [decode_row(dict(zip(names, row, strict=True)), transaction.space, transaction.listed) for row in found]
    return sorted(rows, key=lambda row: row.position)


def bare_episode(transaction: Transaction, name: AnyName) -> EpisodeRow:
    """Return an episode that exists, with no counts. Raises InputError for any other."""
    for row in bare_episodes(transaction, [episode_key(name)]):
        return row
    known = sa.select(episodes.c.name).where(episodes.c.study == transaction.id).limit(1000)
    raise unknown("episode", name, map(name_from_json, transaction.connection.scalars(known)))


def bare_or_new(transaction: Transaction, names: Sequence[AnyName], distinct: Collection[str] = ()) -> list[EpisodeRow]:
    """Return a row for each name, with no counts. A new one has the id 0, and the study's arms if there are any.

    A new name that is nearly another is refused, unless its key is among the `distinct`.
    """
    keys = list(map(episode_key, names))
    found = {row.key: row for row in bare_episodes(transaction, keys)}
    if fresh := {key: name for key, name in zip(keys, names, strict=True) if key not in found}:
        query = sa.select(episodes.c.loose, episodes.c.key).where(episodes.c.study == transaction.id)
        alike = select_among(transaction.connection, query, episodes.c.loose, set(map(loose_key, fresh)))
        refuse_lookalikes(dict(alike), fresh, distinct)
        arms = transaction.listed or _PLACEHOLDER
        origin = LISTED if transaction.listed else ""
        for position, (key, name) in enumerate(fresh.items(), transaction.size()):
            found[key] = EpisodeRow(
                id=0,
                key=key,
                name=plain(name),
                position=position,
                arms=arms,
                origin=origin,
                state=fresh_state(len(arms)),
            )
            found[key].traffic_record = TrafficRecord(regular={})
    return [found[key] for key in keys]


def with_counts(transaction: Transaction, rows: list[EpisodeRow]) -> list[EpisodeRow]:
    """Load what a decision or a verdict needs: counts by period, other metrics, and any alarm. Returns the rows."""
    _load(transaction, [row for row in rows if not row.has_counts], every_traffic=False)
    return rows


def with_traffic(transaction: Transaction, rows: list[EpisodeRow]) -> list[EpisodeRow]:
    """Load counts and all that the alarm goes by, as a change to trials or plans needs. Returns the rows."""
    _load(transaction, [row for row in rows if row.id and not row.has_traffic], every_traffic=True)
    return rows


def whole(transaction: Transaction, rows: list[EpisodeRow]) -> list[EpisodeRow]:
    """Load counts, traffic and the payoffs of past periods. Returns the rows."""
    return with_payoffs(transaction, with_traffic(transaction, rows))


def with_payoffs(transaction: Transaction, rows: list[EpisodeRow]) -> list[EpisodeRow]:
    """Load the payoffs of past periods, for rows that have their counts. Returns the rows."""
    by_id = {row.id: row for row in rows if row.id}
    for episode, key, content in select_among(transaction.connection, sa.select(payoffs), payoffs.c.episode, by_id):
        row = by_id[episode]
        log = row.state.log
        if key == START and not log.count:
            log.begin(START, row.state.counts.copy())
        if key in log.places and key not in row.repriced:
            with transaction.decoding():
                log.set_payoff(key, unpacked_payoff(content, len(row.arms)))
    return rows


def _load(transaction: Transaction, rows: list[EpisodeRow], every_traffic: bool) -> None:
    without_counts = {row.id: row for row in rows if not row.has_counts}
    for members, table in tables_of(transaction, rows):
        with transaction.decoding():
            _Unpacking(members, table).fill(every_traffic)
    for episode, key, arm, name, *sums in select_among(
        transaction.connection, sa.select(metrics), metrics.c.episode, without_counts
    ):
        without_counts[episode].state.log.metrics[name, key, arm] = Sums(*sums)
    for row in without_counts.values():
        if row.state.log.metrics:
            row.stored_metrics = Metrics(row.state.log.metrics)


class _Unpacking:
    """Deals a table's slots out to the episodes that they belong to."""

    def __init__(self, rows: list[EpisodeRow], table: Table) -> None:
        self._rows = rows
        self._table = table
        self._arms = np.array([len(row.arms) for row in rows])
        ids = np.array([row.id for row in rows])
        by_id = ids.argsort()
        self._owners = by_id[np.searchsorted(ids, table.slots[:, EPISODE], sorter=by_id).clip(max=len(ids) - 1)]
        self._is_wanted = ids[self._owners] == table.slots[:, EPISODE]
        self._first_cells = table.slots[:, WIDTH].cumsum() - table.slots[:, WIDTH]
        if (self._is_wanted & (table.slots[:, WIDTH] > self._arms[self._owners])).any():
            raise ValueError("an episode has counts for an arm that it lacks")
        # Episodes mostly have the same periods, and then share one tuple of them.
        self._keys_of = cache(lambda places: tuple(table.keys[place] for place in np.frombuffer(places, np.int64)))
        self._names_of = cache(
            lambda places: tuple(name_from_json(table.names[place]) for place in np.frombuffer(places, np.int64))
        )

    def fill(self, every_traffic: bool) -> None:
        planned_slots, ends = self._slots_by(PLAN)
        places = self._table.slots[planned_slots, PERIOD]
        if every_traffic:
            is_suspect = np.ones(len(self._rows), np.bool_)
        else:
            is_suspect = self._suspects(planned_slots, ends)
        for row, first, last, suspect in zip(
            self._rows, ends.tolist(), ends[1:].tolist(), is_suspect.tolist(), strict=False
        ):
            record = row.traffic_record
            traffic = row.state.log.traffic
            record.planned = self._keys_of(places[first:last].tobytes())
            if suspect or record.text or traffic.intended:
                since = first if record.text else max(first, last - KEPT)
                record.fill(traffic, self._planned_periods(planned_slots[since:last], len(row.arms)))
            else:
                traffic.found = []
        if any(not row.has_counts for row in self._rows):
            self._fill_designs()
            self._fill_counts()

    def _slots_by(self, column: int) -> tuple[Ints, Ints]:
        """Return the wanted slots that have this column, in its order in each episode, and where each one's begin."""
        values = self._table.slots[:, column]
        chosen = np.flatnonzero(self._is_wanted & (values != NONE))
        chosen = chosen[np.lexsort((values[chosen], self._owners[chosen]))]
        return chosen, np.searchsorted(self._owners[chosen], np.arange(len(self._rows) + 1))

    def _cells_of(self, slots: Ints, arms: int, columns: Sequence[int]) -> Floats:
        """Return `(…, columns, arms)` the cells of an array of slots, with zeros for the arms that one lacks."""
        each = np.arange(arms)
        is_there = each < self._table.slots[slots, WIDTH][..., None]
        places = (self._first_cells[slots][..., None] + each) * is_there
        cells = np.stack([self._table.cells[:, column][places] for column in columns], axis=-2)
        if not is_there.all():
            cells *= is_there[..., None, :]
        return cells

    def _suspects(self, planned_slots: Ints, ends: Ints) -> Bools:
        """Return the episodes whose latest plans, if they are all regular, may not match their traffic."""
        is_suspect = np.zeros(len(self._rows), np.bool_)
        lengths = np.minimum(np.diff(ends), KEPT)
        for arms in np.unique(self._arms[lengths > 0]).tolist():
            rows = np.flatnonzero((self._arms == arms) & (lengths > 0))
            steps = np.arange(lengths[rows].max())
            is_there = steps < lengths[rows, None]
            slots = planned_slots[((ends[rows + 1] - lengths[rows])[:, None] + steps) * is_there]
            seen, planned = np.moveaxis(self._cells_of(slots, arms, (CHECKED, PLANNED)), 2, 0)
            is_suspect[rows] = may_be_faulty(seen * is_there[:, :, None], planned, self._is_switchback(slots))
        return is_suspect

    def _is_switchback(self, slots: Ints) -> Bools:
        return np.asarray(self._table.slots[slots, DESIGN] == int(Design.SWITCHBACK))

    def _planned_periods(self, slots: Ints, arms: int) -> dict[str, Planned]:
        seen, planned = np.moveaxis(self._cells_of(slots, arms, (CHECKED, PLANNED)), 1, 0).tolist()
        keys = [self._table.keys[place] for place in self._table.slots[slots, PERIOD].tolist()]
        switchbacks = self._is_switchback(slots).tolist()
        periods = {}
        for key, plan, own, is_switchback in zip(keys, planned, seen, switchbacks, strict=True):
            if not any(own):
                own = []
            periods[key] = Planned([plan], [], own, is_switchback=is_switchback)
        return periods

    def _fill_designs(self) -> None:
        slots, ends = self._slots_by(DESIGN)
        pairs = np.ascontiguousarray(self._table.slots[slots][:, [PERIOD, DESIGN]])

        @cache
        def designs_of(content: bytes) -> dict[str, Design]:
            own = np.frombuffer(content, np.int64).reshape(-1, 2).tolist()
            return {self._table.keys[place]: Design(design) for place, design in own}

        for row, (first, last) in zip(self._rows, pairwise(ends.tolist()), strict=True):
            if not row.has_counts:
                row.state.log.designs = row.stored_designs = designs_of(pairs[first:last].tobytes())

    def _fill_counts(self) -> None:
        slots, ends = self._slots_by(ARRIVAL)
        lengths = np.diff(ends)
        shapes = self._arms * (lengths.max() + 1) + lengths
        for shape in np.unique(shapes):
            places = np.flatnonzero(shapes == shape)
            own_slots = slots[ends[places, None] + np.arange(lengths[places[0]])]
            by_period = self._cells_of(own_slots, self._arms[places[0]], (TRIALS, TOTAL, SCATTER))
            periods = self._table.slots[own_slots, PERIOD]
            rows = [self._rows[place] for place in places.tolist()]
            for row, own_periods, own_counts, sums in zip(rows, periods, by_period, summed(by_period), strict=True):
                if not row.has_counts:
                    row.state.counts = sums
                    self._set_periods(row, own_periods.tobytes(), own_counts)
            _take_answers([row for row in rows if not row.has_counts])

    def _set_periods(self, row: EpisodeRow, places: bytes, counts: Floats) -> None:
        log = row.state.log
        keys = self._keys_of(places)
        if keys and (keys != (START,) or log.keeps_lone_start):
            log.keys = keys
            log.names = self._names_of(places)
            log.counts = counts
            log.arrange()


def _take_answers(rows: list[EpisodeRow]) -> None:
    """Trials that were counted since the pending ones were stored are no longer pending."""
    if not rows:
        return
    states = [row.state for row in rows]
    answered = np.array([state.counts[0] for state in states]) - np.array([row.answered for row in rows])
    pending = np.array([state.pending for state in states])
    patience = np.array([[state.patience] for state in states])
    left = np.where(
        (answered > 0).any(axis=1, keepdims=True), still_pending(pending, answered.clip(0), patience), pending
    )
    for row, own in zip(rows, left, strict=True):
        row.state.pending = own
        row.answered = None
