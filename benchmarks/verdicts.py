"""Whether intervals and verdicts hold when the day matters, and what periods cost. All the data is synthetic."""

import argparse
import tempfile
import time
from collections import Counter, defaultdict

import numpy as np
from common import print_row

import slopewise as sw

DAYS, VISITORS, FLOOR, COVERAGE = 28, 2000, 0.02, 0.93
SWINGS = ("steady", "weekly", "rising", "launch", "promotion")
CASES = (*SWINGS, "late", "baskets", "gaussian")
MISSED = []
BASKET = 2.5  # units that a buyer takes, on average


def factors_of(case, rng):
    """What each day multiplies every arm's chance by."""
    days, start = np.arange(DAYS), rng.integers(1, 12)
    week = np.array([0.8, 0.8, 0.85, 0.9, 1.05, 1.4, 1.2])[(days + start) % 7]
    return {
        "weekly": week * rng.lognormal(0, 0.1, DAYS),
        "rising": 0.7 * 2 ** (days / (DAYS - 1)),
        "launch": 1 + 2.0 * (days == 0),
        "promotion": 1 + 1.0 * ((days - start) // 3 == 0),
    }.get(case, np.ones(DAYS))


def evenings(case, chances, rng):
    """After each day, the bandit and the arms' true means over the days so far, sales still to come included."""
    family = {"baskets": "poisson", "gaussian": "gaussian"}.get(case, "bernoulli")
    arms = sw.Arms(names=list("ABCD")[: len(chances)], family=family)
    bandit, due = sw.Bandit(arms, seed=int(rng.integers(2**31))), defaultdict(Counter)
    means = factors_of(case, rng)[:, None] * chances * (BASKET if case == "baskets" else 1)
    if case == "gaussian":
        means = 4 * means + rng.normal(0, 0.5, (DAYS, 1))
    for day, today in enumerate(means):
        for (arm, trials), mean in zip(bandit.allocate(VISITORS, min_share=FLOOR).items(), today, strict=True):
            if case == "gaussian":
                rewards = rng.normal(mean, 1, trials)
                bandit.record(arm, rewards.sum(), trials=trials, squares=rewards @ rewards)
            elif case == "baskets":
                bandit.record(arm, rng.geometric(1 / BASKET, rng.binomial(trials, mean / BASKET)).sum(), trials=trials)
            elif case == "late":
                bandit.record(arm, 0, trials=trials, period=day)
                for wait in (rng.geometric(0.2, rng.binomial(trials, mean)) - 1).tolist():
                    due[day + wait][arm, day] += 1
            else:
                bandit.record(arm, rng.binomial(trials, mean), trials=trials)
        for (arm, visited), sales in due.pop(day, {}).items():
            bandit.record(arm, sales, trials=0, period=visited)
        yield bandit, means[: day + 1].mean(axis=0)


def judged(share, least, most=1.0):
    """The run fails at its end if a share is out of its range."""
    MISSED.extend([share] * (not least <= share <= most))
    return f"{share:.0%}" + " (out of range)" * (not least <= share <= most)


def coverage(case, rng, runs=200, looks=(7, 14, 28)):
    """Of the intervals for a difference from the best, at each look."""
    covered = defaultdict(list)
    for _ in range(runs):
        for day, (bandit, means) in enumerate(evenings(case, rng.lognormal(np.log(0.05), 0.15, 4), rng), 1):
            if day in looks:
                told = bandit.explain()
                truths = means - means[bandit.arms.position(told.best)]
                covered[day] += [
                    row.difference_low <= truth <= row.difference_high
                    for row, truth in zip(told.arms, truths, strict=True)
                    if row.arm != told.best
                ]
    return [np.mean(covered[day]) for day in looks]


def ties(case, rng, runs=100):
    tests = (evenings(case, np.full(2 + run % 2, 0.05), rng) for run in range(runs))
    return np.mean([any(bandit.explain().settled for bandit, _ in test) for test in tests])


def swings(rng):
    print_row("days", "95% intervals cover", "on day 7", "a winner among identical arms", header=True)
    for case in CASES:
        shares = coverage(case, rng)
        print_row(case, judged(np.mean(shares), COVERAGE), f"{shares[0]:.0%}", judged(ties(case, rng), 0, 0.06))


def rise(rng, runs=100):
    """A stays at 5%, and B goes from 2% to 8% on day 10. There is no minimum share."""
    shares = []
    for watched in (False, True):
        found = 0
        for _ in range(runs):
            bandit = sw.Bandit(sw.Arms(names=["A", "B"]), seed=int(rng.integers(2**31)), detect_changes=watched)
            for day in range(1, 41):
                split, chances = bandit.allocate(VISITORS), {"A": 0.05, "B": 0.02 if day < 10 else 0.08}
                for arm, trials in split.items():
                    bandit.record(arm, rng.binomial(trials, chances[arm]), trials=trials)
            found += split["B"] > split["A"]
        shares.append(judged(found / runs, 0.8 * watched))
    print(f"An improved arm is found in {shares[1]} of tests with `detect_changes`, and {shares[0]} without.")


def gain(rng, runs=200, products=10, days=14):
    """One study plans every product. Groups of them stand for programmes, whose interval is found as the study's is."""
    print_row("intervals for the gain cover", "a product", f"{products} products", header=True)
    arms, names = sw.Arms([0, 10, 20, 30]), list(range(runs * products))
    for case in ("weekly", "promotion"):
        payoffs = rng.uniform(5, 20, (len(names), 1)) * [1, 0.85, 0.7, 0.55]
        lifts = rng.normal(0.17, 0.15, (len(names), 1)) * np.arange(4)
        chances = rng.lognormal(np.log(0.03), 0.3, (len(names), 1)) * np.exp(lifts)
        leads, truths = chances * payoffs - (chances * payoffs)[:, :1], np.zeros(len(names))
        visitors = dict(zip(names, rng.integers(100, 600, len(names)).tolist(), strict=True))
        with tempfile.TemporaryDirectory() as folder:
            study = sw.Study("gain", arms, storage=f"{folder}/gain.db", seed=int(rng.integers(2**31)))
            study.describe({name: {"payoff": payoffs[name], "control": 0} for name in names})
            for day, factor in enumerate(factors_of(case, rng)[:days]):
                plan = study.plan(visitors, batch=day, holdout=0.1)
                split = np.array([list(plan[name].values()) for name in names])
                sales = rng.binomial(split, np.minimum(factor * chances, 1))
                study.import_history(sw.History(arms, split, sales, episodes=names), batch=day)
                truths += factor * (split * leads).sum(axis=1)
            values, errors = np.array(list(study.gain().episodes.values())).T
        shares = [
            np.mean(
                (values - truths).reshape(-1, size).sum(axis=1) ** 2
                <= 1.96**2 * (errors**2).reshape(-1, size).sum(axis=1)
            )
            for size in (1, products)
        ]
        print_row(case, *(judged(share, COVERAGE) for share in shares))


def alarms(rng, runs=100, days=21):
    """Daily looks at three equal arms. A broken test never logs that share of one arm's visitors."""
    print_row("visits of one arm unlogged", "alarm by day 5", f"by day {days}", header=True)
    for lost in (0, 0.03, 0.1):
        firsts = np.full(runs, np.inf)
        for run in range(runs):
            bandit = sw.Bandit(sw.Arms(names=list("ABC")), seed=int(rng.integers(2**31)))
            for day in range(1, days + 1):
                plan = bandit.allocate(10_000, min_share=0.1)
                visitors = rng.multinomial(10_000, np.array(list(plan.values())) / 10_000)
                for arm, count in zip(plan, rng.binomial(visitors, [1, 1, 1 - lost]).tolist(), strict=True):
                    bandit.record(arm, rng.binomial(count, 0.05), trials=count)
                if bandit.explain().alarms:
                    firsts[run] = day
                    break
        print_row(f"{lost:.0%}", *(f"{np.mean(firsts <= day):.0%}" for day in (5, days)))


def cost(rng, window=48):
    """The mean over a window of days."""
    arms = sw.Arms([1, 2, 3, 4])

    def milliseconds(kind, periods, folder):
        trials = np.full((periods, len(arms)), VISITORS // len(arms))
        sales = rng.binomial(trials, 0.05)
        if kind == "Study":
            study = sw.Study("cost", arms, storage=f"{folder}/{periods}.db", seed=0)
            study.import_history(sw.History(arms, trials, sales, episodes=["long"] * periods, periods=range(periods)))
            decider = study["long"]
        else:
            decider = sw.Bandit(arms, seed=0)
            for (day, arm), sold in np.ndenumerate(sales):
                decider.record(arms.names[arm], sold, trials=trials[day, arm], period=day)
        decider.allocate(0)  # which loads the kernels
        start = time.perf_counter()
        for day in range(periods, periods + window):
            for arm, count in decider.allocate(VISITORS, min_share=FLOOR).items():
                decider.record(arm, rng.binomial(count, 0.05), trials=count, period=day)
        return 1000 * (time.perf_counter() - start) / window

    with tempfile.TemporaryDirectory() as folder:
        for kind in ("Bandit", "Study"):
            few, many = (milliseconds(kind, periods, folder) for periods in (50, 3000))
            print(f"A {kind}'s day takes {many / few:.1f} times as long after 3,000 periods as after 50.")


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (swings, rise, gain, alarms, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measures", nargs="+", choices=list(measures), default=list(measures))
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    for name in given.measures:
        measures[name](np.random.default_rng(given.seed))
        print()
    raise SystemExit(bool(MISSED))
