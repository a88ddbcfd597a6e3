"""The loop that plays episodes against known means."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import numpy as np

from slopewise.model.arms import BERNOULLI, GAUSSIAN, Arms, family_code, gains
from slopewise.model.families import draw
from slopewise.model.jit import inner, kernel, kernel_for
from slopewise.model.rng import scramble, uniform_at
from slopewise.model.transfer import Transfer
from slopewise.model.types import Bools, Floats, Ints, Words
from slopewise.policies.base import Policy
from slopewise.policies.player import Player, setup_of, step_of
from slopewise.policies.posterior import misfit
from slopewise.policies.state import SLOPE_SLOT, Setup, State, Step, Tally
from slopewise.policies.stepping import prepare, warm_up

ROUNDS_PER_CALL = 1_000_000  # a compiled call cannot be interrupted, so each does a bounded share


class World(NamedTuple):
    """The truth that runs are played against, one row per run."""

    family: int
    variance: float
    means: Floats  # (runs, K)
    gaps: Floats  # (runs, K)
    allowed: Bools  # (K,) the arms on offer
    words: Words  # (runs,) each run's seed
    checkpoints: Ints  # rising rounds; the last is the horizon


class Outcome(NamedTuple):
    trials: Floats  # (runs, K)
    totals: Floats
    scatter: Floats
    regret: Floats  # (runs, checkpoints)
    slopes: Floats  # (runs, checkpoints), where the slope is estimated online
    misfit: Floats  # (runs,), see `posterior.misfit`


def world_of(
    arms: Arms, means: Floats, words: Words, checkpoints: Ints, variance: float, allowed: Bools | None = None
) -> World:
    means = np.array(np.broadcast_to(means, (len(words), len(arms))), order="C")
    allowed = np.ones(len(arms), np.bool_) if allowed is None else np.array(allowed)
    values = gains(arms) * means
    gaps = values[:, allowed].max(axis=1, keepdims=True) - values
    return World(family_code(arms), variance, means, gaps, allowed, np.array(words), np.array(checkpoints))


def play(arms: Arms, policy: Policy, transfer: Transfer, world: World, threads: int = 1) -> Outcome:
    """Play every run of `world`. A run's result depends on its word alone, not on its thread."""
    runs, marks = len(world.words), len(world.checkpoints)
    trials, totals, scatter = np.zeros((3, runs, len(arms)))
    outcome = Outcome(trials, totals, scatter, np.zeros((runs, marks)), np.zeros((runs, marks)), np.zeros(runs))
    setup, step = setup_of(arms, policy, transfer), step_of(arms, policy, transfer)
    if step is None:
        for run in range(runs):
            _play_in_python(Player(arms, policy, transfer, int(world.words[run]), setup), world, outcome, run)
        return outcome
    play_runs = _loop_for(step)
    share = max(min(ROUNDS_PER_CALL // int(world.checkpoints[-1]), runs // (4 * threads)), 1)

    def play_share(start: int) -> None:
        # An online slope is written into the setup, so threads cannot share that one.
        player = Player(arms, policy, transfer, 0, None if len(setup.distances) else setup)
        play_runs(player.setup, player.state, world, outcome, start, min(start + share, runs))

    if threads == 1 or runs == 1:
        for start in range(0, runs, share):
            play_share(start)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(play_share, range(0, runs, share)))
    return outcome


@cache
def _loop_for(step: Step) -> Callable[[Setup, State, World, Outcome, int, int], None]:
    @kernel_for(step)
    def play_runs(setup: Setup, state: State, world: World, outcome: Outcome, start: int, stop: int) -> None:
        tally = state.tally
        for run in range(start, stop):
            _start_run(state, world, run)
            played = arm = hold = 0
            for mark in range(len(world.checkpoints)):
                while played < world.checkpoints[mark]:
                    if hold == 0:
                        variance, rounds = prepare(setup, state)
                        arm, hold, _ = warm_up(tally) if math.isnan(variance) else step(setup, state, variance, rounds)
                    count = min(hold, world.checkpoints[mark] - played)
                    pull(world, tally, run, arm, count)
                    played, hold = played + count, hold - count
                _take_stock(world, tally, outcome, run, mark)
                outcome.slopes[run, mark] = state.memory[SLOPE_SLOT]
            outcome.misfit[run] = misfit(setup.prior, state.posterior)

    return play_runs


@inner
def _start_run(state: State, world: World, run: int) -> None:
    tally = state.tally
    for arm in range(len(tally.trials)):
        tally.trials[arm] = tally.totals[arm] = tally.scatter[arm] = 0.0
        tally.allowed[arm] = world.allowed[arm]
    for slot in range(len(state.memory)):
        state.memory[slot] = 0.0
    tally.rng[0] = world.words[run]


def _play_in_python(player: Player, world: World, outcome: Outcome, run: int) -> None:
    player.tally.allowed[:] = world.allowed
    played = arm = hold = 0
    for mark, checkpoint in enumerate(world.checkpoints.tolist()):
        while played < checkpoint:
            if hold == 0:
                arm, hold, _ = player.decide()
            count = min(hold, checkpoint - played)
            pull(world, player.tally, run, arm, count)
            played, hold = played + count, hold - count
        _take_stock(world, player.tally, outcome, run, mark)


@kernel
def pull(world: World, tally: Tally, run: int, arm: int, count: int) -> None:
    """Draw an arm's next rewards. They depend on the run, the arm and its pulls so far, not on the policy."""
    stream = scramble(scramble(world.words[run]) + np.uint64(arm))
    mean, first = world.means[run, arm], int(tally.trials[arm])
    if world.family == BERNOULLI:
        wins = 0
        for place in range(first, first + count):
            wins += uniform_at(stream, place) < mean
        tally.totals[arm] += wins
    else:
        for place in range(first, first + count):
            reward = draw(world.family, mean, world.variance, stream, place)
            if world.family == GAUSSIAN and place > 0:
                tally.scatter[arm] += (reward - tally.totals[arm] / place) ** 2 * place / (place + 1)
            tally.totals[arm] += reward
    tally.trials[arm] += count


@kernel
def _take_stock(world: World, tally: Tally, outcome: Outcome, run: int, mark: int) -> None:
    regret = 0.0
    for arm in range(len(tally.trials)):
        regret += tally.trials[arm] * world.gaps[run, arm]
        outcome.trials[run, arm], outcome.totals[run, arm] = tally.trials[arm], tally.totals[arm]
        outcome.scatter[run, arm] = tally.scatter[arm]
    outcome.regret[run, mark] = regret
