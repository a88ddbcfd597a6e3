import json
from pathlib import Path

import pytest

import slopewise as sw
from slopewise.cli import main

COLUMNS = [
    "--episode",
    "product",
    "--arm",
    "price",
    "--trials",
    "visitors",
    "--reward",
    "purchases",
    "--payoff",
    "price",
]


def test_a_study_goes_through_its_export(run, examples):
    run("study", "new", "a.db", "--from", examples / "price_tests.csv", *COLUMNS)
    assert (
        sum(json.loads(run("study", "plan", "a.db", "new", "-n", 500, "--cap", "8.99=50", "--json"))["split"].values())
        == 500
    )
    assert (
        json.loads(run("study", "record", "a.db", "new", "--arm", "8.990", "--reward", 4, "--trials", 50, "--json"))[
            "gained"
        ]
        == 50
    )
    run("study", "export", "a.db")
    assert json.loads(run("study", "import", "a.db", "export.csv", "--json"))["gained"] == 0
    run("study", "new", "b.db", "--from", "export.csv")
    assert run("study", "show", "b.db", "--json") == run("study", "show", "a.db", "--json")


def test_a_refused_log_creates_no_study(run):
    Path("log.csv").write_text("episode,arm,reward\na / b,1,1\na  / b,2,0\n")
    assert "cannot tell them apart" in run("study", "new", "s.db", "--from", "log.csv", status=2)
    assert not Path("s.db").exists()


def test_names_reach_the_terminal_as_text(run):
    sw.Study("s", sw.Arms(names=["red\x1b[31m", "b"]), storage="s.db").episode("bell\a").record("red\x1b[31m", 1)
    for printed in (run("study", "show", "s.db"), run("study", "show", "s.db", "bell\a")):
        assert "red\\x1b[31m" in printed
        assert not set(printed) & set("\x1b\a")
    assert "'the `big_one`'" in run("study", "show", "s.db", "the `big_one`", status=2)


BY_DAY = ["--episode", "p", "--arm", "a", "--period", "d", "--trials", "n", "--reward", "k"]


def test_exports_that_overlap_are_not_added_up(run):
    Path("mon.csv").write_text("p,d,a,n,k\nx,2026-12-10,0,100,5\n")
    Path("tue.csv").write_text("p,d,a,n,k\nx,2026-12-10,0,100,8\nx,2026-12-11,0,100,5\n")
    run("study", "new", "s.db", "--arms", "0,10")
    assert "one at a time" in run("study", "import", "s.db", "mon.csv", "tue.csv", *BY_DAY, status=2)
    assert len(sw.Study("study", storage="s.db").history) == 0
    assert "gained 300" in run("study", "import", "s.db", "mon.csv", "tue.csv", *BY_DAY, "--batch", "regions")


def test_different_days_of_one_week_do_not_overlap(run):
    Path("mon.csv").write_text("p,d,a,n,k\nx,2026-12-07,0,100,5\n")
    Path("tue.csv").write_text("p,d,a,n,k\nx,2026-12-08,0,100,8\n")
    by_week = [{"d": "d:week"}.get(word, word) for word in BY_DAY]
    assert "Imported 200" in run("study", "new", "s.db", "--from", "mon.csv", "--from", "tue.csv", *by_week)
    assert "gained 100" in run("study", "import", "s.db", "tue.csv", *by_week, "--batch", "north")
    assert sw.Study("study", storage="s.db").history.periods.totals.tolist() == [[21]]


def test_names_that_will_not_match_are_warned_of(run, capsys):
    def warned(*arguments):
        with pytest.raises(SystemExit):
            main(["study", *arguments])
        return capsys.readouterr().err

    Path("log.csv").write_text("p,d,a,n,k\nKite,2026-12-10,0,100,5\n")
    run("study", "new", "s.db", "--arms", "0,10")
    assert "year-month-day" in warned("plan", "s.db", "kite", "-n", "9", "--batch", "16/12/2026")
    assert "Warning" not in warned("plan", "s.db", "kite", "-n", "9", "--batch", "2026-12-17")
    assert "apart from 'kite'" in warned("import", "s.db", "log.csv", *BY_DAY)


def test_closing_says_what_visitors_get(run):
    run("study", "new", "s.db", "--arms", "5,7", "--payoffs", "arms")
    run("study", "episode", "s.db", "cup", "--control", 5)
    sw.Study("study", storage="s.db").episode("mug").assign("ann")
    assert "Visitors now get 5." in run("study", "close", "s.db", "cup")
