import json
from pathlib import Path

import slopewise as sw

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
