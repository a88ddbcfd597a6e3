import pytest
from helpers import Stubborn

import slopewise as sw

ARMS = sw.Arms([0, 1, 2, 3])


@pytest.mark.parametrize("answer", [9, -1, 0.5, None, (0, 0)])
def test_a_users_policy_cannot_go_out_of_bounds(answer):
    with pytest.raises(sw.InputError, match="Stubborn"):
        sw.simulate(ARMS, [0.5] * 4, 5, policy=Stubborn(answer))


def test_own_policies_may_name_themselves_but_not_override_a_compiled_one():
    class Named(sw.Policy):
        def __init__(self):
            self.name = "mine"

        def choose(self, view):
            return 0

    class Variant(sw.Thompson):
        choose = Named.choose

    assert "mine" in repr(sw.Bandit(ARMS, policy=Named()))
    with pytest.raises(sw.InputError, match="would never call"):
        sw.Bandit(ARMS, policy=Variant())
