"""Summing a table's rows, a batch at a time, by the cells that say whose outcomes they are."""

import polars as pl

from slopewise.model.arms import MOST_ARMS
from slopewise.model.errors import InputError, some
from slopewise.model.history import MOST_CELLS
from slopewise.reading.dates import days_of
from slopewise.reading.gaps import STATE, Gaps
from slopewise.reading.labels import time_unit
from slopewise.reading.numbers import NumberReader
from slopewise.reading.outcomes import COUNTS, SCATTER, TOTAL, TRIALS, OutcomeColumns
from slopewise.reading.running import refuse_running
from slopewise.reading.table import METRIC, PART, ROW, WEIGHT

MOST_EPISODES = 1_000_000
LINE = "\0line"
SPELLINGS = 3  # until names are parsed, one arm may stand under several spellings


def summed_cells(
    numbers: NumberReader,
    gaps: Gaps,
    outcomes: OutcomeColumns,
    episodes: list[str],
    arms: list[str],
    others: list[str],
    features: list[str],
    cumulative: bool | None,
    add_up: bool,
) -> pl.DataFrame:
    """Return COUNTS for each distinct row of these columns, in order of appearance. Only features may be missing.

    `cumulative` rows stay apart. If that is None, rows that plainly are so are refused.
    """
    table = numbers.table
    keys = list(dict.fromkeys([*episodes, *arms, *others, *features]))
    if cumulative:
        keys.append(LINE)
    pieces = list[pl.DataFrame]()
    has_scatter = outcomes.family != "bernoulli"
    answers = not outcomes.trials and outcomes.family == "bernoulli"
    for batch in table.batches():
        batch = batch.with_columns(*(days_of(batch[c]) for c in keys if time_unit(table, c)), pl.lit(1).alias(WEIGHT))
        batch = batch.with_columns(pl.col(ROW).alias(LINE))
        batch = gaps.with_stand_ins(batch, outcomes.columns)
        if STATE not in keys:
            batch = batch.drop(STATE, strict=False)
        if answers:  # there are few different ones, so rows that are alike are read as one
            alike = batch.group_by(list(dict.fromkeys([*keys, *outcomes.columns])))
            batch = alike.agg(pl.col(ROW).min(), pl.len().alias(WEIGHT)).sort(ROW)
        if outcomes.success is None and gaps.spellings is None:
            batch = batch.with_columns(numbers.plain(batch, c) for c in outcomes.columns if c not in keys)
        rows = outcomes.read(batch, numbers, gaps)
        if outcomes.counts and not pieces:  # only the first batch is checked
            if not add_up:
                _refuse_repeated(table.label, rows)
            if cumulative is None:
                refuse_running(table, rows, [*episodes, *arms, PART], ordered=False)
        pieces.append(summed(rows, keys, has_scatter))
        if len(pieces) == 1 or sum(map(len, pieces)) > 2 * len(pieces[0]) + 500_000:
            pieces = [_as_one(pieces, keys, has_scatter)]
            _check_size_so_far(table.label, pieces[0], episodes, arms)
    if not pieces:
        raise InputError(f"{table.label} has no rows under its header")
    cells = _as_one(pieces, keys, has_scatter).sort(ROW, maintain_order=True)
    if len(cells):
        cells = gaps.kept(cells, [*episodes, *arms, *others], names=True)
    if not len(cells):
        raise InputError(f"{table.label} has no rows under its header, but for skipped ones")
    outcomes.finish(table)
    gaps.finish()
    return cells


def _refuse_repeated(label: str, rows: pl.DataFrame) -> None:
    """Refuse rows that all come twice, or all three times, unless they all have the same trials."""
    if rows[TRIALS].n_unique() <= 1:
        return
    repeats = rows.drop(ROW, LINE).group_by(pl.all()).len(LINE)[LINE].unique().to_list()
    if repeats in ([2], [3]):
        raise InputError(
            f"{label}: every row is repeated, as if the file had been pasted in again. If they are different "
            "trials, ask to `add_up`"
        )


def _check_size_so_far(label: str, cells: pl.DataFrame, episodes: list[str], arms: list[str]) -> None:
    """Refuse a table that is plainly too large, before the rest of it is read."""
    arm_counts = cells.group_by(episodes).agg(pl.struct(arms).n_unique().alias(LINE))[LINE]
    check_size(
        label,
        [*episodes, *arms],
        episodes=len(arm_counts),
        arms=max(arm_counts, default=0),
        cells=len(cells),
        slack=SPELLINGS,
    )


def _as_one(pieces: list[pl.DataFrame], keys: list[str], has_scatter: bool) -> pl.DataFrame:
    """Sum pieces that have each been summed."""
    if len(pieces) == 1:
        return pieces[0]
    return summed(pl.concat(pieces), keys, has_scatter)


def summed(rows: pl.DataFrame, keys: list[str], has_scatter: bool) -> pl.DataFrame:
    """Return the rows summed by `keys`.

    With `has_scatter`, squares are taken about each group's mean, so that a large offset costs no digits.
    """
    if has_scatter:
        trials = pl.col(TRIALS)
        total = pl.col(TOTAL)
        mean = (total.sum() / trials.sum()).over(keys).replace([-float("inf"), float("inf")], 0).fill_nan(0)
        apart = pl.when(trials > 0).then((total - trials * mean) ** 2 / trials).otherwise(-2 * mean * total)
        rows = rows.with_columns(pl.col(SCATTER) + apart)
    return rows.group_by(keys, maintain_order=True).agg(
        pl.col(*COUNTS, WEIGHT, *(c for c in rows.columns if c.startswith(METRIC))).sum(), pl.col(ROW).min()
    )


def check_size(label: str, columns: list[str], episodes: int, arms: int, cells: int, slack: int = 1) -> None:
    """Refuse a table that is over the limits on size.

    `arms` are those of the episode that has most, and `cells` those of all episodes in each of their periods.
    """
    hint = "Is a column of unique ids among " + some(name for name in columns if name.isprintable()) + "?"
    if arms > MOST_ARMS * slack:
        raise InputError(
            f"{label} names at least {arms:,} arms for one episode, and the limit is {MOST_ARMS:,}. {hint}"
        )
    if episodes > MOST_EPISODES or cells > MOST_CELLS * slack:
        limit = f"the limit of {MOST_EPISODES:,} episodes or periods, or {MOST_CELLS:,} cells"
        raise InputError(
            f"{label}: at least {episodes:,} episodes or periods, with {cells:,} cells, is over {limit}. {hint}"
        )
