"""Price tests after history that fits, misleads or was not randomised, and with one price a day. All is synthetic."""

import argparse
import datetime
import tempfile
import warnings

import numpy as np
from common import print_row

import slopewise as sw

PRICES = [0.8, 0.9, 1.0, 1.1, 1.2]  # as shares of the usual one, which is the control
MARGINS = np.array(PRICES) - 0.5
PRODUCTS = 80
VISITORS = 1000  # a day, for each product
DAYS = 28
PAST_DAYS = 120  # of ordinary sales
WRONG = 0.95  # a verdict is wrong if its price earns less than this share of the best's
NAMES = [f"product {number}" for number in range(PRODUCTS)]


def demand(elasticities, rng):
    """Return each product's chance of an order at each price."""
    usual = rng.lognormal(np.log(0.04), 0.3, len(elasticities))
    return usual[:, None] * np.array(PRICES) ** -elasticities[:, None]


def date(day):
    return str(datetime.date(2026, 1, 5) + datetime.timedelta(day))


def report(study, day, visitors, chances, rng):
    """Import a day's `(products, prices)` visitors, with the orders that they place."""
    orders = rng.binomial(visitors, chances)
    study.import_history(sw.History(sw.Arms(PRICES), visitors, orders, episodes=NAMES, periods=[date(day)] * PRODUCTS))


def past_tests(elasticity):
    """Return a function that gives a study 30 finished tests of about this elasticity."""

    def add(study, chances, rng):
        visitors = np.full((30, len(PRICES)), 4000)
        orders = rng.binomial(visitors, demand(rng.normal(elasticity, 0.2, 30), rng))
        names = [f"past {number}" for number in range(30)]
        study.import_history(sw.History(sw.Arms(PRICES), visitors, orders, episodes=names))

    return add


def ordinary_sales(study, chances, rng):
    """Give a study days of one price each, on which adverts came with the low prices."""
    adverts = np.array(PRICES) ** -1.5
    for day in range(-PAST_DAYS, 0):
        visitors = rng.multinomial(1, [0.15, 0.15, 0.5, 0.1, 0.1], PRODUCTS) * VISITORS
        report(study, day, visitors, chances * adverts, rng)


def run(chances, add_history, switchback, rng):
    """Return the margin that a catalogue's tests lose, and the shares of them that end rightly and wrongly."""
    values = chances * MARGINS
    gaps = values.max(axis=1, keepdims=True) - values
    with tempfile.TemporaryDirectory() as folder:
        study = sw.Study("shop", sw.Arms(PRICES, payoff=MARGINS), storage=f"{folder}/shop.db", seed=0)
        study.describe({name: {"control": 1.0} for name in NAMES})
        if add_history:
            add_history(study, chances, rng)
        lost = 0.0
        for day in range(DAYS):
            plan = study.plan(dict.fromkeys(NAMES, VISITORS), batch=date(day), switchback=switchback)
            visitors = np.array([[plan[name][price] for price in PRICES] for name in NAMES])
            day_effects = rng.lognormal(0, 0.15) * rng.lognormal(0, 0.08, (PRODUCTS, 1))
            report(study, day, visitors, chances * day_effects, rng)
            lost += (visitors * gaps).sum()
        explanations = study.explain(NAMES)
    has_ended = np.array([explanations[name].outcome != "go on" for name in NAMES])
    kept = [PRICES.index(explanations[name].best) for name in NAMES]
    is_right = values[np.arange(PRODUCTS), kept] >= WRONG * values.max(axis=1)
    return lost, (has_ended & is_right).mean(), (has_ended & ~is_right).mean()


SETTINGS = {
    "30 past tests like these": (past_tests(3.0), False),
    "30 past tests unlike these": (past_tests(0.8), False),
    "ordinary sales, biased by adverts": (ordinary_sales, False),
    "no history, and one price a day": (None, True),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng = np.random.default_rng(parser.parse_args().seed)
    warnings.simplefilter("ignore")
    chances = demand(rng.lognormal(np.log(3.0), 0.35, PRODUCTS), rng)
    print_row("the shop has", "margin lost / the first row's", "ended rightly", "ended wrongly", header=True)
    plain_lost, right, wrong = run(chances, None, False, rng)
    print_row("no history", 1.0, f"{right:.0%}", f"{wrong:.0%}")
    for label, (add_history, switchback) in SETTINGS.items():
        lost, right, wrong = run(chances, add_history, switchback, rng)
        print_row(label, lost / plain_lost, f"{right:.0%}", f"{wrong:.0%}")
