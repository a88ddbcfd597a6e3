"""A synthetic shop with two weeks of price tests, for a newcomer to look around in."""

import datetime
from pathlib import Path
from typing import Any

import numpy as np

from slopewise.formats.sheets import write_table
from slopewise.model.metrics import Limit
from slopewise.model.placing import relative_space
from slopewise.study.study import Study

# By category: how fast sales fall with the price, and the products.
SHELVES = {
    "garden": (
        1.0,
        "Bird feeder, Hose reel, Lantern, Planter, Rake, Secateurs, Trowel, Watering can, Hammock, Sundial",
    ),
    "kitchen": (2.1, "Apron, Crème brûlée torch, Flask, Grater, Jug, Kettle, Mug, Tea pot, Whisk, Colander"),
    "toys": (3.8, "Abacus, Jigsaw, Kite, Marbles, Puppet, Rocking horse, Spinning top, Yo-yo, Skittles, Train set"),
}
LADDER = (0.8, 0.9, 1.0, 1.1, 1.2)  # the prices tested, as multiples of the usual one
DAYS = 14  # since the running tests began
PAST = 3  # this many products, the last of each shelf, were tested earlier
UNLOGGED = "Kettle"
PAUSED = "Puppet"
CLOSED = "Rake"


def make_shop(folder: Path, seed: int = 0) -> Path:
    """Create the shop in `folder`, and return the study's file. Sheets to upload are put beside it."""
    shop = _Shop(folder, seed)
    study = shop.study
    past = sorted(shop.past)
    running = [name for name in shop.options if name not in shop.past]

    for days_ago in range(DAYS + 7, DAYS, -1):
        shop.play_day(past, days_ago, min_share=0.2)
        shop.import_results()
    for name in past:
        study[name].close()

    for days_ago in range(DAYS, 1, -1):
        shop.play_day(running, days_ago, min_share=0.03, holdout=0.15)
        shop.import_results()
    study[CLOSED].close()
    study.describe({PAUSED: {"paused": True}})

    # Yesterday's results and a new product are left for the newcomer to upload.
    shop.play_day([name for name in running if name not in (CLOSED, PAUSED)], days_ago=1)
    new = [["Bird bath", "garden", 400, 39.99, price, round(price - 20, 2)] for price in (34.99, 39.99, 44.99)]
    write_table(folder / "products.csv", ["product", "category", "visitors", "usual", "price", "margin"], new)
    return folder / "shop.db"


class _Shop:
    """The shop's study, and the true demand that its tests are played against."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.space = relative_space(trend="decreasing")
        self.study = Study(
            "Synthetic shop", self.space, storage=folder / "shop.db", seed=seed, arm_name="price", user="demo"
        )
        self.results = folder / "results.csv"
        self.options: dict[Any, Any] = {}  # by product, as `Study.describe` takes them
        self.rates: dict[Any, dict[Any, float]] = {}  # the chance of an order, by product and price
        self.visitors: dict[str, int] = {}  # in a day, by product
        self.past: set[str] = set()  # the products that were tested earlier
        for category, (elasticity, names) in SHELVES.items():
            products = names.split(", ")
            for name in products:
                self._add_product(name, category, elasticity)
            self.past.update(products[-PAST:])
        self.study.describe(self.options)
        self.today = datetime.datetime.now(datetime.UTC).date()

    def _add_product(self, name: str, category: str, elasticity: float) -> None:
        """Draw a product's prices, demand and traffic."""
        usual_price = int(self.rng.integers(15, 60))
        usual_rate = self.rng.uniform(0.03, 0.08)
        own_elasticity = elasticity * self.rng.lognormal(0, 0.25)
        prices = np.round(np.array(LADDER) * usual_price) - 0.01
        arms = self.space.arms(prices.round(2).tolist(), payoff=(prices - 0.5 * usual_price).round(2))
        limits = None
        if category == "kitchen":
            limits = {"returns": Limit(high=0.03)}
        self.options[name] = {
            "arms": arms,
            "control": arms.names[2],
            "features": {"category": category},
            "limits": limits,
        }
        rates = usual_rate * (prices / usual_price) ** -own_elasticity
        self.rates[name] = dict(zip(arms.names, rates, strict=True))
        self.visitors[name] = int(self.rng.lognormal(6.1, 0.8))

    def play_day(self, names: list[str], days_ago: int, **safeguards: Any) -> None:
        """Plan one day for these products, draw its orders and returns, and write them to the results sheet."""
        day = self.today - datetime.timedelta(days_ago)
        weekend_lift = 1.25 if day.weekday() > 4 else 1.0
        plan = self.study.plan({name: self.visitors[name] for name in names}, batch=str(day), **safeguards)
        rows = []
        for name, split in plan.items():
            for price, trials in split.items():
                logged = trials
                if name == UNLOGGED and price == self.options[name]["control"] and days_ago == 3:
                    logged = trials // 4
                orders = self.rng.binomial(logged, min(weekend_lift * self.rates[name][price], 1))
                returns = self.rng.binomial(orders, 0.1)
                rows.append([name, str(day), price, logged, orders, returns])
        write_table(self.results, ["product", "day", "price", "visitors", "orders", "returns"], rows)

    def import_results(self) -> None:
        """Import the results sheet into the study."""
        from slopewise.reading.logs import read_history

        history = read_history(
            self.results,
            episode="product",
            arm="price",
            period="day",
            trials="visitors",
            reward="orders",
            metrics="returns",
            space=self.space,
        )
        self.study.import_history(history)
