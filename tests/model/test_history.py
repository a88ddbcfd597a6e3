import math

import pytest

import slopewise as sw

TWO = sw.Arms([1, 2])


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


def test_a_history_is_placed_by_its_coordinates_or_else_by_name():
    counts = [[30, 20, 90]], [[3, 2, 9]]
    placed = sw.Bandit(sw.Arms([1, 2, 3]), history=sw.History(sw.Arms([3, 2, 9]), *counts)).history
    assert (placed.trials.tolist(), placed.arms_of(0).points.ravel().tolist()) == ([[0, 20, 30, 90]], [1, 0.5, 4])
    named = sw.History(sw.Arms(names=[3, 2, 9]), *counts)
    with pytest.warns(UserWarning, match="trials of 9 are not used"):
        assert sw.Bandit(sw.Arms([1, 2, 3]), history=named).history.trials.tolist() == [[0, 20, 30]]
    with pytest.raises(sw.InputError, match="share no name"):
        sw.Bandit(sw.Arms([7, 8]), history=named)
