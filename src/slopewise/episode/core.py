"""One episode: records in, decisions and explanations out. A Bandit and a Study both drive this."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from slopewise.beliefs.adjusted import independent, unadjusted
from slopewise.beliefs.belief import Belief
from slopewise.beliefs.effects import Adjusted
from slopewise.beliefs.metrics import chances_of_breaking, measured
from slopewise.beliefs.periods import compared, fold
from slopewise.beliefs.prior import prior_of
from slopewise.beliefs.variances import trial_weights
from slopewise.compiled.rng import derived
from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.episode.advice import advice, caveats, contribution, ending
from slopewise.episode.contradiction import contradiction
from slopewise.episode.decision import HOLDOUT, Decision, Request, bounds_of, guards_of, reasons_of
from slopewise.episode.explanation import (
    CONTROL,
    KEPT,
    RETIRED,
    SPLIT,
    UNOFFERED,
    UNPAID,
    Explanation,
    figures_of,
    rows_of,
)
from slopewise.episode.finding import top_two
from slopewise.episode.splitting import PROBABLY, over_limit, withdraw
from slopewise.episode.state import EpisodeState, Hold
from slopewise.episode.terms import FIND, Terms
from slopewise.episode.verdict import WINS, Verdict, judge
from slopewise.model.arms import Arms
from slopewise.model.counts import add_outcomes
from slopewise.model.errors import InputError
from slopewise.model.metrics import FAILED
from slopewise.model.names import AnyName
from slopewise.model.outcomes import Outcome
from slopewise.model.payoffs import gains
from slopewise.model.periods import START
from slopewise.model.pooling import padded
from slopewise.model.transfer import NOTHING, Mixture, Transfer, known_effects
from slopewise.policies.base import Compiled, Policy
from slopewise.policies.picks import PROMISING, Pick
from slopewise.policies.player import Player, reward_variance_of
from slopewise.policies.tally import usual_hold

HOPELESS = 3  # failures of an arm that has never worked, after which it gets no more trials
REFIT_SHARE = 0.05  # of the latest period, that may be recorded before choices see a new fit: speed against lag
CLEARLY = 0.05  # the chance of being as good as another, under which an arm is clearly worse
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
        terms: Terms = Terms(),  # noqa: B008  a tuple
    ) -> None:
        self.terms = terms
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
        hold = self.hold
        arm, rounds, hold.reason = self._guarded(self._among(allowed)) if self._is_guarded() else self.pick(allowed)
        self.state.log.traffic.choose(rounds)
        hold.arm, hold.name, hold.allowed = arm, self.arms.names[arm], allowed
        hold.choices, hold.choices_left = float(rounds), rounds - 1.0
        hold.records = hold.records_left = hold.choices if self._adds_up else 0.0
        return hold.name

    def _is_guarded(self) -> bool:
        guards = self.state.guards
        return bool(self.terms.limits or self.state.log.metrics or guards.holdout or guards.max_loss is not None)

    def _guarded(self, among: Bools) -> Pick:
        """The holdout is then a share of all the episode's trials."""
        state, control, most = self.state, self.terms.control, among.astype(np.int64)
        pulls = state.counts[0] + state.pending
        if control is not None and among[control] and pulls[control] < state.guards.holdout * (pulls.sum() + 1):
            return control, 1, HOLDOUT
        withdraw(self.belief, self.breaking(), state.guards, control, among, np.zeros_like(most), most, 1)
        return self.pick(most > 0)

    def pick(self, allowed: Bools | None) -> Pick:
        if self.by_period and self.unfitted > REFIT_SHARE * self.fitted:
            self._compare()
        if self.terms.aim == FIND and not math.isnan(self.belief().variance):
            trials, counts = np.zeros(len(self.arms), np.int64), self.state.counts[0]
            word = derived(self.word, int(counts.sum() + self.state.pending.sum()))
            self.find(trials, self._among(allowed).astype(np.int64), 1, word)
            return int(trials.argmax()), usual_hold(counts[trials.argmax()]) if allowed is None else 1, PROMISING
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
        self.hold.choices, self.hold.allowed = 0.0, None if allowed is None else padded(allowed, len(self.arms), 1) > 0
        latest = self.current_state().latest
        assert latest is not None
        return latest

    def split(self, request: Request, allowed: Bools | None, explained: bool = True) -> Decision:
        """Nothing is pending until the state is told to `expect` the decision.

        One that is to be `explained` names the arm that looked best.
        """
        offered, guards, control = self._among(allowed), guards_of(request, self.state.guards), self.terms.control
        floor, least, most = bounds_of(self.arms, request, guards, control, offered)  # refuse before anything changes
        self.end_hold()
        n, favourite = int(request.n), self.best(allowed) if explained else None
        taken = None
        if self._is_guarded() or guards.max_loss is not None:
            taken = withdraw(self.belief, self.breaking(), guards, control, offered, least, most, n)
        trials = least.copy()
        picked = self.share_out(trials, most, n, derived(self.word, self.state.decisions))
        reasons = reasons_of(picked, offered, (trials == most) & (most < n), floor)
        if control is not None and trials[control] == least[control] > floor:
            reasons[control] = HOLDOUT
        self._waiting, self.hold.reason = True, -1
        excluded = np.zeros_like(offered) if allowed is None else ~allowed
        caps = [[self.arms.position(name), int(cap)] for name, cap in (request.caps or {}).items()]
        reasons = reasons if taken is None else np.where(taken < 0, reasons, taken)
        return Decision(trials, reasons, excluded, floor, favourite, guards, caps)

    def share_out(self, trials: Ints, most: Ints, n: int, word: int) -> Ints:
        """Bring `trials` up to `n`, and return the last reason for each arm, or −1.

        A policy that does not draw from the belief is given the counts that it was made of.
        """
        if self.terms.aim == FIND:
            least = trials.copy()
            self.find(trials, most, n, word)
            return np.where(trials > least, PROMISING, -1)
        arms, policy, restated = self.arms, self.policy, self.restated()
        belief, self._believed = self.belief(), None  # drawing uses it up
        routine = policy.batch_routine(belief, self.transfer) if isinstance(policy, Compiled) else None
        counts = independent(arms, restated)[0] if routine is None and restated.loadings.any() else restated.counts[0]
        player = Player(arms, policy, self.transfer, word, counts.copy(), self.state.pending.copy(), routine=routine)
        return player.split(trials, most, n)

    def find(self, trials: Ints, most: Ints, n: int, word: int) -> None:
        weights = trial_weights(self.arms, self.state.counts[None])[0] / max(self.restated().dispersion[0], 1.0)
        top_two(self.belief(), weights, self.state.pending, trials, most, n, word)

    def metrics(self) -> dict[str, Floats]:
        log = self.state.log
        return measured(log, log.trusted_trials(self.state.counts[0]), self.terms.limits, self.arms.variance == 0)

    def breaking(self) -> Floats:
        """The chance that each arm breaks a limit. One that only ever fails counts as sure to."""
        chances, metrics = np.zeros(len(self.arms)), self.state.log.metrics
        if self.terms.limits:
            chances = chances_of_breaking(self.metrics(), self.terms.limits, len(self.arms))
        if metrics:
            chances[(metrics.by_arm(FAILED, len(chances))[1] >= HOPELESS) & (self.state.counts[0] == 0)] = 1.0
        return chances

    def fail(self, arm: int) -> None:
        self.end_hold()
        self.state.fail(arm)

    def settle(self, periods: Iterable[AnyName] | None, trusted: bool) -> list[str]:
        self.end_hold()
        keys, self.unfitted = self.state.settle(periods, trusted), math.inf
        if self.state.log.count and not self.by_period:
            self.by_period = True
            vars(self).pop("player", None)
        self.forget_fit()
        return keys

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
        variance = reward_variance_of(self.arms, transfer, counts * (1 if self.by_period else restated.dispersion[0]))
        if variance < 1e-100 and not np.ptp(counts[1, counts[0] > 0] / counts[0, counts[0] > 0]) > 1e-100:
            variance = math.nan  # rewards that have all been the same, such as revenue before a sale, show no scale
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
        return self.belief().best(self.keepable(self._among(allowed)), self.word >> 8)

    def keepable(self, among: Bools) -> Bools:
        """Those that are no likelier to break a limit than not; or else the least likely."""
        return among & ~over_limit(self.breaking(), among, 0.5 + 1e-9) if self._is_guarded() else among

    def verdict(self, among: Bools) -> Verdict:
        state, belief, breaking = self.current_state(), self.belief(), self.breaking()
        best, latest = belief.best(self.keepable(among), self.word >> 8), state.latest
        shares = latest.probabilities if latest and latest.guards else state.counts[0] / max(state.counts[0].sum(), 1)
        rivals, too_soon = among & ~over_limit(breaking, among), state.log.days() < self.terms.min_days
        return judge(
            belief,
            self.restated(),
            rivals,
            best,
            shares,
            float(breaking[best]),
            bool(state.log.traffic.faulty()),
            too_soon,
        )

    def explain(self, allowed: Bools | None = None, decision: Decision | None = None) -> Explanation:
        """Of `decision`, by default the latest, and among the arms that it was allowed."""
        decision = decision or self.current_state().latest
        return self.explain_among(self._among(self._as_decided(allowed, decision)), decision)

    def _as_decided(self, allowed: Bools | None, decision: Decision | None) -> Bools | None:
        if allowed is None and decision is not None and (self.offered & ~decision.excluded).any():
            return ~decision.excluded
        return allowed

    def explain_among(self, among: Bools, decision: Decision | None) -> Explanation:
        state, arms, belief, restated = self.current_state(), self.arms, self.belief(), self.restated()
        verdict, log, breaking = self.verdict(among), state.log, self.breaking()
        figures = figures_of(belief, self.belief_under(NOTHING) if belief.has_history else belief, verdict, self.terms)
        counts = state.counts if self.by_period else self.plain_counts()
        details = {**self.transfer.details, "periods": log.count, "dispersion": float(restated.dispersion[0] or 1.0)}
        details |= {"period_spread": float(restated.spread[0]) * (log.count > 1), "lead": verdict.lead}
        details |= {"history_weight": float(1 - belief.weights[-1])} if belief.has_history else {}
        words = [*advice(belief, verdict, self.terms, log, among, breaking), *caveats(arms.family, restated, log)]
        headline, whole = self.worded(words)
        keys, faulty = [log.periods[place].key for place in log.unfolded], tuple(log.traffic.faulty())
        informed = (belief.has_history or belief.trials[among].any()) and breaking[verdict.best] < PROBABLY
        return Explanation(
            rows_of(arms, state, counts, decision, verdict.best, figures, self.metrics(), self.marks(range(len(arms)))),
            arms.names[verdict.best] if informed else None,
            verdict.outcome == WINS,
            whole,
            contribution(belief, self.transfer),
            contradiction(belief, self.transfer, self.policy),
            verdict.outcome,
            verdict.expected_loss,
            None if self.terms.closed else verdict.more_trials,
            details,
            dict(zip(keys, map(tuple, restated.effects[0].T.tolist()), strict=False)),
            verdict.risk,
            (SPLIT,) * bool(faulty),
            faulty,
            headline=headline,
            goal=arms.goal,
            arm_name=self.terms.arm_name,
        )

    def worded(self, sentences: list[str]) -> tuple[str, str]:
        """The verdict's first sentence, and the whole of it."""
        lower = "Lower is better." * (self.arms.goal == "min")
        said = [text.strip() for text in (ending(self.arms, self.terms, self.kept()), *sentences, lower) if text]
        return said[0], " ".join(said)

    def _may_match(self, arm: int, best: int) -> bool:
        values = gains(self.arms) * self.belief().draws()
        return bool((values[:, arm] >= values[:, best]).mean() > CLEARLY)

    def marks(self, places: Iterable[int]) -> dict[int, tuple[str, ...]]:
        """What sets each of these arms apart."""
        terms, kept = self.terms, self.kept()

        def absence(arm: int) -> str:
            return RETIRED if arm in terms.retired else UNPAID if arm in terms.unpaid else UNOFFERED

        return {
            arm: (CONTROL,) * (arm == terms.control) + (KEPT,) * (arm == kept) + (absence(arm),) * (not on)
            for arm in places
            for on in [arm >= len(self.offered) or bool(self.offered[arm])]
        }

    def kept(self) -> int | None:
        """The arm that visitors get now that it is closed."""
        if not self.terms.closed or self.terms.kept is not None:
            return self.terms.kept
        return self.to_keep() if self.state.counts[0].any() or self.terms.control is not None else None

    def to_keep(self, allowed: Bools | None = None) -> int:
        """The best arm, unless there is a control and nothing sound speaks for another.

        One that visitors already get gives way only to a clearly better one, so that a price does not go to and fro.
        """
        among, control = self._among(self._as_decided(allowed, self.current_state().latest)), self.terms.control
        best, tried = self.best(among), (self.state.counts[0] > 0) & among
        if (
            (earlier := self.terms.earlier) is not None
            and self.keepable(among)[earlier]
            and self._may_match(earlier, best)
        ):
            return earlier
        if control is None or not among[control]:
            return best
        if self.state.log.traffic.faulty() or self.breaking()[best] >= PROBABLY:
            return control
        return best if tried[best] else self.best(tried) if tried[control] else control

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
        if log.traffic.periods or log.traffic.intended:
            log.see(log.open if period is None else period, arm, outcome[0], live=True)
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
