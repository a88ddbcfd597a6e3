"""Playing policies against known means."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from slopewise.bandit.policies import as_policy
from slopewise.compiled.threads import in_threads, thread_count
from slopewise.compiled.types import Floats, Ints, Words
from slopewise.episode.chooser import Chooser
from slopewise.episode.state import EpisodeState
from slopewise.lab.playing import checked_pace, play_at
from slopewise.model import checks
from slopewise.model.arms import Arms, checked_arms, checked_means
from slopewise.model.errors import InputError
from slopewise.model.history import History, Past
from slopewise.model.placing import matched
from slopewise.model.transfer import OnlineSlope
from slopewise.policies.base import Compiled, Policy
from slopewise.policies.simulator import Played, world_of
from slopewise.transfer.memory import Memory
from slopewise.transfer.placing import placed
from slopewise.transfer.registry import Source, apply, source_for

CHECKPOINTS = 100


@dataclass(frozen=True)
class Simulation:
    """Independent runs of one episode.

    Attributes:
        regret: `(runs,)` gaps × pulls at the horizon.
        trials, totals: `(runs, K)` pulls and sums of rewards.
        rounds: `(checkpoints,)` the rounds at which the curves were taken.
        curves: `(runs, checkpoints)` regret so far.
        slopes: `(runs, checkpoints)` the slope in use, which moves under transfer="online".
    """

    regret: Floats
    trials: Ints
    totals: Floats
    rounds: Ints
    curves: Floats
    slopes: Floats


@dataclass(frozen=True)
class Replay:
    """Independent runs through a sequence of episodes.

    Attributes:
        regret: `(runs,)` summed over the episodes.
        episode_regret: `(runs, episodes)`.
        trials, totals: `(runs, episodes, K)`.
        lipschitz: `(runs, episodes)` the slope that each episode inherited.
    """

    regret: Floats
    episode_regret: Floats
    trials: Ints
    totals: Floats
    lipschitz: Floats

    @property
    def curves(self) -> Floats:
        """`(runs, episodes)` regret so far."""
        return self.episode_regret.cumsum(axis=1)


def simulate(
    arms: Arms,
    means: ArrayLike,
    horizon: int,
    *,
    policy: str | Policy = "auto",
    transfer: str | Source = "none",
    runs: int = 1,
    seed: int | None = None,
    history: History | None = None,
    variance: float | None = None,
    batch: int | None = None,
    delay: int = 0,
    swing: float = 0.0,
    threads: int | None = None,
) -> Simulation:
    """Play one episode of `horizon` rounds, `runs` times. The means may break the transfer.

    With one seed, every policy gets the same reward from its n-th pull of an arm. `history` is what
    a learner given as `transfer` learns from. `variance` is the true one of Gaussian rewards: by
    default the arms', or else 1.

    With `batch`, rounds come in periods of that many, each split at its start as by `allocate`. A period's
    effect has the standard deviation `swing`. Outcomes come `delay` batches late or, without any, rounds.

    >>> result = simulate(Arms([0, 1]), [0.0, 1.0], 100, runs=3, seed=0)
    >>> bool((result.regret < 5).all()), result.trials.sum(axis=1).tolist()
    (True, [100, 100, 100])
    """
    truth = checked_means(checked_arms(arms), means, 1)
    chosen = as_policy(policy)
    horizon = checks.whole(horizon, "horizon", 1)
    runs = checks.whole(runs, "runs", 1)
    source = source_for(transfer, chosen, arms.space)
    if history is not None and isinstance(transfer, str) and transfer == "none":
        raise InputError('history is of no use with transfer="none", which is the default here; pass transfer="auto"')
    inherited = placed(apply(source, matched(history, arms)), arms)
    rounds = np.unique(np.ceil(np.arange(1, CHECKPOINTS + 1) * horizon / CHECKPOINTS)).astype(np.int64)
    world = world_of(arms, truth, run_words(seed, runs, 1)[:, 0], rounds, _true_variance(arms, variance))
    outcome, _ = play_at(checked_pace(batch, delay, swing), arms, chosen, inherited, world, _threads(threads))
    slopes = outcome.slopes if OnlineSlope in inherited.parts else np.full(outcome.slopes.shape, inherited.lipschitz)
    return Simulation(
        outcome.regret[:, -1],
        outcome.counts[:, 0].astype(np.int64),
        outcome.counts[:, 1],
        rounds,
        outcome.regret,
        slopes,
    )


def replay(
    arms: Arms,
    means: ArrayLike,
    horizon: int,
    *,
    policy: str | Policy = "auto",
    transfer: str | Source = "auto",
    runs: int = 1,
    seed: int | None = None,
    history: History | None = None,
    variance: float | None = None,
    batch: int | None = None,
    delay: int = 0,
    swing: float = 0.0,
    threads: int | None = None,
    progress: Callable[[], object] | None = None,
) -> Replay:
    """Play the rows of `means` in order, learning from each for the next, as a Bandit would.

    `progress` is called after each episode of each run. The other arguments are `simulate`'s.
    """
    table = checked_means(checked_arms(arms), means, 2)
    chosen = as_policy(policy)
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function to call after each episode, not {progress!r}")
    ends = np.array([checks.whole(horizon, "horizon", 1)])
    source = source_for(transfer, chosen, arms.space)
    past = matched(history, arms)
    first = apply(source, past)
    noise = _true_variance(arms, variance)
    pace = checked_pace(batch, delay, swing)
    words = run_words(seed, checks.whole(runs, "runs", 1), len(table))

    def run(row: Words) -> tuple[list[Played], list[float]]:
        memory = Memory(past, source, first)
        outcomes = []
        slopes = []
        for episode, truth in enumerate(table):
            world = world_of(arms, truth, row[episode : episode + 1], ends, noise)
            inherited = placed(memory.transfer, arms)
            outcome, (log,) = play_at(pace, arms, chosen, inherited, world)
            outcomes.append(outcome)
            slopes.append(memory.transfer.lipschitz)
            if episode + 1 < len(table):
                state = EpisodeState(outcome.counts[0], np.zeros(len(arms)), log=log)
                chooser = Chooser(arms, chosen, inherited, state, 0)
                memory.add([Past(arms, state.counts, state.log)], chooser.is_surprising)
            if progress:
                progress()
        return outcomes, slopes

    results = in_threads(run, list(words), _threads(threads) if isinstance(chosen, Compiled) else 1)
    regret = np.array([[outcome.regret[0, 0] for outcome in outcomes] for outcomes, _ in results])
    counts = np.array([[outcome.counts[0] for outcome in outcomes] for outcomes, _ in results])
    lipschitz = np.array([slopes for _, slopes in results])
    return Replay(regret.sum(axis=1), regret, counts[:, :, 0].astype(np.int64), counts[:, :, 1], lipschitz)


def run_words(seed: int | None, runs: int, episodes: int) -> Words:
    """A seed for each run and episode. More runs leave the earlier ones as they were."""
    words = checks.seed_sequence(seed).generate_state(runs * episodes, np.uint64)
    return np.asarray(words, np.uint64).reshape(runs, episodes)


def _threads(threads: int | None) -> int:
    return thread_count() if threads is None else checks.whole(threads, "threads", 1)


def _true_variance(arms: Arms, variance: float | None) -> float:
    if variance is not None and arms.family != "gaussian":
        raise InputError(f"variance applies to the gaussian family only, not to {arms.family}")
    return arms.variance or 1.0 if variance is None else checks.positive(variance, "variance")
