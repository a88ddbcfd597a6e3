"""All that an episode remembers, as plain data, and what a record does to it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from slopewise.compiled.types import Floats, Ints
from slopewise.episode.decision import Decision, Safeguards
from slopewise.episode.outcomes import add_outcome
from slopewise.model.arms import Arms
from slopewise.model.counts import BATCHES_OF_PATIENCE, PATIENCE, still_pending
from slopewise.model.designs import Design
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
    safeguards: Safeguards = Safeguards()  # noqa: RUF009  a tuple
    order: list[int] = field(default_factory=list)  # in a search, the arms as their first results came, if known

    def take(self, arms: Arms, arm: int, outcome: Outcome, period: AnyName = None) -> bool:
        """Add outcomes, and say whether any trial is still pending."""
        log = self.log
        periods = log.count
        add_outcome(arms, self.counts, log, arm, outcome, period=period)
        if log.count > periods and self.pending[arm] > 0 and log.traffic.has_single_choices():
            name = log.open if period is None else period
            key = period_key(name)  # a new one, whose first trial answers a choice
            log.state_design(key, log.designs.get(key, Design.SPLIT))
        return self.answer(arm, outcome[0])

    def answer(self, arm: int, trials: float) -> bool:
        """Take note that outcomes of an arm have come in, and say whether any trial is still pending."""
        if not np.count_nonzero(self.pending):
            return False
        answered = np.zeros(len(self.pending))
        answered[arm] = trials
        self.pending[:] = still_pending(self.pending, answered, self.patience)
        return bool(np.count_nonzero(self.pending))

    def open_period(self, name: AnyName = None) -> None:
        """A plan was made: records without a period belong to it from now on."""
        self.log.open = unnamed(self.decisions) if name is None else name
        key = period_key(self.log.open)
        plan = self.latest
        assert plan is not None
        if key not in self.log.places:  # trials that came before the plan were not assigned by it
            self.log.state_design(key, plan.design)
        elif self.log.designs.get(key) == Design.SWITCHBACK and plan.design == Design.SPLIT:
            self.log.state_design(key, Design.SPLIT)
        if plan.is_checked:
            self.log.traffic.plan(key, plan.trials.tolist(), plan.caps or [], plan.design == Design.SWITCHBACK)

    def fail(self, arm: int) -> None:
        self.log.metrics.add(START, arm, 1.0, {FAILED: 1.0})
        self.answer(arm, 1.0)

    def settle(self, periods: Iterable[AnyName] | None, trusted: bool) -> list[str]:
        """Accept these periods or leave them out, by default the faulty ones, and return their keys."""
        log = self.log
        if periods is None:
            keys = list(log.traffic.faulty())
        elif isinstance(periods, Iterable) and not isinstance(periods, str):
            keys = list(map(period_key, periods))
        else:
            keys = [period_key(periods)]
        known = list(log.places)
        if not known and self.counts[0].any():
            known = [START]
        for key in keys:
            if key not in known:
                raise unknown("period", key, known)
        if keys and not log.count and not trusted:
            log.begin(START, self.counts.copy())
        log.traffic.decide(keys, trusted)
        return keys

    def expect(self, decision: Decision) -> None:
        self.pending += decision.trials
        self.patience = max(self.patience, BATCHES_OF_PATIENCE * float(decision.trials.sum()))
        self.decisions += 1
        self.latest = decision
        self.safeguards = decision.safeguards or self.safeguards

    def grow(self, arms: int) -> None:
        """Make room for arms that were added at the end."""
        self.counts = padded(self.counts, arms)
        self.pending = padded(self.pending, arms)
        self.latest = self.latest and self.latest.over(arms)
        self.log.grow(arms)

    def withdraw(self, trials: Floats | Ints) -> None:
        """Stop counting these trials as pending, since they will not be reported after all."""
        self.pending[:] = np.maximum(self.pending - trials, 0)


def fresh_state(arms: int) -> EpisodeState:
    return EpisodeState(np.zeros((3, arms)), np.zeros(arms))
