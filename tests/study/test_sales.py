"""Ordinary sales are a hint, and never evidence."""

import math

import numpy as np
import pytest
from helpers import day

import slopewise as sw
from slopewise.study import create, read_export

ARMS = sw.Arms([18, 20], payoff=[8, 10])


def high_season(**options):
    """The price makes no difference to orders, but 18 was charged in the high season."""
    trials = [[0, 1000]] * 60 + [[1000, 0]] * 30
    orders = [[0, 40]] * 60 + [[60, 0]] * 30
    return sw.History(ARMS, trials, orders, episodes=["mug"] * 90, periods=map(day, range(-90, 0)), **options)


@pytest.fixture
def study(storage):
    study = sw.Study("s", ARMS, storage=storage, seed=0)
    study.episode("mug", control=20)
    return study


def test_they_settle_nothing_and_randomised_days_overrule_them(study):
    account = study.import_history(high_season())
    assert account.ordinary == 90_000
    assert "90,000 trials as ordinary sales" in account.text()
    mug = study["mug"]
    told = mug.explain()
    assert (told.outcome, told.best, told.arms[0].trials, told.arms[0].ordinary) == ("go on", None, 0, 30_000)
    assert math.isnan(told.arms[0].lift)
    for number in range(14):
        for price, visitors in mug.allocate(2000, batch=day(number), min_share=0.5).items():
            mug.record(price, 40, trials=visitors, batch=day(number))
    assert mug.explain().arms[0].lift == pytest.approx(-0.2, abs=0.005)
    assert (study.gain().trials, study.gain().unplanned) == (28_000, 90_000)


def test_the_user_can_say_either_way_and_change_their_mind(study):
    for randomised, trials in [(True, 30_000), (None, 30_000), (False, 0), (True, 30_000)]:
        study.import_history(high_season(randomised=randomised))
        assert study["mug"].explain().arms[0].trials == trials


@pytest.mark.parametrize("batch", [None, "2025-03-01"])
def test_totals_that_were_not_randomised_stay_so_through_an_export(study, batch, tmp_path):
    totals = sw.History(ARMS, [[30_000, 60_000]], [[1800, 2400]], episodes=["mug"], randomised=False)
    assert study.import_history(totals, batch=batch).ordinary == 90_000
    study.export(tmp_path / "export.csv")
    copy, _ = create("s", read_export(tmp_path / "export.csv"), tmp_path / "copy.db")
    for own in (study, copy):
        assert [(row.trials, row.ordinary) for row in own["mug"].explain().arms] == [(0, 30_000), (0, 60_000)]


def test_a_day_on_which_a_plan_or_a_choice_gave_one_arm_everything_is_not_ordinary(study):
    for decider in (study["mug"], sw.Bandit(ARMS, seed=0)):
        decider.allocate(100, allowed=[18])
        decider.record(18, 5, trials=100, period=day(0))
        decider.record(decider.choose([20]), 1, period=day(1))
        assert [(row.trials, row.ordinary) for row in decider.explain().arms] == [(100, 0), (1, 0)]


def test_a_backtest_knows_no_saving_from_them():
    history = high_season()
    with pytest.raises(sw.InputError, match="no saving can be told"):
        sw.backtest(history + sw.History(ARMS, [[10, 10]], [[1, 2]], episodes=["jug"]))


def catalogue(rng, sales_tell):
    """Sixty products with sales at three discounts, each cut coming with an advert; and then a randomised day."""
    arms = sw.Arms([0, 10, 20])
    slopes = rng.normal(0.2, 0.25, (60, 1))
    slopes_in_sales = 0.3 + (slopes if sales_tell else rng.permutation(slopes))
    trials = np.concatenate([np.tile(1000 * np.eye(3, dtype=int), (60, 6, 1)), np.full((60, 1, 3), 1500)], axis=1)
    by_day = np.stack([*[slopes_in_sales] * 18, slopes], axis=1)
    orders = rng.binomial(trials, 0.04 * np.exp(by_day * np.arange(3)))
    labels = {"episodes": np.arange(60).repeat(19), "periods": list(map(day, range(19))) * 60}
    return sw.History(arms, trials.reshape(-1, 3), orders.reshape(-1, 3), **labels)


@pytest.mark.parametrize(("sales_tell", "least", "most"), [(True, 0.7, 1.2), (False, 0, 0.25)])
def test_the_catalogue_learns_what_they_are_worth(sales_tell, least, most):
    assert least <= sw.learn(catalogue(np.random.default_rng(0), sales_tell)).details["sales_weight"] <= most


def test_a_hint_moves_the_estimates_and_survives_a_snapshot(tmp_path):
    history = catalogue(np.random.default_rng(0), sales_tell=True)
    ratios = []
    for slope in (0.1, 0.9):
        test = sw.Bandit(history.arms, history=history, seed=0)
        for number in range(18):
            test.record(10 * (number % 3), round(40 * math.exp(slope * (number % 3))), trials=1000, period=day(number))
        test.save(tmp_path / "test.npz")
        rows = sw.Bandit.load(tmp_path / "test.npz").explain().arms
        assert [row.estimate for row in rows] == [row.estimate for row in test.explain().arms]
        ratios.append(math.log(rows[2].estimate / rows[0].estimate) / 2)
    assert ratios == pytest.approx([-0.2, 0.6], abs=0.15)  # less the adverts' 0.3


@pytest.mark.parametrize("randomised", [None, False])
def test_sales_after_a_test_raise_no_alarm(study, randomised):
    planned = list(study["mug"].allocate(1000, batch=day(0)).values())
    study.import_history(sw.History(ARMS, [planned], [[20, 20]], episodes=["mug"], periods=[day(0)]))
    study.import_history(
        sw.History(ARMS, [[0, 900]], [[0, 40]], episodes=["mug"], periods=[day(1)], randomised=randomised)
    )
    for number in (2, 3):
        study["mug"].record(20, 40, trials=900, period=day(number))
    told = study["mug"].explain()
    assert (told.alarms, told.arms[1].ordinary, study.gain().trials) == ((), 2700, 1000)


def test_a_bandits_history_with_an_unanswered_plan_takes_a_batch(study):
    bandit = sw.Bandit(ARMS)
    bandit.record(18, 1, trials=10)
    bandit.allocate(10)
    bandit.next_episode()
    assert study.import_history(bandit.history, batch=day(0)) == 10


def test_the_day_on_which_the_price_changed_is_ordinary_too():
    trials = [[0, 1000]] * 9 + [[700, 300]] + [[1000, 0]] * 9
    orders = [[0, 20]] * 9 + [[90, 6]] + [[130, 0]] * 9
    history = sw.History(ARMS, trials, orders, periods=map(day, range(19)))
    assert "no randomised trials" in str(sw.learn(history))
