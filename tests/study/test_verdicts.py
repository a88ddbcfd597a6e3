"""What a verdict checks before it is given: the split, the limits, the variances, and that stopping is safe."""

import csv
import json
import math
from pathlib import Path

import numpy as np
import pytest

import slopewise as sw
from slopewise.model import traffic

NAMES = sw.Arms(names=["A", "B"])
COLUMNS = {"episode": "test", "arm": "arm", "trials": "visitors", "reward": "orders", "period": "day"}


@pytest.fixture(params=["bandit", "study"])
def make(request, tmp_path):
    made = []

    def decider(arms=NAMES, **options):
        made.append(arms)
        if request.param == "bandit":
            return sw.Bandit(arms, seed=0, **options)
        return sw.Study(f"s{len(made)}", arms, storage=tmp_path / "s.db", seed=0).episode("e", **options)

    return decider


def day(decider, cells, **options):
    decider.allocate(1000, min_share=0.5)
    for arm, (trials, sales) in zip("AB", cells, strict=True):
        decider.record(arm, sales, trials=trials, **options)


@pytest.mark.parametrize("period", [None, "monday"])
def test_lost_visits_raise_the_alarm_until_the_user_decides(make, period):
    for answer, outcome in (("accept", "wins"), ("leave_out", "go on")):
        decider = make(control="A")
        day(decider, [(70_000, 3500), (49_635, 3500)], period=period)
        day(decider, [(5000, 250), (5040, 250)])
        told = decider.explain()
        assert (told.alarms, told.outcome, told.faulty_periods) == (("split",), "go on", (period or "(plan 1)",))
        assert "B had 41.5%, and should have had 50.0%" in told.verdict
        assert getattr(decider, answer)() == list(told.faulty_periods)
        told = decider.explain()
        assert (told.alarms, told.outcome, told.arms[0].trials) == ((), outcome, 75_000 if answer == "accept" else 5000)
    assert told.arms[1].lift == pytest.approx(0, abs=0.02)
    with pytest.raises(sw.InputError, match="unknown period 'friday'"):
        decider.leave_out(["friday"])


def test_errors_of_different_periods_do_not_cancel(make):
    day(decider := make(), [(5500, 100), (4500, 100)])
    day(decider, [(4500, 100), (5500, 100)])
    assert len(decider.explain().faulty_periods) == 2


def test_caps_half_reported_days_single_choices_and_returning_visitors_raise_none(make):
    decider, rng = make(sw.Arms(names=list("ABC"))), np.random.default_rng(0)
    plan = decider.allocate(3000, caps={"A": 100}, min_share=0.01)
    decider.record("A", 5, trials=100)
    for arm in "BC":
        assert not decider.explain().alarms
        decider.record(arm, 500, trials=7 * plan[arm])
    decider.allocate(3000)
    decider.record(decider.choose(), 100, trials=5000), decider.record("A", 1, trials=10)
    assert not decider.explain().alarms
    decider, known = make(), np.zeros(2)
    for _ in range(5):
        plan = np.array(list(decider.allocate(10_000, min_share=0.1).values()))
        new = rng.multinomial(7000, plan / plan.sum())
        back = rng.multinomial(3000, known / known.sum()) if known.any() else 0
        for arm, trials, rate in zip("AB", (new + back).tolist(), (0.05, 0.07), strict=True):
            decider.record(arm, round(rate * trials), trials=trials)
        known += new
        assert not decider.explain().alarms


def test_an_alarmed_episode_adds_nothing_to_the_gain_or_to_others(storage):
    study = sw.Study("s", NAMES, storage=storage, seed=0)
    day(mug := study.episode("mug", control="A"), [(70_000, 3500), (49_635, 3500)])
    assert (study.gain().value, study.gain().doubted, study.episode("jug").explain().best) == (0, 119_635, None)
    mug.accept()
    assert (study.gain().value, study.episode("jug").explain().best) == (pytest.approx(3500 - 0.05 * 49_635), "B")


def write_two_tests():
    """Test x was split 9 to 1, and test y evenly."""
    Path("t.csv").write_text(
        "test,day,arm,visitors,orders\nx,1,A,9000,450\nx,1,B,1000,90\ny,1,A,5000,250\ny,1,B,5000,260\n"
    )


@pytest.fixture
def imported_as_even(run):
    """Makes the study s.db of the two tests, and says that both were split evenly."""
    write_two_tests()
    columns = [f"--{key}={name}" for key, name in COLUMNS.items()]
    run("study", "new", "s.db", "--from", "t.csv", *columns, "--split=even")


def copy_through_the_export(run):
    run("study", "export", "s.db")
    run("study", "new", "copy.db", "--from", "export.csv")


@pytest.mark.parametrize(("split", "trusted"), [("even", "y"), ({"A": 9, "B": 1}, "x")])
def test_an_imported_test_is_held_against_its_stated_split(split, trusted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_two_tests()
    history = sw.read_history("t.csv", **COLUMNS, split=split)
    assert [name for name, past in zip("xy", history.pasts, strict=True) if past.is_trusted] == [trusted]
    assert "1 episode whose traffic is in doubt" in str(sw.learn(history))


def test_only_the_imported_test_that_misses_its_split_has_an_alarm(run, imported_as_even):
    assert json.loads(run("study", "show", "s.db", "x", "--json"))["alarms"] == ["split"]
    assert json.loads(run("study", "show", "s.db", "y", "--json"))["alarms"] == []


def test_doubt_about_an_imported_split_goes_through_the_export(run, imported_as_even):
    copy_through_the_export(run)
    assert "No verdict" in run("study", "show", "copy.db", "x")
    run("study", "report", "copy.db", "x")
    assert "cannot be trusted" in Path("report.html").read_text()


def test_an_imported_period_that_misses_its_split_can_be_left_out(run, imported_as_even):
    copy_through_the_export(run)
    assert "Left out: 1." in run("study", "periods", "copy.db", "x", "--leave-out")
    assert "there are no results" in run("study", "show", "copy.db", "x")


def test_stating_the_true_split_gives_an_imported_test_its_verdict(run, imported_as_even):
    run("study", "episode", "s.db", "x", "--split", "A=9,B=1")
    assert "B wins" in run("study", "show", "s.db", "x")


def test_lift_is_that_of_the_ratio_of_two_rates(make):
    decider = make(control="A")
    decider.record("A", 5000, trials=100_000), decider.record("B", 5500, trials=100_000)
    control, row = decider.explain().arms
    half = 1.96 * math.sqrt(0.95 / 5000 + 0.945 / 5500)
    assert (control.lift, control.lift_low, control.lift_high) == (0, 0, 0)
    assert [row.lift, row.lift_low, row.lift_high] == pytest.approx(
        [0.1, 1.1 / math.exp(half) - 1, 1.1 * math.exp(half) - 1], abs=0.004
    )


@pytest.mark.parametrize("period", [None, 1])
def test_each_gaussian_arm_has_its_own_variance(make, period):
    decider = make(sw.Arms(names=["A", "B"], family="gaussian"))
    for arm, trials, deviation in (("A", 1000, 30), ("B", 9000, 3)):
        decider.record(arm, -5.0 * trials, trials=trials, squares=trials * (deviation**2 + 25), period=period)
    widths = [(row.high - row.low) / 3.92 for row in decider.explain().arms]
    assert widths == pytest.approx([30 / 1000**0.5, 3 / 9000**0.5], rel=0.12)


def test_a_clear_lead_settles_and_no_sale_settles_nothing(make):
    arms = sw.Arms(names=["A", "B"], family="gaussian")
    decider, idle = make(arms), make(arms)
    for arm, mean in {"A": 6.0, "B": 6.12}.items():
        decider.record(arm, 65e6 * mean, trials=65_000_000, squares=65e6 * (1600 + mean**2), period="spring")
        idle.record(arm, 0, trials=500, squares=0)
    assert (decider.explain().outcome, idle.explain().outcome, math.isnan(idle.explain().arms[0].high)) == (
        "wins",
        "go on",
        True,
    )


def test_an_arm_that_breaks_a_limit_loses_its_traffic_and_is_never_kept(make):
    decider = make(limits={"returns": sw.Limit(high=0.015)})
    decider.record("A", 400, trials=10_000), decider.record("B", 600, trials=10_000)
    assert (decider.explain().outcome, "not known to keep within" in decider.explain().verdict) == ("go on", True)
    (
        decider.record("A", 400, trials=10_000, metrics={"returns": 80}),
        decider.record("B", 600, trials=10_000, metrics={"returns": 260}),
    )
    told = decider.explain()
    assert (told.best, decider.best(), told.outcome) == ("A", "A", "wins")
    assert told.arms[1].metrics["returns"] == pytest.approx((0.026, 0.023, 0.029, 1), rel=0.03)
    assert (decider.allocate(100, min_share=0.1), decider.choose()) == ({"A": 100, "B": 0}, "A")


def test_metrics_come_by_file_batch_and_visitor_and_count_once(run):
    Path("t.csv").write_text("test,day,arm,visitors,orders,returns\nx,1,A,1000,50,10\nx,1,B,1000,90,40\n")
    study = sw.Study("s", NAMES, storage="s.db")
    for _ in range(2):
        study.import_history(sw.read_history("t.csv", **COLUMNS, metrics="returns"))
        run(
            "study",
            "record",
            "s.db",
            "x",
            "--arm=A",
            "--reward=50",
            "--trials=1000",
            "--metric=returns=30",
            "--batch=b",
            "--period=1",
        )
    assert [row.metrics["returns"].estimate for row in study["x"].explain().arms] == [0.02, 0.04]
    assert "returns: at most 0.03" in run("study", "episode", "s.db", "x", "--at-most", "returns=0.03")
    served = study.episode("y", allowed=["A"])
    for visitor in range(10):
        served.assign(visitor)
    assert [served.credit(3, 1, id="o", metrics={"returns": 1}) for _ in range(2)] == [True, False]
    assert served.explain().arms[0].metrics["returns"].estimate == 0.1


def test_stopping_waits_for_data_for_every_arm_and_for_a_week(make):
    assert (make().explain().best, make().explain(allowed=["A"]).outcome) == (None, "go on")
    for options, days in (({}, 7), ({"min_days": 2}, 2)):
        decider, outcomes = make(**options), []
        for number in range(1, 8):
            for arm in "AB":
                decider.record(arm, 2_000_000, trials=10_000_000, period=f"2025-03-0{number}")
            outcomes.append((told := decider.explain()).outcome)
        assert outcomes == ["go on"] * (days - 1) + ["stop"] * (8 - days)
    assert told.expected_loss < told.risk < 0.001


def test_safeguards_stay_until_they_are_changed(make):
    decider = make(sw.Arms(names=list("ABC")), control="A")
    for arm, orders in zip("ABC", (100, 200, 40), strict=True):
        decider.record(arm, orders, trials=1000, period="monday")
    decider.allocate(1000, min_share=0.05, holdout=0.2, max_loss=0.1)
    assert decider.allocate(1000) == {"A": 200, "B": 800, "C": 0}
    assert decider.allocate(1000, holdout=0, max_loss=math.inf) == {"A": 50, "B": 900, "C": 50}


def test_finding_keeps_the_runner_up_in_view(make):
    splits = []
    for aim in ("earn", "find"):
        decider = make(sw.Arms(names=list("ABC")), aim=aim)
        for arm, orders in zip("ABC", (1000, 920, 500), strict=True):
            decider.record(arm, orders, trials=10_000)
        splits.append(decider.allocate(20_000))
    assert splits[0]["B"] < 2000 < 6000 < splits[1]["B"] < 12_000
    assert splits[1]["C"] == 0
    with pytest.raises(sw.InputError, match="needs the default"):
        sw.Bandit(NAMES, aim="find", policy="thompson")


def test_a_plan_for_a_later_day_takes_no_visitor_now(storage, tmp_path):
    mug = (study := sw.Study("s", NAMES, storage=storage)).episode("mug")
    mug.allocate(10, allowed=["A"], batch="2020-01-01"), mug.allocate(10, allowed=["B"], batch="2999-01-01")
    assert (mug.assign("ann"), study.history.periods.names) == ("A", ("2020-01-01",))


def test_the_audit_export_is_enough_to_recompute_the_gain(tmp_path):
    study = sw.Study("s", NAMES, storage=tmp_path / "s.db", seed=0)
    study.import_history(sw.History(NAMES, [[500, 500]], [[10, 90]], episodes=["mug"], periods=["old"]))
    mug = study.episode("mug", control="A", payoff=[3, 2])
    day(mug, [(510, 20), (490, 40)]), day(mug, [(1000, 50), (990, 60)])
    study.export(tmp_path / "audit.csv", audit=True)
    rows = [
        row for row in csv.DictReader((tmp_path / "audit.csv").open(encoding="utf-8-sig")) if row["kind"] == "outcome"
    ]
    assert [row["origin"] for row in rows] == ["imported"] * 2 + ["planned"] * 4
    rows = [row for row in rows if row["gain"] == "counted"]
    earned = {id(row): float(row["reward"]) * float(row["payoff"]) for row in rows}
    base = {row["period"]: earned[id(row)] / int(row["trials"]) for row in rows if row["arm"] == row["control"]}
    assert sum(earned[id(row)] - base[row["period"]] * int(row["trials"]) for row in rows) == pytest.approx(
        study.gain().value
    )


def test_a_forecast_follows_the_size_of_the_lead_and_can_go_by_a_study(run):
    near, far = (sw.forecast(NAMES, 2000, means=[0.05, b], aim="find", runs=20, seed=0) for b in (0.06, 0.1))
    assert far.periods == 1 < 6 < near.periods < 20  # a fixed test of 80% power takes 8
    assert near.cost == pytest.approx(near.periods * 1000 * 0.01, rel=0.25)
    assert sw.forecast(NAMES, 100, means=[0.5, 0.5], horizon=3, runs=5, seed=0).periods == math.inf
    assert "A winner takes 1 period" in run("forecast", "--means", "0.05,0.1", "-n", 4000, "--runs", 5)
    sw.Study("s", NAMES, storage="s.db").import_history(sw.History(NAMES, [[5000] * 2] * 8, [[250, 500]] * 8))
    assert json.loads(run("forecast", "s.db", "-n", 2000, "--aim=find", "--runs", 10, "--json"))["periods"] <= 3
    with pytest.raises(sw.InputError, match="needs a guess"):
        sw.forecast(NAMES, 100)


@pytest.mark.parametrize("beside", ["a cap that is far off", "a single choice", "later periods"])
def test_the_alarm_outlasts(make, beside):
    decider = make()
    decider.allocate(1000, min_share=0.5, caps={"B": 10**6} if "cap" in beside else None)
    if beside == "a single choice":
        decider.choose()
    for period, lost in enumerate([0, 20_000] if beside == "later periods" else [20_000]):
        (
            decider.record("A", 3500, trials=70_000, period=period),
            decider.record("B", 3500, trials=70_000 - lost, period=period),
        )
    assert decider.explain().alarms == ("split",)


def test_results_that_lag_behind_their_plans_raise_no_alarm():
    bandit, plans = sw.Bandit(NAMES, seed=0), []
    for number in range(16):
        plans.append(bandit.allocate(5000, min_share=0.1))
        for arm, trials in plans[number - 6].items() if number >= 6 else ():
            bandit.record(arm, trials // {"A": 20, "B": 15}[arm], trials=trials, period=number - 6)
        assert not bandit.explain().alarms


def test_late_metrics_are_over_the_trusted_trials_and_amounts_are_not_counts(make):
    decider = make()
    for period in range(4):
        decider.record("A", 50, trials=1000, period=period)
        for _ in range(10):
            decider.record("A", 0, trials=0, period=period, metrics={"refunds": 50})
    decider.record("A", 0, period=3, metrics={"refunds": 0})
    decider.record("B", 0, period=2)
    decider.record("B", 0, period=3)
    decider.leave_out([0, 1, 2])
    refunds = decider.explain().arms[0].metrics["refunds"]
    assert refunds[:3] == pytest.approx((0.5, 0.26, 0.89), rel=0.1)  # as of ten events


def test_single_choices_keep_to_the_holdout_and_leave_an_arm_that_only_fails(make):
    decider, chosen = make(sw.Arms(names=list("ABC")), control="A"), []
    decider.allocate(0, holdout=0.25)
    for _ in range(40):
        chosen.append(arm := decider.choose())
        decider.fail(arm) if arm == "C" else decider.record(arm, arm == "B")
    assert (chosen.count("A") >= 9, chosen.count("C") <= 3) == (True, True)


def test_a_control_without_a_sale_leaves_the_lift_unbounded(make):
    decider = make(control="A")
    decider.record("A", 0, trials=500), decider.record("B", 5, trials=500)
    assert (decider.explain().arms[1].lift_high, "to any)" in str(decider.explain())) == (math.inf, True)


def test_an_export_keeps_the_safeguards_and_a_batch_its_metrics(run):
    mug = sw.Study("s", NAMES, storage="s.db").episode("mug", control="A")
    mug.record("A", 10, trials=1000, batch="b"), mug.record("B", 300, trials=1000, batch="b", metrics={"returns": 1})
    with pytest.raises(sw.InputError, match="already has 1 for the metric"):
        mug.record("B", 300, trials=1000, batch="b", metrics={"returns": 30})
    mug.record("B", 300, trials=1000, batch="b", metrics={"returns": 30}, replace=True)
    mug.allocate(100, holdout=0.2)
    run("study", "export", "s.db"), run("study", "new", "copy.db", "--from", "export.csv")
    copy = sw.Study("study", storage="copy.db")["mug"]
    assert (copy.allocate(100), copy.explain().arms[1].metrics["returns"].estimate) == ({"A": 20, "B": 80}, 0.03)


def test_a_metric_that_is_nearly_one_with_a_limit_is_refused(make):
    with pytest.raises(sw.InputError, match="only in case or spaces from 'returns'"):
        make(limits={"returns": sw.Limit(high=0.01)}).record("A", 1, metrics={"Returns": 1})


def test_many_records_without_an_event_say_no_more_than_one_does():
    bandit = sw.Bandit(sw.Arms(names=["a", "b"]), limits={"returns": sw.Limit(high=0.005)})
    bandit.record("a", 0, trials=150, metrics={"returns": 0})
    for _ in range(150):
        bandit.record("b", 0, metrics={"returns": 0})
    for row in bandit.explain().arms:
        assert row.metrics["returns"].high == pytest.approx(2.5 / 150, rel=0.2)  # Jeffreys' bound


def test_many_faulty_periods_are_found_with_few_looks(monkeypatch):
    bandit, looks, evidence = sw.Bandit(NAMES), [], traffic._evidence
    monkeypatch.setattr(traffic, "_evidence", lambda apart, *rest: looks.append(len(apart)) or evidence(apart, *rest))
    bandit.allocate(2000, min_share=0.5)
    for day in range(500):
        bandit.record("A", 50, trials=1500, period=day)
        bandit.record("B", 50, trials=500, period=day)
    bandit.allocate(2000)
    assert len(looks) < 30
    bandit.record("A", 50, trials=1000, period=500)
    assert len(bandit.explain().faulty_periods) == 500
    assert looks[-1] <= traffic.KEPT


def test_a_new_control_leaves_the_gain_so_far_as_it_was(tmp_path):
    study = sw.Study("s", NAMES, storage=tmp_path / "s.db")
    mug = study.episode("mug", control="A")
    for arm, trials in mug.allocate(2000, min_share=0.5, batch="2025-03-10").items():
        mug.record(arm, {"A": 50, "B": 80}[arm], trials=trials)
    study.episode("mug", control="B")
    study.export(tmp_path / "audit.csv", audit=True)
    rows = csv.DictReader((tmp_path / "audit.csv").read_text("utf-8-sig").splitlines())
    assert (study.gain().value, {row["control"] for row in rows if row["kind"] == "outcome"}) == (30, {"A"})


def test_shares_that_do_not_fit_are_refused_in_a_study_too(tmp_path):
    mug = sw.Study("s", NAMES, storage=tmp_path / "s.db").episode("mug", control="A")
    with pytest.raises(sw.InputError, match="with the holdout"):
        mug.allocate(100, min_share=0.3, holdout=0.8)


def test_an_arm_that_had_no_rival_has_not_won():
    bandit = sw.Bandit(sw.Arms([5]))
    bandit.record(5, 4, trials=100)
    assert (bandit.explain().settled, bandit.explain().verdict) == (
        False,
        "There is nothing to compare: only 5 has been tried.",
    )


def test_the_quick_bound_clears_no_traffic_that_the_full_check_faults():
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(300):
        size, periods = rng.choice([20, 100, 1000]), []
        for shares in rng.dirichlet([3] * 3, rng.integers(1, 6)):
            seen = rng.poisson(size * shares * [1, 1, rng.choice([1, 0.5])])
            periods.append(traffic.Planned([(1000 * shares).round().tolist()], [], seen.astype(float).tolist()))
        seen, planned = np.array([[own.seen for own in periods]]), np.array([[own.plans[0] for own in periods]])
        outcomes.add(
            (
                not traffic.may_be_faulty(seen, planned, np.zeros((1, len(periods)), bool))[0],
                any(traffic._faults(periods, np.ones(len(periods)), False)),
            )
        )
    assert outcomes == {(True, False), (False, False), (False, True)}


def test_a_closed_test_keeps_the_arm_that_it_last_moved_to(tmp_path):
    study = sw.Study("s", NAMES, storage=tmp_path / "s.db", seed=0)
    mug = study.episode("mug")
    for arm, orders in (("A", 60), ("B", 50)):
        mug.record(arm, orders, trials=1000, period="mon")
    mug.close()
    for late in (45, -25):
        mug.record("B", late, trials=0, period="mon")
    assert (study.changes("mug")[0].what, "B is kept" in mug.explain().verdict) == ("Now keeps B, on later data", True)


def test_the_splits_have_the_plan_in_force_and_every_later_one(tmp_path):
    study = sw.Study("s", NAMES, storage=tmp_path / "s.db")
    for day in ("2099-01-02", "2099-01-01", "2020-01-01", "2020-01-02"):
        study.plan({"mug": 100}, batch=day)
    assert [period for _, period, _ in study.splits()] == ["2020-01-02", "2099-01-01", "2099-01-02"]
