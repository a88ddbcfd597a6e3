import math

import pytest
import twins

import slopewise as sw
from slopewise.bandit.policies import as_policy
from slopewise.lab.simulation import run_seeds
from slopewise.policies.player import Player


@pytest.mark.parametrize("policy", ["auto", "del", "imed", "thompson", "light"])
def test_the_simulator_loop_is_step_then_pull(policy):
    arms, means, word = sw.Arms([0, 1, 2]), [0.2, 0.5, 0.45], int(run_seeds(3, 1, 1)[0, 0])
    player, left = Player(arms, as_policy(policy), sw.Lipschitz(math.inf), word), 1000
    while left:
        arm, hold, _ = player.decide()
        player.tally.trials[arm] += min(hold, left)
        player.tally.totals[arm] = twins.bernoulli_wins(word, arm, means[arm], int(player.tally.trials[arm]))
        left -= min(hold, left)
    result = sw.simulate(arms, means, 1000, policy=policy, seed=3)
    assert result.trials[0].tolist() == player.tally.trials.tolist()
    assert result.totals[0].tolist() == player.tally.totals.tolist()
    assert result.regret[0] == pytest.approx(result.trials[0] @ [0.3, 0, 0.05])
