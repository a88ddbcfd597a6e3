"""Visitors' assignments, and the receipts of their outcomes."""

import datetime
import hashlib
import json
import os
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa

from slopewise.model.errors import InputError
from slopewise.study.database.schema import assignments, episodes, receipts
from slopewise.study.database.statements import select_among, upsert
from slopewise.study.database.transaction import Transaction

SECRET = "SLOPEWISE_VISITOR_SECRET"
_of_visitors = sa.select(assignments).where(assignments.c.visitor.in_(sa.bindparam("visitors", expanding=True)))
_ASSIGNED = _of_visitors.where(assignments.c.episode.in_(sa.bindparam("episodes", expanding=True)))


class Purchase(NamedTuple):
    """What a visitor brought in an earlier period of a switchback."""

    period: str
    arm: int
    reward: float


class Assignment(NamedTuple):
    visitor: bytes
    episode: int
    arm: int
    period: str
    probability: float
    made: float
    reward: float
    moved: bool | None = None
    earlier: str | None = None

    def purchases(self) -> list[Purchase]:
        """Return those of the visitor's earlier periods, the oldest first."""
        return [Purchase(*own) for own in json.loads(self.earlier or "[]")]

    def with_purchases(self, purchases: Iterable[Purchase]) -> "Assignment":
        kept = [own for own in purchases if own.reward]
        if not kept:
            return self._replace(earlier=None)
        return self._replace(earlier=json.dumps(kept))


def key_of_visitors(transaction: Transaction, create: bool) -> bytes | None:
    """Return the key that hashes visitors: the study's random salt, mixed with any secret in the environment."""
    if "visitors" not in transaction.settings and not create:
        return None
    stored = transaction.settings.get("visitors") or {"salt": secrets.token_hex(32)}
    key = hashlib.blake2b(os.fsencode(stored["salt"] + os.environ.get(SECRET, "")), digest_size=32).digest()
    if "check" not in stored:
        transaction.change_settings(visitors=stored | {"check": digest(key, "check").hex()})
    elif stored["check"] != digest(key, "check").hex():
        raise InputError(f"{SECRET} is not as it was when the study {transaction.name!r} got its first visitor")
    return key


def digest(key: bytes, text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16, key=key).digest()


def assigned(
    transaction: Transaction, visitors: Collection[bytes], among: Collection[int]
) -> dict[tuple[bytes, int], Assignment]:
    """Return these visitors' assignments in the episodes with those ids."""
    # With a list of episodes as well, the database would try every pair.
    query = _of_visitors if len(among) > 4 else _ASSIGNED
    values = {"visitors": list(visitors), "episodes": list(among)}
    return {(row[0], row[1]): Assignment(*row) for row in transaction.connection.execute(query, values).all()}


def episodes_met(transaction: Transaction, visitor: bytes, most: int) -> list[str]:
    """Return the keys of the latest episodes that a visitor was assigned in."""
    query = sa.select(episodes.c.key).join(assignments).where(assignments.c.visitor == visitor)
    return list(transaction.connection.scalars(query.order_by(assignments.c.made.desc()).limit(most)))


def all_assignments(transaction: Transaction) -> Iterator[Any]:
    """Yield every assignment. They are read a page at a time, as there may be millions."""
    order = assignments.c["visitor", "episode"]
    after = (b"", 0)
    query = sa.select(assignments).order_by(*order).limit(10_000)
    while page := transaction.connection.execute(query.where(sa.tuple_(*order) > after)).all():
        yield from page
        after = page[-1].visitor, page[-1].episode


def store_assignments(transaction: Transaction, made: Iterable[Assignment]) -> None:
    upsert(transaction.connection, assignments, made)


def erase_assignments(transaction: Transaction, visitor: bytes) -> int:
    transaction.connection.execute(receipts.delete().where(receipts.c.visitor == visitor))
    return transaction.connection.execute(assignments.delete().where(assignments.c.visitor == visitor)).rowcount


def erase_older(transaction: Transaction, before: float, most: int) -> int:
    """Delete up to `most` assignments that were made before that time, with their receipts. Returns how many."""
    ours = assignments.c.episode.in_(sa.select(episodes.c.id).where(episodes.c.study == transaction.id))
    query = sa.select(*assignments.c["visitor", "episode"]).where(ours, assignments.c.made < before).limit(most)
    old = [{"who": visitor, "where": episode} for visitor, episode in transaction.connection.execute(query)]
    if not old:
        return 0
    for table in (receipts, assignments):
        own = table.c.visitor == sa.bindparam("who"), table.c.episode == sa.bindparam("where")
        transaction.connection.execute(table.delete().where(*own), old)
    return len(old)


def mark_moved(transaction: Transaction, marks: Iterable[tuple[Assignment, bool]]) -> None:
    own = assignments.c.visitor == sa.bindparam("who"), assignments.c.episode == sa.bindparam("where")
    values = [{"who": one.visitor, "where": one.episode, "moved": moved} for one, moved in marks]
    transaction.connection.execute(assignments.update().where(*own), values)


def receipts_of(
    transaction: Transaction, among: Collection[int], ids: Collection[bytes]
) -> dict[tuple[int, bytes], bytes]:
    """Return the digest of what was sent under each of these outcome ids, by episode and id."""
    query = sa.select(receipts).where(receipts.c.episode.in_(among))
    return {
        (episode, own): content
        for episode, own, content, _ in select_among(transaction.connection, query, receipts.c.id, ids)
    }


def store_receipts(transaction: Transaction, fresh: Iterable[tuple[int, bytes, bytes, bytes]]) -> None:
    upsert(transaction.connection, receipts, fresh)


def days_served(transaction: Transaction, among: Collection[int]) -> dict[int, set[tuple[str, str]]]:
    """Return, for each of these episodes, the (period, UTC date) pairs on which visitors were assigned."""
    served = defaultdict(set)
    if "visitors" in transaction.settings:
        shift = 0 if transaction.connection.dialect.name == "sqlite" else 0.5  # PostgreSQL rounds, and SQLite cuts
        day = sa.cast(assignments.c.made / 86_400 - shift, sa.Integer)
        query = sa.select(assignments.c.episode, assignments.c.period, day).distinct()
        for episode, period, number in select_among(transaction.connection, query, assignments.c.episode, among):
            served[episode].add((period, str(datetime.date(1970, 1, 1) + datetime.timedelta(number))))
    return served
