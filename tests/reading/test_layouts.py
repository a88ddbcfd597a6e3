"""Each kind of file that people really have, in more than one spelling."""

import datetime
import json
import warnings
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from helpers import FIXTURES, seeds
from hypothesis import given

import slopewise as sw
from slopewise.reading import text

FILES = FIXTURES / "files"
COUNTS = {"episode": "product", "arm": "price", "trials": "visitors", "reward": "sales"}
ANSWERS = {"episode": "product", "arm": "price", "reward": "answer", "success": "bought"}
RATES = {"episode": "product", "arm": "price", "trials": "visitors", "rate": "conversion"}
TIMES = {"episode": "when:day", "arm": "price", "reward": "bought"}
THREE = "mug 5 100 12; mug 7 80 6; jug 5 90 15"


def cells(history):
    return "; ".join(
        f"{history.episodes[m]} {history.arms.names[i]} {history.trials[m, i]} {history.totals[m, i]:.10g}"
        for m, i in np.argwhere(history.trials)
    )


@pytest.fixture
def saved(tmp_path):
    def save(content, encoding="utf-8"):
        (tmp_path / "log").write_bytes(content.encode(encoding))
        return tmp_path / "log"

    return save


CASES = [
    ("bare.csv", {"header": False, "episode": 1, "arm": 2, "trials": 3, "reward": 4}, THREE),
    ("percent.xlsx", RATES, "mug 5 200 25; mug 7 100 9"),
    ("percent.xlsx", RATES | {"percent": True}, "mug 5 200 25; mug 7 100 9"),
    ("old.xls", COUNTS, THREE),
    ("stray.xlsx", COUNTS, THREE),
    ("by_file/mug.csv by_file/jug.csv", COUNTS | {"episode": None}, THREE),
    ("by_sheet.xlsx", COUNTS | {"episode": None, "sheet": "*"}, THREE),
    (
        "wide_counts.csv",
        {"episode": "product", "wide": True, "trials": "visitors"},
        "mug 5 100 12; mug 7 100 6; jug 5 90 15; jug 7 90 0",
    ),
    (
        "wide_rates.csv",
        {"episode": "product", "wide": True, "trials": 200, "rate": True},
        "mug 5 200 24; mug 7 200 12; jug 5 200 30; jug 7 200 5",
    ),
    (
        "nested.jsonl",
        {"episode": "user.product", "arm": "offer.price", "reward": "bought"},
        "mug 5 2 1; mug 7 1 0; jug 5 1 1",
    ),
    ("times.csv", TIMES, "2024-02-29 5 2 1; 2024-03-03 5 1 1; 2024-03-04 5 1 1"),
    ("times.csv", TIMES | {"episode": "when:week"}, "2024-02-26 5 3 2; 2024-03-04 5 1 1"),
    ("times.csv", TIMES | {"episode": "when:month"}, "2024-02 5 2 1; 2024-03 5 2 2"),
    ("times_unclear.csv", TIMES | {"dayfirst": True}, "2024-04-03 5 1 1; 2024-04-05 5 1 0"),
    ("times_unclear.csv", TIMES | {"dayfirst": False}, "2024-03-04 5 1 1; 2024-05-04 5 1 0"),
    ("cp1250.csv", COUNTS | {"encoding": "cp1250"}, "Čajník 5 100 12; Hrneček 7 80 6"),
    ("gaps.csv", COUNTS | {"missing": "skip"}, THREE),
]


@pytest.mark.filterwarnings("error", "ignore:skipped")
@pytest.mark.parametrize(("names", "options", "expected"), CASES)
def test_layouts_in_the_library_and_on_the_command_line(run, names, options, expected):
    paths = [FILES / name for name in names.split()]
    assert cells(sw.read_history(paths if len(paths) > 1 else paths[0], **options)) == expected
    flags = []
    for name, value in options.items():
        flags += (
            {True: [f"--{name}"], False: [f"--no-{name}"]}[value]
            if isinstance(value, bool)
            else [f"--{name}={value}"] * (value is not None)
        )
    run("study", "new", "s.db", *(f"--from={path}" for path in paths), *flags)
    assert "gained 0" in run("study", "import", "s.db", *paths, *flags)
    assert cells(sw.Study("study", storage="s.db").history) == expected


@pytest.mark.parametrize(
    ("name", "options", "cause", "count", "rest"),
    [
        ("answers.csv", ANSWERS, "row 5, column 'answer': 'NA' stands for a missing", "4 rows", "mug 5 3 2; mug 7 2 1"),
        ("gaps.csv", COUNTS, "row 4, column 'sales': the cell is empty", "3 rows", THREE),
        ("errors.xlsx", COUNTS, "row 4.*#DIV/0!' is an Excel error", "1 row ", THREE),
    ],
)
def test_missing_cells_are_refused_or_counted(name, options, cause, count, rest):
    with pytest.raises(sw.InputError, match=cause):
        sw.read_history(FILES / name, **options)
    with pytest.warns(UserWarning, match=f"skipped {count}"):
        assert cells(sw.read_history(FILES / name, **options, missing="skip")) == rest


@pytest.mark.parametrize("gap", ["NA", "n.a.", "N/A", "--", "—", "...", "?", "\\N", "<NA>", "NULL", "(blank)", "None"])
def test_spellings_of_nothing(saved, gap):
    for row in (f"mug,5,{gap}", f"{gap},5,left", f"mug,{gap},left"):
        with pytest.raises(sw.InputError, match=r"row 3.*missing"):
            sw.read_history(saved(f"product,price,answer\nmug,5,bought\n{row}\n"), **ANSWERS)


def test_signs_and_stated_spellings_are_values(saved):
    assay = saved("product,price,answer\nmug,5,-\nmug,5,+\nmug,none,-\nmug,low,-\n")
    assert cells(sw.read_history(assay, **ANSWERS | {"success": "+"})) == "mug 5 2 1; mug none 1 0; mug low 1 0"
    log = saved("product,price,visitors,sales\nNA,5,10,1\nNA,5,-999,0\n")
    with pytest.warns(UserWarning, match="skipped 1 row"):
        assert cells(sw.read_history(log, **COUNTS, missing="skip", missing_values=[-999])) == "NA 5 10 1"


def test_a_number_style_holds_for_the_whole_column(saved, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 10)
    history = sw.read_history(FILES / "long.tsv", episode="route", arm="lanes", reward="metres", family="gaussian")
    assert history.totals.ravel().tolist() == [1250, 2125, 1250, 1250000]
    with pytest.raises(sw.InputError, match=r"row 4.*`decimal`"):
        sw.read_history(
            saved("e\ta\tr\nx\t1\t1.5\nx\t1\t7\nx\t1\t1,5\n"), episode="e", arm="a", reward="r", family="gaussian"
        )


@pytest.mark.parametrize("name", ["cp1250.csv", "cp1254.csv", "cp1257.csv"])
def test_a_guessed_encoding_is_warned_of(name):
    with pytest.warns(UserWarning, match=r"is read as cp.*`encoding`"):
        sw.read_history(FILES / name, **COUNTS)


@pytest.mark.parametrize("rows", [0, 40_000])
@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        *(
            (name, ["чайник", "5\xa0€", "茶茶茶茶茶茶", "Kääö", "😀", "mug"])
            for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
        ),
        ("cp1252", ["Größe", "« été »", "5\xa0€", "crème brûlée", "niño", "Kääö"]),
        ("cp1252", ["Men\u2019s mug"]),
    ],
)
def test_names_survive_their_encoding(saved, encoding, names, rows):
    for name in names[: 1 if rows else None]:
        lines = "tea,5,9,1\n" * rows + f"{name},5,9,1\n" * (1 + rows)
        path = saved("product,price,visitors,sales\n" + lines, encoding)
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            assert sw.read_history(path, **COUNTS).episodes[-1] == name
        assert len(warned) == encoding.startswith("cp")


def test_a_zero_dose_lies_a_step_below_the_rest():
    history = sw.read_history(
        FILES / "doses.csv", episode="strain", arm="dose", trials="tested", reward="dead", scale="log"
    )
    assert history.arms.points.ravel() == pytest.approx([0, 1 / 3, 2 / 3, 1])


def test_every_near_spelling_is_named():
    with pytest.warns(UserWarning, match=r"'Kettle' and 'kettle' and 'KETTLE'; 'Mug' and 'mug.'"):
        assert len(sw.read_history(FILES / "spellings.csv", **COUNTS)) == 5


@pytest.mark.parametrize(
    "spelling",
    [
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y",
        "%d-%b-%y",
        '"%B %d, %Y"',
        "%Y%m%d",
        "%a %d %b %Y",
        "%FT%TZ",
        "%s",
    ],
)
def test_dates_as_spreadsheets_spell_them(saved, spelling):
    moments = [datetime.datetime(2024, 3, 4, 12), datetime.datetime(2024, 2, 29, 12)]
    path = saved("when,price,bought\n" + "".join(f"{moment:{spelling}},5,1\n" for moment in moments))
    assert sw.read_history(path, **TIMES).episodes == ("2024-02-29", "2024-03-04")
    assert sw.read_history(path, **TIMES | {"episode": "price", "period": "when:day"}).periods.names == (
        "2024-02-29",
        "2024-03-04",
    )


def test_unclear_dates_are_refused(saved):
    with pytest.raises(sw.InputError, match=r"column 'when'.*day and month cannot be told apart"):
        sw.read_history(FILES / "times_unclear.csv", **TIMES)
    with pytest.raises(sw.InputError, match=r"row 3.*another order"):
        sw.read_history(saved("when,price,bought\n13/01/2024,5,1\n01/13/2024,5,1\n"), **TIMES)


@pytest.mark.parametrize("sheet", ["tests", "other"])
def test_workbook_cells_mean_what_they_show(tmp_path, sheet):
    """With a far-off cell, and a stated size that is too small."""
    with xlsxwriter.Workbook(tmp_path / "draft.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        sheets = {name: book.add_worksheet(name) for name in ("other", "tests")}
        sheets["tests"].write_row(0, 0, ["when", "price", "visitors", "conversion"])
        for row, (rate, shown) in enumerate([(0.125, "0.0%"), (0.5, "0.0"), (2, '0"%"')], 1):
            sheets["tests"].write_row(row, 0, [datetime.datetime(2024, 3, 4, row), 1.125 * row, 200])
            sheets["tests"].write(row, 3, rate, book.add_format({"num_format": shown}))
        sheets[sheet].write("XFD1048576", "stray")
    with zipfile.ZipFile(tmp_path / "draft.xlsx") as draft, zipfile.ZipFile(tmp_path / "log.xlsx", "w") as final:
        for name in draft.namelist():
            final.writestr(name, draft.read(name).replace(b"A1:XFD1048576", b"A1:B2"))
    history = sw.read_history(tmp_path / "log.xlsx", **RATES | {"episode": "when:day"}, percent=True)
    assert cells(history) == "2024-03-04 1.125 200 25; 2024-03-04 2.25 200 1; 2024-03-04 3.375 200 4"


def test_periods_features_payoffs_and_late_rows(saved):
    log = "product,day,price,margin,visitors,sales,size,brand\nmug,2,5,1.5,100,12,NA,a\nmug,1,5,1.5,50,5,0.3,a\n"
    log += "jug,1,5,2,90,15,1,\njug,1,7,3,10,1,1,\nmug,1,5,1.5,0,2,0.3,a\n"
    options = COUNTS | {"period": "day", "payoff": "margin", "features": ["size", "brand"]}
    history = sw.read_history(saved(log), **options)
    assert cells(history) == "mug 5 150 19; jug 5 90 15; jug 7 10 1"
    assert (history.periods.names, history.periods.totals.tolist()) == ((1, 2, 1), [[7, 0], [12, 0], [15, 1]])
    assert history.features == {"size": (0.3, 1), "brand": ("a", None)}
    np.testing.assert_equal(history.payoffs, [[1.5, np.nan], [2, 3]])
    for row, cause in {
        "mug,1,5,1.5,0,-8,0.3,a": "late",
        "mug,1,5,1.5,1,1,0.3,b": "row 7, column 'brand'",
    }.items():
        with pytest.raises(sw.InputError, match=cause):
            sw.read_history(saved(log + row), **options)


@pytest.mark.filterwarnings("ignore:.*is not Unicode")
@given(seeds)
def test_random_histories_come_back_from_random_layouts(tmp_path_factory, seed):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("log")
    names, arms = (
        ["café", "tea, green", 'a "b"', "007"][: rng.integers(1, 5)],
        [0.5, 4.25, 12, 1500][: rng.integers(2, 5)],
    )
    trials = rng.integers(1, 3000, (len(names), len(arms)))
    totals, comma, wide = rng.binomial(trials, 0.3), rng.random() < 0.4, rng.random() < 0.3
    kind = rng.choice(["text", "text", "json", "xlsx", "parquet"])
    spelt = [str(arm).replace(".", ",") if comma else arm for arm in arms]
    if wide:
        trials[:] = trials.max(axis=1, keepdims=True)
        rows = [
            {"Product": n, "N": int(trials[m, 0])} | dict(zip(map(str, spelt), totals[m].tolist(), strict=True))
            for m, n in enumerate(names)
        ]
        options = {"wide": True}
    else:
        rows = [
            {"Product": names[m], "Price": spelt[i], "N": int(n), "Sales": int(totals[m, i])}
            for (m, i), n in np.ndenumerate(trials)
        ]
        options = {"arm": "price", "reward": "sales"}
    frame = pl.DataFrame(rows, strict=False).select(rng.permutation(list(rows[0])))
    if kind == "text":
        content = frame.write_csv(
            separator=rng.choice(list(",;\t|")), line_terminator=rng.choice(["\n", "\r\n", "\n\n"])
        )
        (folder / "log").write_bytes(
            ("Tests\n\n" * rng.integers(2) + content).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
        )
    elif kind == "json":
        (folder / "log").write_text(json.dumps(rows) if rng.random() < 0.5 else "\n".join(map(json.dumps, rows)))
    else:
        with (folder / "log").open("wb") as file:
            frame.write_excel(file) if kind == "xlsx" else frame.write_parquet(file)
    history = sw.read_history(folder / "log", episode="product", trials="n", **options)
    assert (history.episodes, history.arms.names) == (tuple(names), tuple(arms))
    assert (history.trials.tolist(), history.totals.tolist()) == (trials.tolist(), totals.tolist())


def test_what_two_readings_fit_is_refused(saved, tmp_path):
    (tmp_path / "a.csv").write_text("price;bought\n1,250;1\n")
    (tmp_path / "b.csv").write_text("price,bought\n1.25,1\n")
    with pytest.raises(sw.InputError, match="`decimal`"):
        sw.read_history([tmp_path / "a.csv", tmp_path / "b.csv"], **TIMES | {"episode": None})
    with pytest.raises(sw.InputError, match="may begin with its year"):
        sw.read_history(saved("when,price,bought\n24-01-05,5,1\n"), **TIMES)
    with pytest.raises(sw.InputError, match="another unit"):
        sw.read_history(saved("when,price,bought\n2024-01-05,5 EUR,1\n2024-01-05,5 USD,1\n"), **TIMES)


def test_odd_names_are_names(saved, tmp_path):
    log = saved("product,price,visitors,sales\nx^2,None,9,1\nx^2,low,9,1\n\x1b[0m,low,9,1\n")
    assert cells(sw.read_history(log, **COUNTS, encoding="utf-8")) == "x^2 None 9 1; x^2 low 9 1; \x1b[0m low 9 1"
    study, names = sw.Study("s", sw.Arms([1]), storage=tmp_path / "s.db"), ("NA", "None", "#NV", "Err:5", "?", "'NA")
    study.describe({name: {} for name in names})
    study.export(tmp_path / "out.csv")
    assert sw.read_history(tmp_path / "out.csv", episode="episode", arm="arm", reward="reward").episodes == names


PLAIN = {"episode": "e", "arm": "a", "reward": "r"}
DAYS = PLAIN | {"trials": "n", "period": "d"}


@pytest.mark.parametrize("code", ["-999", "-999.0", "-999,00", "−999", "-999.000", "-99.90"])
def test_a_code_for_missing_is_matched_by_its_number(saved, code):
    path = saved(f"e;a;r\nx;1;2\nx;1;{code}\nx;2;-999.5\n")
    with pytest.warns(UserWarning, match="skipped 1 row"):
        history = sw.read_history(path, **PLAIN, family="gaussian", missing="skip", missing_values=[-999, -99.9])
    assert cells(history) == "x 1 1 2; x 2 1 -999.5"


def test_thousands_and_names_are_not_taken_for_a_code(saved):
    path = saved("e;a;r\n99.0;1;99.000\n99.0;2;2,5\n")
    history = sw.read_history(path, **PLAIN, family="gaussian", missing_values=[99])
    assert history.totals.tolist() == [[99_000, 2.5]]


@pytest.mark.parametrize("time", ["10", "1015", "101559"])
def test_a_date_and_time_with_nothing_between_is_no_unix_time(saved, time):
    path = saved(f"e,a,r,t\nx,1,1,20250304{time}\nx,2,0,20250405{time}\n")
    assert sw.read_history(path, **PLAIN, period="t:day").periods.names == ("2025-03-04", "2025-04-05")


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("e,1,10\nx,3,5\n\nE,2,20\ny,5,7\n", {"episode": "e", "wide": True, "family": "poisson"}, "second header"),
        ("e,a,r\nx,5 mg,1\nx,9 mg,0\n", PLAIN | {"scale": "log"}, "not '5 mg'"),
        ("e,a,r\nx,5,<0.05\n", PLAIN | {"family": "gaussian"}, "is not a number$"),
        ("e,a,r\nx,5,1\n,7,0\n", PLAIN, "as merged cells do"),
        ('{"data": [{"e": "x", "a": 1, "r": 1}]}', PLAIN, "lie under 'data'"),
        ('{"item": "x", "tags": ["new"]}', PLAIN, "unknown column 'e'"),
        ('[{"item": "x", "tags": [{"a": 1}]}, {"item": "y"}]', PLAIN, "unknown column 'e'"),
    ],
)
def test_a_refusal_names_the_remedy(saved, content, options, cause):
    with pytest.raises(sw.InputError, match=cause):
        sw.read_history(saved(content), **options)


@pytest.mark.parametrize(
    ("content", "options", "doubt"),
    [
        ("e,low,high,Mean\nx,2,4,3\n", {"episode": "e", "wide": True, "family": "poisson"}, "'Mean' looks like totals"),
        ("e,a,r (%)\nx,1,0.5\n", {"episode": "e", "arm": "a", "rate": "r (%)", "trials": 1000}, "shares of 1"),
        ("e,d,a,n,r\nx,10-Dec,1,9,1\nx,Dec 11,1,9,1\n", DAYS, "has no year"),
    ],
)
def test_what_may_be_misread_is_refused(saved, content, options, doubt):
    with pytest.raises(sw.InputError, match=doubt):
        sw.read_history(saved(content), **options)


@pytest.mark.parametrize("shown", ['0.0"%"', r"0.0\%"])
def test_a_percent_sign_that_is_only_shown_needs_percent(tmp_path, shown):
    with xlsxwriter.Workbook(path := tmp_path / "log.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["e", "a", "r"])
        sheet.write_row(1, 0, ["x", 1])
        sheet.write(1, 2, 0.5, book.add_format({"num_format": shown}))
    options = {"episode": "e", "arm": "a", "rate": "r", "trials": 1000}
    assert cells(sw.read_history(path, **options, percent=True)) == "x 1 1000 5"
    with pytest.raises(sw.InputError, match="shown with a % sign"):
        sw.read_history(path, **options)


def test_files_that_share_a_period_add_up_only_if_asked(tmp_path):
    for name, rows in {"a": "x,1,5,10,1", "b": "x,2,5,10,2", "c": "x,3,5,10,0\nx,1,5,10,3"}.items():
        (tmp_path / name).write_text(f"e,d,a,n,r\n{rows}\n")
    with warnings.catch_warnings(action="error"):
        assert cells(sw.read_history([tmp_path / "a", tmp_path / "b"], **DAYS)) == "x 5 20 3"
    with pytest.raises(sw.InputError, match=r"a, row 2 and .*c, row 3 have counts for the same"):
        sw.read_history([tmp_path / "a", tmp_path / "c"], **DAYS)
    assert cells(sw.read_history([tmp_path / "a", tmp_path / "c"], **DAYS, add_up=True)) == "x 5 30 4"


def test_a_feature_is_the_same_however_its_accents_are_composed(saved):
    path = saved("e,a,r,f\nx,1,1,caf\u00e9\nx,2,0,cafe\u0301\n")
    assert sw.read_history(path, **PLAIN, features="f").features == {"f": ("caf\u00e9",)}
