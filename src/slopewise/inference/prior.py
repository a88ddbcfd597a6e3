"""A prior over a space, asked at some arms. Its answer for one arm does not depend on the others."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.inference.basis import BROAD_LEVEL, BROAD_SHAPE, Interpolation, banded, interpolation_of
from slopewise.model.arms import Arms, Space
from slopewise.model.axes import even_shares
from slopewise.model.transfer import CurvePrior, Mixture, Transfer

BROAD_NUGGET = 0.03  # the variance of arcsin √p that an arm has to itself; larger explores more
LINE_ANCHORS = 33  # of the broad prior, on one axis...
ANCHORS = 96  # ...and on several


def priors_of(lists: Sequence[Arms], transfers: Sequence[Transfer]) -> Mixture:
    """Return what episodes believe before any count, with a leading axis of episodes.

    They have equally many arms, and each transfer has been placed at its episode's. All have learned a prior or none.
    """
    learned = [transfer.part(Mixture) for transfer in transfers]
    if learned[0] is None:
        return uninformed_priors(lists)
    return Mixture(*map(np.array, zip(*filter(None, learned), strict=True)))


def prior_of(arms: Arms, transfer: Transfer) -> Mixture:
    """Return `priors_of` for one episode, without the leading axis."""
    return Mixture(*(field[0] for field in priors_of([arms], [transfer])))


def uninformed_priors(lists: Sequence[Arms]) -> Mixture:
    """Return the priors of episodes without history. Only Bernoulli means have a range that is known beforehand."""
    centre = math.pi / 4 if lists[0].family == "bernoulli" else math.nan  # arcsin √½
    return broad_priors(lists, centre)


def broad_priors(lists: Sequence[Arms], centre: float, scale: float = 1.0) -> Mixture:
    """Return priors that expect little: any level, mild smoothness, and room for each arm to stand out."""
    shape = len(lists), len(lists[0])
    if lists[0].space.axes:
        between, anchor_factors = _broad_anchors(lists[0].space)
        weights, left = between.weights(_points_of(lists))
        factors = _compact((weights @ anchor_factors).reshape(*shape, -1))
        nuggets = BROAD_NUGGET + left.reshape(shape) * (between.roughness(anchor_factors) or BROAD_SHAPE)
    else:
        factors = np.full((*shape, 1), math.sqrt(BROAD_LEVEL))
        nuggets = np.full(shape, BROAD_NUGGET + BROAD_SHAPE)
    return _one_component(np.full(shape, centre), factors * scale, nuggets * scale**2)


@lru_cache(maxsize=16)
def _broad_anchors(space: Space) -> tuple[Interpolation, Floats]:
    is_line = len(space.axes) == 1 and len(space.groups) < 2
    count = LINE_ANCHORS if is_line else ANCHORS
    shares = even_shares(count, len(space.axes))
    coords = np.column_stack([axis.coords_at(own) for axis, own in zip(space.axes.values(), shares.T, strict=True)])
    between = Interpolation(np.unique(space.positions(coords, (space.groups * count)[:count]), axis=0))
    basis = banded(between.shapes)
    return between, basis.shapes * np.sqrt(basis.variances)


def _points_of(lists: Sequence[Arms]) -> Floats:
    """Return the points of all arms, an episode's after another's. Arms that are only names have no columns."""
    if lists[0].points is None:
        return np.zeros((len(lists) * len(lists[0]), 0))
    return np.concatenate([arms.points for arms in lists if arms.points is not None])


def _compact(factors: Floats) -> Floats:
    """Return factors of the same covariance with no more columns than arms, which makes every later step quicker."""
    if factors.shape[1] >= factors.shape[2]:
        return factors
    return np.ascontiguousarray(np.asarray(np.linalg.qr(factors.mT, mode="r")).mT)


def _one_component(centres: Floats, factors: Floats, nuggets: Floats) -> Mixture:
    return Mixture(np.zeros((len(centres), 1)), centres[:, None], factors[:, None], nuggets[:, None])


class Placing:
    """Where the arms of some episodes, which have equally many, lie among a prior's sites."""

    def __init__(self, prior: CurvePrior, lists: Sequence[Arms]) -> None:
        self._prior = prior
        self._lists = lists
        self._sites = np.array([[prior.sites.get(site, -1) for site in arms.sites] for arms in lists])
        self._is_new = self._sites < 0
        self._between = None
        if self._is_new.any():
            self._between = interpolation_of(prior.anchors)
            self._weights, self._left = self._between.weights(_points_of(lists)[self._is_new.ravel()])

    def at_arms(self, values: Floats) -> Floats:
        """Return `(E, K, …)` from `(sites, …)`, interpolated at arms that are no site."""
        result: Floats = values[self._sites]
        if self._between:
            result[self._is_new] = self._weights @ values[: len(self._prior.anchors)]
        return result

    def own(self, values: Floats, default: float = 0.0) -> Floats:
        """Return `(E, K)` of what a site has to itself, with `default` at arms that are no site."""
        return np.where(self._is_new, default, values[self._sites])

    def parts(self) -> list[Mixture]:
        """Return each learned part, and then the broad one."""
        prior = self._prior
        parts = []
        for centres, factors, site_nuggets, new_nugget in zip(*prior.learned[1:], prior.nuggets, strict=True):
            smooth_centres = centres - prior.offsets
            nuggets = self.own(site_nuggets, new_nugget)
            if self._between:
                at_anchors = np.column_stack([smooth_centres, factors])[: len(prior.anchors)]
                nuggets[self._is_new] += self._left * self._between.roughness(at_anchors)
            centre = self.at_arms(smooth_centres) + self.own(prior.offsets)
            parts.append(_one_component(centre, _compact(self.at_arms(factors)), nuggets))
        _, broad_centre, broad_scale = prior.broad
        return [*parts, broad_priors(self._lists, broad_centre, broad_scale)]

    def mixture(self) -> Mixture:
        return joined(self.parts(), np.exp([*self._prior.learned.log_weights, self._prior.broad[0]]).tolist())


def joined(parts: Sequence[Mixture], weights: Sequence[float]) -> Mixture:
    """Return one mixture of single Gaussians, whose ranks may differ. All have a leading axis of episodes."""
    episodes, _, arms = parts[0].centres.shape
    factors = np.zeros((episodes, len(parts), arms, max(part.factors.shape[3] for part in parts)))
    for place, part in enumerate(parts):
        factors[:, place, :, : part.factors.shape[3]] = part.factors[:, 0]
    return Mixture(
        np.tile(np.log(weights), (episodes, 1)),
        np.concatenate([part.centres for part in parts], axis=1),
        factors,
        np.concatenate([part.nuggets for part in parts], axis=1),
    )
