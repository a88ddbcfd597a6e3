"""The programme's report, as a browser shows it."""

import json
import re
from pathlib import Path

import pytest
from browsing import check_page, rows_under

import slopewise as sw


@pytest.fixture
def report(run, page):
    def opened(*options):
        told = json.loads(run("study", "report", "s.db", "--json", *options))
        page.goto(Path("report.html").resolve().as_uri())
        return told

    return opened


def test_it_gives_the_gain_and_each_row_leads_to_its_results(report, page):
    arms, days = sw.Arms(names=["<u>", "<i>"]), ["2025-03-16", "2025-03-13"]
    study = sw.Study("<em>", arms, storage="s.db", seed=0)
    study.describe({name: {"payoff": [2, 2], "control": "<u>"} for name in ("<b>", "unseen", "done")})
    for day in days:
        study.plan({"<b>": 10_000}, batch=day, min_share=0.5)
    study["unseen"].allocate(10, caps={"<u>": 0}, batch=days[0])
    study["unseen"].record("<i>", 1, trials=10)
    study["done"].close("<i>")
    for day, orders in zip(days, (700, 900), strict=True):
        study.import_history(sw.History(arms, [[5000] * 2], [[500, orders]], episodes=["<b>"], periods=[day]))
    told = report("--currency", "<q>$")
    assert (told["gain"]["value"], told["stop"]) == (1200, {"<b>": "<i>"})
    assert list(study.gain().periods) == sorted(days)
    assert "<q>$1,200 more than their controls alone would have, a difference of 30.0%" in page.inner_text(".lead")
    assert page.locator("u, i, b, em, q").count() == 0
    assert rows_under(page, "Needs a decision today") == [["<b>", "Has a winner", "<i> wins: the test is settled."]]
    won, unseen, done = rows_under(page, "Every test")
    assert (won[-1][:11], unseen[-1], done[:3]) == ("<q>$1,200 ±", "–", ["done", "Closed", "<i>"])
    check_page(page)
    page.click("#tests a")
    assert page.locator("h1").filter(visible=True).all_inner_texts() == ["<b> open"]
    assert [row[0] for row in rows_under(page, "What each option is worth")] == ["<u> control", "<i> best"]
    check_page(page)


def test_rates_are_no_money_and_one_is_singular(report, page):
    mug = sw.Study("s", sw.Arms([0, 10]), storage="s.db").episode("mug", control=0)
    report("--currency", "EUR")
    assert "1 test, with 1 running" in page.inner_text("main")
    assert "No gain can be measured yet" in page.inner_text(".lead")
    for arm, trials in mug.allocate(200).items():
        mug.record(arm, 10 + arm, trials=trials)
    report("--currency", "EUR")
    assert "EUR" not in page.content()


def test_search_sort_and_print_reach_every_row(report, page):
    names = ["Crème brûlée", "toys-2001", *(f"toys-{k}" for k in range(120))]
    sw.Study("s", sw.Arms([0, 10]), storage="s.db", seed=0).plan(dict.fromkeys(names, 10))
    report()
    rows = page.locator("#tests tbody th").filter(visible=True)
    for typed, found in (("toys-2001 ", ["toys-2001"]), ("zzz", []), ("CREME", ["Crème brûlée"])):
        page.fill("#find", typed)
        assert (rows.all_inner_texts(), page.inner_text("#found")) == (found, "1 match." if found else "No match.")
    page.goto("data:text/html,elsewhere")
    page.go_back()
    page.wait_for_function("found.textContent")
    assert rows.all_inner_texts() == ["Crème brûlée"]
    page.fill("#find", "")
    for expected in (["Crème brûlée", "toys-0", "toys-1"], ["toys-2001", "toys-119", "toys-118"]):
        page.get_by_role("button", name="Test").press("Enter")
        assert rows.all_inner_texts()[:3] == expected
    page.emulate_media(media="print")
    assert rows.count() == 122
    assert len(re.findall(rb"/Type /Page\b", page.pdf())) >= 3
