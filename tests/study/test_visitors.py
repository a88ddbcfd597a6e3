import csv
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import PRICES

import slopewise as sw
from slopewise.study import visitors
from slopewise.study.schedule import Schedule, plan_period
from slopewise.study.visitors import Visit


@pytest.fixture
def study(storage):
    return sw.Study("s", PRICES, storage=storage, seed=0)


def test_visitors_follow_the_plan_and_keep_their_arm(study, storage):
    mug = study.episode("mug")
    mug.allocate(100, caps={5: 10, 7: 30, 9: 60}, batch="monday")
    study.service.visitors().assign([Visit("mug", str(visitor)) for visitor in range(1500)] * 2)
    first = [mug.assign(visitor) for visitor in range(40)]
    assert mug.counts.trials[0] / 1500 == pytest.approx([0.1, 0.3, 0.6], abs=0.04)
    again = sw.Study("s", storage=storage)["mug"]
    again.allocate(100, allowed=[5], batch="tuesday")
    assert [again.assign(str(visitor)) for visitor in range(40)] == first
    assert (again.assign("new"), again.counts.periods.trials.sum(axis=1).tolist()) == (5, [1500, 1])


def test_threads_give_a_visitor_one_arm_and_one_trial(study):
    mug = study.episode("mug")
    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(mug.assign, ["ann"] * 12))) == 1
    assert mug.counts.trials.sum() == 1


def test_outcomes_go_to_the_assignment_once(study, monkeypatch):
    mug = study.episode("mug")
    mug.allocate(10, allowed=[7], batch="monday")
    mug.assign("ann"), mug.assign("bob")
    mug.allocate(10, allowed=[5], batch="tuesday")
    mug.assign("cy")
    assert [mug.credit("ann", 1, id="order 1") for _ in range(2)] == [True, False]
    later = time.time() + 100
    monkeypatch.setattr(time, "time", lambda: later)
    refused = {
        "'dan'.* is unknown": lambda: mug.credit("dan", 1),
        "already used": lambda: mug.credit("bob", 1, id="order 1"),
        "leave the bernoulli range": lambda: mug.credit("ann", 1, id="order 2"),
        "has 0, and -1": lambda: mug.credit("bob", -1),
        "outside the window": lambda: mug.credit("bob", 1, window=60),
        "a visitor must be": lambda: mug.assign(""),
    }
    for cause, mistake in refused.items():
        with pytest.raises(sw.InputError, match=cause):
            mistake()
    assert mug.counts.periods.totals.tolist() == [[0, 1, 0], [0, 0, 0]]
    assert mug.credit("ann", -1, id="refund 1", window=60)
    assert not mug.counts.totals.any()


def test_baskets_keep_each_visitors_square(tmp_path):
    mug = sw.Study("s", sw.Arms([1], family="poisson"), storage=tmp_path / "s.db").episode("mug")
    for visitor, rewards in {"a": [2, 3], "b": [], "c": [4, -1], "d": [1]}.items():
        mug.assign(visitor)
        for reward in rewards:
            mug.credit(visitor, reward)
    assert mug.counts.counts[2].item() == pytest.approx(4 * np.var([5, 0, 3, 1]))


def test_withdrawn_arms_give_the_control_and_closed_episodes_the_winner(study):
    mug, jug = study.episode("mug", control=5), study.episode("jug")
    for episode in (mug, jug):
        episode.allocate(10, allowed=[9])
        assert episode.assign("ann") == 9
        for arm, sales in {5: 300, 7: 600, 9: 10}.items():
            episode.record(arm, sales, trials=1000)
        episode.accept()
    mug.allocate(100, max_loss=0.1)
    assert (mug.assign("ann"), jug.assign("ann")) == (5, 9)
    study.retire_arm(9)
    mug.close()
    assert [mug.assign("ann"), mug.assign("new"), jug.assign("ann")] == [7, 7, 7]
    assert study.history.trials.sum() == 6002


def test_visitors_are_hashed_audited_and_erasable(study, storage, tmp_path, monkeypatch):
    mug = study.episode("mug")
    mug.allocate(10, caps={5: 0, 7: 2, 9: 8}, batch="monday")
    arms = [mug.assign(f"person{number}@example.com") for number in range(6)]
    mug.credit("person0@example.com", 1, id="person's order")
    assert [study.erase("person5@example.com") for _ in range(2)] == [1, 0]
    study.export(tmp_path / "audit.csv", audit=True)
    with (tmp_path / "audit.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["kind"] == "assignment"]
    assert Counter((row["period"], row["arm"], row["probability"]) for row in rows) == Counter(
        ("monday", str(arm), {7: "0.2", 9: "0.8"}[arm]) for arm in arms[:5]
    )
    assert (len({row["visitor"] for row in rows}), mug.counts.trials.sum()) == (5, 6)
    assert not any(b"person" in path.read_bytes() for path in tmp_path.iterdir())
    monkeypatch.setenv("SLOPEWISE_VISITOR_SECRET", "another")
    with pytest.raises(sw.InputError, match="SLOPEWISE_VISITOR_SECRET is not as it was"):
        mug.assign("person0@example.com")


def test_a_period_is_planned_once(study, storage):
    study.describe({"mug": {"control": 5}, "jug": {}, "pot": {}})
    study["pot"].close()
    stores, schedule = [sw.Study("s", storage=storage)._access for _ in range(3)], Schedule(10**9, holdout=0.5)
    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(plan_period, stores, [schedule] * 3)) == [0, 0, 2]
    assert study["mug"].explain().arms[0].share >= 0.5


def test_the_winner_follows_a_change_of_payoffs_and_a_second_closing(study):
    mug = study.episode("mug")
    mug.record(5, 500, trials=1000), mug.record(7, 100, trials=1000), mug.record(9, 0, trials=1000)
    mug.close()
    served = [mug.assign("ann"), study.episode("mug", payoff=[1, 10, 1]).assign("ann")]
    study.describe({"mug": {"open": True}})
    mug.record(5, 9000, trials=9000), mug.record(7, 0, trials=9000)
    mug.close()
    assert [*served, mug.assign("ann")] == [5, 7, 5]


def test_a_scheduled_plan_keeps_the_last_plans_guards(study):
    mug = study.episode("mug", control=5)
    mug.record(5, 500, trials=1000), mug.record(7, 900, trials=1000), mug.record(9, 0, trials=1000)
    mug.allocate(100, holdout=0.3, max_loss=0.1)
    plan_period(study._access, Schedule())
    assert [row.planned for row in mug.explain().arms] == [300, 700, 0]


@pytest.mark.parametrize("planned", ["today", "6 o'clock"])
def test_rows_that_overlap_served_visitors_need_a_word(study, planned):
    today = time.strftime("%Y-%m-%d", time.gmtime())
    study.episode("mug").allocate(10, batch=today if planned == "today" else planned)
    study["mug"].assign("ann")
    file = sw.History(PRICES, [[4, 4, 4]], [[1, 1, 1]], episodes=["mug"], periods=[today])
    with pytest.raises(sw.InputError, match="`extra`"):
        study.import_history(file)
    assert [study.import_history(file, extra=True) for _ in range(2)] == [12, 0]
    assert study.history.trials.sum() == 13


def test_the_secret_can_be_set_until_the_first_visitor(study, monkeypatch):
    mug = study.episode("mug")
    assert study.erase("ann") == 0
    assert study.service.visitors().credit([], None) == []
    monkeypatch.setenv("SLOPEWISE_VISITOR_SECRET", "s3cret")
    assert mug.assign("ann") == mug.assign("ann")
    assert study.erase("ann") == 1


def test_a_closed_episode_follows_the_arms_on_offer_and_corrected_counts(study):
    mug = study.episode("mug")
    for arm, sales in zip(PRICES.names, (300, 150, 20), strict=True):
        mug.record(arm, sales, trials=1000)
    study.retire_arm(5)
    mug.close()
    assert mug.assign("ann") == 7
    study.add_arm(5)
    assert mug.assign("ann") == 5
    mug.record(5, -250, trials=0)
    assert mug.assign("ann") == 7


def test_an_arm_that_was_never_tried_does_not_replace_the_control(study):
    study.import_history(sw.History(PRICES, [[500] * 3] * 8, [[100] * 3] * 8))
    cup = study.episode("cup", control=7)
    cup.record(5, 0, trials=3)
    cup.close()
    assert (cup.best(), cup.assign("ann")) == (9, 7)


def test_a_control_that_lost_is_not_served_for_an_untried_favourite(study):
    study.import_history(sw.History(PRICES, [[500] * 3] * 8, [[100] * 3] * 8))
    cup = study.episode("cup", control=5)
    cup.record(5, 1000, trials=5000), cup.record(7, 1000, trials=5000)
    cup.close()
    assert (cup.best(), cup.assign("ann")) == (9, 7)


def test_the_winner_that_was_stored_first_is_the_one_announced(study, storage, monkeypatch):
    study.episode("mug").record(9, 900, trials=1000)
    study["mug"].close()
    other, look = sw.Study("s", storage=storage), visitors.load_read_only

    def overtaken(*arguments):
        found = look(*arguments)
        monkeypatch.undo()
        other["mug"].record(9, -900, trials=0), other["mug"].record(5, 900, trials=1000)
        assert other["mug"].assign("ann") == 5
        return found

    monkeypatch.setattr(visitors, "load_read_only", overtaken)
    study["mug"].record(9, 1)  # so that the winner has to be sought again
    assert study["mug"].assign("bob") == 5


def test_a_visitor_before_todays_plan_counts_today(tmp_path):
    study = sw.Study("shop", sw.Arms([5, 7]), storage=tmp_path / "s.db", seed=0)
    study.episode("mug").allocate(100, batch="2025-06-02")
    (answer,) = study.service.visitors(schedule=Schedule()).assign([Visit("mug", "ann")])
    assert answer.assignment.period == Schedule().period(answer.assignment.made)
