"""An Optuna study's trials as outcomes: completed, pruned, failed and still running."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from optuna import Study
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from slopewise.bandit.bandit import Bandit
from slopewise.compiled.types import Floats
from slopewise.model.arms import Arms, mean_range
from slopewise.model.counts import add_outcomes
from slopewise.model.errors import InputError, warn
from slopewise.model.outcomes import checked_outcome
from slopewise.reading.tuners import constraints_of


def goal_of(study: Study) -> str:
    if len(study.directions) > 1:
        raise InputError(
            f"the sampler takes one objective, and the study {study.study_name!r} has {len(study.directions)}"
        )
    if study.direction == StudyDirection.MAXIMIZE:
        return "max"
    return "min"


def trials_of(study: Study) -> tuple[tuple[str, object], list[FrozenTrial]]:
    """Return a study's key and all its trials. The key has its first start, since a name is unique only per storage."""
    trials = Study.get_trials(study, deepcopy=False)  # Hyperband hands over a subclass that shows one bracket
    first_start = trials[0].datetime_start if trials else None
    return (study.study_name, first_start), trials


def attributes_of(study: Study) -> dict[str, Any]:
    """Return its `user_attrs`, which the subclass that Hyperband hands over does not show."""
    attributes: dict[str, Any] = vars(Study)["user_attrs"].fget(study)
    return attributes


def is_sound(trial: FrozenTrial) -> bool:
    """Return whether it completed, with a finite value and within its constraints."""
    return trial.state == TrialState.COMPLETE and math.isfinite(trial.values[0]) and is_feasible(trial)


def is_feasible(trial: FrozenTrial) -> bool:
    return all(excess <= 0 for excess in constraints_of(trial))


def tidied(value: Any) -> Any:
    """Return a float without the rounding error that adding steps leaves, and any other value as it is."""
    if isinstance(value, float):
        return float(f"{value:.12g}")
    return value


class Seen:
    """What has been seen of one study. Points go by position."""

    def __init__(self, name: str, arms: Arms, parameters: list[str]) -> None:
        self.name = name
        self.arms = arms
        self.parameters = parameters
        self.counts = np.zeros((3, len(arms)))
        self.failures = np.zeros(len(arms))
        self.running: dict[int, int] = {}  # by trial
        self.bandit: Bandit | None = None
        self.is_constrained = False
        self._outcomes: list[tuple[int, float]] = []
        self._finished: set[int] = set()
        self._open_from = 0  # every trial before this one has been taken in
        self._gains: dict[int, list[float]] = defaultdict(list)  # of completed trials, after each step
        self._pruned: dict[int, list[tuple[int, float]]] = defaultdict(list)  # at steps that none has gone on from

    def unvalued(self) -> Floats:
        """Return how many of each point's trials failed, or were pruned and cannot be valued yet."""
        waiting = [place for pruned in self._pruned.values() for place, _ in pruned]
        return np.asarray(self.failures + np.bincount(np.array(waiting, int), minlength=len(self.arms)))

    def attach(self, bandit: Bandit) -> None:
        self.bandit = bandit
        for place, value in self._outcomes:
            bandit.record(self.arms.names[place], value)
        for place in self.running.values():
            bandit.choose([self.arms.names[place]])

    def catch_up(self, trials: list[FrozenTrial]) -> None:
        for trial in trials[self._open_from :]:
            if trial.state.is_finished():
                self.finish(trial, trial.state, trial.values)
                if trial.number == self._open_from:
                    self._open_from += 1
            elif trial.number in self.running or trial.number in self._finished:
                continue
            elif (place := self._place(trial, None)) is not None:  # another worker's, so pending here too
                self.running[trial.number] = place
                if self.bandit:
                    self.bandit.choose([self.arms.names[place]])

    def finish(self, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        if trial.number in self._finished:
            return
        self._finished.add(trial.number)
        dealt = self.running.pop(trial.number, None)
        before = None if dealt is None else self.counts[0, dealt]
        place = self._place(trial, dealt)
        step = trial.last_step
        reports = trial.intermediate_values
        self.is_constrained |= bool(constraints_of(trial))
        if place is None:
            if state == TrialState.COMPLETE:
                message = f"the study {self.name!r} has trials that are off the grid; they are not learned from"
                warn(message)
        elif not is_feasible(trial):
            self._fail(place)
        elif state == TrialState.COMPLETE and values and math.isfinite(values[0]):
            checked_outcome(self.arms, values[0], 1, None)
            self._record(place, values[0])
            for step in (step for step, report in reports.items() if math.isfinite(report)):
                self._gains[step].append(values[0] - reports[step])
                for earlier in self._pruned.pop(step, ()):
                    self._take_pruned(step, *earlier)
        elif state == TrialState.PRUNED and step is not None and math.isfinite(reports[step]):
            self._take_pruned(step, place, reports[step])
        else:
            self._fail(place)
        if dealt is not None and self.bandit and self.counts[0, dealt] == before:
            self.bandit.cancel(self.arms.names[dealt])

    def _place(self, trial: FrozenTrial, dealt: int | None) -> int | None:
        """Return the position of the trial's point; None if it is off the grid, or not yet known.

        A conditional objective asks for only some of the point that it was dealt.
        """
        whole: dict[str, Any]
        if dealt is None:
            whole = {}
        else:
            whole = dict(zip(self.parameters, self.arms.names[dealt], strict=True))
        asked = whole | {name: tidied(value) for name, value in trial.params.items()}
        if not asked or (dealt is None and not trial.state.is_finished() and asked.keys() < set(self.parameters)):
            return None  # it has yet to ask for the rest
        if asked.keys() >= set(self.parameters):
            point = tuple(map(asked.get, self.parameters))
            if point not in self.arms:
                return None
            return self.arms.position(point)
        used = [(axis, asked[name]) for axis, name in enumerate(self.parameters) if name in asked]
        fitting = [k for k, point in enumerate(self.arms.names) if all(point[axis] == value for axis, value in used)]
        if not used or not fitting:
            return None
        return min(fitting, key=lambda k: self.counts[0, k])  # any of them would have given the same value

    def _fail(self, place: int) -> None:
        self.failures[place] += 1
        if self.bandit and self.arms.variance == 0:
            self.bandit.fail(self.arms.names[place])

    def _take_pruned(self, step: int, place: int, report: float) -> None:
        """Record a pruned trial as its report plus the mean gain after that step, as soon as a gain is known.

        To leave it out would keep only each point's lucky trials.
        """
        if self._gains[step]:
            self._record(place, float(np.clip(report + np.mean(self._gains[step]), *mean_range(self.arms.family))))
        else:
            self._pruned[step].append((place, report))

    def _record(self, place: int, value: float) -> None:
        self._outcomes.append((place, value))
        add_outcomes(self.counts, place, 1.0, float(value), 0.0)
        if self.bandit:
            self.bandit.record(self.arms.names[place], value)
