"""Stored files of the current formats, which every later release has to open whole."""

import shutil

import numpy as np
import pytest
from helpers import FIXTURES, PRICES, RATES

import slopewise as sw
from slopewise.study.export import read_export

TRIALS, TOTALS = [[20, 10, 10], [400, 400, 0], [100, 1, 0]], [[5, 2, 1], [120, 42, 0], [30, 1, 0]]
FEATURES = {"kind": "kitchen", "size": 2}


def test_a_study_of_format_0002(tmp_path):
    study = sw.Study("s", storage=shutil.copy(FIXTURES / "study-0002.db", tmp_path))
    mug, jug = study["mug"], study["jug"]
    assert (study.arms, study.retired) == (PRICES, (9,))
    assert [entry[:2] for entry in study.summary()] == [("pot", "imported"), ("jug", "closed"), ("mug", "open")]
    assert (study.history.trials.tolist(), study.history.totals.tolist()) == (TRIALS, TOTALS)
    assert (mug.arms.payoff.tolist(), mug.allowed, mug.features, mug.control) == ([1, 2, 3], (5, 7), FEATURES, 7)
    assert [row.planned for row in mug.explain().arms] == [58, 42, 0]
    assert jug.counts.periods.totals[:, 1].tolist() == [3] + [1] * 39
    assert jug.best() == 5
    assert mug.record(5, 30, trials=100, batch="sunday", period="sunday") == 0
    assert (mug.assign("ann"), mug.credit("ann", 1, id="order 1")) == (7, False)
    assert (study.history.trials.tolist(), study.history.totals.tolist()) == (TRIALS, TOTALS)


def test_an_export_of_format_2():
    back = read_export(FIXTURES / "export-2.csv")
    assert (back.history.arms, back.retired, back.closed) == (PRICES, [9], ["jug"])
    assert (back.history.trials.tolist(), back.history.totals.tolist()) == (TRIALS, TOTALS)
    assert back.history.periods.names == ("(start)", *map(str, range(40)), "sunday", "monday")
    assert back.options["mug"] == {"arms": None, "distinct": True, "allowed": [5, 7], "control": 7, "open": True}
    assert {name: values[2] for name, values in back.history.features.items()} == FEATURES
    assert back.history.payoffs[2].tolist() == [1, 2, 3]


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
