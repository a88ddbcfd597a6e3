from collections import Counter

from helpers import play

import slopewise as sw

ARMS = sw.Arms([0, 1, 2, 3])


def test_unanswered_choices_fade():
    bandit = sw.Bandit(ARMS, seed=0)
    for _ in range(2000):
        bandit.choose()
    assert Counter(play(bandit, [0.1, 0.2, 0.7, 0.3], 12_000)[-2000:])[2] > 1800
    assert sum(row.pending for row in bandit.explain().arms) < 1


def allocated():
    """A bandit whose arm 2 is clearly best, and its split under a minimum share and a cap on that arm."""
    bandit = sw.Bandit(ARMS, seed=0)
    for arm, wins in enumerate([10, 20, 90, 30]):
        bandit.record(arm, wins, trials=100)
    split = bandit.allocate(1001, min_share=0.05, caps={2: 700})
    return bandit, split


def test_allocate_keeps_to_its_limits():
    _, split = allocated()
    assert sum(split.values()) == 1001
    assert min(split.values()) == 51
    assert split[2] == 700


def test_an_explanation_gives_the_split_and_the_limits_that_shaped_it():
    bandit, split = allocated()
    explanation = bandit.explain()
    assert [row.planned for row in explanation.arms] == list(split.values())
    assert explanation.arms[0].reason == "the minimum share"
    assert explanation.arms[2].reason == "held to its cap"


def test_a_clear_lead_settles_the_best_arm():
    bandit, _ = allocated()
    explanation = bandit.explain()
    assert explanation.best == 2
    assert explanation.settled is True


def test_each_interval_holds_the_observed_mean():
    bandit, _ = allocated()
    for row in bandit.explain().arms:
        assert row.low < row.total / row.trials < row.high


def test_allocate_gives_out_a_trillion_trials_exactly():
    bandit, _ = allocated()
    assert sum(bandit.allocate(10**12).values()) == 10**12


def test_allocate_allows_for_what_is_unreported():
    bandit = sw.Bandit(sw.Arms([0, 1]), seed=0)
    bandit.allocate(200, allowed=[0])
    assert bandit.allocate(200)[1] > 180


def test_a_first_batch_goes_where_history_points(examples):
    columns = {"episode": "product", "arm": "price", "trials": "visitors", "reward": "purchases", "payoff": "price"}
    history = sw.read_history(examples / "price_tests.csv", **columns)
    split = sw.Bandit(history.arms, history=history, seed=0).allocate(400)
    assert split[6.99] + split[8.99] + split[10.99] > 240
    assert set(sw.Bandit(history.arms, seed=0).allocate(400).values()) == {50}
