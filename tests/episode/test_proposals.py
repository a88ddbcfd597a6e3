"""The points that a search proposes for one decision bind no later one."""

import pytest

import slopewise as sw

SPACE = sw.Space({"x": sw.Axis(0, 1), "y": sw.Axis(0, 1)}, family="gaussian", variance=0)


def test_a_refused_split_does_not_make_the_next_choice_repeat_a_known_point():
    bandit = sw.Bandit(SPACE, seed=0)
    for _ in range(3):
        point = bandit.choose()
        bandit.record(point, sum(point))
    untried = bandit.arms.names[0]  # one of the points that a search starts with
    with pytest.raises(sw.InputError, match="switchback"):
        bandit.allocate(2, switchback=True)
    assert bandit.choose(allowed=[point, untried]) == untried


def test_a_refused_split_leaves_a_search_that_can_be_saved(tmp_path):
    search = sw.Bandit(sw.Space({"x": sw.Axis(0, 1), "y": sw.Axis(0, 1)}, variance=0), aim="find", seed=0)
    with pytest.raises(sw.InputError):
        search.allocate(2, switchback=True)
    search.save(tmp_path / "search.npz")
    assert sw.Bandit.load(tmp_path / "search.npz").choose() == search.choose()
