"""A line for each episode of a study."""

import json
from typing import NamedTuple

import sqlalchemy as sa

from slopewise.model.types import AnyName
from slopewise.storage.encoding import decode_name
from slopewise.storage.ledger import Ledger
from slopewise.storage.rows import unpacked
from slopewise.storage.schema import episodes


class Entry(NamedTuple):
    episode: AnyName
    state: str  # "open", "closed", or "imported" for a finished test that came in whole
    trials: int
    reward: float


def entries(ledger: Ledger) -> list[Entry]:
    query = sa.select(episodes.c.name, episodes.c.closed, episodes.c.dormant, episodes.c.counts)
    found, lines = (
        ledger.connection.execute(query.where(episodes.c.study == ledger.id).order_by(episodes.c.position)),
        [],
    )
    with ledger.decoding():
        for name, closed, dormant, counts in found:
            trials, reward, _ = unpacked(counts, len(ledger.arms)).sum(axis=1).tolist()
            state = "closed" if closed else "imported" if dormant else "open"
            lines.append(Entry(decode_name(json.loads(name)), state, int(trials), reward))
    return lines
