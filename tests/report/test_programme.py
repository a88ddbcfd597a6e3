import json
import re
from pathlib import Path

import slopewise as sw


def test_both_pages_give_the_figures_and_escape_every_name(run):
    arms, days = sw.Arms(names=["<u>", "<i>"]), ["<s>", "$\\bad{$"]
    study = sw.Study("<em>", arms, storage="s.db", seed=0)
    study.describe({"<b>": {"payoff": [2, 2], "control": "<u>"}, "thin": {}})
    for day in days:
        study.plan({"<b>": 10_000}, batch=day)
    study.import_history(sw.History(arms, [[5000] * 2] * 2, [[500, 800]] * 2, episodes=["<b>"] * 2, periods=days))
    told = json.loads(run("study", "report", "s.db", "--currency", "<q>$", "--json"))
    assert (told["gain"]["value"], told["stop"]) == (1200, {"<b>": "<i>"})
    run("study", "report", "s.db", "<b>", "--currency", "<q>$", "--out", "one.html")
    programme, episode = (Path(name).read_text("utf-8") for name in ("report.html", "one.html"))
    assert "&lt;q&gt;$1,200 more" in programme
    assert "a difference of 30.0%" in programme
    assert "<th>&lt;b&gt;</th><td>&lt;i&gt;</td><td>it wins</td>" in programme
    assert "Period by period" in episode
    assert "&lt;i&gt; wins: the test is settled." in episode
    for page in (programme, episode):
        assert not re.search(r'<(u|i|s|em|b|q)>|(src|href|srcset)="(?!data:)', page)


def test_an_empty_programme_claims_no_gain(run):
    run("study", "new", "s.db", "--arms", "1,2")
    run("study", "report", "s.db")
    assert "No gain can be measured yet" in Path("report.html").read_text("utf-8")
