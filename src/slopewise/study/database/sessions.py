"""Who is signed in to the console."""

import time

import sqlalchemy as sa

from slopewise.study.database.schema import sessions
from slopewise.study.database.transaction import Transaction


def begin_session(transaction: Transaction, key: bytes, who: str, seconds: float) -> None:
    transaction.connection.execute(sessions.delete().where(sessions.c.ends < time.time()))
    transaction.connection.execute(sessions.insert(), {"key": key, "who": who, "ends": time.time() + seconds})


def user_of_session(transaction: Transaction, key: bytes) -> str | None:
    query = sa.select(sessions.c.who).where(sessions.c.key == key, sessions.c.ends > time.time())
    who: str | None = transaction.connection.scalar(query)
    return who


def end_session(transaction: Transaction, key: bytes) -> None:
    transaction.connection.execute(sessions.delete().where(sessions.c.key == key))
