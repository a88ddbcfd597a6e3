"""Keeping off offer a mistyped price that an import has added to an episode's own arms."""

from itertools import compress

import numpy as np

from slopewise.compiled.types import Bools
from slopewise.study.arms import arm_name_of
from slopewise.study.changes import Snapshot
from slopewise.study.database.loading import bare_episodes, with_counts
from slopewise.study.database.rows import LISTED, RANGED, EpisodeRow
from slopewise.study.database.saving import save
from slopewise.study.database.transaction import Transaction
from slopewise.study.imports.account import first_lines
from slopewise.study.prices import UNCONFIRMED_REMEDY, far_prices, main_prices, too_far
from slopewise.study.settings import hold_far_prices


def hold_new_prices(
    transaction: Transaction, rows: list[EpisodeRow], as_read: list[Snapshot], is_stored: list[bool]
) -> list[str]:
    """Mark the far prices that have only ordinary sales as unconfirmed, and return a notice for each episode.

    Call this once the import is written. `as_read` and `is_stored` are the episodes as they were before it.
    """
    trusted = {}
    for row, before, was_stored in zip(rows, as_read, is_stored, strict=True):
        if row.origin in (LISTED, RANGED) or (was_stored and row.arms is before.arms):
            continue
        arm_name = arm_name_of(transaction, row)
        if was_stored:
            is_trusted = _was_trusted(row, before)
        else:
            is_trusted = main_prices(row.arms, arm_name, row.traits.control)
        if not is_trusted.all() and far_prices(row.arms, arm_name, ~is_trusted, is_trusted).any():
            trusted[row.key] = set(compress(row.arms.names, is_trusted))
    if not trusted:
        return []
    notices = []
    reread = with_counts(transaction, bare_episodes(transaction, list(trusted)))  # now with the file's counts
    for row in reread:
        row.traits = row.traits._replace(unconfirmed=None)  # those that were held before are judged again
        hold_far_prices(transaction, row, trusted[row.key], confirm=())
        if held := [row.arms.names[arm] for arm in row.traits.unconfirmed or ()]:
            notices.append(f"episode {row.name!r} cannot be planned yet: {too_far(held, UNCONFIRMED_REMEDY)}")
    save(transaction, reread)
    return first_lines(notices)


def _was_trusted(row: EpisodeRow, before: Snapshot) -> Bools:
    """Return the arms that the episode had before, but for those that waited to be confirmed."""
    is_trusted = np.array([name in before.arms for name in row.arms.names])
    is_trusted[list(row.traits.unconfirmed or ())] = False
    return is_trusted
