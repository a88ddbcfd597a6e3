"""Writes the synthetic example files beside this script."""

import csv
from pathlib import Path

import numpy as np

import slopewise as sw

PRODUCTS = "apron basket candle doormat easel flask grater hamper jug kettle lantern mug napkins oilcloth planter quilt"


def write(name, header, rows):
    with (Path(__file__).parent / name).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def price_tests(rng):
    """Sixteen finished tests, each of which left out a price or two."""
    arms, means = sw.scenario("prices", 16, seed=1)
    for product, chances in zip(PRODUCTS.split(), means, strict=True):
        for arm in sorted(rng.permutation(len(arms))[rng.integers(3) :]):
            visitors = rng.integers(600, 1200)
            yield product, arms.names[arm], visitors, rng.binomial(visitors, chances[arm])


def link_trace():
    """One radio link whose channel jumps every five rows."""
    arms, means = sw.scenario("radio", 6, seed=2)
    for row, chances in enumerate(np.repeat(means, 5, axis=0)):
        yield from ((row, rate, rate, round(chance, 4), rate) for rate, chance in zip(arms.names, chances, strict=True))


write("price_tests.csv", ["product", "price", "visitors", "purchases"], price_tests(np.random.default_rng(0)))
write("link_trace.csv", ["episode", "arm", "x1", "mean", "payoff"], link_trace())
