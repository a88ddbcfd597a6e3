"""Reading a log of past trials into a History."""

import inspect
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl

from slopewise.compiled.types import Floats, Ints
from slopewise.model import checks
from slopewise.model.arms import FAMILIES, Arms, Space
from slopewise.model.errors import InputError, some, unknown
from slopewise.model.features import row_of
from slopewise.model.history import SKIPPED, History, Past, Rows, checked_split, history_of, intend, state_randomised
from slopewise.model.metrics import checked_metrics
from slopewise.model.names import key_of
from slopewise.model.periods import PeriodLog
from slopewise.model.wording import counted
from slopewise.reading.assembly import Assembly, Cells
from slopewise.reading.cells import LINE, check_size, summed, summed_cells
from slopewise.reading.gaps import STATE, Gaps, texts_of
from slopewise.reading.header import Layout
from slopewise.reading.labels import Labels, time_unit
from slopewise.reading.numbers import NumberReader
from slopewise.reading.outcomes import TRIALS, OutcomeColumns
from slopewise.reading.points import (
    are_numbers,
    axis_values,
    category_names,
    paired_axes,
    points_of,
    searched_space,
    stand_in_for,
)
from slopewise.reading.running import differenced, refuse_running
from slopewise.reading.sources import open_table
from slopewise.reading.table import ARM, CELL, FILE, PART, ROW, SOURCE, Table
from slopewise.reading.tuners import runs_in, usual_options

Column = str | int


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
    """Read delimited text, JSON, a workbook, Parquet, a pandas or Polars frame, or a list of these.

    It also reads an Optuna study, its `trials_dataframe()` or scikit-learn's `cv_results_` with no columns named: one,
    a list of studies, or a mapping from the tasks' names.

    Args:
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
        dayfirst, decimal, separator, encoding, sheet: settle what cannot be told from the file.
        arm_options: without a `space`, passed to `Arms`: scale, bounds, trend, family, goal, variance.

    Raises InputError, naming the row and column, for any cell that cannot be read.
    """
    known = [
        name
        for name in inspect.signature(Arms).parameters
        if name not in ("coords", "payoff", "names", "space", "reference")
    ]
    for option in arm_options.keys() - known:
        raise unknown("option", option, [*known, *list(inspect.signature(read_history).parameters)[1:-1]])
    if tasks := runs_in(source):
        source = tasks
        arm_options = usual_options(tasks, space, arm_options, reward or rate)
        arm = tasks[0].settings if arm is None else arm
        reward = tasks[0].reward if reward is None and rate is None else reward
        missing = "failed" if missing == "error" else missing
    if wide and any(
        given is not None for given in (arm, reward, payoff, squares, coords, None if rate in (0, 1) else rate)
    ):
        raise InputError("a `wide` table takes no column for arm, reward, rate, payoff, squares or coords")
    if not wide and (reward is None) == (rate is None or rate is False):
        raise InputError("name the `arm` column, and one of outcomes: `reward` for sums, or `rate` for averages")
    if space is not None and (arm_options or not isinstance(space, Space)):
        raise InputError("`space` must be a Space, and has the scale, bounds, trend, family, goal and variance itself")
    if checks.one_of(cumulative, "cumulative", (None, True, False)) and trials is None:
        raise InputError("`cumulative` counts need their `trials`")
    family = (
        checks.one_of(arm_options.get("family", "bernoulli"), "family", FAMILIES) if space is None else space.family
    )
    fixed = checks.whole(trials, "trials", 1) if header and isinstance(trials, int | np.integer) else 0
    single = {"reward": reward, "rate": None if wide or rate is False else rate, "trials": None if fixed else trials}
    single |= {"squares": squares, "payoff": payoff, "period": period}
    one = {what: columns_of(given, what, header, 1)[0] for what, given in single.items() if given is not None}
    episodes = columns_of(episode, "episode", header)
    arms = columns_of(arm, "arm", header) or [ARM if wide else SOURCE]
    episodes = episodes or [FILE if arms == [SOURCE] else SOURCE]
    axes = columns_of(coords, "coords", header)
    described = columns_of(features or None, "features", header)
    on_axes = {}
    if space and space.axes:
        on_axes = dict(zip(axes or arms, paired_axes(space, axes or arms, header), strict=True))
        if not axes:  # so that names are points of the space
            order = list(space.axes)
            arms = sorted(arms, key=lambda column: order.index(on_axes[column]))
            on_axes = {column: on_axes[column] for column in arms}
    is_exact = (arm_options.get("variance") if space is None else space.variance) == 0
    implies_search = space is None and is_exact and not (axes or labels or wide or arms == [SOURCE])
    outcomes = OutcomeColumns(
        one.get("reward") or one.get("rate") or CELL,
        None if rate is None else bool(rate),
        one.get("trials", fixed),
        one.get("squares"),
        None if success is None else texts_of(success),
        checks.one_of(percent, "percent", (None, True, False)),
        family,
        (arm_options.get("variance") if space is None else space.variance) is not None,
        period is not None,
        columns_of(metrics or None, "metrics", header),
    )
    if outcomes.metrics and (wide or cumulative):
        raise InputError("`metrics` need a row for each arm, with that row's own counts: not `wide`, nor `cumulative`")
    checked_metrics(dict.fromkeys(outcomes.metrics, 0))
    days = [one[what] for what in ("period",) if what in one]
    traits = [*axes, *filter(None, [one.get("payoff")])]
    wanted = dict.fromkeys([*episodes, *arms, *traits, *days, *described, *outcomes.columns])
    named = [c for c in wanted if c not in (SOURCE, FILE, ARM, CELL)]
    renamed = renaming(rename)
    table = open_table(
        source,
        Layout(
            named,
            [STATE] if missing == "failed" and header else [],
            header,
            wide,
            separator,
            encoding,
            sheet,
            totals,
            renamed,
        ),
    )
    _check_sources(table, episodes, arms)
    numeric = [*([] if labels else arms), *traits, *described, *outcomes.columns]
    numbers = NumberReader(table, decimal, numeric, outcomes.counts, outcomes.sums)
    meant = [text.strip().lower() for text in (*renamed, *(outcomes.success or ()), *category_names(space))]
    gaps = Gaps(numbers, str(missing), missing_values, meant)
    gaps.has_none = implies_search
    if is_exact:
        gaps.hint = "; if such trials failed, set `missing` to 'failed', and to leave them out, to 'skip'"
    if space and gaps.fails:
        gaps.unused = {column: stand_in_for(space.axes[name]) for column, name in on_axes.items()}
    elif implies_search and gaps.fails:
        gaps.unused = dict.fromkeys(arms, "None")
    others = [*days, *traits, *[PART] * (len(table.parts) > 1)]
    cells = summed_cells(numbers, gaps, outcomes, episodes, arms, others, described, cumulative, add_up)

    read = Labels(cells, numbers, renamed, dayfirst)
    names, owners = read.names(episodes, read.episodes, isinstance(episode, list | tuple))
    if len(episodes) == 1 and time_unit(table, episodes[0]):
        names, owners = _in_order(names, owners)
    reader: Callable[..., list[Any]] = read.words if labels else read.arms
    if space and on_axes and not axes:
        reader = partial(axis_values, read, space, on_axes)
    elif implies_search:
        reader = read.settings
    spelt, places = read.names(arms, reader, isinstance(arm, list | tuple) and not (tasks and len(arms) == 1))
    if not axes and are_numbers(spelt):
        spelt, places = _in_order(spelt, places)
    if implies_search:
        space = searched_space(arms, spelt, arm_options)
        on_axes = dict(zip(arms, space.axes, strict=True))
        arm_options = {}
    periods, times = _period_names(read, days) if days else ([], np.zeros_like(owners))
    whole = Assembly(Cells(cells, names, owners, spelt, places, periods, times))
    check_size(
        table.label, [*episodes, *days, *arms], len(whole.slot_owners), whole.widths.max(), whole.slot_starts[-1]
    )
    if days and outcomes.trials and PART in others and not add_up:
        _refuse_overlap(
            read, whole.pairs, read.names(days, read.days, False)[1] if time_unit(table, days[0]) else times
        )
    if cumulative:
        exact = bool(days) and not time_unit(table, days[0])
        cells = differenced(table, cells, whole.pairs, times, (outcomes.counts or outcomes.columns)[0], family, exact)
    elif cumulative is None and days and outcomes.counts:
        ordered = cells.with_columns(pl.Series(CELL, whole.pairs), pl.Series(LINE, times))
        refuse_running(table, summed(ordered, [CELL, LINE], False).sort(LINE), [CELL], ordered=True)

    points = points_of(read, whole, axes or arms, bool(axes), space, on_axes)
    if points is None and (arm_options.get("scale") == "log" or arm_options.get("bounds") is not None):
        problem = f"{table.label}: a log scale and bounds need arms that are numbers, not {some(spelt, 3)}"
        raise InputError(f"{problem}; take off any units, or name a column of `coords`")
    by_period, latest = _payoffs(read, whole, one["payoff"]) if payoff is not None else (None, None)
    common = None if latest is None else whole.by_arm(latest.tolist())
    lists, listed, shared = whole.arms(points, common, space, axes, arm_options)
    counts = whole.counts(cells, False, family != "bernoulli")
    logs = [PeriodLog() for _ in names]
    has_late = False
    if days:
        dated = whole.counts(cells, True, family != "bernoulli")
        logs = whole.logs(dated, by_period)
        has_late = _check_late(table, whole, dated, family, days[0])
    columns = {name: read.feature(names, owners, name, gaps.among(cells[name], names=True)) for name in described}
    read.finish()
    whole.measure(logs, outcomes.metrics)

    pasts = [
        Past(
            own,
            counts[:, first:last].copy(),
            log,
            row_of(columns, m),
            None if common or latest is None else latest[first:last],
        )
        for m, (own, log, (first, last)) in enumerate(zip(lists, logs, pairwise(whole.starts.tolist()), strict=True))
    ]
    state_randomised(pasts, randomised)
    if isinstance(split, Mapping):
        _refuse_unlogged(table, split, spelt)
    for name, past in zip(names, pasts, strict=True) if split is not None else ():
        try:
            intend(past, checked_split(past.arms, _shares_for(past.arms, split)))
        except InputError as error:
            raise InputError(f"{table.label}, episode {name!r}: {error}") from None
    history = history_of(lists[0].space, names, pasts, listed if shared else None)
    left_out = table.left_out + Counter({SKIPPED: gaps.skipped, "queued, running or pruned": gaps.unfinished})
    source_name = ", ".join(dict.fromkeys(PurePath(part.label).name for part in table.parts[:3]))
    span = 7 if days and time_unit(table, days[0]) == "week" else 1
    history.rows = Rows(whole.rows(), left_out, bool(cumulative), span, source_name)
    history.has_late = has_late
    if listed is not None:
        history.arms = listed
    if gaps.unfinished:
        warnings.warn(
            f"{table.label}: left out {counted(gaps.unfinished, 'queued, running or pruned run')}", stacklevel=2
        )
    if left_out["another table"]:
        warnings.warn(
            f"{table.label}: other tables have {counted(left_out['another table'], 'row')}, which will not be read",
            stacklevel=2,
        )
    return history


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


def _refuse_unlogged(table: Table, split: Mapping[Any, float], arms: list[Any]) -> None:
    logged = set(map(key_of, arms))
    if lacking := [name for name, share in split.items() if share and key_of(name) not in logged]:
        raise InputError(
            f"{table.label} has no row for {some(lacking)}, though the `split` gives it a share. If its visits were "
            "not logged, the test cannot be trusted; if it was not tried, take it out of the `split`"
        )


def _shares_for(arms: Arms, split: object) -> object:
    """Of the arms that this episode has, each by its name or its text."""
    if not isinstance(split, Mapping):
        return split
    shares = {key_of(name): share for name, share in split.items()}
    if lacking := [name for name in arms.names if key_of(name) not in shares]:
        raise InputError(f"the `split` has no share for {some(lacking)}")
    return [shares[key_of(name)] for name in arms.names]


def _in_order(names: list[Any], places: Ints) -> tuple[list[Any], Ints]:
    order = sorted(range(len(names)), key=names.__getitem__)
    return [names[place] for place in order], np.argsort(order)[places]


def _period_names(read: Labels, days: list[str]) -> tuple[list[Any], Ints]:
    """Dates and numbers are put in order; other periods keep the order in which they first appear."""
    names, times = read.names(days, read.periods, False)
    ordered = all(isinstance(name, int) or (name[:4].isdigit() and name[4:5] == "-") for name in names)
    return _in_order(names, times) if ordered else (names, times)


def _check_sources(table: Table, episodes: list[str], arms: list[str]) -> None:
    """Names that are taken from files or sheets must tell them apart."""
    listed = some(part.name or part.label for part in table.parts)
    distinct = {(part.file, part.name) if FILE in episodes else part.name for part in table.parts if part.name}
    if SOURCE in arms and (len(distinct) < 2 or any(part.name is None for part in table.parts)):
        raise InputError(f"name the `arm` column, or give a file or a sheet for each arm, not just {listed}")
    if FILE in episodes and any(part.file is None or part.file == part.name for part in table.parts):
        raise InputError("name the `episode` column or the `arm` column; the files' names can stand for only one")
    if SOURCE in episodes and len(distinct) < len(table.parts):
        raise InputError(
            f"name the `episode` column, or give files or sheets that each have a name of their own, not {listed}"
        )


def _payoffs(read: Labels, whole: Assembly, column: str) -> tuple[Floats, Floats]:
    """Those of each slot's arms, NaN where the file has none; and each pair's latest."""
    pair_at = dict(zip(whole.positions.tolist(), whole.pairs.tolist(), strict=True))
    found = read.each(
        whole.positions, column, read.numbers.read(read.cells, column), lambda at: whole.whose(pair_at[at])
    )
    by_period = np.full(whole.slot_starts[-1], np.nan)
    latest = np.zeros(len(whole.pair_arms))
    for position in sorted(found):
        by_period[position] = latest[pair_at[position]] = found[position]
    return by_period, latest


def _refuse_overlap(read: Labels, pairs: Ints, times: Ints) -> None:
    cells = read.cells.with_columns(pl.Series(CELL, pairs * (times.max() + 1) + times)).filter(pl.col(TRIALS) > 0)
    if len(cells := cells.filter(pl.col(PART).n_unique().over(CELL) > 1)):
        rows = cells.filter(pl.col(CELL) == cells[CELL][0]).unique(PART, keep="first", maintain_order=True)[ROW]
        raise InputError(
            f"{' and '.join(map(read.table.where, rows[:2]))} have counts for the same episode, period and arm. If the "
            "files overlap, give them one at a time; if they have different trials, ask to `add_up`"
        )


def _check_late(table: Table, whole: Assembly, counts: Floats, family: str, column: str) -> bool:
    """Late outcomes must fit the trials that the file has for them. Returns whether some have none there."""
    trials, totals, _ = counts
    broken = (trials > 0) & (
        ((totals < 0) & (family != "gaussian")) | ((totals > trials * (1 + 1e-9)) & (family == "bernoulli"))
    )
    problem = "the late outcomes of {} do not fit the trials that the file has for that episode, arm and period"
    table.refuse(whole.cells.table, pl.Series(broken[whole.positions]), column, problem)
    return bool(((trials == 0) & (totals != 0)).any())
