"""Other tuners' results as they are: an Optuna study, its `trials_dataframe()`, and scikit-learn's `cv_results_`."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from slopewise.model.arms import Space
from slopewise.model.errors import InputError, some, warn
from slopewise.model.names import plain
from slopewise.model.wording import counted


class Runs(NamedTuple):
    """One task's table, with the columns that its tuner gives it."""

    name: str
    table: pl.DataFrame
    settings: list[str]  # the columns of the parameters
    reward: str
    goal: str | None  # None if the table does not tell


def runs_in(source: object) -> list[Runs] | None:
    """Return the tasks of one such source, of a list of them, or of a mapping from names; None for any other."""
    found: list[Runs | None]
    if runs := _runs_of(source, None):
        found = [runs]
    elif isinstance(source, Mapping):
        found = [_runs_of(one, str(name)) for name, one in source.items()]
    elif isinstance(source, list | tuple):
        found = [_runs_of(one, None, f"runs {number}") for number, one in enumerate(source, 1)]
    else:
        return None
    if not found or None in found:
        return None
    tasks = [runs for runs in found if runs and runs.settings]
    if tasks and len(tasks) < len(found):
        empty = [runs.name for runs in found if runs and not runs.settings]
        warn(f"left out {some(empty)}, with no trial that has parameters")
    if not tasks:
        raise InputError("there is no trial with parameters")
    settings = list(dict.fromkeys(column for runs in tasks for column in runs.settings))
    return [_with_columns(runs, settings) for runs in tasks]


def usual_options(
    tasks: Sequence[Runs], space: Space | None, given: Mapping[str, Any], reward: object
) -> dict[str, Any]:
    """Return the options for `Arms` that go with such runs: exact results of any size, and the tuner's own goal."""
    goals = {runs.goal for runs in tasks if runs.goal and reward in (None, runs.reward)}
    stated = given.get("goal") if space is None else space.goal
    if stated:
        goals.add(stated)
    if len(goals) > 1:
        raise InputError("the goal is 'max' for some of these runs or their space, and 'min' for others")
    if not goals:
        raise InputError("a table of trials does not say whether more is better: give a `goal` or a `space`")
    if space is not None:
        return dict(given)
    return {"family": "gaussian", "variance": 0, "goal": goals.pop(), **given}


def constraints_of(trial: Any) -> list[float]:
    """Return an Optuna trial's constraint values. The trial is feasible if none is above 0."""
    found = getattr(trial, "constraints", None) or trial.system_attrs.get("constraints") or ()
    if isinstance(found, dict):
        return list(found.values())
    return list(found)


def _runs_of(source: Any, name: str | None, unnamed: str = "runs") -> Runs | None:
    if "optuna" in sys.modules and isinstance(source, sys.modules["optuna"].Study):
        return _of_study(source, name or source.study_name)
    if isinstance(source, Mapping) and "params" in source and any(str(key).startswith("mean_test_") for key in source):
        return _of_cv_results(source, name or unnamed)
    if "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        columns = list(map(str, source.columns))
        if {"params", "mean_test_score"} <= set(columns) and all(isinstance(one, Mapping) for one in source["params"]):
            return _of_cv_results(source, name or unnamed)
        if {"number", "value", "state"} <= set(columns) and any(column.startswith("params_") for column in columns):
            return _of_trials({column: source[column].tolist() for column in source.columns}, name or unnamed, None)
    return None


def _feasible_value(trial: Any) -> Any:
    """Return an Optuna trial's value, or None if it broke a constraint."""
    if any(excess > 0 for excess in constraints_of(trial)):
        return None
    return trial.value


def _of_study(study: Any, name: str) -> Runs:
    if len(study.directions) != 1:
        raise InputError(f"the study {name!r} has several objectives, and a search takes one")
    trials = study.get_trials(deepcopy=False)
    values = [_feasible_value(trial) for trial in trials]
    columns = {"value": values, "state": [trial.state.name for trial in trials]}
    columns |= _parameters([trial.params for trial in trials], "params_")
    goal = "max" if study.direction.name == "MAXIMIZE" else "min"
    return _of_trials(columns, name, goal)


def _of_trials(columns: Mapping[str, list[Any]], name: str, goal: str | None) -> Runs:
    settings = [column for column in columns if column.startswith("params_")]
    return Runs(name, _table(columns), settings, "value", goal)


def _of_cv_results(results: Any, name: str) -> Runs:
    scores = [key for key in results if str(key).startswith("mean_test_")]
    settings = _parameters(list(results["params"]), "param_")
    others = {key: list(results[key]) for key in results if not str(key).startswith("param")}
    reward = scores[0]
    if len(scores) > 1:
        warn(f"of {counted(len(scores), 'score')} ({some(scores)}), the default `reward` is the first")
    return Runs(name, _table(others | settings), list(settings), reward, "max")


def _parameters(settings: Sequence[Mapping[str, Any]], prefix: str) -> dict[str, list[Any]]:
    """Return a column for each parameter. A run that had no use for one has NaN there, since None is a value."""
    names = dict.fromkeys(name for setting in settings for name in setting)
    for name in names:
        values = [plain(setting[name]) for setting in settings if name in setting]
        ints = {value for value in values if type(value) is int}
        if clashes := ints & {value for value in values if type(value) is float}:
            value = min(clashes)
            raise InputError(
                f"{name!r} is {value} in some runs and {float(value)} in others, and one axis cannot hold both"
            )
    return {prefix + name: [_parameter_cell(setting, name) for setting in settings] for name in names}


def _parameter_cell(setting: Mapping[str, Any], name: str) -> str | float:
    """Return a parameter's value as text, or NaN if the run did not have that parameter."""
    if name not in setting:
        return math.nan
    return str(plain(setting[name]))


def _table(columns: Mapping[str, list[Any]]) -> pl.DataFrame:
    return pl.DataFrame({name: pl.Series(list(map(_cell, cells)), dtype=pl.String) for name, cells in columns.items()})


def _cell(value: Any) -> str | None:
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return None
    return str(plain(value))


def _with_columns(runs: Runs, settings: list[str]) -> Runs:
    lacking = [pl.lit(None, pl.String).alias(column) for column in settings if column not in runs.settings]
    return runs._replace(table=runs.table.with_columns(lacking), settings=settings)
