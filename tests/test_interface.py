"""What the docs promise exists: the reference's signatures and members, and every page's flags."""

import ast
import inspect
import re
from functools import reduce
from pathlib import Path

import pytest
import typer

import slopewise as sw
from slopewise.cli import app

ROOT = Path(__file__).parent.parent
REFERENCE = (ROOT / "docs/reference.md").read_text("utf-8")
# The results' flags are those of benchmark scripts.
PAGES = [page for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")] if page.name != "results.md"]


def call_faults(function, shown):
    """How `shown`, such as "a, *, b=1", differs from the function's parameters. It may leave some out."""
    real, by_place = inspect.signature(function).parameters, True
    places = [name for name, p in real.items() if p.kind is p.POSITIONAL_OR_KEYWORD and name != "self"]
    for place, part in enumerate(filter(None, map(str.strip, shown.split(",")))):
        name, _, default = part.partition("=")
        is_setting = "settings" in real and name in sw.Settings.__annotations__
        if name in ("*", "...") or name.startswith("**") or is_setting:
            by_place = False
        elif name not in real:
            yield f"has no parameter {name}"
        elif by_place and places[place : place + 1] != [name]:
            yield f"does not take {name} in that place"
        elif default and real[name].default != (float("inf") if default == "math.inf" else ast.literal_eval(default)):
            yield f"has another default for {name}"


def signature_faults(text):
    blocks = "".join(re.findall(r"^```text\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    calls = re.findall(r"^([\w.]+)\(([^)]*)\)", blocks, re.MULTILINE)
    assert calls
    return [f"{name} {f}" for name, shown in calls for f in call_faults(reduce(getattr, name.split("."), sw), shown)]


def member_faults(text, owners):
    """Each table headed "member of X" is held against `owners[X]`."""
    tables, faults = re.findall(r"^\| member (?:of )?(.*?) ?\|.*\n((?:\|.*\n)+)", text, re.MULTILINE), []
    assert tables
    for owner, rows in tables:
        cells = " ".join(re.findall(r"^\| (.*?) \|", rows, re.MULTILINE))
        for name, shown in re.findall(r"`(?!len`|iter\()(?:[A-Z]\w+\.)?(\w+)(?:\(([^`]*)\))?`", cells):
            if not hasattr(owners[owner], name):
                faults.append(f"{owner} has no {name}")
            elif shown:
                faults += [f"{name} {fault}" for fault in call_faults(getattr(owners[owner], name), shown)]
    return faults


def commands(command):
    return [command, *(c for inner in getattr(command, "commands", {}).values() for c in commands(inner))]


def unknown_flags(text):
    """Those on the program's command lines, and in code spans that begin with a flag or with one of its commands."""
    every = commands(typer.main.get_command(app))
    known = {"--help"} | {flag for c in every for p in c.params for flag in (*p.opts, *p.secondary_opts)}
    ours = "|".join(["--", "slopewise ", *(f"{c.name} " for c in every[1:])])
    shown = re.findall(rf"(?:^(?:\$ )?slopewise |`(?={ours}))([^`\n]*)", text.replace("\\\n", " "), re.MULTILINE)
    return sorted(set(re.findall(r"--[a-z][\w-]*", " ".join(shown))) - known)


@pytest.fixture
def owners(tmp_path):
    arms = sw.Arms([1, 2])
    history, bandit = sw.History(arms, [[9, 9]] * 2, [[2, 5]] * 2), sw.Bandit(arms)
    study = sw.Study("s", arms, storage=tmp_path / "s.db")
    return {
        "arms": arms,
        "a history": history,
        "a Bandit": bandit,
        "an explanation": bandit.explain(),
        "a row": bandit.explain().arms[0],
        "a study": study,
        "an episode": study.episode("e"),
        "an account": study.import_history(history),
        "a gain": study.gain(),
        "a Fleet": sw.Fleet(arms, 1),
        "a transfer": sw.learn(history, "pairwise"),
        "a simulation": sw.simulate(arms, [0, 1], 1),
        "a replay": sw.replay(arms, [[0, 1]], 1),
        "a forecast": sw.forecast(arms, 1, means=[0, 1], horizon=1, runs=1),
        "a backtest": sw.backtest(history, methods=[], runs=1),
    }


def test_signatures_are_real():
    assert signature_faults(REFERENCE) == []


def test_members_are_real(owners):
    assert member_faults(REFERENCE, owners) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_flags_are_real(page):
    assert unknown_flags(page.read_text("utf-8")) == []


def test_the_checks_can_fail():
    assert signature_faults('```text\nAxis(high, *, size=1,\n     scale="log")\n```') == [
        "Axis does not take high in that place",
        "Axis has no parameter size",
        "Axis has another default for scale",
    ]
    table = "| member of arms | meaning |\n|---|---|\n| `points`, `gain()`, `position(arm)` | `other` |\n"
    assert member_faults(table, {"arms": sw.Arms([1])}) == ["arms has no gain", "position has no parameter arm"]
    text = "`--dry-run`, `study plan --every`, `uv --frozen`\n$ slopewise learn log.csv \\\n    --armz a\n"
    assert unknown_flags(text) == ["--armz", "--every"]
