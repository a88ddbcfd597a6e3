"""The usual curve of past episodes, and how they depart from it.

The *smooth* fit learns one variance per band of shapes, which a few episodes can afford. The *joint*
fit then frees their whole covariance, shrunk toward the smooth one.
"""

import math
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from slopewise.beliefs.basis import RANK, Basis, banded
from slopewise.beliefs.fitting import Cells, Offsets, Shapes, improve
from slopewise.beliefs.prior import BROAD_NUGGET, joined
from slopewise.compiled.jit import unchecked
from slopewise.compiled.types import Floats, Ints
from slopewise.model.arms import family_code
from slopewise.model.families import from_latent, latent_noise, latents_of, means_of
from slopewise.model.history import History, noise_variance
from slopewise.model.transfer import CurvePrior, Mixture
from slopewise.transfer.base import information, widest
from slopewise.transfer.sites import Sites

SMOOTH_PASSES, JOINT_PASSES = 4, 4  # convergence against time
# A prior for play has this share of the smooth fit added, so that a peak where none was seen before is still sought.
# More costs pulls in the episodes that are like the past.
WIDENING = 0.3
SHAPES_PER_ARM = 2  # of the widest episode: a few points each cannot teach how many shapes move together
FIRST_NUGGET = 0.1 * BROAD_NUGGET


def units_of(history: History, sites: Sites) -> tuple[float, float]:
    """Where latent means lie, and on what scale; 1 is that of Bernoulli means around a half."""
    (trials, totals, _), family = sites.counts, history.space.family
    means, weights = totals / trials, information(history.lengths)[sites.owners]
    average = float(means @ weights / weights.sum())
    if family == "gaussian":
        noise = noise_variance(history) / trials.max()
        return average, 4 * math.sqrt((means - average) ** 2 @ weights / weights.sum() + noise)
    least = 1 / (trials.sum() + 2)
    if family == "bernoulli":
        average = min(max(average, least), 1 - least)
        return math.asin(math.sqrt(average)), 2 * math.sqrt(average * (1 - average))
    if family == "poisson":
        return math.sqrt(average + least), 1.5 * math.sqrt(average + least)
    return math.log(max(average, 1e-300)), 4.0


class Gaussian(NamedTuple):
    """One Gaussian of a prior, over the kept sites."""

    centres: Floats
    factors: Floats
    nuggets: Floats
    spare: float  # the nugget of any other point


class CurveFit:
    """The smooth fit to a history with no empty episode; `free()` carries it on to the joint fit."""

    def __init__(self, history: History, sites: Sites | None = None, shifts: Floats | None = None) -> None:
        """`shifts` has how far each episode is already known to lie from the usual curve, at the kept sites."""
        self.sites = sites = Sites(history) if sites is None else sites
        self.family, (self.centre, self.scale) = family_code(history.space), units_of(history, sites)
        self.noise, self.first_nugget = latent_noise(self.family, noise_variance(history)), FIRST_NUGGET * self.scale**2
        self.cells = cells = Cells(sites.starts, sites.of_cells, *np.zeros((9, len(sites.of_cells))))
        cells.trials[:], cells.totals[:], cells.variances[:] = *sites.counts[:2], 0.05 * self.scale**2
        level = (np.bincount(sites.owners, cells.totals) + from_latent(self.family, self.centre)) / (
            history.lengths + 1
        )
        cells.expected[:] = latents_of(self.family, level)[sites.owners]
        cells.shifts[:], self._shifts = 0 if shifts is None else sites.at_cells(shifts), shifts
        self.own = Offsets(*map(np.zeros, [len(sites)] * 7 + [2]))
        self.own.usual[:] = self.centre
        self.own.nuggets[:] = self.own.spread[:] = 3 * self.first_nugget
        self._most_shapes = min(SHAPES_PER_ARM * widest(history), RANK) - 1
        basis = banded(sites.extended(sites.between.shapes[:, : self._most_shapes]))
        self._use(basis, basis.variances * self.scale**2)
        for _ in range(SMOOTH_PASSES):
            unchecked(improve)(self.family, self.noise, self.first_nugget, False, cells, self.shapes, self.own)

    def free(self) -> "CurveFit":
        if self.sites.by_name and self.sites.recurs.sum() > 1:
            self._adopt_shapes_from_data()
        for _ in range(JOINT_PASSES):
            unchecked(improve)(self.family, self.noise, self.first_nugget, True, self.cells, self.shapes, self.own)
        return self

    def gaussian(self, widened: bool = True) -> Gaussian:
        """The belief about a new episode, with the uncertainty about the usual curve added in."""
        shapes, own, widening, kept = self.shapes, self.own, WIDENING * widened, slice(self.sites.kept)
        covariance = shapes.root @ shapes.root.T
        root = np.linalg.cholesky(covariance + shapes.usual_covariance + widening * np.diag(shapes.band_variances))
        more = widening * own.nuggets.mean()
        nuggets = own.nuggets + own.offset_variances + more
        return Gaussian(own.usual[kept].copy(), shapes.curves[kept] @ root, nuggets[kept], own.spread.sum() + more)

    def prior(self, parts: Sequence[Gaussian], weights: Sequence[float]) -> CurvePrior:
        """Their mixture. The last weight is for an episode unlike the others: of any shape, near their level."""
        sites, singles = self.sites, [Mixture(np.zeros(1), *(np.array([v]) for v in part[:3])) for part in parts]
        return CurvePrior(
            dict(islice(sites.numbers.items(), sites.kept)),
            sites.between.anchors,
            joined(singles, list(weights[:-1])),
            self.own.offsets[: sites.kept].copy(),
            np.array([part.spare for part in parts]),
            (math.log(weights[-1]), self.centre, self.scale),
            np.zeros(sites.kept),
        )

    def curves(self, errors: float = 0.0, sites: Ints | None = None, episodes: slice = slice(None)) -> Floats:
        """`(episodes, sites)` fitted means, moved by this many standard errors; by default at the kept sites."""
        cells, shapes, sites = self.cells, self.shapes, np.arange(self.sites.kept) if sites is None else sites
        curves, nuggets, rows = shapes.curves[sites], self.own.nuggets[sites], range(len(shapes.weights))[episodes]
        shared = self.own.usual[sites] + shapes.weights[episodes] @ curves.T
        shared += 0 if self._shifts is None else self._shifts[episodes, sites]
        products = (curves[:, :, None] * curves[:, None, :]).reshape(len(sites), -1)
        spreads = np.maximum(shapes.covariances[episodes].reshape(len(shared), -1) @ products.T, 0)
        columns, some_cells = (
            np.full(len(self.sites), len(sites)),
            slice(cells.starts[rows.start], cells.starts[rows.stop]),
        )
        columns[sites], table = np.arange(len(sites)), np.zeros((2, len(shared), len(sites) + 1))
        where = self.sites.owners[some_cells] - rows.start, columns[cells.sites[some_cells]]
        table[0][where], table[1][where] = cells.trials[some_cells], cells.readings[some_cells]
        trials, readings = table[:, :, :-1]
        own = nuggets * trials / (nuggets * trials + self.noise)
        latents = shared + own * (readings - shared)
        return means_of(self.family, latents + errors * np.sqrt((1 - own) * ((1 - own) * spreads + nuggets)))

    def _use(self, basis: Basis, variances: Floats) -> None:
        episodes, rank, broad = len(self.cells.starts) - 1, len(variances), basis.variances * self.scale**2
        vectors = [broad, variances, np.zeros(rank), broad.copy(), np.zeros(rank), np.zeros(rank)]
        matrices = [np.zeros((episodes, rank)), np.zeros((episodes, rank, rank)), np.diag(variances**0.5)]
        arrays = *vectors, *matrices, *np.zeros((4, rank, rank))
        self.shapes = Shapes(np.array(basis.shapes, order="C"), basis.bands, *arrays)

    def _adopt_shapes_from_data(self) -> None:
        """Without coordinates, take shapes from the fitted curves of the names that recur, and half of their nugget."""
        named = np.flatnonzero(self.sites.recurs[: self.sites.kept])
        own, curves, count = self.own, latents_of(self.family, self.curves(0, named)), len(named)
        curves -= curves.mean(axis=1, keepdims=True)
        axes = np.linalg.eigh(curves.T @ curves / self.scale**2 - 1 / count)[1][:, ::-1]
        shapes = np.zeros((len(self.sites), min(count - 1, self._most_shapes)))
        shapes[named] = axes[:, : shapes.shape[1]] * math.sqrt(count)
        basis, share, usual = banded(shapes), own.nuggets[0] / 2 / count, own.usual - self.centre
        self._use(basis, np.concatenate([self.shapes.band_variances, np.full(len(basis.bands) - 1, share)]))
        own.nuggets[:] -= share * (shapes**2).sum(axis=1)
        self.shapes.usual_weights[:] = usual @ basis.shapes / (basis.shapes**2).sum(axis=0)
        own.offsets[:] = usual - basis.shapes @ self.shapes.usual_weights
