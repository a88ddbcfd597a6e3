"""What each episode of a study learns from the others.

No episode may learn from its own counts, and a fit for each would be slow. So the running episodes are dealt into
*folds*, as are the finished ones, and each fold learns from every episode outside it. An episode's fold follows from
its position alone, so it gets the same answer whether it is asked for singly or with all the rest.
"""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slopewise.compiled.rng import derived
from slopewise.episode.chooser import Chooser
from slopewise.episode.search import chooser_class, is_search
from slopewise.model.history import History, history_of
from slopewise.model.names import AnyName
from slopewise.model.placing import is_among
from slopewise.model.transfer import Transfer
from slopewise.study.access import Access
from slopewise.study.arms import ensure_arms, offered_in, terms_of
from slopewise.study.database.counts import arms_by_arrival
from slopewise.study.database.fits import Fit, stamp_of, stored_transfer
from slopewise.study.database.loading import bare_episodes, bare_or_new, whole, with_counts
from slopewise.study.database.plans import with_decisions
from slopewise.study.database.rows import LISTED, EpisodeRow
from slopewise.study.database.transaction import Transaction
from slopewise.transfer.base import Learner
from slopewise.transfer.placing import placed_all
from slopewise.transfer.registry import apply

# More folds learn from more episodes, and take as many fits.
EACH_ALONE = 16  # episodes in a study, up to which each is a fold of its own
MANY_EPISODES = 200
FOLDS = 4
FOLDS_OF_MANY = 2
STALE = 0.05  # the share of a fit's trials that may be recorded before it is learned again: speed against lag
KEPT_FITS = 32  # memory against reading or learning again


class LoadedEpisodes(NamedTuple):
    """Some episodes as they were read, each with the chooser that works on its state."""

    rows: list[EpisodeRow]
    choosers: list[Chooser]
    unstored_fits: dict[str, Fit]  # what had to be learned for them and may be stored, by fold


def load_read_only(access: Access, names: Sequence[AnyName], is_closing: bool = False) -> LoadedEpisodes:
    """Return these episodes with their latest decisions, ready to be explained. Nothing is stored."""
    with access.reading() as transaction:
        rows = with_decisions(transaction, with_counts(transaction, bare_or_new(transaction, names)))
        for row in rows:
            ensure_arms(transaction, row)
        refit = Refit(access, transaction, rows, is_closing=is_closing)
        if transaction.space.variance == 0 or len(transaction.space.axes) > 1:
            for row in refit.searches():  # only a search reports the order of its results
                row.state.order = arms_by_arrival(transaction, row.id)
    return refit.learned()


class Refit:
    """All that some episodes learn from. It is read in one go, and `learned` does the fitting after the transaction.

    By then the transaction can run no query, but it still holds the study's settings and revision as they were read.

    Args:
        rows: with their counts.
        are_changed: whether the rows differ from what is stored in a way that makes every earlier fit invalid.
        is_closing: whether an episode is being closed. A fit from before this process's latest closings is then good
            enough: the verdicts came from it, and a fit for each closing would be slow.
    """

    def __init__(
        self,
        access: Access,
        transaction: Transaction,
        rows: list[EpisodeRow],
        are_changed: bool = False,
        is_closing: bool = False,
    ) -> None:
        self._access = access
        self._transaction = transaction
        self._rows = rows
        self._are_changed = are_changed
        self._terms = terms_of(transaction, rows)
        self._policy, self._source = access.strategy(transaction.space)
        self._is_shared = access.learns_as_stored(transaction.space)
        self._size = max(transaction.size(), *(row.position + 1 for row in rows))
        self._folds: dict[str, list[int]] = defaultdict(list)
        for place, row in enumerate(rows):
            self._folds[fold_of(row, self._size)].append(place)
        self._known = self._standing_transfers(is_closing)
        self._teachers: list[tuple[EpisodeRow, str]] = []
        if self._folds.keys() - self._known.keys():
            self._teachers = self._read_teachers()

    def searches(self) -> list[EpisodeRow]:
        """Return the rows whose chooser will be a Search."""
        pairs = zip(self._rows, self._terms, strict=True)
        return [row for row, terms in pairs if is_search(row.arms, self._policy, terms)]

    def learned(self) -> LoadedEpisodes:
        """Learn what is not yet known, and return the episodes with their choosers."""
        fits = {fold: self._fit_for(fold) for fold in self._folds if fold not in self._known}
        if not self._are_changed:
            self._access.fits = dict([*self._access.fits.items(), *fits.items()][-KEPT_FITS:])
        transfers = self._known | {fold: fit.transfer for fold, fit in fits.items()}
        choosers: dict[int, Chooser] = {}
        for fold, places in self._folds.items():
            rows = [self._rows[place] for place in places]
            placed = placed_all(transfers[fold], [row.arms for row in rows], [row.traits.features for row in rows])
            choosers.update((place, self._chooser(place, own)) for place, own in zip(places, placed, strict=True))
        may_store = self._is_shared and not self._are_changed and isinstance(self._source, Learner)
        unstored_fits = fits if may_store else {}
        return LoadedEpisodes(self._rows, [choosers[place] for place in sorted(choosers)], unstored_fits)

    def _chooser(self, place: int, transfer: Transfer) -> Chooser:
        row = self._rows[place]
        terms = self._terms[place]
        seed = derived(self._access.seed, row.position)
        kind = chooser_class(row.arms, self._policy, terms)
        return kind(row.paid, self._policy, transfer, row.state, seed, offered_in(self._transaction, row), terms)

    def _standing_transfers(self, is_closing: bool) -> dict[str, Transfer]:
        """Return the transfer of each fold that needs no new fit."""
        if isinstance(self._source, Transfer):
            return dict.fromkeys(self._folds, self._source)
        if self._are_changed:
            return {}
        known = {fold: transfer for fold in self._folds if (transfer := self._standing_transfer(fold))}
        first, last = self._access.closings  # revisions between which this process only closed episodes
        if is_closing and last == self._transaction.revision:
            for fold, fit in self._access.fits.items():
                if fit.recorded == self._transaction.recorded and fit.revision >= first:
                    known[fold] = fit.transfer
        return known

    def _standing_transfer(self, fold: str) -> Transfer | None:
        """Return a fold's transfer if one was learned lately enough: the stored one, or else this process's own.

        A stored fit may lag behind the counts by STALE. One in memory may do so only if this process has a learner of
        its own, since processes that learn alike should give the same answers.
        """
        transaction = self._transaction

        def is_fresh(revision: int, recorded: float, trials: float) -> bool:
            return revision == transaction.revision and transaction.recorded - recorded <= STALE * trials

        kept = self._access.fits.get(fold)
        stamp = stamp_of(transaction, fold) if self._is_shared else None
        if stamp and is_fresh(*stamp):
            if kept is None or kept[:3] != stamp:
                kept = self._access.fits[fold] = Fit(*stamp, stored_transfer(transaction, fold))
            return kept.transfer
        if kept:
            trials_that_allow_lag = 0 if self._is_shared else kept.trials
            if is_fresh(kept.revision, kept.recorded, trials_that_allow_lag):
                return kept.transfer
        return None

    def _read_teachers(self) -> list[tuple[EpisodeRow, str]]:
        """Return every episode that has trials, in order, with its fold."""
        everyone = self._rows + with_counts(self._transaction, bare_episodes(self._transaction, apart_from=self._rows))
        if not isinstance(self._source, Learner):  # a user's own may look at anything
            whole(self._transaction, everyone)
        everyone.sort(key=lambda row: row.position)
        return [(row, fold_of(row, self._size)) for row in everyone if np.count_nonzero(row.state.counts[0])]

    def _fit_for(self, fold: str) -> Fit:
        """Return a new fit to all the episodes outside this fold."""
        transaction = self._transaction
        history = history_of_rows(transaction, [row for row, own in self._teachers if own != fold])
        return Fit(
            transaction.revision, transaction.recorded, float(history.lengths.sum()), apply(self._source, history)
        )


def fold_of(row: EpisodeRow, size: int) -> str:
    """Return the name of an episode's fold, in a study of so many."""
    if size <= EACH_ALONE:
        return f"episode {row.position}"
    count = FOLDS_OF_MANY if size > MANY_EPISODES else FOLDS
    turn = zlib.crc32(b"%d" % (row.position // count)) >> 8  # the order of episodes may have a pattern
    kind = "finished" if row.closed or row.dormant else "running"
    return f"{kind} {(row.position + turn) % count + 1} of {count}"


def history_of_rows(transaction: Transaction, rows: Sequence[EpisodeRow]) -> History:
    listed = transaction.listed
    if listed and not all(row.origin == LISTED or is_among(row.arms, listed) for row in rows):
        listed = None
    return history_of(transaction.space, [row.name for row in rows], [row.past for row in rows], listed)
