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
