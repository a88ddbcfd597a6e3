import tempfile

import numpy as np
import pytest
from helpers import PRICES, confirmed, history
from hypothesis import given
from hypothesis import strategies as st

import slopewise as sw


def days(**cells):
    trials, totals = zip(*cells.values(), strict=True)
    return sw.History(PRICES, trials, totals, episodes=["a"] * len(cells), periods=list(cells))


def stored(study):
    periods = study["a"].counts.periods
    return dict(zip(periods.names, zip(periods.trials.tolist(), periods.totals.tolist(), strict=True), strict=True))


MON, TUE = ([10, 20, 0], [1, 2, 0]), ([5, 5, 5], [0, 1, 2])


def test_a_row_that_has_only_grown_is_taken_and_any_other_needs_a_word(storage):
    study, later = sw.Study("s", PRICES, storage=storage), ([10, 20, 0], [3, 2, 0])
    files = [days(mon=MON), days(mon=MON), days(mon=later, tue=TUE), days(tue=TUE)]
    assert [study.import_history(file) for file in files] == [30, 0, 15, 0]
    with pytest.raises(sw.InputError, match=r"period 'mon', arm 5: the study has 3 from 10 trials, and the file 1"):
        study.import_history(days(mon=MON, wed=TUE))
    assert stored(study) == {"mon": later, "tue": TUE}
    assert study.import_history(days(mon=MON, wed=TUE), stale=True) == 15
    fewer = ([8, 0, 0], [1, 0, 0])
    assert ((account := confirmed(study, days(mon=fewer), replace=True)), account.emptied) == (-22, 1)
    with pytest.raises(sw.InputError, match="stale"):  # it is from before the correction
        study.import_history(days(mon=later))
    assert stored(study) == {"mon": fewer, "tue": TUE, "wed": TUE}


def test_a_file_for_one_arm_replaces_no_other_arms_rows(tmp_path):
    study = sw.Study("s", PRICES, storage=tmp_path / "s.db")
    for price in (5, 7):
        study.import_history(sw.History(sw.Arms([price]), [[9]], [[1]], episodes=["a"], periods=["mon"]), replace=True)
    assert stored(study) == {"mon": ([9, 9, 0], [1, 1, 0])}


def test_totals_without_periods_and_rows_with_them_do_not_mix_unasked(tmp_path):
    study = sw.Study("s", PRICES, storage=tmp_path / "s.db")
    study.import_history(history([[15, 25, 5]], [[1, 3, 2]]))
    for replace in (False, True):
        with pytest.raises(sw.InputError, match="45 trials that were imported without periods"):
            study.import_history(days(tue=TUE), replace=replace)
    assert study.import_history(days(tue=TUE), extra=True, dry_run=True) == 15
    assert study.import_history(days(mon=MON, tue=TUE), replace=True) == 0
    with pytest.raises(sw.InputError, match="name this one's too"):
        study.import_history(history([[50, 50, 50]], [[9, 9, 9]]))


def test_a_file_of_late_outcomes_counts_once(storage):
    study, late = sw.Study("s", PRICES, storage=storage), days(mon=([0, 0, 0], [2, -1, 0]))
    with pytest.raises(sw.InputError, match="needs at least one trial"):
        study.import_history(late)
    study.import_history(days(mon=MON))
    assert [(account.new, account.already) for account in map(study.import_history, [late, late, days(mon=MON)])] == [
        (2, 0),
        (0, 2),
        (0, 2),
    ]
    more = days(mon=([0, 0, 0], [1, 0, 0]))
    with pytest.raises(sw.InputError, match="name of its own"):
        study.import_history(more)
    study.import_history(more, batch="wednesday's")
    assert stored(study) == {"mon": (MON[0], [4, 1, 0])}
    assert study.import_history(days(mon=(MON[0], [5, 1, 0]))).corrected == 1
    assert (study.import_history(late).already, stored(study)) == (2, {"mon": (MON[0], [5, 1, 0])})
    with pytest.raises(sw.InputError, match="reward but no trial"):
        sw.learn(late)


cells = st.tuples(st.integers(0, 3), st.integers(0, 3)).map(lambda cell: (sum(cell), cell[1]))
exports = st.dictionaries(
    st.tuples(st.sampled_from("ab"), st.integers(1, 5)), st.tuples(cells, cells, cells), min_size=1
)


@given(st.lists(st.tuples(exports, st.booleans(), st.booleans()), max_size=6))
def test_any_exports_leave_what_was_last_sent_for_each_day(nights):
    """Thin counts, so that days are often alike. Without `replace`, a file is taken whole or refused whole."""
    with tempfile.TemporaryDirectory() as folder:
        study, truth = sw.Study("s", PRICES, storage=f"{folder}/s.db"), {}
        for export, replace, twice in nights:
            rows = {(name, f"2025-03-0{day}"): row for (name, day), row in export.items()}
            counts, (episodes, periods) = np.array(list(rows.values())), zip(*rows, strict=True)
            file = sw.History(PRICES, counts[..., 0], counts[..., 1], episodes=episodes, periods=periods)
            sent = {
                (*key, arm): cell for key, row in rows.items() for arm, cell in enumerate(row) if cell[0] or replace
            }
            shrinks = any(np.less(cell, truth.get(key, (0, 0))).any() for key, cell in sent.items())
            try:
                account = confirmed(study, file, replace=replace, batch="night" if twice else None)
            except sw.InputError:
                assert not replace
                assert any(truth.get(key, cell) != cell for key, cell in sent.items())
            else:
                assert replace or not shrinks
                assert account.rows == np.count_nonzero(counts[..., 0])
                truth |= sent
                assert not twice or study.import_history(file, replace=replace).already == account.rows
            whole = study.history
            found = {
                (name, period.key, arm): tuple(cell[:2])
                for name, past in zip(whole.episodes, whole.pasts, strict=True)
                for period in past.log
                for arm, cell in enumerate(period.counts.T.tolist())
                if cell[0]
            }
            assert found == {key: cell for key, cell in truth.items() if cell[0]}
            assert all([period.key for period in past.log] == sorted(past.log.places) for past in whole.pasts)


def test_days_give_the_same_study_in_any_order(storage):
    rng, results = np.random.default_rng(0), []
    dates, sales = (
        [str(day) for day in np.arange("2025-01-01", "2025-02-10", dtype="datetime64[D]")],
        rng.integers(5, 30, (40, 3)),
    )
    for name, order in {"in order": range(40), "shuffled": rng.permutation(40)}.items():
        study = sw.Study(name, sw.Arms([5, 7, 9]), storage=storage, seed=0)
        for day in order:
            margins = [[1 + day, 2, 3]]
            study.import_history(
                sw.History(study.arms, [[90] * 3], [sales[day]], episodes=["a"], periods=[dates[day]], payoffs=margins)
            )
        results.append(
            (stored(study), list(stored(study)), study["a"].explain().table(), study["a"].arms.payoff.tolist())
        )
    assert results[0] == results[1]
    assert results[0][1] == dates


def test_an_imported_test_is_not_open_until_it_goes_on(tmp_path):
    study = sw.Study("s", PRICES, storage=tmp_path / "s.db")
    study.import_history(history([[9, 9, 9]] * 3, [[1, 2, 3]] * 3, ["a", "b", "c"]))
    assert study.open_episodes == ()
    study.plan({"b": 10})
    study["c"].record(5, 1)
    assert [entry.state for entry in study.summary()] == ["imported", "open", "open"]
