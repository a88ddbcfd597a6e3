"""How a period's trials came to their arms, which decides what they can prove."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from itertools import repeat

import numpy as np

from slopewise.compiled.types import Floats, Ints


class Design(IntEnum):
    """How a period's trials were assigned to arms. The numbers are stored, so they must not change."""

    SPLIT = 1  # each trial went to an arm by chance, or by slopewise's choice
    SWITCHBACK = 2  # all went to one arm, which was drawn at random; the period is then one observation
    ORDINARY = 3  # somebody chose the arm, for reasons that may also have moved the rewards


def designs_of(known: Mapping[str, Design], keys: Sequence[str], trials: Floats, of_one_arm: Design) -> Ints:
    """Return each period's design: the one that is `known` for its key, or else what its `(T, K)` trials suggest.

    That is SPLIT if several arms were tried, and else `of_one_arm`. But a lone period with two, between ordinary
    ones, is the day on which the price was changed.
    """
    arms_tried = (trials > 0).sum(axis=1)
    suggested = np.where(arms_tried == 1, int(of_one_arm), int(Design.SPLIT))
    stated: Ints | int = 0
    if known:
        stated = np.fromiter(map(known.get, keys, repeat(0)), np.int64, len(keys))
    designs = np.where(stated, stated, suggested)
    is_ordinary = designs == int(Design.ORDINARY)
    if len(keys) > 2 and of_one_arm == Design.ORDINARY and is_ordinary.any():
        neighbours = np.pad(is_ordinary, 1, mode="reflect")
        designs[neighbours[:-2] & neighbours[2:] & (arms_tried == 2) & (stated == 0)] = of_one_arm
    return designs


def randomised_designs(keys: Sequence[str], trials: Floats) -> dict[str, Design]:
    """Return the designs of periods that are said to be randomised, from their `(T, K)` trials."""
    designs = {int(design): design for design in Design}
    codes = designs_of({}, keys, trials, Design.SWITCHBACK).tolist()
    return dict(zip(keys, map(designs.__getitem__, codes), strict=True))
