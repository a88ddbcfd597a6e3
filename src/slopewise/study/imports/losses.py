"""What an import would take away. Refunds take a little; a file that is cut short, or begins in mid-day, takes more."""

import hashlib
from collections.abc import Sequence

import numpy as np

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.model.cells import Cell, pool
from slopewise.model.names import text_of
from slopewise.study.imports.incoming import SO_FAR, Imported, Incoming

# A period loses much if it loses more than this share of its trials, and more than this many...
TRIALS_SHARE = 0.02
FEW_TRIALS = 2
# ...or more than this share of its rewards, and more than this many sales' worth.
REWARD_SHARE = 1 / 3
FEW_SALES = 4


def losses_of(
    episodes: Sequence[Imported], incoming: Incoming, before: Cell, after: Cell, is_checked: Bools, family: str
) -> list[str]:
    """Return a line for each row that the user has to confirm, given each incoming cell before and after.

    Those are the rows that are emptied, and those that fall in a period that loses much. A period is judged in each
    episode, and over all of them, where a little from each may add up. Rewards are also judged in each row,
    and for each arm of an episode. Only the `is_checked` cells count.
    """
    falls = is_checked & ((after.trials < before.trials) | (np.abs(after.total) < np.abs(before.total)))
    if not falls.any():
        return []
    periods = incoming.periods - SO_FAR  # from 0, as SO_FAR is negative
    _, episodes_periods = np.unique(incoming.owners * (periods.max() + 1) + periods, return_inverse=True)
    is_lost = (after.trials == 0) & (before.trials > 0)
    of_old_rows = after.where(before.trials > 0, before)
    for groups in (episodes_periods, periods):
        is_lost |= np.logical_or(*_loses_much(before, of_old_rows, groups, family))[groups]
    _, episodes_arms = np.unique(incoming.owners * (incoming.arms.max() + 1) + incoming.arms, return_inverse=True)
    for groups in (np.arange(len(falls)), episodes_arms):
        is_lost |= _loses_much(before, of_old_rows, groups, family)[1][groups]
    names = list(incoming.names.values())
    lines = []
    for place in np.flatnonzero(falls & is_lost).tolist():
        row = episodes[incoming.owners[place]].row
        period = ""
        if incoming.periods[place] != SO_FAR:
            period = f" period {text_of(names[incoming.periods[place]])!r},"
        arm = row.arms.names[incoming.arms[place]]
        lines.append(f"episode {row.name!r},{period} arm {arm!r}: {before.at(place)} would become {after.at(place)}")
    return lines


def _loses_much(before: Cell, after: Cell, groups: Ints, family: str) -> tuple[Bools, Bools]:
    """Return whether each group of cells loses much of its trials, and of its rewards.

    A cell that grows makes up for none that falls.
    """
    count = int(groups.max()) + 1
    whole = pool(before, groups, count)

    def lost(old: Floats, new: Floats) -> Floats:
        return np.bincount(groups, np.maximum(old - new, 0), count).astype(np.float64)

    sale = 1.0
    if family in ("gaussian", "exponential"):  # rewards are amounts, and their squares tell the size of one
        squares = np.nan_to_num(whole.scatter) + whole.total**2 / np.maximum(whole.trials, 1)
        sale = squares / np.maximum(np.abs(whole.total), 1e-300)
    most_trials = np.maximum(TRIALS_SHARE * whole.trials, FEW_TRIALS)
    most_reward = np.maximum(REWARD_SHARE * np.abs(whole.total), FEW_SALES * sale)
    lost_reward = lost(np.abs(before.total), np.abs(after.total))
    return lost(before.trials, after.trials) > most_trials, lost_reward > most_reward


def code_for(changes: Sequence[str]) -> str:
    """Return the code that confirms these very changes, and no others."""
    return hashlib.blake2b("\n".join(changes).encode(errors="replace"), digest_size=4).hexdigest()
