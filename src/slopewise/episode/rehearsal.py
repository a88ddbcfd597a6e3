"""Playing an episode against known means through the core, with batches, periods and outcomes that come late."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slopewise.compiled.threads import checkpoint
from slopewise.compiled.types import Floats
from slopewise.episode.core import EpisodeCore
from slopewise.episode.decision import Request
from slopewise.episode.state import fresh_state
from slopewise.model import checks
from slopewise.model.arms import GAUSSIAN, Arms, playable
from slopewise.model.errors import InputError
from slopewise.model.families import from_link, to_link
from slopewise.model.names import AnyName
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
    pace = Pace(
        0 if batch is None else checks.whole(batch, "batch", 1),
        checks.whole(delay, "delay"),
        checks.number(swing, "swing", 0),
    )
    if pace.swing and not pace.batch:
        raise InputError("a `swing` is between periods, so it needs a `batch`")
    return pace


def rehearse(
    arms: Arms, policy: Policy, transfer: Transfer, world: World, pace: Pace, threads: int = 1
) -> tuple[Played, list[PeriodLog]]:
    """As `play`, and with each run's periods. Regret is counted at the means of an average period."""
    if pace == SINGLE:  # the same steps, in one compiled loop
        return play(arms, policy, transfer, world, threads), [PeriodLog() for _ in world.words]
    runs, marks, logs = len(world.words), len(world.checkpoints), []
    played = Played(np.zeros((runs, 3, len(arms))), np.zeros((runs, marks)), np.zeros((runs, marks)))
    for run, word in enumerate(world.words.tolist()):
        core = EpisodeCore(playable(arms), policy, transfer, fresh_state(len(arms)), word, world.allowed)
        rounds, regret = np.cumsum([(0, 0), *_steps(core, world, run, pace)], axis=0).T
        played.counts[run], played.regret[run] = (
            core.current_state().counts,
            np.interp(world.checkpoints, rounds, regret),
        )
        logs.append(core.state.log)
    return played, logs


def _steps(core: EpisodeCore, world: World, run: int, pace: Pace) -> Iterator[tuple[int, float]]:
    """The trials and the regret of each decision."""
    rng, state, horizon = np.random.default_rng(world.words[run]), core.state, int(world.checkpoints[-1])
    pulls, waiting, today = np.zeros(len(core.arms)), deque[list[tuple[int, Outcome, AnyName]]](), world
    for start in range(0, horizon, pace.batch or 1):
        checkpoint()
        if pace.batch:
            state.expect(decision := core.split(Request(min(pace.batch, horizon - start)), None, explained=False))
            state.open_period()
            trials = decision.trials
        else:
            core.choose(world.allowed)
            trials = np.bincount([core.hold.arm], minlength=len(pulls))
        if pace.swing:
            today = world._replace(means=_swung(world.family, world.means, pace.swing * rng.standard_normal()))
        drawn = np.zeros((3, len(pulls)))
        for arm in np.flatnonzero(trials).tolist():
            pull(today, drawn, run, arm, int(pulls[arm]), int(trials[arm]))
        pulls += trials
        period = state.log.open if pace.batch else None
        waiting.append(
            [(arm, (n, total, scatter), period) for arm, (n, total, scatter) in enumerate(drawn.T.tolist()) if n]
        )
        while len(waiting) > (pace.delay if pulls.sum() < horizon else 0):
            for outcome in waiting.popleft():
                core.record(*outcome)
        yield int(trials.sum()), float(trials @ world.gaps[run])


def _swung(family: int, means: Floats, effect: float) -> Floats:
    moved = [from_link(family, to_link(family, m) + effect) if m or family == GAUSSIAN else 0.0 for m in means.flat]
    return np.reshape(moved, means.shape)
