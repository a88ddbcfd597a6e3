"""Optuna trials without a grid: a search over whatever parameters they ask for."""

import copy
import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from slopewise.compiled.blas import one_thread
from slopewise.compiled.types import Floats
from slopewise.episode.proposing import proposal, starts_of
from slopewise.episode.search import likeness_of, trust_in_words
from slopewise.integrations.parameters import MOST_LISTED, Parameters, values_of
from slopewise.integrations.trials import goal_of, is_feasible, trials_of
from slopewise.model import checks
from slopewise.model.arms import MOST_AXES
from slopewise.model.errors import InputError
from slopewise.model.features import checked_features
from slopewise.search.guide import Guide, sites_of
from slopewise.search.process import geometry_of
from slopewise.search.surface import Spots, Surface, spots_of
from slopewise.transfer.surfaces import MOST_EPISODES, scored


class Seen:
    """What has been seen of one study."""

    def __init__(self, study: Study) -> None:
        self.name, self.sign = study.study_name, 1.0 if goal_of(study) == "max" else -1.0
        attributes = {name: value for name, value in study.user_attrs.items() if isinstance(value, str | int | float)}
        self.features = checked_features({name: v for name, v in attributes.items() if v not in (math.inf, -math.inf)})
        self.trials: list[FrozenTrial] = []
        # For its trials that are running here, by number and start: the point, and what was taken to be asked for.
        self.dealt: dict[tuple[int, object], tuple[dict[str, Any], Mapping[str, BaseDistribution]]] = {}
        self.asked: dict[str, BaseDistribution] = {}  # each parameter's latest
        self._open_from = 0  # every trial before this one has been taken in

    def finished(self) -> list[FrozenTrial]:
        return [trial for trial in self.trials if trial.state.is_finished() and trial.params]

    def catch_up(self, trials: list[FrozenTrial]) -> None:
        self.trials = trials
        for trial in trials[self._open_from :]:
            self.asked = {name: own for name, own in trial.distributions.items() if not own.single()} | self.asked
            self._open_from += trial.number == self._open_from and trial.state.is_finished()


class Searching:
    def __init__(self, earlier: list[Study], seed: int | None) -> None:
        self._seed, self._studies = checks.entropy(seed), dict[tuple[str, object], Seen]()
        self._learned: tuple[object, Parameters, Guide | None, Floats] | None = None  # for the latest study and space
        self._tried: tuple[Parameters, list[int], Floats, Spots] | None = None  # its finished trials, as placed
        for past in earlier:
            self._catch_up(past)

    def sample(self, study: Study, trial: FrozenTrial, name: str, distribution: BaseDistribution) -> Any:
        own = next(
            (
                seen
                for key, seen in self._studies.items()
                if key[0] == study.study_name and (trial.number, trial.datetime_start) in seen.dealt
            ),
            None,
        )
        own, key = own or self._catch_up(study), (trial.number, trial.datetime_start)
        point, expected = own.dealt.get(key, ({}, {}))
        if (
            name not in point
            or expected[name] != distribution
            or any(point.get(n, v) != v for n, v in trial.params.items())
        ):
            own = self._catch_up(study)
            own.asked[name] = distribution
            own.dealt[key] = point, _ = self._propose(own, trial, name)
        return point[name]

    def finish(self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        own = self._catch_up(study)
        own.dealt.pop((trial.number, trial.datetime_start), None)
        ended = copy.copy(trial)  # the study has yet to store its end
        ended.state, ended.values = state, values
        own.trials = [ended if other.number == trial.number else other for other in own.trials]

    def best_params(self, study: Study) -> dict[str, Any]:
        own = self._catch_up(study)
        sound = [trial for trial in own.trials if trial.state == TrialState.COMPLETE and is_feasible(trial)]
        if not sound:
            raise InputError(f"no trial of the study {own.name!r} has completed within its constraints")
        return dict(max(sound, key=lambda trial: own.sign * trial.values[0]).params)

    def explain(self, study: Study) -> str:
        own = self._catch_up(study)
        if not any(other.asked for other in self._studies.values()):
            return trust_in_words(None, 0, {})
        with one_thread():
            _, guide, surface, _ = self._believe(own)
        return trust_in_words(guide, surface.trust, likeness_of(guide, surface))

    def _catch_up(self, study: Study) -> Seen:
        """Take in every trial, other workers' too."""
        key, trials = trials_of(study)
        own = self._studies.get(key) or self._studies.setdefault(key, Seen(study))
        own.catch_up(trials)
        return own

    def _believe(self, own: Seen) -> tuple[Parameters, Guide | None, Surface, Floats]:
        """With the coordinates of its finished trials."""
        others = [other for other in self._studies.values() if other is not own and other.trials][-MOST_EPISODES:]
        distributions = own.asked
        if len(own.finished()) == 0:  # it is likely to ask for what earlier studies did
            earlier = {name: kind for other in others for name, kind in other.asked.items() if name not in own.asked}
            distributions = own.asked | dict(list(earlier.items())[: max(MOST_AXES - len(own.asked), 0)])
        distributions = dict(sorted(distributions.items()))
        stamp = id(own), distributions, [len(other.trials) for other in others]
        if self._learned is None or self._learned[0] != stamp:
            parameters = Parameters(distributions)
            episodes = [episode for other in others for episode in _scored(parameters, other)]
            guide = Guide(geometry_of(parameters.space), episodes) if episodes else None
            self._learned = stamp, parameters, guide, guide.weights(own.features) if guide else np.zeros(0)
        _, parameters, guide, weights = self._learned
        geometry, finished = geometry_of(parameters.space), own.finished()
        numbers, known = [trial.number for trial in finished], self._tried
        if known is None or known[0] is not parameters or known[1] != numbers[: len(known[1])]:
            nothing = parameters.coordinates([])
            known = parameters, [], nothing, spots_of(geometry, guide, parameters.points(nothing))
        fresh = parameters.coordinates([trial.params for trial in finished[len(known[1]) :]])
        coords, tried = (
            np.vstack([known[2], fresh]),
            known[3].followed_by(spots_of(geometry, guide, parameters.points(fresh))),
        )
        self._tried = parameters, numbers, coords, tried
        return parameters, guide, Surface(geometry, guide, weights, tried, values_of(finished, own.sign)), coords

    def _propose(
        self, own: Seen, trial: FrozenTrial, name: str
    ) -> tuple[dict[str, Any], Mapping[str, BaseDistribution]]:
        """A point that has what the trial has been given already, and a value for `name`."""
        with one_thread():
            parameters, guide, surface, coords = self._believe(own)
            geometry, dealt = geometry_of(parameters.space), {key[0]: point for key, (point, _) in own.dealt.items()}
            running = [
                other for other in own.trials if other.state == TrialState.RUNNING and other.number != trial.number
            ]
            waiting = parameters.coordinates(
                [p for other in running if (p := dealt.get(other.number, {}) | other.params)]
            )
            pending = (
                spots_of(geometry, guide, parameters.points(waiting)) if len(waiting) else surface.tried.at(slice(0))
            )
            (fixed,) = parameters.coordinates([trial.system_attrs.get("fixed_params", {}) | trial.params])
            fixed[place := list(parameters.distributions).index(name)] = math.nan

            def as_asked(candidates: Floats) -> Floats:
                candidates = np.where(np.isnan(fixed), candidates, fixed)
                unused = _unused(parameters, coords, candidates) & np.isnan(fixed)
                unused[:, place] = False
                return np.where(unused, math.nan, candidates)

            def spots_at(candidates: Floats) -> Spots:
                return spots_of(geometry, guide, parameters.points(as_asked(candidates)))

            rng = np.random.default_rng([self._seed, trial.number, zlib.crc32(name.encode()), len(self._studies)])
            taken = set(sites_of(parameters.points(np.vstack([coords, waiting]))))
            starts = starts_of(guide, surface, coords)
            found = proposal(parameters.space, surface, starts, pending, taken, spots_at, rng)
            if found is None:  # every point has been tried
                found = proposal(parameters.space, surface, starts, pending, (), spots_at, rng)
        assert found is not None
        return parameters.params(as_asked(found[None])[0]) | trial.params, parameters.distributions


def _scored(parameters: Parameters, other: Seen) -> list[Any]:
    shared = [name for name in other.asked if name in parameters.distributions]
    finished = other.finished() if shared else []
    coords = parameters.coordinates([trial.params for trial in finished])
    return scored(other.name, parameters.points(coords), coords, (), values_of(finished, other.sign), other.features)


def _unused(parameters: Parameters, tried: Floats, candidates: Floats) -> Any:
    """Which parameters each candidate would have no use for: those that the nearest tried point had none for."""
    unused = np.isnan(tried)
    if not unused.any():
        return np.zeros(candidates.shape, np.bool_)
    # The nearest by the parameters that do most to tell the patterns of use apart, as a choice of model does.
    patterns, apart = np.unique(unused, axis=0, return_inverse=True)[1].ravel(), np.zeros((len(candidates), len(tried)))
    for column, axis in enumerate(parameters.space.axes.values()):
        gaps = np.abs(axis.shares(candidates[:, column])[:, None] - axis.shares(tried[:, column]))
        same = tried[:, column, None] == tried[:, column]
        if axis.size <= MOST_LISTED and not (same & (patterns[:, None] != patterns)).any():
            gaps = 10.0 * (gaps > 0)
        apart += np.nan_to_num(gaps) * (not unused[:, column].any())
    return unused[apart.argmin(axis=1)]
