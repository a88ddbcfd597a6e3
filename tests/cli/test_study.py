import json
from pathlib import Path

import pytest

import slopewise as sw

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


def test_a_study_goes_through_its_export(run, examples):
    run("study", "new", "a.db", "--from", examples / "price_tests.csv", *COLUMNS)
    assert (
        sum(json.loads(run("study", "plan", "a.db", "new", "-n", 500, "--cap", "8.99=50", "--json"))["split"].values())
        == 500
    )
    assert (
        json.loads(run("study", "record", "a.db", "new", "--arm", "8.990", "--reward", 4, "--trials", 50, "--json"))[
            "gained"
        ]
        == 50
    )
    run("study", "export", "a.db")
    assert json.loads(run("study", "import", "a.db", "export.csv", "--json"))["gained"] == 0
    run("study", "new", "b.db", "--from", "export.csv")
    assert run("study", "show", "b.db", "--json") == run("study", "show", "a.db", "--json")


def test_a_refused_log_creates_no_study(run):
    Path("log.csv").write_text("episode,arm,reward\na / b,1,1\na  / b,2,0\n")
    assert "cannot tell them apart" in run("study", "new", "s.db", "--from", "log.csv", status=2)
    assert not Path("s.db").exists()


@pytest.fixture
def damaged_export(run):
    """Writes export.csv, and damaged.csv, whose counts are sound but whose settings are refused."""
    mug = sw.Study("s", sw.Arms([1, 2]), storage="source.db", arm_name="size").episode("mug", min_days=3)
    mug.record(1, 2, trials=10)
    run("study", "export", "source.db")
    Path("damaged.csv").write_bytes(Path("export.csv").read_bytes().replace(b'min_days"":3', b'min_days"":-3'))


def test_a_refused_export_leaves_no_file(run, damaged_export):
    assert "min_days" in run("study", "new", "s.db", "--from", "damaged.csv", status=2)
    assert not list(Path().glob("s.db*"))


def test_a_refused_export_changes_no_database(run, damaged_export, storage):
    other = sw.Study("other", sw.Arms([1, 2]), storage=storage)
    other.episode("jug").record(1, 1)
    before = other.summary()
    for name in ("other", "new"):
        assert "min_days" in run("study", "new", storage, "--name", name, "--from", "damaged.csv", status=2)
    assert other.summary() == before
    assert other.arm_name == ""
    run("study", "new", storage, "--name", "new", "--from", "export.csv", "--seed", 1)
    assert sw.Study("new", storage=storage).summary() == [("mug", "open", 10, 2)]


SALES = ["--episode", "sku", "--arm", "price", "--period", "day", "--trials", "visitors", "--reward", "orders"]


def write_sales(*prices):
    """Writes sales.csv, in which a mug had one price a day."""
    rows = [f"mug,{price},2026-01-{day:02},100,3" for day, price in enumerate(prices, 1)]
    Path("sales.csv").write_text("\n".join(["sku,price,day,visitors,orders", *rows]))


def planned(run, *options):
    return list(json.loads(run("study", "plan", "s.db", "mug", "-n", 100, "--json", *options))["split"])


@pytest.mark.parametrize(
    "source", [["--arms", "19.9,24.9,299", "--arm-name", "price"], ["--from", "sales.csv", *SALES]]
)
def test_a_far_price_in_a_new_list_needs_confirming(run, source):
    write_sales(19.9, 24.9, 299)
    assert "the price 299" in run("study", "new", "s.db", *source, status=2)
    assert not Path("s.db").exists()
    run("study", "new", "s.db", *source, "--confirm", 299)
    run("study", "new", "s.db", *source)  # once is enough
    assert planned(run) == ["19.9", "24.9", "299"]
    run("study", "export", "s.db")
    run("study", "new", "copy.db", "--from", "export.csv")
    run("study", "new", "copy.db", "--from", "export.csv")
    assert run("study", "show", "copy.db") == run("study", "show", "s.db")


def test_a_wide_ladder_of_prices_needs_no_confirming(run):
    run("study", "new", "s.db", "--arms", "0.25,0.5,1,1.5,2,3,5,10,15,20", "--arm-name", "price")
    assert len(planned(run)) == 10


def test_an_import_adds_no_far_price_to_a_shared_list(run):
    run("study", "new", "s.db", "--arms", "19.9,24.9", "--arm-name", "price")
    write_sales(19.9, 24.9, 299)
    assert "the price 299" in run("study", "import", "s.db", "sales.csv", *SALES, "--add-arms", status=2)
    run("study", "arm", "s.db", 299, "--confirm")
    run("study", "import", "s.db", "sales.csv", *SALES)


@pytest.mark.parametrize("earlier", [(), (19.9, 24.9)])
def test_ordinary_sales_vouch_for_no_far_price(run, earlier):
    run("study", "new", "s.db", "--own-arms")
    if earlier:
        write_sales(*earlier)
        run("study", "import", "s.db", "sales.csv", *SALES)
    write_sales(19.9, 24.9, 299)
    number = json.loads(run("study", "import", "s.db", "sales.csv", *SALES, "--json"))["id"]
    sw.Study("study", storage="s.db").undo(number)
    run("study", "import", "s.db", "sales.csv", *SALES)
    run("study", "episode", "s.db", "mug", "--control", 19.9)
    assert "the price 299" in run("study", "plan", "s.db", "mug", "-n", 100, status=2)
    assert planned(run, "--confirm", 299) == ["19.9", "24.9", "299"]
    run("study", "import", "s.db", "sales.csv", *SALES)
    assert planned(run) == ["19.9", "24.9", "299"]


@pytest.mark.parametrize("files", [[(17.9, 19.9, 21.9, 179, 199)], [(17.9, 19.9, 179), (17.9, 19.9, 179, 199)]])
def test_one_slip_does_not_vouch_for_another(run, files):
    run("study", "new", "s.db", "--own-arms")
    for prices in files:
        write_sales(*prices)
        run("study", "import", "s.db", "sales.csv", *SALES)
    assert "the prices 179.0, 199.0" in run("study", "plan", "s.db", "mug", "-n", 100, status=2)


def test_of_two_prices_that_are_far_apart_the_dearer_needs_confirming(run):
    new = "study", "new", "s.db", "--arms", "5,49", "--arm-name", "price"
    assert "the price 49 differs" in run(*new, status=2)
    run(*new, "--confirm", 49)


def test_a_far_price_that_was_tested_needs_no_confirming(run):
    run("study", "new", "s.db", "--own-arms")
    write_sales(19.9, 24.9, 299)
    run("study", "import", "s.db", "sales.csv", *SALES, "--randomised")
    assert planned(run) == ["19.9", "24.9", "299"]


def test_names_reach_the_terminal_as_text(run):
    sw.Study("s", sw.Arms(names=["red\x1b[31m", "b"]), storage="s.db").episode("bell\a").record("red\x1b[31m", 1)
    for printed in (run("study", "show", "s.db"), run("study", "show", "s.db", "bell\a")):
        assert "red\\x1b[31m" in printed
        assert not set(printed) & set("\x1b\a")
    assert "'the `big_one`'" in run("study", "show", "s.db", "the `big_one`", status=2)


BY_DAY = ["--episode", "p", "--arm", "a", "--period", "d", "--trials", "n", "--reward", "k"]


def test_exports_that_overlap_are_not_added_up(run):
    Path("mon.csv").write_text("p,d,a,n,k\nx,2026-12-10,0,100,5\n")
    Path("tue.csv").write_text("p,d,a,n,k\nx,2026-12-10,0,100,8\nx,2026-12-11,0,100,5\n")
    run("study", "new", "s.db", "--arms", "0,10")
    assert "one at a time" in run("study", "import", "s.db", "mon.csv", "tue.csv", *BY_DAY, status=2)
    assert len(sw.Study("study", storage="s.db").history) == 0
    assert "gained 300" in run("study", "import", "s.db", "mon.csv", "tue.csv", *BY_DAY, "--add-up")


def test_different_days_of_one_week_do_not_overlap(run):
    Path("mon.csv").write_text("p,d,a,n,k\nx,2026-12-07,0,100,5\n")
    Path("tue.csv").write_text("p,d,a,n,k\nx,2026-12-08,0,100,8\n")
    by_week = [{"d": "d:week"}.get(word, word) for word in BY_DAY]
    assert "Imported 200" in run("study", "new", "s.db", "--from", "mon.csv", "--from", "tue.csv", *by_week)
    assert "--stale" in run("study", "import", "s.db", "tue.csv", *by_week, status=2)
    assert sw.Study("study", storage="s.db").history.periods.totals.tolist() == [[13]]


@pytest.mark.parametrize("batch", ["16/12/2026", "2026/12/16", "20261216", "16.12.26", "Dec 16, 2026", "2026-1-6"])
def test_a_date_that_will_match_no_day_is_refused(run, batch):
    Path("log.csv").write_text("p,a,n,k\nkite,0,100,5\n")
    run("study", "new", "s.db", "--arms", "0,10")
    columns = "--episode", "p", "--arm", "a", "--trials", "n", "--reward", "k"
    assert "year-month-day" in run("study", "plan", "s.db", "kite", "-n", "9", "--batch", batch, status=2)
    assert "year-month-day" in run("study", "import", "s.db", "log.csv", *columns, "--batch", batch, status=2)
    assert "year-month-day" in run(
        "study", "record", "s.db", "kite", "--arm", 0, "--reward", 1, "--period", batch, status=2
    )
    assert list(sw.Study("study", storage="s.db")) == []


def test_an_import_accounts_for_each_row_and_a_dry_run_stores_none(run):
    Path("mon.csv").write_text("p,d,a,n,k\nx,2026-12-10,0,100,5\nx,2026-12-10,10,100,5\n")
    rows = "x,2026-12-10,0,100,5\nx,2026-12-10,10,100,6\nx,2026-12-11,0,40,1\nx,2026-12-11,0,60,1\nx,2026-12-11,10,0,0"
    Path("tue.csv").write_text(f"p,d,a,n,k\n{rows}\ny,2026-12-11,0,,1\nTotal,,,400,14\n")
    run("study", "new", "s.db", "--from", "mon.csv", *BY_DAY)
    command = "study", "import", "s.db", "tue.csv", *BY_DAY, "--missing", "skip", "--totals", "skip"
    before, told = Path("s.db").read_bytes(), json.loads(run(*command, "--dry-run", "--json"))
    assert Path("s.db").read_bytes() == before
    assert [told[name] for name in ("rows", "new", "already", "corrected", "gained")] == [7, 2, 1, 1, 100]
    assert told["left_out"] == {"totals": 1, "a missing value": 1, "no trials and no reward": 1}
    assert "2 new, 1 already there, 1 corrected" in run(*command)
    assert "0 new, 4 already there, 0 corrected" in run(*command)


def test_closing_says_what_visitors_get(run):
    run("study", "new", "s.db", "--arms", "5,7", "--payoffs", "arms")
    run("study", "episode", "s.db", "cup", "--control", 5)
    sw.Study("study", storage="s.db").episode("mug").assign("ann")
    assert "Visitors now get 5." in run("study", "close", "s.db", "cup")


def test_a_log_whose_import_is_refused_leaves_no_file(run):
    Path("log.csv").write_text("e,day,a,n,k\nmug,2026-03-01,5,10,3\nmug,2026-03-02,5,0,1\nmug,2026-03-01,7,10,2\n")
    columns = "--episode", "e", "--period", "day", "--arm", "a", "--trials", "n", "--reward", "k"
    assert "2026-03-02" in run("study", "new", "s.db", "--from", "log.csv", *columns, status=2)
    assert not list(Path().glob("s.db*"))
