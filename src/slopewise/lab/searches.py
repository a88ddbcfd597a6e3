"""How many evaluations would this history have saved? Each search is replayed among the arms that it measured."""

import math
from collections.abc import Callable

import numpy as np

from slopewise.bandit.bandit import Bandit
from slopewise.compiled.types import Floats
from slopewise.model.errors import InputError
from slopewise.model.history import History
from slopewise.model.payoffs import paid
from slopewise.model.placing import subset
from slopewise.search.scores import results_of

USUAL_BUDGET = 30
MOST_EPISODES = 20
FEWEST_ARMS = 6


def evaluations_needed(
    history: History, horizon: int | None, runs: int, seed: int, progress: Callable[[float], object] | None
) -> tuple[dict[str, Floats], tuple[str, ...]]:
    """For each episode, to match what random search finds in the budget: by it, and without and with history."""
    results = [results_of(paid(past.arms, past.payoff), past.counts, past.log) for past in history.pasts]
    usable = [row for row, (_, values) in enumerate(results) if np.isfinite(values).sum() >= FEWEST_ARMS]
    if len(usable) < 2:
        raise InputError(
            f"a backtest needs two episodes that each measured {FEWEST_ARMS} arms or more, and there are {len(usable)}"
        )
    rows = usable[-MOST_EPISODES:]
    rng = np.random.default_rng(seed)
    needed = {name: np.zeros(len(rows)) for name in ("random", "none", "auto")}
    budgets = []
    for place, row in enumerate(rows):
        past = history.pasts[row]
        (tried, values) = results[row]
        arms = subset(paid(past.arms, past.payoff), tried.tolist())
        others = history[np.delete(np.arange(len(history)), row)]
        budgets.append(budget := min(horizon or USUAL_BUDGET, len(tried) // 2))
        ranked = np.sort(values[np.isfinite(values)])[::-1]
        good = values >= ranked[min(max(round((len(tried) + 1) / (budget + 1)), 1), len(ranked)) - 1]
        needed["random"][place] = (len(tried) + 1) / (good.sum() + 1)
        for name, own in (("none", None), ("auto", others)):
            transfer = Bandit(arms, history=own).transfer
            for _ in range(runs):
                offered = np.sort(
                    rng.permutation(len(arms))[: math.ceil(0.8 * len(arms))]
                )  # or every run were the same
                offered = np.union1d(offered, rng.choice(np.flatnonzero(good), 1))
                bandit = Bandit(
                    subset(arms, offered.tolist()),
                    transfer=transfer,
                    features=past.features,
                    aim="find",
                    seed=int(rng.integers(2**31)),
                )
                count = 1
                while not good[arm := arms.position(chosen := bandit.choose())] and count < 4 * budget:
                    reward = past.counts[1, tried[arm]] / max(past.counts[0, tried[arm]], 1)
                    count = count + 1
                    bandit.fail(chosen) if math.isnan(values[arm]) else bandit.record(chosen, reward)
                needed[name][place] += count / runs
        if progress:
            progress((place + 1) / len(rows))
    budget_text = f"{min(budgets)}" if min(budgets) == max(budgets) else f"{min(budgets)} to {max(budgets)}"
    return needed, (
        f"Each figure is the evaluations until a result as good as random search expects from {budget_text}.",
        "A replay can choose only among the settings that its task measured, and stops at four times that many.",
        *[f"The latest {len(rows)} of {len(usable):,} episodes were replayed."] * (len(rows) < len(usable)),
    )
