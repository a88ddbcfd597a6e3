import csv

import numpy as np
import pytest
from helpers import FIXTURES

import slopewise as sw
from slopewise.study.export import read_export


def test_an_export_keeps_types_and_settings(tmp_path):
    arms = sw.Arms([[1, 2], [3, 4], [5, 7]], names=[(1, "a"), "007", 2.0], scale="log", family="poisson", goal="min")
    study = sw.Study("s", arms, storage=tmp_path / "s.db")
    study.episode(("x", 1)).record("007", 12, trials=3)
    study.episode("Total").close()
    study.retire_arm(2.0)
    study.export(tmp_path / "out.csv")
    for path in (tmp_path / "out.csv", FIXTURES / "export-1.csv"):
        back = read_export(path)
        assert (back.history.arms, back.history.episodes) == (arms, (("x", 1), "Total"))
        assert (back.retired, back.closed) == ([2.0], ["Total"])
        assert back.history.totals.tolist() == [[0, 12, 0], [0, 0, 0]]


def test_the_export_reads_back_and_holds_no_formula(tmp_path):
    names = ["=1+1", "+x", "'=quoted", " padded ", "'tis", 'a,"b"\nc', "@é"]
    arms = sw.Arms(None, names=names, payoff=np.arange(7) / 3, family="gaussian")
    study = sw.Study("s", arms, storage=tmp_path / "s.db")
    for reward in (-1.5, 0.1):
        study.episode("-cmd").record("=1+1", reward)
    study.episode("empty")
    study.export(tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert not any(cell[0] in "=+-@" for row in csv.reader(file) for cell in row[:2])
    columns = {name: name for name in ("episode", "arm", "trials", "reward", "payoff", "squares")}
    back, original = sw.read_history(tmp_path / "out.csv", **columns, family="gaussian"), study.history
    assert (back.arms, back.episodes) == (arms, original.episodes)
    assert np.array([back.trials, back.totals, back.squares]) == pytest.approx(
        np.array([original.trials, original.totals, original.squares])
    )
    with pytest.raises(sw.InputError, match="is a database"):
        study.export(tmp_path / "s.db")
