"""The usual curve of past episodes, and how they depart from it.

The *smooth* fit learns one variance per band of shapes, which a few episodes can afford. The *joint*
fit then frees their whole covariance, shrunk toward the smooth one.
"""

import math

import numpy as np

from slopewise.beliefs.broad import BROAD_NUGGET, RANK, Basis, banded, broad_prior, smooth_basis
from slopewise.beliefs.fitting import Cells, Offsets, Shapes, improve
from slopewise.compiled.jit import unchecked
from slopewise.compiled.types import Floats
from slopewise.model.arms import family_code
from slopewise.model.families import from_latent, latent_noise, latents_of, means_of
from slopewise.model.history import History, noise_variance
from slopewise.model.transfer import Mixture
from slopewise.transfer.base import information

SMOOTH_PASSES, JOINT_PASSES = 4, 4  # convergence against time
# A prior for play has this share of the smooth fit added, so that a peak where none was seen before is still sought.
# More costs pulls in the episodes that are like the past.
WIDENING = 0.3
FIRST_NUGGET = 0.1 * BROAD_NUGGET


def units_of(history: History) -> tuple[float, float]:
    """Where latent means lie, and on what scale; 1 is that of Bernoulli means around a half."""
    tried, family = history.trials > 0, history.arms.family
    means, weights = history.means[tried], (tried * information(history.trials.sum(axis=1))[:, None])[tried]
    average = float(means @ weights / weights.sum())
    if family == "gaussian":
        noise = noise_variance(history) / history.trials.max()
        return average, 4 * math.sqrt((means - average) ** 2 @ weights / weights.sum() + noise)
    least = 1 / (history.trials.sum() + 2)
    if family == "bernoulli":
        average = min(max(average, least), 1 - least)
        return math.asin(math.sqrt(average)), 2 * math.sqrt(average * (1 - average))
    if family == "poisson":
        return math.sqrt(average + least), 1.5 * math.sqrt(average + least)
    return math.log(max(average, 1e-300)), 4.0


class CurveFit:
    """The smooth fit to a history with no empty episode; `free()` carries it on to the joint fit."""

    def __init__(self, history: History, *, coords: bool = True, shifts: Floats | None = None) -> None:
        """`shifts` has how far each episode is already known to lie from the usual curve."""
        self.family, (self.centre, self.scale) = family_code(history.arms), units_of(history)
        self.arms = history.arms
        self.noise, self.first_nugget = latent_noise(self.family, noise_variance(history)), FIRST_NUGGET * self.scale**2
        self.cells = cells = Cells(*np.zeros((9, *history.trials.shape)))
        cells.trials[:], cells.totals[:], cells.variances[:] = history.trials, history.totals, 0.05 * self.scale**2
        level = (cells.totals.sum(axis=1) + from_latent(self.family, self.centre)) / (cells.trials.sum(axis=1) + 1)
        cells.expected[:] = latents_of(self.family, level)[:, None]
        cells.shifts[:] = 0 if shifts is None else shifts
        self.own = Offsets(*map(np.zeros, [len(history.arms)] * 6 + [1]))
        self.own.usual[:] = self.centre
        self.own.nuggets[:] = self.own.spread[:] = 3 * self.first_nugget
        self.placed = coords and history.arms.points is not None
        basis = smooth_basis(history.arms) if self.placed else banded(np.zeros((len(history.arms), 0)))
        self._use(basis, basis.variances * self.scale**2)
        for _ in range(SMOOTH_PASSES):
            unchecked(improve)(self.family, self.noise, self.first_nugget, False, cells, self.shapes, self.own)

    def free(self) -> "CurveFit":
        if not self.placed and len(self.own.nuggets) > 1:
            self._adopt_shapes_from_data()
        for _ in range(JOINT_PASSES):
            unchecked(improve)(self.family, self.noise, self.first_nugget, True, self.cells, self.shapes, self.own)
        return self

    def prior(self, widened: bool = True) -> Mixture:
        """The belief about a new episode, with the uncertainty about the usual curve added in."""
        shapes, own, widening = self.shapes, self.own, WIDENING * widened
        covariance = shapes.root @ shapes.root.T
        root = np.linalg.cholesky(covariance + shapes.usual_covariance + widening * np.diag(shapes.band_variances))
        nuggets = own.nuggets + own.offset_variances + widening * own.nuggets.mean()
        return Mixture(np.zeros(1), np.array([own.usual]), (shapes.curves @ root)[None], nuggets[None])

    def broad(self) -> Mixture:
        """The belief that stands for an episode unlike the others: of any shape, and within sight of their level."""
        return broad_prior(self.arms, self.centre, self.scale)

    def curves(self, errors: float = 0.0) -> Floats:
        """`(episodes, K)` fitted means, moved by this many standard errors."""
        cells, shapes, nuggets = self.cells, self.shapes, self.own.nuggets
        shared = self.own.usual + cells.shifts + shapes.weights @ shapes.curves.T
        products = (shapes.curves[:, :, None] * shapes.curves[:, None, :]).reshape(len(nuggets), -1)
        spreads = np.maximum(shapes.covariances.reshape(len(shared), -1) @ products.T, 0)
        own = nuggets * cells.trials / (nuggets * cells.trials + self.noise)
        latents = shared + own * (cells.readings - shared)
        return means_of(self.family, latents + errors * np.sqrt((1 - own) * ((1 - own) * spreads + nuggets)))

    def _use(self, basis: Basis, variances: Floats) -> None:
        episodes, rank, broad = len(self.cells.trials), len(variances), basis.variances * self.scale**2
        vectors = [broad, variances, np.zeros(rank), broad.copy(), np.zeros(rank), np.zeros(rank)]
        matrices = [np.zeros((episodes, rank)), np.zeros((episodes, rank, rank)), np.diag(variances**0.5)]
        arrays = *vectors, *matrices, *np.zeros((4, rank, rank))
        self.shapes = Shapes(np.array(basis.shapes, order="C"), basis.bands, *arrays)

    def _adopt_shapes_from_data(self) -> None:
        """Without coordinates, take the shapes from the fitted curves, and hand them half of the nugget."""
        own, curves = self.own, latents_of(self.family, self.curves())
        arms, usual = len(own.nuggets), own.usual - self.centre
        curves -= curves.mean(axis=1, keepdims=True)
        axes = np.linalg.eigh(curves.T @ curves / self.scale**2 - 1 / arms)[1][:, ::-1]
        basis, share = banded(axes[:, : min(arms, RANK) - 1] * math.sqrt(arms)), own.nuggets[0] / 2 / arms
        self._use(basis, np.concatenate([self.shapes.band_variances, np.full(len(basis.bands) - 1, share)]))
        own.nuggets[:] -= share * (basis.shapes[:, 1:] ** 2).sum(axis=1)
        self.shapes.usual_weights[:] = usual @ basis.shapes / arms
        own.offsets[:] = usual - basis.shapes @ self.shapes.usual_weights
