"""Optuna trials without a grid: a search over whatever parameters they ask for."""

import copy
import math
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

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
from slopewise.search.surface import Spots, Surface, spots_of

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

    def repeats(self) -> list[list[float]]:
        """Return the values of each setting that has been completed more than once."""
        values = defaultdict(list)
        for trial in self.trials:
            if trial.state == TrialState.COMPLETE and math.isfinite(trial.values[0]):
                values[repr(sorted((name, plain(value)) for name, value in trial.params.items()))].append(
                    trial.values[0]
                )
        return [own for own in values.values() if len(own) > 1]

    def catch_up(self, trials: list[FrozenTrial]) -> None:
        self.trials = trials
        for trial in trials[self._open_from :]:
            for name, distribution in trial.distributions.items():
                if not distribution.single() and len(self.asked) < MOST_AXES:
                    self.asked.setdefault(name, distribution)
            if trial.number == self._open_from and trial.state.is_finished():
                self._open_from += 1


class Searching:
    def __init__(self, earlier: list[Study], seed: int | None, variance: float | None) -> None:
        self._variance = variance
        self._seed = checks.entropy(seed)
        self._studies = dict[tuple[str, object], Seen]()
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
        own = own or self._catch_up(study)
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
            estimates, _ = surface.estimates(spots_of(surface.geometry, guide, points))
        return dict(sound[int(estimates.argmax())].params)

    def _is_noisy(self, own: Seen) -> bool:
        """Return whether that was stated, or else a repeat has given another value."""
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
        return dict(max(sound, key=lambda other: own.sign * other.values[0]).params) if sound else None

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
        geometry = geometry_of(parameters.space)
        finished = own.finished()
        numbers = [trial.number for trial in finished]
        known = self._tried
        if known is None or known[0] is not parameters or known[1] != numbers[: len(known[1])]:
            nothing = parameters.coordinates([])
            known = parameters, [], nothing, spots_of(geometry, guide, parameters.points(nothing))
        fresh = parameters.coordinates([trial.params for trial in finished[len(known[1]) :]])
        coords = np.vstack([known[2], fresh])
        tried = known[3].followed_by(spots_of(geometry, guide, parameters.points(fresh)))
        self._tried = parameters, numbers, coords, tried
        trials = np.ones(len(finished)) if self._is_noisy(own) else None
        return (
            parameters,
            guide,
            Surface(geometry, guide, weights, tried, values_of(finished, own.sign), trials),
            coords,
        )

    def _propose(
        self, own: Seen, trial: FrozenTrial, name: str
    ) -> tuple[dict[str, Any], Mapping[str, BaseDistribution]]:
        """Return a point that has what the trial has been given already, and a value for `name`."""
        with one_thread():
            parameters, guide, surface, coords = self._believe(own)
            geometry = geometry_of(parameters.space)
            dealt = {key[0]: point for key, (point, _) in own.dealt.items()}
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
            place = list(parameters.distributions).index(name)
            fixed[place] = math.nan
            fixed = np.where(np.isnan(fixed), self._forced(own, trial, parameters, np.vstack([coords, waiting])), fixed)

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
        for value in axis.spread((np.arange(axis.size) + 0.5) / axis.size).tolist():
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


def _unused(parameters: Parameters, tried: Floats, candidates: Floats) -> Any:
    """Which parameters each candidate would have no use for: those that the nearest tried point had none for."""
    unused = np.isnan(tried)
    if not unused.any():
        return np.zeros(candidates.shape, np.bool_)
    # The nearest by the parameters that do most to tell the patterns of use apart, as a choice of model does.
    patterns = np.unique(unused, axis=0, return_inverse=True)[1].ravel()
    apart = np.zeros((len(candidates), len(tried)))
    for column, axis in enumerate(parameters.space.axes.values()):
        gaps = np.abs(axis.shares(candidates[:, column])[:, None] - axis.shares(tried[:, column]))
        same = tried[:, column, None] == tried[:, column]
        if axis.size <= MOST_LISTED and not (same & (patterns[:, None] != patterns)).any():
            gaps = 10.0 * (gaps > 0)
        apart += np.nan_to_num(gaps) * (not unused[:, column].any())
    return unused[apart.argmin(axis=1)]
