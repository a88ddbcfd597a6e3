"""Searches on noisy objectives, in stored studies and on other tuners' results."""

import json
import math
import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import optuna
import polars as pl
import pytest
from browsing import check_page, rows_under
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

import slopewise as sw
from slopewise.integrations.optuna import SlopewiseSampler

SQUARE = {"x": sw.Axis(0, 1), "y": sw.Axis(0, 1)}
EXACT = sw.Space(SQUARE, goal="min", variance=0)


def bowl(point):
    return (point[0] - 0.3) ** 2 + (point[1] - 0.7) ** 2


def search(tuner, loss, trials):
    tried = []
    for _ in range(trials):
        tried.append(point := tuner.choose())
        value = loss(point)
        if value is None:
            tuner.fail(point)
        else:
            tuner.record(point, value)
    return tried


def random_task(rng):
    """Axes of every kind, and a loss with ripples, any unit, and a slab in which trials may fail."""
    kinds = [sw.Axis(-3, 8), sw.Axis(1e-4, 1, scale="log"), sw.Axis(1, 40, integer=True), ["a", "b", "c"]]
    axes = [kinds[0], *(kinds[kind] for kind in rng.integers(4, size=rng.integers(1, 5)))]
    centre, weights = rng.uniform(0.1, 0.9, len(axes)), rng.uniform(0.2, 1, len(axes))
    power, unit, ripple = rng.choice([0.5, 1, 2]), 10 ** rng.uniform(-3, 3), rng.choice([0, 0.01])
    failing = rng.choice([0, 0.3])

    def loss(point):
        shares = np.array(
            [
                axis.index(value) / 2 if isinstance(axis, list) else axis.shares(np.array([float(value)]))[0]
                for axis, value in zip(axes, point, strict=True)
            ]
        )
        if abs(shares[0] - centre[0]) > 0.6 - failing and failing:
            return None
        return unit * (weights @ (shares - centre) ** 2 + ripple * np.sin(15 * shares).mean() ** 2) ** power

    def draw():
        return [rng.choice(axis) if isinstance(axis, list) else axis.coords_at(rng.random(1))[0] for axis in axes]

    return {f"p{k}": axis for k, axis in enumerate(axes)}, loss, draw


@pytest.mark.parametrize("seed", range(12))
def test_no_search_repeats_itself_or_ends_behind_random_search(seed):
    rng = np.random.default_rng(seed)
    axes, loss, draw = random_task(rng)
    anywhere = np.array([loss(draw()) or math.inf for _ in range(1000)])
    noise = rng.choice([0, 0.02]) * np.median(anywhere[np.isfinite(anywhere)])
    is_stated = not noise and rng.random() < 0.5
    space = sw.Space(axes, family="gaussian", goal="min", variance=0 if is_stated else None)
    tuner = sw.Bandit(space, aim="find", seed=seed)
    tried = search(tuner, lambda point: loss(point) and loss(point) + rng.normal(0, noise), 50)
    assert max(Counter(tried).values()) <= (1 if is_stated else 8)
    picked = (anywhere + rng.normal(0, noise, 1000)).reshape(20, 50).argmin(axis=1)
    assert loss(tuner.best()) <= np.median(anywhere.reshape(20, 50)[range(20), picked]) + noise


def test_seeds_begin_differently():
    assert len({sw.Bandit(EXACT, seed=seed).choose() for seed in range(5)}) == 5


def test_losses_without_a_family_are_searched():
    tuner = sw.Bandit(sw.Space(SQUARE, goal="min"), aim="find", seed=0)
    least = min(map(bowl, search(tuner, bowl, 40)))
    assert bowl(tuner.best()) < max(2 * least, 1e-3)


def test_a_noisy_search_nears_its_limit():
    rng = np.random.default_rng(0)
    space = sw.Space(SQUARE, family="gaussian", goal="min")
    tuner = sw.Bandit(space, aim="find", limits={"ms": sw.Limit(high=400)}, seed=0)
    for _ in range(50):
        point = tuner.choose()
        tuner.record(point, bowl(point) + rng.normal(0, 0.01), metrics={"ms": 1000 * (1 - point.x)})
    assert 0.09 <= bowl(tuner.best()) < 0.15


def test_a_setting_names_its_axes_and_record_takes_a_dict(tmp_path):
    for tuner in (sw.Bandit(EXACT, seed=0), sw.Study("s", EXACT, storage=tmp_path / "s.db").episode("e")):
        setting = tuner.choose()
        assert setting == (setting.x, setting.y) == pickle.loads(pickle.dumps(setting))
        tuner.record(setting._asdict(), 1.0)
        tuner.record({"y": 0.25, "x": 0.5}, 0.5)
        assert tuner.best()._asdict() == {"x": 0.5, "y": 0.25}
        assert "x=0.5, y=0.25 is the best" in str(tuner.explain())
        assert tuner.explain().to_frame()["arm.y"].to_list() == [setting.y, 0.25]
        with pytest.raises(sw.InputError, match="no value for 'y'"):
            tuner.record({"x": 0.5}, 1.0)


def test_a_pending_setting_is_cancelled_or_lapses(tmp_path):
    job = sw.Study("s", EXACT, storage=tmp_path / "s.db", aim="find", seed=0).episode("e")
    job.cancel(job.choose())
    assert not any(row.pending for row in job.explain().arms)
    job.choose()
    search(job, bowl, 14)
    assert not any(row.pending for row in job.explain().arms)


def test_an_imported_task_goes_on_over_its_space(tmp_path):
    runs = [("wine", x, y, bowl((x, y))) for x, y in np.random.default_rng(0).random((6, 2)).tolist()]
    table = pl.DataFrame(runs, ["task", "params_y", "params_x", "loss"], orient="row")
    past = sw.read_history(table, episode="task", arm=["params_y", "params_x"], reward="loss", space=EXACT)
    assert (past.arms.names[0].y, past.arms.names[0].x) in {run[1:3] for run in runs}
    study = sw.Study("s", EXACT, storage=tmp_path / "s.db", aim="find", seed=0)
    study.import_history(past)
    assert not study["wine"].explain().settled
    assert not set(search(study["wine"], bowl, 3)) & set(past.arms.names)
    with pytest.raises(sw.InputError, match="cannot be told which"):
        sw.read_history(
            table.rename({"params_x": "a"}), episode="task", arm=["params_y", "a"], reward="loss", space=EXACT
        )


def branching(trial):
    if trial.suggest_categorical("model", ["flat", "narrow"]) == "flat":
        return 0.2 + 0.01 * trial.suggest_float("a", 0, 1)
    return 8 * bowl((trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)))


@pytest.mark.parametrize("seed", range(3))
def test_the_sampler_gives_each_branch_a_fair_trial(seed):
    study = optuna.create_study(sampler=SlopewiseSampler(seed=seed), pruner=optuna.pruners.HyperbandPruner())
    study.optimize(branching, n_trials=45)
    assert study.best_value < 0.15


@pytest.mark.parametrize("noise", [0, 0.05])
def test_the_sampler_learns_whether_there_is_noise(noise):
    rng, sampler = np.random.default_rng(0), SlopewiseSampler(seed=0)
    study = optuna.create_study(sampler=sampler)
    study.optimize(lambda t: bowl([t.suggest_float(name, 0, 1) for name in "xy"]) + rng.normal(0, noise), n_trials=60)
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 59
    assert (sampler.best_params(study) == study.best_params) == (not noise)
    assert bowl(list(sampler.best_params(study).values())) < 0.02


def test_an_optuna_study_and_its_frame_are_read_as_they_are():
    study = optuna.create_study(study_name="wine", sampler=optuna.samplers.RandomSampler(0))
    study.optimize(branching, n_trials=8)
    study.enqueue_trial({"model": "flat"})
    with pytest.warns(UserWarning, match="left out 1 queued"):
        pasts = sw.read_history(study), sw.read_history({"wine": study.trials_dataframe()}, goal="min")
    for past in pasts:
        assert (past.episodes, past.space.goal, set(past.space.axes)) == (("wine",), "min", {"model", "a", "x", "y"})
        assert sorted(past.totals[0]) == pytest.approx(sorted(trial.value for trial in study.trials[:8]))
    with pytest.raises(sw.InputError, match="give a `goal`"):
        sw.read_history(study.trials_dataframe())


def test_cv_results_are_read_as_they_are():
    grid = {"max_depth": [1, 2, None], "max_features": ["sqrt", 0.5]}
    results = (
        GridSearchCV(DecisionTreeClassifier(random_state=0), grid, cv=2).fit(*load_iris(return_X_y=True)).cv_results_
    )
    scores = {
        tuple(params.values()): score
        for params, score in zip(results["params"], results["mean_test_score"], strict=True)
    }
    for space in (None, sw.Space(grid, variance=0)):
        past = sw.read_history(results, space=space)
        assert dict(zip(past.arms.names, past.means[0], strict=True)) == pytest.approx(scores)


def test_layer_sizes_are_no_amounts_in_brackets():
    table = pl.DataFrame({"task": "a", "layers": ["(40,)", "(100,100)"], "alpha": 0.1, "score": [0.8, 0.9]})
    past = sw.read_history(
        table, episode="task", arm=["layers", "alpha"], reward="score", family="gaussian", variance=0
    )
    assert [setting.layers for setting in past.arms.names] == [(40,), (100, 100)]


def test_a_search_has_a_page_and_a_plot_of_its_own(run, page):
    space = sw.Space(SQUARE | {"idle": ["p", "q"]}, goal="min", variance=0)
    study = sw.Study("s", space, storage="s.db", aim="find", seed=0)
    search(study.episode("old"), bowl, 12)
    job = study.episode("new")
    job.fail((1.0, 0.0, "p"))
    tried = search(job, bowl, 25)
    summary = job.explain().search
    assert summary.settings[1:] == tried
    assert summary.best_so_far[-1] == min(map(bowl, tried))
    assert summary.importance["idle"] < 0.1 < min(summary.importance["x"], summary.importance["y"])
    run("study", "report", "s.db", "new")
    page.goto(Path("report.html").resolve().as_uri())
    check_page(page)
    assert rows_under(page, "How far each past task is trusted")[0][0] == "old"
    assert {"The best so far", "The best settings", "Failures"} < set(page.locator("h2").all_inner_texts())
    assert {"x", "y", "idle", "trial"} <= {axes.get_xlabel() for axes in sw.plot_search(job.explain()).axes}


def test_an_imported_study_keeps_its_types_and_constraints():
    def objective(trial):
        return trial.suggest_categorical("flag", [True, False]) + trial.suggest_int("n", 10, 5000)

    sampler = optuna.samplers.TPESampler(seed=0, constraints_func=lambda trial: [2000 - trial.params["n"]])
    study = optuna.create_study(sampler=sampler)
    study.optimize(objective, n_trials=30)
    past = sw.read_history(study)
    assert np.nanmin(past.means) == study.best_value
    setting = sw.Bandit(past.space, history=past, seed=0).choose()
    assert (type(setting.flag), type(setting.n)) == (bool, int)


def test_a_studys_failures_keep_their_place_among_its_trials(tmp_path):
    job = sw.Study("s", EXACT, storage=tmp_path / "s.db", aim="find", seed=0).episode("e")
    results = iter([3, 2, None, 4, None, 1])
    assert search(job, lambda point: next(results), 6) == job.explain().search.settings


def test_a_setting_is_a_list_in_json(run):
    sw.Study("s", EXACT, storage="s.db", seed=0).episode("e").record((0.5, 0.25), 1.0)
    assert json.loads(run("study", "show", "s.db", "e", "--json"))["best"] == [0.5, 0.25]
