"""Some episodes of a study, as they were read, with what the other episodes teach them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from slopewise.beliefs.adjusted import one_of, unadjusted
from slopewise.beliefs.effects import empty_adjusted
from slopewise.compiled.rng import derived
from slopewise.compiled.threads import in_shares
from slopewise.compiled.types import Bools
from slopewise.episode.core import EpisodeCore
from slopewise.episode.decision import Decision, Request
from slopewise.episode.periods import compared
from slopewise.episode.splitting import Splitter
from slopewise.model.arms import Arms, has_payoffs, paid
from slopewise.model.errors import InputError
from slopewise.model.transfer import Transfer
from slopewise.policies.base import Compiled, Policy
from slopewise.policies.player import reward_variance_of
from slopewise.study.database.rows import EpisodeRow, Traits
from slopewise.transfer.features import adapted, adapted_all


def offered_by(arms: Arms, active: Bools, traits: Traits) -> Bools:
    """The arms that are not retired, that the episode allows, and that it has a payoff for if it needs one."""
    offered = active
    if traits.allowed is not None:
        offered = offered & np.isin(np.arange(len(arms)), traits.allowed)
    if traits.payoff is not None and np.isnan(traits.payoff).any() and not has_payoffs(arms):
        offered = offered & ~np.isnan(traits.payoff)
    return offered


class Lesson(NamedTuple):
    transfer: Transfer
    effects: dict[str, float]  # of the periods that the other episodes share, by key
    paid: bool  # whether any of them has payoffs of its own


class Outlook:
    def __init__(
        self, arms: Arms, active: Bools, policy: Policy, lesson: Lesson, seed: int, rows: list[EpisodeRow]
    ) -> None:
        transfer, effects, self.others_are_paid = lesson
        self.arms, self.active, self.policy, self.transfer, self.seed, self.rows = (
            arms,
            active,
            policy,
            transfer,
            seed,
            rows,
        )
        self._restated = restated = empty_adjusted(len(rows), len(arms))
        dated = [place for place, row in enumerate(rows) if row.state.log.count]
        if dated:
            for whole, part in zip(
                restated, compared(arms, [rows[place].state.log for place in dated], effects), strict=True
            ):
                whole[dated] = part
        for place, counts in enumerate(row.state.counts for row in rows):
            if not rows[place].state.log.count and counts[0].any():
                restated.counts[place] = unadjusted(arms, counts, reward_variance_of(arms, transfer, counts)).counts[0]

    def offered(self, row: EpisodeRow) -> Bools:
        offered = offered_by(self.arms, self.active, row.traits)
        if not offered.any():
            raise InputError(f"every arm that the episode {row.name!r} allows is retired, or has no payoff")
        return offered

    def core(self, place: int = 0) -> EpisodeCore:
        row = self.rows[place]
        arms, transfer = paid(self.arms, row.traits.payoff), adapted(self.transfer, row.traits.features)
        word, restated = derived(self.seed, row.position), one_of(self._restated, place)
        return EpisodeCore(arms, self.policy, transfer, row.state, word, self.offered(row), restated)

    def split_all(self, requests: Sequence[Request], done: Callable[[int], object]) -> list[Decision]:
        """A decision for each row, as its core would make it. `done` is told of each share of them."""
        decisions: dict[int, Decision] = {}
        nothing = np.zeros(len(self.arms), np.bool_)

        def work(first: int, last: int) -> None:
            splitter = Splitter(self.policy, self._restated)
            transfers = adapted_all(self.transfer, [row.traits.features for row in self.rows[first:last]])
            for place, (row, transfer) in enumerate(zip(self.rows[first:last], transfers, strict=True), first):
                arms = paid(self.arms, row.traits.payoff)
                word, offered = derived(self.seed, row.position), self.offered(row)
                try:
                    decisions[place] = splitter.split(
                        place, arms, transfer, row.state, word, requests[place], offered, nothing
                    )
                except InputError as error:
                    raise InputError(f"episode {row.name!r}: {error}") from None
            done(last - first)

        in_shares(work, len(self.rows), threaded=isinstance(self.policy, Compiled))
        return [decisions[place] for place in range(len(self.rows))]
