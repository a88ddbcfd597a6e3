"""Optuna's parameters as a space, and its trials as points and values."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from slopewise.compiled.types import Floats
from slopewise.integrations.trials import is_feasible
from slopewise.model.arms import Space
from slopewise.model.axes import AnyAxis, Axis, Choices
from slopewise.model.checks import MOST_TRIALS
from slopewise.model.errors import InputError
from slopewise.model.names import plain

MOST_LISTED = 20  # values of a parameter with steps, up to which each may also stand out from its neighbours


class Parameters:
    """A point has a coordinate for each parameter, which is NaN where a trial had no use for it."""

    def __init__(self, distributions: Mapping[str, BaseDistribution]) -> None:
        self.distributions = dict(distributions)
        self.space = Space({name: _axis_of(own) for name, own in distributions.items()}, family="gaussian", variance=0)
        self._axes = list(self.space.axes.values())
        widths = [_width_of(axis) for axis in self._axes]
        self._columns = np.arange(len(self._axes)).repeat(widths)  # the axis behind each column of a point

    def coordinates(self, settings: Sequence[Mapping[str, Any]]) -> Floats:
        """Return a row of coordinates for each setting, with NaN for a value that is absent or cannot be placed."""
        rows = [[_coordinate_in(params, name, own) for name, own in self.distributions.items()] for params in settings]
        return np.reshape(rows, (len(rows), len(self._axes)))

    def points(self, coords: Floats) -> Floats:
        """Return the positions of these coordinates in the space, with NaN in the columns of unused parameters."""
        unused = np.isnan(coords)
        stand_ins = [_first_value(axis) for axis in self._axes]
        return np.where(
            unused[:, self._columns], math.nan, self.space.positions(np.where(unused, stand_ins, coords), None)
        )

    def params(self, coords: Floats) -> dict[str, Any]:
        pairs = zip(self.distributions.items(), coords.tolist(), strict=True)
        return {name: _value(own, coordinate) for (name, own), coordinate in pairs if not math.isnan(coordinate)}


def values_of(trials: Sequence[FrozenTrial], sign: float) -> Floats:
    """Return finished trials' values, signed so that more is better; NaN for one that failed or broke a constraint.

    A pruned one gets its last report, plus what completed ones gained after that step, and is no better than their
    median. If there is no telling, it is as bad as the worst.
    """
    values = np.full(len(trials), math.nan)
    gains = defaultdict[int, list[float]](list)
    for place, trial in enumerate(trials):
        if trial.state == TrialState.COMPLETE and math.isfinite(value := trial.values[0]):
            values[place] = sign * value
            for step, report in trial.intermediate_values.items():
                if math.isfinite(report):
                    gains[step].append(value - report)
    completed = np.sort(values[np.isfinite(values)])
    for place, trial in enumerate(trials):
        if not is_feasible(trial):
            values[place] = math.nan
        elif trial.state == TrialState.PRUNED and len(completed) and (last := trial.last_step) is not None:
            guess = sign * (trial.intermediate_values[last] + float(np.median(gains[last] or math.nan)))
            if math.isfinite(guess):
                lower_median = completed[(len(completed) - 1) // 2]
                values[place] = min(guess, lower_median)
            else:
                values[place] = completed[0]
    return values


def _width_of(axis: AnyAxis) -> int:
    """Return the number of columns that an axis takes in a point: one for each unordered choice, or else one."""
    if isinstance(axis, Choices) and not axis.ordered:
        return int(axis.size)
    return 1


def _numbers(distribution: CategoricalDistribution) -> list[Any] | None:
    """Return the choices if they are distinct finite numbers, and so have an order; else None."""
    choices: list[Any] = list(distribution.choices)
    ordered = all(type(choice) in (int, float) and math.isfinite(choice) for choice in choices)
    if ordered and len(set(choices)) == len(choices):
        return choices
    return None


def _axis_of(distribution: BaseDistribution) -> Axis | Choices:
    if isinstance(distribution, CategoricalDistribution):
        numbers = _numbers(distribution)
        if numbers:
            return Choices(tuple(sorted(numbers)), True)
        return Choices(tuple(range(len(distribution.choices))), False)
    if not isinstance(distribution, FloatDistribution | IntDistribution):
        raise InputError(f"the sampler cannot draw from {distribution}")
    scale = "log" if distribution.log else "linear"
    whole = isinstance(distribution, IntDistribution)
    if whole and max(-distribution.low, distribution.high) > MOST_TRIALS:  # floats cannot hold them all
        return Axis(distribution.low, distribution.high, scale=scale)
    axis = Axis(distribution.low, distribution.high, scale=scale, integer=whole, step=distribution.step)
    if axis.size > MOST_LISTED or distribution.log:
        return axis
    return Choices(tuple(axis.coords_at((np.arange(axis.size) + 0.5) / axis.size).tolist()), True)


def _first_value(axis: Axis | Choices) -> Any:
    if isinstance(axis, Axis):
        return axis.low
    return axis.values[0]


def _coordinate_in(params: Mapping[str, Any], name: str, distribution: BaseDistribution) -> float:
    """Return the coordinate of a setting's parameter, or NaN if the setting does not have it."""
    if name not in params:
        return math.nan
    return _coordinate(distribution, params[name])


def _coordinate(distribution: Any, value: Any) -> float:
    if isinstance(distribution, CategoricalDistribution) and not _numbers(distribution):
        choices = list(map(plain, distribution.choices))  # a database gives tuples back as lists
        if plain(value) in choices:
            return choices.index(plain(value))
        return next((place for place, choice in enumerate(choices) if choice != choice and value != value), math.nan)
    if not isinstance(value, int | float) or not math.isfinite(value):
        return math.nan
    if value <= 0 and getattr(distribution, "log", False):
        return math.nan
    return float(value)


def _value(distribution: Any, coordinate: float) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        numbers = _numbers(distribution)
        if numbers:
            return distribution.choices[numbers.index(coordinate)]
        return distribution.choices[int(coordinate)]
    if isinstance(distribution, IntDistribution):
        steps = (round(coordinate) - distribution.low) // distribution.step
        return min(distribution.low + max(steps, 0) * distribution.step, distribution.high)
    return coordinate
