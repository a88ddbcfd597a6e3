"""Between a chance p and its angle arcsin √p, by polynomials. They are most of a decision's time from the C library."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from slopewise.compiled.jit import vector_inner

# Highest power first: arcsin √p / √p up to p = ½, and sin x / x in x².
_ARCSINE = tuple(
    Chebyshev.interpolate(lambda p: np.arcsin(np.sqrt(p)) / np.sqrt(p), 11, (0, 0.5))
    .convert(kind=Polynomial)
    .coef[::-1]
    .tolist()
)
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(7, -1, -1))


@vector_inner
def angle_of(chance: float) -> float:
    """To within 1e-10."""
    near = min(chance, 1 - chance)
    ratio = 0.0
    for coefficient in _ARCSINE:
        ratio = ratio * near + coefficient
    angle = math.sqrt(near) * ratio
    return angle if chance <= 0.5 else math.pi / 2 - angle


@vector_inner
def chance_of(angle: float) -> float:
    """To within 1e-10. It is level outside 0 to π/2."""
    x = min(max(angle, 0.0), math.pi / 2)
    ratio = 0.0
    for coefficient in _SINE:
        ratio = ratio * (x * x) + coefficient
    return (x * ratio) ** 2
