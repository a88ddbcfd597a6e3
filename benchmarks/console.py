"""The console's pages with 2,000 synthetic products, against the same pages with one."""

import statistics
import tempfile
import time
import urllib.request

import numpy as np
from common import print_row
from serving import running

import slopewise as sw

PAGES = {"the programme": "/", "a search": "/?find=product+0&sort=-gain", "a test": "/test?name=product~200"}
DAYS = 7


def fill(storage, products):
    rng, arms = np.random.default_rng(0), sw.Arms([0, 10, 20], payoff=[10, 9, 8])
    study, names = sw.Study("shop", arms, storage=storage, seed=0), [f"product {k}" for k in range(products)]
    study.describe({name: {"control": 0, "holdout": 0.1} for name in names})
    rates = rng.uniform(0.02, 0.06, (products, 1)) * rng.uniform(1, 1.3, (products, 1)) ** np.arange(3)
    for day in range(1, DAYS + 1):
        plan = study.plan(dict.fromkeys(names, 300), batch=f"2025-03-{day:02}")
        trials = np.array([list(split.values()) for split in plan.values()])
        study.import_history(
            sw.History(arms, trials, rng.binomial(trials, rates), episodes=names), batch=f"2025-03-{day:02}"
        )


def opened(url):
    start = time.perf_counter()
    with urllib.request.urlopen(url) as response:
        return response.read().decode(), time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for products in (1, 2000):
            fill(f"{folder}/{products}.db", products)
        with (
            running("-m", "slopewise", "serve", f"{folder}/1.db", "--port", 0, "--no-token") as one,
            running("-m", "slopewise", "serve", f"{folder}/2000.db", "--port", 0, "--no-token") as many,
        ):
            for url in (one, many, one, many):  # the second time, after the servers' own first plans
                while "being worked out" in opened(url)[0]:
                    time.sleep(1)
            print_row("page", "ms with 2,000 products", "/ with one", header=True)
            for name, path in PAGES.items():
                times = zip(*([opened(url + path)[1] for url in (one, many)] for _ in range(41)), strict=True)
                few, all_of_them = map(statistics.median, times)
                print_row(name, f"{1000 * all_of_them:.0f}", all_of_them / few)
