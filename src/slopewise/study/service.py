"""What the server and the command need of a study, beside what every user does."""

import time
from collections.abc import Callable
from typing import NamedTuple

from slopewise.model.history import History
from slopewise.study.access import Access, checked_user, in_bulk
from slopewise.study.database.changes import changed_since, latest_change
from slopewise.study.database.plans import last_planned, unplanned
from slopewise.study.database.sessions import begin_session, end_session, user_of_session
from slopewise.study.imports.account import Account
from slopewise.study.imports.importing import store_history
from slopewise.study.imports.incoming import ImportOptions
from slopewise.study.refusals import OnRefusal
from slopewise.study.schedule import Schedule, plan_period
from slopewise.study.visitors import Visitors


class Stamp(NamedTuple):
    """A study's counters. While they all stay the same, so do its results."""

    change: int
    revision: int
    recorded: float
    edits: int


class Service:
    """Planning on a schedule, answering visitors, watching for changes, and the console's sessions."""

    def __init__(self, access: Access) -> None:
        self._access = access

    @property
    def location(self) -> str:
        """The path of the SQLite file, or the database's address without its password."""
        return self._access.database.label

    @property
    def seed(self) -> int:
        return self._access.seed

    def prepare(self) -> None:
        """Upgrade the database, and set it up so that a writer holds up no reader."""
        self._access.database.read_beside_writers()

    def restore(self, history: History) -> Account:
        """Import another study's export, whose names are taken as they are."""
        with in_bulk(len(history)), self._access.writing() as transaction:
            return store_history(transaction, history, ImportOptions(distinct=True, is_restoring=True))

    def on_lock_wait(self, observe: Callable[[float], object]) -> None:
        """Have `observe` told the seconds of each wait for the write lock."""
        self._access.database.waited = observe

    def visitors(
        self, on_no_winner: Callable[[str], object] | None = None, schedule: Schedule | None = None
    ) -> Visitors:
        return Visitors(self._access, on_no_winner, schedule)

    def plan(self, schedule: Schedule, on_refusal: OnRefusal = None) -> int:
        """Plan the episodes that lack a plan for the present period, and return how many."""
        return plan_period(self._access, schedule, on_refusal)

    def unplanned(self, schedule: Schedule, most: int | None = None) -> int:
        """Return how many open episodes lack a plan for the present period, counting up to `most`."""
        with self._access.reading() as transaction:
            return len(unplanned(transaction, schedule.period(time.time()), most))

    def last_planned(self) -> float | None:
        """Return when the open episode with the oldest plan was last planned, in Unix time."""
        with self._access.reading() as transaction:
            return last_planned(transaction)

    def stamp(self) -> Stamp:
        with self._access.reading() as transaction:
            return Stamp(latest_change(transaction), transaction.revision, transaction.recorded, transaction.edits)

    def changed_since(self, stamp: Stamp) -> list[str | None]:
        """Return the keys of the episodes that have had a logged change since, and None if the whole study has."""
        with self._access.reading() as transaction:
            return changed_since(transaction, stamp.change)

    def begin_session(self, key: bytes, user: str, seconds: float) -> None:
        user = checked_user(user)
        with self._access.writing() as transaction:
            begin_session(transaction, key, user, seconds)

    def user_of_session(self, key: bytes) -> str | None:
        with self._access.reading() as transaction:
            return user_of_session(transaction, key)

    def end_session(self, key: bytes) -> None:
        with self._access.writing() as transaction:
            end_session(transaction, key)
