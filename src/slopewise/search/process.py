"""A Gaussian process over a space of many axes: a Matérn 5/2 kernel, plus an effect of each axis alone.

Its settings are logs: of each axis's inverse squared length, and then of the variances of the Matérn part, of the
axes' own effects, and of what is a point's alone.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model.arms import Space
from slopewise.model.axes import Axis, Choices
from slopewise.search.scores import Warps

LEVEL = 10.0  # the variance of the level, which stands for any
ADDITIVE = 0.5  # the share of the variance that is expected of the axes' own effects
NUGGET = 0.02  # the share that is expected to be a point's alone
WAVES = np.arange(1, 5, dtype=np.float32)  # of an ordered axis's own effect
MOST_LISTED = 20  # values of an ordered list, up to which they also differ as categories do
OWN_VALUE = 0.75  # the share of the distance by which they do
FIRST_STEP = 0.7  # the length of a fit's first step, in the logs of the settings


class Places(NamedTuple):
    """Points as the kernel reads them."""

    points: Any  # (n, columns)
    effects: Any  # (n, basis functions)

    def at(self, rows: Any) -> "Places":
        return Places(self.points[rows], self.effects[rows])

    def followed_by(self, other: "Places") -> "Places":
        return Places(np.vstack([self.points, other.points]), np.vstack([self.effects, other.effects]))


def _point_columns(axis: Axis | Choices) -> int:
    """Return how many columns of a point an axis takes: one, or one for each value if they have no order."""
    if isinstance(axis, Axis) or axis.ordered:
        return 1
    return len(axis.values)


def _category_columns(axis: Axis | Choices) -> int:
    """Return how many more columns an axis gets: one for each value of a short ordered list, and otherwise none."""
    if isinstance(axis, Choices) and axis.ordered and 2 < len(axis.values) <= MOST_LISTED:
        return len(axis.values)
    return 0


class Geometry:
    """How a space's scaled points become Places."""

    def __init__(self, space: Space) -> None:
        self._axes: list[Axis | Choices] = list(space.axes.values())
        if len(space.groups) > 1:
            self._axes.append(Choices(space.groups, False))
        self._widths = [_point_columns(axis) for axis in self._axes]
        self._listed = [_category_columns(axis) for axis in self._axes]
        self.count = len(self._axes)
        self.owners = np.arange(self.count).repeat(np.add(self._widths, self._listed).astype(int))  # each column's axis
        usual = np.full(self.count, -math.log(max(self.count, 1) / 6))
        nugget = NUGGET if self.count else 1.0
        self.usual = np.array([*usual, *np.log([1 - ADDITIVE, ADDITIVE, nugget])])
        self.prior_stds = np.array([*[1.6] * self.count, 0.7, 1.0, 1.5])  # the settings' prior standard deviations

    def places(self, points: Floats) -> Places:
        """NaN, for an axis that was not used, is its middle."""
        columns = list[Any]([points[:, :0]])
        effects = list[Any]([points[:, :0]])
        first = 0
        for axis, width, listed in zip(self._axes, self._widths, self._listed, strict=True):
            own = points[:, first : first + width]
            first = first + width
            if isinstance(axis, Choices) and not axis.ordered:
                columns.append(np.nan_to_num(own))
                effects.append(math.sqrt(2) * columns[-1])
                continue
            if isinstance(axis, Axis) and axis.scale == "none":
                own = (own - axis.low) / ((axis.high - axis.low) or 1.0)
            own = np.where(np.isnan(own), 0.5, own)
            columns.append(own)
            angles = (math.pi * (0.05 + 0.9 * own)).astype(np.float32).clip(0, math.pi)
            effects.append(np.cos(angles * WAVES) * (1.185 / WAVES))  # of variance 1
            if listed:
                effects.append(OWN_VALUE * (np.abs(own * (listed - 1) - np.arange(listed)) < 0.5))
                columns.append(effects[-1] / math.sqrt(2))
        return Places(
            np.hstack(columns, dtype=np.float32), np.hstack(effects, dtype=np.float32) / math.sqrt(max(self.count, 1))
        )

    def kernel(self, settings: Floats, ours: Places, theirs: Places, kind: type = np.float32) -> Any:
        """Return the covariances between two sets of places, without the level and what is a point's alone."""
        weights: Any = (math.sqrt(5) * np.exp(settings[:-3] / 2))[self.owners].astype(kind)
        left = ours.points * weights
        right = theirs.points * weights
        squares = left @ (-2 * right.T)
        squares += (left * left).sum(axis=1)[:, None]
        squares += (right * right).sum(axis=1)
        distances = np.sqrt(np.maximum(squares, 0, out=squares))
        squares /= 3
        squares += distances
        squares += 1
        np.subtract(settings[-3], distances, out=distances, casting="unsafe")
        squares *= np.exp(distances, out=distances)
        squares += ours.effects @ (math.exp(settings[-2]) * theirs.effects.T.astype(kind))
        return squares


@lru_cache(maxsize=16)
def geometry_of(space: Space) -> Geometry:
    return Geometry(space)


class Sample:
    """Scores at some places, with what a fit needs of them at every step."""

    def __init__(self, geometry: Geometry, places: Places, scores: Floats, trials: Floats | None = None) -> None:
        points, effects = (part.astype(np.float64) for part in places)
        by_axis = geometry.owners[:, None] == np.arange(geometry.count)
        self.squares = 5 * ((points[:, None] - points) ** 2).reshape(len(points) ** 2, -1) @ by_axis
        self.effects = effects @ effects.T
        self.scores = scores
        self.warps: Warps | None = None  # if given, a fit puts the likeliest of them in place of the scores
        self.warp = 0  # which that was
        self.noises: Floats
        if trials is None:
            self.noises = np.ones(len(scores))
        else:
            self.noises = 0.5 + 0.5 / np.maximum(trials, 1)


def inverse_root(covariance: Floats) -> Floats:
    """Return the inverse of a covariance matrix's lower Cholesky factor."""
    from scipy.linalg import lapack

    return np.asarray(lapack.dtrtri(lapack.dpotrf(covariance, lower=1, clean=1)[0], lower=1)[0])


def likeliest_unit(scores: Floats, centres: Floats) -> float:
    """Return the maximum-likelihood factor that scales the scores to these centres. Both must be whitened."""
    squares = scores @ scores
    along = scores @ centres
    if squares < 1e-12 or len(scores) < 2:
        return 1.0
    return float((along + math.sqrt(along**2 + 4 * squares * (len(scores) - 1))) / (2 * squares))


def _likeliest_warp(warps: Warps, root: Floats) -> int:
    squares = ((warps.scores @ root.T) ** 2).sum(axis=1)
    return int((warps.log_slopes.sum(axis=1) - len(root) / 2 * np.log(squares)).argmax())


def fitted(
    samples: Sequence[Sample], usual: Floats, prior_stds: Floats, steps: int, centres: Any = 0.0, shared: Any = 0.0
) -> Floats:
    """The likeliest settings, near the `usual` ones (resilient steps along the gradient).

    The scores lie about `centres`, and have the `shared` covariance besides.
    """
    settings = usual.copy()
    lengths = np.full(len(usual), FIRST_STEP)
    last = np.zeros(len(usual))
    for _ in range(steps):
        gradient = (usual - settings) / prior_stds**2
        sizes = np.exp(settings)
        for sample in samples:
            count = len(sample.scores)
            squares = (sample.squares @ sizes[:-3]).reshape(count, count)
            distances = np.sqrt(squares)
            fading = sizes[-3] * np.exp(-distances)
            slopes = (1 + distances) * fading
            smooth = slopes + squares / 3 * fading
            own = sizes[-2] * sample.effects
            covariance = smooth + own + (LEVEL + shared)
            covariance.flat[:: count + 1] += sizes[-1] * sample.noises
            root = inverse_root(covariance)
            if sample.warps:
                sample.warp = _likeliest_warp(sample.warps, root)
                sample.scores = sample.warps.scores[sample.warp]
            scores = root @ sample.scores
            middle = root @ (centres + np.zeros(count))
            pull = (likeliest_unit(scores, middle) * scores - middle) @ root
            weights = (pull[:, None] * pull - root.T @ root) / 2
            gradient[:-3] -= sizes[:-3] / 6 * ((weights * slopes).ravel() @ sample.squares)
            gradient[-3:] += (
                np.vdot(weights, smooth),
                np.vdot(weights, own),
                sizes[-1] * weights.diagonal() @ sample.noises,
            )
        lengths = np.where(gradient * last < 0, lengths / 2, lengths)
        last = gradient
        settings += lengths * np.clip(2 * gradient, -1, 1)
    return settings
