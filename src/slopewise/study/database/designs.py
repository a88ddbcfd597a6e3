"""The table of designs: how a period's trials were assigned, where a plan or the user has said so."""

from collections.abc import Iterable

from slopewise.model.designs import Design
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.schema import designs
from slopewise.study.database.transaction import Transaction


def save_designs(transaction: Transaction, rows: Iterable[EpisodeRow]) -> None:
    """Store the designs that have changed since the rows were read. Store their periods' counts or plans first."""
    changed = []
    for row in rows:
        stored = row.stored_designs
        row.stored_designs = row.state.log.designs
        if stored is not row.stored_designs:
            changed += [
                (row.id, key, design) for key, design in row.stored_designs.items() if stored.get(key) != design
            ]
    put_designs(transaction, changed)


def put_designs(transaction: Transaction, changed: list[tuple[int, str, Design]]) -> None:
    """Store the design of each of these episodes and periods."""
    if changed:
        transaction.put(designs, ((episode, key, int(design)) for episode, key, design in changed))
        transaction.touch_periods({key: key for _, key, _ in changed})
