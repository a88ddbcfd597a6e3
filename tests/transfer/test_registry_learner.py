"""What "auto" means for a policy of the user's own."""

import pytest
from helpers import RATES, Sampler

import slopewise as sw


class WithName(Sampler):
    learner = "quantile"


def test_a_learner_that_is_not_one_is_refused():
    with pytest.raises(sw.InputError, match="must be a function of a History, or None, not 'quantile'"):
        sw.Bandit(RATES, policy=WithName())


class WithFunction(Sampler):
    @property
    def learner(self):
        return lambda history: sw.Lipschitz(3, scaled=True)


def test_a_learner_that_is_a_plain_function_is_used():
    assert sw.Bandit(RATES, policy=WithFunction()).transfer.lipschitz == 3
