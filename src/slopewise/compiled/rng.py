"""Random numbers for kernels.

The generator is SplitMix64. Its whole state is one 64-bit integer, which is cheap to pass and to save, and its
n-th output can be had directly, which is how compared policies face the same rewards.
"""

import hashlib
import math
from typing import Any

import numpy as np

from slopewise.compiled.jit import inner
from slopewise.compiled.types import Floats, Seeds

STRIDE = np.uint64(0x9E3779B97F4A7C15)


@inner
def scramble(state: np.uint64) -> np.uint64:
    """Return SplitMix64's output for a state: its bits, mixed."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def derived(seed: int, number: int) -> int:
    """Return the seed of the `number`-th stream that is derived from `seed`."""
    return int.from_bytes(hashlib.blake2b(f"{seed} {number}".encode(), digest_size=8).digest())


@inner
def uniform_at(stream: np.uint64, place: int) -> float:
    """Number `place` of a stream, strictly between 0 and 1."""
    return (float(np.int64(scramble(stream + np.uint64(place) * STRIDE) >> np.uint64(12))) + 0.5) * 2.0**-52


def uniforms(seeds: Seeds, count: int) -> Floats:
    """Return `(len(seeds), count)` numbers, as `uniform_at` gives the first of each seed's stream."""
    states: Any = seeds[:, None] + np.arange(count, dtype=np.uint64) * STRIDE
    return np.asarray(((scramble(states) >> np.uint64(12)) + 0.5) * 2.0**-52)


@inner
def uniform(rng: Seeds) -> float:
    rng[0] += STRIDE
    return uniform_at(rng[0], 0)


@inner
def normal_from(radius: float, angle: float) -> float:
    """A standard normal from two uniforms (Box and Muller)."""
    return math.sqrt(-2 * math.log(radius)) * math.cos(2 * math.pi * angle)


@inner
def normal(rng: Seeds) -> float:
    return normal_from(uniform(rng), uniform(rng))


@inner
def gamma(rng: Seeds, shape: float) -> float:
    """A gamma variate of unit scale, for shape ≥ 1 (Marsaglia and Tsang)."""
    centre = shape - 1 / 3
    width = 1 / math.sqrt(9 * centre)
    while True:
        x = normal(rng)
        cube = (1 + width * x) ** 3
        if cube <= 0:
            continue
        u = uniform(rng)
        if u < 1 - 0.0331 * x**4 or math.log(u) < x * x / 2 + centre * (1 - cube + math.log(cube)):
            return centre * cube


@inner
def takes_tie(rng: Seeds, ties: int) -> bool:
    """Whether the latest of `ties` equal candidates replaces the one held, so that all are equally likely."""
    return ties == 1 or uniform(rng) * ties < 1
