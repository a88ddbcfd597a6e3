"""One episode: records in, decisions and explanations out. A Bandit and a Study both drive this."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from slopewise.beliefs.adjusted import independent, unadjusted
from slopewise.beliefs.belief import Belief
from slopewise.beliefs.effects import Adjusted
from slopewise.beliefs.periods import compared, fold
from slopewise.beliefs.prior import prior_of
from slopewise.compiled.rng import derived
from slopewise.compiled.types import Bools, Floats
from slopewise.episode.contradiction import contradiction
from slopewise.episode.decision import Decision, Request, limits, reasons_of
from slopewise.episode.explanation import Explanation, explain
from slopewise.episode.splitting import split_batch
from slopewise.episode.state import EpisodeState, Hold
from slopewise.episode.verdict import judge
from slopewise.model.arms import Arms
from slopewise.model.counts import add_outcomes
from slopewise.model.errors import InputError
from slopewise.model.names import AnyName
from slopewise.model.outcomes import Outcome
from slopewise.model.periods import START
from slopewise.model.transfer import NOTHING, Mixture, Transfer, known_effects
from slopewise.policies.base import Policy
from slopewise.policies.picks import Pick
from slopewise.policies.player import Player, reward_variance_of

REFIT_SHARE = 0.05  # of the latest period, that may be recorded before choices see a new fit: speed against lag
SURPRISING = 3.0  # nats of misfit that call for a new fit at once: less adapts sooner, and fits more often


class EpisodeCore:
    """Works on `state` in place. `word` seeds it, and `offered` marks the arms that are not retired.

    `transfer` has been placed at `arms`.
    """

    fades = False  # whether old counts are forgotten

    def __init__(
        self,
        arms: Arms,
        policy: Policy,
        transfer: Transfer,
        state: EpisodeState,
        word: int,
        offered: Bools | None = None,
        compared_already: Adjusted | None = None,
    ) -> None:
        self.arms, self.policy, self.transfer, self.state, self.word = arms, policy, transfer, state, word
        self.offered, self.hold = np.ones(len(arms), np.bool_) if offered is None else offered, Hold()
        self.by_period = state.log.count > 0
        self.fitted, self.unfitted = 0.0, math.inf  # the latest period's trials at the policy's last fit, and since
        self._adds_up = arms.family == "bernoulli" and not self.fades  # a hold's outcomes can wait in one sum
        self._waiting = True  # False only when it is known that nothing is pending
        self._recorded, self._compared = float(state.counts[0].sum()), compared_already
        self._believed: Belief | None = None

    @cached_property
    def player(self) -> Player:
        """Without periods it plays on the counts themselves; with them, on counts that `_compare` restates."""
        counts = np.zeros_like(self.state.counts) if self.by_period else self.plain_counts()
        return Player(self.arms, self.policy, self.transfer, self.word, counts, self.state.pending, self.fades)

    def plain_counts(self) -> Floats:
        """Those to go by while there are no periods."""
        return self.state.counts

    def choose(self, allowed: Bools | None) -> AnyName:
        """Start a hold. A mask may not outlast its call, so with one the hold is of one round."""
        self.end_hold()
        if self.by_period and self.unfitted > REFIT_SHARE * self.fitted:
            self._compare()
        hold = self.hold
        arm, rounds, hold.reason = self.pick(allowed)
        hold.arm, hold.name, hold.allowed = arm, self.arms.names[arm], allowed
        hold.choices, hold.choices_left = float(rounds), rounds - 1.0
        hold.records = hold.records_left = hold.choices if self._adds_up else 0.0
        return hold.name

    def pick(self, allowed: Bools | None) -> Pick:
        if allowed is None:
            return self.player.decide()
        self.player.tally.allowed[:] = allowed
        try:
            arm, _, reason = self.player.decide()
        finally:
            self.player.tally.allowed[:] = True
        return arm, 1, reason

    def single(self, allowed: Bools | None) -> Decision:
        """One choice, for a driver that keeps no core between calls. Nothing is pending until it is expected."""
        self.player.reseed(derived(self.word, self.state.decisions))
        self.choose(self._among(allowed))
        self.hold.choices, self.hold.allowed = 0.0, allowed
        latest = self.current_state().latest
        assert latest is not None
        return latest

    def split(self, request: Request, allowed: Bools | None, explained: bool = True) -> Decision:
        """Nothing is pending until the state is told to `expect` the decision.

        One that is to be `explained` names the arm that looked best.
        """
        offered = self._among(allowed)
        bounds = limits(self.arms, request, offered)  # refuse before anything changes
        self.end_hold()
        belief, self._believed = self.belief(), None
        excluded, word = (
            np.zeros_like(offered) if allowed is None else ~allowed,
            derived(self.word, self.state.decisions),
        )
        favourite = belief.best(offered, self.word >> 8) if explained else None
        decision = split_batch(
            self.policy,
            self.transfer,
            belief,
            self.restated(),
            self.state.pending,
            word,
            request,
            bounds,
            offered,
            excluded,
        )
        self._waiting, self.hold.reason = True, -1
        return replace(decision, favourite=favourite)

    def record(self, arm: int, outcome: Outcome, period: AnyName = None) -> None:
        hold, log = self.hold, self.state.log
        self.flush()
        periods = log.count
        self._take(arm, outcome, period)
        # A hold was decided without this news, unless it is one of the outcomes that the hold expects.
        if arm == hold.arm and outcome[0] == 1 and (hold.records_left or not self._adds_up) and log.count == periods:
            hold.records = hold.records_left = max(hold.records_left - 1, 0.0)
        else:
            self.end_hold()

    def cancel(self, arm: int, trials: int) -> None:
        self.end_hold()
        self.state.withdraw(trials * (np.arange(len(self.arms)) == arm))

    def belief(self) -> Belief:
        """Pending trials do not count, and looking never disturbs the policy."""
        self.flush()
        if self._believed is None or not self.by_period:
            self._believed = self.belief_under(self.transfer)
        return self._believed

    def belief_under(self, transfer: Transfer) -> Belief:
        prior = prior_of(self.arms, transfer)
        if not self.by_period and self.arms.family == "bernoulli":  # nothing can have been adjusted
            return Belief(self.arms, prior, self.plain_counts(), 1.0)
        restated = self.restated()
        counts = restated.counts[0]
        variance = reward_variance_of(self.arms, transfer, counts if self.by_period else self.plain_counts())
        return Belief(self.arms, prior, counts, variance, restated)

    def restated(self) -> Adjusted:
        """The counts, free of periods' effects and of excess variation."""
        self.flush()
        if not self.by_period:
            counts = self.plain_counts()
            return unadjusted(self.arms, counts, reward_variance_of(self.arms, self.transfer, counts))
        if self._compared is None:
            ((_, self._compared),) = compared([self.arms], [self.state.log], known_effects(self.transfer))
        return self._compared

    def forget_fit(self) -> None:
        self._compared = self._believed = None

    def is_surprising(self) -> bool:
        """Whether the transfer failed this episode so badly that it should be learned again at once."""
        return Mixture in self.transfer.parts and self.belief().misfit > SURPRISING

    def best(self, allowed: Bools | None = None) -> int:
        return self.belief().best(self._among(allowed), self.word >> 8)

    def explain(self, allowed: Bools | None = None, decision: Decision | None = None) -> Explanation:
        """Of `decision`, by default the latest, and among the arms that it was allowed."""
        state = self.current_state()
        decision, belief, restated = decision or state.latest, self.belief(), self.restated()
        if allowed is None and decision is not None and (self.offered & ~decision.excluded).any():
            allowed = ~decision.excluded
        among, counts = self._among(allowed), state.counts if self.by_period else self.plain_counts()
        verdict = judge(belief, restated, among, belief.best(among, self.word >> 8))
        alone = self.belief_under(NOTHING) if belief.has_history else belief
        conflict = contradiction(belief, self.transfer, self.policy)
        return explain(state, counts, decision, belief, alone, self.transfer, verdict, conflict)

    def new_contradiction(self, now: bool = False) -> str | None:
        """How the counts conflict with the transfer, once an episode. Unless asked `now`, it looks at doublings."""
        state = self.state
        if (self._recorded < state.next_check and not now) or state.next_check == math.inf or self.fades:
            return None
        conflict = contradiction(self.belief(), self.transfer, self.policy)
        state.next_check = math.inf if conflict else max(2 * self._recorded, state.next_check)
        return conflict

    def current_state(self) -> EpisodeState:
        """The state, with all that the hold has done so far."""
        self.flush()
        hold = self.hold
        if hold.reason >= 0:
            chosen, allowed = np.arange(len(self.arms)) == hold.arm, self._among(hold.allowed)
            reasons = reasons_of(np.where(chosen, hold.reason, -1), allowed, np.zeros_like(chosen), 0)
            excluded = np.zeros_like(chosen) if hold.allowed is None else ~hold.allowed
            self.state.latest, hold.reason = Decision(chosen.astype(np.int64), reasons, excluded), -1
        return self.state

    def _among(self, allowed: Bools | None) -> Bools:
        among = self.offered if allowed is None else self.offered & allowed
        if not among.any():
            raise InputError("every allowed arm is retired, or has no payoff")
        return among

    def _compare(self) -> None:
        log, self.player.counts[:] = self.state.log, independent(self.arms, self.restated())[0]
        self.unfitted, self.fitted = 0.0, log.periods[log.count - 1].counts[0].sum()

    def flush(self) -> None:
        """Move the hold's choices and outcomes so far into the state."""
        hold = self.hold
        chosen, answered = hold.choices - hold.choices_left, hold.records - hold.records_left
        hold.choices, hold.records = hold.choices_left, hold.records_left
        if chosen != answered or self._waiting or self.by_period:
            self.state.pending[hold.arm] += chosen
            self._waiting = True
            if answered:
                self._take(hold.arm, (answered, float(hold.total), 0.0), None)
        elif answered:  # the usual case: all was answered at once
            add_outcomes(self.state.counts, hold.arm, answered, float(hold.total), 0.0)
            self._recorded += answered
        hold.total = 0.0

    def end_hold(self) -> None:
        self.flush()
        hold = self.hold
        hold.choices = hold.choices_left = hold.records = hold.records_left = 0.0

    def _take(self, arm: int, outcome: Outcome, period: AnyName) -> None:
        log, periods = self.state.log, self.state.log.count
        self._waiting = self.state.take(self.arms, arm, outcome, period) or log.open != START
        self._recorded += outcome[0]
        if log.count:
            if not self.by_period:
                self.by_period = True
                vars(self).pop("player", None)
            if log.count > periods:
                log.arrange()
                fold(self.arms, log)
            self.forget_fit()
            self.unfitted += outcome[0] if outcome[0] and log.count == periods else math.inf
            if outcome[0] and self.unfitted < math.inf:
                add_outcomes(self.player.counts, arm, *outcome)
