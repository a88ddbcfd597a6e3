import shutil

import pytest
from helpers import FIXTURES, history

import slopewise as sw
from slopewise.cli.study.opening import open_study

TRIALS, TOTALS = [[521, 521, 1], [15, 30, 6], [20, 10, 10]], [[102, 29, 1], [4, 8, 1], [5, 2, 1]]


@pytest.fixture
def study(tmp_path):
    return open_study(str(shutil.copy(FIXTURES / "study-0001-days.db", tmp_path / "old.db")), None)


def periods(episode):
    found = episode.counts.periods
    return dict(zip(found.names, zip(found.trials.tolist(), found.totals.tolist(), strict=True), strict=True))


def test_it_opens_whole_with_planned_and_imported_batches_as_periods(study):
    assert (study.history.trials.tolist(), study.history.totals.tolist()) == (TRIALS, TOTALS)
    assert [entry[:2] for entry in study.summary()] == [("mug", "open"), ("jug", "open"), ("pot", "closed")]
    assert periods(study["mug"]) == {
        "(start)": ([1, 1, 1], [1, 0, 1]),
        "monday": ([500, 20, 0], [100, 4, 0]),
        "tuesday": ([20, 500, 0], [1, 25, 0]),
    }
    assert periods(study["jug"]) == {
        "(start)": ([0, 0, 1], [0, 0, 1]),
        "week 1": ([10, 10, 0], [3, 2, 0]),
        "week 2": ([5, 20, 5], [1, 6, 0]),
    }
    assert study["pot"].counts.periods is None


def test_what_is_sent_again_counts_nothing_twice(study):
    assert study["mug"].record(5, 100, trials=500, batch="monday") == 0
    assert study["jug"].record(9, 1, batch="order 3") == 0
    assert study.import_history(history([[5, 20, 5]], [[1, 6, 0]], ["jug"], study.arms), batch="week 2") == 0
    assert study.import_history(history(TRIALS[2:], TOTALS[2:], ["pot"], study.arms)) == 0
    with pytest.raises(sw.InputError, match="already has 25 from 500"):
        study["mug"].record(7, 26, trials=500, batch="tuesday")
    assert (study.history.trials.tolist(), study.history.totals.tolist()) == (TRIALS, TOTALS)
    assert study.import_history(history([[25, 10, 10]], [[6, 2, 1]], ["pot"], study.arms)) == 5


def test_the_pending_plan_goes_on(study):
    mug = study["mug"]
    before = mug.explain().arms[0].pending
    assert mug.record(5, 9, trials=100, batch="wednesday") == 100
    assert mug.explain().arms[0].pending == before - 100
    assert periods(mug)["wednesday"] == ([100, 0, 0], [9, 0, 0])
