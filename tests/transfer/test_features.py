import numpy as np
import pytest
from helpers import sampled

import slopewise as sw
from slopewise.transfer.forest import encoded, grow, predicted_weights
from slopewise.transfer.levelling import levelled, shared_effects

ARMS = sw.Arms([1, 2, 3, 4])
CURVES = {"tea": [0.3, 0.2, 0.15, 0.1], "jam": [0.1, 0.15, 0.2, 0.3]}


def past(**features):
    """Tea and jam by turns."""
    plain = sampled(ARMS, np.array([CURVES["tea"], CURVES["jam"]] * 40), 400)
    return sw.History(ARMS, plain.trials, plain.totals, features=features)


@pytest.fixture(scope="module")
def noise():
    return {"weight": np.random.default_rng(1).random(80).tolist(), "shelf": ["a", "a", "b", "b"] * 20}


def test_a_feature_that_helps_is_used_and_named(noise):
    transfer = sw.learn(past(kind=["tea", "jam"] * 40, **noise))
    assert transfer.details["features"] == "kind"
    for kind, best in {"tea": 1, "jam": 4}.items():
        bandit = sw.Bandit(ARMS, transfer=transfer, features={"kind": kind, "weight": 0.5, "shelf": "a"}, seed=0)
        assert [row.estimate for row in bandit.explain().arms] == pytest.approx(CURVES[kind], abs=0.03)
        assert bandit.allocate(1000)[best] > 900
        assert "kind" in bandit.explain().history
    for unknown in ({"kind": "soap"}, {"kind": None}, {}):
        first, *_, last = sw.Bandit(ARMS, transfer=transfer, features=unknown).explain().arms
        assert (first.estimate, last.estimate) == pytest.approx((0.2, 0.2), abs=0.03)


def test_useless_features_are_left_out(noise):
    transfer = sw.learn(past(**noise))
    assert transfer.details["features"] is None
    told = sw.Bandit(ARMS, transfer=transfer, features={"weight": 0.1, "shelf": "a"}, seed=0).explain()
    assert told.table() == sw.Bandit(ARMS, history=past(), seed=0).explain().table()


def test_a_plan_goes_by_each_products_features(tmp_path):
    study = sw.Study("s", ARMS, storage=tmp_path / "s.db", seed=0)
    study.import_history(past(kind=["tea", "jam"] * 40))
    plan = study.plan({"tea": 1000, "jam": 1000}, describe={kind: {"features": {"kind": kind}} for kind in CURVES})
    assert min(plan["tea"][1], plan["jam"][4]) > 900


def test_the_stored_forest_predicts_as_scikit_learn_does(monkeypatch):
    from sklearn.ensemble import ExtraTreesRegressor

    rng, fits, fit = np.random.default_rng(0), [], ExtraTreesRegressor.fit
    monkeypatch.setattr(ExtraTreesRegressor, "fit", lambda model, x, y, w: fits.append((fit(model, x, y, w), y)))

    def features(count):
        sizes = [None if size < 0.2 else size for size in rng.random(count).tolist()]
        return {"size": sizes, "kind": [["a", "b", None][k] for k in rng.integers(3, size=count)]}

    curves = rng.normal(size=(50, 4))
    forest, _ = grow(features(50), curves, np.ones(50))
    ((model, scores),), table = fits, encoded(forest.columns, features(30), 30)
    assert predicted_weights(forest, table) @ forest.shapes == pytest.approx(
        model.predict(table) @ np.linalg.solve(scores.T @ scores, scores.T @ curves)
    )


@pytest.mark.parametrize("family", ["bernoulli", "gaussian", "poisson", "exponential"])
def test_past_episodes_are_freed_of_the_days_that_they_share(family):
    arms = sw.Arms([1, 2], family=family, variance=1 if family == "gaussian" else None)
    trials = np.tile([[9000, 1000], [1000, 9000]], (5, 1))
    means = np.tile([[0.2, 0.1], [0.5, 0.4] if family == "gaussian" else [0.5, 0.25]], (5, 1))
    history = sw.History(arms, trials, trials * means, episodes=np.repeat(range(5), 2), periods=["mon", "tue"] * 5)
    freed = levelled(history, effects := shared_effects(history))
    assert (history.means.argmax(axis=1) == 1).all()
    assert effects["tue"] - effects["mon"] == pytest.approx(0.3 if family == "gaussian" else np.log(2.5), rel=0.05)
    assert freed.means == pytest.approx(np.tile(means[:2].mean(axis=0), (5, 1)), rel=0.03)


@pytest.mark.parametrize("cycle", [2, 3, 4, 5])
def test_kinds_that_come_in_a_cycle_are_all_learned_from(cycle):
    """As when a sheet lists each product once for every shop."""
    kinds = np.arange(120) % cycle
    plain = sampled(sw.Arms(range(5)), 0.1 + 0.2 * np.eye(5)[kinds], 400)
    features = {"shop": [f"shop {kind}" for kind in kinds], "weight": np.random.default_rng(1).random(120).tolist()}
    transfer = sw.learn(sw.History(plain.arms, plain.trials, plain.totals, features=features))
    assert transfer.details["features"] == "shop"
    for kind in range(cycle):
        assert sw.Bandit(plain.arms, transfer=transfer, features={"shop": f"shop {kind}", "weight": 0.5}).best() == kind


@pytest.mark.parametrize("seed", range(4))
def test_noise_gets_no_credit_where_episodes_are_of_two_unmarked_kinds(seed):
    rng = np.random.default_rng(seed)
    plain = sampled(ARMS, rng.choice(list(CURVES.values()), 80), 400, seed)
    history = sw.History(ARMS, plain.trials, plain.totals, features={"weight": rng.random(80).tolist()})
    assert sw.learn(history).details["features"] is None
