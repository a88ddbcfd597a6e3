"""Putting things right in the console."""

import pytest
from browsing import check_page, press
from helpers import day, shop

from slopewise.report.programme import normalised
from slopewise.serve.console.words import reworded


@pytest.fixture
def opened(serve, page, tmp_path):
    """A study, and a function that opens one of its pages."""
    study = shop(tmp_path / "s.db")
    url = str(serve(tmp_path / "s.db", "--no-token").base_url)
    return study, lambda path: page.goto(url + path)


def upload(page, go, tmp_path, visitors):
    lines = [f"Crème,{day(number)},{arm},{visitors},9" for number in (0, 1) for arm in (0, 10, 20)]
    (tmp_path / "n.csv").write_text("\n".join(["product,Report date,discount,visitors,orders", *lines]))
    go("/upload")
    page.set_input_files("input[type=file]", tmp_path / "n.csv")
    with page.expect_navigation():
        page.locator("main form button").first.click()


def test_a_loss_needs_a_tick_and_can_be_taken_back(opened, page, tmp_path):
    study, go = opened
    upload(page, go, tmp_path, 1000)
    assert f"from {day(0)} to {day(1)}" in page.inner_text("main")
    press(page, "Confirm and store")
    upload(page, go, tmp_path, 100)
    page.get_by_label("The file is right").check()
    press(page, "Check again")
    check_page(page)
    press(page, "Confirm and store")
    assert study.history.trials.sum() == 6000
    page.go_back()
    page.get_by_label("make these very changes").check()
    press(page, "Confirm and store")
    assert study.history.trials.sum() == 600
    press(page, "Take it back", "link")
    page.get_by_text("Take an import back").click()
    press(page, "Take back import 2")
    assert study.history.trials.sum() == 6000


def test_days_names_and_a_colleagues_change(opened, page):
    study, go = opened
    for number in (0, 1):
        for arm in (0, 10):
            study["Crème"].record(arm, 9, trials=100, period=day(number))
    go("/test?name=Crème")
    press(page, "Leave it out")
    assert f"Left out, and in no figure: {day(1)}" in page.inner_text("main")
    check_page(page)
    press(page, "Count it again")
    assert study["Crème"].explain().arms[0].trials == 200

    study.describe({"Crème": {"paused": True}})
    press(page, "Leave it out")
    assert "changed meanwhile" in page.inner_text("[role=alert]")
    go("/test?name=Crème")
    assert "It is paused, and every visitor gets 0." in page.inner_text("main")

    page.get_by_label("A new name").fill("Cream")
    press(page, "Rename")
    assert page.inner_text("h1") == "Cream paused"
    page.get_by_label("go for good").check()
    press(page, "Delete the test")
    assert "Cream" not in study


def test_a_new_price_in_a_shared_list_needs_its_own_payoff(opened, page):
    study, go = opened
    go("/new")
    page.get_by_label("Name", exact=False).first.fill("Vase")
    page.locator("input[name=arm]").nth(2).fill("15")
    with page.expect_navigation():
        page.locator("button[value=create]").click()
    assert "15 still has the payoff of 20" in page.inner_text("[role=alert]")
    page.locator("input[name=payoff]").nth(2).fill("8.5")
    with page.expect_navigation():
        page.locator("button[value=create]").click()
    assert study["Vase"].arms.payoff.tolist() == [10, 9, 8.5]


def test_a_mistyped_address_has_a_page(opened, page):
    assert opened[1]("/tests/mug").status == 404
    press(page, "to the programme", "link")
    assert page.inner_text("h1") == "shop"


@pytest.mark.parametrize(("typed", "name"), [("lodz", "Łódź"), ("strasse", "Straße"), ("Kid\u2019s", "Kid's")])
def test_a_search_takes_letters_as_they_are_typed(typed, name):
    assert normalised(typed) == normalised(name)


def test_errors_use_the_consoles_words_but_keep_the_users():
    said = reworded("an episode 'arm rest' in arms.csv has no arm for two periods; pass `replace`")
    assert said == "a test 'arm rest' in arms.csv has no option for two days; pass \"The file is right\""
