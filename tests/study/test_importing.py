import pytest
from helpers import PRICES, history

import slopewise as sw


def days(**cells):
    trials, totals = zip(*cells.values(), strict=True)
    return sw.History(PRICES, trials, totals, episodes=["a"] * len(cells), periods=list(cells))


def stored(study):
    periods = study["a"].counts.periods
    return dict(zip(periods.names, zip(periods.trials.tolist(), periods.totals.tolist(), strict=True), strict=True))


MON, TUE = ([10, 20, 0], [1, 2, 0]), ([5, 5, 5], [0, 1, 2])


def test_periods_count_once_however_the_file_grows(storage):
    study, later = sw.Study("s", PRICES, storage=storage), ([10, 20, 0], [3, 2, 0])
    files = [days(mon=MON), days(mon=MON), days(mon=later, tue=TUE), days(mon=MON), days(tue=TUE)]
    assert [study.import_history(file) for file in files] == [30, 0, 15, 0, 0]
    assert stored(study) == {"mon": later, "tue": TUE}
    fewer = ([8, 0, 0], [1, 0, 0])
    with pytest.raises(sw.InputError, match=r"period 'mon'.*would also delete.*arm 7: 2 from 20 trials"):
        study.import_history(days(mon=fewer))
    assert stored(study) == {"mon": later, "tue": TUE}
    assert study.import_history(days(mon=fewer), replace=True) == -22
    assert stored(study) == {"mon": fewer, "tue": TUE}


def test_a_refused_batch_says_what_replacing_would_delete(tmp_path):
    study, fixed = sw.Study("s", PRICES, storage=tmp_path / "s.db"), days(mon=([11, 20, 0], [1, 2, 0]))
    assert [study.import_history(days(mon=MON, tue=TUE), batch="week") for _ in range(2)] == [45, 0]
    with pytest.raises(sw.InputError, match=r"would also delete.*arm 9: 2 from 5 trials"):
        study.import_history(fixed, batch="week")
    assert study.import_history(fixed, batch="week", replace=True) == -14
    assert study.history.trials.tolist() == [[11, 20, 0]]
    assert study["a"].explain().arms[0].trials == 11


def test_an_imported_test_is_not_open_until_it_goes_on(tmp_path):
    study = sw.Study("s", PRICES, storage=tmp_path / "s.db")
    study.import_history(history([[9, 9, 9]] * 3, [[1, 2, 3]] * 3, ["a", "b", "c"]))
    assert study.open_episodes == ()
    study.plan({"b": 10})
    study["c"].record(5, 1)
    assert [entry.state for entry in study.summary()] == ["imported", "open", "open"]


def test_an_import_that_only_takes_rewards_away_is_warned_of(tmp_path):
    study = sw.Study("s", PRICES, storage=tmp_path / "s.db")
    study.import_history(days(mon=MON, tue=TUE))
    with pytest.warns(UserWarning, match="takes 2 off the rewards"):
        study.import_history(days(mon=(MON[0], [1, 0, 0])))
    with pytest.raises(sw.InputError, match="earlier imports had periods"):
        study.import_history(history([[50, 50, 50]], [[9, 9, 9]], ["a"], PRICES))
