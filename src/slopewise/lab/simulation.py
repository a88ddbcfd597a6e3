"""Playing policies against known means."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from slopewise.bandit.policies import as_policy
from slopewise.compiled.threads import in_threads, thread_count
from slopewise.compiled.types import Floats, Ints, Seeds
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

CHECKPOINTS = 100  # the most points on a regret curve


@dataclass(frozen=True)
class Simulation:
    """Independent runs of one episode.

    Attributes:
        regret: `(runs,)` the sum of each arm's gap to the best × its pulls, in units of payoff × reward.
        trials: `(runs, K)` pulls.
        totals: `(runs, K)` sums of rewards.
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
        episode_regret: `(runs, episodes)` each episode's regret, in units of payoff × reward.
        trials: `(runs, episodes, K)` pulls.
        totals: `(runs, episodes, K)` sums of rewards.
        lipschitz: `(runs, episodes)` the slope that each episode inherited.
    """

    regret: Floats
    episode_regret: Floats
    trials: Ints
    totals: Floats
    lipschitz: Floats

    @property
    def curves(self) -> Floats:
        """The cumulative regret after each episode, of shape `(runs, episodes)`."""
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
    """Play independent runs of one episode against known means.

    With one seed, every policy gets the same reward from its n-th pull of an arm.

    Args:
        arms: The K arms.
        means: `(K,)` true mean rewards. They may break what the transfer assumes.
        horizon: The rounds in an episode.
        policy: A Policy, or the name of a built-in one.
        transfer: What an episode inherits: a Transfer, a learner, or a learner's name. "none" is nothing.
        runs: The number of independent runs.
        seed: The seed of all random draws. None gives a fresh one.
        history: Past episodes, which a learner given as `transfer` learns from before the first round.
        variance: The true variance of Gaussian rewards: by default the arms', or else 1.
        batch: The rounds in a period, which are split at its start as by `allocate`. None is one choice at a time.
        delay: How late outcomes come: in batches or, without `batch`, in rounds.
        swing: The standard deviation of a period's effect, which adds to the log of every mean, or to a Gaussian
            mean itself. It needs `batch`.
        threads: The most threads to use; by default, those available. The result does not depend on it.

    Returns:
        Each run's regret, pulls and regret curve.

    Raises:
        InputError: If an argument has the wrong shape or range, the policy cannot use the transfer, `history` comes
            with transfer="none", or `variance` comes with rewards that are not Gaussian.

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
    world = world_of(arms, truth, run_seeds(seed, runs, 1)[:, 0], rounds, _true_variance(arms, variance))
    pace = checked_pace(batch, delay, swing)
    outcome, _ = play_at(pace, arms, chosen, inherited, world, threads=_threads(threads))
    slopes = outcome.slopes
    if OnlineSlope not in inherited.parts:
        slopes = np.full(slopes.shape, inherited.lipschitz)
    return Simulation(
        regret=outcome.regret[:, -1],
        trials=outcome.counts[:, 0].astype(np.int64),
        totals=outcome.counts[:, 1],
        rounds=rounds,
        curves=outcome.regret,
        slopes=slopes,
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
    """Play a sequence of episodes against known means, learning from each for the next, as a Bandit would.

    Args:
        arms: The K arms, which all episodes share.
        means: `(episodes, K)` true mean rewards, in the order in which they are played.
        horizon: The rounds in an episode.
        policy: A Policy, or the name of a built-in one.
        transfer: What an episode inherits: a Transfer, a learner, or a learner's name. "none" is nothing.
        runs: The number of independent runs.
        seed: The seed of all random draws. None gives a fresh one.
        history: Past episodes, which a learner given as `transfer` learns from before the first round.
        variance: The true variance of Gaussian rewards: by default the arms', or else 1.
        batch: The rounds in a period, which are split at its start as by `allocate`. None is one choice at a time.
        delay: How late outcomes come: in batches or, without `batch`, in rounds.
        swing: The standard deviation of a period's effect, which adds to the log of every mean, or to a Gaussian
            mean itself. It needs `batch`.
        threads: The most threads to use; by default, those available. A policy written in Python uses one.
        progress: A function to call, without arguments, after each episode of each run.

    Returns:
        The regret, pulls and inherited slope of each run and episode.

    Raises:
        InputError: If an argument has the wrong shape or range, the policy cannot use the transfer, or `variance`
            comes with rewards that are not Gaussian.
    """
    table = checked_means(checked_arms(arms), means, 2)
    chosen = as_policy(policy)
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function to call after each episode, not {progress!r}")
    ends = np.array([checks.whole(horizon, "horizon", 1)])
    source = source_for(transfer, chosen, arms.space)
    past = matched(history, arms)
    first = apply(source, past)
    true_variance = _true_variance(arms, variance)
    pace = checked_pace(batch, delay, swing)
    seeds = run_seeds(seed, checks.whole(runs, "runs", 1), len(table))

    def run(episode_seeds: Seeds) -> tuple[list[Played], list[float]]:
        memory = Memory(past, source, first)
        outcomes = []
        slopes = []
        for episode, truth in enumerate(table):
            world = world_of(arms, truth, episode_seeds[episode : episode + 1], ends, true_variance)
            inherited = placed(memory.transfer, arms)
            outcome, (log,) = play_at(pace, arms, chosen, inherited, world)
            outcomes.append(outcome)
            slopes.append(memory.transfer.lipschitz)
            if episode + 1 < len(table):
                state = EpisodeState(outcome.counts[0], np.zeros(len(arms)), log=log)
                chooser = Chooser(arms, chosen, inherited, state, seed=0)
                memory.add([Past(arms, state.counts, state.log)], chooser.is_surprising)
            if progress:
                progress()
        return outcomes, slopes

    if isinstance(chosen, Compiled):
        workers = _threads(threads)
    else:
        workers = 1
    results = in_threads(run, list(seeds), workers)
    regret = np.array([[outcome.regret[0, 0] for outcome in outcomes] for outcomes, _ in results])
    counts = np.array([[outcome.counts[0] for outcome in outcomes] for outcomes, _ in results])
    lipschitz = np.array([slopes for _, slopes in results])
    return Replay(
        regret=regret.sum(axis=1),
        episode_regret=regret,
        trials=counts[:, :, 0].astype(np.int64),
        totals=counts[:, :, 1],
        lipschitz=lipschitz,
    )


def run_seeds(seed: int | None, runs: int, episodes: int) -> Seeds:
    """A seed for each run and episode. More runs leave the earlier ones as they were."""
    seeds = checks.seed_sequence(seed).generate_state(runs * episodes, np.uint64)
    return np.asarray(seeds, np.uint64).reshape(runs, episodes)


def _threads(threads: int | None) -> int:
    if threads is None:
        return thread_count()
    return checks.whole(threads, "threads", 1)


def _true_variance(arms: Arms, variance: float | None) -> float:
    if variance is None:
        return arms.variance or 1.0
    if arms.family != "gaussian":
        raise InputError(f"variance applies to the gaussian family only, not to {arms.family}")
    return checks.positive(variance, "variance")
