"""One episode of a Study. It holds no state of its own: every call starts from the stored counts."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from slopewise.live import allocation
from slopewise.live.estimates import Estimates
from slopewise.live.explanation import Explanation, explain
from slopewise.model import pending
from slopewise.model.arms import mask_of
from slopewise.model.errors import InputError, TransferWarning
from slopewise.model.history import History, checked_outcome, scatter_of
from slopewise.model.transfer import Transfer
from slopewise.model.types import AnyName, Bools, Name
from slopewise.policies.base import Policy
from slopewise.policies.player import Player
from slopewise.storage import merging
from slopewise.storage.ledger import Counts, EpisodeRow, Ledger
from slopewise.transfer.contradiction import contradiction

if TYPE_CHECKING:
    from slopewise.live.study import Study


class Episode:
    """What `Study.episode` returns. It learns from the study's other episodes, never from itself."""

    def __init__(self, study: "Study", name: AnyName) -> None:
        self._study, self.name = study, name

    def __repr__(self) -> str:
        return f"<Episode {self.name!r} of {self._study.name!r}>"

    @property
    def closed(self) -> bool:
        with self._study._reading() as ledger:
            return ledger.episode(self.name).closed

    @property
    def history(self) -> History:
        """The other episodes, which this one learns from."""
        with self._study._reading() as ledger:
            own = ledger.episode(self.name).id
            return ledger.history(row for row in ledger.episodes() if row.id != own)

    @property
    def transfer(self) -> Transfer:
        return self._study._inherited(self.name)[2]

    def choose(self, allowed: Iterable[Name] | None = None) -> AnyName:
        """The arm to try next. It is stored as pending, so other processes allow for it."""
        split = self._decide(
            lambda player, mask: allocation.split(player, 1, 0, mask.astype(np.int64), mask), allowed, None
        )
        return max(split, key=split.__getitem__)

    def allocate(
        self,
        n: int,
        *,
        min_share: float = 0,
        max_share: float = 1,
        caps: Mapping[Name, int] | None = None,
        allowed: Iterable[Name] | None = None,
        batch: Name | None = None,
    ) -> dict[AnyName, int]:
        """As `Bandit.allocate`, over the arms on offer. Planning a `batch` again replaces its earlier split."""

        def plan(player: Player, mask: Bools) -> allocation.Split:
            floor, most = allocation.limits(player.arms, n, min_share, max_share, caps, mask)
            return allocation.split(player, int(n), floor, most, mask)

        return self._decide(plan, allowed, batch)

    def record(
        self,
        arm: Name,
        reward: float,
        *,
        trials: int = 1,
        episode: Name | None = None,
        squares: float | None = None,
        batch: Name | None = None,
        replace: bool = False,
    ) -> None:
        """As `Bandit.record`; the outcome is on disk when this returns.

        Repeating a `batch` and arm changes nothing. With other numbers it is refused, unless `replace`.
        """
        (self if episode is None else Episode(self._study, episode))._record(
            arm, reward, trials, squares, batch, replace
        )

    def best(self) -> AnyName:
        """The arm on offer of best estimated value."""
        player, _, active = self._look()
        return player.arms.names[Estimates(player).best(active)]

    def explain(self) -> Explanation:
        """The latest `choose` or `allocate`, by any process, with the estimates as they now stand."""
        player, row, active = self._look()
        latest = row.progress.latest
        return explain(player, None if latest is None else allocation.Split.restored(latest, len(active)), active)

    def close(self) -> None:
        """End the episode. It takes late outcomes and teaches the others, but decides no more."""
        with self._study._writing() as ledger:
            row = ledger.episode(self.name)
            row.closed, row.progress.pending = True, []
            ledger.save(row)

    def _record(
        self,
        arm: Name,
        reward: float,
        trials: int,
        squares: float | None,
        batch: Name | None,
        replace: bool,
        create: bool = False,
    ) -> int:
        if replace and batch is None:
            raise InputError("`replace` needs the `batch` to replace")
        with self._study._writing() as ledger:
            cell = {ledger.arms.position(arm): Counts(*checked_outcome(ledger.arms, reward, trials, squares))}
            return merging.add(
                ledger, ledger.find_or_add(self.name) if create else ledger.episode(self.name), cell, batch, replace
            )

    def _outlook(self, n: int) -> tuple[Explanation, bool]:
        """The latest split if it still stands (True); else one of `n` trials with its floor, which is not stored."""
        player, row, active = self._look()
        latest = row.progress.latest
        split = None if latest is None else allocation.Split.restored(latest, len(active))
        planned = 0 if split is None else split.trials.sum()
        unreported = 0 if split is None else np.minimum(player.tally.pending, split.trials)[active].sum()
        waiting = split is not None and unreported > 0.9 * planned > 1 and not split.trials[~active].any()
        if not waiting:
            floor = min(split.floor * n // max(planned, 1), n // active.sum()) if split else 0
            split = allocation.split(player, n, int(floor), active * n, active)
        return explain(player, split, active), bool(waiting)

    def _player(self, ledger: Ledger, row: EpisodeRow, policy: Policy, transfer: Transfer) -> Player:
        mixed = np.random.SeedSequence([self._study._seed, row.progress.decisions, *str(row.name).encode()])
        player = Player(ledger.arms, policy, transfer, int(mixed.generate_state(1, np.uint64)[0]))
        own, tally = ledger.history([row]), player.tally
        tally.trials[:], tally.totals[:], tally.scatter[:] = own.trials[0], own.totals[0], scatter_of(own)[0]
        tally.pending[:] = merging.padded(row.progress.pending, len(ledger.arms))
        return player

    def _look(self) -> tuple[Player, EpisodeRow, Bools]:
        while True:
            arms, policy, transfer = self._study._inherited(self.name)
            with self._study._reading() as ledger:
                if len(ledger.arms) == len(arms):  # else an arm was added meanwhile
                    row = ledger.episode(self.name)
                    return self._player(ledger, row, policy, transfer), row, ledger.active

    def _decide(
        self, plan: Callable[[Player, Bools], allocation.Split], allowed: Iterable[Name] | None, batch: Name | None
    ) -> dict[AnyName, int]:
        key = None if batch is None else merging.batch_key(batch)
        allowed = list(allowed) if isinstance(allowed, Iterable) and not isinstance(allowed, str) else allowed
        while True:
            arms, policy, transfer = self._study._inherited(self.name)
            Player(arms, policy, transfer, 0).load_kernels()  # compiling under the lock would stall other writers
            with self._study._writing() as ledger:
                if len(ledger.arms) != len(arms):
                    continue
                row, active = ledger.episode(self.name), ledger.active
                if row.closed:
                    raise InputError(f"the episode {self.name!r} is closed")
                mask = active if allowed is None else active & mask_of(arms, allowed)
                if not mask.any():
                    raise InputError("every allowed arm is retired")
                player, progress = self._player(ledger, row, policy, transfer), row.progress
                waiting = player.tally.pending
                if key in progress.plans:  # withdraw what is left of the earlier plan
                    earlier = merging.padded(progress.plans[key], len(arms))
                    for arm, counts in ledger.cells(row, key).items():
                        earlier[arm] = max(earlier[arm] - counts.trials, 0)
                    waiting[:] = (waiting - earlier).clip(0)
                split = plan(player, mask)
                if key is not None:
                    progress.plans[key] = split.trials.tolist()
                progress.pending, progress.latest = (waiting + split.trials).tolist(), split.stored()
                progress.patience = max(progress.patience, pending.BATCHES_OF_PATIENCE * float(split.trials.sum()))
                progress.decisions += 1
                ledger.save(row)
            if conflict := contradiction(player):
                warnings.warn(f"slopewise: {conflict}", TransferWarning, stacklevel=3)
            return {
                name: int(count)
                for name, count, offered in zip(arms.names, split.trials, active, strict=True)
                if offered
            }
