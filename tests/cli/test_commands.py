import json
import sys
import time
from pathlib import Path

import pytest

from slopewise.cli.demo import LATER
from slopewise.compiled import ahead


def is_image(path):
    return Path(path).read_bytes().startswith(b"\x89PNG")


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


def test_demo(run):
    result = json.loads(run("demo", "--json"))
    assert all(saved["low"] > 0 for saved in result["saved"].values())
    assert is_image(result["plot"])


def test_the_demos_helper_runs_only_while_the_cache_is_empty(tmp_path, monkeypatch):
    exec(LATER, {})
    monkeypatch.setattr(ahead, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(ahead, "thread_count", lambda: 2)
    with ahead.compiling_ahead(f"open({str(tmp_path / 'a.nbi')!r}, 'w'); import time; time.sleep(600)"):
        for _ in range(600):
            time.sleep(0.1 * (not any(tmp_path.iterdir())))
    assert any(tmp_path.iterdir())
    monkeypatch.setattr(ahead.subprocess, "Popen", None)
    with ahead.compiling_ahead(""):
        pass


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
