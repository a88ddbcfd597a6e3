import gymnasium
import numpy as np
import pytest
from river import bandit

import slopewise as sw
import slopewise.integrations.gymnasium
from slopewise.integrations.river import RiverPolicy


@pytest.mark.parametrize(
    ("name", "family"), [("slopewise/Steep-v0", "bernoulli"), ("river_bandits/KArmedTestbed-v0", "gaussian")]
)
def test_the_policy_works_in_rivers_own_loop(name, family):
    policies = [RiverPolicy(family=family, seed=0), bandit.RandomPolicy(seed=0)]
    rewards = np.zeros(2)
    for step in bandit.evaluate(policies, gymnasium.make(name), n_episodes=3, seed=0):
        rewards[step["policy_idx"]] += step["reward"]
    assert rewards[0] > rewards[1] + 300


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


@pytest.mark.parametrize("family", ["bernoulli", "gaussian"])
def test_arms_may_come_later(family):
    policy, pulled = RiverPolicy(family=family, seed=0), []
    for step in range(300):
        pulled.append(policy.pull(["a", "b"] if step < 50 else ["a", "b", "c"]))
        policy.update(pulled[-1], 0.7 * (pulled[-1] == "c") + 0.1 * (step % 3))
    assert pulled.count("c") > 200
    assert [row.trials for row in policy._bandit.explain().arms] == list(map(pulled.count, "abc"))
