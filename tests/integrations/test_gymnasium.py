import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

from slopewise.lab.scenarios import SCENARIOS


@pytest.mark.parametrize("name", SCENARIOS)
def test_environments_pass_the_checker(name):
    env = gymnasium.make(f"slopewise/{name.title()}-v0", horizon=3)
    check_env(env.unwrapped)
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(3)] == [False, False, True]


def test_no_render_mode_is_taken():
    assert gymnasium.make("slopewise/Radio-v0", render_mode=None).render_mode is None
