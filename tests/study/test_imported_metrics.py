"""A file's other metrics follow its counts, beside those that were recorded."""

import polars as pl
import pytest
from helpers import PRICES

import slopewise as sw


@pytest.fixture
def study(tmp_path):
    return sw.Study("s", PRICES, storage=tmp_path / "s.db", seed=0)


def send(study, trials, returns, **options):
    rows = {"product": "mug", "price": [5], "day": "2025-03-01", "n": trials, "orders": 20, "returns": returns}
    columns = {"episode": "product", "arm": "price", "period": "day", "trials": "n", "reward": "orders"}
    study.import_history(
        sw.read_history(pl.DataFrame(rows), **columns, metrics=["returns"], randomised=True), **options
    )
    row = study["mug"].explain().arms[0]
    return row.trials, round(row.metrics["returns"].estimate * row.trials)


@pytest.mark.parametrize("recorded", [100, 500])
def test_extra_trials_add_their_metrics_once(study, recorded):
    study.episode("mug").record(5, 9, trials=recorded, period="2025-03-01", metrics={"returns": 3})
    assert send(study, 200, 5, extra=True) == (recorded + 200, 8)
    assert send(study, 200, 5, extra=True) == (recorded + 200, 8)
    assert send(study, 200, 5) == (recorded + 200, 8)
    assert send(study, 250, 7, extra=True) == (recorded + 250, 10)
    with pytest.raises(sw.InputError, match="'returns': the study has 7, and the file 6"):
        send(study, 250, 6, extra=True)
    assert send(study, 250, 6, extra=True, replace=True) == (recorded + 250, 9)


def test_a_file_that_includes_the_records_replaces_their_metrics(study):
    study.episode("mug").record(5, 9, trials=100, period="2025-03-01", metrics={"returns": 3})
    assert send(study, 200, 5, replace=True) == (200, 5)


def test_distinct_says_nothing_of_how_dates_are_spelt(study):
    history = sw.History(PRICES, [[9] * 3], [[1] * 3], episodes=["mug"], periods=["03/10/2025"])
    with pytest.raises(sw.InputError, match="year-month-day"):
        study.import_history(history, distinct=True)
