"""What a search has found so far, for a page or a plot."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model.arms import Space
from slopewise.model.names import AnyName
from slopewise.search.surface import Candidates, Surface

FEWEST_RESULTS = 8  # before which nothing is said of which axes matter
PROBES = 64  # points at which each axis is varied


class Summary(NamedTuple):
    """The course of a search.

    Attributes:
        settings: those that were tried, in the order of their first results.
        results: each one's average, times any payoff; NaN if it only failed, or broke a limit.
        best_so_far: the best of those results up to each; NaN before the first.
        values: for each axis, each setting's value on it.
        log_axes: the names of the axes that have a log scale.
        importance: each axis's share of how much the results vary, the largest first; empty while there are few.
    """

    settings: list[AnyName]
    results: list[float]
    best_so_far: list[float]
    values: Mapping[str, list[AnyName]]
    log_axes: list[str]
    importance: Mapping[str, float]


def importance_of(
    space: Space, surface: Surface, tried: Floats, candidates_at: Callable[[Floats], Candidates]
) -> dict[str, float]:
    """Return each axis's total effect: how much the estimate changes when only that axis is drawn anew (Jansen, 1999).

    Values are drawn from those of the `tried` coordinates, so that the estimates stay near what is known.
    """
    count, width = tried.shape
    if count < FEWEST_RESULTS or width < 2:
        return {}
    rng = np.random.default_rng(0)
    first, second = tried[rng.integers(count, size=(2, PROBES, width)), np.arange(width)]
    varied = [np.where(np.arange(width) == axis, second, first) for axis in range(width)]
    estimates = surface.estimates(candidates_at(np.vstack([first, *varied])))[0].reshape(width + 1, PROBES)
    effects = ((estimates[1:] - estimates[0]) ** 2).mean(axis=1)
    if not effects.any():
        return {}
    shares = dict(zip(space.axes, (effects / effects.sum()).tolist(), strict=True))
    return dict(sorted(shares.items(), key=lambda pair: -pair[1]))
