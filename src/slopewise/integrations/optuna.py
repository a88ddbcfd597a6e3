"""An Optuna sampler that learns from earlier studies."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState

from slopewise.integrations.grid import OnGrid
from slopewise.integrations.searching import Searching
from slopewise.integrations.trials import goal_of
from slopewise.model import checks
from slopewise.model.errors import InputError

__all__ = ["SlopewiseSampler"]


class SlopewiseSampler(BaseSampler):
    """An Optuna sampler that learns from earlier studies. Each study is an episode, and must have one objective.

    Args:
        grid: each parameter's values, for a noisy objective whose good points are worth trying many times.
            Without one, the space comes from the trials' `suggest_*` calls, and it seeks untried points.
        earlier: studies of like objectives. Studies that this sampler has itself run count too.
        family: with a grid, of the objective's noise, as for Arms.
        variance: of that noise; 0 if a repeat gives the same value. By default it is learned.
        seed: a whole number from 0 up, for repeatable suggestions.

    Raises:
        InputError: if `earlier` holds anything but studies of one objective, a `family` other than "gaussian" is
            given without a grid, or the grid, variance or seed is not valid.
    """

    def __init__(
        self,
        grid: Mapping[str, Sequence[Any]] | None = None,
        *,
        earlier: Iterable[Study] = (),
        family: str = "gaussian",
        variance: float | None = None,
        seed: int | None = None,
    ) -> None:
        if isinstance(earlier, Iterable):
            studies = list(earlier)
        else:
            studies = [earlier]
        if not all(isinstance(past, Study) for past in studies):
            raise InputError("earlier must be a list of Optuna studies")
        if grid is None and family != "gaussian":
            raise InputError("a `family` needs a grid")
        if variance is not None:
            checks.number(variance, "variance", 0)
        for past in studies:
            goal_of(past)
        if seed is not None:
            seed = checks.whole(seed, "seed")
        self._lock = threading.Lock()
        self._chooser: Searching | OnGrid
        if grid is None:
            self._chooser = Searching(studies, seed, variance)
        else:
            self._chooser = OnGrid(grid, studies, family, variance, seed)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def best_params(self, study: Study) -> dict[str, Any]:
        """Return the parameters to use, given the study's trials so far.

        Without a grid they are those of the best trial that keeps to the constraints; if values are noisy, of the
        one with the best estimated mean. With a grid they are the point that is estimated to be best, which is a
        guess, with a warning, if no trial of this study or an earlier one has completed with a value.

        Args:
            study: the study to judge.

        Returns:
            Each parameter's value, by name.

        Raises:
            InputError: if the study has several objectives; without a grid, if no trial has completed within its
                constraints; with one, if the study's direction is opposite to that of the earlier ones.
        """
        with self._lock:
            return self._chooser.best_params(study)

    def explain(self, study: Study) -> str:
        """Return an explanation of how far the earlier studies are being trusted, and which this one resembles.

        Args:
            study: the study to explain.

        Returns:
            Text for a person to read.

        Raises:
            InputError: if the study has several objectives or, with a grid, the opposite direction to earlier ones.
        """
        with self._lock:
            return self._chooser.explain(study)

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        """Return an empty space, so that Optuna asks `sample_independent` for every parameter. Optuna calls this.

        Raises:
            InputError: if the study has several objectives.
        """
        goal_of(study)
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        """Return no parameters, since all come from `sample_independent`. Optuna calls this."""
        return {}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        """Return one parameter's value. Optuna calls this from `suggest_*`.

        A whole point is chosen when a trial first asks, and dealt out from there.

        Args:
            study: the study that is running.
            trial: the trial that asks.
            param_name: the parameter's name.
            param_distribution: the values that it may take.

        Raises:
            InputError: if there is a grid, and it lacks the parameter or its value lies outside the distribution.
        """
        with self._lock:
            return self._chooser.sample(study, trial, param_name, param_distribution)

    def after_trial(self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        """Record how a trial ended. Optuna calls this before it stores the result.

        Args:
            study: the study that is running. One with several objectives is ignored.
            trial: the trial that ended.
            state: whether it completed, was pruned or failed.
            values: its objective's value, in a sequence; None if it has none.
        """
        if len(study.directions) == 1:
            with self._lock:
                self._chooser.finish(study, trial, state, values)
