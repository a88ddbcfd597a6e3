"""What the server and the command need of a study, beside what every user does."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from slopewise.model.history import History
from slopewise.study.access import Access, checked_user, in_bulk
from slopewise.study.database.changes import changed_since, latest_change
from slopewise.study.database.plans import last_planned, unplanned
from slopewise.study.database.removing import delete_empty_study
from slopewise.study.database.sessions import begin_session, end_session, user_of_session
from slopewise.study.database.summary import episode_names
from slopewise.study.database.transaction import study_names
from slopewise.study.imports.account import Account
from slopewise.study.imports.importing import store_history
from slopewise.study.imports.incoming import ImportOptions
from slopewise.study.refusals import OnRefusal
from slopewise.study.schedule import Schedule, plan_period
from slopewise.study.visitors import Visitors


class Stamp(NamedTuple):
    """A study's counters. While they all stay the same, so do its results.

    Attributes:
        change: the number of the latest entry in the log of changes, or 0.
        revision: rises when the stored fits become invalid.
        recorded: rises with the trials and outcomes that are recorded or served.
        edits: rises when what an episode offers its visitors may have changed.
    """

    change: int
    revision: int
    recorded: float
    edits: int


class Service:
    """The operations on a study that the server and the command need, as `Study.service` gives them.

    They cover planning on a schedule, answering visitors, watching for changes, and the console's sessions. Any method
    that uses the database may raise StorageError.
    """

    def __init__(self, access: Access) -> None:
        self._access = access

    @property
    def location(self) -> str:
        """The path of the SQLite file, or the database's address without its password."""
        return self._access.database.label

    @property
    def seed(self) -> int:
        """The seed in use: the one given when the study was opened, or else the stored one."""
        return self._access.seed

    def prepare(self) -> None:
        """Upgrade the database, and switch a SQLite file to write-ahead logging, so that writers block no reader."""
        self._access.database.read_beside_writers()

    def discard_if_empty(self) -> None:
        """Delete the study if it has no episodes, and its SQLite file too if that was made for it alone."""
        database = self._access.database
        with self._access.writing() as transaction:
            if episode_names(transaction):
                return
            delete_empty_study(transaction)
            is_unused = not study_names(transaction.connection)
        if is_unused and database.is_new_file:
            Path(database.label).unlink()

    def restore(self, history: History) -> Account:
        """Import another study's export, without checking its names for misspellings.

        Args:
            history: the export's counts.

        Returns:
            The account of the rows that were new, known, corrected or left out.

        Raises:
            InputError: the history has another family of rewards, or conflicts with what the study has.
        """
        with in_bulk(len(history)), self._access.writing() as transaction:
            return store_history(transaction, history, ImportOptions(distinct=True, is_restoring=True))

    def on_lock_wait(self, observe: Callable[[float], object]) -> None:
        """Set the function that observes waits for the write lock, in place of any earlier one.

        Args:
            observe: is called with the length of each wait, in seconds.
        """
        self._access.database.waited = observe

    def visitors(
        self, on_no_winner: Callable[[str], object] | None = None, schedule: Schedule | None = None
    ) -> Visitors:
        """Return a new object that assigns arms to visitors and credits their outcomes.

        Args:
            on_no_winner: if given, no visitor waits for a winner to be stored. It is called with the episode's key,
                and the visitor gets a stand-in arm meanwhile.
            schedule: the server's schedule, by which episodes are about to be planned.
        """
        return Visitors(self._access, on_no_winner, schedule)

    def plan(self, schedule: Schedule, on_refusal: OnRefusal = None) -> int:
        """Plan the open episodes that lack a plan for the present period.

        Args:
            schedule: the length of a period, and the safeguards to apply.
            on_refusal: is called with the name of each episode that cannot be planned, and the reason. The others
                are then planned without it.

        Returns:
            The number of episodes that were planned; 0 if none is due, or if another process is planning them.

        Raises:
            InputError: an episode cannot be planned, and there is no `on_refusal`.
        """
        return plan_period(self._access, schedule, on_refusal)

    def unplanned(self, schedule: Schedule, most: int | None = None) -> int:
        """Return the number of open episodes that lack a plan for the present period.

        Args:
            schedule: says which period is the present one.
            most: the number at which to stop counting; by default all are counted.
        """
        with self._access.reading() as transaction:
            return len(unplanned(transaction, schedule.period(time.time()), most))

    def last_planned(self) -> float | None:
        """Return when the open episode with the oldest plan was last planned, in Unix time; None if none has a plan."""
        with self._access.reading() as transaction:
            return last_planned(transaction)

    def stamp(self) -> Stamp:
        """Return the study's present counters. Compare two stamps to see whether it changed between them."""
        with self._access.reading() as transaction:
            return Stamp(latest_change(transaction), transaction.revision, transaction.recorded, transaction.edits)

    def changed_since(self, stamp: Stamp) -> list[str | None]:
        """Return the keys of the episodes that have had a logged change since a stamp was taken.

        Args:
            stamp: an earlier result of `stamp`.

        Returns:
            Each key once, in no set order. None among them stands for a change to the whole study.
        """
        with self._access.reading() as transaction:
            return changed_since(transaction, stamp.change)

    def begin_session(self, key: bytes, user: str, seconds: float) -> None:
        """Store a session of the console, and delete those that have expired.

        Args:
            key: identifies the session.
            user: the name of whoever signed in.
            seconds: how long the session lasts from now.

        Raises:
            InputError: `user` is not text of 1 to 80 characters on one line.
        """
        user = checked_user(user)
        with self._access.writing() as transaction:
            begin_session(transaction, key, user, seconds)

    def user_of_session(self, key: bytes) -> str | None:
        """Return the user of the session with this key; None if it is unknown or has expired."""
        with self._access.reading() as transaction:
            return user_of_session(transaction, key)

    def end_session(self, key: bytes) -> None:
        """Delete the session with this key, if there is one."""
        with self._access.writing() as transaction:
            end_session(transaction, key)
