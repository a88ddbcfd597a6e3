import pickle

import numpy as np
import optuna
import pytest

import slopewise as sw
import slopewise.integrations.gymnasium
from slopewise.integrations.optuna import SlopewiseSampler

GRID = {"depth": list(range(10)), "kind": ["a", "b"]}


def optimise(sampler, seed, sign=1):
    rng = np.random.default_rng(seed)

    def objective(trial):
        loss = (trial.suggest_int("depth", 0, 9) - 6) ** 2 / 10 + (trial.suggest_categorical("kind", ["a", "b"]) == "a")
        return sign * (loss + rng.normal(seed, 0.1))

    study = optuna.create_study(direction="minimize" if sign > 0 else "maximize", sampler=sampler)
    study.optimize(objective, 40)
    return study


@pytest.mark.parametrize("sign", [1, -1])
def test_the_sampler_learns_from_earlier_studies(sign):
    earlier = [optimise(optuna.samplers.RandomSampler(seed), seed % 2, sign) for seed in range(8)]
    warm = pickle.loads(pickle.dumps(SlopewiseSampler(GRID, earlier=earlier, seed=0)))
    helped, alone = optimise(warm, 0, sign), optimise(SlopewiseSampler(GRID, seed=0), 0, sign)
    assert warm.best_params(helped) == {"depth": 6, "kind": "b"}
    assert sum(sign * t.value for t in helped.trials) < sum(sign * t.value for t in alone.trials) / 2


def test_a_parameter_off_the_grid_is_refused():
    with pytest.raises(sw.InputError, match="unknown parameter 'kind'"):
        optimise(SlopewiseSampler({"depth": range(10)}), 0)


def test_studies_that_share_a_name_are_told_apart():
    rng, sampler, studies = np.random.default_rng(0), SlopewiseSampler({"x": range(8)}, seed=0), []
    for best in (1, 6):
        studies.append(optuna.create_study(study_name="tune", sampler=sampler))
        studies[-1].optimize(lambda t, best=best: (t.suggest_int("x", 0, 7) - best) ** 2 + rng.normal(0, 0.1), 40)
    assert [sampler.best_params(study)["x"] for study in studies * 2] == [1, 6, 1, 6]
    fresh = optuna.create_study(study_name="tune")
    assert SlopewiseSampler({"x": range(8)}, earlier=studies[1], seed=0).best_params(fresh) == {"x": 6}


def tune(sampler, trials, seed=0, noise=0.1, fails=lambda x, rng: False, pruner=None, heed=True):
    """The loss falls by 3 from the first report to the end. Its best point is 5."""
    rng = np.random.default_rng(seed)

    def objective(trial):
        x = trial.suggest_int("x", 0, 7)
        if fails(x, rng):
            raise MemoryError
        trial.report((value := abs(x - 5) / 2 + rng.normal(0, noise)) + 3, 0)
        if trial.should_prune() and heed:
            raise optuna.TrialPruned
        return value

    study = optuna.create_study(sampler=sampler, pruner=pruner or optuna.pruners.NopPruner())
    study.optimize(objective, trials, catch=(MemoryError,))
    return study, [trial.params["x"] for trial in study.trials]


def eight(seed=0):
    return SlopewiseSampler({"x": range(8)}, seed=seed)


def test_a_point_that_always_fails_is_left_and_never_recommended():
    sampler = eight()
    for seed in range(4):
        study, tried = tune(sampler, 40, seed, fails=lambda x, rng: x == 5)
        assert sampler.best_params(study)["x"] in (4, 6)
    assert tried.count(5) <= 3


def test_chance_failures_leave_nothing_pending():
    sampler = eight()
    study, _ = tune(sampler, 80, fails=lambda x, rng: rng.random() < 0.3)
    assert sampler.best_params(study) == {"x": 5}
    assert sum(row.pending for row in sampler._chooser.bandit_for(study)[1].explain().arms) == 0


def test_pruned_trials_count_as_they_would_have_ended():
    (study, pruned), (_, whole) = (
        tune(eight(), 80, noise=1, pruner=optuna.pruners.MedianPruner(), heed=h) for h in (True, False)
    )
    assert len(study.get_trials(states=[optuna.trial.TrialState.PRUNED])) > 15
    assert pruned == whole


def test_hyperband_hides_no_trials():
    assert tune(eight(), 50, pruner=optuna.pruners.HyperbandPruner(1, 27), heed=False)[1] == tune(eight(), 50)[1]


def test_other_workers_running_trials_are_pending():
    storage, points = optuna.storages.InMemoryStorage(), []
    for _ in range(8):
        study = optuna.create_study(
            storage=storage,
            study_name="s",
            sampler=SlopewiseSampler({"x": range(8)}, variance=1, seed=0),
            load_if_exists=True,
        )
        points.append(study.ask().suggest_int("x", 0, 7))
    assert sorted(points) == list(range(8))


def test_a_grid_value_outside_the_range_is_refused():
    with pytest.raises(sw.InputError, match="the grid has 50 for 'x'"):
        tune(SlopewiseSampler({"x": [1, 2, 50]}), 10)


def test_a_point_that_is_always_pruned_before_any_other_reports_is_left():
    def objective(trial):
        if (x := trial.suggest_int("x", 0, 7)) == 2:
            trial.report(9, 0)
            raise optuna.TrialPruned
        return abs(x - 5) + np.sin(trial.number) / 10

    (study := optuna.create_study(sampler=eight())).optimize(objective, 60)
    assert sum(trial.params["x"] == 2 for trial in study.trials) <= 6


def test_none_is_a_value_like_any_other():
    sampler = SlopewiseSampler({"depth": [None, 2, 4], "kind": [None, "a"]}, seed=0)
    study, rng = optuna.create_study(sampler=sampler), np.random.default_rng(0)

    def objective(trial):
        depth, kind = trial.suggest_categorical("depth", [None, 2, 4]), trial.suggest_categorical("kind", [None, "a"])
        return (depth != 4) + (kind is not None) + rng.normal(0, 0.1)

    study.optimize(objective, n_trials=40)
    assert sampler.best_params(study) == {"depth": 4, "kind": None}


def test_a_best_point_without_a_completed_trial_is_called_a_guess():
    study = optuna.create_study(sampler=(sampler := SlopewiseSampler({"x": range(6)}, seed=0)))
    study.optimize(lambda trial: trial.suggest_int("x", 0, 5) / 0, n_trials=4, catch=ZeroDivisionError)
    with pytest.warns(UserWarning, match="a guess"):
        sampler.best_params(study)
