import pickle

import gymnasium
import numpy as np
import optuna
import pytest
from gymnasium.utils.env_checker import check_env
from river import bandit

import slopewise as sw
import slopewise.integrations.gymnasium
from slopewise.integrations.optuna import SlopewiseSampler
from slopewise.integrations.river import RiverPolicy
from slopewise.lab.scenarios import SCENARIOS

GRID = {"depth": list(range(10)), "kind": ["a", "b"]}


@pytest.mark.parametrize("name", SCENARIOS)
def test_environments_pass_the_checker(name):
    env = gymnasium.make(f"slopewise/{name.title()}-v0", horizon=3)
    check_env(env.unwrapped)
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(3)] == [False, False, True]


@pytest.mark.parametrize(
    ("name", "family"), [("slopewise/Steep-v0", "bernoulli"), ("river_bandits/KArmedTestbed-v0", "gaussian")]
)
def test_the_policy_works_in_rivers_own_loop(name, family):
    policies = [RiverPolicy(family=family, seed=0), bandit.RandomPolicy(seed=0)]
    rewards = np.zeros(2)
    for step in bandit.evaluate(policies, gymnasium.make(name), n_episodes=3, seed=0):
        rewards[step["policy_idx"]] += step["reward"]
    assert rewards[0] > rewards[1] + 300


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


def test_the_river_policy_takes_rewards_after_payoff():
    env = gymnasium.make("slopewise/Radio-v0", horizon=500)
    policies, rewards = [RiverPolicy(env.unwrapped.arms, seed=0), bandit.RandomPolicy(seed=0)], np.zeros(2)
    for step in bandit.evaluate(policies, env, n_episodes=2, seed=0):
        rewards[step["policy_idx"]] += step["reward"]
    assert rewards[0] > 1.3 * rewards[1]
    with pytest.raises(sw.InputError, match="outside"):
        RiverPolicy().update(0, 5.0)
    with pytest.raises(sw.InputError, match="state it in the arms"):
        RiverPolicy(env.unwrapped.arms, family="gaussian")
