import math

import numpy as np
import pytest

import slopewise as sw


@pytest.mark.parametrize(
    ("coords", "options", "cause"),
    [
        ([1, math.nan], {}, r"coords\[1\] is NaN"),
        ([1, 1], {}, "two arms have the name 1"),
        ([1, 1], {"names": ["a", "b"]}, "same point"),
        ([1, 2], {"names": ["a"]}, "1 names for 2"),
        ([1, 2], {"payoff": [1]}, "payoff has shape"),
        ([[1, 2], [3]], {}, "equal length"),
        ([], {}, "not be empty"),
        (None, {}, "coords or names"),
        (None, {"names": ["a"], "trend": "decreasing"}, "trend needs coordinates"),
        ([[0, 0], [1, 1]], {"trend": "decreasing"}, "single axis"),
        ([-1, 1], {"scale": "log"}, "below 0"),
        ([0, 1], {"bounds": (1, 0)}, "low to high"),
        ([0, 1], {"trend": "decresing"}, "Did you mean 'decreasing'"),
        ([0, 1], {"variance": 1}, "gaussian family only"),
        (range(100_001), {}, "limit of 100,000"),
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
