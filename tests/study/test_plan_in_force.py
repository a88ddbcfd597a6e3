"""Which plan visitors are drawn by, and that a plan of many is each episode's own."""

import csv
import datetime
import time

import pytest
from helpers import PRICES

import slopewise as sw
from slopewise.study import Schedule, Visit

DAY = 86_400


@pytest.fixture
def study(tmp_path):
    return sw.Study("s", PRICES, storage=tmp_path / "s.db", seed=0)


def test_visitors_count_in_the_period_of_the_plan_that_drew_them(study, monkeypatch, tmp_path):
    later = time.time() + 3 * DAY
    date = time.strftime("%Y-%m-%d", time.gmtime(later - DAY))
    mug = study.episode("mug")
    mug.allocate(100, batch=date, allowed=[5])
    mug.allocate(100, batch="now", allowed=[7])
    assert mug.assign("ann") == 7
    monkeypatch.setattr(time, "time", lambda: later)
    assert mug.assign("bob") == 5
    study.export(tmp_path / "audit.csv", audit=True)
    rows = csv.DictReader((tmp_path / "audit.csv").read_text("utf-8-sig").splitlines())
    assert {(row["period"], row["arm"]) for row in rows if row["kind"] == "assignment"} == {("now", "7"), (date, "5")}


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the time zone cannot be set here")
def test_east_of_utc_the_latest_plan_is_in_force(study, monkeypatch):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "EAST-24")
            time.tzset()
            later = time.time() + 1  # the present date is kept for a second
            patch.setattr(time, "time", lambda: later)
            study.plan({"mug": 100}, batch=datetime.date.today())
            for trials in (900, 500):
                study.plan({"mug": trials}, batch=f"fix {trials}")
                assert [period for _, period, _ in study.splits()] == [f"fix {trials}"]
    finally:
        time.tzset()


@pytest.mark.parametrize("transfer", ["auto", "denoised"])
def test_a_split_is_the_same_alone_and_in_any_order(transfer, tmp_path):
    study = sw.Study("s", PRICES, storage=tmp_path / "s.db", seed=0, transfer=transfer)
    study.import_history(sw.History(PRICES, [[1000] * 3], [[100, 75, 55]], episodes=["x"]))
    study.episode("y")
    splits = [study.plan(dict.fromkeys(names, 300), dry_run=True)["x"] for names in ("x", "xy", "yx")]
    assert splits == [splits[0]] * 3


def test_a_plan_of_many_remembers_which_arm_looked_best(study):
    mug = study.episode("mug")
    mug.record(9, 50, trials=100), mug.record(5, 10, trials=100)
    study.plan({"mug": 100, "jug": 100})
    mug.record(5, 1000, trials=1000), mug.record(9, 100, trials=1000)
    assert mug.explain().arms[2].reason == "the best when this was decided"


def test_a_bad_safeguard_is_no_episodes_fault(study):
    with pytest.raises(sw.InputError, match=r"^min_share"):
        study.plan({"mug": 10, "jug": 10}, min_share=2)


def day_of(trials):
    today = time.strftime("%Y-%m-%d", time.gmtime())
    return sw.History(PRICES, [trials], [[0] * 3], episodes=["mug"], periods=[today]), today


def test_the_servers_first_visitors_are_not_counted_twice(study):
    mug, visitors = study.episode("mug"), study.service.visitors()
    visitors.assign([Visit("mug", f"early {number}") for number in range(30)])
    study.service.plan(Schedule())
    visitors.assign([Visit("mug", f"late {number}") for number in range(30)])
    study.import_history(day_of(mug.counts.trials[0] + 1)[0], replace=True)
    assert mug.counts.trials.sum() == 63


def test_a_day_that_lies_partly_in_an_unnamed_plan_is_refused(study):
    mug = study.episode("mug")
    for visitor in range(120):
        if visitor == 30:
            study.plan({"mug": 300}, batch=day_of([0] * 3)[1], min_share=1 / 3)
        mug.assign(visitor)
    with pytest.raises(sw.InputError, match="count as trials already"):
        study.import_history(day_of(mug.counts.trials[0])[0], replace=True)
