"""Summing a table's rows, a batch at a time, by the cells that say whose outcomes they are."""

import polars as pl

from slopewise.model.arms import MOST_ARMS
from slopewise.model.errors import InputError, some
from slopewise.reading.dates import days_of
from slopewise.reading.gaps import Gaps
from slopewise.reading.labels import time_unit
from slopewise.reading.numbers import NumberReader
from slopewise.reading.outcomes import COUNTS, SCATTER, TOTAL, TRIALS, OutcomeColumns
from slopewise.reading.table import ROW, WEIGHT

MOST_CELLS = 5_000_000  # episodes, or their periods, × arms
MOST_EPISODES = 1_000_000
SPELLINGS = 3  # until names are parsed, one arm may stand under several spellings


def summed_cells(
    numbers: NumberReader,
    gaps: Gaps,
    outcomes: OutcomeColumns,
    episodes: list[str],
    arms: list[str],
    others: list[str],
    features: list[str],
) -> pl.DataFrame:
    """COUNTS for each distinct row of these columns, in order of appearance. Only features may be missing."""
    table, keys, pieces = numbers.table, list(dict.fromkeys([*episodes, *arms, *others, *features])), []
    spread, answers = outcomes.family != "bernoulli", not outcomes.trials and outcomes.family == "bernoulli"
    gaps.arms = arms
    gaps.required = dict.fromkeys([*episodes, *arms], True) | dict.fromkeys(
        outcomes.columns * (not outcomes.is_rate), False
    )
    for batch in table.batches():
        batch = batch.with_columns(*(days_of(batch[c]) for c in keys if time_unit(table, c)), pl.lit(1).alias(WEIGHT))
        if answers:  # there are few different ones, so rows that are alike are read as one
            alike = batch.group_by(list(dict.fromkeys([*keys, *outcomes.columns])))
            batch = alike.agg(pl.col(ROW).min(), pl.len().alias(WEIGHT)).sort(ROW)
        if outcomes.success is None and gaps.spellings is None:
            batch = batch.with_columns(numbers.plain(batch, c) for c in outcomes.columns if c not in keys)
        pieces.append(summed(outcomes.read(batch, numbers, gaps), keys, spread))
        if len(pieces) == 1 or sum(map(len, pieces)) > 2 * len(pieces[0]) + 500_000:
            pieces = [summed(pl.concat(pieces), keys, spread)]
            check_size(table.label, episodes, pieces[0].n_unique(episodes), arms, pieces[0].n_unique(arms), SPELLINGS)
    cells = summed(pl.concat(pieces), keys, spread).sort(ROW, maintain_order=True) if pieces else pl.DataFrame()
    if not len(cells) or not len(cells := gaps.kept(cells, [*episodes, *arms, *others], names=True)):
        raise InputError(f"{table.label} has no rows under its header{', but for skipped ones' * bool(pieces)}")
    outcomes.finish(table)
    gaps.finish()
    return cells


def summed(rows: pl.DataFrame, keys: list[str], spread: bool) -> pl.DataFrame:
    """Squares are taken about each group's mean, so that a large offset costs no digits."""
    if spread:
        trials, total = pl.col(TRIALS), pl.col(TOTAL)
        mean = (total.sum() / trials.sum()).over(keys).replace([-float("inf"), float("inf")], 0).fill_nan(0)
        apart = pl.when(trials > 0).then((total - trials * mean) ** 2 / trials).otherwise(-2 * mean * total)
        rows = rows.with_columns(pl.col(SCATTER) + apart)
    return rows.group_by(keys, maintain_order=True).agg(pl.col(*COUNTS, WEIGHT).sum(), pl.col(ROW).min())


def check_size(label: str, episode: list[str], episodes: int, arm: list[str], arms: int, slack: int = 1) -> None:
    hint = "Is a column of unique ids among " + some(name for name in (*episode, *arm) if name.isprintable()) + "?"
    if arms > MOST_ARMS * slack:
        raise InputError(f"{label} names at least {arms:,} arms, and the limit is {MOST_ARMS:,}. {hint}")
    if episodes > MOST_EPISODES or episodes * arms > MOST_CELLS * slack:
        limit = f"the limit of {MOST_CELLS:,} cells or {MOST_EPISODES:,} episodes"
        raise InputError(f"{label}: at least {episodes:,} episodes or periods × {arms:,} arms is over {limit}. {hint}")
