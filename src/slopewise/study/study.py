"""Many episodes over one set of arms, kept in a database."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from slopewise.bandit import settings
from slopewise.bandit.policies import as_policy
from slopewise.episode.decision import Decision, Request
from slopewise.episode.explanation import Explanation
from slopewise.episode.past import history_of
from slopewise.formats.encoding import encode_name
from slopewise.model import checks
from slopewise.model.arms import Arms, checked_arms
from slopewise.model.errors import InputError, some
from slopewise.model.features import Features
from slopewise.model.history import History, checked_history
from slopewise.model.names import AnyName, Name, distinct_names
from slopewise.model.periods import unnamed_for_all
from slopewise.policies.base import Policy
from slopewise.study import roster
from slopewise.study.database.connection import Database
from slopewise.study.database.plans import planned_payoffs, plans_of
from slopewise.study.database.summary import Entry, entries
from slopewise.study.database.transaction import create_study, episode_key, study_names
from slopewise.study.episode import Episode
from slopewise.study.gain import Gain, gain_over_controls
from slopewise.study.importing import store_history
from slopewise.study.learning import Store, in_bulk
from slopewise.study.outlook import Outlook
from slopewise.study.planning import decide
from slopewise.study.recording import check_distinct
from slopewise.study.settings import revise
from slopewise.study.visitors import Visitors
from slopewise.transfer.registry import Source, source_for

_OPTIONS = "a description must map episodes to their options"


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
            with database.writing(name) as connection:
                if name not in study_names(connection):
                    create_study(connection, name, kept, first)
        self._store = Store(database, name, policy, transfer, seed)
        if arms is not None and (found := roster.differences(self.arms, arms)):
            raise InputError(f"these are not the arms of the study {name!r}: {'; '.join(found)}")

    def __contains__(self, episode: Name) -> bool:
        with self._store.reading() as transaction:
            return transaction.find(episode) is not None

    def __iter__(self) -> Iterator[AnyName]:
        return (entry.episode for entry in self.summary())

    def __getitem__(self, episode: Name) -> Episode:
        """An episode that exists. Raises InputError for any other."""
        with self._store.reading() as transaction:
            return Episode(self._store, transaction.episode(episode).name)

    def __repr__(self) -> str:
        return f"<Study {self.name!r} in {self._store.database.label}>"

    @property
    def arms(self) -> Arms:
        """Every arm, retired ones too."""
        with self._store.reading() as transaction:
            return transaction.arms

    @property
    def retired(self) -> tuple[AnyName, ...]:
        with self._store.reading() as transaction:
            return tuple(
                name for name, active in zip(transaction.arms.names, transaction.active, strict=True) if not active
            )

    @property
    def history(self) -> History:
        """Every episode, open or closed, in the order in which they were created."""
        with self._store.reading() as transaction:
            rows = transaction.episodes()
            transaction.load_all(rows)
        return history_of(transaction.arms, [row.name for row in rows], [row.past for row in rows])

    @property
    def open_episodes(self) -> tuple[AnyName, ...]:
        """Those that are neither closed nor finished tests that were imported."""
        return tuple(entry.episode for entry in self.summary() if entry.state == "open")

    @property
    def strategy(self) -> tuple[Policy, Source]:
        """The policy in use, and the learner or fixed transfer."""
        return self._store.strategy(self.arms)

    @property
    def visitors(self) -> Visitors:
        """What a server answers visitors through, many at a time."""
        return Visitors(self._store)

    def erase(self, visitor: str | int) -> int:
        """Forget a visitor, and return how many assignments they had. The counts stay."""
        return self.visitors.erase(visitor)

    def summary(self) -> list[Entry]:
        """A line for each episode, in order. It reads no periods and fits nothing, so it is quick."""
        with self._store.reading() as transaction:
            return entries(transaction)

    def episode(
        self,
        name: Name,
        *,
        payoff: ArrayLike | Mapping[Name, float] | None = None,
        allowed: Iterable[Name] | None = None,
        features: Features | None = None,
        control: Name | None = None,
        defer: bool = False,
    ) -> Episode:
        """Get or create. Names that read the same, such as 5 and "5", are one episode.

        `payoff`, `allowed`, `features` and `control` are stored with it; what is left out stays as it was.
        With `defer`, a new one is stored only by its first decision or record, and not if that is refused.
        """
        given = {"payoff": payoff, "allowed": allowed, "features": features, "control": control}
        if any(value is not None for value in given.values()):
            return Episode(self._store, self.describe({name: given})[0])
        with self._store.reading() as transaction:
            (row,) = transaction.named([name], add=False)
        if not row.id and not defer:
            with self._store.writing() as transaction:
                (row,) = transaction.named([name], add=True)
        return Episode(self._store, row.name)

    def describe(self, episodes: Mapping[Name, Mapping[str, Any]]) -> list[AnyName]:
        """`episode` for many at once, all or none: maps each name to its options. Returns the names as stored.

        The further option `open=True` opens an imported or closed episode again.
        """
        check_distinct(_mapping(episodes, _OPTIONS))
        with self._store.writing() as transaction:
            rows = transaction.named(list(episodes), add=True)
            changed = [
                row for row, given in zip(rows, episodes.values(), strict=True) if revise(transaction.arms, row, given)
            ]
            transaction.save(changed, taught=True)
        return [row.name for row in rows]

    def plan(
        self,
        trials: Mapping[Name, int],
        *,
        batch: Name | None = None,
        min_share: float = 0,
        max_share: float = 1,
        holdout: float = 0,
        max_loss: float | None = None,
        describe: Mapping[Name, Mapping[str, Any]] | None = None,
        progress: Callable[[float], object] | None = None,
    ) -> dict[AnyName, dict[AnyName, int]]:
        """Share out each episode's trials, as its `allocate` would, and store all the plans or none.

        Episodes that are new are created. `describe` is as for that method, and is stored only with the plans.
        `progress` is given the share done.
        """
        check_distinct(_mapping(trials, "trials must map each episode to how many it gets"))
        if progress is not None and not callable(progress):
            raise InputError(f"progress must be a function of the share done, not {progress!r}")
        counts = {episode_key(name): checks.whole(n, f"the trials of episode {name!r}") for name, n in trials.items()}
        options = {episode_key(n): own for n, own in _mapping(describe or {}, _OPTIONS).items()}
        if extra := options.keys() - counts.keys():
            raise InputError(f"describe names {some(sorted(extra))}, which this plan does not")
        steps, period = [], unnamed_for_all() if batch is None else batch

        def done(count: int) -> None:
            steps.append(count)
            if progress:
                progress(min(sum(steps) / len(counts), 1.0))

        def compute(outlook: Outlook) -> list[Decision]:
            shares = min_share, max_share, None
            requests = [
                Request(counts[row.key], *shares, row.traits.control, holdout, max_loss) for row in outlook.rows
            ]
            return outlook.split_all(requests, done)

        with in_bulk(len(trials)):
            splits = decide(self._store, list(trials), compute, period, options=options) if trials else {}
        return {name: splits[key] for name, key in zip(trials, counts, strict=True)}

    def explain(
        self, episodes: Iterable[Name] | None = None, progress: Callable[[float], object] | None = None
    ) -> dict[AnyName, Explanation]:
        """Explanations of many episodes, by default the open ones, which learn from one another as in `plan`."""
        asked = self.open_episodes if episodes is None else distinct_names(episodes, "episode")
        with self._store.reading() as transaction:
            names = [
                (row if row.id else transaction.episode(row.name)).name for row in transaction.named(asked, add=False)
            ]
        told: dict[AnyName, Explanation] = {}
        for outlook in self._store.outlooks(names) if names else ():
            for place, row in enumerate(outlook.rows):
                told[row.name] = outlook.core(place).explain()
                if progress:
                    progress(len(told) / len(names))
        return {name: told[name] for name in names}

    def gain(self) -> Gain:
        """What the episodes that have a control have earned, over what the control alone would have."""
        with self._store.reading() as transaction:
            rows = [row for row in transaction.episodes() if row.traits.control is not None]
            transaction.load_all(rows)
            planned = planned_payoffs(plans_of(transaction, rows))
        episodes = {row.name: (row.past, row.traits.control or 0, planned[row.id]) for row in rows}
        return gain_over_controls(transaction.arms, episodes)

    def add_arm(
        self, name: Name, *, coords: ArrayLike | None = None, payoff: float | None = None, group: Name | None = None
    ) -> None:
        """Offer a new arm, or a retired one again. A numeric name is its own coordinate by default."""
        with self._store.writing() as transaction:
            place, arms = roster.find(transaction.arms, name), transaction.arms
            if place is None:
                transaction.set_arms(
                    roster.with_arm(arms, name, coords, payoff, group), np.append(transaction.active, True)
                )
            elif payoff is not None and payoff != arms.payoff[place]:
                raise InputError(f"arm {name!r} is already in the study, with a payoff of {arms.payoff[place]:g}")
            elif coords is not None and (
                arms.coords is None or not np.array_equal(np.ravel(coords), arms.coords[place])
            ):
                raise InputError(f"arm {name!r} is already in the study, at other coordinates")
            else:
                transaction.set_arms(arms, transaction.active | (np.arange(len(arms)) == place))

    def retire_arm(self, name: Name) -> None:
        """Stop offering an arm. Its counts stay and still teach, and late outcomes are still taken."""
        with self._store.writing() as transaction:
            active = transaction.active & (
                np.arange(len(transaction.arms)) != transaction.arms.position(roster.find_name(transaction.arms, name))
            )
            if not active.any():
                raise InputError(f"{name!r} is the last arm on offer, and cannot be retired")
            transaction.set_arms(transaction.arms, active)

    def import_history(
        self, history: History, *, batch: Name | None = None, replace: bool = False, add_arms: bool = False
    ) -> int:
        """Store a history, all of it or none, and return the trials gained.

        Without `batch` it is taken as the totals so far, so the same file again, or one that has
        grown, counts nothing twice. With `batch` it is added under that name, as by `record`.
        `replace` makes it the whole truth for each of its episodes, or for that batch of them.
        """
        check_distinct(checked_history(history).episodes)
        with in_bulk(len(history)), self._store.writing() as transaction:
            gained, again = store_history(transaction, history, batch, replace, add_arms)
        if again and batch is None:
            message = f"these totals of {some(again)} were imported before, and the study keeps its later ones"
            warnings.warn(f"{message}; if they are right again, as after a refund, ask to `replace`", stacklevel=2)
        elif again:
            warnings.warn(
                f"the same counts were imported before for {some(again)}, and now count again as batch {batch!r}",
                stacklevel=2,
            )
        return gained

    def export(self, path: str | os.PathLike[str], *, audit: bool = False) -> None:
        """Write every episode's counts as CSV, which `read_history` and `slopewise study import` read back.

        With `audit` it writes every plan, outcome and assignment instead, with the probabilities.
        """
        from slopewise.study.audit import write_audit
        from slopewise.study.export import write_export

        with self._store.reading() as transaction:
            rows = transaction.episodes()
            transaction.load_all(rows)
            if audit:
                write_audit(transaction, rows, path)
                return
        write_export(transaction.arms, transaction.active, rows, path)


def _mapping(given: object, wanted: str) -> Mapping[Name, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"{wanted}, not be a {type(given).__name__}")
    return given
