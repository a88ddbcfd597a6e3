import math

import numpy as np
import pytest

import slopewise as sw

TWO = sw.Arms([1, 2])


@pytest.mark.parametrize(
    ("coords", "options", "cause"),
    [
        ([1, math.nan], {}, r"coords\[1\] is NaN"),
        ([1, 1], {}, "two arms have the name 1"),
        ([1, 1], {"names": ["a", "b"]}, "same point"),
        ([1, 2], {"names": ["a"]}, "1 names for 2"),
        ([1, 2], {"payoff": [1]}, "payoff has shape"),
        ([1, 2], {"payoff": [1, -1]}, "arm 2 is negative"),
        ([[1, 2], [3]], {}, "equal length"),
        ([], {}, "not be empty"),
        (None, {}, "coords or names"),
        (None, {"names": ["a"], "trend": "decreasing"}, "trend needs coordinates"),
        ([[0, 0], [1, 1]], {"trend": "decreasing"}, "single axis"),
        ([0, 1], {"scale": "log"}, "above 0"),
        ([0, 1], {"bounds": (1, 0)}, "low to high"),
        ([0, 1], {"trend": "decresing"}, "Did you mean 'decreasing'"),
        ([0, 1], {"variance": 1}, "gaussian family only"),
        (range(5001), {}, "limit of 5,000"),
    ],
)
def test_bad_arms(coords, options, cause):
    with pytest.raises(sw.InputError, match=cause):
        sw.Arms(coords, **options)


def test_names_keep_their_type():
    assert [type(name) for name in sw.Arms([1, 2.5]).names] == [int, float]
    assert [type(name) for name in sw.Arms(np.arange(2)).names] == [int, int]
    assert sw.Arms([[1, 2], [3, 4]]).names == ((1, 2), (3, 4))


def test_scaling():
    assert sw.Arms([[1, 7], [3, 7]]).points.tolist() == [[0, 0], [1, 0]]
    assert sw.Arms([2, 4], bounds=(0, 8)).points.tolist() == [[0.25], [0.5]]
    assert sw.Arms([2, 4], scale="none").distances[0, 1] == 2


@pytest.mark.parametrize(
    ("trials", "totals", "cause"),
    [
        ([[1, 2]], [[1, 3]], "episode 0, arm 2: there are more successes"),
        ([[-1, 2]], [[0, 0]], "negative"),
        ([[1.5, 2]], [[0, 0]], "whole"),
        ([[1, 2]], [[math.nan, 0]], "NaN"),
        ([[0, 2]], [[1, 0]], "no trial"),
        ([[1, 2, 3]], [[0, 0, 0]], "shape"),
        ([[1, 2]], [[0, 0], [0, 0]], "shape"),
    ],
)
def test_bad_history(trials, totals, cause):
    with pytest.raises(sw.InputError, match=cause):
        sw.History(TWO, trials, totals)


def test_a_gaussian_history_needs_a_variance():
    with pytest.raises(sw.InputError, match="squares"):
        sw.History(sw.Arms([1, 2], family="gaussian"), [[5, 5]], [[1, 2]])


def test_history_is_matched_by_name():
    history = sw.History(sw.Arms([3, 2, 9]), [[30, 20, 90]], [[3, 2, 9]])
    with pytest.warns(UserWarning, match="trials of 9 are not used"):
        assert sw.Bandit(sw.Arms([1, 2, 3]), history=history).history.trials.tolist() == [[0, 20, 30]]
    with pytest.raises(sw.InputError, match="share no name"):
        sw.Bandit(sw.Arms([7, 8]), history=history)
