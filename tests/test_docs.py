"""The docs' `python` and `console` blocks run, page by page; `sh` and `text` blocks are for reading."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import slopewise as sw

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCKS.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_snippets_run(page, run, examples, monkeypatch):
    shutil.copytree(examples, "examples")
    monkeypatch.setattr(sys, "path", list(sys.path))
    names = {"__name__": "docs"}
    for kind, code in BLOCKS.findall(page.read_text("utf-8")):
        if kind == "python":
            exec(compile(code, page.name, "exec"), names)
        for line in re.findall(r"^\$ (.*)", code.replace("\\\n", " "), re.MULTILINE) if kind == "console" else ():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "slopewise"
            assert run(*arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCKS.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    assert [name for name in sw.__all__ if f"`{name}" not in reference or not getattr(sw, name)] == []


def test_the_example_results_follow_the_pricing_pages_plans(run, examples, monkeypatch):
    test_snippets_run(ROOT / "docs/pricing.md", run, examples, monkeypatch)
    gains = [sw.Study("study", storage=name).gain() for name in ("shop.db", "sale.db")]
    assert [(gain.trials > 0, gain.doubted) for gain in gains] == [(True, 0)] * 2
