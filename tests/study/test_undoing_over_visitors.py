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


def serve_ten(study):
    mug = study.episode("mug")
    mug.allocate(10, allowed=[5], batch=day(0))
    for visitor in range(10):
        mug.assign(visitor)
    return mug


def import_reward(study, reward, family="bernoulli"):
    frame = pl.DataFrame([("mug", day(0), 5, 10, reward)], NAMES, orient="row")
    history = sw.read_history(frame, **{name: name for name in NAMES}, family=family)
    code = study.import_history(history, replace=True, dry_run=True).code
    return study.import_history(history, replace=True, confirm=code).id


@pytest.mark.parametrize("in_second_file", [1, 2, 5])
@pytest.mark.parametrize("orders_before_undo", [0, 1, 2, 3, 4])
def test_orders_that_an_earlier_file_had_count_once(storage, orders_before_undo, in_second_file):
    study = sw.Study("shop", sw.Arms([5, 7]), storage=storage, seed=0)
    mug = serve_ten(study)
    mug.credit(0, 1)
    import_reward(study, 3)
    second = import_reward(study, in_second_file)
    for visitor in range(1, 1 + orders_before_undo):
        mug.credit(visitor, 1)

    study.undo(second)

    assert study.results()["total"].sum() == max(3, 1 + orders_before_undo)
    for visitor in range(1 + orders_before_undo, 6):
        mug.credit(visitor, 1)
    assert study.results()["total"].sum() == 6


def test_rewards_that_were_passed_over_leave_the_scatter_as_it_was(storage):
    study = sw.Study("shop", sw.Arms([5, 7], family="poisson"), storage=storage, seed=0)
    mug = serve_ten(study)
    mug.credit(0, 4)
    scatter = mug.counts.pasts[0].counts[2, 0]
    number = import_reward(study, 12, "poisson")
    mug.credit(1, 4)
    mug.credit(2, 4)

    study.undo(number)

    assert scatter > 0
    assert study["mug"].counts.pasts[0].counts[:, 0].tolist() == pytest.approx([10, 12, scatter])
