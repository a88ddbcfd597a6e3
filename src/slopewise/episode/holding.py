"""Single choices, and the records that answer them. For speed, a choice is *held* for several rounds."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.compiled.rng import derived
from slopewise.compiled.types import Bools
from slopewise.episode.decision import HOLDOUT, Decision, reasons_of
from slopewise.episode.experiment import Experiment
from slopewise.episode.panel import Panel, panel_of
from slopewise.episode.safeguards import Room, breaking_of, control_mask, withdraw
from slopewise.episode.splitting import share_out
from slopewise.episode.state import EpisodeState
from slopewise.episode.terms import FIND
from slopewise.inference.likelihood import independent_counts
from slopewise.model.counts import add_outcomes, add_outcomes_quickly
from slopewise.model.errors import InputError
from slopewise.model.names import AnyName
from slopewise.model.outcomes import Outcome
from slopewise.model.periods import START
from slopewise.model.pooling import padded
from slopewise.policies.picks import PROMISING, Pick
from slopewise.policies.player import Player
from slopewise.policies.splits.sharing import Sharing
from slopewise.policies.tally import usual_hold

REFIT_SHARE = 0.05  # of the latest period, that may be recorded before choices see a new fit: speed against lag


@dataclass(slots=True)
class Hold:
    """A choice that stands for several rounds. A driver may use it up without asking the chooser.

    It counts down `choices_left` for each choice, and `records_left` for each single reward in
    [0, 1] on this arm, which it adds to `total`. The counts are floats, which Python subtracts faster.
    """

    name: AnyName = None
    arm: int = 0
    choices: float = 0.0  # what the two counts were at the last `flush`
    records: float = 0.0
    choices_left: float = 0.0
    records_left: float = 0.0
    total: float = 0.0
    reason: int = -1  # −1 once the choice is in the state as its latest decision
    allowed: Bools | None = None


class Holder(Experiment):
    """An experiment that takes records, and has its policy make single choices. It works on its state in place."""

    fades = False  # whether old counts are forgotten

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.hold = Hold()
        self.by_period = self.state.log.count > 0
        self.recorded = sum(self.state.counts[0].tolist())  # trials
        self.fitted = 0.0  # the latest period's trials when the policy last saw a fit
        self.unfitted = math.inf  # the trials recorded since then; infinite to force a new fit
        self._sums_outcomes = self.arms.family == "bernoulli" and not self.fades  # in the hold, until a flush
        self._may_be_waiting = True  # False only when it is known that nothing is pending
        self._panel: Panel | None = None

    @cached_property
    def player(self) -> Player:
        """The running policy. It plays on the counts or, with periods, on the likelihood's effective counts."""
        if self.by_period:
            counts = np.zeros_like(self.state.counts)
        else:
            counts = self.plain_counts()
        return Player(
            self.arms,
            self.policy,
            self.transfer,
            self.seed,
            counts=counts,
            pending=self.state.pending,
            fading=self.fades,
        )

    def panel(self) -> Panel:
        """Return a panel of this episode alone, as it stands. Looking never disturbs the policy."""
        self.flush()
        if self._panel is None or not self.by_period:
            self._panel = panel_of([self])
        return self._panel

    def forget_panel(self) -> None:
        self._panel = None

    def choose(self, allowed: Bools | None) -> AnyName:
        """Start a hold, and return its arm's name. `allowed` is for this call only, so with it a hold is one round."""
        return self._start_hold(self.pick, allowed)

    def _start_hold(self, pick: Callable[[Bools | None], Pick], allowed: Bools | None) -> AnyName:
        """Hold the arm that `pick` gives within the safeguards, and return its name."""
        self.end_hold()
        hold = self.hold
        safeguards = self.state.safeguards
        if safeguards.switchback:
            raise InputError("a `switchback` has one arm for a whole period, so ask `allocate` for it, not `choose`")
        if self.has_metrics or safeguards.holdout or safeguards.max_loss is not None:
            arm, rounds, hold.reason = self._pick_within_safeguards(pick, self.among(allowed))
        else:
            arm, rounds, hold.reason = pick(allowed)
        self.state.log.traffic.choose(rounds)
        hold.arm = arm
        hold.name = self.arms.names[arm]
        hold.allowed = allowed
        hold.choices = float(rounds)
        hold.choices_left = rounds - 1.0
        hold.records = hold.choices if self._sums_outcomes else 0.0
        hold.records_left = hold.records
        return hold.name

    def single(self, allowed: Bools | None) -> Decision:
        """Return one choice, for a driver that keeps nothing between calls. It is pending once it is expected."""
        self.player.reseed(derived(self.seed, self.state.decisions))
        self.choose(self.among(allowed))
        self.hold.choices = 0.0
        if allowed is None:
            self.hold.allowed = None
        else:
            self.hold.allowed = padded(allowed, len(self.arms), 1) > 0
        latest = self.current_state().latest
        assert latest is not None
        return latest

    def pick(self, allowed: Bools | None) -> Pick:
        """Return the policy's next arm, how long to hold it, and why."""
        if self.by_period and self.unfitted > REFIT_SHARE * self.fitted:
            self.player.counts[:] = independent_counts(self.arms.space, self.panel().likelihood)[0]
            self.fitted = float(self.state.log.counts[-1, 0].sum())
            self.unfitted = 0.0
        if self.terms.aim == FIND and not self._lacks_variance():
            trials = self.state.counts[0]
            arm = self.pick_from_split(allowed, derived(self.seed, int(trials.sum() + self.state.pending.sum())))
            rounds = usual_hold(trials[arm]) if allowed is None else 1
            return arm, rounds, PROMISING
        if allowed is None:
            return self.player.decide()
        self.player.tally.allowed[:] = allowed
        try:
            arm, _, reason = self.player.decide()
        finally:
            self.player.tally.allowed[:] = True
        return arm, 1, reason

    def pick_from_split(self, allowed: Bools | None, seed: int) -> int:
        """Return the arm that a split of one trial would go to."""
        most = self.among(allowed).astype(np.int64)[None]
        seeds = np.array([seed], np.uint64)
        sharing = Sharing(np.ones(1, np.int64), np.zeros_like(most), most, self.state.pending[None], seeds)
        share_out(self.panel(), self.policy, self.terms.aim, sharing)
        return int(sharing.trials.argmax())

    def _lacks_variance(self) -> bool:
        return self.arms.family == "gaussian" and math.isnan(self.panel().belief.variance[0])

    def _pick_within_safeguards(self, pick: Callable[[Bools | None], Pick], among: Bools) -> Pick:
        """Return a pick that keeps to the holdout, `max_loss` and limits. The holdout is a share of all trials."""
        state = self.state
        control = self.terms.control
        pulls = state.counts[0] + state.pending
        if (
            control is not None
            and among[control]
            and pulls[control] < (state.safeguards.holdout or 0) * (pulls.sum() + 1)
        ):
            return control, 1, HOLDOUT
        most = among.astype(np.int64)[None]
        room = Room(
            sizes=np.ones(1, np.int64),
            trials=np.ones(1, np.int64),
            offered=among[None],
            is_control=control_mask([self]) & among,
            safeguards=[state.safeguards],
            floor=np.zeros(1, np.int64),
            least=np.zeros_like(most),
            most=most,
            withdrawn=np.full(most.shape, -1),
        )
        withdraw(room, breaking_of([self]), self.panel())
        return pick(room.most[0] > 0)

    def record(self, arm: int, outcome: Outcome, period: AnyName = None) -> None:
        """Add an outcome of this arm, and end the hold unless it expected that outcome."""
        hold = self.hold
        self.flush()
        periods = self.state.log.count
        self._take(arm, outcome, period)
        # A hold was decided without this news, unless it is one of the outcomes that the hold expects.
        is_expected = arm == hold.arm and outcome[0] == 1 and (hold.records_left or not self._sums_outcomes)
        if is_expected and self.state.log.count == periods:
            hold.records = hold.records_left = max(hold.records_left - 1, 0.0)
        else:
            self.end_hold()

    def fail(self, arm: int) -> None:
        self.end_hold()
        self.state.fail(arm)

    def cancel(self, arm: int, trials: int) -> None:
        self.end_hold()
        self.state.withdraw(trials * (np.arange(len(self.arms)) == arm))

    def settle(self, periods: Iterable[AnyName] | None, trusted: bool) -> list[str]:
        """Accept these periods or leave them out; see `EpisodeState.settle`."""
        self.end_hold()
        keys = self.state.settle(periods, trusted)
        self.unfitted = math.inf
        self._notice_periods()
        return keys

    def current_state(self) -> EpisodeState:
        """Return the state, with all that the hold has done so far."""
        self.flush()
        hold = self.hold
        if hold.reason >= 0:
            is_chosen = np.arange(len(self.arms)) == hold.arm
            nothing = np.zeros_like(is_chosen)
            reasons = reasons_of(np.where(is_chosen, hold.reason, -1), self.among(hold.allowed), nothing, 0)
            if hold.allowed is None:
                excluded = nothing
            else:
                excluded = ~hold.allowed
            self.state.latest = Decision(is_chosen.astype(np.int64), reasons, excluded)
            hold.reason = -1
        return self.state

    def flush(self) -> None:
        """Move the hold's choices and outcomes so far into the state."""
        hold = self.hold
        chosen = hold.choices - hold.choices_left
        answered = hold.records - hold.records_left
        hold.choices = hold.choices_left
        hold.records = hold.records_left
        if chosen != answered or self._may_be_waiting or self.by_period:
            self.state.pending[hold.arm] += chosen
            self._may_be_waiting = True
            if answered:
                self._take(hold.arm, (answered, float(hold.total), 0.0), None)
        elif answered:  # the usual case: all was answered at once
            add_outcomes_quickly(self.state.counts, hold.arm, answered, float(hold.total), 0.0)
            self.recorded += answered
        hold.total = 0.0

    def end_hold(self) -> None:
        self.flush()
        hold = self.hold
        hold.choices = hold.choices_left = hold.records = hold.records_left = 0.0

    def end_hold_for_split(self) -> None:
        """End the hold, whose place as the latest decision a split is about to take."""
        self.end_hold()
        self.hold.reason = -1
        self._may_be_waiting = True

    def _take(self, arm: int, outcome: Outcome, period: AnyName) -> None:
        """Add an outcome to the state and, with periods, to the policy's counts or else call for a new fit."""
        log = self.state.log
        periods = log.count
        trials = outcome[0]
        self._may_be_waiting = self.state.take(self.arms, arm, outcome, period) or log.open != START
        if log.traffic.periods or log.traffic.intended:
            name = log.open if period is None else period
            log.see(name, arm, trials, live=True)
        self.recorded += trials
        if not log.count:
            return
        self._notice_periods()
        if trials and log.count == periods and self.unfitted < math.inf:
            self.unfitted += trials
            add_outcomes(self.player.counts, arm, *outcome)
        else:
            self.unfitted = math.inf

    def _notice_periods(self) -> None:
        """Drop what rests on the old periods. With the first period, the policy moves to effective counts."""
        self.forget_panel()
        if self.state.log.count and not self.by_period:
            self.by_period = True
            vars(self).pop("player", None)
