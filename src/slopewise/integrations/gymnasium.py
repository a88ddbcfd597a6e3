"""The synthetic scenarios as Gymnasium environments. Importing this registers `slopewise/Radio-v0` and the like."""

from typing import Any

import gymnasium
import numpy as np

from slopewise.lab.scenarios import SCENARIOS
from slopewise.lab.scenarios import scenario as make_scenario
from slopewise.model import checks
from slopewise.model.arms import revised
from slopewise.model.errors import InputError

__all__ = ["ScenarioEnv"]


class ScenarioEnv(gymnasium.Env[np.int64, np.int64]):
    """A Gymnasium environment in which each `reset` draws a new episode of a synthetic scenario.

    An action is one of `arms`, which are named 0, 1, 2, …, and the observation is always 0. The reward is
    payoff × outcome; `info` has the "outcome" alone, and the step's expected "regret".

    Args:
        scenario: "radio", "prices", "hills", "steep", "gentle" or "spike".
        horizon: the number of steps after which an episode is truncated.
        render_mode: must be None, since nothing is rendered.

    Raises:
        InputError: if the scenario is unknown, `horizon` is not a whole number from 1 up, or a `render_mode` is given.
    """

    def __init__(self, scenario: str = "radio", horizon: int = 2000, render_mode: None = None) -> None:
        self.render_mode = checks.one_of(render_mode, "render_mode", (None,))
        arms = make_scenario(scenario, 1, 0)[0]
        self.arms = revised(arms, names=range(len(arms)))
        self._draw = SCENARIOS[scenario]
        self._horizon = checks.whole(horizon, "horizon", 1)
        self.action_space = gymnasium.spaces.Discrete(len(self.arms))
        self.observation_space = gymnasium.spaces.Discrete(1)
        self._means: list[float] = []

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.int64, dict[str, Any]]:
        """Start a new episode, with newly drawn means.

        Args:
            seed: the seed for the means and the outcomes. If None, the current generator goes on.
            options: ignored.

        Returns:
            The observation, which is 0, and an empty `info`.
        """
        super().reset(seed=seed)
        means = self._draw(1, self.np_random)[1][0]
        self._means = means.tolist()
        self._best = float((means * self.arms.payoff).max())
        self._steps = 0
        return np.int64(0), {}

    def step(self, action: np.int64) -> tuple[np.int64, float, bool, bool, dict[str, Any]]:
        """Play one trial of an arm.

        Args:
            action: the arm's position, from 0 to `len(arms) - 1`.

        Returns:
            The observation, which is 0; the reward, payoff × outcome; `terminated`, which is False; `truncated`,
            which is True from step `horizon` on; and `info`, with the "outcome" (0 or 1) and the expected "regret".

        Raises:
            InputError: if `reset` has not been called, or the action is not an arm.
        """
        if not self._means:
            raise InputError("call reset() before step()")
        arm = checks.whole(np.asarray(action).item(), "the action", 0, len(self.arms) - 1)
        outcome = float(self.np_random.random() < self._means[arm])
        payoff = float(self.arms.payoff[arm])
        self._steps += 1
        info = {"outcome": outcome, "regret": self._best - payoff * self._means[arm]}
        return np.int64(0), payoff * outcome, False, self._steps >= self._horizon, info


for _name in SCENARIOS:
    gymnasium.register(f"slopewise/{_name.title()}-v0", f"{__name__}:ScenarioEnv", kwargs={"scenario": _name})
