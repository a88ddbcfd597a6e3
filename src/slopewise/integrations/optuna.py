"""An Optuna sampler for noisy objectives on a grid, which learns from earlier studies."""

import math
import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from slopewise.live.bandit import Bandit
from slopewise.model import checks
from slopewise.model.arms import MOST_ARMS, Arms, revised
from slopewise.model.errors import InputError, unknown
from slopewise.model.history import checked_outcome, from_counts
from slopewise.model.types import Floats

__all__ = ["SlopewiseSampler"]
KEPT_BANDITS = 8  # each holds a copy of history, so older ones are rebuilt when asked for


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
        self._earlier = [earlier] if isinstance(earlier, Study) else list(earlier)
        if not all(isinstance(past, Study) for past in self._earlier):
            raise InputError("earlier must be a list of Optuna studies")
        self._seed, self._lock = None if seed is None else checks.whole(seed, "seed"), threading.Lock()
        self._goal: str | None = None
        self._episodes: dict[tuple[str, object], _Episode] = {}
        self._live: list[_Episode] = []

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def best_params(self, study: Study) -> dict[str, Any]:
        """The point of best estimated mean, all trials and earlier studies considered."""
        with self._lock:
            return dict(zip(self._grid, self._bandit_for(study)[1].best(), strict=True))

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
            episode, bandit = self._bandit_for(study)
            if trial.number not in episode.chosen:
                episode.chosen[trial.number] = dict(zip(self._grid, bandit.choose(), strict=True))
            return episode.chosen[trial.number][param_name]

    def after_trial(self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        with self._lock:
            self._take(self._catch_up(study), trial, state, values)

    def _bandit_for(self, study: Study) -> tuple["_Episode", Bandit]:
        """This study's bandit, which has every other study as its history."""
        if len(study.directions) > 1:
            raise InputError("the sampler takes one objective, and this study has several")
        goal = "max" if study.direction == StudyDirection.MAXIMIZE else "min"
        if goal != (self._goal or goal):
            raise InputError(f"the study {study.study_name!r} has the opposite direction to the sampler's earlier ones")
        for past in self._earlier:
            self._catch_up(past)
        self._goal, self._earlier, episode = goal, [], self._catch_up(study)
        if episode.bandit is None:
            arms, episodes = revised(self._arms, goal=goal), list(self._episodes.values())
            others = [other.counts(len(arms)) for other in episodes if other is not episode and other.places]
            history = from_counts(arms, np.stack(others, axis=1)) if others else None
            seed = None if self._seed is None else self._seed + episodes.index(episode)
            episode.bandit = Bandit(arms, history=history, seed=seed)
            for place, value in zip(episode.places, episode.values, strict=True):
                episode.bandit.record(arms.names[place], value)
            self._live.append(episode)
            if len(self._live) > KEPT_BANDITS:
                self._live.pop(0).bandit = None
        return episode, episode.bandit

    def _catch_up(self, study: Study) -> "_Episode":
        """Take in every finished trial, other workers' too."""
        trials = study.get_trials(deepcopy=False)
        # A name is unique only within one storage.
        key = study.study_name, trials[0].datetime_start if trials else None
        episode = self._episodes.setdefault(key, _Episode(study.study_name))
        for trial in trials[episode.open_from :]:
            if trial.state.is_finished():
                self._take(episode, trial, trial.state, trial.values)
                episode.open_from += trial.number == episode.open_from
        return episode

    def _take(self, episode: "_Episode", trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        if trial.number in episode.recorded or state != TrialState.COMPLETE or not values:
            return
        episode.recorded.add(trial.number)
        # A conditional objective asks for only some of the point that it was dealt.
        params = episode.chosen.pop(trial.number, {}) | trial.params
        point = tuple(params.get(name) for name in self._grid)
        if point not in self._arms.names or not math.isfinite(values[0]):
            warnings.warn(
                f"the study {episode.name!r} has trials that are off the grid or infinite; they are not learned from",
                stacklevel=2,
            )
            return
        checked_outcome(self._arms, values[0], 1, None)
        episode.places.append(self._arms.position(point))
        episode.values.append(values[0])
        if episode.bandit is not None:
            episode.bandit.record(point, values[0])


@dataclass(eq=False)
class _Episode:
    """What has been seen of one study."""

    name: str
    places: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    recorded: set[int] = field(default_factory=set)
    chosen: dict[int, dict[str, Any]] = field(default_factory=dict)  # by trial, until it finishes
    open_from: int = 0  # every trial before this one has been taken in
    bandit: Bandit | None = None

    def counts(self, arms: int) -> Floats:
        """Trials, totals and scatter."""
        trials, totals = np.bincount(self.places, None, arms), np.bincount(self.places, self.values, arms)
        apart = np.array(self.values) - (totals / np.maximum(trials, 1))[self.places]
        return np.array([trials, totals, np.bincount(self.places, apart**2, arms)])


def _axis(values: list[Any]) -> list[Any]:
    ordered = all(isinstance(value, int | float | np.number) for value in values)
    return list(np.arange(len(values))[:, None] if ordered else np.eye(len(values)))
