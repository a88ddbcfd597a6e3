"""Reading a log of past trials into a History."""

import inspect
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import PurePath
from typing import Any, NamedTuple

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
    # `runs_in` and `summed_cells` give warnings whose stack levels assume that they are called from here.
    _refuse_unknown_options(arm_options)
    if tasks := runs_in(source):  # a tuner's results, whose columns are known
        source = tasks
        arm_options = usual_options(tasks, space, arm_options, reward or rate)
        if arm is None:
            arm = tasks[0].settings
        if reward is None and rate is None:
            reward = tasks[0].reward
        if missing == "error":
            missing = "failed"

    # Check the options, and settle what each column is for.
    _check_outcome_options(wide, reward, rate, others=(arm, payoff, squares, coords))
    if space is not None and (arm_options or not isinstance(space, Space)):
        raise InputError("`space` must be a Space, and has the scale, bounds, trend, family, goal and variance itself")
    if checks.one_of(cumulative, "cumulative", (None, True, False)) and trials is None:
        raise InputError("`cumulative` counts need their `trials`")
    family, variance = _family_and_variance(space, arm_options)
    columns = _resolve_columns(
        episode=episode,
        arm=arm,
        reward=reward,
        rate=rate,
        trials=trials,
        squares=squares,
        payoff=payoff,
        period=period,
        coords=coords,
        features=features,
        space=space,
        header=header,
        wide=wide,
    )
    is_exact = variance == 0
    implies_search = space is None and is_exact and not (columns.coords or labels or wide or columns.arms == [SOURCE])
    is_rate = None if rate is None else bool(rate)
    successes = None if success is None else texts_of(success)
    outcomes = OutcomeColumns(
        column=columns.outcome,
        is_rate=is_rate,
        trials=columns.trials,
        squares=columns.squares,
        success=successes,
        percent=checks.one_of(percent, "percent", (None, True, False)),
        family=family,
        variance_stated=variance is not None,
        by_period=period is not None,
        metrics=columns_of(metrics or None, "metrics", header),
    )
    if outcomes.metrics and (wide or cumulative):
        raise InputError("`metrics` need a row for each arm, with that row's own counts: not `wide`, nor `cumulative`")
    checked_metrics(dict.fromkeys(outcomes.metrics, 0))

    # Read the table, and sum its rows.
    renamed = renaming(rename)
    optional = [STATE] if missing == "failed" and header else []
    layout = Layout(
        wanted=columns.in_header(outcomes),
        optional=optional,
        header=header,
        wide=wide,
        separator=separator,
        encoding=encoding,
        sheet=sheet,
        totals=totals,
        meant=renamed,
    )
    table = open_table(source, layout)
    _check_sources(table, columns.episodes, columns.arms)
    numbers = NumberReader(table, decimal, columns.numeric(outcomes, labels), outcomes.counts, outcomes.sums)
    gaps = Gaps(
        numbers,
        missing=str(missing),
        spellings=missing_values,
        meant=[text.strip().lower() for text in (*renamed, *(outcomes.success or ()), *category_names(space))],
        arms=columns.arms,
        required=_required_columns(columns, outcomes, missing),
        stand_ins=_stand_ins(columns, space, implies_search, missing),
        none_is_value=implies_search,
        is_exact=is_exact,
    )
    cells = summed_cells(
        numbers,
        gaps,
        outcomes,
        episodes=columns.episodes,
        arms=columns.arms,
        others=columns.other_keys(table),
        features=columns.features,
        cumulative=cumulative,
        add_up=add_up,
    )

    # Name the episodes, arms and periods.
    read = Labels(cells, numbers, renamed, dayfirst)
    names, owners = _episode_names(read, columns.episodes, tupled=isinstance(episode, list | tuple))
    arms_are_tuples = isinstance(arm, list | tuple) and not (tasks and len(columns.arms) == 1)
    arm_names, places = _arm_names(
        read, columns, space, labels=labels, implies_search=implies_search, tupled=arms_are_tuples
    )
    on_axes = columns.on_axes
    if implies_search:
        space = searched_space(columns.arms, arm_names, arm_options)
        on_axes = dict(zip(columns.arms, space.axes, strict=True))
        arm_options = {}
    whole = _assemble(read, columns, episodes=(names, owners), arms=(arm_names, places))

    # Make sure that no trial is counted twice.
    if columns.periods and outcomes.trials and len(table.parts) > 1 and not add_up:
        _refuse_overlap(read, whole, columns.periods)
    cells = _without_running_totals(table, whole, outcomes, columns.periods, cumulative)

    # Build the History.
    arms = _build_arms(read, whole, columns, space=space, on_axes=on_axes, arm_options=arm_options)
    pasts, has_late = _build_pasts(read, whole, cells, arms, columns=columns, outcomes=outcomes, gaps=gaps)
    state_randomised(pasts, randomised)
    if split is not None:
        _state_split(table, whole, pasts, split)
    common_arms = arms.listed if arms.is_shared else None
    history = history_of(arms.by_episode[0].space, names, pasts, common_arms)
    left_out = table.left_out + Counter({SKIPPED: gaps.skipped, "queued, running or pruned": gaps.unfinished})
    history.rows = _row_counts(table, whole, columns.periods, left_out, bool(cumulative))
    history.has_late = has_late
    if arms.listed is not None:
        history.arms = arms.listed
    _warn_of_left_out(table.label, unfinished=gaps.unfinished, in_other_tables=left_out["another table"])
    return history


@dataclass(frozen=True)
class _Columns:
    """The table's columns, by what each is for. SOURCE, FILE, ARM and CELL stand for what no header names."""

    episodes: list[str]
    arms: list[str]
    coords: list[str]
    features: list[str]
    periods: list[str]  # one column, or none
    payoff: str | None
    outcome: str  # of rewards or rates
    trials: str | int  # a column, or the same number in every row; 0 if none was given
    squares: str | None
    on_axes: dict[str, str]  # the axis of the stated space that each of `coords`, or else of `arms`, is for

    @property
    def arm_attributes(self) -> list[str]:
        """The columns of an arm's coordinates and payoff."""
        if self.payoff:
            return [*self.coords, self.payoff]
        return self.coords

    def in_header(self, outcomes: OutcomeColumns) -> list[str]:
        """Return the columns that the source itself must have."""
        used = [*self.episodes, *self.arms, *self.arm_attributes, *self.periods, *self.features, *outcomes.columns]
        return [column for column in dict.fromkeys(used) if column not in (SOURCE, FILE, ARM, CELL)]

    def numeric(self, outcomes: OutcomeColumns, arms_are_labels: bool) -> list[str]:
        """Return the columns that may hold numbers."""
        arms = [] if arms_are_labels else self.arms
        return [*arms, *self.arm_attributes, *self.features, *outcomes.columns]

    def other_keys(self, table: Table) -> list[str]:
        """Return the columns, besides those of episodes, arms and features, that keep rows from being summed."""
        keys = [*self.periods, *self.arm_attributes]
        if len(table.parts) > 1:
            keys.append(PART)
        return keys


class _BuiltArms(NamedTuple):
    """The episodes' arms, and the payoffs that those do not hold."""

    by_episode: list[Arms]
    listed: Arms | None  # every arm in one list, if that can be made
    is_shared: bool  # whether the episodes share `listed`
    period_payoffs: Floats | None  # of each slot's arms; None without a column of payoffs
    own_payoffs: Floats | None  # each pair's latest; None unless episodes disagree about an arm's payoff


def _refuse_unknown_options(arm_options: Mapping[str, Any]) -> None:
    from_table = ("coords", "payoff", "names", "space", "reference")
    known = [name for name in inspect.signature(Arms).parameters if name not in from_table]
    for option in arm_options.keys() - known:
        raise unknown("option", option, [*known, *list(inspect.signature(read_history).parameters)[1:-1]])


def _check_outcome_options(wide: bool, reward: object, rate: object, others: Sequence[object]) -> None:
    """Require one column of outcomes, or none in a `wide` table, which takes none of the `others` either."""
    if wide:
        rate_column = None if rate in (False, True) else rate
        if any(given is not None for given in (reward, rate_column, *others)):
            raise InputError("a `wide` table takes no column for arm, reward, rate, payoff, squares or coords")
    elif (reward is None) == (rate is None or rate is False):
        raise InputError("name the `arm` column, and one of outcomes: `reward` for sums, or `rate` for averages")


def _family_and_variance(space: Space | None, arm_options: Mapping[str, Any]) -> tuple[str, float | None]:
    """Return the rewards' family, and their variance if that is stated."""
    if space is not None:
        return space.family, space.variance
    return checks.one_of(arm_options.get("family", "bernoulli"), "family", FAMILIES), arm_options.get("variance")


def _resolve_columns(
    *,
    episode: object,
    arm: object,
    reward: object,
    rate: object,
    trials: object,
    squares: object,
    payoff: object,
    period: object,
    coords: object,
    features: object,
    space: Space | None,
    header: bool,
    wide: bool,
) -> _Columns:
    """Return the columns that these options of `read_history` name, with defaults for those that are not given."""
    fixed_trials = 0
    if header and isinstance(trials, int | np.integer):  # without a header, a number names a column
        fixed_trials = checks.whole(trials, "trials", 1)
        trials = None
    if wide or rate is False:
        rate = None
    single_options = {
        "reward": reward,
        "rate": rate,
        "trials": trials,
        "squares": squares,
        "payoff": payoff,
        "period": period,
    }
    single = {
        option: columns_of(given, option, header, 1)[0] for option, given in single_options.items() if given is not None
    }
    episodes = columns_of(episode, "episode", header)
    arms = columns_of(arm, "arm", header)
    if not arms and wide:
        arms = [ARM]
    elif not arms:
        arms = [SOURCE]
    if not episodes and arms == [SOURCE]:
        episodes = [FILE]
    elif not episodes:
        episodes = [SOURCE]
    coord_columns = columns_of(coords, "coords", header)
    feature_columns = columns_of(features or None, "features", header)
    on_axes = {}
    if space and space.axes:
        placing = coord_columns or arms
        on_axes = dict(zip(placing, paired_axes(space, placing, header), strict=True))
        if not coord_columns:  # put the columns in the axes' order, so that names are points of the space
            order = list(space.axes)
            arms = sorted(arms, key=lambda column: order.index(on_axes[column]))
            on_axes = {column: on_axes[column] for column in arms}
    periods = [single["period"]] if "period" in single else []
    return _Columns(
        episodes=episodes,
        arms=arms,
        coords=coord_columns,
        features=feature_columns,
        periods=periods,
        payoff=single.get("payoff"),
        outcome=single.get("reward") or single.get("rate") or CELL,
        trials=single.get("trials", fixed_trials),
        squares=single.get("squares"),
        on_axes=on_axes,
    )


def _required_columns(columns: _Columns, outcomes: OutcomeColumns, missing: str) -> dict[str, bool]:
    """Return the columns in which every row needs a value, each with whether it holds names."""
    required = dict.fromkeys([*columns.episodes, *columns.arms], True)
    if not outcomes.is_rate and missing != "failed":
        required |= dict.fromkeys(outcomes.columns, False)
    return required


def _stand_ins(columns: _Columns, space: Space | None, implies_search: bool, missing: str) -> dict[str, str]:
    """Return, by column, the text for an empty cell that stands for an axis which a tuner's run did not use."""
    if missing != "failed":
        return {}
    if space:
        return {column: stand_in_for(space.axes[name]) for column, name in columns.on_axes.items()}
    if implies_search:
        return dict.fromkeys(columns.arms, "None")
    return {}


def _episode_names(read: Labels, columns: list[str], tupled: bool) -> tuple[list[Any], Ints]:
    """Return the episodes' names, in order of time if they are timestamps, and each row's position among them."""
    names, owners = read.names(columns, read.episodes, tupled)
    if len(columns) == 1 and time_unit(read.table, columns[0]):
        return _in_order(names, owners)
    return names, owners


def _arm_names(
    read: Labels, columns: _Columns, space: Space | None, *, labels: bool, implies_search: bool, tupled: bool
) -> tuple[list[Any], Ints]:
    """Return the arms' names, sorted if they are their own coordinates, and each row's position among them."""
    reader: Callable[..., list[Any]]
    if space and columns.on_axes and not columns.coords:
        reader = partial(axis_values, read, space, columns.on_axes)
    elif implies_search:
        reader = read.settings
    elif labels:
        reader = read.words
    else:
        reader = read.arms
    names, places = read.names(columns.arms, reader, tupled)
    if not columns.coords and are_numbers(names):
        return _in_order(names, places)
    return names, places


def _assemble(
    read: Labels, columns: _Columns, episodes: tuple[list[Any], Ints], arms: tuple[list[Any], Ints]
) -> Assembly:
    """Return the rows indexed by episode, arm and period. `episodes` and `arms` are names and each row's position."""
    episode_names, owners = episodes
    arm_names, places = arms
    periods: list[Any] = []
    times = np.zeros_like(owners)
    if columns.periods:
        periods, times = _period_names(read, columns.periods)
    cells = Cells(
        table=read.cells,
        episodes=episode_names,
        owners=owners,
        arms=arm_names,
        places=places,
        periods=periods,
        times=times,
    )
    whole = Assembly(cells)
    check_size(
        read.table.label,
        [*columns.episodes, *columns.periods, *columns.arms],
        episodes=len(whole.slot_owners),
        arms=whole.widths.max(),
        cells=whole.slot_starts[-1],
    )
    return whole


def _without_running_totals(
    table: Table, whole: Assembly, outcomes: OutcomeColumns, periods: list[str], cumulative: bool | None
) -> pl.DataFrame:
    """Return the rows, each with its own counts alone. If `cumulative` is None, evident running totals are refused."""
    cells = whole.cells.table
    times = whole.cells.times
    if cumulative:
        return differenced(
            table,
            cells,
            whole.pairs,
            times,
            column=(outcomes.counts or outcomes.columns)[0],
            family=outcomes.family,
            exact=bool(periods) and not time_unit(table, periods[0]),
        )
    if cumulative is None and periods and outcomes.counts:
        indexed = cells.with_columns(pl.Series(CELL, whole.pairs), pl.Series(LINE, times))
        refuse_running(table, summed(indexed, [CELL, LINE], has_scatter=False).sort(LINE), [CELL], ordered=True)
    return cells


def _build_arms(
    read: Labels,
    whole: Assembly,
    columns: _Columns,
    *,
    space: Space | None,
    on_axes: dict[str, str],
    arm_options: dict[str, Any],
) -> _BuiltArms:
    """Return each episode's arms, with their coordinates and payoffs."""
    points = points_of(
        read, whole, columns.coords or columns.arms, apart=bool(columns.coords), space=space, on_axes=on_axes
    )
    if points is None and (arm_options.get("scale") == "log" or arm_options.get("bounds") is not None):
        problem = f"a log scale and bounds need arms that are numbers, not {some(whole.cells.arms, 3)}"
        raise InputError(f"{read.table.label}: {problem}; take off any units, or name a column of `coords`")
    period_payoffs = None
    common_payoffs = None
    own_payoffs = None
    if columns.payoff is not None:
        period_payoffs, latest = _payoffs(read, whole, columns.payoff)
        common_payoffs = whole.by_arm(latest.tolist())
        if not common_payoffs:
            own_payoffs = latest
    by_episode, listed, is_shared = whole.arms(points, common_payoffs, space, columns.coords, arm_options)
    return _BuiltArms(by_episode, listed, is_shared, period_payoffs, own_payoffs)


def _build_pasts(
    read: Labels,
    whole: Assembly,
    cells: pl.DataFrame,
    arms: _BuiltArms,
    *,
    columns: _Columns,
    outcomes: OutcomeColumns,
    gaps: Gaps,
) -> tuple[list[Past], bool]:
    """Return each episode's record, and whether some late outcomes have no trials in the file."""
    names = whole.cells.episodes
    has_scatter = outcomes.family != "bernoulli"
    counts = whole.counts(cells, by_slot=False, has_scatter=has_scatter)
    if columns.periods:
        period_counts = whole.counts(cells, by_slot=True, has_scatter=has_scatter)
        logs = whole.logs(period_counts, arms.period_payoffs)
        has_late = _check_late(read.table, whole, period_counts, outcomes.family, columns.periods[0])
    else:
        logs = [PeriodLog() for _ in names]
        has_late = False
    features = {
        column: read.feature(names, whole.cells.owners, column, gaps.among(cells[column], names=True))
        for column in columns.features
    }
    read.finish()
    whole.measure(logs, outcomes.metrics)

    pasts = []
    episodes = zip(arms.by_episode, logs, pairwise(whole.starts.tolist()), strict=True)
    for episode, (own_arms, log, (first, last)) in enumerate(episodes):
        payoffs = None
        if arms.own_payoffs is not None:
            payoffs = arms.own_payoffs[first:last]
        pasts.append(Past(own_arms, counts[:, first:last].copy(), log, row_of(features, episode), payoffs))
    return pasts, has_late


def _state_split(table: Table, whole: Assembly, pasts: list[Past], split: str | Mapping[Any, float]) -> None:
    """Record in each episode how its trials were meant to be shared."""
    if isinstance(split, Mapping):
        _refuse_unlogged(table, split, whole.cells.arms)
    for name, past in zip(whole.cells.episodes, pasts, strict=True):
        try:
            intend(past, checked_split(past.arms, _shares_for(past.arms, split)))
        except InputError as error:
            raise InputError(f"{table.label}, episode {name!r}: {error}") from None


def _row_counts(table: Table, whole: Assembly, periods: list[str], left_out: Counter[str], cumulative: bool) -> Rows:
    """Return the account of the source's rows: how many were read for each arm and period, and how many left out."""
    source_name = ", ".join(dict.fromkeys(PurePath(part.label).name for part in table.parts[:3]))
    days = 1
    if periods and time_unit(table, periods[0]) == "week":
        days = 7
    return Rows(whole.rows(), left_out, cumulative, days, source_name)


def _warn_of_left_out(label: str, unfinished: int, in_other_tables: int) -> None:
    """Warn the caller of `read_history` of rows that were not read."""
    if unfinished:
        warnings.warn(f"{label}: left out {counted(unfinished, 'queued, running or pruned run')}", stacklevel=3)
    if in_other_tables:
        message = f"{label}: other tables have {counted(in_other_tables, 'row')}, which will not be read"
        warnings.warn(message, stacklevel=3)


def columns_of(given: object, what: str, header: bool, most: int | None = None) -> list[str]:
    """Return the columns that the option `what` names. Without a header, their numbers are returned as text."""
    if given is None:
        return []
    if isinstance(given, list | tuple) and most is None:
        names = list(given)
    else:
        names = [given]
    if not names or not all((type(name) is int and not header) or isinstance(name, str) for name in names):
        expected = "one column's name"
        if most is None:
            expected += " or a list of them"
        raise InputError(f"{what} must be {expected}, not {given!r}")
    return list(map(str, names))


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
    """Return the shares of the arms that this episode has. `split` may give an arm by its name or its text."""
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
    """Return the periods' names, and each cell's position among them. Only dates and numbers are sorted."""
    names, times = read.names(days, read.periods, False)
    ordered = all(isinstance(name, int) or (name[:4].isdigit() and name[4:5] == "-") for name in names)
    if ordered:
        return _in_order(names, times)
    return names, times


def _check_sources(table: Table, episodes: list[str], arms: list[str]) -> None:
    """Names that are taken from files or sheets must tell them apart."""
    listed = some(part.name or part.label for part in table.parts)
    named = [part for part in table.parts if part.name]
    if FILE in episodes:
        distinct = len({(part.file, part.name) for part in named})
    else:
        distinct = len({part.name for part in named})
    if SOURCE in arms and (distinct < 2 or any(part.name is None for part in table.parts)):
        raise InputError(f"name the `arm` column, or give a file or a sheet for each arm, not just {listed}")
    if FILE in episodes and any(part.file is None or part.file == part.name for part in table.parts):
        raise InputError("name the `episode` column or the `arm` column; the files' names can stand for only one")
    if SOURCE in episodes and distinct < len(table.parts):
        raise InputError(
            f"name the `episode` column, or give files or sheets that each have a name of their own, not {listed}"
        )


def _payoffs(read: Labels, whole: Assembly, column: str) -> tuple[Floats, Floats]:
    """Return the payoffs of each slot's arms, NaN where the file has none; and each pair's latest."""
    pair_at = dict(zip(whole.positions.tolist(), whole.pairs.tolist(), strict=True))
    found = read.each(
        whole.positions, column, read.numbers.read(read.cells, column), lambda at: whole.whose(pair_at[at])
    )
    by_period = np.full(whole.slot_starts[-1], np.nan)
    latest = np.zeros(len(whole.pair_arms))
    for position in sorted(found):
        by_period[position] = latest[pair_at[position]] = found[position]
    return by_period, latest


def _refuse_overlap(read: Labels, whole: Assembly, periods: list[str]) -> None:
    """Refuse files or sheets that have trials for the same episode, arm and period; with timestamps, the same day."""
    pairs = whole.pairs
    times = whole.cells.times
    if time_unit(read.table, periods[0]):
        _, times = read.names(periods, read.days, False)
    cells = read.cells.with_columns(pl.Series(CELL, pairs * (times.max() + 1) + times)).filter(pl.col(TRIALS) > 0)
    cells = cells.filter(pl.col(PART).n_unique().over(CELL) > 1)
    if len(cells):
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
