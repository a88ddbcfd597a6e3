"""A study whose episodes have arms of their own."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import FIXTURES, sampled

import slopewise as sw
from slopewise.study import learning

SHARE = sw.Space({"share": sw.Axis(0.5, 1)})
PAST = "product,price,margin,visitors,orders\n"
PAST += "gum,0.44,-0.1,5000,600\ngum,0.79,0.3,5000,500\nham,10,3,5000,300\nham,20,9,5000,100\n"
COLUMNS = ["--episode", "product", "--arm", "price", "--payoff", "margin"]


def splits():
    found = {}
    for row in csv.DictReader(Path("splits.csv").read_text("utf-8-sig").splitlines()):
        found.setdefault(row["product"], {})[float(row["price"])] = int(row["trials"])
    return found


@pytest.fixture
def shop(run):
    Path("past.csv").write_text(PAST)
    run("study", "new", "s.db", "--from", "past.csv", *COLUMNS, "--trials", "visitors", "--reward", "orders")
    return sw.Study("study", storage="s.db")


def plan_new_prices(run):
    """Ham drops one price and gains another, and tea is a new product."""
    Path("now.csv").write_text("product,price,margin\nham,20,9\nham,15,6\ntea,2,1\ntea,3,2\n")
    run("study", "plan", "s.db", "now.csv", "--all", *COLUMNS, "-n", 100)


def test_each_product_keeps_to_its_own_prices(run, shop):
    plan = json.loads(run("study", "plan", "s.db", "gum", "-n", 1000, "--json"))
    assert plan["split"] == {"0.44": 0, "0.79": 1000}


def test_a_products_prices_are_placed_as_shares_of_its_highest(shop):
    assert shop["ham"].arms.points.ravel().tolist() == [0.5, 1]


def test_a_new_product_needs_prices_of_its_own(run, shop):
    assert "give it --arms" in run("study", "plan", "s.db", "new", "-n", 10, status=2)


def test_a_file_of_prices_sets_what_each_product_offers(run, shop):
    run("study", "plan", "s.db", "gum", "-n", 1000)
    plan_new_prices(run)
    assert {name: set(split) for name, split in splits().items()} == {"ham": {15, 20}, "tea": {2, 3}}
    assert shop["ham"].counts.trials.tolist() == [[5000, 5000, 0]]
    assert shop["tea"].assign("ann") in (2, 3)
    run("study", "report", "s.db", "tea")


def test_each_products_prices_go_through_the_export(run, shop):
    run("study", "plan", "s.db", "gum", "-n", 1000)
    plan_new_prices(run)
    shop["tea"].assign("ann")
    run("study", "export", "s.db")
    run("study", "new", "copy.db", "--from", "export.csv")
    copy = sw.Study("study", storage="copy.db")
    assert [copy[name].arms for name in copy] == [shop[name].arms for name in shop]
    assert [copy[name].allowed for name in copy] == [shop[name].allowed for name in shop]
    assert "0 new" in run("study", "import", "s.db", "export.csv")


def test_a_list_that_was_pooled_from_products_is_not_offered_to_them_all(tmp_path):
    (tmp_path / "past.csv").write_text(PAST)
    past = sw.read_history(tmp_path / "past.csv", episode="product", arm="price", trials="visitors", reward="orders")
    (study := sw.Study("s", past.arms, storage=tmp_path / "s.db")).import_history(past)
    assert set(study["gum"].allocate(100)) == {0.44, 0.79}


def test_a_range_of_prices_gets_a_ladder(run):
    run("study", "new", "s.db", "--own-arms", "--trend", "decreasing")
    Path("now.csv").write_text("product,least,most,cost,now\nmug,4.5,9.5,3,7.50\njug,1.99,2.5,1,1.99\n")
    ladder = "--episode", "product", "--low", "least", "--high", "most", "--cost", "cost", "--control-column", "now"
    run("study", "plan", "s.db", "now.csv", "--all", *ladder, "--rungs", 3, "--step", 1, "--ending", 0.99, "-n", 100)
    assert {name: list(split) for name, split in splits().items()} == {"mug": [4.99, 6.99, 7.5, 8.99], "jug": [1.99]}
    assert sw.Study("study", storage="s.db")["mug"].arms.payoff.tolist() == [1.99, 3.99, 4.5, 5.99]
    assert "row 3" in run("study", "plan", "s.db", "now.csv", "--all", *ladder, "--step", 3, "-n", 100, status=3)


def test_arms_that_a_column_places_need_it(run):
    Path("past.csv").write_text("p,price,share,n,k\ngum,1,0.5,50,6\ngum,2,1,50,5\nham,10,0.8,50,3\nham,12,1,50,1\n")
    Path("new.csv").write_text("p,price,share,n,k\ntea,3,0.9,50,6\n")
    columns = "--episode", "p", "--arm", "price", "--trials", "n", "--reward", "k"
    run("study", "new", "s.db", "--from", "past.csv", *columns, "--coords", "share")
    assert "0 new" in run("study", "import", "s.db", "past.csv", *columns)
    assert "need --coords" in run("study", "import", "s.db", "new.csv", *columns, status=2)
    run("study", "import", "s.db", "new.csv", *columns, "--coords", "share")
    assert sw.Study("study", storage="s.db")["tea"].arms.coords.tolist() == [[0.9]]


def test_an_episode_can_have_the_whole_space(storage):
    study = sw.Study("s", SHARE, storage=storage, seed=0)
    mug = study.episode("mug")
    mug.record(0.777, 90, trials=100)
    mug.record(mug.choose(), 0)
    assert 0.777 in study.plan({"mug": 500})["mug"]
    with pytest.raises(sw.InputError, match="not on the axis"):
        mug.record(0.1, 1)
    with pytest.raises(sw.InputError, match="no list of arms"):
        study.add_arm(0.6)
    with pytest.raises(sw.InputError, match="not the space"):
        sw.Study("s", sw.Space(), storage=storage)


@pytest.mark.parametrize("count", [6, 30])
def test_an_episode_gets_one_answer_however_it_is_asked(storage, count, monkeypatch):
    arms = sw.Arms([0, 5, 10])
    study = sw.Study("s", arms, storage=storage, seed=0)
    study.import_history(sampled(arms, np.tile([0.05, 0.06, 0.07], (count, 1)), 1500), batch="monday")
    study[0].record(study[0].choose(), 1)
    study[1].record(5, 0, trials=3)
    together, other = study.explain(), sw.Study("s", storage=storage)
    assert [together[name].table() for name in study] == [other[name].explain().table() for name in study]
    monkeypatch.setattr(learning, "apply", None)  # what one process has learned for a choice, the next does not
    sw.Study("s", storage=storage)[0].choose()


@pytest.mark.parametrize("fixture", ["study-0001.db", "study-0002.db"])
def test_reading_an_older_study_leaves_it_as_it_is(run, fixture):
    before = Path(shutil.copy(FIXTURES / fixture, "s.db")).read_bytes()
    name = json.loads(run("study", "show", "s.db", "--json"))["episodes"][0]["episode"]
    shown = run("study", "show", "s.db", name)
    run("study", "export", "s.db")
    assert "0 new" in run("study", "import", "s.db", "export.csv", "--dry-run")
    assert Path("s.db").read_bytes() == before
    run("study", "episode", "s.db", name)
    assert (Path("s.db").read_bytes() != before, run("study", "show", "s.db", name)) == (True, shown)
