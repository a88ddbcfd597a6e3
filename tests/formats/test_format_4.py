"""Files that 0.3.0 wrote, which every later release has to open whole."""

import shutil

import pytest
from helpers import FIXTURES

import slopewise as sw
from slopewise.study import create, read_export


@pytest.fixture(params=["study-0004.db", "export-4.csv"])
def study(request, tmp_path):
    if request.param.endswith(".db"):
        return sw.Study("s", storage=shutil.copy(FIXTURES / request.param, tmp_path))
    restored, _ = create("s", read_export(FIXTURES / request.param), str(tmp_path / "s.db"))
    return restored


def test_a_study_keeps_its_episodes(study):
    assert study.summary() == [("pot", "imported", 300, 55), ("mug", "open", 1200, 260), ("jug", "closed", 1, 1)]


def test_a_study_keeps_its_settings(study):
    assert study["mug"].control == 7
    assert study["mug"].features == {"kind": "kitchen"}


def test_a_study_keeps_ordinary_sales_apart_from_its_test(study):
    tested = [(row.trials, row.total) for row in study["mug"].explain().arms]
    assert tested == [(75, 15), (150, 30), (75, 15)]
    assert study["mug"].counts.trials.tolist() == [[475, 650, 75]]


def test_a_database_keeps_its_visitors(tmp_path):
    jug = sw.Study("s", storage=shutil.copy(FIXTURES / "study-0004.db", tmp_path))["jug"]
    assert jug.assign("ann") == 9
    assert jug.credit("ann", 1, id="order 1") is False


def test_a_fleet_keeps_its_limit_and_what_its_links_learned():
    fleet = sw.Fleet.load(FIXTURES / "fleet-4.npz")
    assert fleet.max_failure == 0.1
    assert fleet.choose([0, 1], now=3, hints=[10, 20]).tolist() == [1, 2]


def test_a_link_in_a_bandit_keeps_what_it_learned():
    bandit = sw.Bandit.load(FIXTURES / "bandit-4.npz")
    assert bandit.best() == 2
    assert [row.trials for row in bandit.explain().arms] == pytest.approx([0, 269.2, 3.4, 0.8], abs=0.1)
