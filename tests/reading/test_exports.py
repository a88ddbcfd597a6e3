"""Ordinary exports that must be read right, or refused with their cause."""

import struct
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import slopewise as sw

PLAIN = {"episode": "e", "arm": "a", "trials": "n", "reward": "k"}
DAYS = PLAIN | {"period": "d"}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="log.csv"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return save


@pytest.mark.parametrize("label", ["Total: search", "Total", "Grand Total", "North Total", "Totals (all)", "Summe"])
@pytest.mark.parametrize("kind", ["csv", "json", "polars", "pandas", "xlsx"])
def test_a_row_of_totals_is_seen_in_any_column(label, kind, tmp_path):
    frame = pl.DataFrame({"shop": ["north", "Total Care", label], "e": "x", "a": 1, "n": [10, 20, 30], "k": 1})
    source = {"polars": frame, "pandas": pd.DataFrame(frame.to_dict(as_series=False))}.get(kind, tmp_path / "log")
    if kind in ("csv", "json", "xlsx"):
        getattr(frame, f"write_{kind.replace('xlsx', 'excel')}")(source := source.with_suffix(f".{kind}"))
    with pytest.raises(sw.InputError, match=r"row [34]: .* looks like totals"):
        sw.read_history(source, **PLAIN)
    assert [sw.read_history(source, **PLAIN, totals=way).trials.sum() for way in ("skip", "keep")] == [30, 60]


def test_a_column_that_always_says_total_marks_no_row(saved):
    assert sw.read_history(saved("scope,e,a,n,k\ntotal,x,1,10,1\ntotal,x,2,10,1\n"), **PLAIN).trials.sum() == 20


@pytest.mark.parametrize("options", [PLAIN, DAYS, PLAIN | {"period": "d:week"}])
@pytest.mark.parametrize("newest_first", [False, True])
def test_running_totals_are_read_when_told_and_else_refused(saved, options, newest_first):
    daily = np.random.default_rng(0).poisson([[[1000]], [[50]]], (2, 9, 2))

    def file(counts):
        rows = [f"x,2025-03-1{d},{a},{counts[0, d, a]},{counts[1, d, a]}" for d, a in np.ndindex(9, 2)]
        return saved("\n".join(["e,d,a,n,k", *rows[:: -1 if newest_first else 1]]))

    plain = sw.read_history(file(daily), **options)
    with pytest.raises(sw.InputError, match="`cumulative`"):
        sw.read_history(file(daily.cumsum(axis=1)), **options)
    running = sw.read_history(file(daily.cumsum(axis=1)), **options, cumulative=True)
    assert (running.periods or running).totals.tolist() == (plain.periods or plain).totals.tolist()
    assert running.trials.tolist() == plain.trials.tolist()
    with pytest.raises(sw.InputError, match="less than the running total"):
        sw.read_history(file(daily), **options, cumulative=True)


def test_a_refund_among_running_totals_goes_to_an_earlier_day(saved, tmp_path):
    history = sw.read_history(saved("e,d,a,n,k\nx,1,0,10,5\nx,2,0,12,4\nx,3,0,12,6\n"), **DAYS, cumulative=True)
    assert history.periods.totals.ravel().tolist() == [5, 1, 0]
    (study := sw.Study("s", sw.Arms([0]), storage=tmp_path / "s.db")).import_history(history)
    with pytest.raises(sw.InputError, match="from the first day"):
        study.import_history(sw.read_history(saved("e,d,a,n,k\nx,4,0,20,7\n"), **DAYS, cumulative=True))


@pytest.mark.parametrize(
    ("text", "options", "cause", "settled", "total"),
    [
        ("e,a,n,conv%\nx,0,1000,0.8\n", {"reward": None, "rate": "conv%"}, "`percent`", {"percent": True}, 8),
        ("e,a,n,conv%\nx,0,1000,0.8\n", {"reward": None, "rate": "conv%"}, "`percent`", {"percent": False}, 800),
        ("e,a,n,k\nx,0,1000,0.25\n", {}, "averages", {"rate": False}, 0.25),
        ("e,a,n,CTR\nx,0,1000,2.5\n", {"reward": "CTR"}, "averages", {"rate": False}, 2.5),
        ("e,n,A,Average\nx,9,2,2\n", {"arm": None, "reward": None, "wide": True}, "totals", {"totals": "skip"}, 2),
    ],
)
def test_a_doubt_is_refused_until_it_is_settled(saved, text, options, cause, settled, total):
    with pytest.raises(sw.InputError, match=cause):
        sw.read_history(saved(text), **PLAIN | options)
    assert sw.read_history(saved(text), **PLAIN | options | settled).totals.sum() == total


def test_a_short_row_is_refused_even_where_gaps_are_skipped(saved):
    with pytest.raises(sw.InputError, match="row 3: only 4 cells"):
        sw.read_history(saved("e,a,n,k,returns\nx,0,100,5,2\nx,10,6,2\n"), **PLAIN, missing="skip")


OURS, OTHER = "e,a,n,k\nx,red,100,5\nx,blue,100,8\n", "country,visits,sales,refunds\n" + "north,120,9,1\n" * 150


@pytest.mark.parametrize(
    "text",
    [
        f"{OURS}\n{OTHER}",
        f"{OTHER}\n{OURS}",
        f"# Users\nday,users\n1,5\n\n# Ads, by banner\n{OURS}\n# Sales\n# all\n{OTHER}",
    ],
)
def test_one_of_several_stacked_tables_is_read(saved, text):
    with pytest.warns(UserWarning, match="other tables have"):
        assert sw.read_history(saved(text), **PLAIN).totals.tolist() == [[5, 8]]


def test_a_row_under_a_gap_is_not_taken_for_another_table(saved):
    assert sw.read_history(saved(f"{OURS}\ny,red,100,1\n"), **PLAIN).totals.sum() == 14
    with pytest.raises(sw.InputError, match="missing"):
        sw.read_history(saved(f"{OURS}\ny,red,n/a,n/a\ny,blue,100,1\n"), **PLAIN)
    with pytest.raises(sw.InputError, match="second table has these columns"):
        sw.read_history(saved(f"{OURS}\ne,a,k,n\ny,blue,1,100\n"), **PLAIN)


def test_an_arm_can_be_named_by_its_file_or_sheet(saved, tmp_path):
    files = [saved(f"e,n,k\nx,10,{k}\n", f"{name}.csv") for name, k in (("7.5", 1), ("5", 2))]
    history = sw.read_history(files, episode="e", trials="n", reward="k")
    assert (history.arms.names, history.totals.tolist()) == ((5, 7.5), [[2, 1]])
    with xlsxwriter.Workbook(tmp_path / "spring.xlsx") as book:
        for name, k in (("old", 1), ("new", 2)):
            book.add_worksheet(name).write_column(0, 0, ["k", k % 2, 1])
    history = sw.read_history(tmp_path / "spring.xlsx", episode=None, reward="k", sheet="*")
    assert (history.episodes, history.arms.names, history.totals.tolist()) == (("spring",), ("old", "new"), [[2, 1]])


@pytest.mark.parametrize("unit", [1, 10**3, 10**6, 10**9])
def test_unix_times_in_any_unit(saved, unit):
    history = sw.read_history(saved(f"e,d,a,n,k\nx,{1741600000 * unit},0,9,1\n"), **PLAIN, period="d:day")
    assert history.periods.names == ("2025-03-10",)


def test_each_file_has_its_own_decimal_mark(saved):
    files = [
        saved("e,a,n,k\nx,12.5,10,1\nx,1.250,10,2\n", "a.csv"),
        saved("e;a;n;k\ny;15,5;10;3\ny;1.250;10;4\n", "b.csv"),
    ]
    assert sw.read_history(files, **PLAIN).arms.names == (1.25, 12.5, 15.5, 1250)
    with pytest.raises(sw.InputError, match="`decimal`"):
        sw.read_history([*files, saved("e,a,n,k\nz,2.500,10,1\n", "c.csv")], **PLAIN)


def workbook(path, cell=7, number_format="General"):
    book = openpyxl.Workbook()
    book.active.append(["e", "a", "n", "k", "note"])
    book.active.append(["x", 0, 100, cell, "=1+1"])
    book.active["D2"].number_format = number_format
    book.save(path)
    return path


@pytest.mark.parametrize("number_format", ["#,##0_%", "0*%", "[$%-409]0", "#,##0_);(#,##0)"])
def test_a_percent_sign_that_is_padding_is_none(tmp_path, number_format):
    assert sw.read_history(workbook(tmp_path / "a.xlsx", 7, number_format), **PLAIN).totals.sum() == 7


def test_a_formula_without_a_value_is_refused_only_where_it_is_read(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "b.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["e", "a", "n", "k"])
        sheet.write_row(1, 0, ["x", 0, 100, "=3+4"])
    for path in (workbook(tmp_path / "a.xlsx", "=3+4"), tmp_path / "b.xlsx"):
        with pytest.raises(sw.InputError, match="row 2, column 'k': its formula was never calculated"):
            sw.read_history(path, **PLAIN, missing="skip")


def test_strict_open_xml(tmp_path):
    with zipfile.ZipFile(workbook(tmp_path / "a.xlsx")) as usual, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as strict:
        for name in usual.namelist():
            xml = usual.read(name).replace(
                b"schemas.openxmlformats.org/spreadsheetml/2006", b"purl.oclc.org/ooxml/spreadsheetml"
            )
            strict.writestr(
                name,
                xml.replace(
                    b"schemas.openxmlformats.org/officeDocument/2006/rel", b"purl.oclc.org/ooxml/officeDocument/rel"
                ),
            )
    assert sw.read_history(tmp_path / "b.xlsx", **PLAIN).totals.sum() == 7


@pytest.mark.parametrize("start", [(0x809, 8, 0, 0x10, 0, 0), (0x409, 6, 0, 0x10, 0), (0x809, 8, 0x500, 0x10, 0, 0)])
def test_an_xls_file_with_no_cell_formats(tmp_path, start):
    content = struct.pack(f"<{len(start)}H", *start)
    for row, cells in enumerate([["e", "a", "n", "k"], ["mug", 0, 100, 7]]):
        for column, cell in enumerate(cells):
            if isinstance(cell, str):
                content += struct.pack("<6H", 0x204, 8 + len(cell), row, column, 0, len(cell)) + cell.encode()
            else:
                content += struct.pack("<5Hd", 0x203, 14, row, column, 0, cell)
    (tmp_path / "a.xls").write_bytes(content + struct.pack("<2H", 0xA, 0))
    assert sw.read_history(tmp_path / "a.xls", **PLAIN).totals.tolist() == [[7]]
