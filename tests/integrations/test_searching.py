"""The Optuna sampler without a grid, and what the one with a grid shares with it."""

import math
import pickle

import numpy as np
import optuna
import pytest

import slopewise as sw
from slopewise.integrations.optuna import SlopewiseSampler


def objective(trial):
    rate, depth = trial.suggest_float("rate", 1e-5, 1, log=True), trial.suggest_int("depth", 2, 20, step=2)
    trial.suggest_float("drop", 0, 0.5, step=0.1), trial.suggest_int("width", 1, 1024, log=True)
    trial.suggest_categorical("size", [64, 16, 32]), trial.suggest_int("one", 3, 3)
    penalty = 1.0
    if trial.suggest_categorical("kernel", ["linear", None, "radial"]) == "radial":
        penalty = trial.suggest_float("gamma", 0, 1) / 2
    return (math.log10(rate) + 4) ** 2 / 2 + (depth - 16) ** 2 / 30 + penalty


def tuned(sampler, trials, function=objective, sign=1, jobs=1, **options):
    study = optuna.create_study(sampler=sampler, direction="minimize" if sign > 0 else "maximize", **options)
    study.optimize(lambda trial: sign * function(trial), trials, n_jobs=jobs, catch=MemoryError)
    return study


@pytest.mark.parametrize("sign", [1, -1])
def test_it_learns_from_earlier_studies_of_either_direction(sign):
    earlier = [tuned(optuna.samplers.RandomSampler(seed), 40, sign=(-1) ** seed) for seed in range(4)]
    sampler = pickle.loads(pickle.dumps(SlopewiseSampler(earlier=earlier, seed=0)))
    helped, alone = tuned(sampler, 12, sign=sign), tuned(SlopewiseSampler(seed=0), 4, sign=sign)
    assert min(sign * trial.value for trial in helped.trials[:4]) < sign * alone.best_value
    assert sign * helped.best_value < 0.5
    assert sampler.best_params(helped) == helped.best_params
    assert "Learned from 4 past episode" in sampler.explain(helped)


def test_one_seed_gives_one_study_and_a_smooth_optimum_is_found_closely():
    def bowl(trial):
        return (trial.suggest_float("x", -10, 10) - 2) ** 2 + (trial.suggest_float("y", -10, 10) + 7) ** 2

    first, second = (tuned(SlopewiseSampler(seed=1), 40, bowl) for _ in range(2))
    assert [trial.params for trial in first.trials] == [trial.params for trial in second.trials]
    assert first.best_value < 0.05


def test_a_small_conditional_space_is_covered_before_any_repeat():
    def small(trial):
        return trial.suggest_int("n", 1, 6) if trial.suggest_categorical("deep", [False, True]) else 9

    study = tuned(SlopewiseSampler(seed=0), 9, small)
    assert len({tuple(trial.params.items()) for trial in study.trials[:7]}) == 7


def test_a_range_may_depend_on_another_parameter():
    def nested(trial):
        return -trial.suggest_float("y", 0, trial.suggest_float("x", 0.1, 1))

    study = tuned(SlopewiseSampler(seed=0), 25, nested)
    assert all(trial.params["y"] <= trial.params["x"] for trial in study.trials)
    assert study.best_value < -0.8


def test_failed_pruned_and_infeasible_trials_are_kept_away_from():
    def risky(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        trial.set_constraint("memory", y - 0.6)
        trial.report(2 - x - y, 0)
        if x > 0.7:
            raise MemoryError
        if x < 0.2:
            raise optuna.TrialPruned
        return -x - y

    study = tuned(sampler := SlopewiseSampler(seed=0), 40, risky)
    best = sampler.best_params(study)
    assert (best["x"] <= 0.7, best["y"] <= 0.6, best["x"] + best["y"] > 1.15) == (True, True, True)


def test_threads_and_processes_share_a_storage_without_repeats(tmp_path):
    options = {"storage": f"sqlite:///{tmp_path}/o.db", "study_name": "s", "load_if_exists": True}

    def whole(trial):
        return trial.suggest_int("a", 0, 9) + trial.suggest_int("b", 0, 9)

    tuned(SlopewiseSampler(seed=0), 2, whole, **options)
    tuned(SlopewiseSampler(seed=0), 12, whole, jobs=3, **options)
    for _ in range(4):
        whole((study := optuna.create_study(sampler=SlopewiseSampler(seed=0), **options)).ask())
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 18


@pytest.mark.parametrize("grid", [None, {"x": [0, 1]}])
def test_two_objectives_are_refused(grid):
    study = optuna.create_study(directions=["minimize"] * 2, sampler=SlopewiseSampler(grid))
    with pytest.raises(sw.InputError, match="takes one objective"):
        study.optimize(lambda trial: [trial.suggest_int("x", 0, 1)] * 2, 1)


def test_a_grid_may_end_a_hair_past_its_range_and_keeps_to_constraints():
    def stepped(trial):
        trial.set_constraint("size", (x := trial.suggest_float("x", 0.1, 0.7, step=0.1)) - 0.45)
        return np.sin(trial.number) / 50 - x

    study = tuned(sampler := SlopewiseSampler({"x": np.arange(0.1, 0.75, 0.1)}, seed=0), 35, stepped)
    assert (max(trial.params["x"] for trial in study.trials), sampler.best_params(study)) == (0.7, {"x": 0.4})
