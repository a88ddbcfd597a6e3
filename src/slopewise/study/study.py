"""Many episodes in one space, kept in a database."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from slopewise.bandit import settings
from slopewise.bandit.policies import as_policy
from slopewise.episode.cohort import Cohort
from slopewise.episode.decision import Decision, Request
from slopewise.episode.explanation import Explanation
from slopewise.episode.terms import EARN, checked_aim
from slopewise.formats.encoding import dumps, encode_name, encode_space
from slopewise.model import checks
from slopewise.model.arms import Arms, Space, checked_arms
from slopewise.model.errors import InputError, some
from slopewise.model.features import Features
from slopewise.model.history import History, checked_history
from slopewise.model.metrics import Limit
from slopewise.model.names import AnyName, Name, distinct_names, text_of
from slopewise.model.periods import unnamed_for_all
from slopewise.model.transfer import Transfer
from slopewise.policies.base import Policy
from slopewise.study.access import Access, checked_user, in_bulk
from slopewise.study.arms import differences, extend_list, find_arm, find_name, frozen, listed_arms, with_arm
from slopewise.study.database.changes import Change, changes_of
from slopewise.study.database.connection import Database
from slopewise.study.database.plans import plans_of, standing
from slopewise.study.database.summary import Entry, entries
from slopewise.study.database.transaction import create_study, episode_key, study_names
from slopewise.study.episode import Episode
from slopewise.study.gain import Gain, gain_over_controls
from slopewise.study.importing import Account, store_history
from slopewise.study.learning import Looked, history_of_rows, look
from slopewise.study.merging import Said
from slopewise.study.planning import decide
from slopewise.study.recording import check_distinct
from slopewise.study.settings import distinct_among, revise_all
from slopewise.study.visitors import Visitors
from slopewise.transfer.placing import placed
from slopewise.transfer.registry import Source, source_for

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
        self.name, entropy = name, checks.entropy(seed)
        chosen, asked = (as_policy("auto" if policy is None else policy), "auto" if transfer is None else transfer)
        kept = arms if isinstance(arms, Space | None) else frozen(checked_arms(arms))
        checked_aim(aim or EARN, chosen)
        if kept is not None:  # refuse what is wrong before any file is made
            encode_space(space := kept if isinstance(kept, Space) else kept.space)
            source = source_for(asked, chosen, space)
            if isinstance(source, Transfer) and isinstance(kept, Arms):
                placed(source, kept)
        database = Database(storage, create=kept is not None, lock_wait=lock_wait)
        if kept is not None and (database.is_empty or name not in studies_in(database)):
            first = {
                "policy": settings.encode_policy(chosen),
                "transfer": settings.encode_transfer(asked),
                "seed": str(entropy),
                "aim": aim or EARN,
                "own_arms": isinstance(arms, Arms) and arms.is_pooled,
                "unshared": isinstance(arms, Arms) and not arms.is_shared,
            }
            with database.writing(name) as connection:
                if name not in study_names(connection):
                    create_study(connection, name, kept, first)
        self.access = Access(database, name, policy, transfer, seed, user)
        if aim not in (None, self.access.aim):
            raise InputError(f"the study {name!r} has the aim {self.access.aim!r}; give another `aim` to an episode")
        if isinstance(arms, Space) and arms != self.space:
            raise InputError(f"this is not the space of the study {name!r}, which is {self.space!r}")
        listed = self.arms if isinstance(arms, Arms) else None
        if isinstance(arms, Arms) and (
            found := differences(listed, arms) if listed else ["it has a space, and no list"]
        ):
            raise InputError(f"these are not the arms of the study {name!r}: {'; '.join(found)}")
        if arm_name is not None and arm_name != self.arm_name:
            with self.access.writing() as transaction:
                transaction.update(settings=dumps(transaction.settings | {"arm_name": arm_name}))

    def __contains__(self, episode: Name) -> bool:
        with self.access.reading() as transaction:
            return transaction.find(episode) is not None

    def __iter__(self) -> Iterator[AnyName]:
        return (entry.episode for entry in self.summary())

    def __getitem__(self, episode: Name) -> Episode:
        """An episode that exists. Raises InputError for any other."""
        with self.access.reading() as transaction:
            return Episode(self.access, transaction.episode(episode).name)

    def __repr__(self) -> str:
        return f"<Study {self.name!r} in {self.access.database.label}>"

    @property
    def space(self) -> Space:
        with self.access.reading() as transaction:
            return transaction.space

    @property
    def arms(self) -> Arms | None:
        """Its list, retired arms too; None if it has only a space."""
        with self.access.reading() as transaction:
            return transaction.listed

    @property
    def arm_name(self) -> str:
        with self.access.reading() as transaction:
            return str(transaction.settings.get("arm_name", ""))

    @property
    def retired(self) -> tuple[AnyName, ...]:
        with self.access.reading() as transaction:
            return tuple(compress(transaction.listed.names if transaction.listed else (), ~transaction.active))

    @property
    def history(self) -> History:
        """Every episode, open or closed, in the order in which they were created."""
        with self.access.reading() as transaction:
            rows = transaction.episodes()
            transaction.load_all(rows)
        return history_of_rows(transaction, rows)

    @property
    def open_episodes(self) -> tuple[AnyName, ...]:
        """Those that are neither closed, paused nor finished tests that were imported."""
        return tuple(entry.episode for entry in self.summary() if entry.state == "open")

    @property
    def strategy(self) -> tuple[Policy, Source]:
        """The policy in use, and the learner or fixed transfer."""
        return self.access.strategy(self.space)

    @property
    def visitors(self) -> Visitors:
        """What a server answers visitors through, many at a time."""
        return Visitors(self.access)

    def acting_as(self, user: str) -> "Study":
        """The same study, with changes logged under another name."""
        study = copy.copy(self)
        study.access = self.access.acting_as(user)
        return study

    def changes(self, episode: Name | None = None) -> list[Change]:
        """Who changed what and when, the latest first: in the whole study, or in one episode."""
        with self.access.reading() as transaction:
            return changes_of(transaction, None if episode is None else transaction.episode(episode).key)

    def erase(self, visitor: str | int) -> int:
        """Forget a visitor, and return how many assignments they had. The counts stay."""
        return self.visitors.erase(visitor)

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Copy the SQLite database, with all its studies, to a new file. Others may go on using it meanwhile."""
        self.access.database.back_up(path)

    def summary(self) -> list[Entry]:
        """A line for each episode, in order. It reads no periods and fits nothing, so it is quick."""
        with self.access.reading() as transaction:
            return entries(transaction)

    def episode(
        self,
        name: Name,
        *,
        arms: Arms | Space | None = None,
        payoff: ArrayLike | Mapping[Name, float] | None = None,
        allowed: Iterable[Name] | None = None,
        features: Features | None = None,
        control: Name | None = None,
        aim: str | None = None,
        limits: Mapping[str, Limit] | None = None,
        min_days: int | None = None,
        split: str | ArrayLike | Mapping[Name, float] | None = None,
        defer: bool = False,
        distinct: bool = False,
    ) -> Episode:
        """Get or create. Names that read the same, such as 5 and "5", are one episode.

        Its options are stored with it, and what is left out stays as it was. `split` is how trials were meant to be
        shared where slopewise made no plan: "even", or each arm's share.
        A new name that differs from a known one only in case, spaces or leading zeros must be called `distinct`.
        With `defer`, a new one is stored only by its first decision or record, and not if that is refused.
        """
        given: dict[str, Any] = {
            "arms": arms,
            "distinct": distinct or None,
            "payoff": payoff,
            "allowed": allowed,
            "features": features,
            "control": control,
        }
        given |= {"aim": aim, "limits": limits, "min_days": min_days, "split": split}
        if any(value is not None for value in given.values()):
            return Episode(self.access, self.describe({name: given})[0])
        with self.access.reading() as transaction:
            (row,) = transaction.named([name])
        return Episode(self.access, row.name if row.id or defer else self.describe({name: {}})[0])

    def describe(self, episodes: Mapping[Name, Mapping[str, Any]]) -> list[AnyName]:
        """`episode` for many at once, all or none: maps each name to its options. Returns the names as stored.

        The further option `open=True` opens an imported, paused or closed episode again, and `paused=True` has
        visitors get the control, uncounted. The safeguards of `allocate` are options too.
        """
        check_distinct(_mapping(episodes, _OPTIONS))
        options = {episode_key(name): {} if own is None else own for name, own in episodes.items()}
        with self.access.writing() as transaction:
            rows = transaction.named(list(episodes), distinct_among(options))
            transaction.save(*revise_all(transaction, rows, options))
        return [row.name for row in rows]

    def plan(
        self,
        trials: Mapping[Name, int],
        *,
        batch: Name | None = None,
        min_share: float | None = None,
        max_share: float | None = None,
        holdout: float | None = None,
        max_loss: float | None = None,
        describe: Mapping[Name, Mapping[str, Any]] | None = None,
        progress: Callable[[float], object] | None = None,
        dry_run: bool = False,
    ) -> dict[AnyName, dict[AnyName, int]]:
        """Share out each episode's trials, as its `allocate` would, and store all the plans or none.

        Episodes that are new are created. `describe` is as for that method, and is stored only with the plans.
        `progress` is given the share done. With `dry_run` nothing is stored.
        """
        check_distinct(_mapping(trials, "trials must map each episode to how many it gets"))
        if progress is not None and not callable(progress):
            raise InputError(f"progress must be a function of the share done, not {progress!r}")
        counts = {episode_key(name): checks.whole(n, f"the trials of episode {name!r}") for name, n in trials.items()}
        options = {episode_key(n): own for n, own in _mapping(describe or {}, _OPTIONS).items()}
        if extra := options.keys() - counts.keys():
            raise InputError(f"describe names {some(sorted(extra))}, which this plan does not")
        period = unnamed_for_all() if batch is None else batch

        def compute(looked: Looked) -> list[Decision]:
            request = Request(min_share, max_share, holdout, max_loss)
            return Cohort(looked.cores).split([counts[row.key] for row in looked.rows], request, progress)

        if not trials:
            return {}
        note = "Planned" + ("" if batch is None else f" {text_of(batch)}")
        with in_bulk(len(trials)):
            splits = decide(self.access, list(trials), compute, period, True, options, False, note, dry_run)
        return {name: splits[key] for name, key in zip(trials, counts, strict=True)}

    def explain(
        self, episodes: Iterable[Name] | None = None, progress: Callable[[float], object] | None = None
    ) -> dict[AnyName, Explanation]:
        """Explanations of many episodes, by default the open ones, each as its own `explain` would give it."""
        asked = self.open_episodes if episodes is None else distinct_names(episodes, "episode")
        with self.access.reading() as transaction:
            known = {row.key: row for row in transaction.episodes(list(map(episode_key, asked)))}
            names = [(known.get(episode_key(name)) or transaction.episode(name)).name for name in asked]
        if not names:
            return {}
        with in_bulk(len(names)):
            return dict(zip(names, Cohort(look(self.access, names).cores).explain(progress), strict=True))

    def gain(self) -> Gain:
        """What the episodes that have a control have earned, over what the control alone would have."""
        with self.access.reading() as transaction:
            rows = [row for row in transaction.episodes() if row.traits.control is not None]
            transaction.load_all(rows)
            planned = standing(plans_of(transaction, rows))
        return gain_over_controls(rows, planned)

    def add_arm(
        self, name: Name, *, coords: ArrayLike | None = None, payoff: float | None = None, group: Name | None = None
    ) -> None:
        """Offer a new arm, or a retired one again. A numeric name is its own coordinate by default."""
        with self.access.writing() as transaction:
            place = find_arm(arms := listed_arms(transaction), name)
            if place is None:
                extend_list(transaction, with_arm(arms, name, coords, payoff, group))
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
        with self.access.writing() as transaction:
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
            dry_run: only give the account.
        """
        check_distinct(checked_history(history, late=True).episodes)
        if replace and stale:
            raise InputError("a file either corrects the study or is older; give only one of `replace` and `stale`")
        with in_bulk(len(history)), self.access.writing(commit=not dry_run) as transaction:
            account = store_history(transaction, history, Said(batch, replace, stale, extra), add_arms, distinct)
        if not dry_run:
            self.visitors.reconsider(history.episodes)
        return account

    def export(self, path: str | os.PathLike[str], *, audit: bool = False) -> None:
        """Write every episode's counts as CSV, which `read_history` and `slopewise study import` read back.

        With `audit` it writes every plan, outcome and assignment instead, with the probabilities.
        """
        from slopewise.study.audit import write_audit
        from slopewise.study.export import write_export

        with self.access.reading() as transaction:
            rows = transaction.episodes()
            transaction.load_all(rows)
            if audit:
                write_audit(transaction, rows, path)
            else:
                write_export(transaction, rows, path)


def _mapping(given: object, wanted: str) -> Mapping[Name, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"{wanted}, not be a {type(given).__name__}")
    return given


def studies_in(database: Database) -> list[str]:
    with database.reading() as connection:
        return study_names(connection)
