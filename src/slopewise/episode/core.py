"""One episode: records in, decisions and explanations out. A Bandit and a Study both drive this."""

import math
from dataclasses import replace

import numpy as np

from slopewise.beliefs.adjusted import independent, unadjusted
from slopewise.beliefs.belief import Belief
from slopewise.beliefs.effects import Adjusted
from slopewise.compiled.rng import derived
from slopewise.compiled.types import Bools
from slopewise.episode.contradiction import contradiction
from slopewise.episode.decision import Decision, Request, limits, reasons_of
from slopewise.episode.explanation import Explanation, explain
from slopewise.episode.outcomes import add_faded
from slopewise.episode.periods import compared
from slopewise.episode.splitting import Splitter
from slopewise.episode.state import EpisodeState, Hold
from slopewise.episode.verdict import judge
from slopewise.links.changes import forget
from slopewise.links.light import Light
from slopewise.links.link import Link, checked_time
from slopewise.model.arms import Arms
from slopewise.model.counts import add_outcomes
from slopewise.model.errors import InputError
from slopewise.model.history import Outcome
from slopewise.model.names import AnyName
from slopewise.model.periods import START
from slopewise.model.transfer import NOTHING, CurvePrior, Mixture, Transfer
from slopewise.policies.auto import Auto
from slopewise.policies.base import Policy
from slopewise.policies.picks import PROMISING
from slopewise.policies.player import Player, reward_variance_of

REFIT_SHARE = 0.05  # of the latest period, that may be recorded before choices see a new fit: speed against lag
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
        compared_already: Adjusted | None = None,
    ) -> None:
        self.arms, self.transfer, self.state, self.word, self.hold = arms, transfer, state, word, Hold()
        self.offered = np.ones(len(arms), np.bool_) if offered is None else offered
        self._adds_up = arms.family == "bernoulli" and state.watch is None  # a hold's outcomes can wait in one sum
        self._waiting = True  # False only when it is known that nothing is pending
        self._recorded, self._compared = float(state.counts[0].sum()), compared_already
        self._believed: Belief | None = None
        self._link = None if state.watch is None else Link(arms, transfer, state.watch)
        self._climbs = type(policy) in (Auto, Light)  # any other policy was asked for as it is
        self._bind(policy)

    def choose(self, allowed: Bools | None) -> AnyName:
        """Start a hold. A mask may not outlast its call, so with one the hold is of one round."""
        self._end_hold()
        if self._by_period and self.state.log.unfitted > REFIT_SHARE * self.state.log.fitted:
            self._compare()
        hold, tally = self.hold, self.player.tally
        mask = self.offered if allowed is None else allowed
        if self._link and self._climbs and not self._by_period and (arm := self._link.choice(mask)) >= 0:
            rounds, hold.reason = 1, PROMISING
        elif allowed is None:
            arm, rounds, hold.reason = self.player.decide()
        else:
            tally.allowed[:] = allowed
            try:
                (arm, _, hold.reason), rounds = self.player.decide(), 1
            finally:
                tally.allowed[:] = True
        hold.arm, hold.name, hold.allowed = arm, self.arms.names[arm], allowed
        hold.choices, hold.choices_left = float(rounds), rounds - 1.0
        hold.records = hold.records_left = hold.choices if self._adds_up else 0.0
        return hold.name

    def single(self, allowed: Bools | None) -> Decision:
        """One choice, for a driver that keeps no core between calls. Nothing is pending until it is expected."""
        self.player.reseed(derived(self.word, self.state.decisions))
        self.choose(self._among(allowed))
        self.hold.choices, self.hold.allowed = 0.0, allowed
        latest = self.current_state().latest
        assert latest is not None
        return latest

    def split(self, request: Request, allowed: Bools | None) -> Decision:
        """Nothing is pending until the state is told to `expect` the decision."""
        offered = self._among(allowed)
        limits(self.arms, request, offered)  # refuse before anything changes
        self._end_hold()
        self._fade()
        splitter = Splitter(self.player.policy, self._adjusted())
        excluded = np.zeros_like(offered) if allowed is None else ~allowed
        decision = splitter.split(0, self.arms, self.transfer, self.state, self.word, request, offered, excluded)
        self._waiting, self.hold.reason = True, -1
        return replace(decision, favourite=self.best(allowed))

    def observe(self, arm: int, outcome: Outcome, period: AnyName, now: float | None) -> tuple[Outcome, bool]:
        """What an outcome is worth where changes are followed, and whether it belongs to a new episode. Ask once.

        Among periods a jump may be the day's, so there it only makes the earlier periods fade.
        """
        log = self.state.log
        if now is not None:
            checked_time(now)
            self._followed(period)
        if self._link is None or not outcome[0] or log.count or period is not None or log.open != START:
            return outcome, False
        return self._link.observe(arm, outcome, self.player.variance(), now)

    def prepare(self, now: float | None, hint: float | None) -> None:
        """Take in the time and a reading, before a choice."""
        self._followed().prepare(now, hint)

    def _followed(self, period: AnyName = None) -> Link:
        if self._link is None or self.state.log.count or self.state.log.open != START or period is not None:
            raise InputError("`now` and `hint` need `detect_changes`, and an episode without periods")
        return self._link

    def record(self, arm: int, outcome: Outcome, period: AnyName = None, worth: Outcome | None = None) -> None:
        hold, watch, log = self.hold, self.state.watch, self.state.log
        self.flush()
        if period is not None and outcome[0] and log.find(period) is None:
            self._fade()
        periods = log.count
        self._take(arm, outcome, period)
        # A hold was decided without this news, unless it is one of the outcomes that the hold expects.
        if arm == hold.arm and outcome[0] == 1 and (hold.records_left or not self._adds_up) and log.count == periods:
            hold.records = hold.records_left = max(hold.records_left - 1, 0.0)
        else:
            self._end_hold()
        if watch is not None and watch.tracks.left[0] > 0:  # a tracked link decides afresh
            self._end_hold()
        if watch is not None and not log.count:
            watch.unforgotten = forget(watch.faded, watch.unforgotten, outcome[0])
            add_faded(self.arms, watch.faded, self.state.counts, arm, worth or outcome)

    def cancel(self, arm: int, trials: int) -> None:
        self._end_hold()
        self.state.withdraw(trials * (np.arange(len(self.arms)) == arm))

    def belief(self) -> Belief:
        """Pending trials do not count, and looking never disturbs the policy."""
        self.flush()
        if self._believed is None or not self._by_period:
            self._believed = self._belief(self.player.routine and self.player.routine.prior, self.transfer)
        return self._believed

    def is_surprising(self) -> bool:
        """Whether the transfer failed this episode so badly that it should be learned again at once."""
        return CurvePrior in self.transfer.parts and self.belief().misfit > SURPRISING

    def best(self, allowed: Bools | None = None) -> int:
        return self.belief().best(self._among(allowed), self.word >> 8)

    def explain(self, allowed: Bools | None = None, decision: Decision | None = None) -> Explanation:
        """Of `decision`, by default the latest, and among the arms that it was allowed."""
        state, policy = self.current_state(), self.player.policy
        decision, belief = decision or state.latest, self.belief()
        if allowed is None and decision is not None and (self.offered & ~decision.excluded).any():
            allowed = ~decision.excluded
        among, unaided = self._among(allowed), Player(self.arms, policy, NOTHING, 0).routine
        verdict = judge(belief, self._adjusted(), among, belief.best(among, self.word >> 8))
        alone, conflict = self._belief(unaided and unaided.prior, NOTHING), contradiction(belief, self.transfer, policy)
        return explain(state, decision, belief, alone, self.transfer, verdict, conflict)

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
            raise InputError("every allowed arm is retired")
        return among

    def _bind(self, policy: Policy) -> None:
        """Without periods the policy plays on the counts themselves; with them, on counts that `_compare` restates."""
        state, self._by_period = self.state, self.state.log.count > 0
        counts = state.counts if state.watch is None else state.watch.faded
        counts = np.zeros_like(counts) if self._by_period else counts
        self.player = Player(
            self.arms, policy, self.transfer, self.word, counts, state.pending, state.watch is not None
        )
        state.log.unfitted = math.inf

    def _adjusted(self) -> Adjusted:
        self.flush()
        if not self._by_period:
            return unadjusted(self.arms, self.player.counts, self.player.variance())
        if self._compared is None:
            self._compared = compared(self.arms, [self.state.log])
        return self._compared

    def _compare(self) -> None:
        if self._by_period:
            log, self.player.counts[:] = self.state.log, independent(self.arms, self._adjusted())[0]
            log.unfitted, log.fitted = 0.0, log.periods[log.count - 1].counts[0].sum()

    def _fade(self) -> None:
        if self.state.watch is not None and self._by_period:
            belief = self.belief()
            self.state.log.fade(self.arms, belief.means, belief.variance)
            self._compared = self._believed = None

    def _belief(self, prior: Mixture | None, transfer: Transfer) -> Belief:
        if not self._by_period and self.arms.family == "bernoulli":  # nothing can have been adjusted
            if self._link and self._climbs and (recent := self._link.recent_counts()) is not None:
                return Belief(self.arms, None, recent, 1.0)  # the ladder takes nothing from the prior
            return Belief(self.arms, prior, self.player.counts, 1.0)
        restated = self._adjusted()
        counts = restated.counts[0]
        variance = reward_variance_of(self.arms, transfer, counts if self._by_period else self.player.counts)
        return Belief(self.arms, prior, counts, variance, restated)

    def flush(self) -> None:
        """Move the hold's choices and outcomes so far into the state."""
        hold = self.hold
        chosen, answered = hold.choices - hold.choices_left, hold.records - hold.records_left
        hold.choices, hold.records = hold.choices_left, hold.records_left
        if chosen != answered or self._waiting or self._by_period:
            self.state.pending[hold.arm] += chosen
            self._waiting = True
            if answered:
                self._take(hold.arm, (answered, float(hold.total), 0.0), None)
        elif answered:  # the usual case: all was answered at once
            add_outcomes(self.state.counts, hold.arm, answered, float(hold.total), 0.0)
            self._recorded += answered
        hold.total = 0.0

    def _end_hold(self) -> None:
        self.flush()
        hold = self.hold
        hold.choices = hold.choices_left = hold.records = hold.records_left = 0.0

    def _take(self, arm: int, outcome: Outcome, period: AnyName) -> None:
        log, periods = self.state.log, self.state.log.count
        self._waiting = self.state.take(self.arms, arm, outcome, period) or log.open != START
        self._recorded += outcome[0]
        if log.count:
            if not self._by_period:
                self._bind(self.player.policy)
            if log.count > periods:
                log.fold(self.arms)
            self._compared = self._believed = None
            log.unfitted += outcome[0] if outcome[0] and log.count == periods else math.inf
            if outcome[0]:
                add_outcomes(self.player.counts, arm, *outcome)
