"""The problem: a space, and the points of it that an episode chooses among."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from slopewise.compiled.types import Bools, Floats
from slopewise.model import checks
from slopewise.model.axes import (
    SCALES,
    AnyAxis,
    Axis,
    Choices,
    Extent,
    as_axis,
    distances_between,
    extent_of,
    values_of,
)
from slopewise.model.errors import InputError, some, unknown
from slopewise.model.names import AnyName, Name, distinct_names, listed_names, plain
from slopewise.model.settings import setting_of

FAMILIES = ("bernoulli", "gaussian", "poisson", "exponential")
# Each family's index in FAMILIES, which is how kernels take it.
BERNOULLI = 0
GAUSSIAN = 1
POISSON = 2
EXPONENTIAL = 3

MOST_ARMS = 100_000
MOST_AXES = 100
MOST_COMPARED = 5_000  # arms, unless they are searched; structures are arms × arms matrices


class Space:
    """The axes, reward family and goal that all episodes share.

    Each episode has arms of its own in the space, and what is learned is a function over it.

    Args:
        axes: maps each name to an `Axis`, or to a list of values. Without any, arms are only names.
        family: "bernoulli" (any reward in [0, 1]), "gaussian", "poisson" or "exponential". The default is
            "bernoulli", or "gaussian" if a `variance` is given.
        goal: "max" to maximise the value (payoff × mean reward), or "min" to minimise it.
        variance: the variance of one Gaussian reward; estimated from the rewards if None. With 0, a repeat
            gives the same reward.

    Raises:
        InputError: if an axis or option is invalid, more than one axis has a trend, there are over 100 axes,
            or a `variance` is given for a family other than "gaussian".

    >>> space = Space({"share": Axis(0.5, 1)})
    >>> space.arms([0.75, 1], names=[2.99, 3.99]).points.ravel().tolist()
    [0.5, 1.0]
    """

    def __init__(
        self,
        axes: Mapping[str, Axis | Iterable[Name] | AnyAxis] | None = None,
        *,
        family: str | None = None,
        goal: str = "max",
        variance: float | None = None,
    ) -> None:
        if family is None:
            family = "bernoulli" if variance is None else "gaussian"
        if not isinstance(axes, Mapping | None) or not all(isinstance(name, str) for name in axes or ()):
            raise InputError(f"a space's axes must map names, as text, to axes or lists of values, not {axes!r:.80}")
        self.axes = {name: as_axis(axis, name) for name, axis in (axes or {}).items()}
        if len(self.axes) > MOST_AXES and not any(isinstance(axis, Extent) for axis in self.axes.values()):
            raise InputError(f"{len(self.axes)} axes are more than the limit of {MOST_AXES}")
        self.family = checks.one_of(family, "family", FAMILIES)
        self.goal = checks.one_of(goal, "goal", ("max", "min"))
        if variance is not None and family != "gaussian":
            raise InputError(f"variance applies to the gaussian family only, not to {family}")
        self.variance: float | None = None
        if variance is not None:
            self.variance = checks.number(variance, "variance", 0)
        trends = [axis.trend for axis in self.axes.values() if axis.trend]
        self.trend = next(iter(trends), None)
        if len(trends) > 1:
            raise InputError("only one axis can have a trend")
        self.relative_axes = [isinstance(axis, Axis) and axis.scale == "relative" for axis in self.axes.values()]
        self.groups: tuple[AnyName, ...] = ()  # of the list of arms that implied it
        self.is_implied = any(isinstance(axis, Extent) for axis in self.axes.values())

    def __repr__(self) -> str:
        return f"<Space of {some(self.axes) or 'names'}; {self.family}>"

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, Space) and self._identity() == other._identity())

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[object, ...]:
        return tuple(self.axes.items()), self.groups, self.family, self.goal, self.variance

    def arms(
        self, points: Any = None, *, names: Iterable[Name] | None = None, payoff: ArrayLike | None = None
    ) -> "Arms":
        """Return arms at the given points of this space.

        Args:
            points: a value for each arm if there is one axis, and a row of values in the axes' order if there
                are several. None if the space has no axes.
            names: a distinct, hashable name for each arm; by default, the points.
            payoff: `(K,)` what a unit of reward is worth on each arm; by default 1.

        Returns:
            The K arms, in the order given.

        Raises:
            InputError: if a point is not on the axes, two arms share a name or a point, or the lengths differ.
        """
        arms = Arms(points, names=names, payoff=payoff, space=self)
        for column, (name, axis) in enumerate(self.axes.items()):
            if arms.coords is None:
                continue
            held = axis.holds(arms.coords[:, column])
            if not held.all():
                value = arms.values[int(held.argmin())][column]
                raise InputError(f"{value!r} is not on the axis {name!r}, which has {values_of(axis)}")
        return arms

    def point_of(self, values: Mapping[Any, Any]) -> AnyName:
        """Return the point that has the given value on each axis.

        Args:
            values: maps every axis's name to a value.

        Returns:
            A tuple in the axes' order, or the bare value if there is one axis.

        Raises:
            InputError: if an axis is unknown or missing.
        """
        for name in values.keys() - self.axes.keys():
            raise unknown("axis", name, list(self.axes))
        if lacking := [name for name in self.axes if name not in values]:
            raise InputError(f"the setting has no value for {some(lacking)}")
        point = plain([values[name] for name in self.axes])
        if len(point) == 1:
            return point[0]
        return point

    def positions(self, coords: Floats, groups: Sequence[AnyName] | None, reference: Floats | None = None) -> Floats:
        """Return scaled points, between which distance is Euclidean.

        Args:
            coords: `(K, D)` coordinates, with a column for each axis.
            groups: each arm's group label, or None.
            reference: `(D,)` what the coordinates on a relative axis are divided by; by default their largest size.

        Returns:
            `(K, width)` points. A numeric axis takes one column, and each category takes one. So does each
            group, if there are several.
        """
        if any(self.relative_axes):
            if reference is None:
                reference = np.abs(coords).max(axis=0)
            coords = coords / np.where(np.logical_and(self.relative_axes, reference), np.abs(reference), 1.0)
        parts = [axis.positions(column) for axis, column in zip(self.axes.values(), coords.T, strict=True)]
        if len(self.groups) > 1:  # a column each, which sets groups as far apart as an axis is long
            spans = [_span_of(axis) for axis in self.axes.values() if isinstance(axis, Axis)]
            kinds = Choices(self.groups, False)
            codes = kinds.coordinates(groups or [None] * len(coords), "group")
            parts.append(kinds.positions(codes) * (max(spans) or 1.0))
        return np.hstack(parts)


class Arms:
    """The options that an episode chooses among.

    `Space.arms` makes arms in a given space. Made directly, they imply a space of their own.

    Args:
        coords: `(K,)` or `(K, D)` positions, or None when only names are known.
        payoff: `(K,)` what a unit of reward is worth on each arm; by default 1. An arm's value is payoff × mean.
        names: one distinct, hashable name per arm; by default, the coordinates as given.
        scale: how distance is measured. "linear" and "log" map the bounds to [0, 1], "relative" divides by
            `reference`, and "none" keeps the numbers.
        bounds: `(low, high)`, or one such pair per axis; by default each axis's least and greatest coordinate.
        trend: "increasing" or "decreasing", if the mean is known to be so. It needs coordinates that vary along
            a single axis.
        family: "bernoulli" (any reward in [0, 1]), "gaussian", "poisson" or "exponential".
        goal: "max" to maximise the value, or "min" to minimise it.
        variance: the variance of one reward, with `family="gaussian"`; estimated from the rewards if None.
        groups: a label per arm, such as its number of streams. A trend holds within each group only,
            and arms of different groups may share a coordinate.
        space: a `Space`, in place of `scale`, `bounds`, `trend`, `family`, `goal` and `variance`. Points may
            lie outside its ranges.
        reference: on a relative scale, the value that each arm is a share of; by default the largest. Arms that are
            added later do not move it. An episode's control takes its place.

    Attributes:
        points: `(K, width)` scaled coordinates, or None if the arms have only names.

    Raises:
        InputError: if there are neither coordinates nor names, two arms share a name or a point, the lengths
            differ, or an option is invalid or conflicts with `space`.

    >>> arms = Arms([5, 10, 20], payoff=[5, 10, 20], scale="log")
    >>> arms.names, arms.points.ravel().round(2).tolist()
    ((5, 10, 20), [0.0, 0.5, 1.0])
    """

    def __init__(
        self,
        coords: Any = None,
        *,
        payoff: ArrayLike | None = None,
        names: Iterable[Name] | None = None,
        scale: str = "linear",
        bounds: ArrayLike | None = None,
        trend: str | None = None,
        family: str = "bernoulli",
        goal: str = "max",
        variance: float | None = None,
        groups: Iterable[Name] | None = None,
        space: Space | None = None,
        reference: ArrayLike | None = None,
    ) -> None:
        self.groups: tuple[AnyName, ...] | None = None
        if groups is not None:
            self.groups = listed_names(groups, "group")
        self.imply_space = space is None
        self.is_pooled = False  # whether these are gathered from episodes that each had only some of them
        self.is_placed_by_control = False  # whether their reference is an episode's control
        self.is_shared = True  # False if they are so far apart that no new episode should get them all
        if space is None:
            self.coords = None if coords is None else _coordinates(coords)
            axes = implied_axes(self.coords, checks.one_of(scale, "scale", SCALES), bounds, trend)
            space = Space(axes, family=family, goal=goal, variance=variance)
            if axes:
                space.groups = tuple(dict.fromkeys(self.groups or ()))
        elif not isinstance(space, Space):
            raise InputError(f"space must be a Space, not a {type(space).__name__}")
        elif bounds is not None or (scale, trend, family, goal, variance) != ("linear", None, "bernoulli", "max", None):
            raise InputError("arms in a `space` take their scale, bounds, trend, family, goal and variance from it")
        else:
            self.coords, self.values = _points_in(space, coords)
        self.space = space
        self.family = space.family
        self.goal = space.goal
        self.variance = space.variance
        self.trend = space.trend
        self.scale = next((getattr(a, "scale", scale) for a in space.axes.values()), scale)
        self.names: tuple[AnyName, ...] = _names(names, coords, self.coords)
        if not self.imply_space and len(space.axes) > 1 and self.names == tuple(self.values):
            self.names = tuple(setting_of(tuple(space.axes), name) for name in self.names)
        self._positions = {name: position for position, name in enumerate(self.names)}
        if payoff is None:
            self.payoff: Floats = np.ones(len(self))
        else:
            self.payoff = checked_payoff(self.names, payoff)
        if self.groups is not None and len(self.groups) != len(self):
            raise InputError(f"there are {len(self.groups)} group labels for {len(self)} arms")
        self._place(reference)
        for values in (self.coords, self.payoff, self.points):
            if values is not None:
                values.flags.writeable = False

    def _place(self, reference: ArrayLike | None) -> None:
        """Set `reference`, `points` and `sites` from the coordinates, and refuse arms that share a point."""
        self.reference: Floats | None = None
        if self.coords is not None and any(self.space.relative_axes):
            self.reference = _reference(self.coords, reference)
        self.points: Floats | None = None
        # What identifies an arm across episodes: its point, or else its name.
        self.sites: tuple[AnyName, ...] = self.names
        if self.coords is not None:
            self.points = self.space.positions(self.coords, self.groups, self.reference)
            self.sites = tuple(map(tuple, self.points.round(12).tolist()))
        if len(set(self.sites)) < len(self):
            self._refuse_shared_points()

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        trend = f", {self.trend}" if self.trend else ""
        return f"<Arms {some(self.names, 8)}; {self.family}{trend}>"

    def __eq__(self, other: object) -> bool:
        if other is self or not isinstance(other, Arms):
            return other is self
        ours, theirs = ((a.names, a.sites, a.groups, a.space, a.payoff.tolist()) for a in (self, other))
        return ours == theirs and self.values == other.values

    def __hash__(self) -> int:
        return hash(self.names)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, Hashable) and name in self._positions

    def position(self, name: Name) -> int:
        """Return an arm's index in `names`, and so in every array by arm.

        Args:
            name: the arm's name. If arms are named by their points, a mapping from axis names to values also works.

        Raises:
            InputError: if there is no such arm.
        """
        try:
            return self._positions[name]
        except (KeyError, TypeError):
            if isinstance(name, Mapping) and self.space.axes:
                return self.position(self.space.point_of(name))
            raise unknown("arm", name, self.names) from None

    @cached_property
    def values(self) -> list[tuple[Any, ...]]:
        """Each arm's value on each axis, as a tuple per arm; empty if the arms have only names."""
        if self.coords is None:
            return []
        return list(map(tuple, self.coords.tolist()))

    @property
    def bounds(self) -> Floats | None:
        """The `(D, 2)` ends of each axis; None if there are no axes, or one is a list of values."""
        ends = [(axis.low, axis.high) for axis in self.space.axes.values() if isinstance(axis, Axis)]
        if not ends or len(ends) != len(self.space.axes):
            return None
        return np.array(ends)

    def arguments(self) -> dict[str, Any]:
        """Return the keyword arguments with which `Arms(**arguments)` equals these arms."""
        own = {
            "coords": list(map(list, self.values)) or None,
            "payoff": self.payoff.tolist(),
            "names": list(self.names),
        }
        if self.groups is not None:
            own["groups"] = list(self.groups)
        if self.reference is not None:
            own["reference"] = self.reference.tolist()
        if not self.imply_space:
            return own | {"space": self.space}
        bounds = None if self.bounds is None else self.bounds.tolist()
        return own | {
            "scale": self.scale,
            "bounds": bounds,
            "trend": self.trend,
            "family": self.family,
            "goal": self.goal,
            "variance": self.variance,
        }

    @cached_property
    def distances(self) -> Floats:
        """The `(K, K)` Euclidean distances between the scaled coordinates, read-only.

        Raises:
            InputError: if the arms have only names, number over 5,000, or have a `variance` of 0.
        """
        if self.points is None:
            raise InputError("a slope needs coordinates, and these arms have only names")
        playable(self)
        distances = distances_between(self.points, self.points)
        distances.flags.writeable = False
        return distances

    def _refuse_shared_points(self) -> None:
        """Raise an InputError if two arms lie at the same point.

        Categories that the space lacks all get one position though they differ, so then values are compared.
        """
        seen: dict[object, Name] = {}
        has_unknown_category = (
            self.coords is not None and not self.imply_space and not self.groups and (self.coords == -1).any()
        )
        sites = self.values if has_unknown_category else self.sites
        for name, site in zip(self.names, sites, strict=True):
            if seen.setdefault(site, name) is not name:
                raise InputError(f"arms {seen[site]!r} and {name!r} lie at the same point")


def playable(arms: Arms) -> Arms:
    """Return the arms, or raise an InputError if they are too many for a policy or their rewards have no noise."""
    if len(arms) > MOST_COMPARED:
        raise InputError(
            f"{len(arms):,} arms are more than the limit of {MOST_COMPARED:,}. Up to {MOST_ARMS:,} can be searched: "
            "give them axes and Gaussian rewards, and set `aim` to 'find'"
        )
    if arms.variance == 0:
        raise InputError(
            "rewards with a `variance` of 0 can only be searched, by the default policy of a Bandit or Study"
        )
    return arms


def checked_payoff(names: tuple[AnyName, ...], given: object) -> Floats:
    payoff = checks.array(given, "payoff")
    if payoff.shape != (len(names),):
        raise InputError(f"payoff has shape {payoff.shape}, but there are {len(names)} arms")
    return payoff


def revised(arms: Arms, **changes: Any) -> Arms:
    """Return a copy of the arms with some constructor arguments changed."""
    return Arms(**arms.arguments() | changes)


def family_code(arms: Arms | Space) -> int:
    """Return the reward family as kernels take it: its index in FAMILIES."""
    return FAMILIES.index(arms.family)


def mask_of(arms: Arms, allowed: Iterable[Name] | None) -> Bools | None:
    """Return a `(K,)` mask of the arms named in `allowed`, or None if that is None."""
    if allowed is None:
        return None
    if isinstance(allowed, str | bytes) or not isinstance(allowed, Iterable):
        raise InputError(f"allowed must be a collection of arm names, not {allowed!r}")
    allowed = list(allowed)
    if allowed and isinstance(allowed[0], bool | np.bool_) and not isinstance(arms.names[0], bool):
        raise InputError("allowed takes arm names, not a mask of booleans")
    mask = np.zeros(len(arms), dtype=np.bool_)
    mask[[arms.position(name) for name in allowed]] = True
    if not mask.any():
        raise InputError("allowed is empty: there is no arm to choose")
    return mask


def mean_range(family: str) -> tuple[float, float]:
    """Return the least and the greatest mean of a reward family."""
    if family == "gaussian":
        return -math.inf, math.inf
    if family == "bernoulli":
        return 0.0, 1.0
    return 0.0, math.inf


def checked_means(arms: Arms, means: ArrayLike, dimensions: int) -> Floats:
    """True means: one per arm, or with two dimensions a row of them per episode."""
    result = checks.array(means, "means")
    if result.ndim != dimensions or result.shape[-1] != len(arms) or not result.size:
        if dimensions == 1:
            wanted = f"({len(arms)},)"
        else:
            wanted = f"(episodes, {len(arms)})"
        raise InputError(f"means has shape {result.shape}, but these arms need {wanted}")
    low, high = mean_range(arms.family)
    bad = (result < low) | (result > high) | ((result == 0) & (arms.family == "exponential"))
    if bad.any():
        where = np.argwhere(bad)[0].tolist()
        raise InputError(f"means{where} is {result[tuple(where)]:g}, outside the range of a {arms.family} mean")
    return result


def checked_arms(arms: object) -> Arms:
    if not isinstance(arms, Arms):
        raise InputError(f"arms must be an Arms, such as Arms([1, 2, 3]), not a {type(arms).__name__}")
    return arms


def _coordinates(given: ArrayLike) -> Floats:
    coords = checks.array(given, "coords")
    if coords.ndim not in (1, 2) or not coords.size:
        raise InputError(f"coords must have shape (arms,) or (arms, axes) and not be empty, not {coords.shape}")
    return coords.reshape(len(coords), -1)


def _reference(coords: Floats, given: ArrayLike | None) -> Floats:
    if given is None:
        return np.asarray(np.abs(coords).max(axis=0))
    reference = checks.array(given, "reference").ravel()
    if len(reference) != coords.shape[1]:
        raise InputError(f"reference needs a value for each of the {coords.shape[1]} axes, not {len(reference)}")
    return reference


def _points_in(space: Space, points: Any) -> tuple[Floats | None, list[tuple[Any, ...]]]:
    """Return the coordinates and values of arms in a given space. They have points exactly if it has axes."""
    if space.axes and points is None:
        raise InputError(f"arms in this space have points on its axes, {some(space.axes)}")
    if not space.axes and points is not None:
        raise InputError("arms in this space have only `names`, as it has no axes")
    if points is None:
        return None, []
    return _read_points(space, points)


def _span_of(axis: Axis) -> float:
    """Return an axis's length between arms' points, which is 1 unless it is unscaled."""
    if axis.scale == "none":
        return axis.high - axis.low
    return 1.0


def _as_point(value: Any) -> Any:
    """Return a value on a single axis as a point: a tuple of one."""
    if type(value) is tuple and len(value) == 1:
        return value
    return (value,)


def _read_points(space: Space, given: Any) -> tuple[Floats, list[tuple[Any, ...]]]:
    """Return the `(K, D)` coordinates of the given points, and each point as a tuple of values."""
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"points must be a list, not {given!r:.80}")
    if isinstance(given, np.ndarray):
        given = given.tolist()
    rows = [plain(row) for row in given]
    if len(space.axes) == 1:
        rows = [_as_point(row) for row in rows]
    if not rows:
        raise InputError("there must be at least one arm")
    for row in rows:
        if type(row) is not tuple or len(row) != len(space.axes):
            raise InputError(f"the point {row!r:.80} needs one value for each of the axes {some(space.axes)}")
    pairs = zip(space.axes.items(), zip(*rows, strict=True), strict=True)
    return np.column_stack([axis.coordinates(own, f"the points' {name!r}") for (name, axis), own in pairs]), rows


def _names(given: Iterable[Name] | None, raw: Any, coords: Floats | None) -> tuple[Name, ...]:
    if given is None:
        if coords is None:
            raise InputError("arms need coords or names")
        if isinstance(raw, list | tuple):
            given = raw
        else:
            given = np.asarray(raw)
    names = distinct_names(given, "arm")
    if not names:
        raise InputError("there must be at least one arm")
    if len(names) > MOST_ARMS:
        raise InputError(f"{len(names):,} arms are more than the limit of {MOST_ARMS:,}")
    if coords is not None and len(names) != len(coords):
        raise InputError(f"there are {len(names)} names for {len(coords)} coordinates")
    return names


def implied_axes(coords: Floats | None, scale: str, bounds: ArrayLike | None, trend: str | None) -> dict[str, Axis]:
    """Return the axes, named x1, x2, …, that `(K, D)` coordinates imply; none if there are no coordinates."""
    checks.one_of(trend, "trend", (None, "increasing", "decreasing"))
    varies = None
    if coords is not None:
        varies = np.ptp(coords, axis=0) > 0
    if trend and (varies is None or varies.sum() > 1):
        raise InputError("a trend needs coordinates that vary along a single axis")
    if coords is None or varies is None:
        if bounds is not None or scale in ("log", "relative"):
            raise InputError("bounds and a log or relative scale need coordinates")
        return {}
    ends = np.stack([coords.min(axis=0), coords.max(axis=0)], axis=1)
    if bounds is not None:
        stated = checks.array(bounds, "bounds")
        if stated.shape not in ((2,), ends.shape):
            raise InputError(f"bounds must be (low, high) or one such pair per axis, not shape {stated.shape}")
        ends = np.broadcast_to(stated, ends.shape)
        if ((ends[:, 0] == ends[:, 1]) & varies).any() and scale != "none":
            raise InputError(f"bounds must run from low to high, not {ends.tolist()}")
    trends: list[str | None] = [None] * len(ends)
    trends[int(varies.argmax())] = trend
    return {f"x{k + 1}": extent_of(coords[:, k], ends[k].tolist(), scale, trends[k]) for k in range(len(ends))}
