import numpy as np
import pytest

import slopewise as sw
from slopewise.model.arms import FAMILIES


@pytest.fixture(params=["bandit", "study"])
def make(request, tmp_path):
    def decider(family="bernoulli", name="s"):
        arms = sw.Arms(names=["A", "B"], family=family, variance=1 if family == "gaussian" else None)
        if request.param == "bandit":
            return sw.Bandit(arms, seed=0)
        return sw.Study(name, arms, storage=tmp_path / "s.db", seed=0).episode("e")

    return decider


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("named", [True, False])
def test_the_arm_that_had_the_good_day_does_not_win_by_it(make, family, named):
    decider = make(family)
    days = [{"A": (0.2, 90_000), "B": (0.1, 10_000)}, {"A": (0.6, 10_000), "B": (0.4, 90_000)}]
    for day, cells in enumerate(days * 2):
        if not named:
            decider.allocate(10)
        for arm, (mean, trials) in cells.items():
            decider.record(arm, mean * trials, trials=trials, period=day if named else None)
    told = decider.explain()
    assert [row.total / row.trials for row in told.arms] == pytest.approx([0.24, 0.37])
    assert (told.best, decider.best(), told.details["periods"]) == ("A", "A", 4)
    assert -0.21 < told.arms[1].difference < -0.09
    decider.accept()  # without names, the days did not follow their plans
    assert decider.allocate(1000)["A"] > 900


def test_late_outcomes_and_refunds_count_as_if_they_were_prompt(make):
    prompt, late = make(name="prompt"), make(name="late")
    cells = [("A", 1, 900, 90), ("B", 1, 100, 5), ("A", 2, 100, 30), ("B", 2, 900, 140)]
    for arm, day, trials, sales in cells:
        prompt.record(arm, sales, trials=trials, period=day)
        late.record(arm, 2, trials=trials, period=day)
    for arm, day, _, sales in cells:
        late.record(arm, sales + 1, trials=0, period=day)
        late.record(arm, -3, trials=0, period=day)
    assert str(late.explain()) == str(prompt.explain())
    assert [(row.trials, row.total) for row in late.explain().arms] == [(1000, 120), (1000, 145)]


def test_a_refused_late_outcome_changes_nothing(make):
    decider = make()
    for arm, sales, day in [("A", 4, 1), ("B", 5, 1), ("A", 5, 2)]:
        decider.record(arm, sales, trials=10, period=day)
    before = decider.explain()
    refused = [
        ("A", 7, 1, "more successes"),
        ("A", -5, 1, "negative"),
        ("B", 1, 2, "has none"),
        ("A", 1, 3, "has none"),
    ]
    for arm, reward, day, words in refused:
        with pytest.raises(sw.InputError, match=words):
            decider.record(arm, reward, trials=0, period=day)
    assert decider.explain() == before


def test_a_late_outcome_reaches_an_old_period():
    prompt, late = (sw.Bandit(sw.Arms([1, 2])) for _ in range(2))
    for day in range(45):
        for bandit in (prompt, late):
            bandit.record(1, 100, trials=1000, period=day)
            bandit.record(2, 95 + 10 * (day < 9 and bandit is prompt), trials=1000, period=day)
    for day in range(9):
        late.record(2, 10, trials=0, period=day)
    assert late.explain().arms[1].difference == pytest.approx(prompt.explain().arms[1].difference, rel=0.02)
    assert late.explain().arms[1].difference == pytest.approx(-0.003, rel=0.05)


def width(decider):
    return max(row.difference_high - row.difference_low for row in decider.explain().arms)


def test_squares_that_show_baskets_widen_the_interval(make):
    plain, baskets = make("poisson", "plain"), make("poisson", "baskets")
    for decider, excess in ((plain, 1), (baskets, 4)):
        for arm, units in {"A": 1000, "B": 1050}.items():
            decider.record(arm, units, trials=10_000, squares=excess * units + units**2 / 10_000)
    # The better of two arms was picked, so each tail is 1.25%.
    assert width(plain) == pytest.approx(2 * 2.24 * 2050**0.5 / 10_000, rel=0.06)
    assert width(baskets) == pytest.approx(2 * width(plain), rel=0.03)


def test_periods_that_scatter_widen_the_interval():
    rng, widths = np.random.default_rng(0), []
    for visits in (1, 5):  # by each visitor, who does the same every time
        bandit = sw.Bandit(sw.Arms([1, 2, 3, 4]))
        for (day, arm), buyers in np.ndenumerate(rng.binomial(2000 // visits, 0.1, (30, 4))):
            bandit.record(arm + 1, visits * buyers, trials=2000, period=day)
        assert bandit.explain().details["dispersion"] == pytest.approx(visits, rel=0.35)
        widths.append(width(bandit))
    assert widths[1] / widths[0] == pytest.approx(5**0.5, rel=0.2)


def daily(bandit, chances, rng, **limits):
    split = bandit.allocate(2000, **limits)
    for (arm, trials), chance in zip(split.items(), chances, strict=True):
        bandit.record(arm, rng.binomial(trials, chance), trials=trials)
    return split


def test_identical_arms_are_seldom_settled_on_any_day():
    rng, settled = np.random.default_rng(0), set()
    for run in range(30):
        bandit = sw.Bandit(sw.Arms(names=["A", "B"]), seed=run)
        for factor in np.linspace(0.7, 1.5, 15):
            daily(bandit, [0.05 * factor] * 2, rng, min_share=0.02)
            settled |= {run} if bandit.explain().settled else set()
    assert len(settled) <= 2


@pytest.mark.parametrize(
    ("trials", "sales", "outcome", "words", "loss"),
    [
        (10_000, 1300, "wins", "B wins", 0),
        (100_000, 10_020, "go on", "Go on, for about 200,000 more", 0.0044),
        (4_000_000, 400_100, "stop", "You can stop, and keep B", 0.00072),
        (1000, 104, "go on", "Go on, for about", 0.033),
    ],
)
def test_the_three_verdicts(make, trials, sales, outcome, words, loss):
    """The losses are those of a normal difference."""
    decider = make()
    decider.record("A", trials // 10, trials=trials)
    decider.record("B", sales, trials=trials)
    told = decider.explain()
    assert (told.outcome, told.settled, told.more_trials is None) == (outcome, outcome == "wins", outcome != "go on")
    assert told.verdict.startswith(words)
    assert told.expected_loss == pytest.approx(loss, rel=0.15, abs=1e-6)


def test_allocate_finds_an_arm_that_has_become_the_best():
    rng, found = np.random.default_rng(0), {False: 0, True: 0}
    for watched in [False, True] * 10:
        bandit = sw.Bandit(sw.Arms(names=["A", "B"]), seed=int(rng.integers(2**31)), detect_changes=watched)
        splits = [daily(bandit, [0.05, 0.02 if day < 10 else 0.08], rng) for day in range(40)]
        found[watched] += splits[-1]["B"] > 1000
    assert found[True] >= 8 > 4 > found[False]


@pytest.mark.parametrize("planned", [False, True])
def test_records_without_a_period_count_beside_many_periods(make, planned):
    decider = make()
    if planned:
        decider.allocate(10)
    for day in range(100):
        decider.record("A", 1, trials=2)
        decider.record("B", 3, trials=10, period=day)
    decider.choose()
    decider.record("A", 1, trials=2)
    assert [row.trials + row.ordinary for row in decider.explain().arms] == [202, 1000]


def test_growing_totals_stay_periods_of_their_own_for_good(tmp_path):
    study = sw.Study("s", sw.Arms(names=["A", "B"]), storage=tmp_path / "s.db")
    for day in range(1, 41):
        study.import_history(sw.History(study.arms, [[10 * day, 10 * day]], [[day, day]], episodes=["e"]))
    assert study["e"].counts.periods.trials.tolist() == [[10, 10]] * 40
