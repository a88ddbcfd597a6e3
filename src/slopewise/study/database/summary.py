"""A line for each episode of a study."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from slopewise.model.names import AnyName
from slopewise.study.database.rows import name_from_json, status_of
from slopewise.study.database.schema import counts, episodes, metrics
from slopewise.study.database.transaction import IS_OPEN, Transaction


class Entry(NamedTuple):
    """One episode's line in `Study.summary`: its name and state, and all its stored trials and reward before payoff."""

    episode: AnyName
    state: str  # "open", "paused", "closed", or "imported" for a finished test that came in whole
    trials: int
    reward: float


def entries(transaction: Transaction) -> list[Entry]:
    trials = sa.func.sum(sa.cast(counts.c.trials, sa.Double))  # a sum of whole numbers could overflow
    query = sa.select(*episodes.c["name", "closed", "dormant", "paused"], trials, sa.func.sum(counts.c.total))
    query = query.select_from(episodes.outerjoin(counts)).where(episodes.c.study == transaction.id)
    found: Iterable[Any] = transaction.connection.execute(query.group_by(episodes.c.id).order_by(episodes.c.position))
    with transaction.decoding():
        return [
            Entry(name_from_json(name), status_of(closed, dormant, paused), int(tried or 0), reward or 0.0)
            for name, closed, dormant, paused, tried, reward in found
        ]


def episode_names(transaction: Transaction, only_open: bool = False) -> list[AnyName]:
    query = sa.select(episodes.c.name).where(episodes.c.study == transaction.id)
    if only_open:
        query = query.where(IS_OPEN)
    with transaction.decoding():
        return list(map(name_from_json, transaction.connection.scalars(query.order_by(episodes.c.position))))


def metric_names(transaction: Transaction) -> set[str]:
    """Return the names of the metrics that any episode has recorded."""
    query = sa.select(metrics.c.metric).join(episodes).where(episodes.c.study == transaction.id).distinct()
    return set(transaction.connection.scalars(query))
