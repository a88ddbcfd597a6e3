"""What a Study and its episodes share: the database, the strategy, and the transfers already fitted."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from slopewise.bandit import settings
from slopewise.bandit.policies import as_policy
from slopewise.compiled.threads import SHARE, in_threads, thread_count
from slopewise.episode.past import history_of
from slopewise.model.arms import Arms
from slopewise.model.names import AnyName
from slopewise.model.transfer import Transfer
from slopewise.policies.base import Policy
from slopewise.study.database.connection import Database
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.transaction import Transaction
from slopewise.study.outlook import Lesson, Outlook
from slopewise.transfer.base import Learner
from slopewise.transfer.levelling import levelled
from slopewise.transfer.registry import Source, apply, source_for

KEPT_LESSONS = 32  # memory against fitting again
# Episodes that are planned together are dealt into folds, and each fold learns from the rest, so that no episode's
# counts shape its own prior. More folds learn from more episodes, and take as many fits.
FOLDS, FEW_FOLDS, MANY_EPISODES = 4, 2, 200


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
        self._lessons: dict[object, Lesson] = {}
        with self.reading() as transaction:
            self._stored, self.seed = transaction.settings, transaction.seed if seed is None else int(seed)
            if policy is not None or transfer is not None:
                self.strategy(transaction.arms)

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        with self.database.reading() as connection:
            yield Transaction(connection, self.name)

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        with self.database.writing(self.name) as connection:
            yield Transaction(connection, self.name)

    def strategy(self, arms: Arms) -> tuple[Policy, Source]:
        """Only deciding needs these, so a study made with a user's own code can be read without it."""
        policy = settings.decode_policy(self._stored["policy"]) if self._policy is None else as_policy(self._policy)
        transfer = settings.decode_transfer(self._stored["transfer"]) if self._transfer is None else self._transfer
        return policy, source_for(transfer, policy, arms)

    def outlooks(
        self, names: Sequence[AnyName], prepare: Callable[[Transaction, list[EpisodeRow]], object] | None = None
    ) -> list[Outlook]:
        """These episodes as they stand, in groups that each learn from every episode outside the group.

        The database is read in one go, and all fitting comes after. `prepare` may change the rows that were read.
        """
        with self.reading() as transaction:
            rows = transaction.named(names, add=False)
            transaction.load_unfolded(rows)
            if prepare:
                prepare(transaction, rows)
            # What a lone episode learns holds until another episode changes.
            key = (
                (rows[0].id, transaction.revision - rows[0].revision, len(transaction.arms)) if len(rows) == 1 else None
            )
            lesson, (policy, source) = self._lessons.get(key), self.strategy(transaction.arms)
            rest = [] if lesson else transaction.episodes(apart_from=rows)
            (transaction.load_unfolded if isinstance(source, Learner | Transfer) else transaction.load_all)(rest)
            if not lesson and not isinstance(source, Learner | Transfer):
                transaction.load_all(rows)
        count = min(len(rows), FEW_FOLDS if len(rows) + len(rest) > MANY_EPISODES else FOLDS)
        folds = (np.random.default_rng(0).permutation(len(rows)) % count).tolist()  # a list's order may have a pattern

        def outlook(fold: int) -> Outlook:
            others = [*rest, *(row for row, own in zip(rows, folds, strict=True) if own != fold)]
            learned = lesson or _learn(transaction.arms, source, sorted(others, key=lambda row: row.position))
            if key is not None:
                self._lessons = dict([*self._lessons.items(), (key, learned)][-KEPT_LESSONS:])
            return Outlook(
                transaction.arms,
                transaction.active,
                policy,
                learned,
                self.seed,
                [row for row, own in zip(rows, folds, strict=True) if own == fold],
            )

        return in_threads(
            outlook, range(count), thread_count() if isinstance(source, Learner) and len(rows) > SHARE else 1
        )


def _learn(arms: Arms, source: Source, rows: list[EpisodeRow]) -> Lesson:
    names, pasts = [row.name for row in rows], [row.past for row in rows]
    history, effects = levelled(arms, names, pasts)
    own = not isinstance(source, Learner | Transfer)  # a user's learner gets the counts as they were recorded
    transfer = apply(source, history_of(arms, names, pasts) if own else history, arms)
    return Lesson(transfer, effects, history.payoffs is not None)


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
