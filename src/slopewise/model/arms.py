"""The problem: which arms there are, where they lie, and what each pays."""

import copy
import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.model import checks
from slopewise.model.errors import InputError, some, unknown
from slopewise.model.names import AnyName, Name, distinct_names, listed_names

FAMILIES = ("bernoulli", "gaussian", "poisson", "exponential")
BERNOULLI, GAUSSIAN, POISSON, EXPONENTIAL = range(4)
MOST_ARMS = 5_000  # structures are arms × arms matrices


class Arms:
    """The arms that every episode shares.

    Args:
        coords: `(K,)` or `(K, D)` positions, or None when only names are known.
        payoff: what a unit of reward is worth on each arm. An arm's value is payoff × mean.
        names: one hashable name per arm; by default, the coordinates as given.
        scale: "linear" or "log" maps each axis from `bounds` to [0, 1], which sets the units of
            a Lipschitz constant; "none" keeps the coordinates.
        bounds: `(low, high)`, or one such pair per axis; by default each axis's ends.
        trend: "increasing" or "decreasing", if the mean is known to be so along a single axis.
        family: "bernoulli" (any reward in [0, 1]), "gaussian", "poisson" or "exponential".
        goal: "max" or "min" of the value.
        variance: of one Gaussian reward; estimated from the rewards if None.
        groups: a label per arm, such as its number of streams. A trend holds within each group only,
            and arms of different groups may share a coordinate.

    >>> arms = Arms([5, 10, 20], payoff=[5, 10, 20], scale="log")
    >>> arms.names, arms.points.ravel().round(2).tolist()
    ((5, 10, 20), [0.0, 0.5, 1.0])
    """

    def __init__(
        self,
        coords: ArrayLike | None = None,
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
    ) -> None:
        self.scale = checks.one_of(scale, "scale", ("linear", "log", "none"))
        self.trend = checks.one_of(trend, "trend", (None, "increasing", "decreasing"))
        self.family = checks.one_of(family, "family", FAMILIES)
        self.goal = checks.one_of(goal, "goal", ("max", "min"))
        if variance is not None and family != "gaussian":
            raise InputError(f"variance applies to the gaussian family only, not to {family}")
        self.variance = None if variance is None else checks.positive(variance, "variance")
        self.coords = None if coords is None else _coordinates(coords)
        self.names: tuple[AnyName, ...] = _names(names, coords, self.coords)
        self._positions = {name: position for position, name in enumerate(self.names)}
        self.payoff = checked_payoff(self.names, np.ones(len(self)) if payoff is None else payoff)
        self.groups: tuple[AnyName, ...] | None = None if groups is None else listed_names(groups, "group")
        if self.groups is not None and len(self.groups) != len(self):
            raise InputError(f"there are {len(self.groups)} group labels for {len(self)} arms")
        self.bounds: Floats | None = None
        self.points: Floats | None = None
        if self.coords is not None:
            self.bounds = _bounds(bounds, self.coords, self.scale)
            self.points = _scaled(self.coords, self.bounds, self.scale)
            if (codes := group_codes(self)).any():  # an axis each, which sets groups as far apart as an axis is long
                apart = (np.ptp(self.points, axis=0).max() or 1.0) / math.sqrt(2)
                self.points = np.hstack([self.points, apart * np.eye(codes.max() + 1)[codes]])
            self._refuse_shared_points(self.points)
        elif bounds is not None or scale == "log":
            raise InputError("bounds and a log scale need coordinates")
        if trend and (self.coords is None or (np.ptp(self.coords, axis=0) > 0).sum() > 1):
            raise InputError("a trend needs coordinates that vary along a single axis")
        for values in (self.coords, self.payoff, self.bounds, self.points):
            if values is not None:
                values.flags.writeable = False

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        trend = f", {self.trend}" if self.trend else ""
        return f"<Arms {some(self.names, 8)}; {self.family}{trend}>"

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, Arms) and self.arguments() == other.arguments())

    def __hash__(self) -> int:
        return hash(self.names)

    def position(self, name: Name) -> int:
        """Where `name` stands in `names`."""
        try:
            return self._positions[name]
        except (KeyError, TypeError):
            raise unknown("arm", name, self.names) from None

    def arguments(self) -> dict[str, Any]:
        """Plain values with which `Arms(**arguments)` equals these arms."""
        return {
            "coords": None if self.coords is None else self.coords.tolist(),
            "payoff": self.payoff.tolist(),
            "names": list(self.names),
            "scale": self.scale,
            "bounds": None if self.bounds is None else self.bounds.tolist(),
            "trend": self.trend,
            "family": self.family,
            "goal": self.goal,
            "variance": self.variance,
        } | ({} if self.groups is None else {"groups": list(self.groups)})

    @cached_property
    def distances(self) -> Floats:
        """`(K, K)` Euclidean distances between the scaled coordinates."""
        if self.points is None:
            raise InputError("a slope needs coordinates, and these arms have only names")
        squared = np.zeros((len(self), len(self)))
        for axis in self.points.T:
            squared += (axis[:, None] - axis) ** 2
        distances = np.sqrt(squared, out=squared)
        distances.flags.writeable = False
        return distances

    def _refuse_shared_points(self, points: Floats) -> None:
        seen: dict[tuple[float, ...], Name] = {}
        for name, point in zip(self.names, map(tuple, points.tolist()), strict=True):
            if seen.setdefault(point, name) is not name:
                raise InputError(f"arms {seen[point]!r} and {name!r} lie at the same point")


def revised(arms: Arms, **changes: Any) -> Arms:
    return Arms(**arms.arguments() | changes)


def checked_payoff(names: tuple[AnyName, ...], given: object) -> Floats:
    payoff = checks.array(given, "payoff")
    if payoff.shape != (len(names),):
        raise InputError(f"payoff has shape {payoff.shape}, but there are {len(names)} arms")
    if (payoff < 0).any():
        raise InputError(f"the payoff of arm {names[payoff.argmin()]!r} is negative: {payoff.min():g}")
    return payoff


def payoff_from(arms: Arms, given: object) -> Floats:
    """An episode's own payoffs, from a sequence or a mapping by arm; NaN for an arm that a mapping leaves out."""
    if not isinstance(given, Mapping):
        return checked_payoff(arms.names, given)
    payoff = np.full(len(arms), math.nan)
    for name, value in given.items():
        payoff[arms.position(name)] = checks.number(value, f"the payoff of arm {name!r}", 0)
    return payoff


def paid(arms: Arms, payoff: Floats | None) -> Arms:
    """The arms at an episode's own payoffs. Where one is NaN, the arm keeps its own."""
    if payoff is None:
        return arms
    own = copy.copy(arms)
    own.payoff = np.where(np.isnan(payoff), arms.payoff, payoff)
    own.payoff.flags.writeable = False
    return own


def has_payoffs(arms: Arms) -> bool:
    return bool((arms.payoff != 1).any())


def family_code(arms: Arms) -> int:
    return FAMILIES.index(arms.family)


def sign_of(arms: Arms) -> float:
    """1 to maximise, −1 to minimise."""
    return 1.0 if arms.goal == "max" else -1.0


def gains(arms: Arms) -> Floats:
    """Payoffs, signed so that the larger gain × mean is always the better."""
    return arms.payoff * sign_of(arms)


def gaps(arms: Arms, means: Floats) -> Floats:
    """What one pull of each arm loses against the best, along the last axis."""
    values = gains(arms) * means
    return np.asarray(values.max(axis=-1, keepdims=True) - values)


def group_codes(arms: Arms) -> Ints:
    """Each arm's group, numbered from 0 as they first appear."""
    if arms.groups is None:
        return np.zeros(len(arms), np.int64)
    codes = {group: code for code, group in enumerate(dict.fromkeys(arms.groups))}
    return np.array([codes[group] for group in arms.groups], np.int64)


def falling_order(arms: Arms) -> Ints:
    """Positions, group by group, from the highest mean that the trend implies to the lowest; empty without a trend."""
    if arms.trend is None or arms.coords is None:
        return np.zeros(0, np.int64)
    along = arms.coords.sum(axis=1) * (1 if arms.trend == "decreasing" else -1)
    return np.lexsort((along, group_codes(arms))).astype(np.int64)


def under_trend(arms: Arms) -> Bools:
    """`(K, K)`: whether the trend says that the mean of arm j is at most that of arm i."""
    rank, codes = np.argsort(falling_order(arms)), group_codes(arms)
    return np.asarray((rank[:, None] <= rank) & (codes[:, None] == codes))


def mask_of(arms: Arms, allowed: Iterable[Name] | None) -> Bools | None:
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
    return -math.inf if family == "gaussian" else 0.0, 1.0 if family == "bernoulli" else math.inf


def checked_means(arms: Arms, means: ArrayLike, dimensions: int) -> Floats:
    """True means: one per arm, or with two dimensions a row of them per episode."""
    result = checks.array(means, "means")
    if result.ndim != dimensions or result.shape[-1] != len(arms) or not result.size:
        wanted = f"({len(arms)},)" if dimensions == 1 else f"(episodes, {len(arms)})"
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


def _names(given: Iterable[Name] | None, raw: Any, coords: Floats | None) -> tuple[Name, ...]:
    if given is None:
        if coords is None:
            raise InputError("arms need coords or names")
        given = raw if isinstance(raw, list | tuple) else np.asarray(raw)
    names = distinct_names(given, "arm")
    if not names:
        raise InputError("there must be at least one arm")
    if len(names) > MOST_ARMS:
        raise InputError(f"{len(names):,} arms are more than the limit of {MOST_ARMS:,}")
    if coords is not None and len(names) != len(coords):
        raise InputError(f"there are {len(names)} names for {len(coords)} coordinates")
    return names


def _bounds(given: ArrayLike | None, coords: Floats, scale: str) -> Floats:
    if given is None:
        return np.stack([coords.min(axis=0), coords.max(axis=0)], axis=1)
    bounds = checks.array(given, "bounds")
    if bounds.shape not in ((2,), (coords.shape[1], 2)):
        raise InputError(f"bounds must be (low, high) or one such pair per axis, not shape {bounds.shape}")
    bounds = np.broadcast_to(bounds, (coords.shape[1], 2)).copy()
    flat = (bounds[:, 0] == bounds[:, 1]) & (np.ptp(coords, axis=0) > 0)
    if (bounds[:, 0] > bounds[:, 1]).any() or (flat.any() and scale != "none"):
        raise InputError(f"bounds must run from low to high, not {bounds.tolist()}")
    return bounds


def _logarithms(values: Floats) -> Floats:
    """0, such as an untreated control, lies one usual step below the least of the rest."""
    known = np.log(np.unique(values[values > 0]))
    below = known.min(initial=0 if not len(known) else math.inf) - (np.median(np.diff(known)) if len(known) > 1 else 1)
    return np.log(values, out=np.full(len(values), below), where=values > 0)


def _scaled(coords: Floats, bounds: Floats, scale: str) -> Floats:
    if scale == "none":
        return coords
    if scale == "log":
        if (least := min(coords.min(), bounds.min())) < 0:
            raise InputError(f"a log scale cannot take coordinates or bounds below 0, such as {least:g}")
        logs = np.apply_along_axis(_logarithms, 0, np.vstack([coords, bounds.T]))
        coords, bounds = logs[:-2], logs[-2:].T
    span = bounds[:, 1] - bounds[:, 0]
    return (coords - bounds[:, 0]) / np.where(span > 0, span, 1)
