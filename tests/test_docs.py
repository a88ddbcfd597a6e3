"""The manual's snippets run, page by page, and print what the page shows.

A `python` block that prints is followed by an `output` block. In a `console` block, a command is followed by what it
prints, unless the page leaves that out. `...` stands for any text. Blocks of other kinds are only for reading.
"""

import csv
import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import slopewise as sw

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = re.compile(r"^```(python|console)\n(.*?)^```\n(?:\n```output\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


@pytest.fixture
def differences(run, examples, monkeypatch, capsys):
    """Runs a page's snippets, and lists each that prints something else, with what is shown and what it printed."""
    shutil.copytree(examples, "examples")
    monkeypatch.setattr(sys, "path", list(sys.path))

    def outputs(text):
        names = {"__name__": "docs"}
        for kind, code, shown in BLOCKS.findall(text):
            if kind == "python":
                capsys.readouterr()
                exec(compile(code, "snippet", "exec"), names)
                yield code, shown, capsys.readouterr().out
                continue
            for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", code.replace("\\\n", " "), re.MULTILINE):
                program, *arguments = shlex.split(line, comments=True)
                assert program == "slopewise"
                printed = run(*arguments)
                assert printed
                yield line, shown or printed, printed

    options, check = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE, doctest.OutputChecker().check_output
    return lambda text: [found for found in outputs(text) if not check(*found[1:], options)]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCKS.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_snippets_print_what_the_page_shows(page, differences):
    text = page.read_text("utf-8")
    assert differences(text) == []
    if page.name == "pricing.md":
        check_the_pricing_pages_files(text)


def test_other_output_is_noticed(differences):
    assert differences("```python\nprint(1, 2)\n```\n\n```output\n1 ...\n```\n") == []
    assert differences("```python\nprint(1)\n```\n\n```output\n2\n```\n") == [("print(1)\n", "2\n", "1\n")]
    assert differences("```python\nprint(1)\n```\n") == [("print(1)\n", "", "1\n")]
    assert len(differences("```console\n$ slopewise study new a.db --arms 1,2\nThe study has 3 arms.\n```\n")) == 1


def check_the_pricing_pages_files(text):
    """Its results follow its plans, and its sheets are as it shows them."""
    gains = [sw.Study("study", storage=name).gain() for name in ("shop.db", "sale.db")]
    assert [(gain.trials > 0, gain.doubted) for gain in gains] == [(True, 0)] * 2
    sw.Study("study", storage="shop.db").export("audit.csv", audit=True)
    sheets = "".join(path.read_text("utf-8-sig") for path in Path("examples").glob("*.csv"))
    *given, splits = (block.splitlines() for block in re.findall(r"^```csv\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    assert [line for block in given for line in block if line not in sheets] == []
    columns = ("episode", "period", "arm", "trials")
    planned = csv.DictReader(Path("audit.csv").read_text("utf-8-sig").splitlines())
    assert {line.rpartition(",")[0] for line in splits[1:]} <= {",".join(map(row.get, columns)) for row in planned}


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def leads_somewhere(path, anchor):
    headings = re.findall(r"^#+ (.*)", prose_of(path), re.MULTILINE) if anchor and path.exists() else ()
    return path.exists() and anchor in {"", *(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings)}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "examples/ns3/README.md"], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))
    assert [(to, at) for to, at in links if not leads_somewhere(page.parent / to if to else page, at)] == []


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    assert [name for name in sw.__all__ if f"`{name}" not in reference or not getattr(sw, name)] == []


def test_the_pricing_page_compiles_nothing(tmp_path):
    page = f"{__file__}::test_snippets_print_what_the_page_shows[pricing.md]"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--basetemp", tmp_path / "page", page]
    subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}, check=True)
    assert list((tmp_path / "kernels").rglob("*.nbi")) == []
