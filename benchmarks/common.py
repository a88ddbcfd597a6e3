"""What the benchmarks share: the tables, and printing."""

import argparse
import math
import warnings
from pathlib import Path

import numpy as np

import slopewise as sw
from slopewise.reading.means import read_means

warnings.simplefilter("ignore", sw.TransferWarning)


def arguments(description, **choices):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", type=Path, help="a folder of tables of means, as `slopewise replay` reads")
    parser.add_argument("--seed", type=int, default=0)
    for name, values in choices.items():
        parser.add_argument(f"--{name}", nargs="+", choices=list(values), default=list(values))
    return parser.parse_args()


def tables(folder, *names, **arm_options):
    paths = [folder / f"{name}.csv" for name in names] or sorted(folder.glob("*.csv"))
    if not paths:
        raise SystemExit(f"there are no tables in {folder}")
    return {path.stem: read_means(path, **arm_options) for path in paths}


def shuffles(means, length, played, seed):
    """Orders of at most `length` episodes, each with a seed, until `played` episodes are done."""
    rng, length = np.random.default_rng(seed), min(length, len(means))
    return [(rng.permutation(means)[:length], int(rng.integers(2**31))) for _ in range(math.ceil(played / length))]


def gaps(arms, means):
    values = means * arms.payoff
    return values.max(axis=-1, keepdims=True) - values


def geometric_mean(values):
    return math.exp(np.log(list(values)).mean())


def print_row(*cells, header=False):
    """A row of a Markdown table."""
    print(
        "| " + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )
    if header:
        print("|" + "---|" * len(cells))


def print_shares(label, shares):
    """Their geometric mean, and the ends with their tables' names."""
    ends = (f"{shares[name]:.2f} {name}" for name in (min(shares, key=shares.get), max(shares, key=shares.get)))
    print_row(label, geometric_mean(shares.values()), *ends)
