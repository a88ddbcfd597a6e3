"""The last stage of `read_history`: each episode's arms and counts, as a History."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from slopewise.compiled.types import Floats
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError, some
from slopewise.model.features import row_of
from slopewise.model.history import History, Past, checked_split, history_of, intend, state_randomised
from slopewise.model.names import key_of
from slopewise.model.periods import PeriodLog
from slopewise.reading.assembly import Assembly
from slopewise.reading.columns import Columns
from slopewise.reading.gaps import Gaps
from slopewise.reading.labels import Labels
from slopewise.reading.options import Options
from slopewise.reading.points import (
    points_of,
    searched_space,
)
from slopewise.reading.table import Table


class _BuiltArms(NamedTuple):
    """The episodes' arms, and the payoffs that those do not hold."""

    by_episode: list[Arms]
    listed: Arms | None  # every arm in one list, if that can be made
    have_one_list: bool  # whether the episodes share `listed`
    period_payoffs: Floats | None  # of each slot's arms; None without a column of payoffs
    own_payoffs: Floats | None  # each pair's latest; None unless episodes disagree about an arm's payoff


def build_history(
    labels: Labels, assembly: Assembly, cells: pl.DataFrame, gaps: Gaps, *, options: Options, columns: Columns
) -> History:
    """Return the History of `cells`, which are the rows of `assembly` with each trial counted once."""
    arms = _build_arms(labels, assembly, options, columns)
    pasts, has_late = _build_pasts(labels, assembly, cells, arms, columns=columns, gaps=gaps)
    state_randomised(pasts, options.randomised)
    if options.split is not None:
        _state_split(labels.table, assembly, pasts, options.split)
    common_arms = arms.listed if arms.have_one_list else None
    history = history_of(arms.by_episode[0].space, assembly.cells.episodes, pasts, common_arms)
    history.has_late = has_late
    if arms.listed is not None:
        history.arms = arms.listed
    return history


def _build_arms(labels: Labels, assembly: Assembly, options: Options, columns: Columns) -> _BuiltArms:
    """Return each episode's arms, with their coordinates and payoffs."""
    space = options.space
    on_axes = columns.on_axes
    arm_options = options.arm_options
    if columns.imply_search:
        space = searched_space(columns.arms, assembly.cells.arms, arm_options)
        on_axes = dict(zip(columns.arms, space.axes, strict=True))
        arm_options = {}
    points = points_of(
        labels, assembly, columns.coords or columns.arms, apart=bool(columns.coords), space=space, on_axes=on_axes
    )
    if points is None and (arm_options.get("scale") == "log" or arm_options.get("bounds") is not None):
        problem = f"a log scale and bounds need arms that are numbers, not {some(assembly.cells.arms, 3)}"
        raise InputError(f"{labels.table.label}: {problem}; take off any units, or name a column of `coords`")
    period_payoffs = None
    common_payoffs = None
    own_payoffs = None
    if columns.payoff is not None:
        period_payoffs, latest = _payoffs(labels, assembly, columns.payoff)
        common_payoffs = assembly.by_arm(latest.tolist())
        if not common_payoffs:
            own_payoffs = latest
    by_episode, listed, have_one_list = assembly.arms(points, common_payoffs, space, columns.coords, arm_options)
    return _BuiltArms(by_episode, listed, have_one_list, period_payoffs, own_payoffs)


def _payoffs(labels: Labels, assembly: Assembly, column: str) -> tuple[Floats, Floats]:
    """Return the payoffs of each slot's arms, NaN where the file has none; and each pair's latest."""
    pair_at = dict(zip(assembly.positions.tolist(), assembly.pairs.tolist(), strict=True))
    found = labels.each(
        assembly.positions, column, labels.numbers.read(labels.cells, column), lambda at: assembly.whose(pair_at[at])
    )
    by_period = np.full(assembly.slot_starts[-1], np.nan)
    latest = np.zeros(len(assembly.pair_arms))
    for position in sorted(found):
        by_period[position] = latest[pair_at[position]] = found[position]
    return by_period, latest


def _build_pasts(
    labels: Labels, assembly: Assembly, cells: pl.DataFrame, arms: _BuiltArms, *, columns: Columns, gaps: Gaps
) -> tuple[list[Past], bool]:
    """Return each episode's record, and whether some late outcomes have no trials in the file."""
    names = assembly.cells.episodes
    outcomes = columns.outcomes
    has_scatter = outcomes.family != "bernoulli"
    counts = assembly.counts(cells, by_slot=False, has_scatter=has_scatter)
    if columns.periods:
        period_counts = assembly.counts(cells, by_slot=True, has_scatter=has_scatter)
        logs = assembly.logs(period_counts, arms.period_payoffs)
        has_late = _check_late(labels.table, assembly, period_counts, outcomes.family, columns.periods[0])
    else:
        logs = [PeriodLog() for _ in names]
        has_late = False
    features = {
        column: labels.feature(names, assembly.cells.owners, column, gaps.among(cells[column], names=True))
        for column in columns.features
    }
    labels.finish()
    assembly.measure(logs, outcomes.metrics)

    pasts = []
    episodes = zip(arms.by_episode, logs, pairwise(assembly.starts.tolist()), strict=True)
    for episode, (own_arms, log, (first, last)) in enumerate(episodes):
        payoffs = None
        if arms.own_payoffs is not None:
            payoffs = arms.own_payoffs[first:last]
        pasts.append(Past(own_arms, counts[:, first:last].copy(), log, row_of(features, episode), payoffs))
    return pasts, has_late


def _check_late(table: Table, assembly: Assembly, counts: Floats, family: str, column: str) -> bool:
    """Late outcomes must fit the trials that the file has for them. Returns whether some have none there."""
    trials, totals, _ = counts
    broken = (trials > 0) & (
        ((totals < 0) & (family != "gaussian")) | ((totals > trials * (1 + 1e-9)) & (family == "bernoulli"))
    )
    problem = "the late outcomes of {} do not fit the trials that the file has for that episode, arm and period"
    table.refuse(assembly.cells.table, pl.Series(broken[assembly.positions]), column, problem)
    return bool(((trials == 0) & (totals != 0)).any())


def _state_split(table: Table, assembly: Assembly, pasts: list[Past], split: str | Mapping[Any, float]) -> None:
    """Record in each episode how its trials were meant to be shared."""
    if isinstance(split, Mapping):
        _refuse_unlogged(table, split, assembly.cells.arms)
    for name, past in zip(assembly.cells.episodes, pasts, strict=True):
        try:
            intend(past, checked_split(past.arms, _shares_for(past.arms, split)))
        except InputError as error:
            raise InputError(f"{table.label}, episode {name!r}: {error}") from None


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
