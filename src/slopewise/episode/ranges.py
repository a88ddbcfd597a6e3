"""An episode over a whole space, with no list. Its arms are points that cover the space, and more near the best."""

import math
from collections.abc import Mapping

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model.arms import Arms, Space
from slopewise.model.axes import Axis, distances_between, even_shares
from slopewise.model.errors import InputError
from slopewise.model.names import plain
from slopewise.model.placing import is_relative, joined_arms, subset

# Points to begin with. More find narrower peaks, and cost trials.
LINE_POINTS = 33  # on one axis
POINTS = 128  # on several
FINEST = 1 / 1024  # of an axis, between points that are added
MOST_POINTS = 1000  # past that, a record counts for the nearest
RIPE = 200  # trials of a point from which its neighbourhood is worth a closer look; four times as many halve the gap


def first_points(space: Space) -> Arms:
    """Return every point of the space if they are few, and else some that are evenly spaced."""
    axes = list(space.axes.values())
    count = LINE_POINTS if len(space.axes) == 1 else POINTS
    if not axes:
        raise InputError("a space without axes has no points to choose from; give its arms, as space.arms(names=...)")
    if is_relative(space):
        raise InputError("a relative axis places an episode's arms among themselves, so it needs a list of arms")
    if math.prod(axis.size for axis in axes) <= POINTS:
        sizes = [int(axis.size) for axis in axes]
        return _at_shares(space, (np.array(list(np.ndindex(*sizes))) + 0.5) / sizes)
    return _at_shares(space, even_shares(count, len(axes)))


def refined(arms: Arms, trials: Floats) -> Arms:
    """Return the arms, with new points halfway from the most tried one to its neighbours along each axis.

    The more trials that point has had, the closer to it a new one may lie.
    """
    best = int(trials.argmax())
    if trials[best] < RIPE or arms.coords is None or len(arms) >= MOST_POINTS:
        return arms
    axes = list(arms.space.axes.values())
    finest = max(math.sqrt(RIPE / trials[best]) / (2 * LINE_POINTS), FINEST)
    shares = np.column_stack([axis.shares(column) for axis, column in zip(axes, arms.coords.T, strict=True)])
    apart = shares - shares[best]
    steps = []
    for k, axis in enumerate(axes):
        if not (isinstance(axis, Axis) or axis.ordered):
            continue
        for side in (-1, 1):
            ahead = np.linalg.norm(apart[side * apart[:, k] > 0], axis=1)
            if len(ahead) and ahead.min() > 2 * finest:
                steps.append(side * ahead.min() / 2 * np.eye(len(axes))[k])
    if not steps:
        return arms
    near = _at_shares(arms.space, np.clip(shares[best] + steps, 0, 1))
    fresh = [place for place, site in enumerate(near.sites) if site not in arms.sites]
    if fresh:
        return joined_arms(arms, subset(near, fresh))
    return arms


def with_point(arms: Arms, point: object) -> tuple[Arms, int]:
    """The arms with this point of their space among them, and its position."""
    if isinstance(point, Mapping):
        point = arms.space.point_of(point)
    if point in arms:
        return arms, arms.position(point)
    own = arms.space.arms([plain(point)])
    assert arms.points is not None
    assert own.points is not None
    distances = distances_between(own.points, arms.points)[0]
    if distances.min() < 1e-9 or (len(arms) >= MOST_POINTS and arms.variance != 0):
        return arms, int(distances.argmin())
    return joined_arms(arms, own), len(arms)


def _at_shares(space: Space, shares: Floats) -> Arms:
    pairs = zip(space.axes.values(), shares.T, strict=True)
    columns = [list(map(axis.value, axis.coords_at(own).tolist())) for axis, own in pairs]
    if len(columns) == 1:
        return Arms(list(dict.fromkeys(columns[0])), space=space)
    return Arms(list(dict.fromkeys(zip(*columns, strict=True))), space=space)
