"""Time and memory on synthetic data. Run it on an idle machine; it needs river. Name parts to run only those."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from common import print_row

import slopewise as sw


def seconds(work, repeats=5):
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def river_seconds(arms, repeats=5):
    from river.bandit import EpsilonGreedy

    policy, names, draws = (
        EpsilonGreedy(0.1, seed=0),
        list(range(arms)),
        np.random.default_rng(0).random(20_000).tolist(),
    )

    def work():
        for draw in draws:
            policy.update(policy.pull(names), draw < 0.5)

    return seconds(work, repeats) / len(draws)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def hills(arms, episodes):
    points, means = np.linspace(0, 1, arms), sw.scenario("hills", episodes, 0)[1]
    return sw.Arms(points), np.array([np.interp(points, np.linspace(0, 1, 100), row) for row in means])


def simulator():
    arms, means = sw.scenario("steep", 20, 0)
    history = sw.History(arms, np.full(means.shape, 1600), np.random.default_rng(0).binomial(1600, means))

    def each(episodes=means, horizon=10_000, runs=20, threads=1, **options):
        spent = seconds(
            lambda: [sw.simulate(arms, m, horizon, runs=runs, threads=threads, seed=0, **options) for m in episodes], 3
        )
        return spent / (len(episodes) * runs * horizon)

    river = river_seconds(6)
    for label, cost in {
        "default": each(),
        "default with a prior": each(transfer=sw.learn(history)),
        "π(5)": each(policy="del", transfer=sw.Lipschitz(5), runs=4),
    }.items():
        print_row(
            f"simulate, {label}",
            f"{cost * 1e9:.0f} ns a round: {river / cost:.0f}× river's rate",
        )
    for policy, runs in (("auto", 4000), ("del", 1000)):
        # In turns, so that a change in the machine's load falls on both.
        pairs = [[each(means[:1], runs=runs, threads=threads, policy=policy) for threads in (1, 2)] for _ in range(7)]
        print_row(f"two threads against one, {policy}", f"{statistics.median(one / two for one, two in pairs):.2f}×")
    base = each(means[:5])
    print_row("ten times the rounds", f"{10 * each(means[:5], horizon=100_000) / base:.1f}× the time")
    print_row("ten times the runs", f"{10 * each(means[:5], runs=200) / base:.1f}× the time")
    few, many = (seconds(lambda n=n: sw.replay(*sw.scenario("steep", n, 0), 10_000, seed=0), 3) for n in (100, 1000))
    print_row("ten times the episodes", f"{many / few:.1f}× the time")


def episodes():
    for count, length in ((100, 1000), (1000, 250)):
        arms, means = hills(count, length)
        played, bandit, times = sw.replay(arms, means, 5000, seed=0), sw.Bandit(arms, seed=0), []
        for trials, totals in zip(played.trials[0], played.totals[0], strict=True):
            for arm in np.flatnonzero(trials):
                bandit.record(arms.names[arm], totals[arm], trials=trials[arm])
            bandit.choose()
            start = time.perf_counter()
            bandit.next_episode()
            times.append(1000 * (time.perf_counter() - start))
        fifths = ", ".join(f"{np.mean(part):.0f}" for part in np.array_split(times, 5))
        print_row(
            f"next_episode, {count:,} arms",
            f"mean ms in each fifth of {length:,} episodes: {fifths}; slowest {max(times):.0f}",
        )


def learning():
    arms, means = hills(100, 10_000)
    history = sw.History(arms, np.full(means.shape, 50), np.random.default_rng(0).binomial(50, means))
    print_row(
        "learn, 10,000 episodes of 100 arms",
        f"{seconds(lambda: sw.learn(history), 1):.1f} s, peak {peak_megabytes():.0f} MB",
    )


def fleet():
    (arms, means), size, rng = sw.scenario("radio", 10_000, 0), 10_000, np.random.default_rng(0)
    rates, means, ids = arms.names[-8:], means[:, -8:], np.arange(size)
    links, times, peaks = sw.Fleet(sw.Arms(rates, payoff=rates, trend="decreasing"), size, seed=0), [], []
    tracemalloc.start()
    sized = sw.Fleet(links.arms, 100_000)
    print_row("Fleet, memory", f"{tracemalloc.get_traced_memory()[0] / len(sized):.0f} bytes a link of 8 rates")
    tracemalloc.stop()
    rivers = []
    for packet in range(11_000):
        draws, start = rng.random(size), time.perf_counter()
        picks = links.choose(ids)
        spent, rewards, start = (
            time.perf_counter() - start,
            (draws < means[ids, picks]).astype(float),
            time.perf_counter(),
        )
        links.record(ids, picks, rewards)
        times.append(spent + time.perf_counter() - start)
        if packet % 2000 == 1999:  # a tenth of the links move
            means[: size // 10] = rng.permutation(means)[: size // 10]
        if packet % 500 == 0:  # in turns, so that a change in the machine's load falls on both
            rivers.append(river_seconds(8))
        if packet in (1000, 10_999):
            peaks.append(peak_megabytes())
    settled, river = np.array(times[1000:]), np.mean(rivers[2:])
    print_row(
        "Fleet, 10,000 links",
        f"{settled.mean() / size * 1e9:.0f} ns a packet: {river * size / settled.mean():.0f}× river's rate",
    )
    calls = np.quantile(settled, [0.5, 0.99, 1]) * 1000
    print_row("Fleet, choose + record", "median {:.2f} ms, 99th percentile {:.2f}, slowest {:.1f}".format(*calls))
    print_row("Fleet, 100 million decisions", f"peak memory grew by {peaks[1] - peaks[0]:.1f} MB")


def one_link():
    """As a simulator calls a Fleet."""
    arms, means = sw.scenario("radio", 1, 0)
    rates, chances, draws = arms.names[-8:], means[0, -8:].tolist(), np.random.default_rng(0).random(20_000).tolist()

    def send():
        link = sw.Fleet(sw.Arms(rates, payoff=rates, trend="decreasing"), 1, seed=0)
        for draw in draws:
            picks = link.choose([0])
            link.record([0], picks, [draw < chances[picks[0]]])

    turns = [(seconds(send, 1) / len(draws), river_seconds(8, 1)) for _ in range(15)]
    print_row("Fleet, one link a call", f"{statistics.median(ours / river for ours, river in turns):.2f}× river's time")


def start():
    commands = [Path(sys.executable).with_name("slopewise"), "--help"], [sys.executable, "-c", "import numpy"]
    ours, numpy = (seconds(lambda c=c: subprocess.run(c, check=True, capture_output=True), 15) for c in commands)
    print_row("slopewise --help", f"{ours / numpy:.1f}× `import numpy`")
    with tempfile.TemporaryDirectory() as folder:
        times, environment = [], os.environ | {"NUMBA_CACHE_DIR": folder}
        for _ in range(2):
            began = time.perf_counter()
            subprocess.run([commands[0][0], "demo"], check=True, capture_output=True, cwd=folder, env=environment)
            times.append(time.perf_counter() - began)
    print_row("slopewise demo", "{:.0f} s the first time, which compiles, and then {:.0f} s".format(*times))


PARTS = {part.__name__: part for part in (simulator, episodes, learning, fleet, one_link, start)}

if __name__ == "__main__":
    if len(sys.argv) == 2:
        PARTS[sys.argv[1]]()
    else:
        print_row("what", "cost", header=True)
        for name in sys.argv[1:] or PARTS:  # a process each, so that peak memory is the part's own
            subprocess.run([sys.executable, __file__, name], check=True)
