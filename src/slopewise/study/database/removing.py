"""Deleting a study, deleting and renaming episodes, and deleting single rows."""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from slopewise.model.names import AnyName, loose_key
from slopewise.study.database.journal import forget_episodes
from slopewise.study.database.rows import EpisodeRow, name_as_json
from slopewise.study.database.schema import (
    assignments,
    changes,
    counts,
    episodes,
    metadata,
    packs,
    payoffs,
    plans,
    studies,
)
from slopewise.study.database.statements import MOST_PARAMETERS, select_among
from slopewise.study.database.transaction import Transaction


def delete_empty_study(transaction: Transaction) -> None:
    """Delete a study that has no episodes."""
    for table in reversed(metadata.sorted_tables):
        if "study" in table.c:
            transaction.connection.execute(table.delete().where(table.c.study == transaction.id))
    transaction.connection.execute(studies.delete().where(studies.c.id == transaction.id))


def delete_episodes(transaction: Transaction, ids: Sequence[int]) -> None:
    """Delete them with all that they have. The log keeps their changes, as changes to the study."""
    connection = transaction.connection
    key = sa.select(episodes.c.key).where(episodes.c.id == changes.c.episode).scalar_subquery()
    for start in range(0, len(ids), MOST_PARAMETERS):
        some = ids[start : start + MOST_PARAMETERS]
        connection.execute(
            changes.update().where(changes.c.episode.in_(some)).values(episode=None, what=key + ": " + changes.c.what)
        )
        for table in metadata.sorted_tables:
            if "episode" in table.c and table is not changes:
                connection.execute(table.delete().where(table.c.episode.in_(some)))
        connection.execute(episodes.delete().where(episodes.c.id.in_(some)))
    if ids:
        forget_episodes(transaction, set(ids))
        connection.execute(packs.delete().where(packs.c.study == transaction.id))
        transaction.unstored_packs = {}
        transaction.invalidate_fits()
        transaction.count_edit()


def rename_episode(transaction: Transaction, row: EpisodeRow, key: str, name: AnyName) -> None:
    values = {"key": key, "loose": loose_key(key), "name": name_as_json(name), "version": row.version + 1}
    transaction.connection.execute(episodes.update().where(episodes.c.id == row.id).values(values))
    transaction.invalidate_fits()
    transaction.count_edit()


def delete_rows(transaction: Transaction, table: sa.Table, keys: Sequence[tuple[Any, ...]]) -> None:
    """Delete the rows with these primary keys."""
    names = [f"key_{column.name}" for column in table.primary_key]
    is_it = (column == sa.bindparam(name) for column, name in zip(table.primary_key, names, strict=True))
    if keys:
        transaction.connection.execute(
            table.delete().where(*is_it), [dict(zip(names, key, strict=True)) for key in keys]
        )


def arms_in_use(transaction: Transaction, ids: Collection[int]) -> dict[int, int]:
    """Return how many of each episode's arms its counts, plans and visitors reach, if it has any."""
    widths: dict[int, int] = {}
    for table in (counts, plans, assignments):
        query = sa.select(table.c.episode, sa.func.max(table.c.arm)).group_by(table.c.episode)
        for number, last in select_among(transaction.connection, query, table.c.episode, ids):
            widths[number] = max(widths.get(number, 0), last + 1)
    return widths


def listed_arms_with_counts(transaction: Transaction, arms: Collection[int]) -> list[int]:
    """Return those of these positions in the study's list that some episode has counts for."""
    has_list = episodes.c.study == transaction.id, episodes.c.arms == ""
    query = sa.select(counts.c.arm).join(episodes, episodes.c.id == counts.c.episode).distinct()
    return list(transaction.connection.scalars(query.where(*has_list, counts.c.arm.in_(list(arms)))))


def last_paid_periods(transaction: Transaction, ids: Collection[int]) -> dict[int, str]:
    """Return each episode's last period that has payoffs of its own, if any has."""
    query = sa.select(payoffs.c.episode, sa.func.max(payoffs.c.period)).group_by(payoffs.c.episode)
    return {row[0]: row[1] for row in select_among(transaction.connection, query, payoffs.c.episode, ids)}


def set_columns(transaction: Transaction, number: int, values: dict[str, Any]) -> None:
    """Change an episode's row, as it is stored."""
    change = episodes.update().where(episodes.c.id == number)
    transaction.connection.execute(change.values(values | {"version": episodes.c.version + 1}))
    transaction.count_edit()


def keys_of(transaction: Transaction, ids: Collection[int]) -> list[str]:
    """Return the keys of those of these episodes that exist."""
    query = sa.select(episodes.c.key).where(episodes.c.study == transaction.id)
    return [key for (key,) in select_among(transaction.connection, query, episodes.c.id, ids)]
