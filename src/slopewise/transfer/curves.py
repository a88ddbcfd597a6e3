"""A Gaussian model of the episodes' latent curves, fitted to ragged and noisy counts.

An episode's curve is the usual curve, plus shapes with weights w ~ N(0, W), plus a nugget per arm.
The *smooth* fit learns one variance per band of shapes, which a few episodes can afford. The *joint*
fit then frees all of W, shrunk toward the smooth one. Both use MacKay's fixed-point updates, which
need far fewer passes than EM when most arms were barely tried.
"""

import math

import numpy as np

from slopewise.model.arms import family_code
from slopewise.model.families import latent_noise, latents_of, means_of, observe_all
from slopewise.model.history import History, noise_variance
from slopewise.model.smoothness import BROAD_NUGGET, RANK, Basis, banded, smooth_basis
from slopewise.model.transfer import Mixture
from slopewise.model.types import Floats

SMOOTH_PASSES, JOINT_PASSES = 4, 4
SHRINK_EPISODES = 3.0  # the smooth fit counts as this many episodes in the joint one
# A prior for play has this share of the smooth fit added, so that a peak where none was seen before is still sought.
WIDENING = 0.6
FIRST_GUESS = 0.3  # each variance starts at this share of the broad prior's, worth one observation
FIRST_NUGGET = 0.1 * BROAD_NUGGET


def units_of(history: History) -> tuple[float, float]:
    """Where latent means lie, and on what scale; 1 is that of Bernoulli means around a half."""
    means = history.means[history.trials > 0]
    average, family = float(means.mean()), history.arms.family
    if family == "gaussian":
        noise = noise_variance(history) / history.trials.max()
        return average, 4 * math.sqrt(means.var() + noise)
    least = 1 / (history.trials.sum() + 2)
    if family == "bernoulli":
        average = min(max(average, least), 1 - least)
        return math.asin(math.sqrt(average)), 2 * math.sqrt(average * (1 - average))
    if family == "poisson":
        return math.sqrt(average + least), 1.5 * math.sqrt(average + least)
    return math.log(max(average, 1e-300)), 4.0


class CurveFit:
    """The smooth fit to a history with no empty episode; `free()` carries it on to the joint fit."""

    def __init__(self, history: History, *, coords: bool = True) -> None:
        self.family, self.totals = family_code(history.arms), np.array(history.totals, order="C")
        self.trials = np.array(history.trials, dtype=float, order="C")
        self.noise = latent_noise(self.family, noise_variance(history))
        self.centre, self.scale = units_of(history)
        episodes, arms = self.trials.shape
        self.placed = coords and history.arms.points is not None
        self._use(smooth_basis(history.arms) if self.placed else banded(np.zeros((arms, 0))))
        self.first_nugget = FIRST_NUGGET * self.scale**2
        self.nuggets = np.full(arms, 3 * self.first_nugget)
        self.band_variances = self.broad_variances.copy()
        self.covariance = np.diag(self.band_variances)
        # The usual curve has the same form as an episode's: weights on the shapes, and an offset per arm.
        self.usual_weights, self.usual_variances = np.zeros(len(self.bands)), self.broad_variances.copy()
        self.offsets, self.offset_variance = np.zeros(arms), 3 * self.first_nugget
        own = (self.totals.sum(axis=1) + means_of(self.family, np.array([self.centre]))) / (self.trials.sum(axis=1) + 1)
        self.expected = np.repeat(latents_of(self.family, own)[:, None], arms, axis=1)
        self.doubt = np.full((episodes, arms), 0.05 * self.scale**2)
        for _ in range(SMOOTH_PASSES):
            self._improve(joint=False)

    def free(self) -> "CurveFit":
        if not self.placed and len(self.nuggets) > 1:
            self._adopt_shapes_from_data()
        for _ in range(JOINT_PASSES):
            self._improve(joint=True)
        return self

    def prior(self, widening: float = WIDENING) -> Mixture:
        """The belief about a new episode, with the doubt about the usual curve added in."""
        root = np.linalg.cholesky(self.covariance + self.usual_doubt + widening * np.diag(self.band_variances))
        nuggets = self.nuggets + self.offset_doubt + widening * self.nuggets.mean()
        return Mixture(np.zeros(1), self._usual()[None], (self.shapes @ root)[None], nuggets[None])

    def curves(self, errors: float = 0.0) -> Floats:
        """`(episodes, K)` fitted means, moved by this many standard errors."""
        own = self.doubt * self.trials / (self.doubt * self.trials + self.noise)
        latents = self.expected + own * (self._readings() - self.expected)
        return means_of(self.family, latents + errors * np.sqrt(self.doubt * (1 - own)))

    def _use(self, basis: Basis) -> None:
        self.shapes, self.bands = basis.shapes, basis.bands
        self.broad_variances = basis.variances * self.scale**2
        self.products = (self.shapes[:, :, None] * self.shapes[:, None, :]).reshape(len(self.shapes), -1)

    def _usual(self) -> Floats:
        return self.centre + self.shapes @ self.usual_weights + self.offsets

    def _readings(self) -> Floats:
        readings = np.zeros(self.trials.shape)
        observe_all(self.family, self.expected, self.noise / self.doubt, self.trials, self.totals, readings)
        return readings

    def _improve(self, *, joint: bool) -> None:
        episodes, rank = len(self.trials), len(self.bands)
        readings = self._readings()
        precisions = self.trials / (self.noise + self.trials * self.nuggets)
        inverse = np.linalg.inv(self.covariance)
        doubts = np.linalg.inv((precisions @ self.products).reshape(episodes, rank, rank) + inverse)
        spreads = np.maximum(doubts.reshape(episodes, -1) @ self.products.T, 0)
        freedom = np.maximum(1 - precisions * spreads, 1e-9)
        doubt_sum = doubts.sum(axis=0)

        def explain() -> tuple[Floats, Floats]:
            departures = readings - self._usual()
            weights = (doubts @ ((precisions * departures) @ self.shapes)[:, :, None])[:, :, 0]
            return weights, departures - weights @ self.shapes.T

        self._move_usual_curve(episodes * inverse - inverse @ doubt_sum @ inverse, precisions * explain()[1])
        self._move_offsets(precisions, freedom, precisions * explain()[1])
        weights, residuals = explain()
        # The usual curve was fitted to these episodes, and took one episode's worth of their spread.
        kept = max(episodes - 1, 0.5) / episodes
        if joint:
            self._fit_covariance(weights, doubt_sum, kept)
        else:
            known = (episodes - np.diag(doubt_sum) / self.band_variances) * kept
            self.band_variances = self._pooled_by_band((weights**2).sum(axis=0), known)
            self.covariance = np.diag(self.band_variances)
        squares = ((self.nuggets * precisions * residuals) ** 2).sum(axis=0)
        known = self.nuggets * (precisions * freedom).sum(axis=0) * kept
        common = (squares.sum() + self.first_nugget) / (known.sum() + 1)
        own = (squares + SHRINK_EPISODES * common) / (known + SHRINK_EPISODES)
        self.nuggets = own if joint else np.full(len(own), common)
        # What the other arms of its episode say of each arm, for the next pass to read its counts against.
        self.expected = readings - residuals / freedom
        self.doubt = spreads / freedom + self.nuggets

    def _pooled_by_band(self, squares: Floats, known: Floats) -> Floats:
        shares = np.bincount(self.bands, squares / self.broad_variances) + FIRST_GUESS
        return (shares / (np.bincount(self.bands, np.maximum(known, 0)) + 1))[self.bands] * self.broad_variances

    def _move_usual_curve(self, precision: Floats, pulls: Floats) -> None:
        doubt = np.linalg.inv(precision + np.diag(1 / self.usual_variances))
        self.usual_doubt = (doubt + doubt.T) / 2
        self.usual_weights += doubt @ (pulls.sum(axis=0) @ self.shapes - self.usual_weights / self.usual_variances)
        self.usual_variances = self._pooled_by_band(self.usual_weights**2, 1 - np.diag(doubt) / self.usual_variances)
        self.usual_variances[0] = self.broad_variances[0]

    def _move_offsets(self, precisions: Floats, freedom: Floats, pulls: Floats) -> None:
        prior = 1 / self.offset_variance
        self.offsets += (pulls.sum(axis=0) - prior * self.offsets) / (precisions.sum(axis=0) + prior)
        self.offset_doubt = 1 / ((precisions * freedom).sum(axis=0) + prior)
        # Where the shapes span an arm they claim its mean first, and leave the offset nothing to know.
        outside = np.clip(1 - (self.shapes**2).sum(axis=1) / len(self.shapes), 0, 1)
        known = (1 - prior * self.offset_doubt) @ outside
        self.offset_variance = (self.offsets @ self.offsets + self.first_nugget) / (known + 1)
        self.offset_doubt *= outside

    def _fit_covariance(self, weights: Floats, doubt_sum: Floats, kept: float) -> None:
        """MacKay's ratio of squared weights to well-determined weights, as matrices."""
        root = np.linalg.cholesky(self.covariance)
        whiten, identity = np.linalg.inv(root), np.eye(len(root))
        squares = whiten @ (weights.T @ weights + SHRINK_EPISODES * np.diag(self.band_variances)) @ whiten.T
        known = (len(weights) * identity - whiten @ doubt_sum @ whiten.T) * kept + SHRINK_EPISODES * identity
        sizes, axes = np.linalg.eigh(known)
        half = root @ (axes / np.sqrt(sizes)) @ axes.T
        self.covariance = half @ squares @ half.T

    def _adopt_shapes_from_data(self) -> None:
        """Without coordinates, take the shapes from the fitted curves, and hand them half of the nugget."""
        arms, usual = len(self.nuggets), self._usual() - self.centre
        curves = latents_of(self.family, self.curves())
        curves -= curves.mean(axis=1, keepdims=True)
        axes = np.linalg.eigh(curves.T @ curves / self.scale**2 - 1 / arms)[1][:, ::-1]
        basis = banded(axes[:, : min(arms, RANK) - 1] * math.sqrt(arms))
        rank, share = len(basis.bands), self.nuggets[0] / 2 / arms
        self._use(basis)
        self.band_variances = np.concatenate([self.band_variances, np.full(rank - 1, share)])
        self.covariance = np.diag(self.band_variances)
        self.nuggets = self.nuggets - share * (self.shapes[:, 1:] ** 2).sum(axis=1)
        self.usual_weights, self.usual_variances = usual @ self.shapes / arms, self.broad_variances.copy()
        self.offsets = usual - self.shapes @ self.usual_weights
