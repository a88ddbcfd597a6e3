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

    @property
    def episode(self) -> int:
        """The episode's id, which is the first column of every table that the journal covers."""
        return int(self.after[0])

    @property
    def period(self) -> str:
        """The period's key, which is the second column of each of those tables but that of episodes."""
        return str(self.after[1])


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
            before = edits[key].before if key in edits else stored.get(key)
            edits[key] = Edit(before, row)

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
    """Return the study's imports, the latest first."""
    query = sa.select(*imports.c["number", "made", "who", "what"], imports.c.edits.is_not(None))
    found = transaction.connection.execute(
        query.where(imports.c.study == transaction.id).order_by(imports.c.number.desc())
    )
    return list(map(Import._make, found))


def take_edits(transaction: Transaction, number: int) -> tuple[dict[sa.Table, list[Edit]], list[int]]:
    """Return an import's edits by table, and the positions of the listed arms that it brought.

    The edits are deleted from the journal, so that an import is undone only once.
    """
    own = imports.c.study == transaction.id, imports.c.number == number
    found = transaction.connection.execute(sa.select(imports.c.edits).where(*own)).first()
    if found is None:
        raise InputError(f"there is no import {number}")
    if found.edits is None:
        raise InputError(f"import {number} has been taken back already, or is older than the latest {KEPT_IMPORTS}")
    transaction.connection.execute(imports.update().where(*own).values(edits=None))
    with transaction.decoding():
        stored = _unpacked(found.edits)
        edits = {}
        for name, own_edits in stored["tables"].items():
            table = metadata.tables[name]
            edits[table] = [_decoded_edit(table, edit) for edit in own_edits]
    return edits, [*stored.get("offered_again", ()), *range(*stored["listed"])]


def forget_episodes(transaction: Transaction, ids: Collection[int]) -> None:
    """Take deleted episodes out of every import's edits. Their data should go, and SQLite may use their ids again."""
    connection = transaction.connection
    ours = imports.c.study == transaction.id
    for number in connection.scalars(sa.select(imports.c.number).where(ours, imports.c.edits.is_not(None))).all():
        own = ours, imports.c.number == number
        content = connection.execute(sa.select(imports.c.edits).where(*own)).scalar_one()
        with transaction.decoding():
            stored = _unpacked(content)
        kept = {name: [edit for edit in edits if edit.episode not in ids] for name, edits in stored["tables"].items()}
        if kept != stored["tables"]:
            connection.execute(imports.update().where(*own).values(edits=_packed(stored | {"tables": kept})))


def _packed(edits: dict[str, Any]) -> bytes:
    return zlib.compress(json.dumps(edits, default=bytes.hex, separators=(",", ":")).encode(), 1)


def _unpacked(content: bytes) -> dict[str, Any]:
    """Return what `_packed` was given. Rows are still as JSON has them: lists, with binary columns in hexadecimal."""
    stored: dict[str, Any] = json.loads(zlib.decompress(content))
    stored["tables"] = {name: list(map(Edit._make, edits)) for name, edits in stored["tables"].items()}
    return stored


def _decoded_edit(table: sa.Table, edit: Edit) -> Edit:
    before = None if edit.before is None else _decoded(table, edit.before)
    return Edit(before, _decoded(table, edit.after))


def _decoded(table: sa.Table, values: Values) -> Values:
    row = []
    for column, value in zip(table.columns, values, strict=True):
        if value and isinstance(column.type, sa.LargeBinary):
            value = bytes.fromhex(value)
        row.append(value)
    return tuple(row)
