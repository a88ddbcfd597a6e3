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


def thompson(trials, sales, margins, visitors, rng):
    splits = []
    for tried, sold, margin, count in zip(trials, sales, margins, visitors, strict=True):
        best = (rng.beta(1 + sold, 1 + tried - sold, (DRAWS, len(margin))) * margin).argmax(axis=1)
        splits.append(rng.multinomial(count, np.bincount(best, minlength=len(margin)) / DRAWS))
    return splits


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def nights(products, days, seed):
    """Seconds for a night, for Thompson's split and for the summary, and the process's peak memory in MB."""
    rng, arms, names = np.random.default_rng(seed), sw.Arms(DISCOUNTS), [f"product {k}" for k in range(products)]
    prices, elasticities = 1 - DISCOUNTS / 100, rng.normal(2.5, 0.8, (products, 1))
    chances = rng.lognormal(np.log(0.03), 0.4, (products, 1)) * prices**-elasticities
    margins = rng.uniform(2, 40, (products, 1)) * (prices - rng.uniform(0.3, 0.6, (products, 1)))
    visitors = (20 + rng.lognormal(4, 1, products)).astype(int).tolist()
    counts, times = np.zeros((2, *chances.shape)), []
    with tempfile.TemporaryDirectory() as folder:
        study = sw.Study("shop", arms, storage=f"{folder}/shop.db", seed=seed)
        study.describe({name: {"payoff": margin} for name, margin in zip(names, margins, strict=True)})
        for day in range(days):
            plan, planning = timed(study.plan, dict(zip(names, visitors, strict=True)), batch=day, min_share=FLOOR)
            split = np.array([list(plan[name].values()) for name in names])
            sales = rng.binomial(split, np.minimum(rng.lognormal(0, 0.2) * chances, 1))
            _, importing = timed(study.import_history, sw.History(arms, split, sales, episodes=names), batch=day)
            counts += split, sales
            times.append(planning + importing)
        _, summary = timed(study.summary)
    _, theirs = timed(thompson, *counts, margins, visitors, rng)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return times[-1], theirs, summary, peak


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
    parser.add_argument("--products", type=int, nargs="+", default=[2000, 20_000])
    parser.add_argument("--days", type=int, default=4, help="the last night is the one that is timed")
    parser.add_argument("--seed", type=int, default=0)
    given, first = parser.parse_args(), None
    print_row("products", "a night, s", "/ Thompson", "/ the first row", "summary, s", "peak memory, MB", header=True)
    for products in given.products:
        with multiprocessing.get_context("spawn").Pool(1) as pool:  # so that each size has a peak of its own
            night, theirs, summary, peak = pool.apply(nights, (products, given.days, given.seed))
        first = first or night
        print_row(f"{products:,}", night, night / theirs, night / first, summary, f"{peak:,.0f}")
    few, many = (one_decision(episodes, given.seed) for episodes in (50, 500))
    print(
        f"One episode's choose and record take {1000 * many:.1f} ms among 500, or {many / few:.1f} times that among 50."
    )
