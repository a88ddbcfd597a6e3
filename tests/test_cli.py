import json
import re
import sys
from pathlib import Path

import pytest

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


def is_image(path):
    return Path(path).read_bytes().startswith(b"\x89PNG")


def test_demo(run):
    result = json.loads(run("demo", "--json"))
    assert all(saved["low"] > 0 for saved in result["saved"].values())
    assert is_image(result["plot"])


def test_learn(run, examples):
    result = json.loads(
        run("learn", examples / "price_tests.csv", *COLUMNS, "--method", "pairwise", "--plot", "map.png", "--json")
    )
    assert [result[key] for key in ("episodes", "arms", "trials", "lipschitz")] == [16, 8, 102_072, None]
    assert is_image("map.png")
    assert "falls short of Theorem 3" in run("learn", examples / "price_tests.csv", *COLUMNS, "--method", "quantile")


def test_replay(run, examples):
    result = json.loads(
        run(
            "replay", examples / "link_trace.csv", "--horizon", 300, "--policy", "del", "--policy", "thompson", "--json"
        )
    )
    assert list(result["policies"]) == ["del", "thompson"]
    result = json.loads(
        run("replay", examples / "link_trace.csv", "--drift", "--horizon", 400, "--trend", "decreasing", "--json")
    )
    assert result["changes"]
    assert result["lost"]["slopewise"]["value"] < result["lost"]["Minstrel-style"]["value"]


def test_bound(run):
    result = json.loads(
        run("bound", "--means", "0.5,0.4", "--alpha", 0.5, "--epsilon", 0.1, "--plot", "c.png", "--json")
    )
    assert result["constant"] == pytest.approx(4.966, abs=1e-3)
    assert (result["beta"], result["required_pulls"]) == (0.25, 2155)
    assert is_image("c.png")


def test_reproduce_reports_claims_that_fail(run):
    claims = json.loads(run("reproduce", "all", "--quick", "--out", "paper", "--json"))["claims"]
    assert {claim["held"] for claim in claims} == {True, False}
    for figure, panels in {"fig1": "ab", "fig3": "abc", "fig4": "abc", "fig5": "abcdef", "fig6": "abcd"}.items():
        assert is_image(f"paper/{figure}.png")
        assert all(len(Path(f"paper/{figure}-{panel}.csv").read_text("utf-8").splitlines()) > 5 for panel in panels)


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


def test_the_report_is_self_contained_and_escaped(run):
    names = ["<script>alert(1)</script>", "$\\bad{$", "[bold]"]
    run("study", "new", "s.db", *(part for name in names for part in ("--arms", name)), "--name", "<i>")
    for episode in ("a", "b", "<b>"):
        for wins, name in enumerate(names):
            run("study", "record", "s.db", episode, "--arm", name, "--reward", 5 * wins, "--trials", 40)
    assert "[bold]" in run("study", "show", "s.db", "a")
    before = Path("s.db").read_bytes()
    run("study", "report", "s.db", "<b>")
    page = Path("report.html").read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert "In replays of 2 past tests" in page
    assert not re.search(r'<script|<b>|<i>|(src|href|srcset)="(?!data:)', page)
    assert Path("s.db").read_bytes() == before


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("learn missing.csv --episode a --arm b --reward c", "cannot read missing.csv"),
        ("learn {log}", "--episode"),
        ("learn {log} --episode product --arm price --reward purchases", "name the --trials column"),
        ("learn {log} --method none --beta 0.1", "unknown NoTransfer option"),
        ("replay {log}", "unknown column 'episode'"),
        ("replay {table} --policy ucb", "unknown policy"),
        ("replay {table} --policy thompson --transfer quantile", "cannot use"),
        ("replay {table} --horizon 0", "horizon"),
        ("demo --plot nowhere/x.png", "no folder"),
        ("bound --means 0.1,0.9 --lipschitz 0.1", "Lipschitz condition"),
        ("bound --means 0.1,0.9 --epsilon 0.1 --alpha 0.2 --beta 0.3", "β < α"),
        ("bound --means 0.1,x", "--means takes numbers"),
        ("reproduce fig2 --out x", "unknown figure"),
        ("study show none.db", "no study"),
        ("study show {log}", "not a slopewise study"),
    ],
)
def test_a_mistake_is_one_message(run, examples, command, cause):
    parts = [
        part.format(log=examples / "price_tests.csv", table=examples / "link_trace.csv") for part in command.split()
    ]
    assert cause in run(*parts, status=2).splitlines()[-1]
    assert not list(Path().iterdir())


def test_own_policies_by_import_path(run, examples, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("first_arm.py").write_text(
        "import slopewise as sw\nclass First(sw.Policy):\n    def choose(self, view): return int(view.allowed.argmax())"
    )
    own = "--policy", "first_arm:First"
    played = run("replay", examples / "link_trace.csv", *own, "--horizon", 10, "--episodes", 2, "--json")
    assert list(json.loads(played)["policies"]) == ["first_arm:First"]
    run("study", "new", "s.db", "--arms", "1,2", *own)
    assert "pass it again as --policy" in run("study", "plan", "s.db", "mug", "-n", 10, status=2)
    assert json.loads(run("study", "show", "s.db", "--json"))["episodes"] == []
    assert json.loads(run("study", "plan", "s.db", "mug", "-n", 10, *own, "--json"))["split"] == {"1": 10, "2": 0}
    Path("faulty.py").write_text("undefined")
    assert "NameError" in run("replay", examples / "link_trace.csv", "--policy", "faulty:Policy", status=2)


def test_a_refused_log_creates_no_study(run):
    Path("log.csv").write_text("episode,arm,reward\na / b,1,1\na  / b,2,0\n")
    assert "cannot tell them apart" in run("study", "new", "s.db", "--from", "log.csv", status=2)
    assert not Path("s.db").exists()
