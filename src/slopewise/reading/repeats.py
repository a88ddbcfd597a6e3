"""The third stage of `read_history`: making sure that no trial is counted twice."""

import polars as pl

from slopewise.model.errors import InputError
from slopewise.reading.assembly import Assembly
from slopewise.reading.cells import LINE, summed
from slopewise.reading.columns import Columns
from slopewise.reading.labels import Labels, time_unit
from slopewise.reading.options import Options
from slopewise.reading.outcomes import TRIALS, OutcomeColumns
from slopewise.reading.running import differenced, refuse_running
from slopewise.reading.table import CELL, PART, ROW, Table


def counted_once(labels: Labels, assembly: Assembly, options: Options, columns: Columns) -> pl.DataFrame:
    """Return the rows, each with its own counts alone. Refuse files that overlap, and unannounced running totals."""
    if columns.periods and columns.outcomes.trials and len(labels.table.parts) > 1 and not options.add_up:
        _refuse_overlap(labels, assembly, columns.periods)
    return _without_running_totals(labels.table, assembly, columns.outcomes, columns.periods, options.cumulative)


def _refuse_overlap(labels: Labels, assembly: Assembly, periods: list[str]) -> None:
    """Refuse files or sheets that have trials for the same episode, arm and period; with timestamps, the same day."""
    pairs = assembly.pairs
    times = assembly.cells.times
    if time_unit(labels.table, periods[0]):
        _, times = labels.names(periods, labels.days, False)
    cells = labels.cells.with_columns(pl.Series(CELL, pairs * (times.max() + 1) + times)).filter(pl.col(TRIALS) > 0)
    cells = cells.filter(pl.col(PART).n_unique().over(CELL) > 1)
    if len(cells):
        rows = cells.filter(pl.col(CELL) == cells[CELL][0]).unique(PART, keep="first", maintain_order=True)[ROW]
        places = " and ".join(map(labels.table.where, rows[:2]))
        raise InputError(
            f"{places} have counts for the same episode, period and arm. If the files overlap, give them one at a "
            "time; if they have different trials, ask to `add_up`"
        )


def _without_running_totals(
    table: Table, assembly: Assembly, outcomes: OutcomeColumns, periods: list[str], cumulative: bool | None
) -> pl.DataFrame:
    """Return the rows, each with its own counts alone. If `cumulative` is None, evident running totals are refused."""
    cells = assembly.cells.table
    times = assembly.cells.times
    if cumulative:
        return differenced(
            table,
            cells,
            assembly.pairs,
            times,
            column=(outcomes.counts or outcomes.columns)[0],
            family=outcomes.family,
            exact=bool(periods) and not time_unit(table, periods[0]),
        )
    if cumulative is None and periods and outcomes.counts:
        indexed = cells.with_columns(pl.Series(CELL, assembly.pairs), pl.Series(LINE, times))
        refuse_running(table, summed(indexed, [CELL, LINE], has_scatter=False).sort(LINE), [CELL], ordered=True)
    return cells
