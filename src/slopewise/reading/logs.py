"""Reading a log of past trials into a History."""

import inspect
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from slopewise.compiled.types import Floats, Ints
from slopewise.model import checks
from slopewise.model.arms import FAMILIES, Arms
from slopewise.model.errors import InputError, OverlapWarning, some, unknown
from slopewise.model.history import History, from_counts
from slopewise.model.periods import Periods
from slopewise.model.pooling import pooled
from slopewise.reading.cells import check_size, summed, summed_cells
from slopewise.reading.gaps import Gaps, texts_of
from slopewise.reading.header import Layout
from slopewise.reading.labels import Labels, time_unit
from slopewise.reading.numbers import NumberReader
from slopewise.reading.outcomes import COUNTS, TRIALS, OutcomeColumns
from slopewise.reading.sources import open_table
from slopewise.reading.table import ARM, CELL, PART, ROW, SOURCE

Column = str | int


def read_history(
    source: object,
    *,
    episode: Column | Sequence[Column] | None,
    arm: Column | Sequence[Column] | None = None,
    reward: Column | None = None,
    trials: Column | None = None,
    payoff: Column | None = None,
    rate: Column | None = None,
    squares: Column | None = None,
    coords: Column | Sequence[Column] | None = None,
    period: Column | None = None,
    features: Column | Sequence[Column] | None = None,
    success: str | Iterable[object] | None = None,
    percent: bool = False,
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
    """Read delimited text, JSON, a workbook, Parquet, a pandas or Polars frame, or a list of these.

    Args:
        episode, arm: a column, or a list of them for names that are tuples. With `episode=None`
            each file is an episode, or with `sheet="*"` each sheet.
        reward: the sum of rewards over the row's trials.
        rate: in place of `reward`, the average over the row's trials; `percent` if it is out of 100.
        trials: the row's trials, as a column or one number; without it, each row is one.
        payoff, coords: columns with one value per arm; payoffs may differ by episode.
        squares: the sum of squared rewards.
        period: names the day, say. Here and in `episode`, "COL:day", ":week" or ":month" reads timestamps.
        features: columns with one value per episode.
        success: the answers in `reward` that count as 1; all others count as 0.
        labels: keep arms as text, without coordinates, even if they look like numbers.
        rename: spellings of an episode or arm, each mapped to the one to use.
        missing: "error", or "skip" rows that lack a value; `missing_values` lists its spellings.
        header: False if there is none; columns then go by number, from 1.
        wide: every column that is not named is an arm. Its cells are sums, or with `rate=True` rates.
        dayfirst, decimal, separator, encoding, sheet: settle what cannot be told from the file.
        arm_options: passed to `Arms`: scale, bounds, trend, family, goal, variance.

    Raises InputError, naming the row and column, for any cell that cannot be read.
    """
    known = [name for name in inspect.signature(Arms).parameters if name not in ("coords", "payoff", "names")]
    for option in arm_options.keys() - known:
        raise unknown("option", option, [*known, *list(inspect.signature(read_history).parameters)[1:-1]])
    if wide and any(
        given is not None for given in (arm, reward, payoff, squares, coords, None if rate in (0, 1) else rate)
    ):
        raise InputError("a `wide` table takes no column for arm, reward, rate, payoff, squares or coords")
    if not wide and ((reward is None) == (rate is None) or arm is None):
        raise InputError("name the `arm` column, and one of outcomes: `reward` for sums, or `rate` for averages")
    fixed = checks.whole(trials, "trials", 1) if header and isinstance(trials, int | np.integer) else 0
    single = {"reward": reward, "rate": None if wide else rate, "trials": None if fixed else trials}
    single |= {"squares": squares, "payoff": payoff, "period": period}
    one = {what: columns_of(given, what, header, 1)[0] for what, given in single.items() if given is not None}
    episodes, arms = columns_of(episode, "episode", header) or [SOURCE], columns_of(arm, "arm", header) or [ARM]
    axes, described = columns_of(coords, "coords", header), columns_of(features or None, "features", header)
    outcomes = OutcomeColumns(
        one.get("reward") or one.get("rate") or CELL,
        bool(rate),
        one.get("trials", fixed),
        one.get("squares"),
        None if success is None else texts_of(success),
        percent,
        checks.one_of(arm_options.get("family", "bernoulli"), "family", FAMILIES),
        arm_options.get("variance") is not None,
        period is not None,
    )
    days, traits = [one[what] for what in ("period",) if what in one], [*axes, *filter(None, [one.get("payoff")])]
    wanted = dict.fromkeys([*episodes, *arms, *traits, *days, *described, *outcomes.columns])
    layout = Layout([c for c in wanted if c not in (SOURCE, ARM, CELL)], (), header, wide, separator, encoding, sheet)
    table, renamed = open_table(source, layout), renaming(rename)
    if episode is None and len({part.name for part in table.parts} - {None}) < len(table.parts):
        named = some(part.name or part.label for part in table.parts)
        raise InputError(
            f"name the `episode` column, or give files or sheets that each have a name of their own, not {named}"
        )
    numeric = [*([] if labels else arms), *traits, *described, *outcomes.columns]
    numbers = NumberReader(table, decimal, numeric, outcomes.counts, outcomes.sums)
    gaps = Gaps(
        numbers, str(missing), missing_values, [text.strip().lower() for text in (*renamed, *(outcomes.success or ()))]
    )
    may_overlap = bool(days and outcomes.trials) and len(table.parts) > 1
    cells = summed_cells(numbers, gaps, outcomes, episodes, arms, [*days, *traits, *[PART] * may_overlap], described)
    read = Labels(cells, numbers, renamed, dayfirst)
    names, owners = read.names(episodes, read.episodes, isinstance(episode, list | tuple))
    if len(episodes) == 1 and time_unit(table, episodes[0]):
        names, owners = _in_order(names, owners)
    spelt, places = read.names(arms, read.words if labels else read.arms, isinstance(arm, list | tuple))
    check_size(table.label, episodes, len(names), arms, len(spelt))
    periods, times = _period_names(read, days) if days else ([], np.zeros_like(owners))
    spelt, places, points = _points(read, spelt, places, axes)
    if points is None and (arm_options.get("scale") == "log" or arm_options.get("bounds") is not None):
        problem = f"{table.label}: a log scale and bounds need arms that are numbers, not {some(spelt, 3)}"
        raise InputError(f"{problem}; take off any units, or name a column of `coords`")
    if may_overlap:
        unrounded = read.names(days, read.days, False)[1] if time_unit(table, days[0]) else times
        _warn_of_overlap(read, owners, unrounded, places)
    shared, payoffs = (
        _payoffs(read, one["payoff"], names, owners, spelt, places, times) if payoff is not None else (None, None)
    )
    found = Arms(points, names=spelt, payoff=shared, **arm_options)
    by_period = _periods(read, days, periods, owners * len(periods) + times, places, found) if days else None
    whole = pooled(np.array(by_period[2:]), by_period.episodes) if by_period else _counts(cells, owners, places, found)
    columns = {name: read.feature(names, owners, name, gaps.among(cells[name], names=True)) for name in described}
    read.finish()
    return from_counts(found, whole, names, by_period, columns, payoffs)


def columns_of(given: object, what: str, header: bool, most: int | None = None) -> list[str]:
    """Names; or, without a header, numbers as text."""
    names = list(given) if isinstance(given, list | tuple) and most is None else [given]
    if given is not None and not (
        names and all((type(name) is int and not header) or isinstance(name, str) for name in names)
    ):
        raise InputError(f"{what} must be one column's name{' or a list of them' * (most is None)}, not {given!r}")
    return [] if given is None else list(map(str, names))


def renaming(rename: object) -> dict[str, str]:
    if not isinstance(rename, Mapping | None):
        raise InputError(f"rename must map spellings to the ones to use, not {rename!r}")
    return {str(old): str(new) for old, new in (rename or {}).items()}


def _in_order(names: list[Any], places: Ints) -> tuple[list[Any], Ints]:
    order = sorted(range(len(names)), key=names.__getitem__)
    return [names[place] for place in order], np.argsort(order)[places]


def _counts(cells: pl.DataFrame, rows: Ints, places: Ints, arms: Arms) -> Floats:
    sums = summed(cells.with_columns(pl.Series(CELL, rows * len(arms) + places)), [CELL], arms.family != "bernoulli")
    counts = np.zeros((3, rows.max() + 1, len(arms)))
    counts.reshape(3, -1)[:, sums[CELL]] = sums.select(COUNTS).to_numpy().T
    counts[2] = np.maximum(counts[2], 0) * (counts[0] > 0)
    return counts


def _period_names(read: Labels, days: list[str]) -> tuple[list[Any], Ints]:
    """Dates and numbers are put in order; other periods keep the order in which they first appear."""
    names, times = read.names(days, read.periods, False)
    ordered = all(isinstance(name, int) or (name[:4].isdigit() and name[4:5] == "-") for name in names)
    return _in_order(names, times) if ordered else (names, times)


def _warn_of_overlap(read: Labels, *keys: Ints) -> None:
    cell = pl.Series(CELL, np.ravel_multi_index(keys, [key.max() + 1 for key in keys]))
    cells = read.cells.with_columns(cell).filter(pl.col(TRIALS) > 0).filter(pl.col(PART).n_unique().over(CELL) > 1)
    if len(cells):
        rows = cells.filter(pl.col(CELL) == cells[CELL][0]).unique(PART, keep="first", maintain_order=True)[ROW]
        where = " and ".join(map(read.table.where, rows[:2]))
        message = (
            f"{where} have counts for the same episode, period and arm, which would count twice if the files overlap"
        )
        warnings.warn(message, OverlapWarning, stacklevel=3)


def _periods(read: Labels, days: list[str], names: list[Any], owned: Ints, places: Ints, arms: Arms) -> Periods:
    pairs, rows = np.unique(owned, return_inverse=True)
    check_size(read.table.label, days, len(pairs), ["arm"], len(arms))
    counts = _counts(read.cells, rows, places, arms)
    most = {"bernoulli": counts[0] * (1 + 1e-9)}.get(arms.family, np.where(counts[0] > 0, np.inf, 0))
    broken = (np.abs(counts[1]) > most) | ((counts[1] < 0) & (arms.family != "gaussian"))
    problem = "the late outcomes of {} do not fit the trials that the file has for that episode, arm and period"
    problem += "; give that period's totals so far, or record them one by one with 0 as their trials"
    read.table.refuse(read.cells, pl.Series(broken[rows, places]), days[0], problem)
    return Periods(pairs // len(names), tuple(names[time] for time in (pairs % len(names)).tolist()), *counts)


def _points(read: Labels, names: list[Any], places: Ints, axes: list[str]) -> tuple[list[Any], Ints, Any]:
    """The arms' names, each cell's position among them, and their coordinates."""
    if axes:
        found = [read.each(places, c, read.numbers.read(read.cells, c), lambda i: f"arm {names[i]!r}") for c in axes]
        return names, places, [[axis[place] for axis in found] for place in range(len(names))]
    if any(isinstance(part, str) for part in (names[0] if isinstance(names[0], tuple) else names[:1])):
        return names, places, None
    names, places = _in_order(names, places)
    return names, places, names


def _payoffs(
    read: Labels, column: str, episodes: list[Any], owners: Ints, arms: list[Any], places: Ints, times: Ints
) -> tuple[Floats | None, Floats | None]:
    """The arms' payoffs or, if they differ by episode, the episodes'. Of several periods', the latest counts."""
    shape, own = (len(episodes), len(arms), times.max() + 1), np.full((len(episodes), len(arms)), np.nan)

    def whose(key: int) -> str:
        return f"arm {arms[key // shape[2] % len(arms)]!r} of episode {episodes[key // shape[2] // len(arms)]!r}"

    paid = read.each(np.ravel_multi_index((owners, places, times), shape), column, read.payoffs(column), whose)
    latest = {key // shape[2]: paid[key] for key in sorted(paid)}
    if moved := next((whose(key) for key in paid if paid[key] != latest[key // shape[2]]), None):
        warnings.warn(
            f"{read.table.label}: payoffs change over time, as for {moved}; the latest are used", stacklevel=3
        )
    own.flat[list(latest)] = list(latest.values())
    return (np.nanmax(own, axis=0), None) if (np.nanmin(own, axis=0) == np.nanmax(own, axis=0)).all() else (None, own)
