"""Plans for a paused episode's left-out day, and for no trials."""

import pytest
from helpers import PRICES

import slopewise as sw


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
