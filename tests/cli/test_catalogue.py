import csv
import json
from pathlib import Path

import pytest

import slopewise as sw

LONG = "sku,off,margin,visits,aisle\nmug,0,4,90,home\nmug,10,3,90,home\njug,0,9,40,bar\njug,20,6,40,bar\n"
WIDE = "sku,visits,aisle,0,10,20\nmug,90,home,4,3,\njug,40,bar,9,,6\n"
PLAN = "study", "plan", "s.db", "--all", "sheet.csv", "--episode", "sku", "-n", "visits", "--batch", "mon"
COLUMNS = "--arm", "off", "--payoff", "margin"


@pytest.fixture
def study(run):
    run("study", "new", "s.db", "--arms", "0,10,20", "--seed", 0)
    return sw.Study("study", storage="s.db")


def own(episode):
    return {arm: episode.arms.payoff[arm // 10] for arm in episode.allowed}, episode.features, episode.control


@pytest.mark.parametrize(("sheet", "layout"), [(LONG, COLUMNS), (WIDE, ["--wide"])], ids=["long", "wide"])
def test_a_sheet_of_products_becomes_a_sheet_of_splits(run, study, sheet, layout):
    Path("sheet.csv").write_text(sheet)
    run(*PLAN, *layout, "--features", "aisle", "--control", 0, "--holdout", 0.7, "--min-share", 0.3)
    assert list(csv.reader(Path("splits.csv").read_text("utf-8-sig").splitlines()))[1:] == [
        ["mug", "mon", "0", "63", "0.7"],
        ["mug", "mon", "10", "27", "0.3"],
        ["jug", "mon", "0", "28", "0.7"],
        ["jug", "mon", "20", "12", "0.3"],
    ]
    assert own(study["jug"]) == ({0: 9, 20: 6}, {"aisle": "bar"}, 0)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("6,40", "6,41", "jug"),
        (",40,", ",-40,", "negative"),
        ("20,6", "20,six", "six"),
        ("visits", "visitors", "visits"),
        ("jug,20", "jug,0", "jug"),
        (LONG.partition("\n")[2], "", "no rows"),
    ],
)
def test_a_bad_sheet_plans_nothing(run, study, old, new, words):
    Path("sheet.csv").write_text(LONG.replace(old, new))
    assert words in run(*PLAN, *COLUMNS, status=2)
    assert (list(study), Path("splits.csv").exists()) == ([], False)


def test_all_that_an_episode_has_goes_through_the_export(run, study):
    paid = "--payoff", "0=4", "--payoff", "10=3.5", "--allowed", "0,10", "--control", 10
    run("study", "episode", "s.db", "mug", *paid, "--feature", "aisle=home")
    run("study", "episode", "s.db", "mug", "--feature", "size=2")
    for arm, reward, trials, day in [(0, 5, 50, "mon"), (10, 2, 9, "mon"), (0, 1, 7, "tue"), (0, -2, 0, "mon")]:
        run("study", "record", "s.db", "mug", "--arm", arm, "--reward", reward, "--trials", trials, "--period", day)
    study.import_history(sw.History(study.arms, [[9, 9, 9]], [[1, 2, 3]], episodes=["old"]))
    run("study", "export", "s.db")
    run("study", "new", "copy.db", "--from", "export.csv")
    for each in (study, sw.Study("study", storage="copy.db")):
        assert own(each["mug"]) == ({0: 4, 10: 3.5}, {"aisle": "home", "size": 2}, 10)
        assert own(each["old"]) == ({0: 1, 10: 1, 20: 1}, {}, None)
        periods = each["mug"].counts.periods
        assert (periods.names, periods.totals.tolist()) == (("mon", "tue"), [[3, 2, 0], [1, 0, 0]])
        assert each.summary() == [("mug", "open", 66, 6), ("old", "imported", 27, 6)]
    for database in ("s.db", "copy.db"):
        assert json.loads(run("study", "import", database, "export.csv", "--json"))["gained"] == 0
    run("study", "export", "copy.db", "--out", "again.csv")
    assert Path("again.csv").read_bytes() == Path("export.csv").read_bytes()
