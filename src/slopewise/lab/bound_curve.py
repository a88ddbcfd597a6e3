"""What knowing the slope is worth: the lower bound as L grows."""

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.lab.panels import Panel, Series
from slopewise.model.arms import Arms
from slopewise.model.slopes import steepest_slopes
from slopewise.theory.bound import lower_bound

POINTS = 24


def bound_against_slope(arms: Arms, means: Floats) -> Panel:
    least = float(steepest_slopes(arms, means[None])[0]) or 1e-3
    # Once the nearest arms may differ by the whole range of means, a slope says little more.
    loose = float(np.ptp(means) / arms.distances[arms.distances > 0].min(initial=np.inf))
    slopes = np.geomspace(least, 2 * max(loose, 2 * least), POINTS)
    series = [
        Series("C(means, L)", slopes, [lower_bound(arms, means, slope).constant for slope in slopes]),
        Series("L unknown", slopes[[0, -1]], [lower_bound(arms, means).constant] * 2, style="dashed"),
    ]
    return Panel(
        "bound", "What knowing L is worth", x_label="L", y_label="least regret / log T", series=series, x_scale="log"
    )
