"""Pooling counts without a kernel, so that reading a file needs no compiler."""

from typing import Any

import numpy as np

from slopewise.compiled.types import Floats, Ints


def between(trials: Any, total: Any, more_trials: Any, more_total: Any) -> Any:
    """Return what pooling two samples adds to their scatters (Chan's update). Takes numbers or arrays."""
    difference = total / np.maximum(trials, 1) - more_total / np.maximum(more_trials, 1)
    return difference**2 * trials * more_trials / np.maximum(trials + more_trials, 1)


def pooled(counts: Floats, groups: Ints) -> Floats:
    """`(3, rows, ...)` counts, summed within the groups 0, 1, 2, … that their rows belong to."""
    whole = np.zeros((3, groups.max(initial=-1) + 1, *counts.shape[2:]))
    np.add.at(whole[0], groups, counts[0])
    np.add.at(whole[1], groups, counts[1])
    apart = counts[1] / np.maximum(counts[0], 1) - (whole[1] / np.maximum(whole[0], 1))[groups]
    np.add.at(whole[2], groups, counts[2] + counts[0] * apart**2)
    return whole


def summed(by_period: Floats) -> Floats:
    """Return `(…, 3, K)` counts over all periods, from `(…, T, 3, K)`."""
    sums: Floats = np.ascontiguousarray(by_period.sum(axis=-3))
    trials = by_period[..., 0, :]
    means = sums[..., 1, :] / np.maximum(sums[..., 0, :], 1)
    apart = by_period[..., 1, :] / np.maximum(trials, 1) - means[..., None, :]
    sums[..., 2, :] += np.einsum("...tk,...tk,...tk->...k", trials, apart, apart)
    return sums


def squares_of(counts: Floats) -> Floats:
    return np.asarray(counts[2] + counts[1] ** 2 / np.maximum(counts[0], 1))


def padded(values: Any, arms: int, filler: float = 0.0) -> Floats:
    """Values by arm along the last axis, with `filler` for the arms that were added since."""
    known = np.array(values, np.float64)
    if known.shape[-1] == arms:
        return known
    whole = np.full((*known.shape[:-1], arms), filler)
    whole[..., : known.shape[-1]] = known
    return whole
