"""Sharing out a batch of trials. One splitter can serve many episodes in turn."""

import numpy as np

from slopewise.beliefs.adjusted import independent, one_of
from slopewise.beliefs.belief import Belief
from slopewise.beliefs.broad import broad_prior
from slopewise.beliefs.effects import Adjusted
from slopewise.compiled.rng import derived
from slopewise.compiled.types import Bools
from slopewise.episode.decision import HOLDOUT, WITHDRAWN, Decision, Request, limits, reasons_of
from slopewise.episode.state import EpisodeState
from slopewise.model import checks
from slopewise.model.arms import Arms, gains
from slopewise.model.transfer import CurvePrior, Transfer
from slopewise.policies.base import Policy
from slopewise.policies.player import Player

LIKELY = 0.9  # the chance of passing `max_loss` that withdraws an arm: less is safer, and gives up on more good arms
LOSS_DRAWS = 400


class Splitter:
    """For episodes whose counts are the rows of `restated`, and whose transfers differ only as features make them.

    Not safe to share between threads.
    """

    def __init__(self, policy: Policy, restated: Adjusted) -> None:
        self.policy, self.restated = policy, restated
        self._player: Player | None = None

    def split(
        self,
        row: int,
        arms: Arms,
        transfer: Transfer,
        state: EpisodeState,
        word: int,
        request: Request,
        offered: Bools,
        excluded: Bools,
    ) -> Decision:
        floor, least, most = limits(arms, request, offered)
        player, withdrawn = self._seat(row, arms, transfer), None
        if request.max_loss is not None and request.control is not None:
            withdrawn = offered & self._losers(row, arms, transfer, player, request.control, request.max_loss)
            least[withdrawn] = most[withdrawn] = 0
            most[request.control] += max(request.n - most.sum(), 0)  # what no other arm may take
        player.tally.pending[:], trials = state.pending, least.copy()
        player.reseed(derived(word, state.decisions))
        picked = player.split(trials, most, int(request.n))
        reasons = reasons_of(picked, offered, (trials == most) & (most < request.n), floor)
        if request.control is not None and trials[request.control] == least[request.control] > floor:
            reasons[request.control] = HOLDOUT
        if withdrawn is not None:
            reasons[withdrawn] = WITHDRAWN
        return Decision(trials, reasons, excluded, floor, None, request.holdout, request.max_loss)

    def _seat(self, row: int, arms: Arms, transfer: Transfer) -> Player:
        """A player with this episode's counts and nothing of any other's. The default's is made only once."""
        player = self._player or Player(arms, self.policy, transfer, 0).for_batches()
        routine, restated = player.routine, self.restated
        if routine is None or routine.periods is None or routine.prior is None:
            own = one_of(restated, row)
            player.counts[:] = independent(arms, own)[0] if own.loadings.any() else own.counts[0]
            return player
        self._player, loadings = player, restated.loadings[row]
        player.counts[:], routine.structure.gains[:] = restated.counts[row], gains(arms)
        routine.periods[:-1, : loadings.shape[1]], routine.periods[-1] = loadings, restated.spread[row]
        if learned := transfer.part(CurvePrior):
            routine.prior.centres[:], routine.prior.log_weights[:] = (
                learned.mixture.centres,
                learned.mixture.log_weights,
            )
        routine.restart(routine.own)
        return player

    def _losers(self, row: int, arms: Arms, transfer: Transfer, player: Player, control: int, max_loss: float) -> Bools:
        """The arms that have been tried, and are likely to earn that share less than the control."""
        own, learned = one_of(self.restated, row), transfer.part(CurvePrior)
        prior = (
            None
            if player.routine is None or player.routine.prior is None
            else learned.mixture
            if learned
            else broad_prior(arms)
        )
        values = gains(arms) * Belief(arms, prior, own.counts[0], player.variance(), own).draws(LOSS_DRAWS)
        bar = values[:, control] - checks.number(max_loss, "max_loss", 0) * np.abs(values[:, control])
        return np.asarray(((values < bar[:, None]).mean(axis=0) >= LIKELY) & (own.counts[0, 0] > 0))
