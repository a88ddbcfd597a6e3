"""All that an episode remembers, as plain data, and what a record does to it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from slopewise.beliefs.periods import padded_summary
from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.episode.decision import Decision, Guards
from slopewise.episode.outcomes import add_outcome
from slopewise.model.arms import Arms
from slopewise.model.counts import BATCHES_OF_PATIENCE, PATIENCE, answer
from slopewise.model.errors import unknown
from slopewise.model.metrics import FAILED
from slopewise.model.names import AnyName
from slopewise.model.outcomes import Outcome
from slopewise.model.periods import START, PeriodLog, period_key, unnamed
from slopewise.model.pooling import padded

FIRST_CHECK = 64.0  # trials before an episode is first held against its transfer; then at each doubling


@dataclass(slots=True)
class EpisodeState:
    """Taking an outcome needs no policy and no transfer, so those rules are here."""

    counts: Floats  # (3, K) of every outcome
    pending: Floats  # (K,)
    patience: float = PATIENCE
    decisions: int = 0  # how many splits were made
    next_check: float = FIRST_CHECK  # infinite once a contradiction was warned of
    latest: Decision | None = None
    log: PeriodLog = field(default_factory=PeriodLog)
    guards: Guards = Guards()  # noqa: RUF009  a tuple

    def take(self, arms: Arms, arm: int, outcome: Outcome, period: AnyName = None) -> bool:
        """Add outcomes, and say whether any trial is still pending."""
        add_outcome(arms, self.counts, self.log, arm, outcome, period)
        return self.answer(arm, outcome[0])

    def answer(self, arm: int, trials: float) -> bool:
        return answer(self.pending, arm, trials, self.patience)

    def open_period(self, name: AnyName = None) -> None:
        """A plan was made: records without a period belong to it from now on."""
        self.log.open = unnamed(self.decisions) if name is None else name
        if self.latest is not None and self.latest.caps is not None and self.latest.trials.any():
            self.log.traffic.plan(period_key(self.log.open), self.latest.trials.tolist(), self.latest.caps)

    def fail(self, arm: int) -> None:
        self.log.metrics.add(START, arm, 1.0, {FAILED: 1.0})
        self.answer(arm, 1.0)

    def settle(self, periods: Iterable[AnyName] | None, trusted: bool) -> list[str]:
        """Accept these periods or leave them out, by default the faulty ones, and return their keys. All are loaded."""
        log, listed = self.log, periods is not None and isinstance(periods, Iterable) and not isinstance(periods, str)
        keys = (
            list(log.traffic.faulty()) if periods is None else list(map(period_key, periods if listed else [periods]))
        )
        known = list(log.places) or [START] * bool(self.counts[0].any())
        for key in keys:
            if key not in known:
                raise unknown("period", key, known)
        if keys and not log.count and not trusted:
            log.begin(START, self.counts.copy())
        log.traffic.decide(keys, trusted)
        log.folded = None
        return keys

    def expect(self, decision: Decision) -> None:
        self.pending += decision.trials
        self.patience = max(self.patience, BATCHES_OF_PATIENCE * float(decision.trials.sum()))
        self.decisions, self.latest, self.guards = self.decisions + 1, decision, decision.guards or self.guards

    def grow(self, arms: int) -> None:
        """Make room for arms that were added at the end."""
        log, self.counts, self.pending = self.log, padded(self.counts, arms), padded(self.pending, arms)
        self.latest = self.latest and self.latest.over(arms)
        for period in log.periods.values():
            period.counts = padded(period.counts, arms)
            period.payoff = None if period.payoff is None else padded(period.payoff, arms, math.nan)
        if log.folded:
            periods, trials, own = log.folded
            log.folded = padded_summary(periods, trials, own.counts[0], own.loadings[0], own.residuals[0], arms)

    def withdraw(self, trials: Floats | Ints) -> None:
        """These trials will not be reported after all."""
        self.pending[:] = np.maximum(self.pending - trials, 0)


@dataclass(slots=True)
class Hold:
    """A choice that stands for several rounds. A driver may use it up without asking the core.

    It counts down `choices_left` for each choice, and `records_left` for each single reward in
    [0, 1] on this arm, which it adds to `total`. The counts are floats, which Python subtracts faster.
    """

    name: AnyName = None
    arm: int = 0
    choices: float = 0.0  # what the two counts were when the core last took stock
    records: float = 0.0
    choices_left: float = 0.0
    records_left: float = 0.0
    total: float = 0.0
    reason: int = -1  # −1 once the choice is in the state as its latest decision
    allowed: Bools | None = None


def fresh_state(arms: int) -> EpisodeState:
    return EpisodeState(np.zeros((3, arms)), np.zeros(arms))
