"""Fleet on real traces: against other controllers, what tracking costs a steady link, and what sharing gains."""

import numpy as np
from common import arguments, gaps, print_row, tables

import slopewise as sw
from slopewise.lab.drift import drift

PACKETS_PER_ROW = {"wifi_drift": 1000, "wifi_rates": 5000, "nr_mcs": 2000}
PACKETS, LINKS = 100_000, 128


def send(fleet, means, packets, rng):
    """The throughput lost, and the most to be had, when link k has the means of row k."""
    ids, losses, lost = np.arange(len(means)), gaps(fleet.arms, means), 0.0
    for _ in range(packets):
        picks = fleet.choose(ids)
        fleet.record(ids, picks, rng.random(len(ids)) < means[ids, picks])
        lost += losses[ids, picks].sum()
    return np.array([lost, packets * (means * fleet.arms.payoff).max(axis=1).sum()])


def percent(lost, best):
    return float(100 * lost / best)


def steady(arms, means, seed, detect_changes):
    rng = np.random.default_rng(seed)
    return percent(
        *send(sw.Fleet(arms, LINKS, seed=seed, detect_changes=detect_changes), rng.choice(means, LINKS), PACKETS, rng)
    )


def steady_bandit(arms, means, seed, detect_changes):
    rng, total = np.random.default_rng(seed), np.zeros(2)
    for row in rng.choice(means, 24):
        bandit, chances = (
            sw.Bandit(arms, seed=seed, detect_changes=detect_changes),
            dict(zip(arms.names, row, strict=True)),
        )
        losses = dict(zip(arms.names, gaps(arms, row).tolist(), strict=True))
        lost = 0.0
        for draw in np.random.default_rng(rng.integers(2**31)).random(PACKETS // 2).tolist():
            arm = bandit.choose()
            bandit.record(arm, int(draw < chances[arm]))
            lost += losses[arm]
        total += lost, PACKETS // 2 * (row * arms.payoff).max()
    return percent(*total)


def drifting(arms, means, hold, seed, share):
    rng, fleet = np.random.default_rng(seed), sw.Fleet(arms, LINKS, seed=seed, share=share)
    starts = rng.integers(len(means), size=LINKS)
    return percent(*sum(send(fleet, means[(starts + row) % len(means)], hold, rng) for row in range(PACKETS // hold)))


def fresh(arms, means, seed, share):
    """The first 200 packets after a reset, on rows that no link has met."""
    rng, fleet = np.random.default_rng(seed), sw.Fleet(arms, 8 * LINKS, seed=seed, share=share)
    met, unmet = np.array_split(rng.permutation(means), 2)
    send(fleet, rng.choice(met, len(fleet)), 2000, rng)
    fleet.reset(np.arange(len(fleet)))
    return percent(*send(fleet, rng.choice(unmet, len(fleet)), 200, rng))


if __name__ == "__main__":
    given = arguments(__doc__)
    traces = tables(given.tables, *PACKETS_PER_ROW, trend="decreasing")
    print_row("throughput lost", "Fleet", "Minstrel-style", "forgetful Thompson", header=True)
    for name, (arms, means) in traces.items():
        race = drift(arms, means[: PACKETS // PACKETS_PER_ROW[name]], PACKETS_PER_ROW[name], 32, given.seed, None)
        print_row(name, *(f"{race.lost(label).value:.1%}" for label in race.throughput))
    print()
    measures = "steady Fleet: plain → tracking", "steady Bandit: plain → tracking", "drifting: alone → sharing"
    print_row("% of throughput lost", *measures, "first 200 packets: alone → sharing", header=True)
    for name, (arms, means) in traces.items():
        cases = [(steady, ()), (steady_bandit, ()), (drifting, (PACKETS_PER_ROW[name],)), (fresh, ())]
        figures = [[measure(arms, means, *more, given.seed, on) for on in (False, True)] for measure, more in cases]
        print_row(name, *(f"{off:.2f} → {on:.2f}" for off, on in figures))
