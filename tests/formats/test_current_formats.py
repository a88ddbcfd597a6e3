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


@pytest.mark.parametrize("source", ["study-0003.db", "export-3.csv"])
def test_a_study_and_an_export_of_format_3(source, tmp_path):
    if source.endswith(".db"):
        study = sw.Study("s", storage=shutil.copy(FIXTURES / source, tmp_path))
        assert (study["jug"].credit("ann", 1, id="order 1"), study.gain().doubted) == (False, 27_000)
    else:
        study, _ = create("s", read_export(FIXTURES / source), str(tmp_path / "s.db"))
    assert study.summary() == [("pot", "imported", 200, 29), ("mug", "open", 27_000, 2400), ("jug", "closed", 1, 1)]
    mug, told = study["mug"], study["mug"].explain()
    assert (mug.arms.names, mug.arms.coords.ravel().tolist(), mug.arms.payoff.tolist()) == ((8, 10), [0.8, 1], [-1, 4])
    assert (mug.control, mug.aim, mug.limits) == (10, "find", {"returns": sw.Limit(high=0.1)})
    assert (told.faulty_periods, told.arms[1].metrics["returns"].estimate) == (("2025-03-11",), 0.002)
    assert "'2025-03-10' are left out" in told.verdict
    assert (mug.allocate(10), study["jug"].assign("bob")) == ({8: 5, 10: 5}, 7)


def test_bandits_of_format_3():
    bandit, search = (sw.Bandit.load(FIXTURES / name) for name in ("bandit-3.npz", "bandit-3-search.npz"))
    told = bandit.explain()
    assert (bandit.history.arms_of(0).names, bandit.history.totals.tolist()) == ((0.6, 1), [[20, 0]])
    assert (told.alarms, told.arms[0].metrics["returns"].estimate, told.arms[1].lift) == (("split",), 0.002, 0)
    assert bandit.allocate(10) == {8: 5, 10: 5}
    assert [(row.arm, row.total, row.failures) for row in search.explain().arms] == [
        ((0.02, "a"), 5, 0),
        ((1, "b"), 0, 1),
    ]
    assert (search.history.lengths.tolist(), "1 past episode" in search.explain().history) == ([3], True)


def test_a_fleet_of_format_3():
    assert sw.Fleet.load(FIXTURES / "fleet-3.npz").choose(np.arange(2)).tolist() == [1, 2]


def test_an_audit_export_keeps_the_columns_of_format_2(tmp_path):
    sw.Study("s", storage=shutil.copy(FIXTURES / "study-0003.db", tmp_path)).export(tmp_path / "audit.csv", audit=True)
    assert (tmp_path / "audit.csv").read_bytes() == (FIXTURES / "audit-2.csv").read_bytes()


def test_a_fleet_of_format_3_keeps_its_limit():
    fleet = sw.Fleet.load(FIXTURES / "fleet-3-limit.npz")
    assert (fleet.max_failure, fleet.choose(np.arange(2)).tolist()) == (0.1, [1, 2])
