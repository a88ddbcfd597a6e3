"""What a Study and its episodes share: the database, the strategy, and the transfers already fitted."""

from collections.abc import Iterator
from contextlib import contextmanager

from slopewise.model.arms import Arms
from slopewise.model.transfer import Transfer
from slopewise.model.types import Name
from slopewise.policies.base import Policy
from slopewise.policies.registry import as_policy
from slopewise.storage import settings
from slopewise.storage.database import Database
from slopewise.storage.ledger import Ledger
from slopewise.transfer.registry import Source, apply, source_for

KEPT_TRANSFERS = 32  # memory against fitting again


class Store:
    """`policy`, `transfer` and `seed`, where given, stand in for the stored ones."""

    def __init__(
        self,
        database: Database,
        name: str,
        policy: str | Policy | None,
        transfer: str | Source | None,
        seed: int | None,
    ) -> None:
        self.database, self.name, self._policy, self._transfer = database, name, policy, transfer
        self._transfers: dict[tuple[int, int, int], Transfer] = {}
        with self.reading() as ledger:
            self._stored, self.seed = ledger.settings, ledger.seed if seed is None else int(seed)
            if policy is not None or transfer is not None:
                self.strategy(ledger.arms)

    @contextmanager
    def reading(self) -> Iterator[Ledger]:
        with self.database.reading() as connection:
            yield Ledger(connection, self.name)

    @contextmanager
    def writing(self) -> Iterator[Ledger]:
        with self.database.writing() as connection:
            yield Ledger(connection, self.name)

    def strategy(self, arms: Arms) -> tuple[Policy, Source]:
        """Only deciding needs these, so a study made with a user's own code can be read without it."""
        policy = settings.decode_policy(self._stored["policy"]) if self._policy is None else as_policy(self._policy)
        transfer = settings.decode_transfer(self._stored["transfer"]) if self._transfer is None else self._transfer
        return policy, source_for(transfer, policy, arms)

    def inherited(self, episode: Name) -> tuple[Arms, Policy, Transfer]:
        """What an episode learns from the others. The fit runs outside any lock, and is kept until they change."""
        with self.reading() as ledger:
            row, arms = ledger.find(episode), ledger.arms
            own, revision = (0, 0) if row is None else (row.id, row.revision)
            transfer = self._transfers.get(key := (own, ledger.revision - revision, len(arms)))
            others = None if transfer else ledger.history(other for other in ledger.episodes() if other.id != own)
        policy, source = self.strategy(arms)
        if transfer is None:
            transfer = apply(source, others, arms)
            self._transfers = dict([*self._transfers.items(), (key, transfer)][-KEPT_TRANSFERS:])
        return arms, policy, transfer
