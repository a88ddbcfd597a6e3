"""One arm for a whole period, which is then one observation."""

import csv

import numpy as np
import pytest
from helpers import day

import slopewise as sw

ARMS = sw.Arms([18, 20, 22], payoff=[8, 10, 12])


@pytest.fixture
def study(storage):
    study = sw.Study("s", ARMS, storage=storage, seed=0)
    study.episode("mug", control=20, switchback=True)
    return study


def drawn(split):
    (arm,) = (arm for arm, trials in split.items() if trials)
    return arm


def test_it_stays_in_force_and_a_day_keeps_its_price(study):
    mug = study["mug"]
    prices = [drawn(mug.allocate(100, batch=day(number))) for number in range(12)]
    assert len(set(prices)) == 3
    assert [drawn(mug.allocate(50, batch=day(number))) for number in range(12)] == prices
    assert all(mug.allocate(99, batch=day(12), switchback=False, min_share=0.1).values())


def test_it_takes_no_caps_and_no_single_choices(study):
    with pytest.raises(sw.InputError, match="no `caps`"):
        study["mug"].allocate(100, caps={18: 5})
    with pytest.raises(sw.InputError, match="ask `allocate`"):
        study["mug"].choose()


@pytest.mark.parametrize(("family", "trials"), [("bernoulli", 100_000), ("poisson", 1)])
def test_days_and_not_visitors_are_counted(family, trials):
    """Equal prices, on days that differ by 30%. Taking visitors as independent would name a winner at once."""
    winners = covered = 0
    for seed in range(25):
        rng = np.random.default_rng(seed)
        test = sw.Bandit(sw.Arms(names=["A", "B"], family=family), control="A", seed=seed)
        for number in range(28):
            arm = drawn(test.allocate(trials, switchback=True, min_share=0.2))
            test.record(arm, rng.poisson(2000 * rng.lognormal(0, 0.3)), trials=trials, period=day(number))
        told = test.explain()
        winners += told.settled
        covered += told.arms[1].lift_low < 0 < told.arms[1].lift_high
    assert winners <= 1
    assert covered >= 21


def test_a_clear_winner_waits_for_two_weeks(tmp_path):
    rng = np.random.default_rng(0)
    test = sw.Bandit(sw.Arms(names=["A", "B"], family="poisson"), seed=0)
    outcomes = []
    for number in range(14):
        arm = drawn(test.allocate(1, switchback=True, min_share=0.3))
        test.record(arm, rng.poisson({"A": 100, "B": 300}[arm]), period=day(number))
        test.save(tmp_path / "test.npz")
        test = sw.Bandit.load(tmp_path / "test.npz")
        outcomes.append(test.explain().outcome)
    assert outcomes == ["go on"] * 13 + ["wins"]


@pytest.mark.parametrize(("trials", "strays", "alarms"), [(1000, 100, False), (1000, 600, True), (1, 1, True)])
def test_the_alarm_asks_whether_the_drawn_price_was_shown(study, trials, strays, alarms):
    place = ARMS.position(drawn(study["mug"].allocate(trials, batch=day(0))))
    seen = np.roll([trials - strays, strays, 0], place)
    study.import_history(sw.History(ARMS, [seen], [seen // 20], episodes=["mug"], periods=[day(0)]))
    assert bool(study["mug"].explain().alarms) == alarms


def test_the_gain_covers_the_truth(tmp_path):
    rng = np.random.default_rng(0)
    names = [f"p{number}" for number in range(150)]
    study = sw.Study("s", ARMS, storage=tmp_path / "s.db", seed=0)
    study.describe({name: {"control": 20} for name in names})
    chances = np.array([0.09, 0.05, 0.03])
    truth = 0
    for number in range(12):
        plan = study.plan(dict.fromkeys(names, 1000), batch=day(number), switchback=True, holdout=0.15)
        trials = np.array([list(split.values()) for split in plan.values()])
        today = chances * rng.lognormal(0, 0.2, (len(names), 1))
        study.import_history(sw.History(ARMS, trials, rng.binomial(trials, today), episodes=names), batch=day(number))
        values = today * ARMS.payoff
        truth += (number > 0) * (trials * (values - values[:, 1:2])).sum()
    gain = study.gain()
    assert 0 < gain.low < truth < gain.high
    assert (gain.trials, gain.uncounted) == (11 * 150_000, 150_000)


def test_a_returning_visitor_gets_the_days_price_and_a_refund_finds_its_day(study, tmp_path):
    mug = study["mug"]
    for number, price in enumerate([18, 22]):
        mug.allocate(100, batch=day(number), allowed=[price])
        assert [mug.assign(visitor) for visitor in ("ann", "ann", "bob")] == [price] * 3
        if not number:
            mug.credit("ann", 1)
    mug.credit("bob", 1)
    mug.credit("ann", -1)
    periods = mug.counts.periods
    assert (periods.trials.tolist(), periods.totals.tolist()) == ([[2, 0, 0], [0, 0, 2]], [[0, 0, 0], [0, 0, 1]])
    with pytest.raises(sw.InputError, match="range"):
        mug.credit("ann", -1)


def test_the_audit_has_the_chances_of_the_draw(study, tmp_path):
    study["mug"].allocate(100, batch=day(0))
    study.export(tmp_path / "audit.csv", audit=True)
    with open(tmp_path / "audit.csv", encoding="utf-8-sig") as file:
        chances = [float(row["probability"]) for row in csv.DictReader(file) if row["kind"] == "plan"]
    assert chances == pytest.approx([1 / 3] * 3, abs=0.02)


def test_a_forecast_counts_days():
    def periods(**options):
        arms = sw.Arms(names=["A", "B"])
        return sw.forecast(
            arms, 100_000, means=[0.04, 0.05], aim="find", runs=20, horizon=200, seed=0, **options
        ).periods

    assert periods() == 1
    assert 14 <= periods(switchback=True, swing=0.1) < periods(switchback=True, swing=0.3)


def test_a_day_that_is_split_after_all_keeps_every_arms_trials(study):
    mug = study["mug"]
    mug.record(drawn(mug.allocate(10, batch=day(0))), 1, trials=10, period=day(0))
    with pytest.warns(UserWarning, match="most of its outcomes"):
        split = mug.allocate(9000, batch=day(0), switchback=False, min_share=0.3)
    for price, trials in split.items():
        mug.record(price, trials // 10, trials=trials, period=day(0))
    assert [row.without_history for row in mug.explain().arms] == pytest.approx([0.1] * 3, abs=0.005)


def test_saying_that_a_planned_day_was_randomised_changes_nothing(study):
    seen = np.roll([950, 50, 0], ARMS.position(drawn(study["mug"].allocate(1000, batch=day(0)))))
    study.import_history(sw.History(ARMS, [seen], [seen // 20], episodes=["mug"], periods=[day(0)], randomised=True))
    assert not study["mug"].explain().alarms


def test_visitors_are_not_counted_where_a_trial_is_a_day(tmp_path):
    bread = sw.Study("s", sw.Arms([2, 3], family="poisson"), storage=tmp_path / "s.db", seed=0).episode("bread")
    price = drawn(bread.allocate(1, batch=day(0), switchback=True))
    assert [bread.assign(visitor) for visitor in range(5)] == [price] * 5
    assert not bread.counts.trials.any()


def test_a_file_by_week_is_not_added_to_its_days(study, tmp_path):
    (tmp_path / "w.csv").write_text(
        "product,day,price,n,orders\n" + "".join(f"mug,{day(k)},20,500,25\n" for k in range(7))
    )
    columns = {"episode": "product", "arm": "price", "trials": "n", "reward": "orders"}
    study.import_history(sw.read_history(tmp_path / "w.csv", period="day", **columns))
    with pytest.raises(sw.InputError, match="trials of that time already"):
        study.import_history(sw.read_history(tmp_path / "w.csv", period="day:week", **columns), replace=True)
