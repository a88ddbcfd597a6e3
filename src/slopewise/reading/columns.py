"""Which of a table's columns is for what, by the options of `read_history`."""

from dataclasses import dataclass

import numpy as np

from slopewise.model import checks
from slopewise.model.errors import InputError
from slopewise.model.metrics import checked_metrics
from slopewise.reading.gaps import texts_of
from slopewise.reading.options import Options
from slopewise.reading.outcomes import OutcomeColumns
from slopewise.reading.points import (
    paired_axes,
)
from slopewise.reading.table import ARM, CELL, FILE, PART, SOURCE, Table


@dataclass(frozen=True)
class Columns:
    """The table's columns, by what each is for. SOURCE, FILE, ARM and CELL stand for what no header names."""

    episodes: list[str]
    arms: list[str]
    coords: list[str]
    features: list[str]
    periods: list[str]  # one column, or none
    payoff: str | None
    outcomes: OutcomeColumns
    on_axes: dict[str, str]  # the axis of the stated space that each of `coords`, or else of `arms`, is for
    imply_search: bool  # whether `arms` are the settings of a search whose space is not stated

    @property
    def arm_attributes(self) -> list[str]:
        """The columns of an arm's coordinates and payoff."""
        if self.payoff:
            return [*self.coords, self.payoff]
        return self.coords

    @property
    def in_header(self) -> list[str]:
        """The columns that the source itself must have."""
        used = [*self.episodes, *self.arms, *self.arm_attributes, *self.periods, *self.features, *self.outcomes.columns]
        return [column for column in dict.fromkeys(used) if column not in (SOURCE, FILE, ARM, CELL)]

    def numeric(self, arms_are_labels: bool) -> list[str]:
        """Return the columns that may hold numbers."""
        columns = [*self.arm_attributes, *self.features, *self.outcomes.columns]
        if arms_are_labels:
            return columns
        return [*self.arms, *columns]

    def other_keys(self, table: Table) -> list[str]:
        """Return the columns, besides those of episodes, arms and features, that keep rows from being summed."""
        keys = [*self.periods, *self.arm_attributes]
        if len(table.parts) > 1:
            keys.append(PART)
        return keys


def resolve_columns(options: Options) -> Columns:
    """Return the columns that the options name, with defaults for those that are not given."""
    header = options.header
    episodes, arms = _naming_columns(options)
    coords = _several(options.coords, "coords", header)
    space = options.space
    on_axes = {}
    if space and space.axes:
        placing = coords or arms
        on_axes = dict(zip(placing, paired_axes(space, placing, header), strict=True))
        if not coords:  # put the columns in the axes' order, so that names are points of the space
            order = list(space.axes)
            arms = sorted(arms, key=lambda column: order.index(on_axes[column]))
            on_axes = {column: on_axes[column] for column in arms}
    periods = []
    if (period := _one(options.period, "period", header)) is not None:
        periods.append(period)
    arms_are_settings = not (coords or options.labels or options.wide or arms == [SOURCE])
    return Columns(
        episodes=episodes,
        arms=arms,
        coords=coords,
        features=_several(options.features or None, "features", header),
        periods=periods,
        payoff=_one(options.payoff, "payoff", header),
        outcomes=_outcome_columns(options),
        on_axes=on_axes,
        imply_search=space is None and options.variance == 0 and arms_are_settings,
    )


def _naming_columns(options: Options) -> tuple[list[str], list[str]]:
    """Return the columns of episodes, and those of arms. Names of files and sheets stand in for what is not given."""
    episodes = _several(options.episode, "episode", options.header)
    arms = _several(options.arm, "arm", options.header)
    if not arms and options.wide:
        arms = [ARM]
    elif not arms:
        arms = [SOURCE]
    if not episodes and arms == [SOURCE]:
        episodes = [FILE]
    elif not episodes:
        episodes = [SOURCE]
    return episodes, arms


def _outcome_columns(options: Options) -> OutcomeColumns:
    """Return the columns of rewards, trials and metrics, with how they are to be read."""
    header = options.header
    column = _one(options.reward, "reward", header)
    if not options.wide and options.rate is not False:
        column = column or _one(options.rate, "rate", header)
    trials: str | int
    if header and isinstance(options.trials, int | np.integer):  # without a header, a number names a column
        trials = checks.whole(options.trials, "trials", 1)
    else:
        trials = _one(options.trials, "trials", header) or 0
    is_rate = None if options.rate is None else bool(options.rate)
    successes = None if options.success is None else texts_of(options.success)
    outcomes = OutcomeColumns(
        column=column or CELL,
        is_rate=is_rate,
        trials=trials,
        squares=_one(options.squares, "squares", header),
        success=successes,
        percent=checks.one_of(options.percent, "percent", (None, True, False)),
        family=options.family,
        variance_stated=options.variance is not None,
        by_period=options.period is not None,
        metrics=_several(options.metrics or None, "metrics", header),
    )
    if outcomes.metrics and (options.wide or options.cumulative):
        raise InputError("`metrics` need a row for each arm, with that row's own counts: not `wide`, nor `cumulative`")
    checked_metrics(dict.fromkeys(outcomes.metrics, 0))
    return outcomes


def _one(given: object, option: str, header: bool) -> str | None:
    """Return the column that an option names, or None. Without a header, its number is returned as text."""
    if given is None:
        return None
    if not _is_column(given, header):
        raise InputError(f"{option} must be one column's name, not {given!r}")
    return str(given)


def _several(given: object, option: str, header: bool) -> list[str]:
    """Return the columns of an option that takes one or a list of them."""
    if given is None:
        return []
    if isinstance(given, list | tuple):
        names = list(given)
    else:
        names = [given]
    if not names or not all(_is_column(name, header) for name in names):
        raise InputError(f"{option} must be one column's name or a list of them, not {given!r}")
    return list(map(str, names))


def _is_column(given: object, header: bool) -> bool:
    return isinstance(given, str) or (type(given) is int and not header)
