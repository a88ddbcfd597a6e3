"""Curves over the arms, from smooth to rough, and the broad prior that needs no history."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from slopewise.compiled.blas import one_thread
from slopewise.compiled.types import Floats, Ints
from slopewise.model.arms import Arms
from slopewise.model.transfer import Mixture

RANK = 32  # shapes that arms share: more follow rougher curves, and make every step slower
BROAD_LEVEL, BROAD_SHAPE, BROAD_NUGGET = 0.08, 0.05, 0.03  # variances of arcsin √p; larger explores more


class Basis(NamedTuple):
    shapes: Floats  # (K, rank), orthogonal, each of mean square 1; the first is constant
    bands: Ints  # (rank,) shapes in one band share a variance
    variances: Floats  # (rank,) under the broad prior


@lru_cache(maxsize=8)
def _smooth_shapes(points: bytes, count: int) -> Floats:
    where = np.frombuffer(points).reshape(count, -1)
    distances = np.sqrt(sum((axis[:, None] - axis) ** 2 for axis in where.T))
    closeness = np.exp(-distances / distances.max())
    closeness -= closeness.mean(axis=0)
    closeness -= closeness.mean(axis=1, keepdims=True)
    # Sinking the constant keeps it out of the top, however close together some arms lie.
    with one_thread():
        axes: Floats = np.linalg.eigh(closeness - 1 / count)[1]
    return axes[:, ::-1][:, : min(count, RANK) - 1] * math.sqrt(count)


@lru_cache(maxsize=8)
def smooth_basis(arms: Arms) -> Basis:
    """The leading eigenvectors of a distance kernel, in bands of an octave. Without coordinates, the level alone."""
    if arms.points is None or len(arms) == 1:
        return banded(np.zeros((len(arms), 0)))
    return banded(_smooth_shapes(arms.points.tobytes(), len(arms)))


def banded(shapes: Floats) -> Basis:
    """A basis of the constant and `shapes`, which must come in falling order of importance."""
    ranks = np.arange(1, shapes.shape[1] + 1)
    return Basis(
        np.column_stack([np.ones(len(shapes)), shapes]),
        np.concatenate([[0], 1 + np.log2(ranks).astype(np.int64)]),
        np.concatenate([[BROAD_LEVEL], BROAD_SHAPE / ranks**2]),
    )


def broad_prior(arms: Arms, centre: float = math.pi / 4, scale: float = 1.0) -> Mixture:
    """A prior that expects little: any level, mild smoothness, and room for each arm to stand out."""
    basis = smooth_basis(arms)
    nugget = BROAD_NUGGET if arms.points is not None else BROAD_NUGGET + BROAD_SHAPE
    return Mixture(
        np.zeros(1),
        np.full((1, len(arms)), centre),
        np.array([basis.shapes * np.sqrt(basis.variances) * scale]),
        np.full((1, len(arms)), nugget * scale**2),
    )


def joined(parts: list[Mixture], weights: list[float]) -> Mixture:
    """One mixture from single Gaussians, whose ranks may differ."""
    rank = max(part.factors.shape[2] for part in parts)
    factors = np.zeros((len(parts), parts[0].factors.shape[1], rank))
    for place, part in enumerate(parts):
        factors[place, :, : part.factors.shape[2]] = part.factors[0]
    centres, nuggets = np.concatenate([p.centres for p in parts]), np.concatenate([p.nuggets for p in parts])
    return Mixture(np.log(weights), centres, factors, nuggets)
