"""Stored files, each written by its release, which every later one has to open whole."""

import shutil

import numpy as np
import pytest
from helpers import FIXTURES, PRICES, RATES

import slopewise as sw
from slopewise.study.creating import create
from slopewise.study.export import read_export

TRIALS, TOTALS = [[20, 10, 10], [400, 400, 0], [100, 1, 0]], [[5, 2, 1], [120, 42, 0], [30, 1, 0]]
FEATURES = {"kind": "kitchen", "size": 2}
SUMMARY_3 = [("pot", "imported", 200, 29), ("mug", "open", 27_000, 2400), ("jug", "closed", 1, 1)]


def open_copy(name, folder):
    return sw.Study("s", storage=shutil.copy(FIXTURES / name, folder))


def assert_counts_as_written(history):
    assert history.trials.tolist() == TRIALS
    assert history.totals.tolist() == TOTALS


@pytest.fixture
def study_2(tmp_path):
    return open_copy("study-0002.db", tmp_path)


def test_a_study_of_format_0002_keeps_its_arms(study_2):
    assert study_2.arms == PRICES
    assert study_2.retired == (9,)


def test_a_study_of_format_0002_keeps_the_state_of_each_episode(study_2):
    states = [entry[:2] for entry in study_2.summary()]
    assert states == [("pot", "imported"), ("jug", "closed"), ("mug", "open")]


def test_a_study_of_format_0002_keeps_its_counts(study_2):
    assert_counts_as_written(study_2.history)
    assert study_2["jug"].counts.periods.totals[:, 1].tolist() == [3] + [1] * 39


def test_a_study_of_format_0002_keeps_an_episodes_settings(study_2):
    mug = study_2["mug"]
    assert mug.arms.payoff.tolist() == [1, 2, 3]
    assert mug.allowed == (5, 7)
    assert mug.features == FEATURES
    assert mug.control == 7


def test_a_study_of_format_0002_keeps_its_plan(study_2):
    assert [row.planned for row in study_2["mug"].explain().arms] == [58, 42, 0]


def test_a_study_of_format_0002_names_the_best_arm_of_a_closed_episode(study_2):
    assert study_2["jug"].best() == 5


def test_a_study_of_format_0002_counts_no_batch_twice(study_2):
    assert study_2["mug"].record(5, 30, trials=100, batch="sunday", period="sunday") == 0
    assert_counts_as_written(study_2.history)


def test_a_study_of_format_0002_counts_no_visitor_or_order_twice(study_2):
    mug = study_2["mug"]
    assert mug.assign("ann") == 7
    assert mug.credit("ann", 1, id="order 1") is False
    assert_counts_as_written(study_2.history)


@pytest.fixture
def export_2():
    return read_export(FIXTURES / "export-2.csv")


def test_an_export_of_format_2_keeps_its_arms(export_2):
    assert export_2.history.arms == PRICES
    assert export_2.retired == [9]


def test_an_export_of_format_2_keeps_which_episodes_are_closed(export_2):
    assert export_2.closed == ["jug"]


def test_an_export_of_format_2_keeps_its_counts(export_2):
    assert_counts_as_written(export_2.history)


def test_an_export_of_format_2_keeps_its_periods_in_order(export_2):
    assert export_2.history.periods.names == ("(start)", *map(str, range(40)), "sunday", "monday")


def test_an_export_of_format_2_keeps_an_episodes_settings(export_2):
    assert export_2.options["mug"] == {"arms": None, "distinct": True, "allowed": [5, 7], "control": 7, "open": True}
    assert {name: values[2] for name, values in export_2.history.features.items()} == FEATURES
    assert export_2.history.payoffs[2].tolist() == [1, 2, 3]


def test_a_bandit_of_format_2():
    bandit = sw.Bandit.load(FIXTURES / "bandit-2.npz")
    assert bandit.history.totals[:40].tolist() == [[90, 80, 40, 10], [30, 20, 10, 5]] * 20
    assert (bandit.arms.payoff.tolist(), bandit.transfer.details["features"]) == ([1, 2, 3, 4], "far")
    rows = [(row.trials, row.total, row.pending) for row in bandit.explain().arms]
    assert rows == [(200, 60, 0), (200, 40, 50), (0, 0, 0), (0, 0, 0)]
    bandit.next_episode()
    assert bandit.history.periods.names[-2:] == ("monday", "tuesday")
    assert bandit.history.features["far"] == (*[0, 1] * 20, None, 1)


def test_a_link_in_a_bandit_of_format_2():
    bandit = sw.Bandit.load(FIXTURES / "bandit-2-link.npz")
    assert (bandit.arms, bandit.choose(now=3.0, hint=20.0)) == (RATES, 2)
    assert sum(row.trials for row in bandit.explain().arms) == pytest.approx(300, rel=0.1)


def test_a_fleet_of_format_2():
    fleet = sw.Fleet.load(FIXTURES / "fleet-2.npz")
    assert fleet.arms.groups == (1, 1, 2, 2)
    assert fleet.choose(np.arange(2), now=3.0, hints=[10.0, 20.0]).tolist() == [1, 2]


@pytest.fixture(params=["study-0003.db", "export-3.csv"])
def study_3(request, tmp_path):
    """The same study, from its database and from its export."""
    if request.param.endswith(".db"):
        return open_copy(request.param, tmp_path)
    study, _ = create("s", read_export(FIXTURES / request.param), str(tmp_path / "s.db"))
    return study


def test_a_study_of_format_3_keeps_its_episodes(study_3):
    assert study_3.summary() == SUMMARY_3


def test_a_study_of_format_3_keeps_an_episodes_settings(study_3):
    mug = study_3["mug"]
    assert mug.arms.names == (8, 10)
    assert mug.arms.coords.ravel().tolist() == [0.8, 1]
    assert mug.arms.payoff.tolist() == [-1, 4]
    assert mug.control == 10
    assert mug.aim == "find"
    assert mug.limits == {"returns": sw.Limit(high=0.1)}


def test_a_study_of_format_3_keeps_its_faulty_and_left_out_periods(study_3):
    explanation = study_3["mug"].explain()
    assert explanation.faulty_periods == ("2025-03-11",)
    assert "'2025-03-10' are left out" in explanation.verdict


def test_a_study_of_format_3_keeps_its_metrics(study_3):
    explanation = study_3["mug"].explain()
    assert explanation.arms[1].metrics["returns"].estimate == 0.002


def test_a_study_of_format_3_goes_on_giving_out_arms(study_3):
    assert study_3["mug"].allocate(10) == {8: 5, 10: 5}
    assert study_3["jug"].assign("bob") == 7


def test_a_database_of_format_3_counts_no_order_twice(tmp_path):
    study = open_copy("study-0003.db", tmp_path)
    assert study["jug"].credit("ann", 1, id="order 1") is False
    assert study.summary() == SUMMARY_3


def test_a_database_of_format_3_keeps_its_trials_in_doubt(tmp_path):
    study = open_copy("study-0003.db", tmp_path)
    assert study.gain().doubted == 27_000


@pytest.fixture
def bandit_3():
    return sw.Bandit.load(FIXTURES / "bandit-3.npz")


def test_a_bandit_of_format_3_keeps_its_history(bandit_3):
    assert bandit_3.history.arms_of(0).names == (0.6, 1)
    assert bandit_3.history.totals.tolist() == [[20, 0]]


def test_a_bandit_of_format_3_explains_its_running_episode(bandit_3):
    explanation = bandit_3.explain()
    assert explanation.alarms == ("split",)
    assert explanation.arms[0].metrics["returns"].estimate == 0.002
    assert explanation.arms[1].lift == 0


def test_a_bandit_of_format_3_goes_on_allocating(bandit_3):
    assert bandit_3.allocate(10) == {8: 5, 10: 5}


def test_a_search_of_format_3_keeps_its_trials():
    search = sw.Bandit.load(FIXTURES / "bandit-3-search.npz")
    rows = [(row.arm, row.total, row.failures) for row in search.explain().arms]
    assert rows == [((0.02, "a"), 5, 0), ((1, "b"), 0, 1)]


def test_a_search_of_format_3_keeps_its_history():
    search = sw.Bandit.load(FIXTURES / "bandit-3-search.npz")
    assert search.history.lengths.tolist() == [3]
    assert "1 past episode" in search.explain().history


def test_a_fleet_of_format_3():
    assert sw.Fleet.load(FIXTURES / "fleet-3.npz").choose(np.arange(2)).tolist() == [1, 2]


def test_an_audit_export_keeps_the_columns_of_format_2(tmp_path):
    sw.Study("s", storage=shutil.copy(FIXTURES / "study-0003.db", tmp_path)).export(tmp_path / "audit.csv", audit=True)
    assert (tmp_path / "audit.csv").read_bytes() == (FIXTURES / "audit-2.csv").read_bytes()


def test_a_fleet_of_format_3_keeps_its_limit():
    fleet = sw.Fleet.load(FIXTURES / "fleet-3-limit.npz")
    assert (fleet.max_failure, fleet.choose(np.arange(2)).tolist()) == (0.1, [1, 2])
