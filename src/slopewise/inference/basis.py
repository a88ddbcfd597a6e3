"""Curves over a space, from smooth to rough. They are fixed at *anchors*, and interpolated between those."""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from slopewise.compiled.blas import one_thread
from slopewise.compiled.types import Floats, Ints
from slopewise.model.axes import distances_between

RANK = 32  # shapes that arms share: more follow rougher curves, and make every step slower

# The broad prior's variances, of arcsin √p. Larger ones explore more.
BROAD_LEVEL = 0.08  # of the level that all arms share
BROAD_SHAPE = 0.05  # of the smoothest shape; the n-th has 1 / n² of it


class Basis(NamedTuple):
    shapes: Floats  # (points, rank); over the anchors they are orthogonal, of mean square 1, and the first is constant
    bands: Ints  # (rank,) shapes in one band share a variance
    variances: Floats  # (rank,) under the broad prior


class Interpolation:
    """Ordinary kriging under an exponential kernel. On a line that is about straight lines, and level past the ends.

    Anchors without axes are only names, which say nothing of one another.
    """

    def __init__(self, anchors: Floats) -> None:
        self.anchors = anchors
        count = len(anchors)
        distances = distances_between(anchors, anchors)
        self._reach = distances.max() or 1.0
        self.closeness: Floats
        if anchors.shape[1]:
            self.closeness = np.exp(-distances / self._reach)
        else:
            self.closeness = np.eye(count)
        system = np.block([[self.closeness + 1e-10 * np.eye(count), np.ones((count, 1))], [np.ones(count), 0]])
        with one_thread():
            self._inverse = np.linalg.inv(system)

    def weights(self, points: Floats) -> tuple[Floats, Floats]:
        """Each point's `(A,)` weights on the anchors, and the variance that they leave, where an anchor's own is 1."""
        near = np.ones((len(points), len(self.anchors) + 1))
        if points.shape[1]:
            near[:, :-1] = np.exp(-distances_between(points, self.anchors) / self._reach)
        else:
            near[:, :-1] = 0
        solved = near @ self._inverse
        return solved[:, :-1], np.maximum(1 - (solved * near).sum(axis=1), 0)

    def roughness(self, values: Floats) -> float:
        """Return the factor that scales the kriging variance to `(A, columns)` values, summed over the columns."""
        return float(values.var(axis=0).sum() / max(1 - self.closeness.mean(), 1e-12))

    @cached_property
    def shapes(self) -> Floats:
        """`(A, RANK − 1)` at most: the kernel's leading eigenvectors, other than the constant."""
        count = len(self.anchors)
        centred = self.closeness - self.closeness.mean(axis=0)
        centred -= centred.mean(axis=1, keepdims=True)
        # Sinking the constant keeps it out of the top, however close together some anchors lie.
        with one_thread():
            axes: Floats = np.linalg.eigh(centred - 1 / count)[1]
        if self.anchors.shape[1]:
            kept = min(count, RANK) - 1
        else:
            kept = 0
        return axes[:, ::-1][:, :kept] * math.sqrt(count)


def interpolation_of(anchors: Floats) -> Interpolation:
    return _interpolation(anchors.tobytes(), anchors.shape)


@lru_cache(maxsize=16)
def _interpolation(anchors: bytes, shape: tuple[int, int]) -> Interpolation:
    return Interpolation(np.frombuffer(anchors).reshape(shape))


def banded(shapes: Floats) -> Basis:
    """A basis of the constant and `shapes`, which must come in falling order of importance. A band is an octave."""
    ranks = np.arange(1, shapes.shape[1] + 1)
    return Basis(
        np.column_stack([np.ones(len(shapes)), shapes]),
        np.concatenate([[0], 1 + np.log2(ranks).astype(np.int64)]),
        np.concatenate([[BROAD_LEVEL], BROAD_SHAPE / ranks**2]),
    )


def farthest_points(points: Floats, count: int) -> Ints:
    """Return the sorted indices of `count` points that cover the rest, by farthest-point sampling."""
    picked = [0]
    apart = np.full(len(points), math.inf)
    while len(picked) < count:
        apart = np.minimum(apart, ((points - points[picked[-1]]) ** 2).sum(axis=1))
        picked.append(int(apart.argmax()))
    return np.sort(picked)
