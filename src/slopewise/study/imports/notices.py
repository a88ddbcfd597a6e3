"""What an import has to tell a person, beside what it changed."""

import difflib
import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from slopewise.model.errors import some
from slopewise.model.names import AnyName, loose_key, text_of
from slopewise.model.periods import is_own
from slopewise.model.wording import counted
from slopewise.study.database.plans import is_ahead
from slopewise.study.database.summary import episode_names
from slopewise.study.database.transaction import Transaction
from slopewise.study.imports.account import Account, first_lines
from slopewise.study.imports.incoming import Imported

MOST_COMPARISONS = 200_000  # of a new name with an old one
ALIKE = 0.85  # as difflib measures it: "mugg" is 0.86 like "mug"


def notices_of(
    transaction: Transaction, episodes: Sequence[Imported], written: Collection[tuple[int, str]], account: Account
) -> list[str]:
    """Return sentences. `written` has the episodes' ids and the periods whose counts change."""
    rows = {episode.row.id: episode.row for episode in episodes}
    unplanned = defaultdict(set)
    left_out = defaultdict(set)
    for number, key in written:
        row = rows[number]
        is_running = not (row.closed or row.traits.paused)
        if is_running and row.traffic_record.planned and key not in row.state.log.designs and not is_own(key):
            unplanned[key].add(number)
        if key in row.state.log.traffic.left_out:
            left_out[key].add(number)
    notices = []
    if unplanned:
        count = counted(len(set().union(*unplanned.values())), "episode")
        notices.append(f"No plan matches {some(sorted(unplanned), 5)} in {count}, so that adds nothing to the gain.")
    if left_out:
        notices.append(f"The new counts of {some(sorted(left_out), 5)} stay left out until you accept that period.")
    if ahead := sorted(filter(is_ahead, {key for _, key in written})):
        notices.append(f"{ahead[-1]} has not come yet; check the file's dates.")
    return notices + _lookalikes(transaction, account.new_episodes)


def on_confirming(account: Account) -> list[str]:
    """Return a sentence on what waits for the user's confirmation, if anything does."""
    if account.is_confirmed or not account.code:
        return []
    lines = "; ".join(first_lines([*account.losses, *account.revalued]))
    if account.losses:
        problem = "This file would take stored results away, as one does that is cut short or begins in mid-day"
    else:
        problem = "This file would change what past trials earned, so those payoffs are left as they were"
    return [f"{problem}: {lines}. If that is right, `confirm` {account.code}"]


def _lookalikes(transaction: Transaction, new: Sequence[AnyName]) -> list[str]:
    """Names that differ in their digits, such as toys-11 and toys-12, are taken to be meant."""
    if not new or len(new) == transaction.size():
        return []
    by_digits: dict[str, dict[str, AnyName]] = defaultdict(dict)
    are_new = set(new)
    for name in episode_names(transaction):
        if name not in are_new:
            by_digits[_digits(name)][loose_key(text_of(name))] = name
    notices = []
    for name in new[: MOST_COMPARISONS // transaction.size() + 1]:
        known = by_digits.get(_digits(name), {})
        for near in difflib.get_close_matches(loose_key(text_of(name)), known, 1, ALIKE):
            notices.append(f"The episode {name!r} is new; did you mean {known[near]!r}?")
    return first_lines(notices)


def _digits(name: AnyName) -> str:
    return re.sub(r"\D", "", text_of(name))
