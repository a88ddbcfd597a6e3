"""A night's plan and import for a synthetic catalogue, beside a Thompson split of the same counts in memory."""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time

import numpy as np
from common import print_row

import slopewise as sw

DISCOUNTS, FLOOR, DRAWS = np.arange(0, 30, 5), 0.02, 500
SIZES = "5000x45", "5000x365", "100000x45"
MOST_ROWS = 100_000  # of one import, while the past is filled in


def thompson(trials, sales, margins, visitors, rng):
    splits = []
    for tried, sold, margin, count in zip(trials, sales, margins, visitors, strict=True):
        best = (rng.beta(1 + sold, 1 + tried - sold, (DRAWS, len(margin))) * margin).argmax(axis=1)
        splits.append(rng.multinomial(count, np.bincount(best, minlength=len(margin)) / DRAWS))
    return splits


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def nights(products, days, seed, storage):
    """Seconds for the last night's import and plan, for its verdicts and for Thompson's split; and peak memory in MB.

    All but the last three days are imported with an even split, a few at a time.
    """
    rng = np.random.default_rng(seed)
    arms = sw.Arms(DISCOUNTS)
    names = [f"product {k}" for k in range(products)]
    prices = 1 - DISCOUNTS / 100
    chances = rng.lognormal(np.log(0.03), 0.4, (products, 1)) * prices ** -rng.normal(2.5, 0.8, (products, 1))
    margins = rng.uniform(2, 40, (products, 1)) * (prices - rng.uniform(0.3, 0.6, (products, 1)))
    visitors = (20 + rng.lognormal(4, 1, products)).astype(int)
    counts = np.zeros((2, *chances.shape))

    def history_of(splits):
        """The outcomes of each day's split."""
        sales = [rng.binomial(split, np.minimum(rng.lognormal(0, 0.2) * chances, 1)) for split in splits.values()]
        counts[:] += sum(splits.values()), sum(sales)
        periods = [day for day in splits for _ in names]
        trials = np.concatenate(list(splits.values()))
        return sw.History(arms, trials, np.concatenate(sales), episodes=names * len(splits), periods=periods)

    dates = [str(np.datetime64("2025-01-01") + day) for day in range(days)]
    even = np.full(len(arms), 1 / len(arms))
    with tempfile.TemporaryDirectory() as folder:
        study = sw.Study(f"{products} by {days}", arms, storage=storage or f"{folder}/shop.db", seed=seed)
        study.describe({name: {"payoff": margin} for name, margin in zip(names, margins, strict=True)})
        step = max(MOST_ROWS // products, 1)
        for first in range(0, days - 3, step):
            some = dates[:-3][first : first + step]
            study.import_history(history_of({day: rng.multinomial(visitors, even) for day in some}))
        for day in dates[-3:]:
            sizes = dict(zip(names, visitors.tolist(), strict=True))
            plan, planning = timed(study.plan, sizes, batch=day, min_share=FLOOR)
            history = history_of({day: np.array([list(plan[name].values()) for name in names])})
            _, importing = timed(study.import_history, history)
        _, verdicts = timed(study.explain)
    _, theirs = timed(thompson, *counts, margins, visitors, rng)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return planning + importing, verdicts, theirs, peak


def one_decision(episodes, seed, rounds=100):
    """Seconds for `study.episode(...)` to choose and record once, in a study of this many episodes."""
    rng, arms = np.random.default_rng(seed), sw.Arms(DISCOUNTS)
    trials = np.full((episodes, len(arms)), 200)
    with tempfile.TemporaryDirectory() as folder:
        study = sw.Study("shop", arms, storage=f"{folder}/shop.db", seed=seed)
        study.import_history(sw.History(arms, trials, rng.binomial(trials, 0.03 + DISCOUNTS / 1000)))
        study.episode("new").choose()
        start = time.perf_counter()
        for _ in range(rounds):
            episode = study.episode("new")
            episode.record(episode.choose(), int(rng.random() < 0.05))
        return (time.perf_counter() - start) / rounds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=SIZES, help="products x the night that is timed")
    parser.add_argument("--storage", help="an empty PostgreSQL database; by default a SQLite file is made")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    first = None
    columns = "import and plan, s", "/ Thompson", "for a product, / the first row", "verdicts / Thompson", "peak, MB"
    print_row("products", "night", *columns, header=True)
    for size in given.sizes:
        products, days = map(int, size.split("x"))
        with multiprocessing.get_context("spawn").Pool(1) as pool:  # so that each size has a peak of its own
            night, verdicts, theirs, peak = pool.apply(nights, (products, days, given.seed, given.storage))
        first = first or night / products
        ratios = night / theirs, night / products / first, verdicts / theirs
        print_row(f"{products:,}", str(days), night, *ratios, f"{peak:,.0f}")
    few, many = (one_decision(episodes, given.seed) for episodes in (50, 500))
    print(
        f"One episode's choose and record take {1000 * many:.1f} ms among 500, or {many / few:.1f} times that among 50."
    )
