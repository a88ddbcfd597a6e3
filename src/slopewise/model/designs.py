"""How a period's trials came to their arms, which decides what they can prove."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from itertools import repeat

import numpy as np

from slopewise.compiled.types import Floats, Ints


class Design(IntEnum):
    """The values are stored."""

    SPLIT = 1  # each trial went to an arm by chance, or by slopewise's choice
    SWITCHBACK = 2  # all went to one arm, which was drawn at random; the period is then one observation
    ORDINARY = 3  # somebody chose the arm, for reasons that may also have moved the rewards


def designs_of(known: Mapping[str, Design], keys: Sequence[str], trials: Floats, of_one_arm: Design) -> Ints:
    """Return each period's design: the one that is `known` for its key, or else what its `(T, K)` trials suggest.

    That is SPLIT if several arms were tried, and else `of_one_arm`.
    """
    suggested = np.where(np.einsum("tk->t", np.sign(trials)) == 1, int(of_one_arm), int(Design.SPLIT))
    if not known:
        return suggested
    stated = np.fromiter(map(known.get, keys, repeat(0)), np.int64, len(keys))
    return np.where(stated, stated, suggested)


def randomised_designs(keys: Sequence[str], trials: Floats) -> dict[str, Design]:
    """Return the designs of periods that are said to be randomised, from their `(T, K)` trials."""
    has_one_arm = (np.count_nonzero(trials, axis=1) == 1).tolist()
    return dict(zip(keys, map((Design.SPLIT, Design.SWITCHBACK).__getitem__, has_one_arm), strict=True))
