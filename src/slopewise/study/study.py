"""Many episodes in one space, kept in a database."""

import copy
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from slopewise.bandit import settings
from slopewise.bandit.policies import as_policy
from slopewise.episode.cohort import Cohort
from slopewise.episode.decision import Request, Safeguards, safeguards_of
from slopewise.episode.explanation import Explanation, explanations_frame
from slopewise.episode.terms import EARN, checked_aim
from slopewise.formats.encoding import encode_name, encode_space
from slopewise.model import checks
from slopewise.model.arms import Arms, Space, checked_arms
from slopewise.model.errors import InputError, StorageError, some, warn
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
from slopewise.study.prices import far_in_new_list, far_prices, refuse_negative, too_far
from slopewise.study.reports import Results, results_of
from slopewise.study.schedule import FEWEST_TRIALS
from slopewise.study.service import Service
from slopewise.study.settings import Revision, Settings, any_has_trials, distinct_among, revise_all
from slopewise.study.standing_by import plan_many, single_arms
from slopewise.study.visitors import Visitors
from slopewise.transfer.placing import placed
from slopewise.transfer.registry import Source, source_for

if TYPE_CHECKING:
    import polars as pl

    from slopewise.reading.catalogue import Product

_OPTIONS = "a description must map episodes to their options"


class Study:
    """A set of episodes in one space that learn from each other, kept in a database.

    An episode is one task, such as the price test of one product. The constructor creates the study `name` in
    `storage`, or resumes it. Several processes and threads may share a study, but the object cannot be pickled: open it
    again in each process. Any method that uses the database may raise StorageError.

    `study[name]` is an existing episode, `name in study` tests for one, and iterating gives the episodes' names.

    Args:
        name: the study's name. One database can hold several studies.
        arms: a list that its episodes have unless they are given their own, or a Space. One is needed to create the
            study. On resuming it must be the study's own, or None.
        storage: the path of a SQLite file, or a `postgresql://` URL.
        policy: the rule that chooses arms: a name, such as "imed" or "thompson", or a Policy; "auto" by default.
        transfer: how an episode learns from the others: a learner (a name, an object or a function of a History), or a
            fixed transfer; "auto" by default.
        seed: makes the decisions repeatable within one release. The policy, transfer and seed are stored at creation;
            given again on resuming, they apply to this object only.
        aim: "earn" while trying, which is the default, or "find" the best arm in few trials. It is stored at creation,
            and holds for every episode that has no aim of its own.
        lock_wait: the seconds that a write waits for another's, 120 by default.
        arm_name: what the arms are amounts of, such as "discount", for verdicts and pages. It is stored.
        user: the name under which `changes` are logged; by default the login name.
        confirm: prices in a new study's list that are meant, though they lie far from all the others.

    Raises:
        InputError: an argument is invalid, `arms` or `aim` is not that of the stored study, or a new study's list has
            a price that is far from the others and not confirmed.
        StorageError: the database cannot be used, or there is no such file and no `arms` to create it with.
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
        confirm: Iterable[Name] | None = None,
    ) -> None:
        if not isinstance(arm_name, str | None):
            raise InputError(f"arm_name must be text, not {arm_name!r}")
        if user is not None:
            user = checked_user(user)
        if not isinstance(name, str) or not encode_name(name).strip():
            raise InputError(f"a study's name must be text, not {name!r}")
        self.name = name
        entropy = checks.entropy(seed)
        chosen_policy = as_policy("auto" if policy is None else policy)
        chosen_transfer = "auto" if transfer is None else transfer
        stored_arms = arms
        if not isinstance(arms, Space | None):
            stored_arms = frozen(checked_arms(arms))
        checked_aim(aim or EARN, chosen_policy)
        if stored_arms is not None:  # refuse what is wrong before any file is made
            space = stored_arms if isinstance(stored_arms, Space) else stored_arms.space
            encode_space(space)
            source = source_for(chosen_transfer, chosen_policy, space)
            if isinstance(source, Transfer) and isinstance(stored_arms, Arms):
                placed(source, stored_arms)
        if isinstance(arms, Arms) and arms.is_shared:
            far = far_in_new_list(arms, arm_name or "", confirm)
            if far and not study_exists(name, storage):
                raise InputError(too_far(far))

        database = Database(storage, create=stored_arms is not None, lock_wait=lock_wait)
        if stored_arms is not None and (database.is_empty or name not in _names_in(database)):
            initial = _initial_settings(arms, chosen_policy, chosen_transfer, entropy, aim or EARN)
            with database.writing(name) as connection:
                if name not in study_names(connection):
                    create_study(connection, name, stored_arms, initial)

        self._access = Access(database=database, name=name, policy=policy, transfer=transfer, seed=seed, user=user)
        self._check_matches_stored(arms, aim)
        if arm_name is not None and arm_name != self.arm_name:
            with self._access.writing() as transaction:
                transaction.change_settings(arm_name=arm_name)

    def _check_matches_stored(self, arms: Arms | Space | None, aim: str | None) -> None:
        """Raise InputError if the constructor was given other arms, or another aim, than the stored study has."""
        name = self.name
        if aim not in (None, self._access.aim):
            raise InputError(f"the study {name!r} has the aim {self._access.aim!r}; give another `aim` to an episode")
        if isinstance(arms, Space) and arms != self.space:
            raise InputError(f"this is not the space of the study {name!r}, which is {self.space!r}")
        if isinstance(arms, Arms):
            listed = self.arms
            if listed:
                found = differences(listed, arms)
            else:
                found = ["it has a space, and no list"]
            if found:
                raise InputError(f"these are not the arms of the study {name!r}: {'; '.join(found)}")

    def __contains__(self, episode: Name) -> bool:
        """Return whether the study has an episode of this name."""
        with self._access.reading() as transaction:
            return bool(bare_episodes(transaction, [episode_key(episode)]))

    def __iter__(self) -> Iterator[AnyName]:
        """Return an iterator over the episodes' names, in the order in which they were created."""
        with self._access.reading() as transaction:
            return iter(episode_names(transaction))

    def __getitem__(self, episode: Name) -> Episode:
        """Return the episode of this name. Raises InputError if there is none; `episode` would create it."""
        with self._access.reading() as transaction:
            return Episode(self._access, bare_episode(transaction, episode).name)

    def __repr__(self) -> str:
        return f"<Study {self.name!r} in {self._access.database.label}>"

    @property
    def space(self) -> Space:
        """The space in which all the episodes' arms lie."""
        with self._access.reading() as transaction:
            return transaction.space

    @property
    def arms(self) -> Arms | None:
        """The study's list of arms, including retired ones; None if it has only a space."""
        with self._access.reading() as transaction:
            return transaction.listed

    @property
    def arm_name(self) -> str:
        """The quantity that the arms are amounts of, such as "discount"; empty if none was given."""
        with self._access.reading() as transaction:
            return str(transaction.settings.get("arm_name", ""))

    @property
    def retired(self) -> tuple[AnyName, ...]:
        """The names of the arms in the study's list that are no longer on offer."""
        with self._access.reading() as transaction:
            if not transaction.listed:
                return ()
            return tuple(compress(transaction.listed.names, ~transaction.active))

    @property
    def history(self) -> History:
        """The counts of every episode, open or closed, in the order in which they were created."""
        with self._access.reading() as transaction:
            rows = whole(transaction, bare_episodes(transaction))
        return history_of_rows(transaction, rows)

    @property
    def open_episodes(self) -> tuple[AnyName, ...]:
        """The names of the episodes that are running: not closed, not paused, and not imported as finished tests."""
        with self._access.reading() as transaction:
            return tuple(episode_names(transaction, only_open=True))

    @property
    def strategy(self) -> tuple[Policy, Source]:
        """The policy in use, and the learner or fixed transfer."""
        return self._access.strategy(self.space)

    @property
    def aim(self) -> str:
        """The aim, "earn" or "find", of every episode that has none of its own."""
        return str(self._access.aim)

    @property
    def has_labels(self) -> bool:
        """Whether the arms are named by texts. A file's arms are then texts too, even if they look like numbers."""
        if listed := self.arms:
            return any(isinstance(name, str) for name in listed.names)
        return not self.space.axes

    @property
    def service(self) -> Service:
        """The operations that a server needs: scheduled planning, answering visitors, and sessions."""
        return Service(self._access)

    def acting_as(self, user: str) -> "Study":
        """Return a view of the same study that logs its changes under another name.

        Args:
            user: the name, of 1 to 80 characters on one line.

        Raises:
            InputError: `user` is not such a name.
        """
        study = copy.copy(self)
        study._access = self._access.acting_as(user)  # noqa: SLF001 (it is this study's copy)
        return study

    def changes(self, episode: Name | None = None, *, most: int | None = None, skip: int = 0) -> list[Change]:
        """Return the log of who changed what and when.

        Args:
            episode: the episode whose changes are wanted; by default, all changes in the study.
            most: the largest number of changes to return; by default there is no limit.
            skip: how many of the latest changes to pass over first.

        Returns:
            The changes, the latest first. Each has `made` (Unix time), `who`, `episode` and `what`.

        Raises:
            InputError: there is no such episode, or `most` or `skip` is not a count.
        """
        if most is not None:
            most = checks.whole(most, "most")
        with self._access.reading() as transaction:
            key = None if episode is None else bare_episode(transaction, episode).key
            return changes_of(transaction, key, most, checks.whole(skip, "skip"))

    def erase(self, visitor: str | int) -> int:
        """Erase a visitor's assignments in every episode. Their trials and rewards stay in the counts.

        Args:
            visitor: the visitor's id, as it was given to `Episode.assign`.

        Returns:
            The number of assignments erased.

        Raises:
            InputError: the id is not a whole number or a text, or is empty or too long.
        """
        return Visitors(self._access).erase(visitor)

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Copy the SQLite database, with all its studies, to a new file. Others may go on using it meanwhile.

        Args:
            path: the file to create.

        Raises:
            InputError: the file exists, or the study is in PostgreSQL, which is backed up with pg_dump.
            StorageError: the file cannot be written.
        """
        self._access.database.back_up(path)

    def summary(self) -> list[Entry]:
        """Return the totals of each episode. Nothing is fitted, so this is quick.

        The totals are of all that is stored, including ordinary sales and periods that were left out. `results` and
        `explain` count neither, so their trials may be fewer.

        Returns:
            An entry for each episode, in order of creation, with its name (`episode`), `state`, `trials` and `reward`.
        """
        with self._access.reading() as transaction:
            return entries(transaction)

    def standings(self, episodes: Iterable[Name] | None = None) -> list[Standing]:
        """Return the facts about episodes that need no fit, such as their state, trials and alarms.

        Args:
            episodes: their names; by default all. Names that the study lacks are passed over.

        Returns:
            A `Standing` for each episode.
        """
        with self._access.reading() as transaction:
            return standings(transaction, _keys_of(episodes))

    def columns(self) -> dict[str, list[str]]:
        """Return the sorted names of the episodes' features and metrics, under the keys "features" and "metrics"."""
        with self._access.reading() as transaction:
            return known_columns(transaction)

    def splits(self) -> list[tuple[AnyName, str, dict[AnyName, int]]]:
        """Return each open episode's plan in force, and any plans for later dates.

        Returns:
            A tuple `(episode, period, {arm: trials})` for each plan. A paused or closed episode has an empty period,
            and one trial of the arm that all its visitors get.
        """
        with self._access.reading() as transaction:
            planned = splits(transaction)
            ended = bare_episodes(transaction, transaction.ended())
        arms = single_arms(self._access, [row.key for row in ended])
        return planned + [(row.name, "", {arms[row.key]: 1}) for row in ended if row.key in arms]

    def episode(self, name: Name, *, defer: bool = False, **settings: Unpack[Settings]) -> Episode:
        """Return the episode of this name, and create it if it is new.

        Names that read the same, such as 5 and "5", are one episode.

        Args:
            name: the episode's name. A new one that differs from a known one only in case, spaces or leading zeros
                needs `distinct=True`.
            defer: if True and no settings are given, a new episode is stored only by its first decision or record, and
                not if that is refused.
            **settings: any keys of `Settings`, such as `payoff`, `features` or `control`. They are stored with the
                episode, and what is left out stays as it was.

        Raises:
            InputError: the name is blank or looks like a misspelling of another, or a setting is invalid.
        """
        given = {name for name, value in settings.items() if value is not None and value is not False}
        if given or "paused" in settings or "switchback" in settings:  # of these two, False is a change
            return Episode(self._access, self.describe({name: settings})[0])
        with self._access.reading() as transaction:
            (row,) = bare_or_new(transaction, [name])
        if row.id or defer:
            return Episode(self._access, row.name)
        return Episode(self._access, self.describe({name: {}})[0])

    def describe(self, episodes: Mapping[Name, Settings]) -> list[AnyName]:
        """Create or change many episodes in one transaction: all of them, or none.

        Args:
            episodes: each episode's `Settings`, by name. A setting that is left out stays as it was.

        Returns:
            The episodes' names as they are stored, in the order given.

        Raises:
            InputError: two names read the same, a new name looks like a misspelling, or a setting is invalid.
        """
        check_distinct(_mapping(episodes, _OPTIONS))
        changes = {episode_key(name): Settings() if own is None else own for name, own in episodes.items()}
        with in_bulk(len(changes)), self._access.writing() as transaction:
            rows = with_counts(transaction, bare_or_new(transaction, list(episodes), distinct_among(changes)))
            revised = revise_all(transaction, rows, changes)
            save(transaction, revised)
            if any_has_trials(revised):
                transaction.invalidate_fits()
        return [row.name for row in rows]

    def revisions(self, episodes: Mapping[Name, Settings]) -> list[Revision]:
        """Return what `describe` would make of each episode, without storing anything.

        Args:
            episodes: each episode's `Settings`, by name.

        Returns:
            A `Revision` for each, with its name (`episode`), whether it `is_new`, its `changes` in words, and the
            `settings` and `allowed` arms that it would have.

        Raises:
            InputError: two names read the same, a new name looks like a misspelling, or a setting is invalid.
        """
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
        """Return the settings that a sheet of products gives their episodes, without storing anything.

        A product gets only the arms that the sheet lists for it, if it lists any. A closed episode gets no settings.

        Args:
            products: the sheet's products, by the name of their episode.
            control: the control of the products that have none of their own.
            distinct: True says that new names are no misspellings of known ones.
            on_refusal: a function that is called with the name of each episode that is refused, and the reason. The
                others then go ahead without it.
            add_arms: True gives a product arms of its own if the study's list lacks one of them. Otherwise such an arm
                is taken for a mistake, unless the list lacks most of them.

        Returns:
            The settings by episode, as `describe` and `plan` take them.

        Raises:
            InputError: a product is refused, and there is no `on_refusal`.
        """
        with self._access.reading() as transaction:
            return settings_for(
                transaction=transaction,
                products=products,
                control=control,
                distinct=distinct,
                on_refusal=on_refusal,
                add_arms=add_arms,
            )

    def prospects(self, episode: Name | None = None, **settings: Unpack[Settings]) -> dict[str, Any]:
        """Return the keyword arguments for a `forecast`, without storing anything.

        Args:
            episode: the episode to forecast, which may be new; by default, one with the study's arms on offer.
            **settings: changes to suppose for that episode, as in `Settings`. They are ignored without an `episode`.

        Returns:
            The `arms`, `history` and `aim`; for a named episode, also its `features`, `control` and `switchback`.

        Raises:
            InputError: a setting is invalid, or no episode is named and the study has no list of arms.
        """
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
        """Split each episode's trials among its arms, and store all the plans or none.

        Each split is made as by `Episode.allocate`, and new episodes are created. An episode that is paused or closed
        gets all its trials on the one arm that its visitors get, and no plan. The five safeguards, from `min_share` to
        `switchback`, stay in force for each episode until they are given again.

        Args:
            trials: the number of trials to split, by episode. A running episode with 0 is refused, unless `describe`
                pauses it.
            batch: the name of the period that the plans are for, such as a date; by default one is made up. Planning a
                batch again replaces its earlier split.
            min_share: the least share of the trials, from 0 to 1, that each allowed arm gets.
            max_share: the largest share, from 0 to 1, that any arm gets.
            holdout: the share that the control always gets. Until one is given it is 0.05, or 0.02 in a switchback, as
                far as the other safeguards leave room.
            max_loss: an arm is withdrawn once it is likely to earn this much less than the control, as a share of the
                control's value. `math.inf` lifts the limit.
            switchback: True gives all the trials to one arm, drawn at random. The shares are then the arms' chances.
            describe: `Settings` by episode, which are applied first, and stored only with the plans.
            progress: a function that is called with the share of the work done, from 0 to 1.
            dry_run: True returns the splits and stores nothing.
            on_refusal: a function that is called with the name of each episode that is refused, and the reason. The
                others then go ahead without it.

        Returns:
            The splits, as `{episode: {arm: trials}}`, over each episode's arms on offer.

        Raises:
            InputError: an argument is invalid, `describe` names an episode that `trials` does not, or an episode cannot
                be planned and there is no `on_refusal`.
        """
        check_distinct(_mapping(trials, "trials must map each episode to how many it gets"))
        if progress is not None and not callable(progress):
            raise InputError(f"progress must be a function of the share done, not {progress!r}")
        counts = {episode_key(name): checks.whole(n, f"the trials of episode {name!r}") for name, n in trials.items()}
        options = {episode_key(n): own for n, own in _mapping(describe or {}, _OPTIONS).items()}
        if extra := options.keys() - counts.keys():
            raise InputError(f"describe names {some(sorted(extra))}, which this plan does not")
        asked = Request(min_share, max_share, holdout, max_loss, switchback=switchback)
        safeguards_of(asked, Safeguards())  # refuses what is wrong for any episode
        if batch is None:
            batch = unnamed_for_all()
            note = "Planned"
        else:
            note = f"Planned {text_of(batch)}"
        request = PlanRequest(
            names=list(trials),
            compute=lambda loaded: Cohort(loaded.choosers).split(
                [counts[row.key] for row in loaded.rows], asked, progress
            ),
            period=batch,
            settings=options,
            note=note,
            dry_run=dry_run,
            on_refusal=on_refusal,
        )
        with in_bulk(len(trials)):
            splits = plan_many(self._access, request, counts)
        return {name: splits[key] for name, key in zip(trials, counts, strict=True) if key in splits}

    def explain(
        self, episodes: Iterable[Name] | None = None, progress: Callable[[float], object] | None = None
    ) -> dict[AnyName, Explanation]:
        """Return the explanations of many episodes, each as `Episode.explain` would give it.

        Args:
            episodes: their names; by default the open episodes.
            progress: a function that is called with the share of the work done, from 0 to 1.

        Returns:
            An `Explanation` for each episode, by name.

        Raises:
            InputError: the study lacks one of the episodes.
        """
        names = self._existing(episodes)
        if not names:
            return {}
        with in_bulk(len(names)):
            rows, choosers, _ = load_read_only(self._access, names)
            return dict(zip((row.name for row in rows), Cohort(choosers).explain(progress), strict=True))

    def reports(
        self, episodes: Iterable[Name], trials: int = FEWEST_TRIALS, progress: Callable[[float], object] | None = None
    ) -> list[Results]:
        """Return the data that a report page shows for each episode.

        Args:
            episodes: their names.
            trials: the size of the next split that is shown where an episode's plan is missing or out of date.
            progress: a function that is called with the share of the work done, from 0 to 1.

        Returns:
            The `Results` of each episode: its explanation, plans and settings, among others.

        Raises:
            InputError: the study lacks one of the episodes.
        """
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
        """Return what the episodes that have a control have earned, over what their controls alone would have.

        Returns:
            A `Gain` in units of payoff: its `value` with a 95% interval, and its parts by episode and by period.
        """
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
        """Add an arm to the study's list, or offer a retired one again.

        Args:
            name: the arm's name.
            coords: its position, with a value for each axis. A numeric name is its own coordinate by default.
            payoff: what a unit of its reward is worth. It is needed if the other arms have payoffs.
            group: its group, if the study's arms have groups.
            confirm: True accepts a price that lies far from the others.

        Raises:
            InputError: the study has no list, the arm does not fit the list, its price is far from the others and not
                confirmed, or it is already there with another payoff or other coordinates.
        """
        with self._access.writing() as transaction:
            arms = listed_arms(transaction)
            place = find_arm(arms, name)
            if place is None:
                longer = with_arm(arms, name, coords, payoff, group)
                offered = np.append(transaction.active, True)
                arm_name = transaction.settings.get("arm_name", "")
                refuse_negative(longer, arm_name)
                if not confirm and far_prices(longer, arm_name, offered, np.append(transaction.active, False))[-1]:
                    raise InputError(too_far(longer.names[-1:]))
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
        """Stop offering an arm. Its counts stay and are still learned from, and late outcomes are still taken.

        Args:
            name: an arm of the study's list.

        Raises:
            InputError: the study has no list or no such arm, or it is the last arm on offer.
        """
        with self._access.writing() as transaction:
            arms = listed_arms(transaction)
            place = arms.position(find_name(arms, name))
            active = transaction.active & (np.arange(len(arms)) != place)
            if not active.any():
                raise InputError(f"{name!r} is the last arm on offer, and cannot be retired")
            transaction.set_listed(arms, active)
            if place in (undone := transaction.undone_arms()):
                transaction.change_settings(undone_arms=[arm for arm in undone if arm != place])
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
        """Store a history's counts in the study: all of them, or none.

        A row is identified by its episode, arm and period. A row that the study has already counts once, and one that
        has only grown is brought up to date. Any other difference is refused, unless `replace`, `stale` or `extra` says
        what it means.

        Args:
            history: the counts, such as `read_history` returns.
            batch: the period of the rows that have none. Without it, such rows are the totals so far.
            replace: the history is right where it differs, and includes whatever was recorded or served.
            stale: the history is older than the study, so rows that differ are left out.
            extra: the history's trials are new ones: add them to those that were recorded, served or imported without
                periods.
            add_arms: add the arms that the study or the episode lacks.
            distinct: the new episodes' names are no misspellings of known ones.
            confirm: the code that an earlier try gave, to accept the results that the import takes away and the past
                payoffs that it changes. Without it, those payoffs stay as they were, with a warning.
            dry_run: return the account and store nothing.

        Returns:
            An `Account` of what became of the rows. As an `int`, it is the number of trials that the study gained.

        Raises:
            InputError: the history has another family of rewards or unknown arms, a row conflicts with the study's, a
                loss of results is not confirmed, or both `replace` and `stale` are given.
        """
        check_distinct(checked_history(history, late=True).episodes)
        if replace and stale:
            raise InputError("a file either corrects the study or is older; give only one of `replace` and `stale`")
        options = ImportOptions(
            batch=batch,
            replace=replace,
            stale=stale,
            extra=extra,
            add_arms=add_arms,
            distinct=distinct,
            confirm=confirm,
            dry_run=dry_run,
        )
        with in_bulk(len(history)), self._access.writing(commit=not dry_run) as transaction:
            account = store_history(transaction, history, options)
        if not dry_run:
            Visitors(self._access).reconsider(history.episodes)
            if account.revalued and not account.is_confirmed:
                warn(account.notices[0])
        return account

    def imports(self) -> list[Import]:
        """Return the imports that changed the study.

        Returns:
            The imports, the latest first. Each has `id`, `made` (Unix time), `who`, `what` and `can_be_undone`.
        """
        with self._access.reading() as transaction:
            return imports_of(transaction)

    def undo(self, id: int | None) -> None:
        """Take back an import: its counts, payoffs, metrics and settings.

        Episodes and arms that it brought go too, unless they have been used since. Plans stay.

        Args:
            id: the `id` of the import's account, which `imports` also lists.

        Raises:
            InputError: `id` is None or names no import that can be undone, or one of the import's rows has changed
                since, as by a later import.
        """
        if id is None:
            raise InputError("that import changed nothing, so there is nothing to take back")
        with self._access.writing() as transaction:
            undo_import(transaction, checks.whole(id, "an import's id", 1, 2**31 - 1))

    def delete(self, name: Name) -> None:
        """Delete an episode for good, with its counts, plans and visitors.

        Args:
            name: the episode's name.

        Raises:
            InputError: there is no such episode.
        """
        with self._access.writing() as transaction:
            row = bare_episode(transaction, name)
            delete_episodes(transaction, [row.id])
            transaction.note(f"Deleted the episode {text_of(row.name)}")

    def rename(self, old: Name, new: Name) -> None:
        """Give an episode another name. Its key as a flag changes with it.

        Args:
            old: its present name.
            new: a name that no episode has.

        Raises:
            InputError: there is no episode `old`, or `new` is blank, is taken or looks like another episode's name.
        """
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
        """Return the episodes' results as a Polars frame, with a row for each arm.

        Args:
            episodes: their names; by default all, open or not.

        Returns:
            A frame whose columns are the `episode`, its `state`, its `gain` and that gain's standard error
            (`gain_error`), and the members of its explanation and of the explanation's rows. What is not known is null.

        Raises:
            InputError: the study lacks one of the episodes.
        """
        states = {entry.episode: entry.state for entry in self.summary()}
        if episodes is None:
            episodes = states
        explained = self.explain(episodes)
        gains = self.gain().episodes
        gain, gain_error = np.reshape([gains.get(name, (math.nan, math.nan)) for name in explained], (-1, 2)).T.tolist()
        first = {"episode": list(explained), "state": [states[name] for name in explained]}
        return explanations_frame(list(explained.values()), first | {"gain": gain, "gain_error": gain_error})

    def alarms(self, episodes: Iterable[Name] | None = None) -> dict[AnyName, list[str]]:
        """Return the split alarms that wait for an answer. Nothing is fitted, so this is quick.

        An alarm says that a period's trials do not match its plan. `Episode.leave_out` or `Episode.accept` answers it.

        Args:
            episodes: the names of the episodes to look at; by default all. Closed ones are passed over.

        Returns:
            The periods in question, by the name of each episode that has an alarm.
        """
        with self._access.reading() as transaction:
            return alarms(transaction, _keys_of(episodes))

    def export(self, path: str | os.PathLike[str], *, audit: bool = False) -> None:
        """Write every episode's counts as a table, which `read_history` and `slopewise study import` read back.

        Args:
            path: the file to write. Its extension names the format.
            audit: True writes every plan, outcome and assignment instead, with the probabilities.
        """
        from slopewise.study.audit import write_audit
        from slopewise.study.export import write_export

        with self._access.reading() as transaction:
            rows = whole(transaction, bare_episodes(transaction))
            if audit:
                write_audit(transaction, rows, path)
            else:
                write_export(transaction, rows, path)


def _keys_of(episodes: Iterable[Name] | None) -> list[str] | None:
    """Return the episodes' keys, or None for None, which stands for all."""
    if episodes is None:
        return None
    return list(map(episode_key, episodes))


def _mapping(given: object, wanted: str) -> Mapping[Name, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"{wanted}, not be of type {type(given).__name__}")
    return given


def studies_in(storage: str | os.PathLike[str]) -> list[str]:
    """Return the names of the studies in a database that exists."""
    return _names_in(Database(storage, create=False))


def study_exists(name: str, storage: str | os.PathLike[str]) -> bool:
    """Return whether the database can be read and has a study of this name."""
    try:
        return name in studies_in(storage)
    except StorageError:
        return False


def _initial_settings(
    arms: Arms | Space | None, policy: Policy, transfer: str | Source, seed: int, aim: str
) -> dict[str, Any]:
    """Return the settings that are stored with a new study. `arms` are as the user gave them."""
    return {
        "policy": settings.encode_policy(policy),
        "transfer": settings.encode_transfer(transfer),
        "seed": str(seed),
        "aim": aim,
        "own_arms": isinstance(arms, Arms) and arms.is_pooled,  # imported episodes keep to their own arms
        # Beyond that, a new episode does not get the whole list.
        "unshared": isinstance(arms, Arms) and not arms.is_shared,
    }


def _names_in(database: Database) -> list[str]:
    with database.reading() as connection:
        return study_names(connection)
