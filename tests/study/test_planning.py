import csv

import numpy as np
import pytest
from helpers import history

import slopewise as sw

ARMS = sw.Arms([0, 10, 20])


@pytest.fixture
def study(tmp_path):
    return sw.Study("s", ARMS, storage=tmp_path / "s.db", seed=0)


def pending(episode):
    return [row.pending for row in episode.explain().arms]


def test_a_plan_is_stored_whole_or_not_at_all(storage):
    study = sw.Study("s", ARMS, storage=storage, seed=0)
    study.episode("done").close()
    study.episode("mug")
    for trials, options, words in [
        ({"mug": 9, "new": -1}, {}, "new"),
        ({"mug": 9, "new": 9}, {"holdout": 0.5, "describe": {"mug": {"control": 0}}}, "new"),
        ({"mug": 9, "new": 9}, {"describe": {"mug": {"control": 0}, "new": {"allowed": [3]}}}, "new"),
        ({"mug": 9}, {"describe": {"new": {"control": 0}}}, "this plan does not"),
    ]:
        with pytest.raises(sw.InputError, match=words):
            study.plan(trials, **options)
    assert (list(study), study["mug"].control, pending(study["mug"])) == (["done", "mug"], None, [0, 0, 0])
    plan = study.plan({"mug": 90, "new": 30}, describe={"new": {"control": 10, "features": {"size": 2}}})
    assert [pending(study[name]) for name in plan] == [[30] * 3, [10] * 3]
    assert (study["new"].control, study["new"].features) == (10, {"size": 2})


def test_planning_a_batch_again_replaces_it_and_the_audit_has_both(storage, tmp_path):
    study = sw.Study("s", ARMS, storage=storage, seed=0)
    study.plan({"mug": 900}, batch="mon")
    plan = study.plan({"mug": 60}, batch="mon", describe={"mug": {"allowed": [0, 20], "payoff": [2, 2, 2]}})
    assert (plan, pending(study["mug"])) == ({"mug": {0: 30, 20: 30}}, [30, 0, 30])
    study.import_history(history([[30, 0, 29]], [[3, 0, 5]], ["mug"], ARMS), batch="mon")
    study.export(tmp_path / "audit.csv", audit=True)
    rows = list(csv.DictReader((tmp_path / "audit.csv").read_text("utf-8-sig").splitlines()))
    rows = [row for row in rows if row["kind"] != "change"]
    assert {(row["episode"], row["period"]) for row in rows} == {("mug", "mon")}
    figures = "arm", "probability", "trials", "reward", "payoff", "plan"
    assert [(row["kind"], *(float(row[name] or -1) for name in figures)) for row in rows] == [
        *(("replaced plan", arm, 1 / 3, 300, -1, 1, 1) for arm in ARMS.names),
        *(("plan", arm, n / 60, n, -1, 2, 2) for arm, n in {0: 30, 10: 0, 20: 30}.items()),
        ("outcome", 0, 0.5, 30, 3, 2, 2),
        ("outcome", 20, 0.5, 29, 5, 2, 2),
    ]


def test_each_product_goes_by_its_own_payoffs_and_arms(study):
    names = ["dear", "cheap", "few"]
    study.import_history(history([[5000] * 3] * 3, [[500, 750, 1000]] * 3, names, ARMS))
    study.describe({"dear": {"payoff": [10, 9, 8]}, "cheap": {"payoff": {0: 5, 10: 2, 20: 1}}})
    plan = study.plan(
        dict.fromkeys(names, 100), min_share=0.1, describe={"few": {"payoff": [10, 9, 8], "allowed": [0, 10]}}
    )
    assert plan == {"dear": {0: 10, 10: 10, 20: 80}, "cheap": {0: 80, 10: 10, 20: 10}, "few": {0: 10, 10: 90}}
    assert [told.best for told in study.explain().values()] == [20, 0, 10]


def test_the_control_keeps_its_holdout_and_a_loser_is_withdrawn(study):
    study.import_history(history([[4000] * 3], [[400, 200, 600]], ["mug"], ARMS))
    study.episode("mug", control=0)
    limits = {"batch": "mon", "min_share": 0.05, "holdout": 0.2}
    assert study.plan({"mug": 100}, max_loss=0.7, **limits)["mug"] == {0: 20, 10: 5, 20: 75}
    assert study.plan({"mug": 100}, max_loss=0.2, **limits)["mug"] == {0: 20, 10: 0, 20: 80}
    assert [row.reason[:13] for row in study["mug"].explain().arms] == [
        "the control's",
        "withdrawn: li",
        "the best so f",
    ]


def test_one_seed_gives_one_plan(tmp_path):
    names, plans = [f"p{k}" for k in range(12)], []
    sales = np.random.default_rng(0).binomial(50, 0.2, (12, 3))
    for number, seed in enumerate([1, 1, 2]):
        study = sw.Study("s", ARMS, storage=tmp_path / f"{number}.db", seed=seed)
        study.import_history(history(np.full((12, 3), 50), sales, names, ARMS))
        plans.append(study.plan(dict.fromkeys(names, 200)))
    assert plans[0] == plans[1] != plans[2]


@pytest.fixture
def off_plan(study):
    """The study, after one unplanned period and three whose traffic did not follow their plans."""
    study.describe({"mug": {"payoff": [10, 8, 5], "control": 0}})
    trials = [[1000, 1000, 0], [500, 0, 2000], [0, 70, 0], [50, 50, 50]]
    sales = [[100, 150, 0], [100, 0, 1000], [0, 9, 0], [1, 2, 3]]
    study.import_history(sw.History(ARMS, [[90, 90, 90]], [[9, 13, 22]], episodes=["mug"], periods=["unplanned"]))
    for day in (1, 2, 3):
        study.plan({"mug": 100}, batch=day)
    study.import_history(sw.History(ARMS, trials, sales, episodes=["mug"] * 3 + ["jug"], periods=[1, 2, 3, 1]))
    return study


def test_periods_in_doubt_add_to_the_gain_only_once_they_are_accepted(off_plan):
    gain = off_plan.gain()
    assert gain.value == 0
    assert gain.doubted == 4570
    off_plan["mug"].accept([1, 2, 3])
    assert off_plan.gain().value == pytest.approx(1200)


def test_the_gain_sets_each_period_against_its_own_control(off_plan):
    off_plan["mug"].accept([1, 2, 3])
    gain = off_plan.gain()
    assert gain.value == pytest.approx(1200)
    assert gain.baseline == pytest.approx(7000)
    assert {day: value for day, (value, _) in gain.periods.items()} == {"1": 200, "2": 1000}


def test_the_gain_says_which_trials_and_episodes_it_counts(off_plan):
    off_plan["mug"].accept([1, 2, 3])
    gain = off_plan.gain()
    assert gain.trials == pytest.approx(4500)
    assert gain.uncounted == pytest.approx(70)
    assert gain.unplanned == pytest.approx(270)
    assert list(gain.episodes) == ["mug"]


def test_the_gains_interval_follows_from_the_variance_of_each_cell(off_plan):
    off_plan["mug"].accept([1, 2, 3])
    gain = off_plan.gain()
    variance = 100 * 90 + 64 * 127.5 + 1600 * 80 + 25 * 500  # of each binomial cell, by its weight squared
    assert (gain.high - gain.low) / 2 == pytest.approx(1.96 * variance**0.5, rel=0.25)


def test_planning_a_period_that_is_over_cannot_change_its_worth(study):
    mug = study.episode("mug", payoff=[3, 2, 1], control=0)
    for arm, trials in study.plan({"mug": 300}, batch="monday", min_share=0.2)["mug"].items():
        mug.record(arm, trials // 10, trials=trials)
    gain = study.gain().value
    with pytest.raises(sw.InputError, match="at other payoffs"):
        study.plan({"mug": 300}, batch="monday", describe={"mug": {"payoff": [6, 4, 2]}})
    assert mug.arms.payoff.tolist() == [3, 2, 1]
    with pytest.warns(UserWarning, match="most of its outcomes"):
        study.plan({"mug": 300}, batch="monday")
    assert study.gain().value == gain


@pytest.mark.filterwarnings("ignore:.*most of its outcomes")
@pytest.mark.parametrize("planned_first", [True, False])
def test_only_the_last_plan_of_a_batch_is_pending(study, planned_first):
    mug = study.episode("mug")
    if planned_first:
        mug.allocate(300, batch="monday")
    for arm in ARMS.names:
        mug.record(arm, 10, trials=100, period="monday")
    for _ in range(3):
        plan = mug.allocate(300, batch="monday")
        assert pending(mug) == list(plan.values())
