"""Files and exports that only just fit what a study has."""

import pytest
from helpers import PRICES

import slopewise as sw
from slopewise.study import create, read_export


@pytest.mark.parametrize("sales", [8, 250])
def test_totals_cannot_correct_a_dated_period(sales, tmp_path):
    study = sw.Study("s", PRICES, storage=tmp_path / "s.db")
    study.import_history(sw.History(PRICES, [[100] * 3], [[10] * 3], episodes=["mug"], periods=["2025-03-02"]))
    with pytest.raises(sw.InputError, match="does not say in which period"):
        study.import_history(sw.History(PRICES, [[300] * 3], [[30, sales, 30]], episodes=["mug"]), replace=True)
    assert study.history.totals.tolist() == [[10] * 3]


def test_a_computed_price_is_the_price_that_it_rounds_to(tmp_path):
    space = sw.Space({"price": sw.Axis(0, 100)})
    study = sw.Study("s", space, storage=tmp_path / "s.db")
    mug = study.episode("mug", arms=space.arms([27.99, 27.99 + 5]))
    study.import_history(sw.History(space.arms([27.99, 32.99]), [[10, 20]], [[1, 2]], episodes=["mug"]))
    assert mug.counts.trials.tolist() == [[10, 20]]


@pytest.mark.parametrize("how", ["retired", "not allowed"])
def test_an_export_is_restored_though_a_kept_arm_is_no_longer_on_offer(how, tmp_path):
    study = sw.Study("s", PRICES, storage=tmp_path / "s.db")
    study.import_history(sw.History(PRICES, [[100] * 3] * 2, [[10] * 3] * 2, episodes=["mug", "jug"]))
    study["mug"].close(keep=9)
    study["jug"].close(keep=5)
    study.retire_arm(9) if how == "retired" else study.episode("mug", allowed=[5, 7])
    study.export(tmp_path / "out.csv")
    copy, _ = create("s", read_export(tmp_path / "out.csv"), str(tmp_path / "copy.db"))
    copy.export(tmp_path / "again.csv")
    assert (copy.summary(), copy["mug"].allowed, copy["jug"].assign("ann")) == (study.summary(), (5, 7), 5)
