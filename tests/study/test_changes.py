import getpass

import pytest

import slopewise as sw
from slopewise.study import learning


def test_who_changed_what_is_kept_and_a_refusal_or_a_repeat_is_not(storage):
    study = sw.Study("s", sw.Arms([0, 10]), storage=storage)
    study.episode("mug", control=0)
    analyst = study.acting_as("Analyst")
    for _ in range(2):
        analyst.describe({"mug": {"holdout": 0.1, "paused": True}})
    with pytest.raises(sw.InputError):
        analyst.describe({"mug": {"holdout": 0.2}, "jug": {"control": 7}})
    analyst.plan({"jug": 10}, dry_run=True)
    analyst["mug"].close(10)
    analyst.add_arm(20)
    assert [change[1:] for change in study.changes()] == [
        ("Analyst", None, "Offered the arm 20"),
        ("Analyst", "mug", "Closed on 10"),
        ("Analyst", "mug", "Paused. Changed holdout from none to 0.1"),
        (getpass.getuser(), "mug", "Created with arms 0, 10; control 0"),
    ]
    assert (len(study.changes("mug")), list(study)) == (3, ["mug"])


def test_closing_many_keeps_what_their_verdicts_named_without_a_fit_for_each(tmp_path, monkeypatch):
    study = sw.Study("s", sw.Arms([0, 10]), storage=tmp_path / "s.db", seed=0)
    study.import_history(sw.History(study.arms, [[500, 500]] * 40, [[50, 48 + k % 5] for k in range(40)]), batch="a")
    told, fits, apply = study.explain(), [], learning.apply
    monkeypatch.setattr(learning, "apply", lambda *given: fits.append(1) or apply(*given))
    for name in told:
        study[name].close()
    assert fits == []
    assert [study[name].assign("ann") for name in told] == [one.best for one in told.values()]


def test_a_plans_safeguards_and_a_change_among_many_arms_are_logged(tmp_path):
    study = sw.Study("s", sw.Arms(range(30)), storage=tmp_path / "s.db")
    study.episode("mug", payoff=[1] * 30, control=0).allocate(100, holdout=0.4)
    study.episode("mug", payoff={25: 2})
    assert [change.what for change in study.changes("mug")[:2]] == [
        "Changed payoffs from 1 for 25 and 29 more to 2 for 25 and 29 more",
        "Changed holdout from none to 0.4",
    ]
