"""One episode: records in, decisions and explanations out. A Bandit and a Study both drive this."""

import math
from collections.abc import Mapping

import numpy as np

from slopewise.beliefs.belief import Belief
from slopewise.engine.changes import changed, forget
from slopewise.engine.player import Player
from slopewise.episode.contradiction import contradiction
from slopewise.episode.decision import Decision, limits, reasons_of
from slopewise.episode.explanation import Explanation, explain
from slopewise.episode.state import EpisodeState, Hold
from slopewise.model.arms import Arms, family_code
from slopewise.model.counts import add_outcomes
from slopewise.model.errors import InputError
from slopewise.model.rng import derived
from slopewise.model.transfer import NOTHING, Transfer
from slopewise.model.types import AnyName, Bools, Name
from slopewise.policies.base import Policy

MOST_STEPS = 1000  # picks in one split: its grain, against its time
SURPRISING = 3.0  # nats of misfit that call for a new fit at once: less adapts sooner, and fits more often


class EpisodeCore:
    """Works on `state` in place. `word` seeds it, and `offered` marks the arms that are not retired."""

    def __init__(
        self,
        arms: Arms,
        policy: Policy,
        transfer: Transfer,
        state: EpisodeState,
        word: int,
        offered: Bools | None = None,
    ) -> None:
        self.arms, self.transfer, self.state, self.word, self.hold = arms, transfer, state, word, Hold()
        self.offered = np.ones(len(arms), np.bool_) if offered is None else offered
        watch = state.watch
        counts = state.counts if watch is None else watch.faded
        self.player = Player(arms, policy, transfer, word, counts, state.pending, fading=watch is not None)
        self._adds_up = arms.family == "bernoulli" and watch is None  # a hold's outcomes can wait in one sum
        self._waiting = True  # False only when it is known that nothing is pending
        self._recorded = float(state.counts[0].sum())

    def choose(self, allowed: Bools | None) -> AnyName:
        """Start a hold. A mask may not outlast its call, so with one the hold is of one round."""
        self._end_hold()
        hold, tally = self.hold, self.player.tally
        if allowed is None:
            arm, rounds, hold.reason = self.player.decide()
        else:
            tally.allowed[:] = allowed
            try:
                (arm, _, hold.reason), rounds = self.player.decide(), 1
            finally:
                tally.allowed[:] = True
        hold.arm, hold.name, hold.allowed = arm, self.arms.names[arm], allowed
        hold.choices, hold.choices_left = rounds, rounds - 1
        hold.records = hold.records_left = rounds if self._adds_up else 0
        return hold.name

    def split(
        self, n: int, min_share: float, max_share: float, caps: Mapping[Name, int] | None, allowed: Bools | None
    ) -> Decision:
        """Share out `n` trials: the policy picks again and again, with its earlier picks pending.

        Nothing is pending until the state is told to `expect` the decision.
        """
        offered = self._among(allowed)
        floor, most = limits(self.arms, n, min_share, max_share, caps, offered)
        self._end_hold()
        self.player.reseed(derived(self.word, self.state.decisions))
        if self.player.routine and self.player.routine.prior:  # a posterior that is kept up depends on its path
            self.player.routine.restart(self.player.routine.own)
        tally, before = self.player.tally, self.state.pending.copy()
        trials, picked = np.where(offered, floor, 0), np.full(len(most), -1)
        left, portion = int(n - trials.sum()), math.ceil(n / MOST_STEPS)
        try:
            while left:
                tally.pending[:], tally.allowed[:] = before + trials, trials < most
                arm, _, picked_for = self.player.decide()
                picked[arm], more = picked_for, min(portion, left, int(most[arm] - trials[arm]))
                trials[arm] += more
                left -= more
        finally:
            tally.pending[:], tally.allowed[:] = before, True
        self._waiting, self.hold.reason = True, -1
        reasons = reasons_of(picked, offered, (trials == most) & (most < n), floor)
        excluded = np.zeros_like(offered) if allowed is None else ~allowed
        return Decision(trials, reasons, excluded, floor, self.best(allowed))

    def sees_change(self, arm: int, trials: float, total: float) -> bool:
        """Whether these outcomes belong to a new episode. Ask once, before they are recorded."""
        watch = self.state.watch
        if watch is None or not trials:
            return False
        seen = watch.faded[0, arm], watch.faded[1, arm]
        return changed(family_code(self.arms), self.player.variance(), *seen, watch.sums[arm], trials, total)

    def record(self, arm: int, trials: float, total: float, scatter: float) -> None:
        hold, watch = self.hold, self.state.watch
        self._flush()
        self._take(arm, trials, total, scatter)
        # A hold was decided without this news, unless it is one of the outcomes that the hold expects.
        if arm == hold.arm and trials == 1 and (hold.records_left or not self._adds_up):
            hold.records = hold.records_left = max(hold.records_left - 1, 0)
        else:
            self._end_hold()
        if watch is not None:
            watch.unforgotten = forget(watch.faded, watch.unforgotten, trials)
            add_outcomes(watch.faded, arm, trials, total, scatter)

    def belief(self) -> Belief:
        """Pending trials do not count, and looking never disturbs the policy."""
        self._flush()
        return belief_of(self.player)

    def best(self, allowed: Bools | None = None) -> int:
        return self.belief().best(self._among(allowed), self.word >> 8)

    def explain(self, allowed: Bools | None = None, decision: Decision | None = None) -> Explanation:
        """Of `decision`, by default the latest, and among the arms that it was allowed."""
        state = self.current_state()
        decision, belief = decision or state.latest, self.belief()
        if allowed is None and decision is not None and (self.offered & ~decision.excluded).any():
            allowed = ~decision.excluded
        among, player = self._among(allowed), self.player
        alone = belief_of(Player(self.arms, player.policy, NOTHING, 0, player.counts))
        conflict = contradiction(belief, self.transfer, player.policy)
        return explain(belief, alone, self.transfer, state.pending, decision, among, self.best(among), conflict)

    def new_contradiction(self, now: bool = False) -> str | None:
        """How the counts conflict with the transfer, once an episode. Unless asked `now`, it looks at doublings."""
        state = self.state
        if (self._recorded < state.next_check and not now) or state.next_check == math.inf or state.watch is not None:
            return None
        conflict = contradiction(self.belief(), self.transfer, self.player.policy)
        state.next_check = math.inf if conflict else max(2 * self._recorded, state.next_check)
        return conflict

    def current_state(self) -> EpisodeState:
        """The state, with all that the hold has done so far."""
        self._flush()
        hold = self.hold
        if hold.reason >= 0:
            chosen, allowed = np.arange(len(self.arms)) == hold.arm, self._among(hold.allowed)
            reasons = reasons_of(np.where(chosen, hold.reason, -1), allowed, np.zeros_like(chosen), 0)
            self.state.latest, hold.reason = Decision(chosen.astype(np.int64), reasons, ~allowed), -1
        return self.state

    def _among(self, allowed: Bools | None) -> Bools:
        among = self.offered if allowed is None else self.offered & allowed
        if not among.any():
            raise InputError("every allowed arm is retired")
        return among

    def _flush(self) -> None:
        """Move the hold's choices and outcomes so far into the state."""
        hold = self.hold
        chosen, answered = hold.choices - hold.choices_left, hold.records - hold.records_left
        hold.choices, hold.records = hold.choices_left, hold.records_left
        if chosen != answered or self._waiting:
            self.state.pending[hold.arm] += chosen
            self._waiting = True
            if answered:
                self._take(hold.arm, float(answered), float(hold.total), 0.0)
        elif answered:  # the usual case: all was answered at once
            add_outcomes(self.state.counts, hold.arm, float(answered), float(hold.total), 0.0)
            self._recorded += answered
        hold.total = 0.0

    def _end_hold(self) -> None:
        self._flush()
        hold = self.hold
        hold.choices = hold.choices_left = hold.records = hold.records_left = 0

    def _take(self, arm: int, trials: float, total: float, scatter: float) -> None:
        self._waiting = self.state.take(arm, trials, total, scatter)
        self._recorded += trials


def belief_of(player: Player) -> Belief:
    """Under the prior that the policy itself plays by."""
    return Belief(player.arms, player.routine and player.routine.prior, player.counts, player.variance())


def is_surprising(player: Player) -> bool:
    """Whether the transfer failed this episode so badly that it should be learned again at once."""
    return belief_of(player).misfit > SURPRISING
