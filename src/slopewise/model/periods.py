"""Periods: stretches, such as days, in which all arms share the same conditions."""

import datetime
import re
import secrets
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Floats, Ints
from slopewise.model.errors import InputError
from slopewise.model.names import AnyName, key_of

START = "(start)"  # what came before an episode's first plan, and was given no period


class Periods(NamedTuple):
    """A history's counts by period: a row for each period of each episode, an episode's oldest first."""

    episodes: Ints  # (rows,) positions in the history
    names: tuple[AnyName, ...]
    trials: Floats  # (rows, K)
    totals: Floats
    scatter: Floats


def periods_from(episodes: Sequence[AnyName], names: Sequence[AnyName], counts: Floats) -> Periods:
    """From rows in any order of episodes, with `(3, rows, K)` counts."""
    if len(names) != len(episodes):
        raise InputError(f"there are {len(names)} period names for {len(episodes)} rows of trials")
    seen = Counter(zip(episodes, map(period_key, names), strict=True))
    if len(seen) < len(names):
        raise InputError("episode {!r} has two rows for the period {!r}".format(*seen.most_common(1)[0][0]))
    positions = {name: place for place, name in enumerate(dict.fromkeys(episodes))}
    owners = np.array([positions[name] for name in episodes], np.int64)
    order = np.argsort(owners, kind="stable")
    return Periods(owners[order], tuple(names[row] for row in order.tolist()), *counts[:, order])


def periods_of(periods: Periods, picked: Ints, episodes: int) -> Periods:
    """Those of the episodes at the positions `picked`, out of this many."""
    starts = np.searchsorted(periods.episodes, np.arange(episodes + 1)).tolist()
    rows = [row for episode in picked.tolist() for row in range(starts[episode], starts[episode + 1])]
    owners = np.repeat(np.arange(len(picked)), np.diff(starts)[picked])
    return Periods(owners, tuple(periods.names[row] for row in rows), *np.array(periods[2:])[:, rows])


def unnamed(plan: int) -> str:
    """The name of the period that an episode's unnamed plan opens."""
    return f"(plan {plan})"


def unnamed_for_all() -> str:
    """The name of the period that an unnamed plan of many episodes opens in all of them."""
    return f"(plan of {datetime.datetime.now(datetime.UTC):%Y-%m-%d %H:%M:%S} {secrets.token_hex(3)})"


def grown(periods: int) -> str:
    """The name of the period that imported totals grew in, without a plan, after this many periods."""
    return f"(import {max(periods, 1) + 1})"


def resumed(periods: int) -> str:
    """The name of the period that takes over from an open one which has grown old, after this many periods."""
    return f"(after {periods})"


def is_unplanned(name: AnyName) -> bool:
    return isinstance(name, str) and (name == START or bool(re.fullmatch(r"\(after \d+\)", name)))


def is_own(key: str) -> bool:
    """Whether a period's name was made up within its episode, so that another's of that name is another time."""
    return is_unplanned(key) or bool(re.fullmatch(r"\((plan|import) \d+\)", key))


@lru_cache(maxsize=4096, typed=True)
def _key(name: AnyName) -> str:
    if name != name or not (key := key_of(name)):
        raise InputError(f"a period cannot be named {name!r}")
    return key


def period_key(name: AnyName) -> str:
    """Names that read the same are one period."""
    try:
        return _key(name)
    except TypeError:
        raise InputError(f"a period's name must be text, a number, a date or a tuple of those, not {name!r}") from None
