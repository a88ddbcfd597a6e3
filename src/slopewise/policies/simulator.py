"""The loop that plays episodes against known means."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from slopewise.compiled.jit import kernel, kernel_for
from slopewise.compiled.rng import scramble, uniform_at
from slopewise.compiled.threads import checkpoint, in_threads
from slopewise.compiled.types import Bools, Floats, Ints, Seeds
from slopewise.model.arms import BERNOULLI, Arms, family_code
from slopewise.model.counts import add_outcomes
from slopewise.model.families import draw
from slopewise.model.payoffs import gains
from slopewise.model.transfer import Transfer
from slopewise.policies.base import Compiled, Policy, Step
from slopewise.policies.player import Player
from slopewise.policies.stepping import Workspace, prepare, warm_up

WORK_PER_CALL = 20_000_000  # in rounds. Ctrl-C waits for a compiled call to end, and each call has a fixed cost


class World(NamedTuple):
    """The truth that runs are played against, one row per run."""

    family: int
    variance: float
    means: Floats  # (runs, K)
    gaps: Floats  # (runs, K)
    allowed: Bools  # (K,) the arms on offer
    seeds: Seeds  # (runs,) each run's seed
    checkpoints: Ints  # rising rounds; the last is the horizon


class Played(NamedTuple):
    counts: Floats  # (runs, 3, K)
    regret: Floats  # (runs, checkpoints)
    slopes: Floats  # (runs, checkpoints), where the slope is estimated online


def world_of(
    arms: Arms, means: Floats, seeds: Seeds, checkpoints: Ints, variance: float, allowed: Bools | None = None
) -> World:
    means = np.array(np.broadcast_to(means, (len(seeds), len(arms))), order="C")
    if allowed is None:
        allowed = np.ones(len(arms), np.bool_)
    else:
        allowed = np.array(allowed)
    values = gains(arms) * means
    gaps = values[:, allowed].max(axis=1, keepdims=True) - values
    return World(
        family=family_code(arms),
        variance=variance,
        means=means,
        gaps=gaps,
        allowed=allowed,
        seeds=np.array(seeds),
        checkpoints=np.array(checkpoints),
    )


def play(arms: Arms, policy: Policy, transfer: Transfer, world: World, threads: int = 1) -> Played:
    """Play every run of `world`. A run's result depends on its seed alone, not on its thread."""
    runs = len(world.seeds)
    marks = len(world.checkpoints)
    outcome = Played(np.zeros((runs, 3, len(arms))), np.zeros((runs, marks)), np.zeros((runs, marks)))
    share = runs
    if threads > 1:
        share = math.ceil(runs / (4 * threads))

    def play_share(start: int) -> None:
        player = Player(arms, policy, transfer, 0)
        cursor = np.array([start, 0, 0, 0, 0])
        assert player.routine is not None
        play_runs = _loop_for(player.routine.step, player.routine.restart)
        stop = min(start + share, runs)
        while cursor[0] < stop:
            checkpoint()
            play_runs(player.work, player.counts, world, outcome, cursor, stop)

    if isinstance(policy, Compiled):
        in_threads(play_share, range(0, runs, share), threads)
    else:
        for run in range(runs):
            _play_in_python(Player(arms, policy, transfer, int(world.seeds[run])), world, outcome, run)
    return outcome


@cache
def _loop_for(step: Step, restart: Callable[[Any], None]) -> Callable[..., None]:
    @kernel_for(step)
    def play_runs(work: Workspace, counts: Floats, world: World, outcome: Played, cursor: Ints, stop: int) -> None:
        """Play on from `cursor`, which holds the run, the next checkpoint, the round, the arm and its hold."""
        run = cursor[0]
        mark = cursor[1]
        played = cursor[2]
        arm = cursor[3]
        hold = cursor[4]
        tally = work.tally
        arms = counts.shape[1]
        budget = WORK_PER_CALL
        while run < stop and budget > 0:
            if played == 0:
                restart(work.own)
                tally.rng[0] = world.seeds[run]
                hold = 0
                for each in range(arms):
                    counts[0, each] = counts[1, each] = counts[2, each] = 0.0
                    tally.allowed[each] = world.allowed[each]
            if hold == 0:
                variance, rounds = prepare(work)
                if math.isnan(variance):
                    arm, hold, _ = warm_up(tally)
                else:
                    arm, hold, _ = step(work.structure, work.own, tally, variance, rounds)
                budget -= arms * (arms + 32)
            count = min(hold, world.checkpoints[mark] - played, WORK_PER_CALL)
            pull(world, counts, run, arm, int(counts[0, arm]), count)
            played = played + count
            hold = hold - count
            budget = budget - count
            if played == world.checkpoints[mark]:
                _take_stock(world, counts, outcome, run, mark)
                outcome.slopes[run, mark] = work.slope[0]
                mark = mark + 1
                if mark == len(world.checkpoints):
                    run = run + 1
                    mark = 0
                    played = 0
        cursor[0] = run
        cursor[1] = mark
        cursor[2] = played
        cursor[3] = arm
        cursor[4] = hold

    return play_runs


def _play_in_python(player: Player, world: World, outcome: Played, run: int) -> None:
    player.tally.allowed[:] = world.allowed
    played = arm = hold = 0
    for mark, end in enumerate(world.checkpoints.tolist()):
        while played < end:
            if hold == 0:
                arm, hold, _ = player.decide()
            count = min(hold, end - played, WORK_PER_CALL)
            pull(world, player.counts, run, arm, int(player.counts[0, arm]), count)
            played = played + count
            hold = hold - count
        _take_stock(world, player.counts, outcome, run, mark)


@kernel
def pull(world: World, counts: Floats, run: int, arm: int, first: int, count: int) -> None:
    """Add an arm's rewards from pull number `first` on. They depend on that and on the run, not on the policy."""
    stream = scramble(scramble(world.seeds[run]) + np.uint64(arm))
    mean = world.means[run, arm]
    if world.family == BERNOULLI:
        wins = 0
        for place in range(first, first + count):
            wins += uniform_at(stream, place) < mean
        counts[0, arm] += count
        counts[1, arm] += wins
    else:
        for place in range(first, first + count):
            add_outcomes(counts, arm, 1.0, draw(world.family, mean, world.variance, stream, place), 0.0)


@kernel
def _take_stock(world: World, counts: Floats, outcome: Played, run: int, mark: int) -> None:
    """Store a run's counts, and its regret at checkpoint number `mark`."""
    regret = 0.0
    for arm in range(counts.shape[1]):
        regret += counts[0, arm] * world.gaps[run, arm]
        for row in range(3):
            outcome.counts[run, row, arm] = counts[row, arm]
    outcome.regret[run, mark] = regret
