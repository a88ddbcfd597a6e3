"""Reading and writing many rows at once, on either database."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from itertools import islice
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

MANY_ROWS = 5000  # in one write, past which SQLite is given a larger cache
MOST_ROWS = 50_000  # in one statement, which bounds the memory of a large write
MOST_KEYS = 1000  # of periods in a query; past that, all are read
MOST_PARAMETERS = 10_000  # in one statement; SQLite takes 32,766 and PostgreSQL 65,535


def select_among(
    connection: sa.Connection, query: Any, column: sa.ColumnElement[Any], values: Collection[Any]
) -> list[Any]:
    """Return the rows of `query` whose `column` has one of `values`."""
    listed = list(values)
    query = query.where(column.in_(sa.bindparam("among", expanding=True)))  # quicker than giving it the list
    found: list[Any] = []
    for start in range(0, len(listed), MOST_PARAMETERS):
        found += connection.execute(query, {"among": listed[start : start + MOST_PARAMETERS]}).all()
    return found


def upsert(
    connection: sa.Connection,
    table: sa.Table,
    rows: Iterable[tuple[Any, ...]],
    adding: tuple[str, ...] = (),
    keeping: tuple[str, ...] = (),
) -> None:
    """Insert rows, which have the table's columns in order, and no two of them the same primary key.

    Where a row's primary key is taken, the stored row is overwritten; but the columns in `adding` are added to, and
    those in `keeping` stay as they are.
    """
    rows = iter(rows)
    while listed := list(islice(rows, MOST_ROWS)):
        if connection.dialect.name == "postgresql" and len(listed) > 1:
            arrays = tuple(map(_as_array, table.columns, zip(*listed, strict=True)))
            connection.exec_driver_sql(_upsert_sql(table, _from_arrays(table), adding, keeping), arrays)
            continue
        if len(listed) > MANY_ROWS:
            connection.exec_driver_sql("PRAGMA cache_size = -65536")  # KiB; with less, pages are written more than once
        marks = ", ".join([_placeholder(connection)] * len(table.columns))
        connection.exec_driver_sql(_upsert_sql(table, f"VALUES ({marks})", adding, keeping), listed)


def update_by_id(
    connection: sa.Connection, table: sa.Table, columns: Sequence[str], rows: Iterable[tuple[Any, ...]]
) -> None:
    """Set some columns of many rows. Each row has their values, and then its id."""
    mark = _placeholder(connection)
    changes = ", ".join(f'"{column}" = {mark}' for column in columns)
    if listed := list(rows):
        connection.exec_driver_sql(f"UPDATE {table.name} SET {changes} WHERE id = {mark}", listed)


def _placeholder(connection: sa.Connection) -> str:
    return "?" if connection.dialect.name == "sqlite" else "%s"


def _as_array(column: sa.ColumnElement[Any], values: Iterable[Any]) -> list[Any]:
    """Return the values in the column's own type, since the driver refuses an array that mixes 1 and 1.5."""
    kind = column.type.python_type
    return [None if value is None else kind(value) for value in values]


@cache
def _from_arrays(table: sa.Table) -> str:
    """Return PostgreSQL's query for rows that are sent as an array for each column, which is the quicker way."""
    arrays = (f"%s::{column.type.compile(postgresql.dialect())}[]" for column in table.columns)  # type: ignore[no-untyped-call]
    return f"SELECT * FROM unnest({', '.join(arrays)})"


@cache
def _upsert_sql(table: sa.Table, rows: str, adding: tuple[str, ...], keeping: tuple[str, ...]) -> str:
    """Return an upsert's SQL. Binding each row through SQLAlchemy would take several times as long as storing it."""
    changes = []
    for column in table.columns:
        if column.name in adding:
            changes.append(f'"{column.name}" = {table.name}."{column.name}" + excluded."{column.name}"')
        elif not column.primary_key and column.name not in keeping:
            changes.append(f'"{column.name}" = excluded."{column.name}"')
    names = ", ".join(f'"{column.name}"' for column in table.columns)
    key = ", ".join(f'"{column.name}"' for column in table.primary_key)
    return f"INSERT INTO {table.name} ({names}) {rows} ON CONFLICT ({key}) DO UPDATE SET {', '.join(changes)}"
