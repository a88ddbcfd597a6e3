"""Would this history have helped? Each episode is replayed with the others as its past."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from slopewise.bandit.policies import as_policy
from slopewise.compiled.types import Floats, Ints
from slopewise.lab.intervals import Estimate, average, saving
from slopewise.lab.playing import SINGLE, Pace, checked_pace, play_at
from slopewise.lab.searches import evaluations_needed
from slopewise.lab.simulation import run_words
from slopewise.model import checks
from slopewise.model.arms import MOST_COMPARED
from slopewise.model.errors import InputError
from slopewise.model.frames import html_table
from slopewise.model.history import History, checked_history, noise_variance, ordinary_part, randomised_part
from slopewise.model.payoffs import paid
from slopewise.model.transfer import NOTHING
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
SLOPES = ("denoised", "quantile", "max")
MOST_BATCHES = 8  # in one replay, unless their size is given
MOST_FITS = 50
MOST_EPISODES = 200
MOST_ROUNDS = 20_000


@dataclass(frozen=True)
class Backtest:
    """What `backtest` returns. Print it for a table.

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
    """Leave each episode out, learn from the rest, and replay it with its observed means as the truth.

    A replay offers only the arms that its episode tried. It lasts `horizon` rounds, by default as
    many as the episode had. Those come as they did: in as many periods, or as single choices. `batch` and
    `delay` are as for `simulate`. Intervals are over episodes. `progress` is given the share done.

    With a variance of 0 the episodes are searches, and the figures are evaluations; `horizon` is then the budget.
    """
    if checked_history(history).space.variance == 0:
        if methods is not None or batch is not None or delay:
            raise InputError("a backtest of searches takes no `methods`, `batch` or `delay`")
        budget = None if horizon is None else checks.whole(horizon, "horizon", 1)
        needed, caveats = evaluations_needed(
            history, budget, checks.whole(runs, "runs", 1), checks.entropy(seed), progress
        )
        savings = {name: saving(values, needed["none"]) for name, values in needed.items()}
        return Backtest(
            {name: average(values) for name, values in needed.items()},
            savings,
            len(needed["none"]),
            caveats,
            "evaluations",
        )
    if methods is None:
        barred = [*(() if history.space.axes else SLOPES), *["pairwise"] * (history.listed is None)]
        methods = [name for name in METHODS if name not in barred]
    names = ["none", *([methods] if isinstance(methods, str) else methods)]
    pairs = {name: METHODS[checks.one_of(name, "method", tuple(METHODS))] for name in names}
    strategies = {n: (as_policy(p), source_for(t, as_policy(p), history.space)) for n, (p, t) in pairs.items()}
    return backtest_of(history, strategies, horizon, runs, seed, progress, checked_pace(batch, delay, 0))


def backtest_of(
    history: History,
    strategies: dict[str, tuple[Policy, Source]],
    horizon: int | None,
    runs: int,
    seed: int | None,
    progress: Callable[[float], object] | None = None,
    pace: Pace = SINGLE,
) -> Backtest:
    sales = ordinary_part(history)
    effects = shared_effects(history)
    history = randomised_part(history)
    level = levelled(history, effects)
    usable = comparable_rows(history)
    runs = checks.whole(runs, "runs", 1)
    if len(usable) < 2 and len(sales):
        raise InputError(
            f"a backtest needs two episodes that each tried two arms at random, and there are {len(usable)}. Ordinary "
            "sales do not show what another price would have earned, so no saving can be told from them"
        )
    if len(usable) < 2:
        raise InputError(f"a backtest needs two episodes that each tried two arms or more, and there are {len(usable)}")
    rows = usable[np.linspace(0, len(usable) - 1, min(len(usable), MOST_EPISODES)).astype(int)]
    lengths = np.ceil(history.lengths).astype(np.int64)
    rounds = (
        lengths.clip(max=MOST_ROUNDS) if horizon is None else np.full(len(history), checks.whole(horizon, "horizon", 1))
    )
    words = run_words(seed, len(rows), runs)
    variance = noise_variance(level)
    regrets: dict[str, Floats] = {name: np.zeros(len(rows)) for name in strategies}
    folds = min(len(rows), MOST_FITS)
    for fold in range(folds):
        others = history[np.setdiff1d(np.arange(len(history)), rows[fold::folds])]
        for name, (policy, source) in strategies.items():
            transfer = apply(source, others)
            for place in range(fold, len(rows), folds):
                row = rows[place]
                past = level.pasts[row]
                periods = np.count_nonzero(history.pasts[row].log.counts[:, 0].any(axis=1))
                arms = paid(past.arms, past.payoff)
                (trials, totals, _) = past.counts
                world = world_of(
                    arms, totals / np.maximum(trials, 1e-300), words[place], rounds[row : row + 1], variance, trials > 0
                )
                usual = math.ceil(max(lengths[row] / periods, rounds[row] / MOST_BATCHES)) if periods > 1 else 0
                own = pace._replace(batch=pace.batch or usual)
                played, _ = play_at(own, arms, policy, placed(transfer, past.arms, past.features), world)
                regrets[name][place] = played.regret.mean()
        if progress:
            progress((fold + 1) / folds)
    capped = horizon is None and bool((lengths[rows] > MOST_ROUNDS).any())
    return Backtest(
        {name: average(values) for name, values in regrets.items()},
        {name: saving(values, regrets["none"]) for name, values in regrets.items()},
        len(rows),
        (*_caveats(history, len(usable), rows, capped), *_on_sales(sales)),
    )


def _on_sales(sales: History) -> list[str]:
    if not len(sales):
        return []
    return [f"The ordinary sales of {counted(len(sales), 'episode')} were neither replayed nor learned from."]


def _caveats(history: History, usable: int, rows: Ints, capped: bool) -> tuple[str, ...]:
    trials = history[rows].cells[0][0]
    dated = sum(history.pasts[row].log.count > 1 for row in rows)
    untried = int((trials == 0).sum())
    thin = float((trials[trials > 0] < 30).mean())
    lines = {
        "Each episode's observed means stand for its true ones, so their noise counts against transfer.": True,
        f"{thin:.0%} of those means rest on fewer than 30 trials.": thin > 0,
        f"{untried:,} of {trials.size:,} episode-arm pairs were never tried. Each replay offers only the arms that its "
        "episode tried, so it cannot tell whether an untried one was better.": untried > 0,
        f"{counted(len(history) - usable, 'episode')} tried fewer than two arms, and only taught.": usable
        < len(history),
        f"{counted(dated, 'episode')} came in periods, which were replayed as batches.": dated > 0,
        f"{len(rows)} evenly spaced episodes of {usable:,} were replayed.": len(rows) < usable,
        f"Episodes were left out in {MOST_FITS} groups, to bound the number of fits.": len(rows) > MOST_FITS,
        f"Replays stop at {MOST_ROUNDS:,} rounds; give a horizon to go further.": capped,
    }
    return tuple(line for line, applies in lines.items() if applies)


def with_and_without_history(
    past: History, policy: Policy, source: Source, runs: int, progress: Callable[[float], object] | None
) -> Backtest | None:
    """Replay one policy with and without its transfer. Returns None for a history that cannot be replayed."""
    if len(comparable_rows(randomised_part(past))) < 2 or past.space.variance == 0 or widest(past) > MOST_COMPARED:
        return None
    strategies: dict[str, tuple[Policy, Source]] = {"none": (policy, NOTHING), "history": (policy, source)}
    return backtest_of(past, strategies, None, runs, 0, progress)
