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
    rng = np.random.default_rng(seed)
    space = relative_space(trend="decreasing")
    study = Study("Synthetic shop", space, storage=folder / "shop.db", seed=seed, arm_name="price", user="demo")
    options = dict[Any, Any]()
    rates = {}
    visitors = {}
    past = set()
    for category, (elasticity, names) in SHELVES.items():
        products = names.split(", ")
        for name in products:
            usual = int(rng.integers(15, 60))
            base = rng.uniform(0.03, 0.08)
            own = elasticity * rng.lognormal(0, 0.25)
            prices = np.round(np.array(LADDER) * usual) - 0.01
            arms = space.arms(prices.round(2).tolist(), payoff=(prices - 0.5 * usual).round(2))
            options[name] = {"arms": arms, "control": arms.names[2], "features": {"category": category}}
            options[name]["limits"] = {"returns": Limit(high=0.03)} if category == "kitchen" else None
            rates[name] = dict(zip(arms.names, base * (prices / usual) ** -own, strict=True))
            visitors[name] = int(rng.lognormal(6.1, 0.8))
        past |= set(products[-PAST:])
    study.describe(options)
    today = datetime.datetime.now(datetime.UTC).date()
    running = [name for name in options if name not in past]

    def play(names: list[str], day: datetime.date, **guards: float) -> Path:
        rows = []
        busy = 1.25 if day.weekday() > 4 else 1.0
        for name, split in study.plan({n: visitors[n] for n in names}, batch=str(day), **guards).items():  # type: ignore[arg-type]
            for price, trials in split.items():
                is_lost = name == UNLOGGED and price == options[name]["control"] and (today - day).days == 3
                seen = trials // 4 if is_lost else trials
                orders = rng.binomial(seen, min(busy * rates[name][price], 1))
                rows.append([name, str(day), price, seen, orders, rng.binomial(orders, 0.1)])
        write_table(folder / "results.csv", ["product", "day", "price", "visitors", "orders", "returns"], rows)
        return folder / "results.csv"

    def store(path: Path) -> None:
        from slopewise.reading.logs import read_history

        columns = {"episode": "product", "arm": "price", "period": "day", "trials": "visitors", "reward": "orders"}
        study.import_history(read_history(path, metrics="returns", space=space, **columns))  # type: ignore[arg-type]

    for ago in range(DAYS + 7, DAYS, -1):
        store(play(sorted(past), today - datetime.timedelta(ago), min_share=0.2))
    for name in sorted(past):
        study[name].close()
    for ago in range(DAYS, 1, -1):
        store(play(running, today - datetime.timedelta(ago), min_share=0.03, holdout=0.15))
    study[CLOSED].close()
    study.describe({PAUSED: {"paused": True}})
    play([name for name in running if name not in (CLOSED, PAUSED)], today - datetime.timedelta(1))
    new = [["Bird bath", "garden", 400, 39.99, price, round(price - 20, 2)] for price in (34.99, 39.99, 44.99)]
    write_table(folder / "products.csv", ["product", "category", "visitors", "usual", "price", "margin"], new)
    return folder / "shop.db"
