"""Storing what has changed in episodes, other than their counts and plans."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from slopewise.compiled.types import Floats
from slopewise.model.metrics import Metrics, checked_metrics
from slopewise.model.names import loose_key
from slopewise.study.database.designs import save_designs
from slopewise.study.database.rows import (
    PROGRESS_COLUMNS,
    SETTINGS_COLUMNS,
    EpisodeRow,
    name_as_json,
    packed,
    progress_columns,
    settings_columns,
)
from slopewise.study.database.schema import episodes, metrics, payoffs
from slopewise.study.database.statements import MOST_KEYS, select_among, update_by_id, upsert
from slopewise.study.database.transaction import Transaction


def save(transaction: Transaction, rows: Sequence[EpisodeRow]) -> None:
    """Store the rows' settings, progress, metrics and new payoffs, and log their changes."""
    insert_new(transaction, rows)
    changed = []
    for row in rows:
        settings = settings_columns(row)
        if settings != row.stored_settings or row.changes:
            row.stored_settings = settings
            row.version += 1
            changed.append((*settings, row.version, row.id))
    update_by_id(transaction.connection, episodes, (*SETTINGS_COLUMNS, "version"), changed)
    save_progress(transaction, rows)
    if changed:
        transaction.count_edit()

    _save_metrics(transaction, rows)
    repriced = (
        (row.id, key, row.state.log.at(row.state.log.places[key]).payoff) for row in rows for key in row.repriced
    )
    put_payoffs(transaction, [(episode, key, payoff) for episode, key, payoff in repriced if payoff is not None])
    transaction.log([(row.id, what) for row in rows for what in row.changes])
    for row in rows:
        row.changes.clear()
        row.repriced = ()
    if not transaction.has_own_payoffs() and any(row.traits.payoff is not None for row in rows):
        transaction.change_settings(paid=True)


def save_progress(transaction: Transaction, rows: Sequence[EpisodeRow]) -> None:
    """Store only what a decision changes, for rows whose settings are as they were read."""
    values = []
    for row in rows:
        row.traffic_record.text = row.traffic_record.encoded(row.state.log.traffic)
        values.append((*progress_columns(row), row.traffic_record.text, row.id))
    update_by_id(transaction.connection, episodes, (*PROGRESS_COLUMNS, "traffic"), values)
    save_designs(transaction, rows)


def insert_new(transaction: Transaction, rows: Iterable[EpisodeRow]) -> None:
    """Store the rows that are new, which gives them their ids."""
    new = sorted((row for row in rows if not row.id), key=lambda row: row.position)
    if not new:
        return
    values = []
    for row in new:
        row.stored_settings = settings_columns(row)
        own = dict(zip(SETTINGS_COLUMNS + PROGRESS_COLUMNS, row.stored_settings + progress_columns(row), strict=True))
        own |= {"study": transaction.id, "position": row.position, "version": row.version}
        values.append(own | {"key": row.key, "loose": loose_key(row.key), "name": name_as_json(row.name)})
    transaction.connection.execute(episodes.insert(), values)
    query = sa.select(episodes.c.id).where(episodes.c.study == transaction.id, episodes.c.position >= new[0].position)
    for row, number in zip(new, transaction.connection.scalars(query.order_by(episodes.c.position)), strict=True):
        row.id = number


def wake(transaction: Transaction, ids: Iterable[int]) -> None:
    """Make imported episodes running ones."""
    change = episodes.update().where(episodes.c.id.in_(list(ids)), episodes.c.dormant)
    transaction.connection.execute(change.values(dormant=False, version=episodes.c.version + 1))
    transaction.count_edit()
    transaction.invalidate_fits()


def _save_metrics(transaction: Transaction, rows: Iterable[EpisodeRow]) -> None:
    values = []
    for row in rows:
        stored = row.stored_metrics or Metrics()
        if len(row.state.log.metrics) > len(stored):
            checked_metrics(dict.fromkeys(row.state.log.metrics.names(), 0))  # or its export could not be read back
        for place, sums in row.state.log.metrics.items():
            if stored.get(place) != sums:
                name, key, arm = place
                values.append((row.id, key, int(arm), name, *map(float, sums)))
        row.stored_metrics = Metrics(row.state.log.metrics)
    transaction.put(metrics, values)


def add_late_metrics(transaction: Transaction, by_episode: Iterable[tuple[int, Metrics]]) -> None:
    """Add totals that came without trials to the stored metrics, without reading those."""
    values = [(episode, key, arm, name, *sums) for episode, own in by_episode for (name, key, arm), sums in own.items()]
    upsert(transaction.connection, metrics, values, adding=("total", "late"), keeping=("trials", "scatter", "records"))


def payoffs_in(transaction: Transaction, ids: Sequence[int], keys: Sequence[str]) -> dict[tuple[int, str], bytes]:
    """Return the packed payoffs of these episodes in these periods, and perhaps in others."""
    query = sa.select(payoffs)
    if len(keys) <= MOST_KEYS:
        query = query.where(payoffs.c.period.in_(keys))
    found = select_among(transaction.connection, query, payoffs.c.episode, ids)
    return {(episode, key): content for episode, key, content in found}


def put_payoffs(transaction: Transaction, rows: Iterable[tuple[int, str, Floats]]) -> None:
    """Store what each arm paid, for each of these episodes and periods."""
    transaction.put(payoffs, ((episode, key, packed(payoff)) for episode, key, payoff in rows))
