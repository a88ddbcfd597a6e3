import pytest
from helpers import Sampler, Stubborn

from slopewise.bandit.policies import POLICIES
from slopewise.testing import check_policy


@pytest.mark.parametrize("policy", [*POLICIES, Sampler()])
def test_conformance(policy):
    assert check_policy(policy) is None


def test_conformance_can_fail():
    with pytest.raises(AssertionError, match=r"(?s)finds_the_best.*obeys_allowed.*spreads_pending"):
        check_policy(Stubborn())
