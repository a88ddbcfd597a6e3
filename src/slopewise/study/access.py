"""What a Study and its episodes share: the database, the policy and the learner."""

import gc
import getpass
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from slopewise.bandit.policies import as_policy
from slopewise.bandit.settings import decode_policy, decode_transfer
from slopewise.compiled.threads import SHARE
from slopewise.episode.terms import EARN
from slopewise.model.arms import Space
from slopewise.model.errors import InputError
from slopewise.policies.base import Policy
from slopewise.study.database.connection import Database
from slopewise.study.database.fits import Fit
from slopewise.study.database.transaction import Transaction
from slopewise.transfer.registry import Source, source_for

LONGEST_USER = 80


class Access:
    """One study's database and strategy. `policy`, `transfer` and `seed`, where given, override the stored ones."""

    def __init__(
        self,
        database: Database,
        name: str,
        policy: str | Policy | None,
        transfer: str | Source | None,
        seed: int | None,
        user: str | None = None,
    ) -> None:
        if user is None:
            self.user = _login_name()
        else:
            self.user = checked_user(user)
        self.database = database
        self.name = name
        self._policy = policy
        self._transfer = transfer
        self.fits: dict[str, Fit] = {}  # the latest that were used, by fold
        self.closings = -1, -1  # the revisions between which the study changed only by this object's closing episodes
        with self.reading() as transaction:
            self._stored = transaction.settings
            self.seed = transaction.seed if seed is None else int(seed)
            self.aim = self._stored.get("aim", EARN)
            if policy is not None or transfer is not None:
                self.strategy(transaction.space)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"a study holds connections, and cannot be pickled; open {self.name!r} again in the other process"
        )

    def acting_as(self, user: str) -> "Access":
        """Return a shallow copy whose changes are logged under another user's name."""
        other = object.__new__(Access)
        vars(other).update(vars(self), user=checked_user(user))
        return other

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        with self.database.reading() as connection:
            yield Transaction(connection, self.name)

    @contextmanager
    def writing(self, commit: bool = True) -> Iterator[Transaction]:
        with self.database.writing(self.name, commit) as connection:
            transaction = Transaction(connection, self.name, self.user)
            yield transaction
            transaction.finish()

    def strategy(self, space: Space) -> tuple[Policy, Source]:
        """Return the policy, and the learner or fixed transfer.

        They are decoded only to decide, so a study made with a user's own code can be read without that code.
        """
        if self._policy is None:
            policy = decode_policy(self._stored["policy"])
        else:
            policy = as_policy(self._policy)
        transfer = self._transfer
        if transfer is None:
            transfer = decode_transfer(self._stored["transfer"])
        return policy, source_for(transfer, policy, space, believed=True)

    def learns_as_stored(self, space: Space) -> bool:
        """Return whether this object learns what a process would that opened the study with no options."""
        try:
            stored = decode_transfer(self._stored["transfer"]), decode_policy(self._stored["policy"])
        except InputError:
            return False
        if self._policy is None and self._transfer is None:
            return True
        return source_for(*stored, space, True) == self.strategy(space)[1]


def checked_user(user: object) -> str:
    if not isinstance(user, str) or not 0 < len(user.strip()) <= LONGEST_USER or not user.isprintable():
        raise InputError(f"a user's name must be text of 1 to {LONGEST_USER} characters, on one line")
    return user.strip()


def _login_name() -> str:
    with suppress(KeyError, OSError, InputError):  # a container's user may have none
        return checked_user(getpass.getuser())
    return "unknown"


@contextmanager
def in_bulk(episodes: int) -> Iterator[None]:
    """Pause the cycle collector. Thousands of rows make no cycles, but would have it walk the heap many times."""
    paused = episodes > SHARE and gc.isenabled()
    if paused:
        gc.disable()
    try:
        yield
    finally:
        if paused:
            gc.enable()
