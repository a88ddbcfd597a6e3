import gzip
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import slopewise as sw
from slopewise.model.arms import MOST_ARMS
from slopewise.reading import text, workbook

pytestmark = pytest.mark.filterwarnings("ignore:.*is not Unicode")
COLUMNS = {"episode": "product", "arm": "price", "trials": "visitors", "reward": "sales", "payoff": "price"}

HEADER = ["product", "price", "visitors", "sales"]

ROWS = [["café", 4.5, 1200, 30], ["café", 1250, 900, 2], ["tea", 4.5, 15000, 1100], ["café", 4.5, 100, 1]]

CLEAN = "product,price,visitors,sales\ncafé,4.5,1200,30\ncafé,1250,900,2\ntea,4.5,15000,1100\ncafé,4.5,100,1\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "log").write_bytes(content.encode() if isinstance(content, str) else content)
        return sw.read_history(tmp_path / "log", **COLUMNS | options)

    return read


def contents(history):
    return (
        history.episodes,
        history.arms.names,
        history.arms.payoff.tolist(),
        history.trials.tolist(),
        history.totals.tolist(),
    )


EXPECTED = (("café", "tea"), (4.5, 1250), [4.5, 1250], [[1300, 900], [15000, 0]], [[31, 2], [1100, 0]])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\r\n\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        gzip.compress(CLEAN.encode(), mtime=0),
        'Price tests, "spring\' 26"\n\n' + CLEAN.replace("product,price", " Product ,PRICE"),
        CLEAN.replace("1250", "1250.0").replace("4.5,100", "4.50,100"),
        CLEAN.replace("tea", "product,price,visitors,sales\n tea "),
        "product;price;visitors;sales\ncafé;4,50 €;1.200;30\ncafé;1.250,00 €;900;2\n"
        "tea;4,50 €;15.000;1.100\ncafé;4,5;100;1\n",
        'product,price,visitors,sales\ncafé,$4.50,"1,200",30\ncafé,"$1,250",900,2\ntea,$4.50,"15,000","1,100"\ncafé,4.5,100,1\n',
        "\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS),
    ],
)
def test_files_as_people_save_them(read, content):
    assert contents(read(content)) == EXPECTED


def test_other_sources(tmp_path):
    frame = pl.DataFrame(ROWS, HEADER, orient="row", strict=False)
    frame.write_parquet(tmp_path / "log.parquet")
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        book.add_worksheet("notes").write(0, 0, "nothing here")
        sheet = book.add_worksheet("tests")
        for number, row in enumerate([["Price tests"], [], HEADER, *ROWS], 1):
            sheet.write_row(number, 1, row)
    indexed = pd.DataFrame(ROWS, columns=HEADER).set_index("product")
    twice = type("Mine", (pd.DataFrame,), {})(indexed.set_index("price", drop=False, append=True))
    for source in (frame, frame.lazy(), indexed, twice, tmp_path / "log.parquet", tmp_path / "log.xlsx"):
        assert contents(sw.read_history(source, **COLUMNS)) == EXPECTED


@pytest.mark.parametrize("size", [1, 20, 45, 1000])
def test_batches_do_not_change_the_result(read, monkeypatch, size):
    monkeypatch.setattr(text, "BLOCK", size)
    untidy = "Title\n" + CLEAN.replace("tea", "\nproduct,price,visitors,sales\n tea ").replace("4.5,100", "4.50,100")
    assert contents(read(untidy)) == EXPECTED
    with pytest.raises(sw.InputError, match="row 7, column 'visitors'"):
        read(untidy.replace("15000", "many"))


def test_by_trial_by_rate_and_by_answer(read):
    by_trial = "product,price,sales\na,5,Yes\na,5.0,no\na,6,TRUE\na,6,0\na,6,1\n"
    assert read(by_trial, trials=None).totals.tolist() == [[1, 2]]
    assert read(by_trial, trials=None, success=["yes", "no"]).totals.tolist() == [[2, 0]]
    by_rate = "product,price,visitors,sales\na,5,200,3.5%\na,6,100,7 %\na,6,0,\n"
    assert read(by_rate, reward=None, rate="sales").totals.tolist() == [[7, 7]]


def test_yes_beside_a_count_counts_for_each(read):
    assert read("product,price,visitors,sales\na,5,30,yes\na,5,70,no\n").totals.tolist() == [[30]]


def test_western_accents_and_euros(read):
    history = read("product;price;visitors;sales\nKääö;4,99\xa0€;9;1\n« été »;5,-\xa0€;9;1\n".encode("cp1252"))
    assert (history.episodes, history.arms.names) == (("Kääö", "« été »"), (4.99, 5))


def test_stored_numbers_ignore_the_decimal_mark():
    frame = pl.DataFrame({"product": ["a", "a"], "price": [1.125, 2], "visitors": ["1.000", "5"], "sales": [1, 1]})
    history = sw.read_history(frame, **COLUMNS, decimal=",")
    assert (history.arms.names, history.trials.tolist()) == ((1.125, 2), [[1000, 5]])


def test_names(read):
    log = "product,site,price,size,sales\n007,x,5,S,1\n7,x,5,L,0\n"
    history = read(log, episode=["product", "site"], arm=["price", "size"], trials=None)
    assert (history.episodes, history.arms.names, history.arms.coords) == (
        (("007", "x"), ("7", "x")),
        ((5, "S"), (5, "L")),
        None,
    )
    assert read(log, trials=None, labels=True).arms.names == ("5",)


def test_gaussian_rows_give_squares(read):
    history = read("product,price,sales\na,1,-2\na,1,4\na,2,1\n", trials=None, family="gaussian")
    assert history.squares == pytest.approx(np.array([[20, 1]]))


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (CLEAN.replace("900", "many"), {}, "row 3, column 'visitors': 'many' is not a number"),
        ("title\n\n" + CLEAN.replace("900", ""), {}, "row 5, column 'visitors': the cell is empty"),
        (CLEAN.replace("900", "1"), {}, "row 3, column 'sales'.*more than"),
        (CLEAN.replace("900", "-900"), {}, "row 3, column 'visitors'.*negative"),
        (CLEAN.replace("900", "9.5"), {}, "row 3, column 'visitors'.*whole"),
        (CLEAN.replace(",2\n", ",NaN\n"), {}, "row 3, column 'sales'"),
        (CLEAN.replace(",2\n", ",2%\n"), {}, "row 3.*`rate`"),
        (CLEAN.replace("1250", "12,50"), {}, "row 3: 5 cells"),
        (CLEAN.replace("tea", '"tea'), {}, "quote"),
        (CLEAN + "Total,,17200,1133\n", {}, "row 6: 'Total' looks like totals"),
        (CLEAN + "tea,ask,1,1\n", {"payoff": None}, "row 6, column 'price'.*`labels`"),
        ("product;price;visitors;sales\na;1.250;10;1\n", {}, "row 2, column 'price'.*`decimal`"),
        ("product,price,visitors,sales\na,1.299 €,10,1\na,9 €,10,1\n", {}, "row 2, column 'price'.*`decimal`"),
        ("product,price,visitors,sales\na,1.299,10,1\na,999,10,1\n", {}, "row 2, column 'price'.*`decimal`"),
        ("product;price;visitors;sales\na;4,990;100,000;12,000\n", {}, "row 2, column 'visitors'.*`decimal`"),
        ("product,price,visitors,sales,note\na,5,900,10,\na,4,99,80,10,\n", {}, "row 3: 6 cells"),
        (CLEAN, {"payoff": ["price"]}, "payoff must be one column"),
        (CLEAN, {"rename": ["tea"]}, "rename must map"),
        (CLEAN, {"separator": 5}, "`separator` must be text"),
        (CLEAN + "Total,1263.5,17200,1133\n", {}, "row 6: 'Total' looks like totals"),
        (CLEAN.replace("tea", "#N/A"), {}, "row 4, column 'product'.*missing"),
        (CLEAN.replace("4.5", "$4.5").replace("1250", "99¢"), {}, "row 3, column 'price'.*another unit"),
        (CLEAN.replace("1100", "1.100").replace(",", "\t").replace("4.5", "4"), {}, "row 4, column 'sales'.*`decimal`"),
        (CLEAN.encode() + "café,4.5,1,1".encode("cp1252"), {"encoding": "utf-8"}, "cannot be read as utf-8"),
        (CLEAN, {"reward": "sale"}, "Did you mean 'sales'"),
        (CLEAN, {"payoff": "visitors"}, "row 5, column 'visitors': arm 4.5 of episode 'café' has '100' .*row 2"),
        (CLEAN, {"trials": None}, "name the `trials` column"),
        (CLEAN, {"trnd": "decreasing"}, "Did you mean 'trend'"),
        (CLEAN.replace("visitors", "price"), {"trials": None}, "both named"),
        (CLEAN.splitlines()[0], {}, "no rows"),
        ("", {}, "empty"),
        *(pytest.param('{"a": ' * n + "1" + "}" * n, {}, "nested more than 32", id=f"{n} deep") for n in (40, 10**5)),
        (b"PK\x03\x04junk", {}, "not a readable xlsx"),
        (b"PAR1junk", {}, "cannot read"),
    ],
)
def test_faults_are_named(read, content, options, cause):
    with pytest.raises(sw.InputError, match=cause):
        read(content, **options)


def test_what_may_be_a_slip_is_refused_or_warned_about(read):
    with pytest.raises(sw.InputError, match="row 1: this looks like data"):
        read("apron,4.5,10,1\n" + CLEAN)
    with pytest.warns(UserWarning, match="'1250' and '1250.0' are kept apart"):
        read(CLEAN + "tea,1250.0,1,1\n", labels=True)


def test_names_in_braces_are_not_json(read):
    assert read(CLEAN.replace("café", "{3F25-04E0}")).episodes == ("{3F25-04E0}", "tea")


def test_limits(tmp_path, monkeypatch):
    ids = pl.DataFrame({"id": range(MOST_ARMS * 4), "group": 1, "won": 0})
    with pytest.raises(sw.InputError, match="unique ids"):
        sw.read_history(ids, episode="group", arm="id", reward="won")
    with pytest.raises(sw.InputError, match="cells"):
        sw.read_history(ids.head(4000), episode="group", arm="id", period="id", reward="won")
    ids.write_excel(tmp_path / "big.xlsx")
    monkeypatch.setattr(workbook, "MOST_UNPACKED_BYTES", 100_000)
    with pytest.raises(sw.InputError, match="unpacks to"):
        sw.read_history(tmp_path / "big.xlsx", episode="group", arm="id", reward="won")


def test_real_logs_load_with_options_alone(shared):
    doses = {"episode": ["insecticide", "strain"], "arm": "dose", "reward": "dead", "trials": "total"}
    with pytest.warns(UserWarning, match="rename"):
        sw.read_history(shared / "logs/bioassay.txt", **doses)
    joined = sw.read_history(shared / "logs/bioassay.txt", **doses, rename={"Acerkis": "AcerKis"})
    links = sw.read_history(
        shared / "logs/links.k7", episode=["src", "dst"], arm="channel", rate="pdr", trials="tx_count"
    )
    bids = sw.read_history(
        shared / "logs/park_bids.csv", episode="age", arm="bid1", reward="answers", success=["yy", "yn"]
    )
    assert [history.trials.sum() for history in (joined, links, bids)] == [8800, 149_800, 312]
    assert len({strain for _, strain in joined.episodes}) == 3
