import copy
import math
import pickle
import subprocess
import sys
import warnings
from collections import Counter

import numpy as np
import pytest

import slopewise as sw
from slopewise.policies.registry import POLICIES
from slopewise.testing import check_policy

ARMS = sw.Arms([0, 1, 2, 3])
pytestmark = pytest.mark.filterwarnings("ignore::slopewise.TransferWarning")


def play(bandit, means, rounds, seed=0):
    choices = []
    for draw in np.random.default_rng(seed).random(rounds).tolist():
        choices.append(bandit.choose())
        bandit.record(choices[-1], float(draw < means[choices[-1]]))
    return choices


class Stubborn(sw.Policy):
    def __init__(self, answer=0):
        self.answer = answer

    def choose(self, view):
        return self.answer


class Sampler(sw.Policy):
    def choose(self, view):
        draws = view.rng.beta(1 + view.totals, 1 + view.trials - view.totals) * view.arms.payoff
        return np.where(view.allowed, draws if view.arms.goal == "max" else -draws, -np.inf).argmax()


@pytest.mark.parametrize("policy", [*POLICIES, Sampler()])
def test_conformance(policy):
    assert check_policy(policy) is None


def test_conformance_can_fail():
    with pytest.raises(AssertionError, match=r"(?s)finds_the_best.*obeys_allowed.*spreads_pending"):
        check_policy(Stubborn())


@pytest.mark.parametrize("answer", [9, -1, 0.5, None, (0, 0)])
def test_a_users_policy_cannot_go_out_of_bounds(answer):
    with pytest.raises(sw.InputError, match="Stubborn"):
        sw.simulate(ARMS, [0.5] * 4, 5, policy=Stubborn(answer))


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda b, arm: b.record(arm, math.nan), "NaN"),
        (lambda b, arm: b.record(arm, 1.5), r"outside \[0, 1\]"),
        (lambda b, arm: b.record(arm, -1), "negative"),
        (lambda b, arm: b.record(arm, "1"), "must be a number"),
        (lambda b, arm: b.record(arm, 5, trials=4), "more successes"),
        (lambda b, arm: b.record(arm, 0, trials=-1), "trials must be at least 0"),
        (lambda b, arm: b.record(arm, 0, trials=1.5), "whole"),
        (lambda b, arm: b.record(7, 1), "unknown arm 7"),
        (lambda b, arm: b.record([arm], 1), "unknown arm"),
        (lambda b, arm: b.record(arm, 1, episode=5), "unknown episode 5"),
        (lambda b, arm: b.choose([]), "empty"),
        (lambda b, arm: b.choose([False, False, True, True]), "not a mask"),
        (lambda b, arm: b.choose([9]), "unknown arm 9"),
        (lambda b, arm: b.allocate(-1), "n must be"),
        (lambda b, arm: b.allocate(10, min_share=0.3), "more than the whole"),
        (lambda b, arm: b.allocate(10, max_share=0.1), "room for 4"),
        (lambda b, arm: b.allocate(10, min_share=0.1, caps={1: 0}), "arm 1 is capped"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(mistake, cause):
    tried, untouched = sw.Bandit(ARMS, seed=0), sw.Bandit(ARMS, seed=0)
    for bandit in (tried, untouched):
        play(bandit, [0.4] * 4, 300)
        arm = bandit.choose()
    with pytest.raises(sw.InputError, match=cause):
        mistake(tried, arm)
    assert play(tried, [0.4] * 4, 300) == play(untouched, [0.4] * 4, 300)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"policy": "tompson"}, "Did you mean 'thompson'"),
        ({"transfer": "priors"}, "Did you mean 'prior'"),
        ({"policy": "thompson", "transfer": sw.Lipschitz(1)}, "cannot use"),
        ({"policy": "del", "transfer": "prior"}, "cannot use"),
        ({"transfer": 2.0}, "Lipschitz"),
        ({"transfer": sw.Transfer("mine", rise=np.zeros((2, 2)))}, "must be 4 × 4"),
        ({"policy": Sampler(), "transfer": "online"}, "built-in policies only"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_settings(options, cause):
    with pytest.raises(sw.InputError, match=cause):
        sw.Bandit(ARMS, **options)


@pytest.mark.parametrize("detect_changes", [False, True])
def test_every_record_reaches_history(detect_changes):
    bandit, rng, expected = (
        sw.Bandit(ARMS, seed=0, detect_changes=detect_changes),
        np.random.default_rng(0),
        np.zeros((2, 4)),
    )
    for _ in range(3000):
        arm = bandit.choose() if rng.random() < 0.9 else int(rng.integers(4))
        trials = 1 if rng.random() < 0.9 else 3
        if rng.random() < 0.9:
            bandit.record(arm, reward := rng.random() * trials, trials=trials)
            expected[:, arm] += trials, reward
        if rng.random() < 0.002:
            bandit.best()
    bandit.next_episode()
    bandit.next_episode()
    bandit.record(2, 1, episode=0)
    expected[:, 2] += 1
    assert np.array([bandit.history.trials, bandit.history.totals]).sum(axis=1) == pytest.approx(expected)
    assert not bandit.history.trials[-1].any()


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


def test_an_arm_noisier_than_the_leader_is_not_lost():
    for seed in range(5):
        bandit, rng = sw.Bandit(sw.Arms([0, 1], family="gaussian"), seed=seed), np.random.default_rng(seed)
        bandit.record(1, -3)
        for noise in rng.normal(size=20_000).tolist():
            arm = bandit.choose()
            bandit.record(arm, 2 + 3 * noise if arm else 1 + noise / 10)
        assert bandit.best() == 1


def test_unanswered_choices_fade():
    bandit = sw.Bandit(ARMS, seed=0)
    for _ in range(2000):
        bandit.choose()
    assert Counter(play(bandit, [0.1, 0.2, 0.7, 0.3], 12_000)[-2000:])[2] > 1800
    assert sum(row.pending for row in bandit.explain().arms) < 1


def misleading():
    arms, trials = sw.Arms([0, 0.995, 0.996, 0.997], names=range(4), scale="none"), np.full((30, 4), 2000)
    return sw.History(arms, trials, np.random.default_rng(0).binomial(trials, [0.1, 0.0005, 0.0005, 0.0005]))


@pytest.mark.parametrize("transfer", ["auto", "prior", "pairwise", "denoised", "quantile", sw.Lipschitz(0)])
def test_the_guard_finds_what_history_hid(transfer):
    history, means = misleading(), [0.1, 0.0005, 0.2005, 0.0005]
    result = sw.simulate(history.arms, means, 50_000, history=history, transfer=transfer, runs=50, seed=0)
    assert (result.trials[:, 2] < 25_000).sum() <= 1


@pytest.mark.parametrize("policy", ["auto", "imed", "light"])
def test_a_wrong_trend_is_no_trap(policy):
    arms = sw.Arms(range(4), trend="decreasing")
    result = sw.simulate(arms, [0.4, 0.2, 0.1, 0.6], 100_000, policy=policy, runs=20, seed=0)
    assert result.trials[:, 3].min() > 70_000


@pytest.mark.parametrize("transfer", ["auto", sw.Lipschitz(0.1)])
def test_a_contradiction_warns_once(transfer):
    history = misleading()
    bandit = sw.Bandit(history.arms, history=history, transfer=transfer, seed=0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        play(bandit, [0.1, 0.0005, 0.0005, 0.0005], 20_000)
        assert not caught
        bandit.next_episode()
        play(bandit, [0.1, 0.0005, 0.3, 0.0005], 50_000)
    assert [warning.category for warning in caught] == [sw.TransferWarning]
    assert bandit.explain().warning


def test_allocate_keeps_to_its_limits():
    bandit = sw.Bandit(ARMS, seed=0)
    for arm, wins in enumerate([10, 20, 90, 30]):
        bandit.record(arm, wins, trials=100)
    split = bandit.allocate(1001, min_share=0.05, caps={2: 700})
    assert (sum(split.values()), min(split.values()), split[2]) == (1001, 51, 700)
    explanation = bandit.explain()
    assert [row.planned for row in explanation.arms] == list(split.values())
    assert (explanation.arms[0].reason, explanation.arms[2].reason) == ("the minimum share", "held to its cap")
    assert (explanation.best, explanation.settled) == (2, True)
    assert all(row.low < row.total / row.trials < row.high for row in explanation.arms)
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


def test_explain_describes_the_choice_and_disturbs_nothing():
    looked, left = sw.Bandit(ARMS, seed=0), sw.Bandit(ARMS, seed=0)
    for seed in range(20):
        last = play(looked, [0.4] * 4, 15, seed)
        assert last == play(left, [0.4] * 4, 15, seed)
        assert [row.arm for row in looked.explain().arms if row.share] == last[-1:]
    assert "not settled" in str(looked.explain())


@pytest.mark.parametrize("policy", ["auto", "light", "imed"])
@pytest.mark.parametrize("after", [[0.2, 0.1, 0.05, 0.0], [0.9, 0.8, 0.5, 0.9]], ids=["falls", "another rises"])
def test_changes_are_followed(policy, after):
    bandit = sw.Bandit(sw.Arms(range(4), payoff=[2, 3, 4, 5]), policy=policy, seed=0, detect_changes=True)
    play(bandit, [0.9, 0.8, 0.5, 0.1], 6000)
    assert Counter(play(bandit, after, 12_000, 1)[-3000:]).most_common(1)[0][0] == np.argmax(bandit.arms.payoff * after)
    assert len(bandit.history) >= (after[1] < 0.8)  # a rarely tried arm can rise by forgetting alone


def test_a_bandit_loads_no_heavy_library():
    code = (
        "import sys, slopewise.cli; assert 'numba' not in sys.modules and 'numpy' not in sys.modules\n"
        "import slopewise as sw; b = sw.Bandit(sw.Arms([1, 2])); b.record(b.choose(), 1); b.next_episode()\n"
        "print(sorted({'polars', 'matplotlib', 'sqlalchemy'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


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
    assert (f"{top} has a better estimate" in explanation.verdict) == (top != winner)


@pytest.mark.parametrize("policy", ["auto", "imed"])
def test_a_trend_that_the_counts_break_is_warned_about(policy):
    bandit = sw.Bandit(sw.Arms([1, 2, 3], trend="decreasing"), policy=policy)
    bandit.record(1, 100, trials=1000)
    bandit.record(3, 110, trials=1000)
    assert bandit.explain().warning is None
    bandit.record(3, 900, trials=1000)
    with pytest.warns(sw.TransferWarning, match="arm 3 lies above that of arm 1, against the stated decreasing trend"):
        bandit.choose()


def test_a_copy_of_a_bandit_that_has_chosen_goes_on_alike():
    bandit = sw.Bandit(ARMS, seed=0)
    play(bandit, [0.2, 0.5, 0.4, 0.1], 50)
    twins = [bandit, copy.deepcopy(bandit), pickle.loads(pickle.dumps(bandit))]
    assert len({tuple(play(twin, [0.2, 0.5, 0.4, 0.1], 200)) for twin in twins}) == 1


def test_less_noise_does_not_mean_more_regret():
    means, regrets = (np.linspace(0, 1, 100) - 0.6) ** 2, []
    for noise in (0.01, 0.0001):
        arms = sw.Arms(range(100), family="gaussian", goal="min", variance=noise**2)
        history = sw.History(arms, np.ones((30, 100)), np.random.default_rng(0).normal(means, noise, (30, 100)))
        regrets.append(sw.simulate(arms, means, 100, transfer="auto", history=history, runs=10, seed=0).regret.mean())
    assert regrets[1] < regrets[0] < 0.1 * means.sum()


def test_own_policies_may_name_themselves_but_not_override_a_compiled_one():
    class Named(sw.Policy):
        def __init__(self):
            self.name = "mine"

        def choose(self, view):
            return 0

    class Variant(sw.Thompson):
        choose = Named.choose

    assert "mine" in repr(sw.Bandit(ARMS, policy=Named()))
    with pytest.raises(sw.InputError, match="would never call"):
        sw.Bandit(ARMS, policy=Variant())
