import numpy as np
import pandas as pd
import pytest
from helpers import PRICES, history

import slopewise as sw


def test_batches_count_once(storage):
    study = sw.Study("s", PRICES, storage=storage)
    episode = study.episode("a")
    for _ in range(2):
        episode.record(5, 3, trials=10, batch="monday")
    with pytest.raises(sw.InputError, match="already has 3 from 10"):
        episode.record(5, 4, trials=10, batch="monday")
    assert study.history.totals.tolist() == [[3, 0, 0]]
    episode.record(5, 4, trials=12, batch="monday", replace=True)
    episode.record(5, 1), episode.record(5, 1)
    assert (study.history.trials[0, 0], study.history.totals[0, 0]) == (14, 6)


def test_imports_count_once_and_fail_whole(storage):
    study, first = sw.Study("s", PRICES, storage=storage), history([[10, 10, 0]], [[3, 2, 0]])
    grown = history([[15, 10, 4], [1, 0, 0]], [[4, 2, 1], [1, 0, 0]], ["a", "b"])
    assert [study.import_history(h) for h in (first, first, grown, first, grown)] == [20, 0, 10, 0, 0]
    with pytest.raises(sw.InputError, match="not the same export grown"):
        study.import_history(history([[5, 5, 5], [20, 9, 4]], [[0, 0, 0], [4, 2, 1]], ["new", "a"]))
    assert (study.history.episodes, study.history.trials.tolist()) == (("a", "b"), grown.trials.tolist())
    study.episode("a").record(5, 1)
    later = history([[30, 10, 4]], [[9, 2, 1]])
    with pytest.raises(sw.InputError, match="recorded directly"):
        study.import_history(later)
    assert study.import_history(later, replace=True) == 14
    assert study.import_history(history([[31, 10, 4]], [[9, 2, 1]])) == 1
    with pytest.warns(UserWarning, match="imported before"):
        assert [study.import_history(first, batch="extra") for _ in range(2)] == [20, 0]
    assert study.import_history(history([[0, 0, 7]], [[0, 0, 1]]), batch="extra", replace=True) == 7 - 20


def test_what_was_replaced_can_come_back(storage):
    study = sw.Study("s", PRICES, storage=storage)
    first, grown = history([[10, 10, 0]], [[3, 2, 0]]), history([[20, 20, 0]], [[6, 4, 0]])
    steps = [(first, False), (grown, False), (first, True), (grown, False)]
    assert [study.import_history(h, replace=replace) for h, replace in steps] == [20, 20, -20, 20]
    study.import_history(history([[5, 5, 0]], [[1, 1, 0]], ["b"]), batch="monday")
    study.import_history(history([[5, 0, 0]], [[1, 0, 0]], ["b"]), batch="monday", replace=True)
    study.episode("b").record(7, 2, trials=4, batch="monday")
    assert study.history.trials[1].tolist() == [5, 4, 0]


def test_a_replace_that_changes_no_count_still_says_that_imports_include_records(tmp_path):
    study = sw.Study("s", PRICES, storage=tmp_path / "s.db")
    study.episode("a").record(5, 3, trials=10)
    assert study.import_history(history([[10, 0, 0]], [[3, 0, 0]]), replace=True) == 0
    assert study.import_history(history([[15, 0, 0]], [[4, 0, 0]])) == 5


def test_one_repeated_episode_among_new_ones_is_warned_about(tmp_path):
    study = sw.Study("s", PRICES, storage=tmp_path / "s.db")
    study.import_history(history([[10, 10, 0]], [[3, 2, 0]]))
    with pytest.warns(UserWarning, match="imported before for 'a',"):
        study.import_history(history([[10, 10, 0], [9, 9, 9]], [[3, 2, 0], [1, 1, 1]], ["a", "b"]), batch="x")


@pytest.mark.parametrize(
    "names",
    [
        ["2026-01-01 10:00:00", "2026-01-01 10:00:00.000000", "2026-01-01T10:00"],
        [pd.Timestamp("2026-01-01 10:00:00.25"), np.datetime64("2026-01-01T10:00:00.250"), "2026-01-01 10:00:00.25"],
        [np.datetime64("2026-01-01"), pd.Timestamp("2026-01-01"), "2026-01-01"],
        [True, "true", "TRUE"],
    ],
)
def test_times_and_booleans_are_one_episode_in_every_format(names, tmp_path):
    study = sw.Study("s", PRICES, storage=tmp_path / "s.db")
    assert [study.import_history(history([[1, 0, 0]], [[1, 0, 0]], [name])) for name in names] == [1, 0, 0]


def test_an_episode_is_one_however_its_name_was_saved(tmp_path):
    study = sw.Study("s", PRICES, storage=tmp_path / "s.db")
    for name in (7, "7.0", " 7", "2026-01-01", "2026-01-01 00:00:00"):
        study.import_history(history([[1, 0, 0]], [[1, 0, 0]], [name]))
    assert (study.history.episodes, study.history.trials.sum()) == ((7, "2026-01-01"), 2)
