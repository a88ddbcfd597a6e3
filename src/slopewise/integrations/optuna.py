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
    """Each study is an episode. It takes one objective.

    Args:
        grid: each parameter's values, for a noisy objective whose good points are worth trying many times.
            Without one, the space comes from the trials' `suggest_*` calls, and it seeks untried points.
        earlier: studies of like objectives. Studies that this sampler has itself run count too.
        family: with a grid, of the objective's noise, as for Arms.
        variance: of that noise; 0 if a repeat gives the same value. By default it is learned.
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
        studies = list(earlier) if isinstance(earlier, Iterable) else [earlier]
        if not all(isinstance(past, Study) for past in studies):
            raise InputError("earlier must be a list of Optuna studies")
        if grid is None and family != "gaussian":
            raise InputError("a `family` needs a grid")
        if variance is not None:
            checks.number(variance, "variance", 0)
        for past in studies:
            goal_of(past)
        seed = None if seed is None else checks.whole(seed, "seed")
        self._lock = threading.Lock()
        self._chooser = (
            Searching(studies, seed, variance) if grid is None else OnGrid(grid, studies, family, variance, seed)
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def best_params(self, study: Study) -> dict[str, Any]:
        """Those of the best trial that keeps to the constraints; if values are noisy, of the best estimated mean."""
        with self._lock:
            return self._chooser.best_params(study)

    def explain(self, study: Study) -> str:
        """How far the earlier studies are being trusted, and which this one resembles."""
        with self._lock:
            return self._chooser.explain(study)

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        goal_of(study)
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        """A whole point is chosen when a trial first asks, and dealt out from there."""
        with self._lock:
            return self._chooser.sample(study, trial, param_name, param_distribution)

    def after_trial(self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        if len(study.directions) == 1:
            with self._lock:
                self._chooser.finish(study, trial, state, values)
