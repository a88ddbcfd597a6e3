"""The point of most promise in a space that has no list."""

import math
from collections.abc import Callable, Collection

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model.arms import Space
from slopewise.model.axes import Axis
from slopewise.search.guide import Guide, sites_of
from slopewise.search.surface import Candidates, Surface

FAR_CANDIDATES = 110  # drawn from anywhere
NEAR_CANDIDATES = 200  # drawn near the best results
WIDEST_MOVE = 0.5  # the largest standard deviation of a move from one of those, as a share of the range
FINE = 1 / 50  # the step under which an axis counts as a range
EDGE = 0.7  # nats against the end of a range, where a process is always most in doubt
# Shares of a range: the first radius, which has gone after this many trials for each range; and the largest.
COARSE = 0.22
COARSE_TRIALS = 8
PLATEAU = 0.3
LEADERS = 4
JITTER = 0.1  # of a range, about its middle, so that seeds begin differently


def starts_of(guide: Guide | None, surface: Surface, tried: Floats) -> Floats:
    """The coordinates to look near: the best of those that were `tried`, and then past episodes' best."""
    leaders = tried[surface.leaders()[:LEADERS]]
    if guide is None:
        return leaders
    return np.vstack([leaders, *(own.best for own in guide.episodes[::-1])])


def proposal(
    space: Space,
    surface: Surface,
    starts: Floats,
    pending: Candidates,
    taken: Collection[bytes],
    candidates_at: Callable[[Floats], Candidates],
    rng: np.random.Generator,
) -> Floats | None:
    """Return the next point's coordinates, or None if every candidate is `taken` (keys from `sites_of`)."""
    from scipy.spatial.distance import cdist

    axes = list(space.axes.values())
    ordered, steps = np.array([(isinstance(axis, Axis) or axis.ordered, 1 / axis.size) for axis in axes]).T
    shares = rng.random((FAR_CANDIDATES, len(axes)))
    ranges = steps < FINE
    shares[0, ordered > 0] = 0.5 + JITTER * (2 * shares[0, ordered > 0] - 1)
    if len(starts):
        near = np.column_stack([axis.shares(column) for axis, column in zip(axes, starts.T, strict=True)])
        near = near[np.append(np.arange(len(near)), (len(near) * rng.random(NEAR_CANDIDATES) ** 2).astype(int))]
        near = np.where(np.isnan(near), rng.random(near.shape), near)
        anew = rng.random(near.shape)
        moves = rng.random(near.shape) < rng.choice([1.0, 2.0, len(axes) / 2, len(axes)], (len(near), 1)) / len(axes)
        moves[: len(starts)] = False
        moved = near + np.maximum(WIDEST_MOVE * rng.random((len(near), 1)) ** 2, steps) * rng.standard_normal(
            near.shape
        )
        moved = np.where(ordered, 1 - np.abs(1 - np.abs(moved)), anew)  # turned back at the ends
        shares = np.vstack([shares, np.where(moves, moved, near).clip(0, 1)])
    coords = np.column_stack([axis.coords_at(column) for axis, column in zip(axes, shares.T, strict=True)])
    candidates = candidates_at(coords)
    promise = surface.promise(candidates, pending)
    known = np.vstack([surface.tried.places.points, pending.places.points])
    if len(known) and ranges.any():
        if radius := _radius(surface, int(ranges.sum())):
            promise *= -np.expm1(-((cdist(candidates.places.points, known).min(axis=1) / radius) ** 4))
        promise *= np.exp(-EDGE * ((2 * shares[:, ranges] - 1) ** 4).sum(axis=1))
    order = np.argsort(-promise, kind="stable")
    return next((coords[row] for row in order if sites_of(candidates.points[row : row + 1])[0] not in taken), None)


def _radius(surface: Surface, ranges: int) -> float:
    """How near a tried point another is not worth trying.

    It shrinks as the search goes on, but not below the size of the plateaus on which good results have been equal.
    """
    from scipy.spatial.distance import cdist

    points = surface.tried.places.points
    scores = surface.scores
    radius = COARSE * max(1 - len(surface.all_scores) / (COARSE_TRIALS * ranges), 0)
    if len(np.unique(scores)) < len(scores):
        apart = cdist(points, points)
        if (tied := (scores[:, None] == scores) & (apart > 0) & (scores >= np.median(scores))).any():
            radius = max(radius, min(float(np.quantile(apart[tied], 0.75)) / math.sqrt(ranges), PLATEAU))
    return radius * math.sqrt(ranges)
