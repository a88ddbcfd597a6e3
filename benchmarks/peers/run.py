"""Time per decision and regret beside other bandit libraries, each installed in an environment of its own.

    python benchmarks/peers/run.py [--environments DIR] [--only NAME ...]

It needs uv. Run it on an idle machine.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import slopewise as sw

PEERS = {
    "river": ["river"],
    "gittins": ["gittins"],
    "vowpalwabbit": ["vowpalwabbit"],
    "mabwiser": ["mabwiser"],
    "bayesianbandits": ["bayesianbandits"],
    "SMPyBandits": ["SMPyBandits", "scipy==1.13.1", "numpy==2.2.6"],
}
EPISODES, HORIZON = 12, 5000


def python_for(peer, folder):
    if peer == "slopewise":
        return sys.executable
    python = folder / peer / "bin" / "python"
    subprocess.run(["uv", "venv", "-q", "--allow-existing", "--python", sys.executable, folder / peer], check=True)
    subprocess.run(["uv", "pip", "install", "-q", "--python", python, *PEERS[peer]], check=True)
    return python


def measure(python, peer, means, horizon=HORIZON, label=""):
    job = json.dumps({"peer": peer, "means": means.tolist(), "horizon": horizon, "label": label})
    done = subprocess.run(
        [python, Path(__file__).with_name("play.py")], input=job, stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def exact_policy(python, hills):
    """π(L) in `simulate` beside OSSB, episode by episode so that both meet the same load on the machine."""
    print("\n| 6 arms, 10,000 rounds | π(L), ns a round | OSSB, µs a round | × OSSB's rate |\n|---|---|---|---|")
    for name, (arms, episodes), lipschitz in (
        ("the paper's episodes", sw.scenario("steep", EPISODES, 0), 5),
        ("the paper's episodes", sw.scenario("gentle", EPISODES, 0), 0.5),
        ("hills", (sw.Arms(range(6)), hills), 3),
    ):
        ours = theirs = 0.0
        sw.simulate(arms, episodes[0], 10, policy="del")
        for means in episodes:
            start = time.perf_counter()
            sw.simulate(
                arms,
                means,
                10_000,
                policy="del",
                transfer=sw.Lipschitz(lipschitz, scaled=True),
                runs=50,
                threads=1,
                seed=0,
            )
            ours += (time.perf_counter() - start) / 500_000 / EPISODES
            (result,) = measure(python, "SMPyBandits", means[None], 10_000, "OSSB").values()
            theirs += result["seconds"] / EPISODES
        print(f"| {name}, L = {lipschitz} | {ours * 1e9:.0f} | {theirs * 1e6:.0f} | {theirs / ours:,.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environments", type=Path, default=Path(tempfile.gettempdir()) / "slopewise-peers")
    parser.add_argument("--only", nargs="+", choices=list(PEERS), default=list(PEERS))
    given, curves = parser.parse_args(), sw.scenario("hills", EPISODES, 0)[1]
    problems = [
        np.array([np.interp(np.linspace(0, 99, arms), np.arange(100), row) for row in curves])
        for arms in (6, 100, 1000)
    ]
    rows = {}
    for peer in ("slopewise", *given.only):
        python = python_for(peer, given.environments)
        for means in problems:
            for label, figures in measure(python, peer, means).items():
                rows.setdefault(label, []).append(figures)
    ours, wins = rows["slopewise"], []
    print("| µs a decision (× ours); regret (× ours) | 6 arms | 100 arms | 1,000 arms |\n|---|---|---|---|")
    for label, results in rows.items():
        cells = []
        for arms, theirs, mine in zip((6, 100, 1000), results, ours, strict=False):
            slower = theirs["seconds"] / mine["seconds"]
            # A slow peer may not finish, and is then compared on the episodes that it did.
            worse = (
                sum(theirs["regrets"]) / sum(mine["regrets"][: len(theirs["regrets"])]) if theirs["regrets"] else None
            )
            cut = f", {len(theirs['regrets'])} of {EPISODES}" if 0 < len(theirs["regrets"]) < EPISODES else ""
            regret = "too slow" if worse is None else f"{np.mean(theirs['regrets']):.0f} ({worse:.1f}×{cut})"
            cells.append(f"{theirs['seconds'] * 1e6:,.1f} ({slower:,.1f}×); {regret}")
            wins += [
                f"{label} on {what} at {arms} arms"
                for what, x in (("time", slower), ("regret", worse))
                if x is not None and x < 1
            ]
        print(f"| {label} | {' | '.join(cells)} |")
    print("A peer wins:", "; ".join(wins) or "nowhere")
    if "SMPyBandits" in given.only:
        exact_policy(python_for("SMPyBandits", given.environments), problems[0])
