"""A line for each episode of a study."""

import json
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from slopewise.formats.encoding import decode_name
from slopewise.model.names import AnyName
from slopewise.study.database.schema import episodes
from slopewise.study.database.transaction import IS_OPEN, Transaction


class Entry(NamedTuple):
    episode: AnyName
    state: str  # "open", "paused", "closed", or "imported" for a finished test that came in whole
    trials: int
    reward: float


def state_of(closed: bool, dormant: bool, paused: bool) -> str:
    return "closed" if closed else "imported" if dormant else "paused" if paused else "open"


def entries(transaction: Transaction) -> list[Entry]:
    query = sa.select(episodes.c.name, episodes.c.closed, episodes.c.dormant, episodes.c.counts, IS_OPEN)
    found, lines = (
        transaction.connection.execute(query.where(episodes.c.study == transaction.id).order_by(episodes.c.position)),
        [],
    )
    with transaction.decoding():
        for name, closed, dormant, counts, is_open in found:
            trials, reward, _ = np.frombuffer(counts, "<f8").reshape(3, -1).sum(axis=1).tolist()
            state = state_of(closed, dormant, not is_open)
            lines.append(Entry(decode_name(json.loads(name)), state, int(trials), reward))
    return lines
