import numpy as np
import pandas as pd
import pytest
from helpers import PRICES, confirmed, history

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


def test_totals_so_far_count_once_and_fail_whole(storage):
    study, first = sw.Study("s", PRICES, storage=storage), history([[10, 10, 0]], [[3, 2, 0]])
    grown = history([[15, 10, 4], [1, 0, 0]], [[4, 2, 1], [1, 0, 0]], ["a", "b"])
    assert [study.import_history(h) for h in (first, first, grown, grown)] == [20, 0, 10, 0]
    with pytest.raises(sw.InputError, match="`stale`"):
        study.import_history(history([[5, 5, 5], [20, 9, 4]], [[0, 0, 0], [4, 2, 1]], ["new", "a"]))
    assert (study.history.episodes, study.history.trials.tolist()) == (("a", "b"), grown.trials.tolist())
    assert study.import_history(first, stale=True).left_out == {"older than what the study has": 1}
    study.episode("a").record(5, 1)
    later = history([[30, 10, 4]], [[9, 2, 1]])
    with pytest.raises(sw.InputError, match="1 from 1 trials came by the server"):
        study.import_history(later)
    assert study.import_history(later, replace=True) == 14
    assert [study.import_history(first, batch="more") for _ in range(2)] == [20, 0]
    with pytest.raises(sw.InputError, match="name of its own"):
        study.import_history(history([[11, 10, 0]], [[3, 2, 0]]), batch="more")
    assert confirmed(study, history([[0, 0, 7]], [[0, 0, 1]]), batch="more", replace=True) == 7 - 20


def test_a_recorded_batch_that_is_a_period_is_that_periods_row(storage):
    study = sw.Study("s", PRICES, storage=storage)
    study.import_history(history([[5, 5, 0]], [[1, 1, 0]], ["b"]), batch="monday")
    confirmed(study, history([[5, 0, 0]], [[1, 0, 0]], ["b"]), batch="monday", replace=True)
    assert [study["b"].record(*cell, batch="monday") for cell in ((7, 0), (7, 0))] == [1, 0]
    assert study["b"].record(5, 1, trials=5, batch="monday") == 0
    assert study.history.trials.tolist() == [[5, 1, 0]]


@pytest.mark.parametrize(
    ("known", "new"), [("00123", 123), ("Blue mug", "blue  mug"), ("SKU-7", "sku-007"), ("a b", "ab")]
)
def test_a_name_that_is_nearly_a_known_one_is_refused_unless_distinct(known, new, tmp_path):
    study, file = sw.Study("s", PRICES, storage=tmp_path / "s.db"), history([[1, 0, 0]], [[1, 0, 0]], [new])
    study.episode(known)
    for call in (lambda: study.import_history(file), lambda: study.episode(new), lambda: study.plan({new: 5})):
        with pytest.raises(sw.InputError, match="only in case, spaces or leading zeros"):
            call()
    assert (study.import_history(file, distinct=True), list(study)) == (1, [known, new])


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
