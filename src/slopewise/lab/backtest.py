"""Would this history have helped? Each episode is replayed with the others as its past."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slopewise.bandit.policies import as_policy
from slopewise.compiled.types import Floats, Ints, Seeds
from slopewise.lab.intervals import Estimate, average, saving
from slopewise.lab.playing import SINGLE, Pace, checked_pace, play_at
from slopewise.lab.searches import evaluations_needed
from slopewise.lab.simulation import run_seeds
from slopewise.model import checks
from slopewise.model.arms import MOST_COMPARED
from slopewise.model.errors import InputError
from slopewise.model.frames import html_table
from slopewise.model.history import History, checked_history, noise_variance, ordinary_part, randomised_part
from slopewise.model.payoffs import paid
from slopewise.model.transfer import NOTHING, Transfer
from slopewise.model.wording import counted
from slopewise.policies.base import Policy
from slopewise.policies.simulator import world_of
from slopewise.transfer.base import comparable_rows
from slopewise.transfer.levelling import levelled, shared_effects
from slopewise.transfer.placing import placed
from slopewise.transfer.registry import Source, apply, source_for
from slopewise.transfer.windows import widest

METHODS = {
    "none": ("auto", "none"),
    "auto": ("auto", "auto"),
    "prior": ("auto", "prior"),
    "pairwise": ("auto", "pairwise"),
    "denoised": ("auto", "denoised"),
    "quantile": ("auto", "quantile"),
    "max": ("auto", "max"),
    "thompson": ("thompson", "none"),
}
SLOPES = ("denoised", "quantile", "max")  # the methods that learn a slope, and so need axes
MOST_BATCHES = 8  # in one replay, unless their size is given
MOST_FITS = 50  # of each learner; past this, episodes are left out in groups
MOST_EPISODES = 200  # that are replayed
MOST_ROUNDS = 20_000  # in one replay, unless a horizon is given


@dataclass(frozen=True)
class Backtest:
    """The result of `backtest`. Print it for a table.

    Attributes:
        regret: each method's mean regret per episode, as (value, low, high).
        saving: the share of the regret under "none" that each method avoided, likewise.
        episodes: how many were replayed.
        caveats: what the figures cannot speak for.
        unit: "regret"; or for a search, "evaluations", which `regret` and `saving` are then of.
    """

    regret: dict[str, Estimate]
    saving: dict[str, Estimate]
    episodes: int
    caveats: tuple[str, ...]
    unit: str = "regret"

    def __str__(self) -> str:
        rows = [
            f"{name:10} {self.unit} {self.regret[name].value:<10.4g} saved {s.text('.0%')}"
            for name, s in self.saving.items()
        ]
        return "\n".join([*rows, *self.caveats])

    def _repr_html_(self) -> str:
        rows = [(name, f"{self.regret[name].value:.4g}", saved.text(".0%")) for name, saved in self.saving.items()]
        return html_table([("method", self.unit, "saved"), *rows], self.caveats)


def backtest(
    history: History,
    *,
    methods: Iterable[str] | None = None,
    horizon: int | None = None,
    batch: int | None = None,
    delay: int = 0,
    runs: int = 10,
    seed: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> Backtest:
    """Estimate how much regret a history would have saved, by leave-one-out replay.

    Each episode is left out, the others are learned from, and it is replayed with its observed means as the truth.
    A replay offers only the arms that its episode tried.

    If the history's variance is 0, its episodes are searches. The figures are then the evaluations needed to match
    random search, for the methods "random", "none" and "auto".

    Args:
        history: Past episodes. At most 200 are replayed, from their randomised trials; or 20 searches.
        methods: Any of "auto", "prior", "pairwise", "denoised", "quantile", "max" and "thompson". By default, all
            that suit the arms. The baseline "none" is always included.
        horizon: The rounds in each replay: by default as many as the episode had, up to 20,000. For searches, the
            budget of evaluations.
        batch: The rounds in a period, which are split at its start. By default an episode that had periods is
            replayed in as many, up to 8, and any other as single choices.
        delay: How late outcomes come: in batches or, for single choices, in rounds.
        runs: The replays of each episode under each method.
        seed: The seed of all random draws. None gives a fresh one.
        progress: A function to call with the share of the work done, from 0 to 1.

    Returns:
        Each method's regret and saving, with 95% intervals over episodes, and the caveats that apply.

    Raises:
        InputError: If an argument is invalid, or fewer than two episodes tried two arms at random (six arms, for
            searches), or if searches come with `methods`, `batch` or `delay`.
    """
    if checked_history(history).space.variance == 0:
        if methods is not None or batch is not None or delay:
            raise InputError("a backtest of searches takes no `methods`, `batch` or `delay`")
        return _backtest_searches(history, horizon, runs, seed, progress)
    if methods is None:
        methods = _default_methods(history)
    elif isinstance(methods, str):
        methods = [methods]
    names = ["none", *methods]
    pairs = {name: METHODS[checks.one_of(name, "method", tuple(METHODS))] for name in names}
    strategies = {
        name: (as_policy(policy), source_for(transfer, as_policy(policy), history.space))
        for name, (policy, transfer) in pairs.items()
    }
    pace = checked_pace(batch, delay, 0)
    return backtest_of(history, strategies, horizon=horizon, runs=runs, seed=seed, progress=progress, pace=pace)


def _default_methods(history: History) -> list[str]:
    """Return the methods that suit the history's arms."""
    barred: list[str] = []
    if not history.space.axes:
        barred.extend(SLOPES)
    if history.listed is None:
        barred.append("pairwise")
    return [name for name in METHODS if name not in barred]


def _backtest_searches(
    history: History, horizon: int | None, runs: int, seed: int | None, progress: Callable[[float], object] | None
) -> Backtest:
    budget = None
    if horizon is not None:
        budget = checks.whole(horizon, "horizon", 1)
    needed, caveats = evaluations_needed(history, budget, checks.whole(runs, "runs", 1), checks.entropy(seed), progress)
    savings = {name: saving(values, needed["none"]) for name, values in needed.items()}
    return Backtest(
        regret={name: average(values) for name, values in needed.items()},
        saving=savings,
        episodes=len(needed["none"]),
        caveats=caveats,
        unit="evaluations",
    )


def backtest_of(
    history: History,
    strategies: dict[str, tuple[Policy, Source]],
    horizon: int | None,
    runs: int,
    seed: int | None,
    progress: Callable[[float], object] | None = None,
    pace: Pace = SINGLE,
) -> Backtest:
    """Return the backtest of named (policy, source of transfer) pairs. The one named "none" is the baseline."""
    sales = ordinary_part(history)
    effects = shared_effects(history)
    history = randomised_part(history)
    level = levelled(history, effects)
    usable = comparable_rows(history)
    runs = checks.whole(runs, "runs", 1)
    _check_enough_episodes(len(usable), has_sales=len(sales) > 0)
    rows = usable[np.linspace(0, len(usable) - 1, min(len(usable), MOST_EPISODES)).astype(int)]
    lengths = np.ceil(history.lengths).astype(np.int64)
    if horizon is None:
        rounds = lengths.clip(max=MOST_ROUNDS)
    else:
        rounds = np.full(len(history), checks.whole(horizon, "horizon", 1))
    seeds = run_seeds(seed, len(rows), runs)
    replays = _Replays(
        history=history, level=level, lengths=lengths, rounds=rounds, variance=noise_variance(level), pace=pace
    )
    regrets = _cross_validate(replays, strategies, rows, seeds, progress)
    capped = horizon is None and bool((lengths[rows] > MOST_ROUNDS).any())
    return Backtest(
        {name: average(values) for name, values in regrets.items()},
        {name: saving(values, regrets["none"]) for name, values in regrets.items()},
        len(rows),
        (*_caveats(history, len(usable), rows, capped), *_on_sales(sales)),
    )


def _check_enough_episodes(usable: int, has_sales: bool) -> None:
    """Raise InputError unless one episode can be replayed while another is learned from."""
    if usable >= 2:
        return
    if has_sales:
        raise InputError(
            f"a backtest needs two episodes that each tried two arms at random, and there are {usable}. Ordinary "
            "sales do not show what another price would have earned, so no saving can be told from them"
        )
    raise InputError(f"a backtest needs two episodes that each tried two arms or more, and there are {usable}")


class _Replays(NamedTuple):
    """The episodes of a backtest, and the settings with which each is replayed."""

    history: History  # the randomised trials
    level: History  # the same, with the periods' effects removed
    lengths: Ints  # the rounds that each episode had
    rounds: Ints  # the rounds that each is replayed for
    variance: float  # of a reward
    pace: Pace

    def mean_regret(self, row: int, policy: Policy, transfer: Transfer, seeds: Seeds) -> float:
        """Return the mean regret of one replay per seed, with the episode's observed means as the truth."""
        past = self.level.pasts[row]
        arms = paid(past.arms, past.payoff)
        trials, totals, _ = past.counts
        means = totals / np.maximum(trials, 1e-300)
        world = world_of(arms, means, seeds, self.rounds[row : row + 1], self.variance, allowed=trials > 0)
        inherited = placed(transfer, past.arms, past.features)
        played, _ = play_at(self._pace_of(row), arms, policy, inherited, world)
        return float(played.regret.mean())

    def _pace_of(self, row: int) -> Pace:
        """Return an episode's pace. Unless a batch was given, one that had periods is replayed in batches."""
        periods = np.count_nonzero(self.history.pasts[row].log.counts[:, 0].any(axis=1))
        if self.pace.batch or periods <= 1:
            return self.pace
        batch = math.ceil(max(self.lengths[row] / periods, self.rounds[row] / MOST_BATCHES))
        return self.pace._replace(batch=batch)


def _cross_validate(
    replays: _Replays,
    strategies: dict[str, tuple[Policy, Source]],
    rows: Ints,
    seeds: Seeds,
    progress: Callable[[float], object] | None,
) -> dict[str, Floats]:
    """Return each strategy's regret in the episodes at `rows`, having learned from those outside each one's fold."""
    history = replays.history
    regrets: dict[str, Floats] = {name: np.zeros(len(rows)) for name in strategies}
    folds = min(len(rows), MOST_FITS)
    for fold in range(folds):
        others = history[np.setdiff1d(np.arange(len(history)), rows[fold::folds])]
        for name, (policy, source) in strategies.items():
            transfer = apply(source, others)
            for place in range(fold, len(rows), folds):
                regrets[name][place] = replays.mean_regret(rows[place], policy, transfer, seeds[place])
        if progress:
            progress((fold + 1) / folds)
    return regrets


def _on_sales(sales: History) -> list[str]:
    if not len(sales):
        return []
    return [f"The ordinary sales of {counted(len(sales), 'episode')} were neither replayed nor learned from."]


def _caveats(history: History, usable: int, rows: Ints, capped: bool) -> tuple[str, ...]:
    trials = history[rows].cells[0][0]
    dated = sum(history.pasts[row].log.count > 1 for row in rows)
    untried = int((trials == 0).sum())
    thin = float((trials[trials > 0] < 30).mean())
    lines = ["Each episode's observed means stand for its true ones, so their noise counts against transfer."]
    if thin > 0:
        lines.append(f"{thin:.0%} of those means rest on fewer than 30 trials.")
    if untried > 0:
        lines.append(
            f"{untried:,} of {trials.size:,} episode-arm pairs were never tried. Each replay offers only the arms "
            "that its episode tried, so it cannot tell whether an untried one was better."
        )
    if usable < len(history):
        lines.append(f"{counted(len(history) - usable, 'episode')} tried fewer than two arms, and only taught.")
    if dated > 0:
        lines.append(f"{counted(dated, 'episode')} came in periods, which were replayed as batches.")
    if len(rows) < usable:
        lines.append(f"{len(rows)} evenly spaced episodes of {usable:,} were replayed.")
    if len(rows) > MOST_FITS:
        lines.append(f"Episodes were left out in {MOST_FITS} groups, to bound the number of fits.")
    if capped:
        lines.append(f"Replays stop at {MOST_ROUNDS:,} rounds; give a horizon to go further.")
    return tuple(lines)


def with_and_without_history(
    past: History, policy: Policy, source: Source, runs: int, progress: Callable[[float], object] | None
) -> Backtest | None:
    """Replay one policy with and without its transfer. Returns None for a history that cannot be replayed."""
    if len(comparable_rows(randomised_part(past))) < 2 or past.space.variance == 0 or widest(past) > MOST_COMPARED:
        return None
    strategies: dict[str, tuple[Policy, Source]] = {"none": (policy, NOTHING), "history": (policy, source)}
    return backtest_of(past, strategies, horizon=None, runs=runs, seed=0, progress=progress)
