"""Many episodes over one set of arms, kept in a database."""

import os
import warnings

import numpy as np
from numpy.typing import ArrayLike

from slopewise.live import roster
from slopewise.live.episode import Episode
from slopewise.live.store import Store
from slopewise.model import checks
from slopewise.model.arms import Arms, checked_arms
from slopewise.model.errors import InputError, some
from slopewise.model.history import History, checked_history
from slopewise.model.types import AnyName, Name
from slopewise.policies.base import Policy
from slopewise.policies.registry import as_policy
from slopewise.storage import merging, settings
from slopewise.storage.database import Database
from slopewise.storage.encoding import encode_name
from slopewise.storage.ledger import Counts, Ledger, create_study, study_names
from slopewise.transfer.registry import Source, source_for


class Study:
    """Creates the study `name` in `storage`, or resumes it. Several processes and threads may share one.

    Args:
        arms: needed to create it. On resuming they must be the study's own, or None.
        storage: the path of a SQLite file, or a `postgresql://` URL.
        policy, transfer, seed: as for a Bandit. They are stored at creation; given again on
            resuming, they apply to this object only.
    """

    def __init__(
        self,
        name: str,
        arms: Arms | None = None,
        *,
        storage: str | os.PathLike[str],
        policy: str | Policy | None = None,
        transfer: str | Source | None = None,
        seed: int | None = None,
    ) -> None:
        if not isinstance(name, str) or not encode_name(name).strip():
            raise InputError(f"a study's name must be text, not {name!r}")
        self.name, entropy = name, checks.entropy(seed)
        chosen, asked = (as_policy("auto" if policy is None else policy), "auto" if transfer is None else transfer)
        kept = None if arms is None else roster.frozen(checked_arms(arms))
        if kept is not None:
            source_for(asked, chosen, kept)  # refuse a bad pair before any file is made
        database = Database(storage, create=kept is not None)
        if kept is not None:
            first = {
                "policy": settings.encode_policy(chosen),
                "transfer": settings.encode_transfer(asked),
                "seed": str(entropy),
            }
            with database.writing() as connection:
                if name not in study_names(connection):
                    create_study(connection, name, kept, first)
        self._store = Store(database, name, policy, transfer, seed)
        if arms is not None and (found := roster.differences(self.arms, arms)):
            raise InputError(f"these are not the arms of the study {name!r}: {'; '.join(found)}")

    def __contains__(self, episode: Name) -> bool:
        with self._store.reading() as ledger:
            return ledger.find(episode) is not None

    def __getitem__(self, episode: Name) -> Episode:
        """An episode that exists. Raises InputError for any other."""
        with self._store.reading() as ledger:
            return Episode(self._store, ledger.episode(episode).name)

    def __repr__(self) -> str:
        return f"<Study {self.name!r} in {self._store.database.label}>"

    @property
    def arms(self) -> Arms:
        """Every arm, retired ones too."""
        with self._store.reading() as ledger:
            return ledger.arms

    @property
    def retired(self) -> tuple[AnyName, ...]:
        with self._store.reading() as ledger:
            return tuple(name for name, active in zip(ledger.arms.names, ledger.active, strict=True) if not active)

    @property
    def history(self) -> History:
        """Every episode, open or closed, in the order in which they were created."""
        with self._store.reading() as ledger:
            return ledger.history()

    @property
    def open_episodes(self) -> tuple[AnyName, ...]:
        with self._store.reading() as ledger:
            return tuple(row.name for row in ledger.episodes() if not row.closed)

    @property
    def strategy(self) -> tuple[Policy, Source]:
        """The policy in use, and the learner or fixed transfer."""
        return self._store.strategy(self.arms)

    def episode(self, name: Name, *, defer: bool = False) -> Episode:
        """Get or create. Names that read the same, such as 5 and "5", are one episode.

        With `defer`, a new one is stored only by its first decision or record, and not if that is refused.
        """
        with self._store.reading() as ledger:
            row = ledger.find(name)
        if row is None and not defer:
            with self._store.writing() as ledger:
                row = ledger.find_or_add(name)
        return Episode(self._store, name if row is None else row.name)

    def add_arm(self, name: Name, *, coords: ArrayLike | None = None, payoff: float | None = None) -> None:
        """Offer a new arm, or a retired one again. A numeric name is its own coordinate by default."""
        with self._store.writing() as ledger:
            place, arms = roster.find(ledger.arms, name), ledger.arms
            if place is None:
                ledger.set_arms(roster.with_arm(arms, name, coords, payoff), np.append(ledger.active, True))
            elif payoff is not None and payoff != arms.payoff[place]:
                raise InputError(f"arm {name!r} is already in the study, with a payoff of {arms.payoff[place]:g}")
            elif coords is not None and (
                arms.coords is None or not np.array_equal(np.ravel(coords), arms.coords[place])
            ):
                raise InputError(f"arm {name!r} is already in the study, at other coordinates")
            else:
                ledger.set_arms(arms, ledger.active | (np.arange(len(arms)) == place))

    def retire_arm(self, name: Name) -> None:
        """Stop offering an arm. Its counts stay and still teach, and late outcomes are still taken."""
        with self._store.writing() as ledger:
            active = ledger.active & (
                np.arange(len(ledger.arms)) != ledger.arms.position(roster.find_name(ledger.arms, name))
            )
            if not active.any():
                raise InputError(f"{name!r} is the last arm on offer, and cannot be retired")
            ledger.set_arms(ledger.arms, active)

    def import_history(
        self, history: History, *, batch: Name | None = None, replace: bool = False, add_arms: bool = False
    ) -> int:
        """Store a history, all of it or none, and return the trials gained.

        Without `batch` it is taken as the totals so far, so the same file again, or one that has
        grown, counts nothing twice. With `batch` it is added under that name, as by `record`.
        `replace` makes it the whole truth for each of its episodes, or for that batch of them.
        """
        merging.check_distinct(checked_history(history).episodes)
        scatter, gained, again = history.scatter, 0, []
        with self._store.writing() as ledger:
            places = _places(ledger, history, add_arms)
            for m, name in enumerate(history.episodes):
                cells: dict[int, Counts] = {}
                for i in np.flatnonzero(history.trials[m]):
                    counts = Counts(int(history.trials[m, i]), float(history.totals[m, i]), float(scatter[m, i]))
                    cells[places[i]] = cells.get(places[i], Counts()).plus(counts)
                row = ledger.find_or_add(name)
                if batch is None:
                    gained += merging.bring_up_to(ledger, row, cells, replace)
                else:
                    more, repeated = merging.add_import(ledger, row, cells, batch, replace)
                    gained += more
                    again += [name] * (more > 0 and repeated and not replace)
        if again:
            warnings.warn(
                f"the same counts were imported before for {some(again)}, and now count again as batch {batch!r}",
                stacklevel=2,
            )
        return gained

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write every episode's counts as CSV, which `read_history` and `slopewise study import` read back."""
        from slopewise.storage.export import Export, write_export

        with self._store.reading() as ledger:
            whole = Export(ledger.history(), ~ledger.active, np.array([row.closed for row in ledger.episodes()]))
        write_export(whole, path)


def _places(ledger: Ledger, history: History, add_arms: bool) -> list[int]:
    """Where each of a history's arms stands in the study."""
    theirs, places = history.arms, []
    if theirs.family != ledger.arms.family:
        raise InputError(f"the history has {theirs.family} rewards, but the study has {ledger.arms.family}")
    if history.squares is None and theirs.variance is not None and ledger.arms.variance is None:
        raise InputError("the study estimates its Gaussian variance, so the history needs `squares`")
    paid = (theirs.payoff != 1).any()
    for i, name in enumerate(theirs.names):
        place = roster.find(ledger.arms, name)
        if place is None:
            if not add_arms:
                raise InputError(f"arm {name!r} is not in the study; add it first, or import with `add_arms`")
            coords = None if theirs.coords is None or ledger.arms.coords is None else theirs.coords[i]
            arms = roster.with_arm(ledger.arms, name, coords, theirs.payoff[i] if paid else None)
            place = len(ledger.arms)
            ledger.set_arms(arms, np.append(ledger.active, True))
        elif paid and not np.isclose(theirs.payoff[i], ledger.arms.payoff[place], rtol=1e-9, atol=0):
            raise InputError(
                f"arm {name!r} has a payoff of {theirs.payoff[i]:g}, but {ledger.arms.payoff[place]:g} in the study"
            )
        places.append(place)
    return places
