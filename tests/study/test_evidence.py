"""What is borrowed may steer, and only an episode's own randomised trials decide."""

import math

import numpy as np
import pytest
from helpers import day

import slopewise as sw

SHARES = np.array([0.8, 1, 1.2])
LIMITS = {"returns": sw.Limit(high=0.015)}


def taught(elasticity, seed=0, **options):
    """A new test at three prices, after 30 in which orders fell with this power of the price."""
    rng = np.random.default_rng(seed)
    trials = np.full((30, 3), 20_000)
    past = sw.History(
        sw.Arms(SHARES), trials, rng.binomial(trials, rng.uniform(0.03, 0.08, (30, 1)) * SHARES**-elasticity)
    )
    return sw.Bandit(sw.Arms(SHARES, payoff=SHARES - 0.4), history=past, control=1.0, seed=seed, **options)


def play(test, chances, days, rng, visitors=3000, **safeguards):
    for number in range(days):
        split = test.allocate(visitors, **safeguards)
        for (arm, trials), chance in zip(split.items(), chances, strict=True):
            test.record(arm, rng.binomial(trials, chance), trials=trials, period=day(number))
        yield split


def test_history_settles_nothing_against_a_price_with_two_visitors():
    test = taught(4)
    for price, visitors, orders in [(0.8, 20_000, 2900), (1.0, 20_000, 1200), (1.2, 2, 0)]:
        test.record(price, orders, trials=visitors)
    told = test.explain()
    assert told.outcome == "go on"
    assert told.arms[2].lift_high > 1
    assert told.arms[2].high < 0.06  # history still informs the estimate
    assert test.allocate(1000)[1.2] > 50


def test_an_untried_arm_has_an_estimate_and_no_lift():
    test = taught(4)
    test.record(1.0, 50, trials=1000)
    row = test.explain().arms[0]
    assert row.estimate > 0.08
    assert math.isnan(row.lift)


@pytest.mark.parametrize("seed", range(6))
def test_endings_are_right_and_the_next_split_agrees_whatever_history_says(seed):
    rng = np.random.default_rng(seed)
    past, present = rng.permutation([0.5, 5.0])
    chances = 0.05 * SHARES**-present
    test = taught(past, seed)
    for _ in play(test, chances, 40, rng, max_loss=0.1):
        if (told := test.explain()).outcome != "go on":
            break
    assert told.outcome != "go on"
    assert told.best == SHARES[(chances * (SHARES - 0.4)).argmax()]
    split = test.allocate(3000)
    assert max(split, key=split.get) == told.best
    assert test.explain().outcome == told.outcome


def test_history_withdraws_no_arm():
    test = taught(5)
    test.record(1.0, 1000, trials=20_000)
    test.record(1.2, 1, trials=20)
    assert test.allocate(1000, min_share=0.1, max_loss=0.05)[1.2] >= 100


def test_an_untried_arm_starts_small_and_earns_more():
    test = sw.Bandit(sw.Arms([20, 60], payoff=[10, 50]), control=20, seed=0)
    test.record(20, 400, trials=10_000)
    splits = [split[60] for split in play(test, [0.04, 0.04], 2, np.random.default_rng(0), visitors=1000)]
    assert splits == [250, 950]


@pytest.mark.parametrize(("holdout", "trials"), [(None, 50), (0, 0), (0.2, 200)])
def test_a_control_keeps_a_few_trials_unless_told_otherwise(holdout, trials):
    test = sw.Bandit(sw.Arms(names=["A", "B"]), control="A", seed=0)
    test.record("A", 100, trials=10_000)
    test.record("B", 5000, trials=10_000)
    assert test.allocate(1000, holdout=holdout)["A"] == trials


def last_split_with_returns(orders, returns, **safeguards):
    rng = np.random.default_rng(0)
    test = sw.Bandit(sw.Arms([20, 25, 30], payoff=[8, 13, 18]), control=25, limits=LIMITS, seed=0)
    for number in range(10):
        split = test.allocate(3000, **safeguards)
        for (price, visitors), sold, returned in zip(split.items(), orders, returns, strict=True):
            metrics = {"returns": rng.binomial(visitors, returned)}
            test.record(price, rng.binomial(visitors, sold), trials=visitors, period=day(number), metrics=metrics)
    return split


def test_max_loss_does_not_hold_the_traffic_on_a_control_that_breaks_a_limit():
    assert last_split_with_returns([0.06, 0.06, 0.03], [0.008, 0.03, 0.008], holdout=0.1, max_loss=0.1)[25] == 300


def test_where_all_break_a_limit_the_nearest_keeps_the_traffic():
    assert last_split_with_returns([0.06, 0.06, 0.07], [0.06, 0.05, 0.04], min_share=0.1)[30] > 2000


def test_under_an_alarm_the_split_ignores_the_doubted_counts():
    test = sw.Bandit(sw.Arms(names=["A", "B"]), seed=0)
    test.allocate(20_000)
    test.record("A", 500, trials=10_000)
    test.record("B", 500, trials=5000)
    assert test.explain().alarms
    assert test.allocate(1000) == {"A": 500, "B": 500}
    test.accept()
    assert test.allocate(1000)["B"] > 900


def test_an_arm_that_a_file_lacks_raises_the_alarm_but_one_that_is_yet_to_be_recorded_does_not(tmp_path):
    arms = sw.Arms(names=["A", "B", "C"])
    study = sw.Study("s", arms, storage=tmp_path / "s.db", seed=0)
    study.plan({"filed": 3000, "recorded": 3000}, batch=day(0))
    study.import_history(sw.History(arms, [[1000, 1000, 0]], [[50, 60, 0]], episodes=["filed"], periods=[day(0)]))
    for arm in "AB":
        study["recorded"].record(arm, 50, trials=1000, batch=day(0))
    assert [bool(told.alarms) for told in study.explain().values()] == [True, False]


def test_a_split_that_names_an_arm_with_no_rows_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("test,arm,n,orders\nt,a,700,30\nt,b,700,36\n")
    with pytest.raises(sw.InputError, match="no row for 'c'"):
        sw.read_history(
            tmp_path / "t.csv", episode="test", arm="arm", trials="n", reward="orders", split=dict.fromkeys("abc", 1)
        )


def test_a_plan_after_the_results_claims_no_gain(tmp_path):
    arms = sw.Arms([5, 7, 9], payoff=[5, 7, 9])
    study = sw.Study("s", arms, storage=tmp_path / "s.db", seed=0)
    study.episode("mug", control=7)
    study.import_history(sw.History(arms, [[900, 50, 50]], [[180, 2, 3]], episodes=["mug"], periods=[day(0)]))
    study.plan({"mug": 1000}, batch=day(0))
    gain = study.gain()
    assert (gain.value, gain.trials, gain.unplanned) == (0, 0, 1000)


@pytest.fixture
def relative(tmp_path):
    space = sw.Space({"price": sw.Axis(0, 1000, scale="relative")})
    return sw.Study("s", space, storage=tmp_path / "s.db", seed=0)


@pytest.mark.parametrize("control", [None, 90])
def test_a_later_price_moves_no_other(relative, control):
    mug = relative.episode("mug", arms=[80, 90, 100], control=control)
    mug.allocate(100)
    before = mug.arms.points.ravel().tolist()
    assert before == pytest.approx(np.array([80, 90, 100]) / (control or 100))
    relative.episode("mug", arms=[80, 90, 100, 125])
    assert mug.arms.points.ravel().tolist()[:3] == before


def test_a_bandit_places_its_prices_by_the_control_too():
    test = sw.Bandit(sw.Arms([80, 100, 125], scale="relative"), control=100)
    assert test.arms.points.ravel().tolist() == [0.8, 1, 1.25]


@pytest.mark.parametrize("slip", [1.99, 199])
def test_a_price_far_from_the_others_waits_to_be_confirmed(relative, slip):
    mug = relative.episode("mug", arms=[18, 20, slip], control=20)
    assert mug.allowed == (18, 20)
    for settings in ({}, {"arms": [18, 20, slip]}, {"holdout": 0.1}):
        with pytest.raises(sw.InputError, match=f"'mug': the price {slip} differs"):
            relative.plan({"mug": 100}, describe={"mug": settings})
    assert slip in relative.plan({"mug": 100}, describe={"mug": {"confirm": [slip]}})["mug"]
    assert slip in relative.plan({"mug": 100}, describe={"mug": {"arms": [18, 20, slip]}})["mug"]


def test_a_corrected_price_needs_no_confirming(relative):
    relative.episode("mug", arms=[18, 20], control=20).allocate(100)
    relative.episode("mug", arms=[18, 20, 220])
    assert list(relative.episode("mug", arms=[18, 20, 22]).allocate(100)) == [18, 20, 22]


def test_a_shared_list_of_prices_refuses_a_far_one(tmp_path):
    study = sw.Study("s", sw.Arms([18, 20]), storage=tmp_path / "s.db", arm_name="price")
    with pytest.raises(sw.InputError, match="`confirm`"):
        study.add_arm(220)
    study.add_arm(220, confirm=True)
    assert 220 in study.arms


@pytest.mark.parametrize("new_prices", [[16, 18, 20, 22, 24], [16, 18, 20, 22, 24, 30]])
def test_a_control_does_not_shift_what_tests_without_one_taught(relative, new_prices):
    arms = relative.space.arms([32, 36, 40, 44, 48])
    trials = np.full((30, 5), 5000)
    orders = np.random.default_rng(0).binomial(trials, [0.03, 0.05, 0.08, 0.05, 0.03])
    relative.import_history(sw.History(arms, trials, orders))
    assert relative.episode("mug", arms=new_prices, control=20).explain().best == 20
    relative["mug"].record(20, 80, trials=1000)
    assert relative.episode("jug", arms=new_prices, control=20).explain().best == 20


def test_a_withdrawn_arm_is_not_thereby_beaten():
    test = sw.Bandit(sw.Arms(names=["A", "B"]), control="A", seed=0)
    test.record("A", 500, trials=10_000)
    test.record("B", 430, trials=10_000)
    assert test.allocate(1000, max_loss=0.02)["B"] == 0
    assert test.explain().outcome == "stop"


def test_a_mistyped_control_is_caught_too(relative):
    relative.episode("mug", arms=[18, 20, 22], control=20).allocate(100)
    with pytest.raises(sw.InputError, match="the price 2 differs"):
        relative.episode("mug", arms=[18, 2, 22], control=2).allocate(100)


def test_a_slip_is_no_reference(relative):
    assert relative.episode("mug", arms=[18, 20, 2200]).arms.points.ravel().tolist()[:2] == [0.9, 1]


def test_rungs_do_not_bridge_the_gap_to_a_mistyped_end(relative):
    with pytest.raises(sw.InputError, match="219"):
        relative.episode("mug", arms=[17.9, 19.9, 68, 118, 169, 219], control=19.9).allocate(100)


def test_the_last_arm_on_offer_has_not_won(relative):
    mug = relative.episode("mug", arms=[18, 20])
    mug.record(18, 0)
    mug.record(20, 0)
    assert "nothing to compare" in relative.episode("mug", allowed=[20]).explain().verdict
