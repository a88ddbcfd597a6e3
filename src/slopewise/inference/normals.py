"""The standard normals that curves are drawn with. They are fixed, so that the same counts give the same figures.

They lie on a lattice, which covers the space far more evenly than random points: a thousand of them are as accurate
as many times that number of random draws.
"""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from slopewise.compiled.types import Floats

DRAWS = 1024
COARSE = 4  # every fourth draw is a lattice too
# Point i has the coordinates i × GENERATOR / DRAWS, modulo 1. Each entry was picked in turn as the one that gives both
# lattices the least worst-case error. Any further dimensions are shuffled.
GENERATOR = np.array([1, 367, 415, 467, 133, 217, 209, 263, 63, 245, 229, 425, 143, 25, 187, 351, 461])


@lru_cache(maxsize=8)
def lattice(dimensions: int, variants: int = 1, every: int = 1) -> tuple[Floats, Floats]:
    """Return `(variants, D)` even shares of [0, 1], and `(variants, dimensions, D)` normals that go with them.

    D is DRAWS / `every`. The variants are the same lattice, shifted at random.
    """
    rng = np.random.default_rng(0)
    count = DRAWS // every
    ranks = rng.permuted(np.tile(np.arange(count), (dimensions + 1, 1)), axis=1)
    ranks[: len(GENERATOR)] = GENERATOR[: dimensions + 1, None] * np.arange(count)
    shifts = rng.integers(count, size=(variants, dimensions + 1, 1))
    offsets = (np.arange(variants)[:, None, None] + 0.5) / variants
    shares = ((ranks + shifts) % count + offsets) / count
    return shares[:, 0], ndtri(shares[:, 1:])
