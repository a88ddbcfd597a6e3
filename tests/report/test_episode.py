"""A test's page, as a browser shows it, and the same in `study show`."""

import datetime
import re
from pathlib import Path

import numpy as np
import pytest
from browsing import check_page, rows_under

import slopewise as sw

WORTH = "What each option is worth"


@pytest.fixture
def shown(run, page):
    """Opens the report of the episode "mug", and returns its text and that of `study show`."""

    def show(*options):
        run("study", "report", "s.db", "mug", *options)
        page.goto(Path("report.html").resolve().as_uri())
        return " ".join(page.inner_text("main").split()), run("study", "show", "s.db", "mug")

    return show


def mug_of(arms, **options):
    return sw.Study("s", arms, storage="s.db", seed=0, arm_name="discount").episode("mug", **options)


def play(mug, rates, days, visitors, **safeguards):
    for day in range(days):
        period = str(datetime.date(2025, 3, 1) + datetime.timedelta(day))
        for arm, trials in mug.allocate(visitors, batch=period, **safeguards).items():
            mug.record(arm, round(trials * rates[arm]), trials=trials, period=period)


def test_a_test_that_can_stop_has_one_instruction_and_closes_on_that_arm(shown, page, run):
    mug = mug_of(sw.Arms([0, 10, 20], payoff=[10, 9, 8]), control=0)
    play(mug, {0: 0.05, 10: 0.05, 20: 0.0645}, 14, 30_000, min_share=0.3)
    mug.allocate(100, batch="2025-03-15")
    text, printed = shown("--currency", "EUR")
    assert page.inner_text(".lead") == "You can stop, and keep discount 20."
    assert "too early" not in text
    assert "You can stop, and keep discount 20." in printed
    control, _, best = rows_under(page, WORTH)
    assert (control[0], best[0], page.inner_text("thead th")) == ("0 control", "20 best", "Discount")
    assert [bool(re.search("EUR", cell)) for cell in best] == [False, True] + [False] * 3 + [True] + [False] * 3
    assert re.search(r"as of 20\d\d-\d\d-\d\d \d\d:\d\d UTC", text)
    check_page(page)
    assert "Visitors now get discount 20." in run("study", "close", "s.db", "mug")
    mug.record(0, 300, trials=0, period="2025-03-14")  # late orders tip the balance, but not clearly
    assert mug.best() == 0
    for words in shown():
        assert "The test is closed, and discount 20 is kept." in words
        assert not re.search("Go on|You can stop|present split|fresh split", words)
    assert mug.assign("ann") == 20
    mug.record(0, 3000, trials=0, period="2025-03-13")
    assert (mug.assign("ann"), sw.Study("s", storage="s.db").changes("mug")[0].what) == (
        0,
        "Now keeps 0, on later data",
    )


@pytest.mark.parametrize("mark", ["retired", "no payoff"])
def test_an_arm_that_cannot_be_chosen_is_marked_and_has_no_value(mark, shown, page):
    mug = mug_of(sw.Arms([0, 10, 20]))
    play(mug, {0: 0.1, 10: 0.2, 20: 0.9}, 2, 900, min_share=0.3)
    study = sw.Study("s", storage="s.db")
    study.retire_arm(20) if mark == "retired" else study.episode("mug", payoff={0: 0.5, 10: 0.4})
    _, printed = shown()
    assert [row[0] for row in rows_under(page, WORTH)] == ["0", "10 best", f"20 {mark}"]
    assert page.locator("figure").first.locator("circle").count() == 2
    assert page.locator("table").first.locator("circle").count() == 2
    assert f"20 ({mark})" in printed


def test_close_means_differ_in_their_digits_and_lower_is_said_to_be_better(shown, page):
    mug = mug_of(sw.Arms(names=list("abc"), family="gaussian", goal="min", variance=1))
    for arm, mean in zip("abc", (1200.5, 1199.9, 1200.3), strict=True):
        mug.record(arm, mean * 10_000, trials=10_000)
    for words in shown():
        assert "Lower is better." in words
        assert all(mean in words for mean in ("1,200.5", "1,199.9", "1,200.3"))
    assert rows_under(page, WORTH)[1][0] == "b best"
    check_page(page)
    page.set_viewport_size({"width": 320, "height": 800})
    assert rows_under(page, WORTH)[1][1:] == ["1,199.90 1,199.88 to 1,199.92", "", "10,000", ">99%"]


def test_any_name_is_whole_and_stays_text(shown, page):
    names = [
        "🎉🎈",
        "送料無料",
        *(f"{'a' * 60}{k}{'z' * 60}" for k in "12"),
        "<script>alert(1)</script>",
        '"><b>[bold]',
    ]
    mug = mug_of(sw.Arms(names=names), features={"<i>": "<u>"})
    play(mug, dict.fromkeys(names, 0.1), 2, 600, min_share=0.1)
    before = Path("s.db").read_bytes()
    _, printed = shown("--currency", "<q>")
    assert page.locator(".legend li").all_inner_texts() == names
    assert page.locator("script, b, i, u, q").count() == 0
    assert "[bold]" in printed
    assert Path("s.db").read_bytes() == before
    check_page(page)


def test_a_hundred_arms_are_the_leaders_and_the_others(shown, page):
    mug = mug_of(sw.Arms(range(100)))
    play(mug, 0.3 * np.exp(-(((np.arange(100) - 70) / 15) ** 2)), 3, 20_000, min_share=0.002)
    _, printed = shown()
    rows = rows_under(page, WORTH)
    assert all(abs(int(row[0].split()[0]) - 70) < 15 for row in rows)
    assert (len(rows), "80 others" in printed) == (12, True)
    page.get_by_text("88 others, with").click()
    assert page.locator("details tbody tr:visible").count() == 88
    assert sum(float(row[1].strip("<%")) for row in rows_under(page, "A fresh split")) == pytest.approx(100, abs=1)
    widths = (
        page.locator("tbody svg[role=img]")
        .first.locator("rect")
        .evaluate_all("all => all.map(one => parseFloat(one.getAttribute('width')))")
    )
    assert sum(widths) == pytest.approx(100, abs=0.1)
    check_page(page)


def test_a_plan_names_no_best_arm_until_results_come_and_then_gives_way(shown, page):
    study = sw.Study("s", sw.Arms([0, 10, 20]), storage="s.db", seed=0)
    study.import_history(sw.History(study.arms, [[900] * 3] * 6, [[90, 60, 30]] * 6))
    mug = study.episode("mug")
    plan = mug.allocate(5000, caps={0: 1500}, max_share=0.6, batch="monday")
    text, printed = shown()
    assert "In replays of 6 past tests" in text
    for words in (text, printed):
        assert "there are no results yet" in words
        assert not re.search(r"best so far|best\?|Chance best|fresh split", words)
    assert mug.preview(10)[1]
    for arm, trials in plan.items():
        mug.record(arm, trials // (100 + 10 * arm), trials=trials * 2 // 25)
    text, _ = shown()
    assert "not in yet" not in text
    assert "The last plan's caps have lapsed (1,500 trials for 0)" in text
    assert rows_under(page, "A fresh split")[0][1] == "60.0%"
    assert not mug.preview(10)[1]


def test_days_are_in_order_however_they_came(shown, page):
    mug = mug_of(sw.Arms([0, 10]))
    for day in (16, 13, 14):
        mug.record(0, 5, trials=day, period=f"2025-03-{day}")
    shown()
    rows = [row[:2] for row in rows_under(page, "Period by period")]
    assert rows == [[f"2025-03-{day} ordinary sales", f"{day}"] for day in (13, 14, 16)]


def test_a_search_has_a_page(shown, page):
    space = sw.Space({"rate": sw.Axis(0, 1), "kind": ["a", "b"]}, family="gaussian", goal="min", variance=0)
    mug = sw.Study("s", space, storage="s.db", seed=0, aim="find").episode("mug")
    for _ in range(5):
        mug.record(point := mug.choose(), point[0])
    assert "is the best of the 5 tried" in shown()[0]
    assert page.locator(".scrolls tbody tr").count() == 5
