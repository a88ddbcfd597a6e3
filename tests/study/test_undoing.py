"""No import takes results away unasked, and any can be taken back."""

import numpy as np
import polars as pl
import pytest
from helpers import day

import slopewise as sw

NAMES = ["episode", "period", "arm", "trials", "reward", "payoff"]


def rows(*given):
    names = NAMES[: len(given[0])]
    return sw.read_history(pl.DataFrame(given, names, orient="row"), **{name: name for name in names})


def whole_day(number, trials=1000, orders=50, episode="mug"):
    return [(episode, day(number), arm, trials, orders) for arm in (5, 7)]


def contents(study):
    return study.results().select("episode", "arm", "trials", "total", "value").sort("episode", "arm").rows()


@pytest.fixture
def study(storage):
    study = sw.Study("shop", sw.Arms([5, 7]), storage=storage, seed=0)
    study.import_history(rows(*whole_day(0), *whole_day(1)))
    return study


@pytest.mark.parametrize(
    "damaged",
    [
        whole_day(1, trials=400, orders=20),
        whole_day(1, orders=0),
        [*whole_day(0), whole_day(1)[0]],
        [whole_day(1)[0], whole_day(1, orders=20)[1]],
    ],
    ids=["begins in mid-day", "no orders", "cut short", "one row's orders"],
)
def test_a_loss_is_refused_until_that_very_change_is_confirmed(study, damaged):
    before = contents(study)
    other = study.import_history(rows(*whole_day(0, trials=10, orders=1)), replace=True, dry_run=True)
    for code in (None, other.code):
        with pytest.raises(sw.InputError, match=day(1)):
            study.import_history(rows(*damaged), replace=True, confirm=code)
    assert contents(study) == before
    code = study.import_history(rows(*damaged), replace=True, dry_run=True).code
    account = study.import_history(rows(*damaged), replace=True, confirm=code)
    assert contents(study) != before
    study.undo(account.id)
    assert contents(study) == before


def test_a_refund_needs_no_confirmation(study):
    account = study.import_history(rows(*whole_day(1, orders=47)), replace=True)
    assert (account.corrected, account.reward, account.code) == (2, -6, "")


def test_a_past_payoff_stays_until_confirmed(study):
    study.import_history(rows(*[(*row, 2.0) for row in whole_day(2, episode="cup")]))
    before = contents(study)
    revalued = rows(*[(*row, 2.0 * row[2]) for row in whole_day(2, episode="cup")])
    with pytest.warns(UserWarning, match="payoff"):
        account = study.import_history(revalued, replace=True)
    assert contents(study) == before
    study.import_history(revalued, replace=True, confirm=account.code)
    assert study["cup"].arms.payoff.tolist() == [10, 14]


@pytest.mark.parametrize("seed", range(3))
def test_imports_taken_back_in_turn_restore_each_earlier_state(study, seed):
    rng = np.random.default_rng(seed)
    states = []
    for _ in range(6):
        name = str(rng.choice(["mug", "teapot", "vase"]))
        history = rows(*whole_day(int(rng.integers(4)), int(rng.integers(100, 2000)), int(rng.integers(90)), name))
        before = contents(study)
        code = study.import_history(history, replace=True, dry_run=True).code
        states.append((study.import_history(history, replace=True, confirm=code).id, before))
    for number, before in reversed(states):
        study.undo(number)
        assert [row[:4] for row in contents(study)] == [row[:4] for row in before]


def test_an_import_under_a_later_one_is_not_taken_back(study):
    first = study.import_history(rows(*whole_day(2)))
    study.import_history(rows(*whole_day(2, orders=49)), replace=True)
    with pytest.raises(sw.InputError, match="since"):
        study.undo(first.id)


def test_the_account_names_new_episodes_and_likely_slips(study):
    account = study.import_history(rows(*whole_day(2, episode="mugg")), dry_run=True)
    assert account.new_episodes == ["mugg"]
    assert any("did you mean 'mug'" in notice for notice in account.notices)


def test_a_renamed_episode_keeps_its_results_and_visitors(study):
    arm = study["mug"].assign("ann")
    study.rename("mug", "cup")
    assert ("mug" in study, study["cup"].assign("ann"), study.history.trials.sum()) == (False, arm, 4001)
    study.delete("cup")
    assert study.episode("cup").counts.trials.sum() == 0


def test_a_period_is_left_out_and_brought_back(study):
    before = contents(study)
    study["mug"].leave_out([day(1)])
    assert study["mug"].explain().to_frame()["trials"].to_list() == [1000, 1000]
    study["mug"].accept([day(1)])
    assert contents(study) == before


def test_a_paused_episode_gets_its_one_arm(study):
    study.describe({"mug": {"control": 7, "paused": True}})
    assert study.plan({"mug": 100, "cup": 100})["mug"] == {7: 100}


def test_undoing_does_not_touch_an_episode_that_took_a_deleted_ones_place(study):
    first = study.import_history(rows(*whole_day(0, episode="cup")))
    study.delete("cup")
    study.import_history(rows(*whole_day(0, episode="vase")))
    study.undo(first.id)
    assert study["vase"].counts.trials.sum() == 2000


def test_undoing_keeps_a_payoff_that_a_later_day_has_too(study):
    accounts = [
        study.import_history(rows(*[(*row, margin) for row in whole_day(number, episode="cup")]))
        for number, margin in enumerate([2.0, 3.0, 3.0])
    ]
    study.undo(accounts[1].id)
    assert study["cup"].arms.payoff.tolist() == [3, 3]


def test_undoing_in_reverse_takes_a_new_episode_away(study):
    accounts = [study.import_history(rows(*whole_day(number, episode="cup"))) for number in (0, 1)]
    for account in reversed(accounts):
        study.undo(account.id)
    assert "cup" not in study


def test_undoing_keeps_an_added_arm_that_has_other_counts(study):
    first, _ = (study.import_history(rows(("mug", day(k), 9, 100, 5)), add_arms=True) for k in (2, 3))
    study.undo(first.id)
    assert 9 in study["mug"].allowed


def test_one_paused_episodes_refusal_keeps_anothers_change(study):
    study.describe({"mug": {"paused": True}, "cup": {"paused": True}})
    refused = {}
    changes = {"mug": {"control": 7}, "cup": {"control": 99}}
    splits = study.plan({"mug": 10, "cup": 10}, describe=changes, on_refusal=refused.__setitem__)
    assert (splits, list(refused)) == ({"mug": {7: 10}}, ["cup"])


def test_payoffs_in_another_unit_wait_for_confirmation(study):
    study.import_history(rows(*[(*row, 4.0) for row in whole_day(0, episode="cup")]))
    with pytest.warns(UserWarning, match="100 times"):
        study.import_history(rows(*[(*row, 400.0) for row in whole_day(1, episode="cup")]))
    assert study["cup"].arms.payoff.tolist() == [4, 4]


def test_a_day_that_was_planned_again_after_a_pause_raises_no_alarm(study):
    study.plan({"mug": 600}, batch=day(2), describe={"mug": {"control": 7}})
    study.describe({"mug": {"paused": True}})
    study.plan({"mug": 600}, batch=day(2))
    study.import_history(rows(("mug", day(2), 7, 600, 30)))
    assert study.alarms() == {}


def test_a_new_name_must_not_look_like_anothers(study):
    study.episode("lamp")
    with pytest.raises(sw.InputError, match="lamp"):
        study.rename("mug", "Lamp")
    study.rename("mug", "Mug")
