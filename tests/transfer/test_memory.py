import numpy as np
import pytest
from helpers import sampled

import slopewise as sw
from slopewise.model.transfer import CurvePrior


@pytest.mark.parametrize("strange", [False, True])
@pytest.mark.parametrize("decide", [lambda bandit: None, sw.Bandit.choose, lambda bandit: bandit.allocate(5)])
def test_an_episode_that_contradicts_history_is_learned_at_once_however_it_was_played(decide, strange):
    arms, means = sw.scenario("radio", 101, seed=0)
    bandit = sw.Bandit(arms, history=sampled(arms, means[1:], 200), seed=0)
    before = bandit.transfer
    for arm, mean in zip(arms.names, np.resize([0.05, 0.95], 12) if strange else means[0], strict=True):
        bandit.record(arm, round(200 * mean), trials=200)
    decide(bandit)
    bandit.next_episode()
    assert (bandit.transfer.part(CurvePrior) is not before.part(CurvePrior)) == strange


def test_a_learner_that_fails_leaves_the_episode_open():
    bandit = sw.Bandit(sw.Arms([1, 2]), transfer=lambda history: sw.Lipschitz(1 / (1 - len(history))))
    bandit.record(1, 1)
    with pytest.raises(ZeroDivisionError):
        bandit.next_episode()
    assert (bandit.episode, len(bandit.history), bandit.explain().arms[0].trials) == (0, 0, 1)
