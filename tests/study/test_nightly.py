"""What changes from night to night must not change the past."""

import re

import numpy as np
import pytest

import slopewise as sw


def test_the_order_of_a_catalogue_does_not_decide_who_learns_from_whom(tmp_path):
    arms, kinds, trials = sw.Arms([1, 2, 3, 4]), np.arange(240) % 2, np.full((240, 4), 25)
    sales = np.random.default_rng(0).binomial(trials, np.array([[0.3, 0.2, 0.15, 0.1], [0.1, 0.15, 0.2, 0.3]])[kinds])
    study = sw.Study("s", arms, storage=tmp_path / "s.db", seed=0)
    study.import_history(sw.History(arms, trials, sales, features={"kind": ["ab"[kind] for kind in kinds]}))
    plans = study.plan(dict.fromkeys(range(240), 100))
    assert np.mean([plans[number][1 + 3 * kind] for number, kind in enumerate(kinds)]) > 85


def test_a_period_keeps_the_payoffs_and_a_preview_the_holdout_of_its_plan(tmp_path):
    study = sw.Study("s", sw.Arms([10, 20]), storage=tmp_path / "s.db", seed=0)
    mug = study.episode("mug", payoff=[5, 4], control=10)
    mug.allocate(200, holdout=0.5)
    mug.record(10, 5, trials=100), mug.record(20, 9, trials=100)
    study.episode("mug", payoff=[5, 40])
    assert study.gain().value == pytest.approx(9 * 4 - 5 * 5)
    assert [row.planned for row in mug.preview(100)[0].arms] == [50, 50]


def test_a_closed_product_does_not_hold_up_the_sheet_and_can_reopen(run, tmp_path):
    run("study", "new", "s.db", "--arms", "1,2")
    (tmp_path / "sheet.csv").write_text("episode,trials\nmug,10\njug,20\n")
    plan = "study", "plan", "s.db", "--all", "sheet.csv"
    assert "30 trials over 2" in run(*plan)
    run("study", "close", "s.db", "mug")
    assert "30 trials over 2" in run(*plan)
    assert (tmp_path / "splits.csv").read_text().count("mug") == 1
    run("study", "episode", "s.db", "mug", "--open")
    assert "30 trials over 2" in run(*plan)


def test_each_day_keeps_its_own_margins(tmp_path):
    def night(day, margins, **said):
        rows = "".join(
            f"mug,2025-03-{day},{arm},{m},100,{k}\n" for arm, m, k in zip((0, 10), margins, (10, 20), strict=True)
        )
        (tmp_path / "log.csv").write_text(f"e,day,a,m,n,k\n{rows}")
        columns = {"episode": "e", "period": "day", "arm": "a", "payoff": "m", "trials": "n", "reward": "k"}
        study.import_history(sw.read_history(tmp_path / "log.csv", **columns), **said)
        return round(study.gain().value)

    study = sw.Study("s", sw.Arms([0, 10]), storage=tmp_path / "s.db")
    for day in (10, 11, 12):
        study.plan({"mug": 200}, batch=f"2025-03-{day}", describe={"mug": {"control": 0, "payoff": [1, 1]}})
    assert [night(10, (10, 8)), night(12, (4, -1)), night(11, (2, 2))] == [60, 0, 20]
    assert study["mug"].arms.payoff.tolist() == [4, -1]
    study.episode("mug", payoff=[7, 7])
    with pytest.warns(UserWarning, match="payoff") as warned:
        assert night(10, (7, 7), replace=True) == 20
    code = re.search(r"`confirm` (\w+)", str(warned[0].message))[1]
    assert [night(10, (7, 7), stale=True), night(10, (7, 7), confirm=code)] == [20, 30]
