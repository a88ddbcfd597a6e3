"""The nightly job's commands. CI also runs this file at the lowest versions of the dependencies."""

import json
import re
from pathlib import Path

import polars as pl
import pytest

import slopewise as sw

COLUMNS = ["--episode", "product", "--arm", "price", "--period", "day", "--trials", "visitors", "--reward", "orders"]


def export(*rows):
    Path("night.csv").write_text("\n".join(["product,day,price,visitors,orders", *rows]))
    return "study", "import", "s.db", "night.csv", *COLUMNS


def trials():
    return sw.Study("s", storage="s.db").history.trials.sum()


@pytest.fixture
def shop(run):
    run("study", "new", "s.db", "--arms", "5,7", "--name", "s")
    run(*export("mug,2025-06-02,5,1000,50", "mug,2025-06-02,7,1000,40"))


def test_a_missing_name_is_no_episode(run, shop):
    assert "Missing argument" in run("study", "episode", "s.db", status=2)
    assert list(sw.Study("s", storage="s.db").history.episodes) == ["mug"]


def test_a_cut_day_is_refused_until_confirmed_and_can_be_taken_back(run, shop):
    cut = *export("mug,2025-06-02,5,300,15", "mug,2025-06-02,7,300,12"), "--replace"
    refusal = run(*cut, status=2)
    assert "2025-06-02" in refusal
    assert trials() == 2000
    run(*cut, "--confirm", re.search(r"--confirm\W+(\w+)", refusal)[1])
    assert trials() == 600
    run("study", "undo", "s.db", 2)
    assert trials() == 2000


def test_renaming_and_deleting(run, shop):
    run("study", "rename", "s.db", "mug", "cup")
    assert "--yes" in run("study", "delete", "s.db", "cup", status=2)
    assert trials() == 2000
    run("study", "delete", "s.db", "cup", "--yes")
    assert "cup" not in sw.Study("s", storage="s.db")


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("r.csv", pl.read_csv),
        ("r.tsv", lambda path: pl.read_csv(path, separator="\t")),
        ("r.parquet", pl.read_parquet),
        ("r.jsonl", pl.read_ndjson),
        ("r.json", lambda path: pl.DataFrame(json.loads(Path(path).read_text()))),
    ],
)
def test_an_outputs_extension_decides_its_format(run, shop, name, read):
    run("study", "export", "s.db", "--results", "--out", name)
    assert read(name).select("episode", "arm", "trials").rows() == [("mug", 5, 1000), ("mug", 7, 1000)]


def test_one_bad_ladder_stops_no_other_plan(run):
    run("study", "new", "s.db", "--name", "s", "--own-arms")
    Path("sheet.csv").write_text("product,low,high,cost\nmug,10,14,4\ncup,9,3,4\n")
    ladder = [
        "--episode",
        "product",
        "--low",
        "low",
        "--high",
        "high",
        "--cost",
        "cost",
        "-n",
        "100",
        "--out",
        "splits.csv",
    ]
    assert "cup" in run("study", "plan", "s.db", "sheet.csv", "--all", *ladder, status=3)
    assert set(pl.read_csv("splits.csv")["product"]) == {"mug"}
