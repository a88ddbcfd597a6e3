"""Reading a log of past trials into a History."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from slopewise.model.arms import Space
from slopewise.model.errors import warn
from slopewise.model.history import SKIPPED, History, Rows
from slopewise.model.wording import counted
from slopewise.reading.assembly import Assembly
from slopewise.reading.building import build_history
from slopewise.reading.columns import resolve_columns
from slopewise.reading.indexing import indexed
from slopewise.reading.labels import time_unit
from slopewise.reading.options import Column, Options, for_tuner, refuse_conflicts, refuse_unknown
from slopewise.reading.repeats import counted_once
from slopewise.reading.scanning import scan
from slopewise.reading.table import Table
from slopewise.reading.tuners import runs_in


def read_history(
    source: object,
    *,
    episode: Column | Sequence[Column] | None = None,
    arm: Column | Sequence[Column] | None = None,
    reward: Column | None = None,
    trials: Column | None = None,
    payoff: Column | None = None,
    rate: Column | bool | None = None,
    squares: Column | None = None,
    coords: Column | Sequence[Column] | None = None,
    period: Column | None = None,
    features: Column | Sequence[Column] | None = None,
    metrics: Column | Sequence[Column] | None = None,
    split: str | Mapping[Any, float] | None = None,
    randomised: bool | None = None,
    success: str | Iterable[object] | None = None,
    space: Space | None = None,
    percent: bool | None = None,
    cumulative: bool | None = None,
    totals: str = "error",
    add_up: bool = False,
    labels: bool = False,
    rename: Mapping[str, str] | None = None,
    missing: str = "error",
    missing_values: str | Iterable[object] | None = None,
    header: bool = True,
    wide: bool = False,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    **arm_options: Any,
) -> History:
    """Return the History in delimited text, JSON, a workbook, Parquet, a pandas or Polars frame, or a list of these.

    It also reads an Optuna study, its `trials_dataframe()` or scikit-learn's `cv_results_` with no columns named: one,
    a list of studies, or a mapping from the tasks' names.

    Args:
        source: a file's path, a frame, a tuner's results, or a list of these.
        episode, arm: a column, or a list of them for names that are tuples. Without one, the name of each
            file is taken, or with `sheet="*"` that of each sheet.
        reward: the sum of rewards over the row's trials.
        rate: in place of `reward`, the average over the row's trials; `percent` if it is out of 100.
            False says that `reward` has sums, though they look like averages.
        trials: the row's trials, as a column or one number; without it, each row is one.
        payoff, coords: columns with one value for each arm of an episode; payoffs may differ by period too.
        space: where the arms lie, by `coords` or else by the `arm` columns. By default the file implies one.
        cumulative: whether the counts are running totals.
        totals: "error", "skip" or "keep" rows, columns and sheets that are labelled as sums of the others.
        add_up: several files may have rows for one episode, arm and period, or one file every row twice.
        squares: the sum of squared rewards.
        period: names the day, say. Here and in `episode`, "COL:day", ":week" or ":month" reads timestamps.
        features: columns with one value per episode.
        metrics: columns with other metrics' sums over the row's trials.
        split: how trials were meant to be shared, for the split alarm: "even", or each arm's share.
        randomised: False if somebody chose the arms, as in ordinary sales; True if chance did, even in a period that
            has only one. By default such a period is taken for ordinary sales, unless slopewise planned it.
        success: the answers in `reward` that count as 1; all others count as 0.
        labels: keep arms as text, without coordinates, even if they look like numbers.
        rename: spellings of an episode or arm, each mapped to the one to use.
        missing: "error"; "skip" rows that lack a value; or "failed", if a trial without a reward failed.
            `missing_values` lists its spellings.
        header: False if there is none; columns then go by number, from 1.
        wide: every column that is not named is an arm. Its cells are sums, or with `rate=True` rates.
        dayfirst: whether 03/04 is the third of April. By default the file's dates have to show that.
        decimal, separator, encoding: the decimal mark, the delimiter and the text encoding. By default they are
            inferred from the file.
        sheet: the name of the workbook's sheet to read, or "*" for every sheet.
        arm_options: without a `space`, passed to `Arms`: scale, bounds, trend, family, goal, variance.

    Returns:
        A History with each episode's arms and their summed outcomes, also by period if `period` is given.

    Raises:
        InputError: if an option is unknown or conflicts with another, a column is not found, or a cell cannot be
            read. For a cell, the message names the row and column.
    """
    arguments = dict(locals())  # this has to come first, while the arguments are the only locals
    del arguments["source"]
    return _read(source, Options(**arguments))


def _read(source: object, options: Options) -> History:
    refuse_unknown(options.arm_options)
    if tasks := runs_in(source):
        source = tasks
        options = for_tuner(options, tasks)
    refuse_conflicts(options)
    columns = resolve_columns(options)

    labels, gaps = scan(source, options, columns)
    assembly = indexed(labels, options, columns)
    cells = counted_once(labels, assembly, options, columns)
    history = build_history(labels, assembly, cells, gaps, options=options, columns=columns)

    table = labels.table
    left_out = table.left_out + Counter({SKIPPED: gaps.skipped, "queued, running or pruned": gaps.unfinished})
    history.rows = _row_counts(table, assembly, columns.periods, left_out, bool(options.cumulative))
    _warn_of_left_out(table.label, unfinished=gaps.unfinished, in_other_tables=left_out["another table"])
    return history


def _row_counts(table: Table, assembly: Assembly, periods: list[str], left_out: Counter[str], cumulative: bool) -> Rows:
    """Return the account of the source's rows: how many were read for each arm and period, and how many left out."""
    source_name = ", ".join(dict.fromkeys(PurePath(part.label).name for part in table.parts[:3]))
    days = 1
    if periods and time_unit(table, periods[0]) == "week":
        days = 7
    return Rows(assembly.rows(), left_out, cumulative, days, source_name)


def _warn_of_left_out(label: str, unfinished: int, in_other_tables: int) -> None:
    """Warn of rows that were not read."""
    if unfinished:
        warn(f"{label}: left out {counted(unfinished, 'queued, running or pruned run')}")
    if in_other_tables:
        message = f"{label}: other tables have {counted(in_other_tables, 'row')}, which will not be read"
        warn(message)
