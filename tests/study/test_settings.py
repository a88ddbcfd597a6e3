"""One rule changes an episode's settings, and the cache of packs changes no answer."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from helpers import PRICES

import slopewise as sw

RETURNS, DELAYS = sw.Limit(high=0.1), sw.Limit(high=2)


@pytest.fixture
def study(tmp_path):
    return sw.Study("s", PRICES, storage=tmp_path / "s.db", seed=0)


def test_limits_are_added_to_and_lifted_one_by_one(study):
    study.episode("mug", limits={"returns": RETURNS})
    assert study.episode("mug", limits={"delays": DELAYS}).limits == {"returns": RETURNS, "delays": DELAYS}
    assert study.episode("mug", limits={}).limits == {"returns": RETURNS, "delays": DELAYS}
    assert study.episode("mug", limits={"returns": None}).limits == {"delays": DELAYS}


def test_an_episodes_settings_describe_another_just_like_it(study):
    given = {"control": 7, "allowed": [5, 7], "features": {"kind": "cup"}, "min_days": 3, "holdout": 0.2, "aim": "find"}
    given["split"] = {5: 0.25, 7: 0.75, 9: 0}
    settings = study.episode("mug", payoff=[1, 2, 3], limits={"returns": RETURNS}, **given).settings
    jug = study.episode("jug", **settings)
    assert {name: jug.settings[name] for name in given} == given
    assert (jug.arms.payoff.tolist(), jug.limits) == ([1, 2, 3], {"returns": RETURNS})
    assert study.revisions({"mug": settings})[0].changes == []


def test_a_revision_is_shown_and_not_stored(study):
    study.episode("mug", control=5)
    mug, jug = study.revisions({"mug": {"control": 7}, "jug": {}})
    assert (mug.is_new, mug.settings["control"], len(mug.changes), jug.is_new) == (False, 7, 1, True)
    assert (study["mug"].control, list(study)) == (5, ["mug"])


def test_a_misspelt_setting_is_refused(study):
    with pytest.raises(sw.InputError, match="controll"):
        study.episode("mug", controll=5)
    assert list(study) == []


def test_packs_follow_a_correction_and_may_be_deleted(study, tmp_path):
    rng = np.random.default_rng(0)
    names = [f"p{number}" for number in range(40)]
    for day in ("2025-03-01", "2025-03-02", "2025-03-03"):
        plan = study.plan(dict.fromkeys(names, 300), batch=day, min_share=0.1)
        trials = np.array([list(plan[name].values()) for name in names])
        study.import_history(sw.History(PRICES, trials, rng.binomial(trials, 0.1), episodes=names), batch=day)
    before = study.explain()["p3"].arms[0].total
    study["p3"].record(5, 4, trials=0, period="2025-03-01")
    packed = [str(told) for told in sw.Study("s", storage=tmp_path / "s.db").explain().values()]
    assert study.explain()["p3"].arms[0].total == before + 4

    with closing(sqlite3.connect(tmp_path / "s.db", isolation_level=None)) as connection:
        assert connection.execute("DELETE FROM slopewise_packs").rowcount > 0
    again = sw.Study("s", storage=tmp_path / "s.db")
    assert [str(told) for told in again.explain().values()] == packed
    assert str(again["p3"].explain()) == packed[3]  # alone, it is read from its rows
