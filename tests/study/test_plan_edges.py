"""Plans for a paused episode's left-out day, and for no trials."""

import pytest
from helpers import PRICES

import slopewise as sw
from slopewise.study import write_splits


@pytest.fixture
def study(tmp_path):
    return sw.Study("s", PRICES, storage=tmp_path / "s.db", seed=0)


def test_planning_a_paused_episode_does_not_bring_back_a_day_that_was_left_out(study):
    study.plan({"mug": 300}, batch="monday")
    mug = study["mug"]
    mug.record(5, 30, trials=300, period="monday")
    mug.leave_out(["monday"])
    study.episode("mug", paused=True)
    study.plan({"mug": 300}, batch="monday")
    assert mug.counts.pasts[0].log.traffic.left_out == ["monday"]


def test_a_plan_of_no_trials_is_refused(study):
    with pytest.raises(sw.InputError, match="episode 'mug': 0 trials give its arms no shares"):
        study.plan({"mug": 0, "jug": 300})
    assert list(study) == []


def test_an_episode_with_no_trials_keeps_its_plan_while_the_others_are_planned(study):
    earlier = study.plan({"mug": 300}, batch="monday")
    refused = {}
    splits = study.plan({"mug": 0, "jug": 300}, batch="tuesday", on_refusal=refused.__setitem__)
    assert list(refused) == ["mug"]
    assert list(splits) == ["jug"]
    assert ("mug", "monday", earlier["mug"]) in study.splits()


def test_a_paused_episodes_arm_has_the_whole_share_of_no_trials(study, tmp_path):
    study.episode("mug", control=7, paused=True)
    splits = study.plan({"mug": 0})
    write_splits(tmp_path / "splits.csv", ["episode", "arm"], [("mug", "monday", splits["mug"])])
    assert (tmp_path / "splits.csv").read_text("utf-8-sig").splitlines()[1] == "mug,monday,7,0,1.0"


@pytest.mark.parametrize("is_new", [False, True])
def test_an_episode_with_no_trials_can_be_paused_by_the_plan(study, is_new):
    if not is_new:
        study.plan({"mug": 300}, batch="monday")
    splits = study.plan({"mug": 0}, batch="tuesday", describe={"mug": {"control": 7, "paused": True}})
    assert study["mug"].settings["paused"]
    assert splits == {"mug": {7: 0}}
    assert "tuesday" not in [period for _, period, _ in study.splits()]
