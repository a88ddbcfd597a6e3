"""Optuna trials on a grid: each point is an arm, and each study an episode."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, product
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from slopewise.bandit.bandit import Bandit
from slopewise.compiled.types import Bools, Floats
from slopewise.integrations.trials import Seen, goal_of, tidied, trials_of
from slopewise.model.arms import MOST_COMPARED, Arms, revised
from slopewise.model.errors import InputError, unknown, warn
from slopewise.model.history import from_counts

BY_CHANCE = 1e-3  # failures that unlikely bar a point: more wastes fewer trials, and bars more good points
KEPT_BANDITS = 8  # each holds a copy of history, so older ones are rebuilt when asked for


class OnGrid:
    """Good points are tried many times, since the objective is taken to be noisy."""

    def __init__(
        self,
        grid: Mapping[str, Sequence[Any]],
        earlier: list[Study],
        family: str,
        variance: float | None,
        seed: int | None,
    ) -> None:
        if not isinstance(grid, Mapping) or not all(isinstance(values, Iterable) for values in grid.values()):
            raise InputError("grid must map each parameter to a list of its values")
        self._grid = {name: list(map(tidied, values)) for name, values in grid.items()}
        if self._grid:
            size = math.prod(map(len, self._grid.values()))
        else:
            size = 0
        if not 0 < size <= MOST_COMPARED:
            raise InputError(
                f"the grid must have from 1 to {MOST_COMPARED:,} points, not {size:,}; "
                "the sampler also works without one"
            )
        points = list(product(*map(_axis, self._grid.values())))
        names = list(product(*self._grid.values()))
        self._arms = Arms([np.concatenate(point) for point in points], names=names, family=family, variance=variance)
        self._earlier = earlier
        self._seed = seed
        self._goal: str | None = None
        self._episodes: dict[tuple[str, object], Seen] = {}
        self._live: list[Seen] = []

    def best_params(self, study: Study) -> dict[str, Any]:
        episode, bandit = self.bandit_for(study)
        if not any(seen.counts[0].any() for seen in self._episodes.values()):
            warn("no trial has completed with a value, so the best point is a guess")
        sound = self._failures_only(episode) == 0
        if episode.is_constrained and episode.counts[0].any():  # an untried point may break a constraint
            sound &= episode.counts[0] > 0
        return dict(zip(self._grid, bandit.best(self._points(sound)), strict=True))

    def sample(self, study: Study, trial: FrozenTrial, name: str, distribution: BaseDistribution) -> Any:
        if name not in self._grid:
            raise unknown("parameter", name, self._grid)
        episode, bandit = self.bandit_for(study)
        if trial.number not in episode.running:
            episode.running[trial.number] = self._arms.position(bandit.choose(self._candidates(episode, trial)))
        value = self._arms.names[episode.running[trial.number]][list(self._grid).index(name)]
        if isinstance(distribution, CategoricalDistribution):
            value = next((choice for choice in distribution.choices if tidied(choice) == value), value)
        try:
            create_trial(value=0, params={name: value}, distributions={name: distribution})
        except ValueError:
            raise InputError(f"the grid has {value!r} for {name!r}, outside {distribution}") from None
        return value

    def explain(self, study: Study) -> str:
        return self.bandit_for(study)[1].explain().history

    def finish(self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        self._catch_up(study).finish(trial, state, values)

    def _points(self, mask: Bools) -> list[Any] | None:
        """Return the marked points; None, which allows every point, if all or none are marked."""
        if mask.all() or not mask.any():
            return None
        return list(compress(self._arms.names, mask))

    def _failures_only(self, episode: Seen) -> Floats:
        """The failures of each point that has given no value here. Other studies' count if it gave none there."""
        values, failures = np.sum([(seen.counts[0], seen.unvalued()) for seen in self._episodes.values()], axis=0)
        return np.asarray(np.where(values == 0, failures, episode.unvalued() * (episode.counts[0] == 0)))

    def _candidates(self, episode: Seen, trial: FrozenTrial) -> list[Any] | None:
        """Points that agree with what was enqueued, and that have not failed more often than chance explains."""
        failures = self._failures_only(episode)
        fixed = trial.system_attrs.get("fixed_params", {}) | trial.params
        mixed = episode.failures[episode.counts[0] > 0].sum()
        failure_rate = (mixed + 1) / (mixed + episode.counts[0].sum() + 4)  # of the points that have given a value
        sound = failure_rate**failures > BY_CHANCE
        fitting = np.ones(len(sound), np.bool_)
        for axis, name in enumerate(self._grid):
            if name in fixed:
                fitting &= [point[axis] == tidied(fixed[name]) for point in self._arms.names]
        if (sound & fitting).any():
            return self._points(sound & fitting)
        return self._points(fitting)

    def bandit_for(self, study: Study) -> tuple[Seen, Bandit]:
        """This study's bandit, which has every other study as its history."""
        goal = goal_of(study)
        if goal != (self._goal or goal):
            raise InputError(f"the study {study.study_name!r} has the opposite direction to the sampler's earlier ones")
        for past in self._earlier:
            self._catch_up(past)
        self._goal = goal
        self._earlier = []
        episode = self._catch_up(study)
        bandit = episode.bandit
        if bandit is None:
            arms = revised(self._arms, goal=goal)
            episodes = list(self._episodes.values())
            others = [other.counts for other in episodes if other is not episode and other.counts[0].any()]
            history = None
            if others:
                history = from_counts(arms, np.stack(others, axis=1))
            seed = self._seed
            if seed is not None:
                seed += episodes.index(episode)
            bandit = Bandit(arms, history=history, seed=seed)
            episode.attach(bandit)
            self._live.append(episode)
            if len(self._live) > KEPT_BANDITS:
                self._live.pop(0).bandit = None
        return episode, bandit

    def _catch_up(self, study: Study) -> Seen:
        """Take in every trial, other workers' too."""
        key, trials = trials_of(study)
        if key not in self._episodes:
            self._episodes[key] = Seen(study.study_name, self._arms, list(self._grid))
        self._episodes[key].catch_up(trials)
        return self._episodes[key]


def _axis(values: list[Any]) -> list[Any]:
    """Return each value's coordinates: its position if all are numbers, and else a one-hot vector."""
    ordered = all(isinstance(value, int | float | np.number) for value in values)
    if ordered:
        return list(np.arange(len(values))[:, None])
    return list(np.eye(len(values)))
