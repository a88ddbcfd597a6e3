"""An Optuna sampler for noisy objectives on a grid, which learns from earlier studies."""

import math
import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from slopewise.live.bandit import Bandit
from slopewise.model.arms import MOST_ARMS, Arms, revised
from slopewise.model.errors import InputError, unknown

__all__ = ["SlopewiseSampler"]


class SlopewiseSampler(BaseSampler):
    """Treats each point of a grid as an arm, and each study as an episode.

    Args:
        grid: each parameter's values. Numbers are neighbours in the order given, evenly spaced;
            other values are all equally far apart.
        earlier: finished studies of like objectives on this grid. Studies that this sampler has
            itself run count too.
        family, variance: of the objective's noise, as for Arms.

    Good points are tried many times, so read the result from `best_params`: the study's own best
    trial is only its luckiest.
    """

    def __init__(
        self,
        grid: Mapping[str, Sequence[Any]],
        *,
        earlier: Iterable[Study] = (),
        family: str = "gaussian",
        variance: float | None = None,
        seed: int | None = None,
    ) -> None:
        if not isinstance(grid, Mapping) or not all(isinstance(values, Iterable) for values in grid.values()):
            raise InputError("grid must map each parameter to a list of its values")
        self._grid = {name: list(values) for name, values in grid.items()}
        if not self._grid or not 0 < (size := math.prod(map(len, self._grid.values()))) <= MOST_ARMS:
            raise InputError(f"the grid must have from 1 to {MOST_ARMS:,} points, not {size if self._grid else 0:,}")
        points = list(product(*map(_axis, self._grid.values())))
        names = list(product(*self._grid.values()))
        self._arms = Arms([np.concatenate(point) for point in points], names=names, family=family, variance=variance)
        self._earlier, self._seed, self._lock = list(earlier), seed, threading.Lock()
        self._bandit: Bandit | None = None
        self._study, self._open_from = "", 0
        self._recorded: set[int] = set()
        self._chosen: dict[int, dict[str, Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def best_params(self, study: Study) -> dict[str, Any]:
        """The point of best estimated mean, all trials and earlier studies considered."""
        with self._lock:
            return dict(zip(self._grid, self._follow(study).best(), strict=True))

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        if param_name not in self._grid:
            raise unknown("parameter", param_name, self._grid)
        with self._lock:
            if study.study_name != self._study or trial.number not in self._chosen:
                point = self._follow(study).choose()
                self._chosen[trial.number] = dict(zip(self._grid, point, strict=True))
            return self._chosen[trial.number][param_name]

    def after_trial(self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        with self._lock:
            if self._bandit is not None and study.study_name == self._study:
                self._take(self._bandit, trial, state, values)

    def _follow(self, study: Study) -> Bandit:
        """The bandit, in this study's episode and told of every finished trial, other workers' too."""
        if len(study.directions) > 1:
            raise InputError("the sampler takes one objective, and this study has several")
        goal = "max" if study.direction == StudyDirection.MAXIMIZE else "min"
        if self._bandit is None:
            bandit = Bandit(revised(self._arms, goal=goal), seed=self._seed)
            for past in self._earlier:
                if past.study_name != study.study_name:
                    self._begin(bandit, past)
                    self._catch_up(bandit, past)
            self._bandit, self._earlier = bandit, []
        if goal != self._bandit.arms.goal:
            raise InputError(f"the study {study.study_name!r} has the opposite direction to the sampler's earlier ones")
        if study.study_name != self._study:
            self._begin(self._bandit, study)
        self._catch_up(self._bandit, study)
        return self._bandit

    def _begin(self, bandit: Bandit, study: Study) -> None:
        if self._recorded:
            bandit.next_episode()
        self._study, self._open_from, self._recorded, self._chosen = study.study_name, 0, set(), {}

    def _catch_up(self, bandit: Bandit, study: Study) -> None:
        for trial in study.get_trials(deepcopy=False)[self._open_from :]:
            if trial.state.is_finished():
                self._take(bandit, trial, trial.state, trial.values)
                self._open_from += trial.number == self._open_from

    def _take(self, bandit: Bandit, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        if trial.number in self._recorded or state != TrialState.COMPLETE or not values:
            return
        self._recorded.add(trial.number)
        # A conditional objective asks for only some of the point that it was dealt.
        params = self._chosen.pop(trial.number, {}) | trial.params
        point = tuple(params.get(name) for name in self._grid)
        if point in bandit.arms.names and math.isfinite(values[0]):
            bandit.record(point, values[0])
        else:
            warnings.warn(
                f"the study {self._study!r} has trials that are off the grid or infinite; they are not learned from",
                stacklevel=2,
            )


def _axis(values: list[Any]) -> list[Any]:
    ordered = all(isinstance(value, int | float | np.number) for value in values)
    return list(np.arange(len(values))[:, None] if ordered else np.eye(len(values)))
