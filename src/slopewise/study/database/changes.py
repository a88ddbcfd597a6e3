"""Who changed what, and when."""

from typing import NamedTuple

import sqlalchemy as sa

from slopewise.study.database.schema import changes, episodes
from slopewise.study.database.transaction import Transaction


class Change(NamedTuple):
    """One entry of a study's log of changes: when it was made, by whom, in which episode, and what it did in words."""

    made: float  # Unix time
    who: str
    episode: str | None  # its key; None for a change to the whole study
    what: str


def changes_of(
    transaction: Transaction, episode: str | None = None, most: int | None = None, skip: int = 0
) -> list[Change]:
    """Return the logged changes, latest first: all, or those of the episode with that key."""
    query = sa.select(changes.c.made, changes.c.who, episodes.c.key, changes.c.what)
    query = query.select_from(changes.outerjoin(episodes, episodes.c.id == changes.c.episode))
    query = query.where(changes.c.study == transaction.id)
    if episode is not None:
        query = query.where(episodes.c.key == episode)
    found = transaction.connection.execute(query.order_by(changes.c.id.desc()).limit(most).offset(skip))
    return [Change(*row) for row in found]


def latest_change(transaction: Transaction) -> int:
    """Return the id of the study's latest logged change, or 0. It rises with each change."""
    query = sa.select(changes.c.id).where(changes.c.study == transaction.id).order_by(changes.c.id.desc()).limit(1)
    return transaction.connection.scalar(query) or 0


def changed_since(transaction: Transaction, change: int) -> list[str | None]:
    """Return the keys of the episodes changed after the change with this id; None stands for the whole study."""
    query = sa.select(episodes.c.key).select_from(changes.outerjoin(episodes)).distinct()
    return list(transaction.connection.scalars(query.where(changes.c.study == transaction.id, changes.c.id > change)))
