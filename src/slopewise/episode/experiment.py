"""One episode as the core sees it: its arms, what it inherited, its state and its terms."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress

import numpy as np

from slopewise.compiled.types import Bools, Floats
from slopewise.episode.decision import Decision
from slopewise.episode.explanation import CONTROL, KEPT, RETIRED, UNCONFIRMED, UNOFFERED, UNPAID
from slopewise.episode.state import EpisodeState
from slopewise.episode.terms import Terms
from slopewise.inference.metrics import breaking_scores, measured
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError
from slopewise.model.metrics import FAILED, Metrics
from slopewise.model.traffic import Traffic
from slopewise.model.transfer import Transfer
from slopewise.policies.base import Policy

HOPELESS_FAILURES = 3  # failures of an arm that has never worked, after which it gets no more trials


class Experiment:
    """The inputs to one episode's decisions and verdicts. A `Panel` computes the belief, for many episodes at once.

    Attributes:
        arms: at the episode's payoffs.
        transfer: placed at those arms.
        seed: of all its random draws.
        offered: `(K,)` the arms that are not retired or barred.
    """

    def __init__(
        self,
        arms: Arms,
        policy: Policy,
        transfer: Transfer,
        state: EpisodeState,
        seed: int,
        offered: Bools | None = None,
        terms: Terms = Terms(),  # noqa: B008  a tuple
    ) -> None:
        self.arms = arms
        self.policy = policy
        self.transfer = transfer
        self.state = state
        self.seed = seed
        self.offered: Bools
        if offered is None:
            self.offered = np.ones(len(arms), np.bool_)
        else:
            self.offered = offered
        self.terms = terms

    def plain_counts(self) -> Floats:
        """Return the `(3, K)` counts that the policy uses in an episode without periods."""
        return self.state.counts

    def grounds(self) -> tuple[Floats, Transfer]:
        """Return the `(3, K)` counts and the transfer that the belief rests on. Any periods divide those counts."""
        if self.state.log.count:
            return self.state.counts, self.transfer
        return self.plain_counts(), self.transfer

    def without_doubted(self) -> "Experiment":
        """Return the experiment without the periods that raised its alarm, since no split may follow their counts."""
        log = self.state.log
        faulty = log.traffic.faulty()
        if not faulty:
            return self
        log = replace(log, traffic=Traffic(intended=log.traffic.intended, left_out=[*log.traffic.left_out, *faulty]))
        state = replace(self.state, log=log, pending=np.zeros_like(self.state.pending))  # lost visits look pending
        if not log.count:
            state.counts = np.zeros_like(state.counts)
            log.metrics = Metrics()
        return Experiment(
            self.arms, self.policy, self.transfer, state, seed=self.seed, offered=self.offered, terms=self.terms
        )

    def is_disregarded(self) -> Bools:
        """Return the periods whose trials are no evidence."""
        return self.state.log.is_disregarded()

    def evidence_counts(self) -> Floats:
        """Return the `(3, K)` counts of the periods that are evidence."""
        return self.state.log.totals_without(self.is_disregarded(), self.state.counts)

    def among(self, allowed: Bools | None) -> Bools:
        """Return the arms on offer that are also allowed, of which there must be one."""
        if allowed is None:
            among = self.offered
        else:
            among = self.offered & allowed
        if not np.count_nonzero(among):
            raise InputError("every allowed arm is retired, or has no payoff")
        return among

    def among_as_decided(self, allowed: Bools | None, decision: Decision | None) -> Bools:
        """Return `among`, by default for the arms that a decision was allowed."""
        if allowed is None and decision is not None:
            was_restricted = np.count_nonzero(decision.excluded)
            if was_restricted and (self.offered & ~decision.excluded).any():
                allowed = ~decision.excluded
        return self.among(allowed)

    @property
    def has_metrics(self) -> bool:
        """Whether it has limits, other metrics or failures."""
        return bool(self.terms.limits or self.state.log.metrics)

    def metrics(self) -> dict[str, Floats]:
        """Return `(4, K)` the fields of Measured for each other metric."""
        if not self.has_metrics:
            return {}
        log = self.state.log
        disregarded = set(compress(log.keys, self.is_disregarded().tolist()))
        return measured(log, disregarded, self.evidence_counts()[0], self.terms.limits, self.has_exact_metrics())

    def has_exact_metrics(self) -> bool:
        """Return whether an arm's average of another metric is to be taken as it is."""
        return self.arms.variance == 0

    def failures(self) -> Floats:
        """Return each arm's trials that gave no reward."""
        if not self.state.log.metrics:
            return np.zeros(len(self.arms))
        return np.asarray(self.state.log.metrics.by_arm(FAILED, len(self.arms))[1])

    def breaking(self) -> Floats:
        """Return the chance that each arm breaks a limit. One that only ever fails counts as sure to."""
        chances = np.zeros(len(self.arms))
        if self.terms.limits:
            chances = breaking_scores(self.metrics(), self.terms.limits, len(self.arms))
        if self.state.log.metrics:
            chances[(self.failures() >= HOPELESS_FAILURES) & (self.state.counts[0] == 0)] = 1.0
        return chances

    def marks(self, places: Iterable[int], kept: int | None) -> dict[int, tuple[str, ...]]:
        """Return what sets each of these arms apart. `kept` is the arm that a closed episode's visitors get."""
        terms = self.terms
        marks = dict.fromkeys(places, tuple[str, ...]())
        special = [(terms.control, CONTROL), (kept, KEPT)]
        for arm in (~self.offered).nonzero()[0].tolist():
            if arm in terms.retired:
                special.append((arm, RETIRED))
            elif arm in terms.unconfirmed:
                special.append((arm, UNCONFIRMED))
            elif arm in terms.unpaid:
                special.append((arm, UNPAID))
            else:
                special.append((arm, UNOFFERED))
        for place, mark in special:
            if place is not None and place in marks:
                marks[place] += (mark,)
        return marks
