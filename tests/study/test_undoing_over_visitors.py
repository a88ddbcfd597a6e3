"""Undoing an import that replaced what the server had counted."""

import polars as pl
import pytest
from helpers import day

import slopewise as sw

NAMES = ["episode", "period", "arm", "trials", "reward"]


@pytest.mark.parametrize("later_orders", [0, 1, 3])
def test_the_servers_orders_all_count_after_the_undo(storage, later_orders):
    study = sw.Study("shop", sw.Arms([5, 7]), storage=storage, seed=0)
    mug = study.episode("mug")
    mug.allocate(10, allowed=[5], batch=day(0))
    for visitor in range(10):
        mug.assign(visitor)
    mug.credit(0, 1)
    frame = pl.DataFrame([("mug", day(0), 5, 10, 3)], NAMES, orient="row")  # two orders ahead of the server
    account = study.import_history(sw.read_history(frame, **{name: name for name in NAMES}), replace=True)
    for visitor in range(1, 1 + later_orders):
        mug.credit(visitor, 1)

    study.undo(account.id)

    assert study.results().select("trials", "total").sum().row(0) == (10, 1 + later_orders)
