from collections import Counter

import pytest
from helpers import play

import slopewise as sw
from slopewise.bandit.policies import POLICIES

ARMS = sw.Arms([0, 1, 2, 3])


def test_best_before_data_and_with_a_payoff_of_zero():
    bandit = sw.Bandit(sw.Arms([0, 1, 2], payoff=[0, 5, 1]), seed=0)
    assert bandit.best() == 1
    assert 0 not in play(bandit, [1, 0, 0], 300)


@pytest.mark.parametrize("policy", POLICIES)
def test_ties_are_split_and_one_lucky_pull_is_not_best(policy):
    first, later, best = Counter(), Counter(), Counter()
    for seed in range(150):
        first[sw.Bandit(sw.Arms([0, 1, 2]), policy=policy, seed=seed).choose()] += 1
        bandit = sw.Bandit(sw.Arms([0, 1, 2]), policy=policy, seed=seed)
        for arm in range(3):
            bandit.record(arm, 50, trials=100)
        best[bandit.best()] += 1
        later[bandit.choose()] += 1
    assert min(counter[arm] for counter in (first, later, best) for arm in range(3)) > 30
    bandit = sw.Bandit(ARMS, policy=policy)
    bandit.record(0, 1), bandit.record(1, 900, trials=1000)
    assert bandit.best() == 1


def test_explain_describes_the_choice_and_disturbs_nothing():
    looked, left = sw.Bandit(ARMS, seed=0), sw.Bandit(ARMS, seed=0)
    for seed in range(20):
        last = play(looked, [0.4] * 4, 15, seed)
        assert last == play(left, [0.4] * 4, 15, seed)
        assert [row.arm for row in looked.explain().arms if row.share] == last[-1:]
    assert "not settled" in str(looked.explain())


@pytest.mark.parametrize("policy", ["auto", "thompson"])
@pytest.mark.parametrize(
    ("thin", "thick", "winner"),
    [
        ((1, 1), (80, 100), "thick"),
        ((2, 2), (8500, 10_000), "thick"),
        ((0, 1), (5, 5000), "thick"),
        ((20, 20), (80, 100), "thin"),
    ],
)
def test_a_few_pulls_do_not_win_by_luck(policy, thin, thick, winner):
    bandit = sw.Bandit(sw.Arms(None, names=["thin", "thick"]), policy=policy, seed=0)
    for arm, (reward, trials) in {"thin": thin, "thick": thick}.items():
        bandit.record(arm, reward, trials=trials)
    explanation = bandit.explain()
    top = max(explanation.arms, key=lambda row: row.value).arm
    assert bandit.best() == explanation.best == winner
    assert (f"The estimate for {top} is better" in explanation.verdict) == (top != winner)
