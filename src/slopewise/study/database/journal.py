"""The table of imports: who made each, and every row as it was before and after, so that it can be taken back."""

import json
import time
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from slopewise.model.errors import InputError
from slopewise.study.database.schema import episodes, imports, metadata
from slopewise.study.database.statements import MOST_KEYS, select_among
from slopewise.study.database.transaction import Transaction

KEPT_IMPORTS = 100  # the latest, that can be taken back
Values = tuple[Any, ...]  # of a table's columns, in order


class Edit(NamedTuple):
    """What an import did to one row."""

    before: Values | None  # None if there was none
    after: Values


class Import(NamedTuple):
    """An import that changed the study."""

    id: int
    made: float  # Unix time
    who: str
    what: str
    can_be_undone: bool  # False once it has been, or is too old


def rows_at(transaction: Transaction, table: sa.Table, wanted: Iterable[Values]) -> dict[Values, Values]:
    """Return the stored rows that have the primary keys of these, and perhaps others, by that key."""
    width = len(table.primary_key)
    keys = [row[:width] for row in wanted]
    query = sa.select(table)
    if "period" in table.c and len(periods := {key[1] for key in keys}) <= MOST_KEYS:
        query = query.where(table.c.period.in_(periods))
    found = select_among(transaction.connection, query, table.c[0], {key[0] for key in keys})
    return {row[:width]: row for row in map(tuple, found)}


class Journal:
    """Takes note of a transaction's writes to the tables that go by episode and period, and to episodes' settings."""

    def __init__(self, transaction: Transaction, ids: Sequence[int]) -> None:
        """`ids` are those of the stored episodes that the import is about."""
        self._transaction = transaction
        self._episodes = rows_at(transaction, episodes, [(number,) for number in ids])
        self._listed = len(transaction.listed or ())
        self._undone_arms = transaction.undone_arms()
        self._edits: dict[str, dict[Values, Edit]] = defaultdict(dict)
        transaction.before_writing = self._note

    def _note(self, table: sa.Table, rows: list[Values]) -> None:
        stored = rows_at(self._transaction, table, rows)
        edits = self._edits[table.name]
        width = len(table.primary_key)
        for row in rows:
            key = row[:width]
            edits[key] = Edit(edits[key].before if key in edits else stored.get(key), row)

    def store(self, ids: Sequence[int], what: str) -> int:
        """Store the import, and return its id. `ids` are those of the episodes whose own row it may have written."""
        transaction = self._transaction
        transaction.before_writing = None
        for key, row in rows_at(transaction, episodes, [(number,) for number in ids]).items():
            self._edits[episodes.name][key] = Edit(self._episodes.get(key), row)
        tables = {name: list(edits.values()) for name, edits in self._edits.items()}
        listed = self._listed, len(transaction.listed or ())
        ours = imports.c.study == transaction.id
        number = 1 + (transaction.connection.scalar(sa.select(sa.func.max(imports.c.number)).where(ours)) or 0)
        values = {"study": transaction.id, "number": number, "made": time.time(), "who": transaction.user, "what": what}
        offered_again = [arm for arm in self._undone_arms if transaction.active[arm]]
        content = _packed({"tables": tables, "listed": listed, "offered_again": offered_again})
        transaction.connection.execute(imports.insert(), values | {"edits": content})
        too_old = imports.c.number == number - KEPT_IMPORTS
        transaction.connection.execute(imports.update().where(ours, too_old).values(edits=None))
        return number


def imports_of(transaction: Transaction) -> list[Import]:
    """Return them, the latest first."""
    query = sa.select(*imports.c["number", "made", "who", "what"], imports.c.edits.is_not(None))
    found = transaction.connection.execute(
        query.where(imports.c.study == transaction.id).order_by(imports.c.number.desc())
    )
    return list(map(Import._make, found))


def take_edits(transaction: Transaction, number: int) -> tuple[dict[sa.Table, list[Edit]], list[int]]:
    """Return an import's edits by table, and the positions of the listed arms that it brought. They are then gone."""
    own = imports.c.study == transaction.id, imports.c.number == number
    found = transaction.connection.execute(sa.select(imports.c.edits).where(*own)).first()
    if found is None:
        raise InputError(f"there is no import {number}")
    if found.edits is None:
        raise InputError(f"import {number} has been taken back already, or is older than the latest {KEPT_IMPORTS}")
    transaction.connection.execute(imports.update().where(*own).values(edits=None))
    with transaction.decoding():
        stored = json.loads(zlib.decompress(found.edits))
        tables = {metadata.tables[name]: edits for name, edits in stored["tables"].items()}
        edits = {
            table: [Edit(before and _decoded(table, before), _decoded(table, after)) for before, after in own_edits]
            for table, own_edits in tables.items()
        }
    return edits, [*stored.get("offered_again", ()), *range(*stored["listed"])]


def forget_episodes(transaction: Transaction, ids: Collection[int]) -> None:
    """Take deleted episodes out of every import's edits. Their data should go, and SQLite may use their ids again."""
    connection = transaction.connection
    ours = imports.c.study == transaction.id
    for number in connection.scalars(sa.select(imports.c.number).where(ours, imports.c.edits.is_not(None))).all():
        own = ours, imports.c.number == number
        with transaction.decoding():
            stored = json.loads(
                zlib.decompress(connection.execute(sa.select(imports.c.edits).where(*own)).scalar_one())
            )
        kept = {name: [edit for edit in edits if edit[1][0] not in ids] for name, edits in stored["tables"].items()}
        if kept != stored["tables"]:
            connection.execute(imports.update().where(*own).values(edits=_packed(stored | {"tables": kept})))


def _packed(edits: dict[str, Any]) -> bytes:
    return zlib.compress(json.dumps(edits, default=bytes.hex, separators=(",", ":")).encode(), 1)


def _decoded(table: sa.Table, values: list[Any]) -> Values:
    pairs = zip(table.columns, values, strict=True)
    return tuple(bytes.fromhex(value) if value and isinstance(c.type, sa.LargeBinary) else value for c, value in pairs)
