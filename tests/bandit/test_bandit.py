import copy
import math
import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from helpers import play

import slopewise as sw

ARMS = sw.Arms([0, 1, 2, 3])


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


@pytest.mark.parametrize("policy", ["auto", "light", "imed"])
@pytest.mark.parametrize("after", [[0.2, 0.1, 0.05, 0.0], [0.9, 0.8, 0.5, 0.9]], ids=["falls", "another rises"])
def test_changes_are_followed(policy, after):
    bandit = sw.Bandit(sw.Arms(range(4), payoff=[2, 3, 4, 5]), policy=policy, seed=0, detect_changes=True)
    play(bandit, [0.9, 0.8, 0.5, 0.1], 6000)
    assert Counter(play(bandit, after, 12_000, 1)[-3000:]).most_common(1)[0][0] == np.argmax(bandit.arms.payoff * after)
    # A fall of the arm in use ends the episode at once, and steady stretches seldom do.
    ends = bandit.history.trials.sum(axis=1).cumsum()
    assert ((ends >= 6000) & (ends < 6050)).any() == (after[1] < 0.8)
    assert len(ends) <= 6


def test_a_bandit_loads_no_heavy_library():
    code = (
        "import sys, slopewise.cli; assert 'numba' not in sys.modules and 'numpy' not in sys.modules\n"
        "import slopewise as sw; b = sw.Bandit(sw.Arms([1, 2])); b.record(b.choose(), 1); b.next_episode()\n"
        "print(sorted({'polars', 'matplotlib', 'sqlalchemy'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_a_copy_of_a_bandit_that_has_chosen_goes_on_alike():
    bandit = sw.Bandit(ARMS, seed=0)
    play(bandit, [0.2, 0.5, 0.4, 0.1], 50)
    twins = [bandit, copy.deepcopy(bandit), pickle.loads(pickle.dumps(bandit))]
    assert len({tuple(play(twin, [0.2, 0.5, 0.4, 0.1], 200)) for twin in twins}) == 1
