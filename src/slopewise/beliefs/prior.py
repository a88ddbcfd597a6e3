"""A prior over a space, asked at some arms. Its answer for one arm does not depend on the others."""

import math
from functools import lru_cache

import numpy as np

from slopewise.beliefs.basis import BROAD_LEVEL, BROAD_SHAPE, Interpolation, banded, interpolation_of
from slopewise.compiled.types import Floats
from slopewise.model.arms import Arms, Space
from slopewise.model.axes import even_shares
from slopewise.model.transfer import CurvePrior, Mixture, Transfer

BROAD_NUGGET = 0.03  # the variance of arcsin √p that an arm has to itself; larger explores more
LINE_ANCHORS, ANCHORS = 33, 96  # of the broad prior, on one axis and on several


def prior_of(arms: Arms, transfer: Transfer) -> Mixture:
    """What an episode believes before any count. `transfer` has been placed at its arms."""
    learned = transfer.part(Mixture)
    # Only Bernoulli means have a range that is known before any reward.
    return broad_prior(arms, math.pi / 4 if arms.family == "bernoulli" else math.nan) if learned is None else learned


def broad_prior(arms: Arms, centre: float = math.pi / 4, scale: float = 1.0) -> Mixture:
    """A prior that expects little: any level, mild smoothness, and room for each arm to stand out."""
    factors, nuggets = _broad_at(arms.space, b"" if arms.points is None else arms.points.tobytes(), len(arms))
    return Mixture(np.zeros(1), np.full((1, len(arms)), centre), factors[None] * scale, nuggets[None] * scale**2)


@lru_cache(maxsize=4096)
def _broad_at(space: Space, points: bytes, count: int) -> tuple[Floats, Floats]:
    if not space.axes:
        return np.full((count, 1), math.sqrt(BROAD_LEVEL)), np.full(count, BROAD_NUGGET + BROAD_SHAPE)
    between, factors = _broad_anchors(space)
    weights, left = between.weights(np.frombuffer(points).reshape(count, -1))
    return _compact(weights @ factors), BROAD_NUGGET + left * (between.roughness(factors) or BROAD_SHAPE)


@lru_cache(maxsize=16)
def _broad_anchors(space: Space) -> tuple[Interpolation, Floats]:
    count = LINE_ANCHORS if len(space.axes) == 1 and len(space.groups) < 2 else ANCHORS
    shares = even_shares(count, len(space.axes))
    coords = np.column_stack([axis.spread(own) for axis, own in zip(space.axes.values(), shares.T, strict=True)])
    between = Interpolation(np.unique(space.positions(coords, (space.groups * count)[:count]), axis=0))
    basis = banded(between.shapes)
    return between, basis.shapes * np.sqrt(basis.variances)


def _compact(factors: Floats) -> Floats:
    """The same covariance with no more columns than rows, which makes every later step quicker."""
    return (
        factors
        if len(factors) >= factors.shape[1]
        else np.ascontiguousarray(np.transpose(np.linalg.qr(factors.T, "r")))
    )


class Placing:
    """Where some arms lie among a prior's sites."""

    def __init__(self, prior: CurvePrior, arms: Arms) -> None:
        self.prior, self.arms, self._between = prior, arms, None
        self._rows = np.array([prior.sites.get(site, -1) for site in arms.sites])
        self._new = np.flatnonzero(self._rows < 0)
        if len(self._new):
            self._between = interpolation_of(prior.anchors)
            points = np.zeros((len(arms), 0)) if arms.points is None else arms.points
            self._weights, self._left = self._between.weights(points[self._new])

    def at_arms(self, values: Floats) -> Floats:
        """`(K, …)` from `(sites, …)`."""
        result: Floats = values[self._rows]
        if self._between:
            result[self._new] = self._weights @ values[: len(self.prior.anchors)]
        return result

    def own(self, values: Floats, default: float = 0.0) -> Floats:
        """The same for what a site has to itself."""
        return np.where(self._rows < 0, default, values[self._rows])

    def parts(self) -> list[Mixture]:
        """Each learned part, and then the broad one."""
        prior, parts, count = self.prior, [], len(self.prior.anchors)
        for centres, factors, nuggets, nugget in zip(*prior.learned[1:], prior.nuggets, strict=True):
            shared, own = centres - prior.offsets, self.own(nuggets, nugget)
            if self._between:
                own[self._new] += self._left * self._between.roughness(np.column_stack([shared, factors])[:count])
            centre = self.at_arms(shared) + self.own(prior.offsets)
            parts.append(Mixture(np.zeros(1), centre[None], _compact(self.at_arms(factors))[None], own[None]))
        return [*parts, broad_prior(self.arms, *prior.broad[1:])]

    def mixture(self) -> Mixture:
        return joined(self.parts(), np.exp([*self.prior.learned.log_weights, self.prior.broad[0]]).tolist())


def joined(parts: list[Mixture], weights: list[float]) -> Mixture:
    """One mixture from single Gaussians, whose ranks may differ."""
    rank = max(part.factors.shape[2] for part in parts)
    factors = np.zeros((len(parts), parts[0].factors.shape[1], rank))
    for place, part in enumerate(parts):
        factors[place, :, : part.factors.shape[2]] = part.factors[0]
    centres, nuggets = np.concatenate([p.centres for p in parts]), np.concatenate([p.nuggets for p in parts])
    return Mixture(np.log(weights), centres, factors, nuggets)
