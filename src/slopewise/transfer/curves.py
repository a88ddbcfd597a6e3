"""The usual curve of past episodes, and how they depart from it.

The *smooth* fit learns one variance per band of shapes, which a few episodes can afford. The *joint*
fit then frees their whole covariance, shrunk toward the smooth one.
"""

import math
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Floats, Ints, Reals
from slopewise.inference.basis import RANK, banded
from slopewise.inference.prior import BROAD_NUGGET, joined
from slopewise.model.arms import family_code
from slopewise.model.families import from_latent, latent_noise, to_latent
from slopewise.model.history import History, noise_variance
from slopewise.model.transfer import CurvePrior, Mixture
from slopewise.transfer.fitting import Cells, CurveModel
from slopewise.transfer.sites import Sites
from slopewise.transfer.windows import information, widest

# More passes converge further, and take longer.
SMOOTH_PASSES = 4
JOINT_PASSES = 4
# A prior for play has this share of the smooth fit added, so that a peak where none was seen before is still sought.
# More costs pulls in the episodes that are like the past.
WIDENING = 0.3
SHAPES_PER_ARM = 2  # of the widest episode: a few points each cannot teach how many shapes move together
FIRST_NUGGET = 0.1 * BROAD_NUGGET  # the prior guess at the variance that is a site's own, at a scale of 1


def units_of(history: History, sites: Sites) -> tuple[float, float]:
    """Return the centre and scale of the latent means. Bernoulli means around a half have a scale of 1."""
    trials, totals, _ = sites.counts
    family = history.space.family
    means = totals / trials
    weights = information(history.lengths)[sites.owners]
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
        """Fit the smooth model. `shifts` is `(episodes, kept sites)`: known departures from the usual curve."""
        if sites is None:
            sites = Sites(history)
        self.sites = sites
        self.family = family_code(history.space)
        self.centre, self.scale = units_of(history, sites)
        self.noise = latent_noise(self.family, noise_variance(history))
        self._shifts = shifts
        self._most_shapes = min(SHAPES_PER_ARM * widest(history), RANK) - 1
        basis = banded(sites.extended(sites.between.shapes[:, : self._most_shapes]))
        self.model = CurveModel(
            family=self.family,
            cells=self._cells(history),
            basis=basis,
            noise=self.noise,
            centre=self.centre,
            scale=self.scale,
            first_nugget=FIRST_NUGGET * self.scale**2,
        )
        for _ in range(SMOOTH_PASSES):
            self.model.improve(joint=False)

    def free(self) -> "CurveFit":
        """Carry the smooth fit on to the joint fit, in place, and return it."""
        if self.sites.by_name and self.sites.recurs.sum() > 1:
            self._adopt_shapes_from_data()
        for _ in range(JOINT_PASSES):
            self.model.improve(joint=True)
        return self

    def gaussian(self, widened: bool = True) -> Gaussian:
        """Return the belief about a new episode, with the uncertainty about the usual curve added in."""
        model = self.model
        widening = WIDENING if widened else 0.0
        kept = slice(self.sites.kept)
        covariance = model.root @ model.root.T + model.usual_covariance + widening * np.diag(model.band_variances)
        extra_nugget = widening * model.nuggets.mean()
        return Gaussian(
            centres=model.usual[kept].copy(),
            factors=model.shapes[kept] @ np.linalg.cholesky(covariance),
            nuggets=(model.nuggets + model.offset_errors + extra_nugget)[kept],
            spare=model.offset_variance + model.common_nugget + extra_nugget,
        )

    def prior(self, parts: Sequence[Gaussian], weights: Sequence[float]) -> CurvePrior:
        """Return the mixture of these components and a broad one.

        `weights` has one more entry than `parts`. The last is for the broad component: an episode unlike the others,
        of any shape but near their level.
        """
        sites = self.sites
        singles = [Mixture(np.zeros((1, 1)), *(np.array([[field]]) for field in part[:3])) for part in parts]
        return CurvePrior(
            sites=dict(islice(sites.numbers.items(), sites.kept)),
            anchors=sites.between.anchors,
            learned=Mixture(*(field[0] for field in joined(singles, weights[:-1]))),
            offsets=self.model.offsets[: sites.kept].copy(),
            nuggets=np.array([part.spare for part in parts]),
            broad=(math.log(weights[-1]), self.centre, self.scale),
            jumps=np.zeros(sites.kept),
        )

    def curves(self, errors: float = 0.0, sites: Ints | None = None, episodes: slice = slice(None)) -> Floats:
        """Return `(episodes, sites)` fitted means, moved by this many standard errors; by default at the kept sites."""
        model = self.model
        if sites is None:
            sites = np.arange(self.sites.kept)
        shapes = model.shapes[sites]
        nuggets = model.nuggets[sites]
        shared = model.usual[sites] + model.weights[episodes] @ shapes.T
        if self._shifts is not None:
            shared += self._shifts[episodes, sites]
        products = (shapes[:, :, None] * shapes[:, None, :]).reshape(len(sites), -1)
        shared_variances = np.maximum(model.covariances[episodes].reshape(len(shared), -1) @ products.T, 0)

        trials = self._at_sites(model.cells.trials, sites, episodes)
        readings = self._at_sites(model.cells.readings, sites, episodes)
        own_share = nuggets * trials / (nuggets * trials + self.noise)
        latents = shared + own_share * (readings - shared)
        variances = (1 - own_share) * ((1 - own_share) * shared_variances + nuggets)
        return np.asarray(from_latent(self.family, latents + errors * np.sqrt(variances)))

    def _at_sites(self, values: Floats, sites: Ints, episodes: slice) -> Floats:
        """Return `(episodes, sites)` from a value for each cell, with 0 where an episode did not try a site."""
        cells = self.model.cells
        elsewhere = len(sites)  # a spare column, for empty cells and those of other sites
        columns = np.full(len(self.sites), elsewhere)
        columns[sites] = np.arange(len(sites))
        own_columns = np.where(cells.trials[episodes] > 0, columns[cells.sites[episodes]], elsewhere)
        table = np.zeros((len(own_columns), len(sites) + 1))
        np.put_along_axis(table, own_columns, values[episodes], axis=1)
        return table[:, :-1]

    def _cells(self, history: History) -> Cells:
        """Return the tried arms as a row for each episode. Each is first expected at its episode's average."""
        sites = self.sites
        shape = len(history), int(np.diff(sites.starts).max())
        columns = np.arange(len(sites.owners)) - sites.starts[sites.owners]

        def tabled(values: Reals) -> Reals:
            table = np.zeros(shape, values.dtype)
            table[sites.owners, columns] = values
            return table

        totals = tabled(sites.counts[1])
        level = (totals.sum(axis=1) + from_latent(self.family, self.centre)) / (history.lengths + 1)
        if self._shifts is None:
            shifts: Floats = np.zeros(shape)
        else:
            shifts = tabled(sites.at_cells(self._shifts))
        return Cells(
            sites=tabled(sites.of_cells),
            trials=tabled(sites.counts[0]),
            totals=totals,
            shifts=shifts,
            expected=to_latent(self.family, level)[:, None],
            variances=np.full(shape, 0.05 * self.scale**2),
            readings=np.zeros(shape),
        )

    def _adopt_shapes_from_data(self) -> None:
        """Without coordinates, take shapes from the fitted curves of the names that recur, and half of their nugget."""
        model = self.model
        named = np.flatnonzero(self.sites.recurs[: self.sites.kept])
        count = len(named)
        curves = to_latent(self.family, self.curves(0, named))
        curves -= curves.mean(axis=1, keepdims=True)
        axes = np.linalg.eigh(curves.T @ curves / self.scale**2 - 1 / count)[1][:, ::-1]
        shapes = np.zeros((len(self.sites), min(count - 1, self._most_shapes)))
        shapes[named] = axes[:, : shapes.shape[1]] * math.sqrt(count)

        basis = banded(shapes)
        share = model.nuggets[0] / 2 / count
        usual = model.usual - self.centre
        model.use(basis, np.concatenate([model.band_variances, np.full(shapes.shape[1], share)]))
        model.nuggets -= share * np.square(shapes).sum(axis=1)
        model.usual_weights = usual @ basis.shapes / np.square(basis.shapes).sum(axis=0)
        model.offsets = usual - basis.shapes @ model.usual_weights
