"""The order that a stated trend puts arms in."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from slopewise.compiled.types import Bools, Ints
from slopewise.model.arms import Arms


def group_codes(arms: Arms) -> Ints:
    """Each arm's group, numbered from 0 as they first appear. A trend ties arms that differ along its axis alone."""
    labels: Sequence[Any] = arms.groups or [0] * len(arms)
    if arms.trend is not None and arms.coords is not None and arms.coords.shape[1] > 1:
        others = arms.coords[:, [axis.trend is None for axis in arms.space.axes.values()]]
        labels = list(zip(labels, map(tuple, others.tolist()), strict=True))
    elif arms.groups is None:
        return np.zeros(len(arms), np.int64)
    codes = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    return np.array([codes[label] for label in labels], np.int64)


def falling_order(arms: Arms) -> Ints:
    """Positions, group by group, from the highest mean that the trend implies to the lowest; empty without a trend."""
    if arms.trend is None or arms.coords is None:
        return np.zeros(0, np.int64)
    direction = 1 if arms.trend == "decreasing" else -1
    along = arms.coords.sum(axis=1) * direction
    return np.lexsort((along, group_codes(arms))).astype(np.int64)


def under_trend(arms: Arms) -> Bools:
    """`(K, K)`: whether the trend says that the mean of arm j is at most that of arm i."""
    rank = np.argsort(falling_order(arms))
    codes = group_codes(arms)
    return np.asarray((rank[:, None] <= rank) & (codes[:, None] == codes))
