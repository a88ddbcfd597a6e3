"""Writes the synthetic example files beside this script.

Results follow the plans that docs/pricing.md makes, so run this again after a change to how batches are split.
"""

import csv
import datetime
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import slopewise as sw

PRODUCTS = "apron basket candle doormat easel flask grater hamper jug kettle lantern mug napkins oilcloth planter quilt"
DISCOUNTS = np.array([0, 10, 20])
SENSITIVITIES = {"garden": 0.3, "kitchen": 2.5, "toys": 5.0}  # how fast the log of sales rises with the discount


def write(name, header, rows):
    with (Path(__file__).parent / name).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def planned_before(name):
    """Each product's visitors by arm, in the last plan that the pricing page makes before it imports this file."""
    here = Path(__file__).parent
    page = (here.parent / "docs" / "pricing.md").read_text("utf-8").replace("\\\n", " ")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(here, Path(folder) / "examples")
        for command in re.findall(r"(?m)^\$ (.*)", page):
            if f"examples/{name}" in command:
                break
            if ("sale.db" if name == "new_results.csv" else "shop.db") in command:
                subprocess.run(
                    [sys.executable, "-m", *shlex.split(command)], cwd=folder, check=True, capture_output=True
                )
        plans = {}
        with (Path(folder) / "splits.csv").open(encoding="utf-8-sig") as file:
            for product, *_, trials, _ in list(csv.reader(file))[1:]:
                plans.setdefault(product, []).append(int(trials))
    return plans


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


def catalogue(rng):
    """Each product's name, category, margin at each discount, daily visitors, and chance of a sale at each discount."""
    for category, sensitivity in SENSITIVITIES.items():
        for number in range(1, 13):
            price, cost = rng.integers(8, 60), rng.uniform(0.4, 0.5)
            margins = np.round(price * (1 - DISCOUNTS / 100 - cost), 2)
            chances = rng.uniform(0.03, 0.06) * np.exp(rng.normal(sensitivity, 0.4) * DISCOUNTS / 100)
            yield f"{category}-{number:02}", category, margins, 100 * rng.integers(4, 13), chances


def sales(products, days, shares, rng):
    """A row for each product, day and discount. Weekends sell half as well again."""
    for product, category, margins, traffic, chances in products:
        for day in days:
            visitors = np.round(traffic * np.array(shares[product]) / sum(shares[product])).astype(int)
            orders = rng.binomial(visitors, chances * (1.5 if day.weekday() > 4 else 1))
            for row in zip(DISCOUNTS, margins, visitors, orders, strict=True):
                yield product, category, day, *row


def shop(rng):
    """Past tests of 30 products, the six to test next, and the first day of those six."""
    products, days = list(catalogue(rng)), [datetime.date(2025, 3, day) for day in range(6, 11)]
    past, new = ([product for place, product in enumerate(products) if (place % 12 < 10) == old] for old in (1, 0))
    header = ["product", "category", "day", "discount", "margin", "visitors", "orders"]
    write("past_results.csv", header, sales(past, days[:-1], {product: [1] * 3 for product, *_ in past}, rng))
    write(
        "products.csv",
        ["product", "category", "visitors", "discount", "margin"],
        (
            (product, category, traffic, *offer)
            for product, category, margins, traffic, _ in new
            for offer in zip(DISCOUNTS, margins, strict=True)
        ),
    )
    write("new_results.csv", header, sales(new, days[-1:], planned_before("new_results.csv"), rng))


def priced_products(rng):
    """Each product's name, category, daily visitors, usual price, and its price, margin and chance of a sale by arm."""
    for category, sensitivity in SENSITIVITIES.items():
        for number in range(1, 13):
            usual = rng.integers(12, 80)
            prices = np.round(usual * np.array([0.8, 0.9, 1, 1.1][rng.integers(2) :])) - 0.01
            margins = np.round(prices - usual * rng.uniform(0.4, 0.5), 2)
            chances = rng.uniform(0.03, 0.06) * np.exp(rng.normal(sensitivity, 0.4) * (1 - prices / usual))
            offers = list(zip(prices.round(2), margins, chances, strict=True))
            yield f"{category}-{number:02}", category, 100 * rng.integers(4, 13), round(usual - 0.01, 2), offers


def priced_sales(products, days, plans, rng):
    """A row for each product, day and price. Traffic is even, unless there are `plans`."""
    for product, category, traffic, _, offers in products:
        weights = np.array(plans[product] if plans else [1] * len(offers))
        shares = weights / weights.sum()
        for day in days:
            for (price, margin, chance), share in zip(offers, shares, strict=True):
                visitors = rng.poisson(traffic * share)
                orders = rng.binomial(visitors, chance * (1.5 if day.weekday() > 4 else 1))
                yield [product, category, day, price, margin, visitors, orders]


def ordinary_sales(products, end, rng):
    """A year with one price a day. One week in four has another than the usual, and a cut comes with an advert."""
    for product, category, traffic, usual, offers in products:
        for week in range(52, 0, -1):
            own = [offer for offer in offers if offer[0] == usual] if rng.random() < 0.75 else offers
            price, margin, chance = own[rng.integers(len(own))]
            for day in (end - datetime.timedelta(7 * week - weekday) for weekday in range(7)):
                demand = (1.5 if day.weekday() > 4 else 1) * (1.3 if price < usual else 1) * rng.lognormal(0, 0.12)
                visitors = rng.poisson(traffic)
                yield [product, category, day, price, margin, visitors, rng.binomial(visitors, chance * demand)]


def store(rng):
    """A store that knows only the units that it sold: its products, and eight weeks at their usual prices."""
    products = {"bread": (2.8, 1.1, 60), "butter": (3.4, 2.0, 25), "honey": (6.5, 3.6, 9)}
    offers = [
        (name, usual, price, round(price - cost, 2))
        for name, (usual, cost, _) in products.items()
        for price in (round(usual - 0.3, 2), usual, round(usual + 0.3, 2))
    ]
    write("store.csv", ["product", "usual", "price", "margin"], offers)
    days = [datetime.date(2025, 3, 10) - datetime.timedelta(ago) for ago in range(56, 0, -1)]
    rows = (
        (name, day, usual, rng.poisson(units * (1.4 if day.weekday() == 5 else 1) * rng.lognormal(0, 0.1)))
        for name, (usual, _, units) in products.items()
        for day in days
    )
    write("store_sales.csv", ["product", "day", "price", "units"], rows)


def own_prices(rng):
    """A catalogue in which no two products need share a price: past tests, the next ones, and two nights' exports."""
    products, days = list(priced_products(rng)), [datetime.date(2025, 3, day) for day in range(6, 12)]
    past, new = ([product for place, product in enumerate(products) if (place % 12 < 10) == old] for old in (1, 0))
    header = ["product", "category", "day", "price", "margin", "visitors", "orders"]
    write("sales_year.csv", header, ordinary_sales(new, days[4], np.random.default_rng(1)))
    write("catalogue_past.csv", header, priced_sales(past, days[:4], None, rng))
    write(
        "catalogue.csv",
        ["product", "category", "visitors", "usual", "price", "margin"],
        ((*product, price, margin) for *product, offers in new for price, margin, _ in offers),
    )
    write(
        "catalogue_ranges.csv",
        ["product", "category", "visitors", "usual", "low", "high", "cost"],
        [("toys-13", "toys", 800, 19.99, 14, 24, 8.5), ("garden-13", "garden", 500, 44.99, 38, 55, 21)],
    )
    monday = list(priced_sales(new, days[4:5], planned_before("catalogue_monday.csv"), rng))
    write("catalogue_monday.csv", header, monday)
    tuesday = list(priced_sales(new, days[5:], planned_before("catalogue_tuesday.csv"), rng))
    sold = [row for row in monday if row[-1] > 5]
    sold[0][-1] -= 1  # a refund
    sold[-1][-1] += 2  # late orders
    write("catalogue_tuesday.csv", header, monday + tuesday)


write("price_tests.csv", ["product", "price", "visitors", "purchases"], price_tests(np.random.default_rng(0)))
write("link_trace.csv", ["episode", "arm", "x1", "mean", "payoff"], link_trace())
shop(np.random.default_rng(0))
store(np.random.default_rng(0))
own_prices(np.random.default_rng(0))
