"""Optuna trials without a grid: a search over whatever parameters they ask for."""

import copy
import math
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import RandomSampler
from optuna.trial import FrozenTrial, TrialState

from slopewise.compiled.blas import one_thread
from slopewise.compiled.types import Floats
from slopewise.episode.search import MANY, likeness_of, trust_in_words
from slopewise.integrations.parameters import MOST_LISTED, Parameters, values_of
from slopewise.integrations.trials import attributes_of, goal_of, is_sound, trials_of
from slopewise.model import checks
from slopewise.model.arms import MOST_AXES
from slopewise.model.axes import Choices
from slopewise.model.errors import InputError
from slopewise.model.features import checked_features
from slopewise.model.names import plain
from slopewise.search.guide import Guide, sites_of
from slopewise.search.past import MOST_EPISODES, scored
from slopewise.search.process import geometry_of
from slopewise.search.proposing import proposal, starts_of
from slopewise.search.surface import Candidates, Surface, candidates_of

NOISE_CHECKS = range(32, 2**63, 32)  # the trials that repeat the best so far, until one repeat has completed
BRANCH_TURN = 3  # one trial in so many may go to a neglected branch
BRANCH_TRIALS = 4  # a branch is neglected until it has had this many for each of its own parameters, and this many more


class Seen:
    """What has been seen of one study."""

    def __init__(self, study: Study) -> None:
        self.name = study.study_name
        self.sign = 1.0 if goal_of(study) == "max" else -1.0
        attributes = {
            name: value for name, value in attributes_of(study).items() if isinstance(value, str | int | float)
        }
        self.features = checked_features({name: v for name, v in attributes.items() if v not in (math.inf, -math.inf)})
        self.trials: list[FrozenTrial] = []
        # For its trials that are running here, by number and start: the point, and what was taken to be asked for.
        self.dealt: dict[tuple[int, object], tuple[dict[str, Any], Mapping[str, BaseDistribution]]] = {}
        self.asked: dict[str, BaseDistribution] = {}  # each parameter's latest
        self._open_from = 0  # every trial before this one has been taken in

    def finished(self) -> list[FrozenTrial]:
        return [trial for trial in self.trials if trial.state.is_finished() and trial.params]

    def running_params(self, except_for: FrozenTrial) -> list[dict[str, Any]]:
        """Return the settings of the other running trials, as far as they are known."""
        dealt = {number: point for (number, _), (point, _) in self.dealt.items()}
        settings = []
        for trial in self.trials:
            if trial.state == TrialState.RUNNING and trial.number != except_for.number:
                params = dealt.get(trial.number, {}) | trial.params
                if params:
                    settings.append(params)
        return settings

    def repeats(self) -> list[list[float]]:
        """Return the values of each setting that has been completed more than once."""
        values = defaultdict(list)
        for trial in self.trials:
            if trial.state == TrialState.COMPLETE and math.isfinite(trial.values[0]):
                setting = repr(sorted((name, plain(value)) for name, value in trial.params.items()))
                values[setting].append(trial.values[0])
        return [own for own in values.values() if len(own) > 1]

    def catch_up(self, trials: list[FrozenTrial]) -> None:
        self.trials = trials
        for trial in trials[self._open_from :]:
            for name, distribution in trial.distributions.items():
                if not distribution.single() and len(self.asked) < MOST_AXES:
                    self.asked.setdefault(name, distribution)
            if trial.number == self._open_from and trial.state.is_finished():
                self._open_from += 1


class _Learned(NamedTuple):
    """What earlier studies say about one study's space."""

    cache_key: object
    parameters: Parameters
    guide: Guide | None
    weights: Floats


class _Tried(NamedTuple):
    """A study's finished trials, placed in its space."""

    parameters: Parameters
    numbers: list[int]
    coords: Floats
    candidates: Candidates


class Searching:
    """The sampler's work when it has no grid."""

    def __init__(self, earlier: list[Study], seed: int | None, variance: float | None) -> None:
        self._variance = variance
        self._seed = checks.entropy(seed)
        self._studies = dict[tuple[str, object], Seen]()
        self._learned: _Learned | None = None  # for the latest study and space
        self._tried: _Tried | None = None  # likewise
        for past in earlier:
            self._catch_up(past)

    def sample(self, study: Study, trial: FrozenTrial, name: str, distribution: BaseDistribution) -> Any:
        own = self._study_that_dealt(study, trial) or self._catch_up(study)
        key = (trial.number, trial.datetime_start)
        if name not in own.asked and len(own.asked) >= MOST_AXES:
            seed = int(np.random.default_rng([self._seed, trial.number, zlib.crc32(name.encode())]).integers(2**32))
            return RandomSampler(seed).sample_independent(study, trial, name, distribution)
        point, expected = own.dealt.get(key, ({}, {}))
        if (
            name not in point
            or expected[name] != distribution
            or any(plain(point.get(n, v)) != plain(v) for n, v in trial.params.items())
        ):
            own = self._catch_up(study)
            own.asked[name] = distribution
            point, expected = self._propose(own, trial, name)
            own.dealt[key] = point, expected
        return point[name]

    def _study_that_dealt(self, study: Study, trial: FrozenTrial) -> Seen | None:
        """Return what was seen of the study, if this trial has been dealt a point here already."""
        for (name, _), seen in self._studies.items():
            if name == study.study_name and (trial.number, trial.datetime_start) in seen.dealt:
                return seen
        return None

    def finish(self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        own = self._catch_up(study)
        own.dealt.pop((trial.number, trial.datetime_start), None)
        ended = copy.copy(trial)  # the study has yet to store its end
        ended.state = state
        ended.values = values
        own.trials = [ended if other.number == trial.number else other for other in own.trials]

    def best_params(self, study: Study) -> dict[str, Any]:
        own = self._catch_up(study)
        sound = list(filter(is_sound, own.trials))
        if not sound:
            raise InputError(f"no trial of the study {own.name!r} has completed within its constraints")
        if not self._is_noisy(own):
            return dict(max(sound, key=lambda trial: own.sign * trial.values[0]).params)
        with one_thread():
            parameters, guide, surface, _ = self._believe(own)
            points = parameters.points(parameters.coordinates([trial.params for trial in sound]))
            estimates, _ = surface.estimates(candidates_of(surface.geometry, guide, points))
        return dict(sound[int(estimates.argmax())].params)

    def _is_noisy(self, own: Seen) -> bool:
        """Return whether the objective is noisy: as stated, or else because a repeat gave another value."""
        if self._variance is not None:
            return self._variance > 0
        return any(min(values) < max(values) for values in own.repeats())

    def _forced(self, own: Seen, trial: FrozenTrial, parameters: Parameters, tried: Floats) -> Floats:
        """Return the coordinates that this trial must have, and NaN for the others.

        Now and then it repeats the best setting, or goes to a neglected branch.
        """
        axes = list(parameters.space.axes.values())
        repeat = self._to_repeat(own, trial)
        if repeat and math.prod(axis.size for axis in axes) > MANY:
            (best,) = parameters.coordinates([repeat])
            is_in_range = [axis.holds(best[[column]])[0] for column, axis in enumerate(axes)]
            return np.where(is_in_range, best, math.nan)
        if trial.number % BRANCH_TURN == BRANCH_TURN - 1:
            return _neglected_branch(parameters, tried)
        return np.full(len(axes), math.nan)

    def _to_repeat(self, own: Seen, trial: FrozenTrial) -> dict[str, Any] | None:
        """Return the best setting, if this is the one trial that tells noise from a rugged objective."""
        if self._variance is not None or trial.number not in NOISE_CHECKS or own.repeats():
            return None
        sound = list(filter(is_sound, own.trials))
        if not sound:
            return None
        return dict(max(sound, key=lambda other: own.sign * other.values[0]).params)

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
        """Return the study's parameters, guide and posterior, and the coordinates of its finished trials."""
        _, parameters, guide, weights = self._learn(own)
        finished = own.finished()
        tried = self._place_finished(finished, parameters, guide)
        trials: Floats | None
        if self._is_noisy(own):
            trials = np.ones(len(finished))
        else:
            trials = None
        geometry = geometry_of(parameters.space)
        values = values_of(finished, own.sign)
        surface = Surface(geometry, guide, weights, tried=tried.candidates, values=values, trials=trials)
        return parameters, guide, surface, tried.coords

    def _learn(self, own: Seen) -> _Learned:
        """Return what the other studies say about this one, learned anew only if they or its space have changed."""
        others = [other for other in self._studies.values() if other is not own and other.trials][-MOST_EPISODES:]
        distributions = _expected_distributions(own, others)
        cache_key = id(own), distributions, [len(other.trials) for other in others]
        if self._learned is None or self._learned.cache_key != cache_key:
            parameters = Parameters(distributions)
            episodes = [episode for other in others for episode in _scored(parameters, other)]
            guide = None
            weights: Floats = np.zeros(0)
            if episodes:
                guide = Guide(geometry_of(parameters.space), episodes)
                weights = guide.weights(own.features)
            self._learned = _Learned(cache_key, parameters, guide, weights)
        return self._learned

    def _place_finished(self, finished: list[FrozenTrial], parameters: Parameters, guide: Guide | None) -> _Tried:
        """Return the finished trials as placed in the space. Those that the last call placed are reused."""
        geometry = geometry_of(parameters.space)
        numbers = [trial.number for trial in finished]
        known = self._tried
        if known is None or known.parameters is not parameters or known.numbers != numbers[: len(known.numbers)]:
            nothing = parameters.coordinates([])
            known = _Tried(parameters, [], nothing, candidates_of(geometry, guide, parameters.points(nothing)))
        fresh = parameters.coordinates([trial.params for trial in finished[len(known.numbers) :]])
        coords = np.vstack([known.coords, fresh])
        candidates = known.candidates.followed_by(candidates_of(geometry, guide, parameters.points(fresh)))
        self._tried = _Tried(parameters, numbers, coords, candidates)
        return self._tried

    def _fixed(self, own: Seen, trial: FrozenTrial, parameters: Parameters, column: int, started: Floats) -> Floats:
        """Return the coordinates that the search may not move, and NaN for the others.

        What the trial has been given already is kept, except in `column`, which is being asked for now.
        """
        (given,) = parameters.coordinates([trial.system_attrs.get("fixed_params", {}) | trial.params])
        given[column] = math.nan
        return np.where(np.isnan(given), self._forced(own, trial, parameters, started), given)

    def _propose(
        self, own: Seen, trial: FrozenTrial, name: str
    ) -> tuple[dict[str, Any], Mapping[str, BaseDistribution]]:
        """Return a point that has what the trial has been given already, and a value for `name`."""
        with one_thread():
            parameters, guide, surface, coords = self._believe(own)
            geometry = geometry_of(parameters.space)
            running = parameters.coordinates(own.running_params(except_for=trial))
            if len(running):
                pending = candidates_of(geometry, guide, parameters.points(running))
            else:
                pending = surface.tried.at(slice(0))
            started = np.vstack([coords, running])
            column = list(parameters.distributions).index(name)
            fixed = self._fixed(own, trial, parameters, column, started)

            def as_asked(proposed: Floats) -> Floats:
                """Return these coordinates with the fixed ones put in, and NaN where they would not be asked for."""
                proposed = np.where(np.isnan(fixed), proposed, fixed)
                unused = _unused(parameters, coords, proposed) & np.isnan(fixed)
                unused[:, column] = False
                return np.where(unused, math.nan, proposed)

            def candidates_at(proposed: Floats) -> Candidates:
                return candidates_of(geometry, guide, parameters.points(as_asked(proposed)))

            rng = np.random.default_rng([self._seed, trial.number, zlib.crc32(name.encode()), len(self._studies)])
            taken = set(sites_of(parameters.points(started)))
            starts = starts_of(guide, surface, coords)
            found = proposal(
                parameters.space, surface, starts, pending, taken=taken, candidates_at=candidates_at, rng=rng
            )
            if found is None:  # every point has been tried
                found = proposal(
                    parameters.space, surface, starts, pending, taken=(), candidates_at=candidates_at, rng=rng
                )
        assert found is not None
        return parameters.params(as_asked(found[None])[0]) | trial.params, parameters.distributions


def _expected_distributions(own: Seen, others: list[Seen]) -> dict[str, BaseDistribution]:
    """Return the parameters that a study is expected to ask for, sorted by name."""
    distributions = own.asked
    if len(own.finished()) == 0:  # it is likely to ask for what earlier studies did
        earlier = {name: kind for other in others for name, kind in other.asked.items() if name not in own.asked}
        room = max(MOST_AXES - len(own.asked), 0)
        distributions = own.asked | dict(list(earlier.items())[:room])
    return dict(sorted(distributions.items()))


def _scored(parameters: Parameters, other: Seen) -> list[Any]:
    """Return another study as history for this space, from its trials if the two share a parameter."""
    shared = [name for name in other.asked if name in parameters.distributions]
    if not shared:
        return []
    finished = other.finished()
    coords = parameters.coordinates([trial.params for trial in finished])
    values = values_of(finished, other.sign)
    return scored(other.name, parameters.points(coords), coords, keys=(), values=values, features=other.features)


def _neglected_branch(parameters: Parameters, tried: Floats) -> Floats:
    """Return coordinates that are all NaN, but for the choice of a branch that has had too few trials to be judged.

    A branch is a value of a parameter, such as the kind of model, that decides which others are asked for. A bad
    first trial says little of a branch that has parameters of its own.
    """
    wanted = np.full(tried.shape[1], math.nan)
    is_used = ~np.isnan(tried)
    is_conditional = ~is_used.all(axis=0)
    most_lacking = 0.0
    for column, axis in enumerate(parameters.space.axes.values()):
        if not isinstance(axis, Choices) or axis.size > MOST_LISTED or not is_conditional.any():
            continue
        elsewhere = is_used[~is_used[:, column]].any(axis=0)
        for value in axis.coords_at((np.arange(axis.size) + 0.5) / axis.size).tolist():
            inside = tried[:, column] == value
            outside = is_used[:, column] & ~inside
            own = is_used[inside].all(axis=0) & ~is_used[outside].any(axis=0) & ~elsewhere & is_conditional
            if inside.any() and outside.any() and own.any():
                lacking = 1 - inside.sum() / (BRANCH_TRIALS * (own.sum() + 1))
                if lacking > most_lacking:
                    most_lacking = lacking
                    wanted[:] = math.nan
                    wanted[column] = value
    return wanted


def _unused(parameters: Parameters, tried: Floats, proposed: Floats) -> Any:
    """Return a mask of the parameters that each proposed point would not ask for, going by the nearest tried one."""
    unused = np.isnan(tried)
    if not unused.any():
        return np.zeros(proposed.shape, np.bool_)
    # The nearest by the parameters that do most to tell the patterns of use apart, as a choice of model does.
    patterns = np.unique(unused, axis=0, return_inverse=True)[1].ravel()
    apart = np.zeros((len(proposed), len(tried)))
    for column, axis in enumerate(parameters.space.axes.values()):
        gaps = np.abs(axis.shares(proposed[:, column])[:, None] - axis.shares(tried[:, column]))
        same = tried[:, column, None] == tried[:, column]
        if axis.size <= MOST_LISTED and not (same & (patterns[:, None] != patterns)).any():
            gaps = 10.0 * (gaps > 0)
        apart += np.nan_to_num(gaps) * (not unused[:, column].any())
    return unused[apart.argmin(axis=1)]
