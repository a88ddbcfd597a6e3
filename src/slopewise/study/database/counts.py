"""The table of counts: a row for each episode, period, arm and source. A period's outcomes are its rows, pooled."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from slopewise.compiled.types import Ints
from slopewise.model.cells import Cell
from slopewise.model.names import AnyName
from slopewise.study.database.schema import IS_NOT_A_FILES_ROW, counts, memos
from slopewise.study.database.statements import MOST_KEYS, select_among, upsert
from slopewise.study.database.transaction import Transaction

# The sources of outcomes. Each file or named record has rows of its own, so that it counts once and can be replaced.
ROWS = "rows"  # a file's rows of an episode, arm and period
TOTALS = "totals"  # a file's totals so far, in the periods that they grew in
LATE = "late"  # a file's rows of late outcomes; with a batch, followed by ":" and its key
NAMED = "batch:"  # followed by the name under which a record is safe to send again
RECORDED = "recorded"  # records without a name
RECORDED_LATE = "recorded late"  # those without trials...
RECORDED_SQUARES = "recorded late, with squares"  # ...and those of them whose squares are known
SERVED = "served"  # the visitors that were assigned an arm
CREDITED = "credited"  # and their outcomes
# The kinds of memo.
PEAK = "peak"  # what a file's row was before it was last corrected downward
AHEAD = "ahead"  # the reward that a file had for served visitors beyond what was credited, and that is yet to be
CREDITED_THEN = "credited then"  # the reward that had been credited when a file set that lead
METRIC = "metric:"  # followed by a metric's name and a source: what that source added to the metric


class CountRows(NamedTuple):
    """Rows of the table, as its columns."""

    episodes: Ints
    periods: Sequence[str]  # keys
    arms: Ints
    sources: Sequence[str]
    cells: Cell

    def at(self, places: Ints) -> "CountRows":
        periods = [self.periods[place] for place in places.tolist()]
        sources = [self.sources[place] for place in places.tolist()]
        return CountRows(self.episodes[places], periods, self.arms[places], sources, self.cells.at(places))

    def followed_by(self, more: "CountRows") -> "CountRows":
        return CountRows(
            np.append(self.episodes, more.episodes),
            [*self.periods, *more.periods],
            np.append(self.arms, more.arms),
            [*self.sources, *more.sources],
            Cell(*map(np.append, self.cells, more.cells)),
        )


class CountRow(NamedTuple):
    episode: int
    period: str
    arm: int
    source: str
    cell: Cell


COUNT_COLUMNS = counts.c["episode", "period", "arm", "source", "trials", "total", "scatter"]


def as_columns(found: Sequence[Any]) -> CountRows:
    """Return fetched rows, which begin with COUNT_COLUMNS, as arrays."""
    columns = list(zip(*found, strict=True)) or [()] * len(COUNT_COLUMNS)
    cells = Cell(*np.array(columns[4:7], np.float64))  # null becomes NaN
    return CountRows(np.array(columns[0], np.int64), columns[1], np.array(columns[2], np.int64), columns[3], cells)


def as_rows(columns: CountRows) -> list[CountRow]:
    cells = map(Cell, *(field.tolist() for field in columns.cells))
    return list(
        map(CountRow, columns.episodes.tolist(), columns.periods, columns.arms.tolist(), columns.sources, cells)
    )


def counts_in(transaction: Transaction, episodes: Collection[int], keys: Collection[str]) -> CountRows:
    """Return these episodes' rows in these periods, and perhaps in others."""
    query = sa.select(*COUNT_COLUMNS)
    if len(keys) <= MOST_KEYS:
        query = query.where(counts.c.period.in_(keys))
    return as_columns(select_among(transaction.connection, query, counts.c.episode, episodes))


def counts_from(transaction: Transaction, episodes: Collection[int], sources: Collection[str]) -> list[CountRow]:
    """Return these episodes' rows from these sources, which are not ROWS. Rows that were emptied are left out."""
    wanted: list[Any] = [sa.text(IS_NOT_A_FILES_ROW)]
    if len(sources) <= MOST_KEYS:
        wanted.append(counts.c.source.in_(sources))
    # The index alone says which episodes have any, which spares reading all the rows of the others.
    owners = sa.select(counts.c.episode).where(*wanted).distinct()
    having = [row.episode for row in select_among(transaction.connection, owners, counts.c.episode, episodes)]
    query = sa.select(*COUNT_COLUMNS).where(*wanted, (counts.c.trials > 0) | (counts.c.total != 0))
    found = as_rows(as_columns(select_among(transaction.connection, query, counts.c.episode, having)))
    return [row for row in found if row.source in sources]


def episodes_with_counts(transaction: Transaction, episodes: Collection[int], key: str) -> set[int]:
    """Return those of these episodes that have any row in this period."""
    query = sa.select(counts.c.episode).where(counts.c.period == key).distinct()
    return {episode for (episode,) in select_among(transaction.connection, query, counts.c.episode, episodes)}


def periods_with_rows(transaction: Transaction, episodes: Collection[int]) -> list[tuple[int, str]]:
    """Return the episodes and periods in which files' rows have put trials."""
    query = sa.select(counts.c.episode, counts.c.period).where(counts.c.source == ROWS, counts.c.trials > 0).distinct()
    return select_among(transaction.connection, query, counts.c.episode, episodes)


def put_counts(transaction: Transaction, rows: CountRows, names: Mapping[str, AnyName]) -> None:
    """Store rows in place of any that were there. `names` has each period's, by key, in their order of arrival."""
    _write(transaction, rows, names, adding=())


def add_counts(transaction: Transaction, rows: CountRows, names: Mapping[str, AnyName]) -> None:
    """Add to rows, without reading them. That suits visitors, who bring no reward, and late outcomes."""
    _write(transaction, rows, names, adding=("trials", "total", "scatter"))


def columns_of(rows: Iterable[CountRow]) -> CountRows:
    return as_columns([(*row[:4], *row.cell) for row in rows])


def _write(transaction: Transaction, rows: CountRows, names: Mapping[str, AnyName], adding: tuple[str, ...]) -> None:
    if not len(rows.episodes):
        return
    written = set(rows.periods)
    arrivals = transaction.touch_periods({key: name for key, name in names.items() if key in written})
    scatters = [None if math.isnan(scatter) else scatter for scatter in rows.cells.scatter.tolist()]
    values = zip(
        rows.episodes.tolist(),
        rows.periods,
        rows.arms.tolist(),
        rows.sources,
        rows.cells.trials.astype(np.int64).tolist(),
        rows.cells.total.tolist(),
        scatters,
        map(arrivals.__getitem__, rows.periods),
        strict=True,
    )
    if adding:
        upsert(transaction.connection, counts, values, adding, keeping=("arrival",))
    else:
        transaction.put(counts, values, keeping=("arrival",))


def memos_of(
    transaction: Transaction, episodes: Collection[int], kinds: Collection[str]
) -> dict[tuple[int, str, int, str], Cell]:
    """Return the memos of these kinds, by episode, period, arm and kind."""
    if not kinds:
        return {}
    query = sa.select(memos).where(memos.c.kind.in_(kinds))
    found = select_among(transaction.connection, query, memos.c.episode, episodes)
    return {tuple(row[:4]): Cell(row.trials, row.total) for row in found}


def put_memos(transaction: Transaction, rows: Iterable[CountRow]) -> None:
    """Store cells that are remembered and not counted. A row's source is the kind of memo."""
    transaction.put(memos, ((*row[:4], int(row.cell.trials), float(row.cell.total)) for row in rows))


def within_lead(lead: float, reward: float) -> float:
    """Return the part of a reward that a file has brought already, if it is AHEAD by `lead`. Refunds are negative."""
    if lead * reward <= 0:
        return 0.0
    return min(lead, reward, key=abs)


def arms_by_arrival(transaction: Transaction, episode: int) -> list[int]:
    """Return an episode's arms that have counts, in the order in which their first ones came."""
    query = sa.select(counts.c.arm).where(counts.c.episode == episode).group_by(counts.c.arm)
    return list(transaction.connection.scalars(query.order_by(sa.func.min(counts.c.arrival), counts.c.arm)))
