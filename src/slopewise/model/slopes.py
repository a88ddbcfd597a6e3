"""The steepest slope of a curve over all pairs of arms."""

import numpy as np

from slopewise.compiled.jit import kernel
from slopewise.compiled.types import Floats
from slopewise.model.arms import Arms


@kernel
def steepest(lows: Floats, highs: Floats, distances: Floats) -> float:
    """The least slope that a curve inside these intervals needs. NaN marks an arm to pass over."""
    slope = 0.0
    for i in range(len(lows)):
        for j in range(len(lows)):
            if lows[j] - highs[i] > slope * distances[i, j] and i != j:
                slope = (lows[j] - highs[i]) / distances[i, j]
    return slope


def steepest_slopes(arms: Arms, lows: Floats, highs: Floats | None = None) -> Floats:
    """`steepest` for each row; without `highs`, the rows are exact."""
    distances = np.array(arms.distances)
    lows = np.array(lows, order="C")
    if highs is None:
        highs = lows
    else:
        highs = np.array(highs, order="C")
    return np.array([steepest(low, high, distances) for low, high in zip(lows, highs, strict=True)])
