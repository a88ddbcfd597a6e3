"""What each episode of a study learns from the others.

No episode may learn from its own counts, and a fit for each would be slow. So the running episodes are dealt into
*folds*, as are the finished ones, and each fold learns from every episode outside it. An episode's fold follows from
its position alone, so it gets the same answer whether it is asked for singly or with all the rest.
"""

import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from slopewise.compiled.rng import derived
from slopewise.episode.chooser import Chooser
from slopewise.episode.search import core_type
from slopewise.episode.terms import Terms
from slopewise.model.history import History, history_of
from slopewise.model.names import AnyName
from slopewise.model.placing import is_among
from slopewise.model.transfer import Transfer
from slopewise.policies.base import Policy
from slopewise.study.access import Access
from slopewise.study.arms import ensure_arms, offered_in, terms_of
from slopewise.study.database.fits import Fit, stamp_of, stored_transfer
from slopewise.study.database.rows import LISTED, EpisodeRow
from slopewise.study.database.transaction import Transaction
from slopewise.transfer.base import Learner
from slopewise.transfer.placing import placed_all
from slopewise.transfer.registry import apply

# More folds learn from more episodes, and take as many fits.
EACH_ALONE, MANY_EPISODES = 16, 200  # in a study; up to the first, each is a fold of its own
FOLDS, FEW_FOLDS = 4, 2
STALE = 0.05  # the share of a fit's trials that may be recorded before it is learned again: speed against lag
KEPT_FITS = 32  # memory against reading or learning again


class Looked(NamedTuple):
    """Some episodes as they were read, each with its core."""

    rows: list[EpisodeRow]
    cores: list[Chooser]
    unstored: dict[str, Fit]  # what had to be learned for them and may be stored, by fold


def fold_of(row: EpisodeRow, size: int) -> str:
    if size <= EACH_ALONE:
        return f"episode {row.position}"
    count = FEW_FOLDS if size > MANY_EPISODES else FOLDS
    turn = zlib.crc32(b"%d" % (row.position // count)) >> 8  # the order of episodes may have a pattern
    return f"{'finished' if row.closed or row.dormant else 'running'} {(row.position + turn) % count + 1} of {count}"


def look(
    access: Access,
    names: Sequence[AnyName],
    prepare: Callable[[Transaction, list[EpisodeRow]], bool] | None = None,
    distinct: Collection[str] = (),
    closing: bool = False,
) -> Looked:
    """The database is read in one go, and all fitting comes after.

    `prepare` may change the rows that were read, and says whether they then teach something else.
    For `closing`, a fit from before this process's latest closings will do: the verdicts came from it, and a fit for
    each closing would be slow.
    """
    with access.reading() as transaction:
        rows = transaction.named(names, distinct)
        taught = prepare is not None and prepare(transaction, rows)
        for row in rows:
            ensure_arms(transaction, row)
        terms = {row.position: terms_of(transaction, row) for row in rows}
        (policy, source), size = (
            access.strategy(transaction.space),
            max(transaction.size(), *(row.position + 1 for row in rows)),
        )
        folds, shared = [fold_of(row, size) for row in rows], access.learns_as_stored(transaction.space)
        if isinstance(source, Transfer):
            known = dict.fromkeys(folds, source)
        else:
            known = {
                fold: fit for fold in set(folds) if not taught and (fit := _known(access, transaction, fold, shared))
            }
        if closing and (run := access.closings)[1] == transaction.revision:
            earlier = {fold: fit for fold, fit in access.fits.items() if fit.recorded == transaction.recorded}
            known |= {fold: fit.transfer for fold, fit in earlier.items() if fit.revision >= run[0]}
        missing, everyone = [fold for fold in dict.fromkeys(folds) if fold not in known], []
        if missing:
            rest = transaction.episodes(apart_from=rows)
            everyone = sorted(
                (row for row in (*rows, *rest) if row.state.counts[0].any()), key=lambda row: row.position
            )

    def learn(fold: str) -> Fit:
        others = [row for row in everyone if fold_of(row, size) != fold]
        history = history_of_rows(transaction, others)
        return Fit(transaction.revision, transaction.recorded, float(history.lengths.sum()), apply(source, history))

    learned = {fold: learn(fold) for fold in missing}
    if not taught:
        access.fits = dict([*access.fits.items(), *learned.items()][-KEPT_FITS:])
    cores: dict[int, Chooser] = {}
    for name in dict.fromkeys(folds):
        members = [row for row, own in zip(rows, folds, strict=True) if own == name]
        transfer = learned[name].transfer if name in learned else known[name]
        cores |= _cores(transaction, members, terms, policy, transfer, access.seed)
    storable = shared and not taught and isinstance(source, Learner)
    return Looked(rows, [cores[row.position] for row in rows], learned if storable else {})


def history_of_rows(transaction: Transaction, rows: Sequence[EpisodeRow]) -> History:
    listed = transaction.listed
    within = listed and all(row.origin == LISTED or is_among(row.arms, listed) for row in rows)
    return history_of(
        transaction.space, [row.name for row in rows], [row.past for row in rows], listed if within else None
    )


def _known(access: Access, transaction: Transaction, fold: str, shared: bool) -> Transfer | None:
    """A transfer that still stands. Where other processes learn alike, only a stored one may lag behind the counts."""

    def is_fresh(revision: int, recorded: float, trials: float) -> bool:
        return revision == transaction.revision and transaction.recorded - recorded <= STALE * trials

    kept = access.fits.get(fold)
    if shared and (stamp := stamp_of(transaction, fold)) and is_fresh(*stamp):
        if kept is None or kept[:3] != stamp:
            kept = access.fits[fold] = Fit(*stamp, stored_transfer(transaction, fold))
        return kept.transfer
    return kept.transfer if kept and is_fresh(kept.revision, kept.recorded, 0 if shared else kept.trials) else None


def _cores(
    transaction: Transaction,
    rows: list[EpisodeRow],
    all_terms: Mapping[int, Terms],
    policy: Policy,
    transfer: Transfer,
    seed: int,
) -> dict[int, Chooser]:
    """By position."""
    transfers = placed_all(transfer, [row.arms for row in rows], [row.traits.features for row in rows])
    cores = {}
    for row, own in zip(rows, transfers, strict=True):
        terms, word, offered = all_terms[row.position], derived(seed, row.position), offered_in(transaction, row)
        kind = core_type(row.arms, policy, terms)
        cores[row.position] = kind(row.paid, policy, own, row.state, word, offered, terms)
    return cores
