"""A slope in scaled units and in the user's."""

import json
from pathlib import Path

import pytest

import slopewise as sw

ARMS = sw.Arms([5, 10, 15])


@pytest.mark.parametrize("slope", [sw.Lipschitz(0.012, per_unit_of=ARMS), sw.Lipschitz(0.12, scaled=True)])
def test_a_slope_can_be_stated_in_either_units(slope):
    assert sw.Bandit(ARMS, policy="del", transfer=slope).transfer.lipschitz == pytest.approx(0.12)


@pytest.mark.parametrize("arms", [ARMS, sw.Arms([1, 2], scale="log"), sw.Arms([(0, 0), (1, 5)])])
def test_a_slope_without_units_is_refused_where_they_matter(arms):
    with pytest.raises(sw.InputError, match=r"in which units the slope 0\.012 is"):
        sw.Bandit(arms, policy="del", transfer=sw.Lipschitz(0.012))


@pytest.mark.parametrize("arms", [sw.Arms([0, 0.5, 1]), sw.Arms([5, 10], scale="none"), sw.Arms([(0, 0), (1, 1)])])
def test_a_slope_needs_no_units_where_they_agree(arms):
    assert sw.Bandit(arms, policy="del", transfer=sw.Lipschitz(0.5)).transfer.lipschitz == 0.5


def test_a_learners_slope_is_scaled():
    assert sw.Bandit(ARMS, policy="del", transfer=lambda history: sw.Lipschitz(0.5)).transfer.lipschitz == 0.5


def test_a_slope_for_each_unit_needs_the_axis_that_it_was_stated_for():
    with pytest.raises(sw.InputError, match="one linear axis"):
        sw.Lipschitz(1, per_unit_of=sw.Arms([1, 10], scale="log"))
    with pytest.raises(sw.InputError, match="another scale or bounds"):
        sw.Bandit(sw.Arms([5, 50]), policy="del", transfer=sw.Lipschitz(0.012, per_unit_of=ARMS))


def test_the_command_gives_each_episodes_slope_and_a_plot(run):
    Path("log.csv").write_text("e,a,n,k\nmug,5,100,30\nmug,15,100,10\njug,5,100,50\njug,15,100,10\ncup,5,100,9\n")
    learn = "learn", "log.csv", "--episode", "e", "--arm", "a", "--trials", "n", "--reward", "k", "--method", "quantile"
    found = json.loads(run(*learn, "--json", "--plot", "slopes.png"))
    assert {row["episode"]: row["slope"] for row in found["slopes"]} == pytest.approx({"mug": 0.2, "jug": 0.4})
    assert (found["lipschitz"], found["lipschitz_per_unit"]) == pytest.approx((0.45, 0.045))
    assert Path("slopes.png").read_bytes().startswith(b"\x89PNG")
    assert "0.045 for each of its 10 units" in " ".join(run(*learn).split())
