"""How many evaluations would this history have saved? Each search is replayed among the arms that it measured."""

import math
from collections.abc import Callable

import numpy as np

from slopewise.bandit.bandit import Bandit
from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError
from slopewise.model.history import History, Past
from slopewise.model.payoffs import paid
from slopewise.model.placing import subset
from slopewise.model.transfer import Transfer
from slopewise.search.scores import results_of

USUAL_BUDGET = 30  # the evaluations of random search to match, unless a horizon is given
MOST_EPISODES = 20  # only the latest are replayed
FEWEST_ARMS = 6  # that an episode must have measured to be replayed
OFFERED_SHARE = 0.8  # of the arms, drawn afresh for each run; otherwise every run would be the same


def evaluations_needed(
    history: History, horizon: int | None, runs: int, seed: int, progress: Callable[[float], object] | None
) -> tuple[dict[str, Floats], tuple[str, ...]]:
    """Return the evaluations that each episode needs to match what random search finds in the budget, and caveats.

    The keys are "random" for random search, "none" for a search without history, and "auto" for one with it.
    """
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
        tried, values = results[row]
        arms = subset(paid(past.arms, past.payoff), tried.tolist())
        others = history[np.delete(np.arange(len(history)), row)]
        budget = min(horizon or USUAL_BUDGET, len(tried) // 2)
        budgets.append(budget)
        ranked = np.sort(values[np.isfinite(values)])[::-1]
        good = values >= ranked[min(max(round((len(tried) + 1) / (budget + 1)), 1), len(ranked)) - 1]
        needed["random"][place] = (len(tried) + 1) / (good.sum() + 1)
        for name, own in (("none", None), ("auto", others)):
            transfer = Bandit(arms, history=own).transfer
            for _ in range(runs):
                bandit = _bandit_on_some_arms(arms, good, transfer, past, rng)
                count = _evaluations_until_good(
                    bandit, arms, past, tried=tried, values=values, good=good, most=4 * budget
                )
                needed[name][place] += count / runs
        if progress:
            progress((place + 1) / len(rows))
    return needed, _caveats(budgets, replayed=len(rows), usable=len(usable))


def _bandit_on_some_arms(arms: Arms, good: Bools, transfer: Transfer, past: Past, rng: np.random.Generator) -> Bandit:
    """Return a search over a random subset of the arms, which holds at least one good arm."""
    offered = np.sort(rng.permutation(len(arms))[: math.ceil(OFFERED_SHARE * len(arms))])
    offered = np.union1d(offered, rng.choice(np.flatnonzero(good), 1))
    return Bandit(
        subset(arms, offered.tolist()),
        transfer=transfer,
        features=past.features,
        aim="find",
        seed=int(rng.integers(2**31)),
    )


def _evaluations_until_good(
    bandit: Bandit, arms: Arms, past: Past, *, tried: Ints, values: Floats, good: Bools, most: int
) -> int:
    """Return the choices that the bandit makes up to its first good arm, or `most` if that is fewer.

    For each of `arms`, `tried` is its position in `past`, and `values` its result there, or NaN if it failed.
    """
    count = 1
    while True:
        chosen = bandit.choose()
        arm = arms.position(chosen)
        if good[arm] or count >= most:
            return count
        reward = past.counts[1, tried[arm]] / max(past.counts[0, tried[arm]], 1)
        count += 1
        if math.isnan(values[arm]):
            bandit.fail(chosen)
        else:
            bandit.record(chosen, reward)


def _caveats(budgets: list[int], replayed: int, usable: int) -> tuple[str, ...]:
    budget_text = f"{min(budgets)}"
    if min(budgets) != max(budgets):
        budget_text += f" to {max(budgets)}"
    lines = [
        f"Each figure is the evaluations until a result as good as random search expects from {budget_text}.",
        "A replay can choose only among the settings that its task measured, and stops at four times that many.",
    ]
    if replayed < usable:
        lines.append(f"The latest {replayed} of {usable:,} episodes were replayed.")
    return tuple(lines)
