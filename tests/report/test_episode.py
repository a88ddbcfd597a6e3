import re
from pathlib import Path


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
