"""One episode of a Study. It holds no state of its own: every call starts from the stored counts."""

from collections.abc import Iterable, Mapping

import numpy as np

from slopewise.engine.player import Player
from slopewise.episode.contradiction import warn_of
from slopewise.episode.core import EpisodeCore
from slopewise.episode.explanation import Explanation
from slopewise.live.store import Store
from slopewise.model.arms import mask_of
from slopewise.model.errors import InputError
from slopewise.model.history import History, checked_outcome
from slopewise.model.rng import derived
from slopewise.model.transfer import Transfer
from slopewise.model.types import AnyName, Name
from slopewise.policies.base import Compiled, Policy
from slopewise.storage import merging
from slopewise.storage.ledger import Counts, EpisodeRow, Ledger


class Episode:
    """What `Study.episode` returns. It learns from the study's other episodes, never from itself."""

    def __init__(self, store: Store, name: AnyName) -> None:
        self._store, self.name = store, name

    def __repr__(self) -> str:
        return f"<Episode {self.name!r} of {self._store.name!r}>"

    @property
    def closed(self) -> bool:
        with self._store.reading() as ledger:
            return ledger.episode(self.name).closed

    @property
    def history(self) -> History:
        """The other episodes, which this one learns from."""
        with self._store.reading() as ledger:
            own = ledger.episode(self.name).id
            return ledger.history(row for row in ledger.episodes() if row.id != own)

    @property
    def transfer(self) -> Transfer:
        return self._store.inherited(self.name)[2]

    def choose(self, allowed: Iterable[Name] | None = None) -> AnyName:
        """The arm to try next. It is stored as pending, so other processes allow for it."""
        split, conflict = self._decide(1, 0, 1, None, allowed, None)
        warn_of(conflict)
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
        split, conflict = self._decide(n, min_share, max_share, caps, allowed, batch)
        warn_of(conflict)
        return split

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
    ) -> int:
        """As `Bandit.record`; the outcome is on disk when this returns the trials gained.

        Repeating a `batch` and arm changes nothing. With other numbers it is refused, unless `replace`.
        """
        if replace and batch is None:
            raise InputError("`replace` needs the `batch` to replace")
        with self._store.writing() as ledger:
            count, total, scatter = checked_outcome(ledger.arms, reward, trials, squares)
            row = ledger.find_or_add(self.name) if episode is None else ledger.episode(episode)
            return merging.add(
                ledger, row, {ledger.arms.position(arm): Counts(int(count), total, scatter)}, batch, replace
            )

    def best(self, allowed: Iterable[Name] | None = None) -> AnyName:
        """The arm on offer of best estimated value, among `allowed` if given."""
        core = self._look()
        return core.arms.names[core.best(mask_of(core.arms, allowed))]

    def explain(self, allowed: Iterable[Name] | None = None) -> Explanation:
        """As `Bandit.explain`, of the latest decision by any process."""
        core = self._look()
        return core.explain(mask_of(core.arms, allowed))

    def preview(self, n: int) -> tuple[Explanation, bool]:
        """The latest split if it still stands (True); else one of `n` trials with its floor, which is not stored."""
        core = self._look()
        latest, offered, share = core.state.latest, core.offered, 0.0
        if latest is not None:
            planned, unreported = latest.trials.sum(), np.minimum(core.state.pending, latest.trials)[offered].sum()
            if unreported > 0.9 * planned > 1 and not latest.trials[~offered].any():
                return core.explain(), True
            share = min(latest.floor / max(planned, 1), 1 / offered.sum())
        return core.explain(None, core.split(n, share, 1, None, None)), False

    def close(self) -> None:
        """End the episode. It takes late outcomes and teaches the others, but decides no more."""
        with self._store.writing() as ledger:
            row = ledger.episode(self.name)
            row.closed, row.progress.pending = True, []
            ledger.save(row)

    def _core(self, ledger: Ledger, row: EpisodeRow, policy: Policy, transfer: Transfer) -> EpisodeCore:
        word = derived(self._store.seed, ledger.position(row))
        return EpisodeCore(ledger.arms, policy, transfer, ledger.state(row), word, ledger.active)

    def _look(self) -> EpisodeCore:
        while True:
            arms, policy, transfer = self._store.inherited(self.name)
            with self._store.reading() as ledger:
                if len(ledger.arms) == len(arms):  # else an arm was added meanwhile
                    return self._core(ledger, ledger.episode(self.name), policy, transfer)

    def _decide(
        self,
        n: int,
        min_share: float,
        max_share: float,
        caps: Mapping[Name, int] | None,
        allowed: Iterable[Name] | None,
        batch: Name | None,
    ) -> tuple[dict[AnyName, int], str | None]:
        key = None if batch is None else merging.batch_key(batch)
        allowed = list(allowed) if isinstance(allowed, Iterable) and not isinstance(allowed, str) else allowed
        while True:
            arms, policy, transfer = self._store.inherited(self.name)
            if isinstance(policy, Compiled):  # compiling under the lock would stall other writers
                Player(arms, policy, transfer, 0).decide()
            with self._store.writing() as ledger:
                if len(ledger.arms) != len(arms):
                    continue
                row = ledger.find_or_add(self.name)
                if row.closed:
                    raise InputError(f"the episode {self.name!r} is closed")
                core, plans = self._core(ledger, row, policy, transfer), row.progress.plans
                if key in plans:
                    earlier = merging.padded(plans[key], len(arms))
                    for arm, counts in ledger.cells(row, key).items():
                        earlier[arm] = max(earlier[arm] - counts.trials, 0)
                    core.state.withdraw(earlier)
                decision = core.split(n, min_share, max_share, caps, mask_of(arms, allowed))
                core.state.expect(decision)
                if key is not None:
                    plans[key] = decision.trials.tolist()
                conflict = core.new_contradiction(now=True)
                ledger.save(row, core.state)
            return {arms.names[arm]: int(decision.trials[arm]) for arm in np.flatnonzero(core.offered)}, conflict
