"""Change detection for a Bandit."""

import numpy as np

from slopewise.engine.watch import FORGET_EVERY, MOST_AGEING, changed, kept_share
from slopewise.model.history import between
from slopewise.policies.player import Player


class Tracker:
    """Watches one episode. The policy's counts fade, so the whole ones are kept here for history."""

    def __init__(self, count: int) -> None:
        self.whole, self.sums, self.unforgotten = np.zeros((3, count)), np.zeros((count, 2)), np.zeros(1)

    def sees_change(self, player: Player, arm: int, trials: int, total: float) -> bool:
        tally, family = player.tally, player.setup.structure.family
        return changed(
            family, player.variance(), tally.trials[arm], tally.totals[arm], self.sums[arm], float(trials), total
        )

    def take(self, player: Player, arm: int, trials: int, total: float, scatter: float) -> None:
        """Call before the player adds these outcomes."""
        whole = self.whole
        if player.arms.family == "gaussian":
            whole[2, arm] += scatter + between(whole[0, arm], whole[1, arm], trials, total)
        whole[0, arm] += trials
        whole[1, arm] += total
        self.unforgotten[0] += min(trials, MOST_AGEING)
        if self.unforgotten[0] >= FORGET_EVERY:
            kept, self.unforgotten[0] = kept_share(self.unforgotten[0]), 0.0
            for counts in (player.tally.trials, player.tally.totals, player.tally.scatter):
                counts *= kept
