"""Reading and writing many rows at once, on either database."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

MOST_PARAMETERS = 10_000  # in one statement; SQLite takes 32,766 and PostgreSQL 65,535


def select_among(
    connection: sa.Connection, query: Any, column: sa.ColumnElement[Any], values: Collection[Any]
) -> list[Any]:
    """The rows of `query` whose `column` has one of `values`."""
    listed = list(values)
    shares = (listed[start : start + MOST_PARAMETERS] for start in range(0, len(listed), MOST_PARAMETERS))
    query = query.where(column.in_(sa.bindparam("among", expanding=True)))  # quicker than giving it the list
    return [row for share in shares for row in connection.execute(query, {"among": share}).all()]


def upsert(connection: sa.Connection, table: sa.Table, rows: Sequence[dict[str, Any]]) -> None:
    """Insert rows, or overwrite those that have their primary key."""
    if rows:
        connection.execute(_upsert(connection.dialect.name, table), rows)


@cache
def _upsert(dialect: str, table: sa.Table) -> sa.Insert:
    insert = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    others = {column.name: insert.excluded[column.name] for column in table.columns if not column.primary_key}
    return insert.on_conflict_do_update(index_elements=table.primary_key.columns, set_=others)
