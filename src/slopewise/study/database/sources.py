"""What each file or named record has put into a period, so that it counts once and can be replaced."""

import json
import math
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, TypeAlias

import sqlalchemy as sa

from slopewise.compiled.types import Floats
from slopewise.formats.encoding import dumps
from slopewise.model.pooling import between
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.schema import sources
from slopewise.study.database.statements import select_among, upsert
from slopewise.study.database.transaction import MOST_KEYS, Transaction


class Cell(NamedTuple):
    """One arm's outcomes. Without trials they are late ones, whose scatter is what they add to the squares, or NaN."""

    trials: float = 0.0
    total: float = 0.0
    scatter: float = 0.0

    def __str__(self) -> str:
        return f"{self.total:.10g} from {self.trials:,.0f} trials"

    def same(self, other: "Cell") -> bool:
        """Equal, but for the order in which floats were added."""
        return self.trials == other.trials and math.isclose(self.total, other.total, rel_tol=1e-11, abs_tol=1e-11)

    def plus(self, other: "Cell") -> "Cell":
        if self is EMPTY or other is EMPTY:
            return other if self is EMPTY else self
        apart = float(between(self.trials, self.total, other.trials, other.total))
        return Cell(self.trials + other.trials, self.total + other.total, self.scatter + other.scatter + apart)

    def minus(self, part: "Cell") -> "Cell":
        trials, total = self.trials - part.trials, self.total - part.total
        if part is EMPTY:
            return self
        if not trials:
            return EMPTY if self.same(part) else Cell(0.0, total, math.nan)
        if not part.trials:
            return Cell(trials, total, self.scatter)
        apart = float(between(part.trials, part.total, trials, total))
        return Cell(trials, total, max(self.scatter - part.scatter - apart, 0.0))


EMPTY = Cell()
Cells: TypeAlias = dict[int, Cell]  # by arm
Share: TypeAlias = tuple[int, str, str]  # an episode's id, a source, and a period's key


def cells_of(counts: Floats) -> Cells:
    return {arm: Cell(*cell) for arm, cell in enumerate(counts.T.tolist()) if cell[0] or cell[1]}


def read_shares(
    transaction: Transaction, rows: Iterable[EpisodeRow], names: Collection[str] | None, keys: Collection[str]
) -> dict[Share, Cells]:
    """Those from the sources of these names, and any others in the periods of these keys. None is every source."""
    everything = names is None or len(keys) > MOST_KEYS
    query = sa.select(sources).where(
        sa.true() if everything else sources.c.source.in_(names or ()) | sources.c.period.in_(keys)
    )
    found = select_among(transaction.connection, query, sources.c.episode, [row.id for row in rows if row.id])
    with transaction.decoding():
        return {
            (episode, source, period): {
                arm: Cell(n, total, math.nan if s is None else s) for arm, n, total, s in json.loads(text)
            }
            for episode, source, period, text in found
        }


def write_shares(transaction: Transaction, shares: Mapping[Share, Cells]) -> None:
    values = []
    for (episode, source, period), cells in shares.items():
        listed = [[arm, n, total, None if math.isnan(s) else s] for arm, (n, total, s) in cells.items()]
        values.append({"episode": episode, "source": source, "period": period, "cells": dumps(listed)})
    upsert(transaction.connection, sources, values)
