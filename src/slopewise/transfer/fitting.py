"""Fitting a Gaussian model of curves to many episodes' ragged and noisy counts.

On the latent scale, episode m has at site s the mean

    usual[s] + shapes[s] @ weights[m] + own[m, s],    weights[m] ~ Normal(0, W),    own[m, s] ~ Normal(0, nuggets[s])

and the usual curve is itself `shapes @ usual_weights + offsets`. The updates of the variances are MacKay's fixed-point
ones, which need far fewer passes than EM when most arms were barely tried.

Shapes: M episodes, C cells (an episode's tried arms, padded with empty ones), S sites, R shapes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Floats, Ints
from slopewise.inference.basis import Basis
from slopewise.inference.belief import reading_of

SHRINK_EPISODES = 3.0  # what the smooth fit counts as in the joint one: more is steadier, and less free
FIRST_GUESS = 0.7  # the share of the broad prior's variance that each starts at, as one observation


@dataclass
class Cells:
    """The counts of the tried arms, and their latest Gaussian approximation. Arrays are `(M, C)`."""

    sites: Ints
    trials: Floats
    totals: Floats
    shifts: Floats  # how far its episode is already known to lie from the usual curve
    expected: Floats  # its latent mean as predicted by its episode's other arms; its counts are read against this
    variances: Floats  # of that prediction
    readings: Floats  # its counts, as a Gaussian observation

    def by_site(self, values: Floats, sites: int) -> Floats:
        """Return `(S,)` the sum of the values of each site's cells."""
        return np.asarray(np.bincount(self.sites.ravel(), values.ravel(), sites), np.float64)


class _Weighing(NamedTuple):
    """The terms of the posterior of each episode's weights, in one pass."""

    shapes: Floats  # (M, C, R) at the cells
    precisions: Floats  # (M, C) of the readings
    gains: Floats  # (M, C, R) what turns a cell's precision × residual into a move of its episode's weights
    freedom: Floats  # (M, C) the share of a reading that the shapes do not explain


class CurveModel:
    """The model's parameters, which each call of `improve` brings closer to the cells.

    Args:
        noise: the variance of one trial on the latent scale.
        centre, scale: where latent means lie, and on what scale.
        first_nugget: the prior guess at a nugget.
    """

    def __init__(
        self, family: int, cells: Cells, basis: Basis, noise: float, centre: float, scale: float, first_nugget: float
    ) -> None:
        sites = len(basis.shapes)
        self.cells = cells
        self.usual = np.full(sites, centre)
        self.offsets = np.zeros(sites)  # what of the usual curve is each site's own
        self.offset_errors = np.zeros(sites)  # the posterior variance of each
        self.offset_variance = 3 * first_nugget  # their prior variance
        self.nuggets = np.full(sites, 3 * first_nugget)
        self.common_nugget = 3 * first_nugget
        self._family = family
        self._noise = noise
        self._scale = scale
        self._first_nugget = first_nugget
        self.use(basis, basis.variances * scale**2)

    def use(self, basis: Basis, variances: Floats) -> None:
        """Start afresh with these shapes, whose weights have these variances."""
        rank = len(variances)
        self.shapes = basis.shapes  # (S, R)
        self.band_variances = variances  # the smooth fit: shapes of one band have one variance
        self.root = np.diag(np.sqrt(variances))  # W is root @ root.T
        self.weights = np.zeros((len(self.cells.sites), rank))
        self.covariances = np.zeros((len(self.cells.sites), rank, rank))  # of those weights
        self.usual_weights = np.zeros(rank)
        self.usual_covariance = np.zeros((rank, rank))
        self._bands = basis.bands
        self._broad_variances = basis.variances * self._scale**2
        self._usual_variances = self._broad_variances.copy()

    def improve(self, joint: bool) -> None:
        """Make one pass. A `joint` one frees all of W; any other keeps it diagonal, with one variance for each band."""
        cells = self.cells
        precision = np.linalg.inv(self.root @ self.root.T)
        weighing = self._weigh(precision)
        self._update_usual_curve(precision, weighing, self._fit_weights(weighing))
        site_precisions = cells.by_site(weighing.precisions, len(self.usual))
        self._update_offsets(weighing, self._fit_weights(weighing), site_precisions)
        residuals = self._fit_weights(weighing)

        # The usual curve was fitted to these episodes, and took one episode's share of their variance.
        episodes = len(self.weights)
        free_share = max(episodes - 1, 0.5) / episodes
        if joint:
            self._update_root(free_share)
        else:
            determined = (episodes - np.einsum("mrr->r", self.covariances) / self.band_variances) * free_share
            self.band_variances = self._pooled_by_band(np.square(self.weights).sum(axis=0), determined)
            self.root = np.diag(np.sqrt(self.band_variances))
        self._update_nuggets(joint, weighing, residuals, site_precisions)
        cells.expected = cells.readings - residuals / weighing.freedom
        cells.variances += self.nuggets[cells.sites]

    def _weigh(self, precision: Floats) -> _Weighing:
        """Approximate the counts as Gaussian, and find the weights' posterior covariances. `precision` is W⁻¹."""
        cells = self.cells
        prior_trials = self._noise / cells.variances
        cells.readings = reading_of(self._family, cells.expected, prior_trials, cells.trials, cells.totals)
        precisions = cells.trials / (self._noise + cells.trials * self.nuggets[cells.sites])
        shapes = self.shapes[cells.sites]
        self.covariances = np.linalg.inv(precision + shapes.mT @ (precisions[:, :, None] * shapes))
        gains = shapes @ self.covariances
        shared_variances = np.maximum(np.einsum("mcr,mcr->mc", gains, shapes), 0)
        freedom = np.maximum(1 - precisions * shared_variances, 1e-9)
        cells.variances = shared_variances / freedom
        return _Weighing(shapes, precisions, gains, freedom)

    def _fit_weights(self, weighing: _Weighing) -> Floats:
        """Fit each episode's weights about the usual curve as it stands, and return the `(M, C)` residuals."""
        cells = self.cells
        departures = cells.readings - self.usual[cells.sites] - cells.shifts
        self.weights = np.einsum("mcr,mc->mr", weighing.gains, weighing.precisions * departures)
        return np.asarray(departures - np.einsum("mcr,mr->mc", weighing.shapes, self.weights))

    def _update_usual_curve(self, precision: Floats, weighing: _Weighing, residuals: Floats) -> None:
        """Take a Newton step in the usual curve's weights, and re-estimate their prior variances."""
        information = len(self.weights) * precision - precision @ self.covariances.sum(axis=0) @ precision
        self.usual_covariance = np.linalg.inv(information + np.diag(1 / self._usual_variances))
        scores = self.cells.by_site(weighing.precisions * residuals, len(self.usual))
        move = self.usual_covariance @ (scores @ self.shapes - self.usual_weights / self._usual_variances)
        self.usual_weights += move
        self.usual += self.shapes @ move
        determined = 1 - np.diag(self.usual_covariance) / self._usual_variances
        self._usual_variances = self._pooled_by_band(np.square(self.usual_weights), determined)
        self._usual_variances[0] = self._broad_variances[0]  # the level stays free

    def _update_offsets(self, weighing: _Weighing, residuals: Floats, site_precisions: Floats) -> None:
        """Update each site's offset from the shapes, and the offsets' prior variance."""
        sites = len(self.usual)
        prior_precision = 1 / self.offset_variance
        scores = self.cells.by_site(weighing.precisions * residuals, sites)
        move = (scores - prior_precision * self.offsets) / (site_precisions + prior_precision)
        self.offsets += move
        self.usual += move
        # Where the shapes span a site they claim its mean first, and leave the offset nothing to know.
        outside = np.clip(1 - np.square(self.shapes).sum(axis=1) / sites, 0, 1)
        information = self.cells.by_site(weighing.precisions * weighing.freedom, sites)
        self.offset_errors = outside / (information + prior_precision)
        determined = (outside - prior_precision * self.offset_errors).sum()
        self.offset_variance = (self._first_nugget + self.offsets @ self.offsets) / (1 + determined)

    def _update_root(self, free_share: float) -> None:
        """Scale W by MacKay's ratio of squared weights to well-determined weights, through triangular roots."""
        prior_covariance = self.root @ self.root.T
        determined = (len(self.weights) * free_share + SHRINK_EPISODES) * prior_covariance
        determined -= free_share * self.covariances.sum(axis=0)
        scatter = self.weights.T @ self.weights + SHRINK_EPISODES * np.diag(self.band_variances)
        self.root = self.root @ np.linalg.solve(np.linalg.cholesky(determined), np.linalg.cholesky(scatter))

    def _update_nuggets(self, joint: bool, weighing: _Weighing, residuals: Floats, site_precisions: Floats) -> None:
        """Re-estimate the nuggets: one for all sites or, if `joint`, one each, shrunk toward the common one."""
        cells = self.cells
        own_shares = self.nuggets[cells.sites] * weighing.precisions
        # The site's usual mean was fitted to each cell, among others, and took a part of its residual.
        site_errors = np.maximum(self.offset_errors, 1 / (site_precisions + 1 / self.offset_variance))
        left = np.maximum(1 - weighing.precisions * site_errors[cells.sites] * weighing.freedom, 0)
        squares = cells.by_site(np.square(own_shares * residuals), len(self.usual))
        determined = cells.by_site(own_shares * weighing.freedom * left, len(self.usual))
        self.common_nugget = (self._first_nugget + squares.sum()) / (1 + determined.sum())
        if joint:
            self.nuggets = (squares + SHRINK_EPISODES * self.common_nugget) / (determined + SHRINK_EPISODES)
        else:
            self.nuggets = np.full(len(squares), self.common_nugget)

    def _pooled_by_band(self, squares: Floats, determined: Floats) -> Floats:
        """Return `(R,)` variances, alike within a band, from weights' squares and how far the data determined them."""
        shares = FIRST_GUESS + np.bincount(self._bands, squares / self._broad_variances)
        counts = 1 + np.bincount(self._bands, np.maximum(determined, 0))
        return np.asarray((shares / counts)[self._bands] * self._broad_variances)
