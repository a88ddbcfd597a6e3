"""Counts that are running totals: telling that they are, and taking each period's own from them."""

import math

import numpy as np
import polars as pl

from slopewise.compiled.types import Floats, Ints
from slopewise.model.errors import InputError
from slopewise.reading.outcomes import COUNTS, TOTAL, TRIALS
from slopewise.reading.table import ROW, Table

# Counts are taken for running totals if they never fall, and the log odds against luck doing that are high enough.
GROWING_ODDS = 3.4  # enough if they also grow about as sums of equal days do
PLAIN_ODDS = 25.0  # enough however they grow
TRIAL_DIP_SHARE = 0.02  # the share of steps in which trials may fall all the same
REWARD_DIP_SHARE = 0.1  # the share of steps in which rewards may fall all the same


def refuse_running(table: Table, rows: pl.DataFrame, keys: list[str], ordered: bool) -> None:
    """Refuse counts that look like running totals.

    `keys` are the columns that identify one arm of one episode. Rows that are not `ordered` in time may be listed
    from the newest.
    """
    is_ranked = not ordered and rows[TRIALS].is_sorted(descending=True)  # as a report sorts its rows
    orders = [rows]
    if not ordered and not is_ranked:
        orders.append(rows.reverse())
    if any(_look_running(series, keys) for series in orders):
        raise InputError(
            f"{table.label}: each arm's counts only ever grow from row to row, as running totals do. If they are, "
            "say that they are `cumulative`; if each row has its own trials only, say `cumulative=False`"
        )


def _look_running(rows: pl.DataFrame, keys: list[str]) -> bool:
    """Return whether the counts, in this order of rows, rise more steadily than luck explains."""
    trials = pl.col(TRIALS)
    total = pl.col(TOTAL)
    lengths, trial_dips, reward_dips = _by_series(rows, keys, (trials.diff() < 0).sum(), (total.diff() < 0).sum())
    steps = (lengths - 1).sum()
    if trial_dips.sum() > TRIAL_DIP_SHARE * steps or reward_dips.sum() > REWARD_DIP_SHARE * steps:
        return False
    lengths, distinct, first, last = _by_series(rows, keys, trials.n_unique(), trials.first(), trials.last())
    log_odds = sum(map(math.lgamma, distinct + 1))  # n distinct values are sorted by luck once in n! times
    if log_odds > 2 * GROWING_ODDS:
        expected_growth = (lengths + 1) / 2
    else:
        expected_growth = lengths
    grows = last.sum() >= 0.8 * first @ expected_growth
    needed = GROWING_ODDS if grows else PLAIN_ODDS
    return bool(log_odds > needed and 2 * (distinct - 1).sum() > steps)


def _by_series(rows: pl.DataFrame, keys: list[str], *figures: pl.Expr) -> Floats:
    """Return the lengths of the series that have over two rows, and then each of these figures for them."""
    named = [figure.alias(f"\0{place}") for place, figure in enumerate((pl.len(), *figures))]
    groups = rows.group_by(list(dict.fromkeys(keys))).agg(named)
    found: Floats = groups.select(pl.nth(range(-len(named), 0))).to_numpy().astype(float)
    return found[found[:, 0] > 2].T


def differenced(
    table: Table, cells: pl.DataFrame, pairs: Ints, times: Ints, column: str, family: str, exact: bool
) -> pl.DataFrame:
    """The same rows, each with what its arm of its episode, the `pair`, has gained since the row before.

    Unless periods are `exact`, several rows may fall in one. A reward that came late, or was refunded, beyond what
    a row's own trials allow goes to the rows before it.
    """
    trials, totals, scatter = (cells[name].to_numpy() for name in COUNTS)
    rows = cells[ROW].to_numpy()
    order = np.lexsort((rows, times, pairs))
    is_next = np.diff(pairs[order]) == 0
    same_time = np.diff(times[order]) == 0
    steps = np.diff(trials[order])[is_next & same_time]
    if steps.size and steps.max() <= 0 > steps.min():
        order = np.lexsort((-rows, times, pairs))  # listed from the newest
    listed = cells[order].with_columns(pl.col(TRIALS).alias(column))
    follows = np.append(False, is_next)
    table.refuse(
        listed,
        pl.Series(np.append(False, is_next & same_time & exact)),
        column,
        "this arm has a second running total for that period",
    )

    def gained(values: Floats) -> Floats:
        return np.asarray(values - np.where(follows, np.roll(values, 1), 0))

    more = gained(trials[order])
    sums = totals[order]
    table.refuse(listed, pl.Series(more < 0), column, "{} is less than the running total before it")
    for place in np.flatnonzero(follows)[::-1].tolist():
        if family == "bernoulli":
            most = more[place]
        elif more[place]:
            most = math.inf
        else:
            most = 0.0
        least = -most if family == "gaussian" else 0.0
        sums[place - 1] = min(max(sums[place - 1], sums[place] - most), sums[place] - least)
    squares = gained((scatter + totals**2 / np.maximum(trials, 1))[order])
    own = gained(sums)
    own_scatter = np.maximum(squares - own**2 / np.maximum(more, 1), 0) * (more > 0)
    counts = np.array([more, own, own_scatter])[:, order.argsort()]
    return cells.with_columns(map(pl.Series, COUNTS, counts))
