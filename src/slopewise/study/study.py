"""Many episodes in one space, kept in a database."""

import copy
import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from slopewise.bandit import settings
from slopewise.bandit.policies import as_policy
from slopewise.episode.cohort import Cohort
from slopewise.episode.decision import Guards, Request, guards_of
from slopewise.episode.explanation import Explanation, explanations_frame
from slopewise.episode.terms import EARN, checked_aim
from slopewise.formats.encoding import encode_name, encode_space
from slopewise.model import checks
from slopewise.model.arms import Arms, Space, checked_arms
from slopewise.model.errors import InputError, some
from slopewise.model.history import History, checked_history
from slopewise.model.names import AnyName, Name, distinct_names, loose_key, plain, text_of
from slopewise.model.periods import unnamed_for_all
from slopewise.model.transfer import Transfer
from slopewise.policies.base import Policy
from slopewise.study.access import Access, checked_user, in_bulk
from slopewise.study.arms import differences, extend_list, find_arm, find_name, frozen, listed_arms, with_arm
from slopewise.study.catalogue import settings_for
from slopewise.study.database.changes import Change, changes_of
from slopewise.study.database.connection import Database
from slopewise.study.database.journal import Import, imports_of
from slopewise.study.database.loading import bare_episode, bare_episodes, bare_or_new, whole, with_counts
from slopewise.study.database.plans import plans_of, standing
from slopewise.study.database.removing import delete_episodes, rename_episode
from slopewise.study.database.saving import save
from slopewise.study.database.summary import Entry, entries, episode_names
from slopewise.study.database.transaction import create_study, study_names
from slopewise.study.episode import Episode
from slopewise.study.gain import Gain, gain_over_controls
from slopewise.study.imports.account import Account
from slopewise.study.imports.importing import store_history
from slopewise.study.imports.incoming import ImportOptions
from slopewise.study.imports.undoing import undo_import
from slopewise.study.learning import history_of_rows, load_read_only
from slopewise.study.naming import check_distinct, episode_key
from slopewise.study.overview import Standing, alarms, known_columns, prospects, revisions, splits, standings
from slopewise.study.planning import PlanRequest
from slopewise.study.prices import far_prices, refuse_negative, too_far
from slopewise.study.reports import Results, results_of
from slopewise.study.schedule import FEWEST_TRIALS
from slopewise.study.service import Service
from slopewise.study.settings import Revision, Settings, any_teaches, distinct_among, revise_all
from slopewise.study.standing_by import plan_many, single_arms
from slopewise.study.visitors import Visitors
from slopewise.transfer.placing import placed
from slopewise.transfer.registry import Source, source_for

if TYPE_CHECKING:
    import polars as pl

    from slopewise.reading.catalogue import Product

_OPTIONS = "a description must map episodes to their options"


class Study:
    """Creates the study `name` in `storage`, or resumes it. Several processes and threads may share one.

    Args:
        arms: a list that its episodes have unless they are given their own, or a Space. One is needed to create it.
            On resuming it must be the study's own, or None.
        storage: the path of a SQLite file, or a `postgresql://` URL.
        policy, transfer, seed: as for a Bandit. They are stored at creation; given again on
            resuming, they apply to this object only.
        aim: as for a Bandit; that of every episode which is given none. It is stored at creation.
        lock_wait: the seconds that a write waits for another's, 120 by default.
        arm_name: what the arms are amounts of, such as "discount", for verdicts and pages. It is stored.
        user: under whose name `changes` are logged; by default the login name.
    """

    def __init__(
        self,
        name: str,
        arms: Arms | Space | None = None,
        *,
        storage: str | os.PathLike[str],
        policy: str | Policy | None = None,
        transfer: str | Source | None = None,
        seed: int | None = None,
        aim: str | None = None,
        lock_wait: float | None = None,
        arm_name: str | None = None,
        user: str | None = None,
    ) -> None:
        if not isinstance(arm_name, str | None):
            raise InputError(f"arm_name must be text, not {arm_name!r}")
        user = None if user is None else checked_user(user)
        if not isinstance(name, str) or not encode_name(name).strip():
            raise InputError(f"a study's name must be text, not {name!r}")
        self.name = name
        entropy = checks.entropy(seed)
        chosen = as_policy("auto" if policy is None else policy)
        asked = "auto" if transfer is None else transfer
        kept = arms if isinstance(arms, Space | None) else frozen(checked_arms(arms))
        checked_aim(aim or EARN, chosen)
        if kept is not None:  # refuse what is wrong before any file is made
            encode_space(space := kept if isinstance(kept, Space) else kept.space)
            source = source_for(asked, chosen, space)
            if isinstance(source, Transfer) and isinstance(kept, Arms):
                placed(source, kept)
        database = Database(storage, create=kept is not None, lock_wait=lock_wait)
        if kept is not None and (database.is_empty or name not in _names_in(database)):
            first = {
                "policy": settings.encode_policy(chosen),
                "transfer": settings.encode_transfer(asked),
                "seed": str(entropy),
                "aim": aim or EARN,
                "own_arms": isinstance(arms, Arms) and arms.is_pooled,  # imported episodes keep to their own arms
                # Beyond that, a new episode does not get the whole list.
                "unshared": isinstance(arms, Arms) and not arms.is_shared,
            }
            with database.writing(name) as connection:
                if name not in study_names(connection):
                    create_study(connection, name, kept, first)
        self._access = Access(database, name, policy, transfer, seed, user)
        if aim not in (None, self._access.aim):
            raise InputError(f"the study {name!r} has the aim {self._access.aim!r}; give another `aim` to an episode")
        if isinstance(arms, Space) and arms != self.space:
            raise InputError(f"this is not the space of the study {name!r}, which is {self.space!r}")
        listed = self.arms if isinstance(arms, Arms) else None
        if isinstance(arms, Arms) and (
            found := differences(listed, arms) if listed else ["it has a space, and no list"]
        ):
            raise InputError(f"these are not the arms of the study {name!r}: {'; '.join(found)}")
        if arm_name is not None and arm_name != self.arm_name:
            with self._access.writing() as transaction:
                transaction.change_settings(arm_name=arm_name)

    def __contains__(self, episode: Name) -> bool:
        with self._access.reading() as transaction:
            return bool(bare_episodes(transaction, [episode_key(episode)]))

    def __iter__(self) -> Iterator[AnyName]:
        with self._access.reading() as transaction:
            return iter(episode_names(transaction))

    def __getitem__(self, episode: Name) -> Episode:
        """An episode that exists. Raises InputError for any other."""
        with self._access.reading() as transaction:
            return Episode(self._access, bare_episode(transaction, episode).name)

    def __repr__(self) -> str:
        return f"<Study {self.name!r} in {self._access.database.label}>"

    @property
    def space(self) -> Space:
        with self._access.reading() as transaction:
            return transaction.space

    @property
    def arms(self) -> Arms | None:
        """Its list, retired arms too; None if it has only a space."""
        with self._access.reading() as transaction:
            return transaction.listed

    @property
    def arm_name(self) -> str:
        with self._access.reading() as transaction:
            return str(transaction.settings.get("arm_name", ""))

    @property
    def retired(self) -> tuple[AnyName, ...]:
        with self._access.reading() as transaction:
            return tuple(compress(transaction.listed.names if transaction.listed else (), ~transaction.active))

    @property
    def history(self) -> History:
        """Every episode, open or closed, in the order in which they were created."""
        with self._access.reading() as transaction:
            rows = whole(transaction, bare_episodes(transaction))
        return history_of_rows(transaction, rows)

    @property
    def open_episodes(self) -> tuple[AnyName, ...]:
        """Those that are neither closed, paused nor finished tests that were imported."""
        with self._access.reading() as transaction:
            return tuple(episode_names(transaction, only_open=True))

    @property
    def strategy(self) -> tuple[Policy, Source]:
        """The policy in use, and the learner or fixed transfer."""
        return self._access.strategy(self.space)

    @property
    def aim(self) -> str:
        """That of every episode which is given none."""
        return str(self._access.aim)

    @property
    def has_labels(self) -> bool:
        """Whether its arms are texts, so that a file's are too, though they look like numbers."""
        if listed := self.arms:
            return any(isinstance(name, str) for name in listed.names)
        return not self.space.axes

    @property
    def service(self) -> Service:
        """What a server needs of it."""
        return Service(self._access)

    def acting_as(self, user: str) -> "Study":
        """The same study, with changes logged under another name."""
        study = copy.copy(self)
        study._access = self._access.acting_as(user)  # noqa: SLF001 (it is this study's copy)
        return study

    def changes(self, episode: Name | None = None, *, most: int | None = None, skip: int = 0) -> list[Change]:
        """Who changed what and when, the latest first: in the whole study, or in one episode.

        It gives `most` of them at the most, after passing over the latest `skip`.
        """
        most = None if most is None else checks.whole(most, "most")
        with self._access.reading() as transaction:
            key = None if episode is None else bare_episode(transaction, episode).key
            return changes_of(transaction, key, most, checks.whole(skip, "skip"))

    def erase(self, visitor: str | int) -> int:
        """Forget a visitor, and return how many assignments they had. The counts stay."""
        return Visitors(self._access).erase(visitor)

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Copy the SQLite database, with all its studies, to a new file. Others may go on using it meanwhile."""
        self._access.database.back_up(path)

    def summary(self) -> list[Entry]:
        """A line for each episode, in order. It fits nothing, so it is quick."""
        with self._access.reading() as transaction:
            return entries(transaction)

    def standings(self, episodes: Iterable[Name] | None = None) -> list[Standing]:
        """Where these episodes stand, or else all, as far as that can be said without a fit."""
        with self._access.reading() as transaction:
            return standings(transaction, None if episodes is None else list(map(episode_key, episodes)))

    def columns(self) -> dict[str, list[str]]:
        """The names of the "features" and of the "metrics" that any episode has."""
        with self._access.reading() as transaction:
            return known_columns(transaction)

    def splits(self) -> list[tuple[AnyName, str, dict[AnyName, int]]]:
        """Each open episode's plan in force, and any for a later date: its name, the period, and the trials by arm.

        One that is paused or closed has an empty period, and one trial of the arm that all its visitors get.
        """
        with self._access.reading() as transaction:
            planned = splits(transaction)
            ended = bare_episodes(transaction, transaction.ended())
        arms = single_arms(self._access, [row.key for row in ended])
        return planned + [(row.name, "", {arms[row.key]: 1}) for row in ended if row.key in arms]

    def episode(self, name: Name, *, defer: bool = False, **settings: Unpack[Settings]) -> Episode:
        """Get or create. Names that read the same, such as 5 and "5", are one episode.

        Args:
            name: a new one that differs from a known one only in case, spaces or leading zeros must be `distinct`.
            defer: a new one is stored only by its first decision or record, and not if that is refused.
            settings: those of `Settings`. They are stored with it, and what is left out stays as it was.
        """
        given = {name for name, value in settings.items() if value is not None and value is not False}
        if given or "paused" in settings or "switchback" in settings:  # of these two, False is a change
            return Episode(self._access, self.describe({name: settings})[0])
        with self._access.reading() as transaction:
            (row,) = bare_or_new(transaction, [name])
        return Episode(self._access, row.name if row.id or defer else self.describe({name: {}})[0])

    def describe(self, episodes: Mapping[Name, Settings]) -> list[AnyName]:
        """Create or change many episodes, all or none, from each name's `Settings`. Returns the names as stored."""
        check_distinct(_mapping(episodes, _OPTIONS))
        changes = {episode_key(name): Settings() if own is None else own for name, own in episodes.items()}
        with in_bulk(len(changes)), self._access.writing() as transaction:
            rows = with_counts(transaction, bare_or_new(transaction, list(episodes), distinct_among(changes)))
            revised = revise_all(transaction, rows, changes)
            save(transaction, revised)
            if any_teaches(revised):
                transaction.invalidate_fits()
        return [row.name for row in rows]

    def revisions(self, episodes: Mapping[Name, Settings]) -> list[Revision]:
        """What `describe` would make of each episode. Nothing is stored."""
        check_distinct(_mapping(episodes, _OPTIONS))
        with self._access.reading() as transaction:
            return revisions(transaction, episodes)

    def settings_for(
        self,
        products: Mapping[AnyName, "Product"],
        control: Name | None = None,
        distinct: bool = False,
        on_refusal: Callable[[AnyName, str], object] | None = None,
        add_arms: bool = False,
    ) -> dict[AnyName, Settings]:
        """The settings that a sheet of products gives each. A closed one gets none.

        A product gets only the arms that the sheet lists for it, if it lists any. `control` is for the products that
        have none of their own. `on_refusal` is as for `plan`. An arm that the study's list lacks is taken for a
        slip, unless most are or you ask to `add_arms`, which gives the product arms of its own.
        """
        with self._access.reading() as transaction:
            return settings_for(transaction, products, control, distinct, on_refusal, add_arms)

    def prospects(self, episode: Name | None = None, **settings: Unpack[Settings]) -> dict[str, Any]:
        """The arguments for a `forecast` of an episode as these settings would leave it, or of the study's arms."""
        with self._access.reading() as transaction:
            return prospects(transaction, episode, settings, self.aim)

    def plan(
        self,
        trials: Mapping[Name, int],
        *,
        batch: Name | None = None,
        min_share: float | None = None,
        max_share: float | None = None,
        holdout: float | None = None,
        max_loss: float | None = None,
        switchback: bool | None = None,
        describe: Mapping[Name, Settings] | None = None,
        progress: Callable[[float], object] | None = None,
        dry_run: bool = False,
        on_refusal: Callable[[AnyName, str], object] | None = None,
    ) -> dict[AnyName, dict[AnyName, int]]:
        """Share out each episode's trials, as its `allocate` would, and store all the plans or none.

        Episodes that are new are created. `describe` is as for that method, and is stored only with the plans.
        `progress` is given the share done. With `dry_run` nothing is stored. An episode that is paused or closed gets
        all its trials on the one arm that its visitors get, and no plan.

        With `on_refusal`, an episode that cannot be planned is left out, and that function is given its name and why.
        """
        check_distinct(_mapping(trials, "trials must map each episode to how many it gets"))
        if progress is not None and not callable(progress):
            raise InputError(f"progress must be a function of the share done, not {progress!r}")
        counts = {episode_key(name): checks.whole(n, f"the trials of episode {name!r}") for name, n in trials.items()}
        options = {episode_key(n): own for n, own in _mapping(describe or {}, _OPTIONS).items()}
        if extra := options.keys() - counts.keys():
            raise InputError(f"describe names {some(sorted(extra))}, which this plan does not")
        safeguards = Request(min_share, max_share, holdout, max_loss, switchback=switchback)
        guards_of(safeguards, Guards())  # refuses what is wrong for any episode
        request = PlanRequest(
            names=list(trials),
            compute=lambda loaded: Cohort(loaded.choosers).split(
                [counts[row.key] for row in loaded.rows], safeguards, progress
            ),
            period=unnamed_for_all() if batch is None else batch,
            settings=options,
            note="Planned" if batch is None else f"Planned {text_of(batch)}",
            dry_run=dry_run,
            on_refusal=on_refusal,
        )
        with in_bulk(len(trials)):
            splits = plan_many(self._access, request, counts)
        return {name: splits[key] for name, key in zip(trials, counts, strict=True) if key in splits}

    def explain(
        self, episodes: Iterable[Name] | None = None, progress: Callable[[float], object] | None = None
    ) -> dict[AnyName, Explanation]:
        """Explanations of many episodes, by default the open ones, each as its own `explain` would give it."""
        names = self._existing(episodes)
        if not names:
            return {}
        with in_bulk(len(names)):
            rows, choosers, _ = load_read_only(self._access, names)
            return dict(zip((row.name for row in rows), Cohort(choosers).explain(progress), strict=True))

    def reports(
        self, episodes: Iterable[Name], trials: int = FEWEST_TRIALS, progress: Callable[[float], object] | None = None
    ) -> list[Results]:
        """All that a page says of each episode. `trials` is the size of a next split, where its plan is out of date."""
        names = self._existing(episodes)
        if not names:
            return []
        with in_bulk(len(names)):
            return results_of(self._access, names, trials, progress)

    def _existing(self, episodes: Iterable[Name] | None) -> Sequence[Name]:
        """Return the names, by default of the open episodes. Raises InputError for one that the study lacks."""
        if episodes is None:
            return self.open_episodes
        names = distinct_names(episodes, "episode")
        with self._access.reading() as transaction:
            known = transaction.existing(list(map(episode_key, names)))
            for name in names:
                if episode_key(name) not in known:
                    bare_episode(transaction, name)
        return names

    def gain(self) -> Gain:
        """What the episodes that have a control have earned, over what the control alone would have."""
        with self._access.reading() as transaction:
            rows = whole(transaction, [row for row in bare_episodes(transaction) if row.traits.control is not None])
            planned = standing(plans_of(transaction, rows))
        return gain_over_controls(rows, planned)

    def add_arm(
        self,
        name: Name,
        *,
        coords: ArrayLike | None = None,
        payoff: float | None = None,
        group: Name | None = None,
        confirm: bool = False,
    ) -> None:
        """Offer a new arm, or a retired one again. A numeric name is its own coordinate by default.

        A price far from the others is refused, unless you `confirm` it.
        """
        with self._access.writing() as transaction:
            place = find_arm(arms := listed_arms(transaction), name)
            if place is None:
                longer = with_arm(arms, name, coords, payoff, group)
                offered = np.append(transaction.active, True)
                arm_name = transaction.settings.get("arm_name", "")
                refuse_negative(longer, arm_name)
                if not confirm and far_prices(longer, arm_name, offered, np.append(transaction.active, False))[-1]:
                    raise InputError(too_far(text_of(name)))
                extend_list(transaction, longer)
            elif payoff is not None and payoff != arms.payoff[place]:
                raise InputError(f"arm {name!r} is already in the study, with a payoff of {arms.payoff[place]:g}")
            elif coords is not None and (
                arms.coords is None or not np.array_equal(np.ravel(coords), arms.coords[place])
            ):
                raise InputError(f"arm {name!r} is already in the study, at other coordinates")
            else:
                transaction.set_listed(arms, transaction.active | (np.arange(len(arms)) == place))
            transaction.note(f"Offered the arm {text_of(name)}")

    def retire_arm(self, name: Name) -> None:
        """Stop offering an arm. Its counts stay and still teach, and late outcomes are still taken."""
        with self._access.writing() as transaction:
            arms = listed_arms(transaction)
            active = transaction.active & (np.arange(len(arms)) != arms.position(find_name(arms, name)))
            if not active.any():
                raise InputError(f"{name!r} is the last arm on offer, and cannot be retired")
            transaction.set_listed(arms, active)
            transaction.note(f"Retired the arm {text_of(name)}")

    def import_history(
        self,
        history: History,
        *,
        batch: Name | None = None,
        replace: bool = False,
        stale: bool = False,
        extra: bool = False,
        add_arms: bool = False,
        distinct: bool = False,
        confirm: str | None = None,
        dry_run: bool = False,
    ) -> Account:
        """Store a history, all of it or none. Returns the trials gained, with an account of the rows.

        A row is identified by its episode, arm and period. Without periods, `batch` names one, and without that
        the rows are the totals so far. A row that differs from the study's by more than growth is refused, unless:

        Args:
            replace: the history is right, and includes whatever was recorded or served.
            stale: the history is the older, and such rows are left out.
            extra: its trials are others than those that were recorded, served or imported without periods.
            add_arms: arms that the study or the episode lacks are added.
            distinct: new episodes are no misspellings of others.
            confirm: the code that an earlier try gave, for results that it takes away or past payoffs that it changes.
            dry_run: only give the account.
        """
        check_distinct(checked_history(history, late=True).episodes)
        if replace and stale:
            raise InputError("a file either corrects the study or is older; give only one of `replace` and `stale`")
        options = ImportOptions(batch, replace, stale, extra, add_arms, distinct, confirm, dry_run)
        with in_bulk(len(history)), self._access.writing(commit=not dry_run) as transaction:
            account = store_history(transaction, history, options)
        if not dry_run:
            Visitors(self._access).reconsider(history.episodes)
            if account.revalued and not account.is_confirmed:
                warnings.warn(account.notices[0], stacklevel=2)
        return account

    def imports(self) -> list[Import]:
        """Return the imports that changed the study, the latest first."""
        with self._access.reading() as transaction:
            return imports_of(transaction)

    def undo(self, id: int | None) -> None:
        """Take back the import whose account has this `id`: its counts, payoffs, metrics and settings.

        Episodes and arms that it brought go too, unless they have been used since. Plans stay.

        Raises:
            InputError: one of its rows has changed since, as by a later import.
        """
        if id is None:
            raise InputError("that import changed nothing, so there is nothing to take back")
        with self._access.writing() as transaction:
            undo_import(transaction, checks.whole(id, "an import's id", 1, 2**31 - 1))

    def delete(self, name: Name) -> None:
        """Delete an episode for good, with its counts, plans and visitors."""
        with self._access.writing() as transaction:
            row = bare_episode(transaction, name)
            delete_episodes(transaction, [row.id])
            transaction.note(f"Deleted the episode {text_of(row.name)}")

    def rename(self, old: Name, new: Name) -> None:
        """Give an episode another name, which no other has. Its key as a flag changes with it."""
        with self._access.writing() as transaction:
            row = bare_episode(transaction, old)
            key = episode_key(new)
            if transaction.existing([key]):
                raise InputError(f"there is already an episode named {new!r}")
            if loose_key(key) != loose_key(row.key):
                bare_or_new(transaction, [new])  # refuses a name that looks like another's
            rename_episode(transaction, row, key, plain(new))
            transaction.note(f"Renamed the episode {text_of(row.name)} to {text_of(new)}")

    def results(self, episodes: Iterable[Name] | None = None) -> "pl.DataFrame":
        """Return a Polars frame with a row for each arm of these episodes, by default of all.

        Its columns are the `episode`, its `state`, its `gain` and `gain_error`, and the members of its explanation
        and of that one's rows. What is not known is null.
        """
        states = {entry.episode: entry.state for entry in self.summary()}
        explained = self.explain(states if episodes is None else episodes)
        gains = self.gain().episodes
        gain, gain_error = np.reshape([gains.get(name, (math.nan, math.nan)) for name in explained], (-1, 2)).T.tolist()
        first = {"episode": list(explained), "state": [states[name] for name in explained]}
        return explanations_frame(list(explained.values()), first | {"gain": gain, "gain_error": gain_error})

    def alarms(self, episodes: Iterable[Name] | None = None) -> dict[AnyName, list[str]]:
        """Return the periods of each split alarm that waits for an answer, in these episodes or in all. It is quick."""
        with self._access.reading() as transaction:
            return alarms(transaction, None if episodes is None else list(map(episode_key, episodes)))

    def export(self, path: str | os.PathLike[str], *, audit: bool = False) -> None:
        """Write every episode's counts as a table, which `read_history` and `slopewise study import` read back.

        With `audit` it writes every plan, outcome and assignment instead, with the probabilities. The
        path's extension names the format.
        """
        from slopewise.study.audit import write_audit
        from slopewise.study.export import write_export

        with self._access.reading() as transaction:
            rows = whole(transaction, bare_episodes(transaction))
            if audit:
                write_audit(transaction, rows, path)
            else:
                write_export(transaction, rows, path)


def _mapping(given: object, wanted: str) -> Mapping[Name, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"{wanted}, not be a {type(given).__name__}")
    return given


def studies_in(storage: str | os.PathLike[str]) -> list[str]:
    """Return the names of the studies in a database that exists."""
    return _names_in(Database(storage, create=False))


def _names_in(database: Database) -> list[str]:
    with database.reading() as connection:
        return study_names(connection)
