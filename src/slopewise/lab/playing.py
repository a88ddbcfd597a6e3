"""Playing a policy against known means, at any pace."""

from collections import deque
from typing import NamedTuple

import numpy as np

from slopewise.compiled.threads import checkpoint
from slopewise.compiled.types import Floats, Ints
from slopewise.episode.chooser import Chooser
from slopewise.episode.panel import alike
from slopewise.episode.rehearsal import Rehearsal
from slopewise.episode.state import fresh_state
from slopewise.inference.link import from_link, to_link
from slopewise.model import checks
from slopewise.model.arms import GAUSSIAN, Arms, playable
from slopewise.model.errors import InputError
from slopewise.model.outcomes import Outcome
from slopewise.model.periods import PeriodLog
from slopewise.model.transfer import Transfer
from slopewise.policies.base import Policy
from slopewise.policies.simulator import Played, World, play, pull


class Pace(NamedTuple):
    """How trials come. With neither a batch nor a delay they are single choices, each answered at once."""

    batch: int = 0  # the trials in a period, which are split at its start
    delay: int = 0  # the batches, or else single choices, that are decided before one's outcomes are in
    swing: float = 0.0  # the standard deviation of a period's effect


SINGLE = Pace()


def checked_pace(batch: object, delay: object, swing: object) -> Pace:
    size = 0
    if batch is not None:
        size = checks.whole(batch, "batch", 1)
    pace = Pace(size, checks.whole(delay, "delay"), checks.number(swing, "swing", 0))
    if pace.swing and not pace.batch:
        raise InputError("a `swing` is between periods, so it needs a `batch`")
    return pace


def play_at(
    pace: Pace, arms: Arms, policy: Policy, transfer: Transfer, world: World, threads: int = 1
) -> tuple[Played, list[PeriodLog]]:
    """Play every run of `world`, and return the outcome with each run's periods.

    Regret is counted at the means of an average period.
    """
    logs = [PeriodLog() for _ in world.seeds]
    if pace == SINGLE:
        return play(arms, policy, transfer, world, threads), logs
    shape = len(world.seeds), len(world.checkpoints)
    played = Played(np.zeros((len(world.seeds), 3, len(arms))), np.zeros(shape), np.zeros(shape))
    runs = [
        Chooser(playable(arms), policy, transfer, state=fresh_state(len(arms)), seed=seed, offered=world.allowed)
        for seed in world.seeds.tolist()
    ]
    if not pace.batch:
        for run, chooser in enumerate(runs):
            played.regret[run] = _choose_with_delay(chooser, world, run, pace.delay)
            played.counts[run] = chooser.current_state().counts
        return played, logs
    for places in alike(runs):
        rehearsal = Rehearsal([runs[place] for place in places], delay=pace.delay)
        played.regret[places] = _play_batches(rehearsal, world, places, pace)
        played.counts[places] = rehearsal.whole
        logs[places[0] : places[-1] + 1] = rehearsal.logs()
    return played, logs


def _choose_with_delay(chooser: Chooser, world: World, run: int, delay: int) -> Floats:
    """Return the run's regret at the checkpoints."""
    horizon = int(world.checkpoints[-1])
    pulls = [0] * len(chooser.arms)
    waiting: deque[tuple[int, Outcome]] = deque()
    chosen = []
    for done in range(1, horizon + 1):
        checkpoint()
        chooser.choose(world.allowed)
        arm = chooser.hold.arm
        drawn = np.zeros((3, len(pulls)))
        pull(world, drawn, run, arm, first=pulls[arm], count=1)
        pulls[arm] += 1
        chosen.append(arm)
        waiting.append((arm, (1.0, float(drawn[1, arm]), 0.0)))
        most_waiting = delay if done < horizon else 0  # at the end, every outcome comes in
        while len(waiting) > most_waiting:
            chooser.record(*waiting.popleft())
    return np.asarray(world.gaps[run, chosen].cumsum()[world.checkpoints - 1])


def _play_batches(rehearsal: Rehearsal, world: World, runs: list[int], pace: Pace) -> Floats:
    """Return these runs' regret at the checkpoints."""
    horizon = int(world.checkpoints[-1])
    rngs = [np.random.default_rng(world.seeds[run]) for run in runs]
    pulls = np.zeros((len(runs), world.means.shape[1]), np.int64)
    rounds = [0]
    regret = [np.zeros(len(runs))]
    while rounds[-1] < horizon:
        checkpoint()
        size = min(pace.batch, horizon - rounds[-1])
        trials = rehearsal.split(np.full(len(runs), size))
        today = world
        if pace.swing:
            today = _swung(world, runs, pace.swing * np.array([[rng.standard_normal()] for rng in rngs]))
        rounds.append(rounds[-1] + size)
        rehearsal.report(_pulled(today, runs, pulls, trials), is_last=rounds[-1] == horizon)
        pulls += trials
        regret.append(regret[-1] + (trials * world.gaps[runs]).sum(axis=1))
    return np.array([np.interp(world.checkpoints, rounds, own) for own in np.transpose(regret)])


def _pulled(world: World, runs: list[int], before: Ints, trials: Ints) -> Floats:
    """Return `(runs, 3, K)` the counts of each arm's next trials, after those that it had `before`."""
    counts = np.zeros((len(runs), 3, trials.shape[1]))
    for row, arm in np.argwhere(trials).tolist():
        pull(world, counts[row], runs[row], arm, first=int(before[row, arm]), count=int(trials[row, arm]))
    return counts


def _swung(world: World, runs: list[int], effects: Floats) -> World:
    """Return the world in a period that has these effects on these runs. A mean of 0 stays so."""
    means = world.means.copy()
    can_move = (means[runs] > 0) | (world.family == GAUSSIAN)
    links = to_link(world.family, np.where(can_move, means[runs], 1.0))
    means[runs] = np.where(can_move, from_link(world.family, links, effects), 0.0)
    return world._replace(means=means)
