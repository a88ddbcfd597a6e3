"""An arm that went with an undone import comes back when an import adds it again."""

import polars as pl
import pytest
from helpers import day

import slopewise as sw

NAMES = ["episode", "period", "arm", "trials", "reward"]


def sales_at(price, number=0):
    frame = pl.DataFrame([("mug", day(number), arm, 100, 5) for arm in (5, price)], NAMES, orient="row")
    return sw.read_history(frame, **{name: name for name in NAMES})


@pytest.fixture
def study(storage):
    """A study in which an import added the arm 9, and was undone."""
    study = sw.Study("shop", sw.Arms([5, 7]), storage=storage, seed=0)
    study.undo(study.import_history(sales_at(9), add_arms=True).id)
    assert study.retired == (9,)
    return study


def test_an_arm_that_is_added_again_is_on_offer(study):
    study.import_history(sales_at(9), add_arms=True)
    assert study.retired == ()
    assert 9 in study["mug"].allowed


def test_undoing_the_second_import_retires_the_arm_again(study):
    study.undo(study.import_history(sales_at(9), add_arms=True).id)
    assert study.retired == (9,)
    study.import_history(sales_at(9), add_arms=True)
    assert study.retired == ()


@pytest.mark.parametrize(
    ("price", "options"),
    [(9, {}), (9, {"add_arms": True, "dry_run": True}), (7, {"add_arms": True})],
    ids=["not asked to add arms", "a dry run", "no counts for it"],
)
def test_other_imports_leave_the_arm_retired(study, price, options):
    study.import_history(sales_at(price), **options)
    assert study.retired == (9,)


def test_an_arm_that_the_user_retired_stays_retired(study):
    study.add_arm(9)
    study.retire_arm(9)
    study.import_history(sales_at(9), add_arms=True)
    assert study.retired == (9,)


def test_an_arm_that_the_user_retired_before_the_undo_stays_retired(study):
    account = study.import_history(sales_at(9), add_arms=True)
    study.retire_arm(9)
    study.undo(account.id)
    study.import_history(sales_at(9), add_arms=True)
    assert study.retired == (9,)


def test_retiring_an_undone_arm_keeps_it_retired(study):
    study.retire_arm(9)
    study.import_history(sales_at(9), add_arms=True)
    assert study.retired == (9,)


@pytest.mark.parametrize("dry_run", [False, True])
def test_the_account_says_that_the_arm_is_back(study, dry_run):
    account = study.import_history(sales_at(9), add_arms=True, dry_run=dry_run)
    assert account.changes == ["It offers again what an undo had retired: 9."]


def sales_of(arms, path):
    mug = sw.Study("source", arms, storage=path).episode("mug")
    mug.record(arms.names[-1], 5, trials=100, batch=day(0))
    return mug.counts


@pytest.mark.parametrize(("payoff", "coords"), [(90, 9), (9, 90)], ids=["payoff", "coordinates"])
def test_an_arm_comes_back_as_the_corrected_file_has_it(storage, tmp_path, payoff, coords):
    names = ["low", "mid", "high"]
    study = sw.Study("shop", sw.Arms([5, 7], names=names[:2], payoff=[5, 7]), storage=storage, seed=0)
    study.episode("mug")
    mistyped = sw.Arms([5, 7, coords], names=names, payoff=[5, 7, payoff])
    study.undo(study.import_history(sales_of(mistyped, tmp_path / "mistyped.db"), add_arms=True).id)

    corrected = sw.Arms([5, 7, 9], names=names, payoff=[5, 7, 9])
    study.import_history(sales_of(corrected, tmp_path / "corrected.db"), add_arms=True)

    assert study.retired == ()
    for episode in ("mug", "jug"):
        arms = study.episode(episode).arms
        assert arms.payoff.tolist() == [5, 7, 9]
        assert arms.coords.ravel().tolist() == [5, 7, 9]
