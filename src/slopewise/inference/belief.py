"""The posterior over each episode's curve. Every estimate, split and verdict comes from here.

A curve is the arms' means on the latent scale of `model.families`. The prior is a mixture, and under each part

    curve = centres + factors @ scores + own,    scores ~ Normal(0, I),    own[k] ~ Normal(0, nuggets[k])

A *nugget* is thus the variance of what an arm has alone.

Each arm's effective counts enter as one Gaussian *reading* of the curve plus the periods' errors, which are further
factors. A reading is taken at the arm's *cavity*, which is where the prior and the other arms expect it to be, as in
expectation propagation. Since the readings' precisions do not depend on that, the covariance is worked out once.
"""

import math
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Bools, Floats, Ints, Reals, Seeds
from slopewise.inference.dispersion import normalised
from slopewise.inference.likelihood import Likelihood
from slopewise.inference.link import link_information
from slopewise.inference.normals import lattice
from slopewise.inference.stretching import fitted_to_counts
from slopewise.model.arms import BERNOULLI, GAUSSIAN, Arms, family_code
from slopewise.model.families import clip_latent, from_latent, latent_noise, observe, surprises, to_latent
from slopewise.model.transfer import Mixture

SWEEPS = 4  # in which all readings are taken again
# The share of the effects' standard deviation by which an episode's average period may differ from those of the past.
# More keeps a run of odd days from bending the curve's shape; less lets the level say more of the shape.
LEVEL = 0.8
MOST_DENSE = 32  # arms; up to this many, a covariance is kept as one K × K root, which takes the fewest normals


class Belief(NamedTuple):
    """A mixture of Gaussians. A part's covariance is roots @ roots.T + diag(own_std²)."""

    family: int
    is_floating: bool  # whether the prior had no units, and took them from the counts
    trials: Floats  # (E, K) the effective counts
    totals: Floats
    variance: Floats  # (E,) of a Gaussian reward, or NaN
    known: Bools  # (E, K) False where nothing can be said of an arm yet
    weights: Floats  # (E, P) the probability of each part; the last is the broad one
    log_evidence: Floats  # (E, P) of the counts under each part, but for a constant
    centres: Floats  # (E, P, K)
    roots: Floats  # (E, P, K, R)
    own_std: Floats  # (E, P, K), or (E, P, 0) if the roots have it all
    broad_nuggets: Floats  # (E, K) how far the broad part lets an arm stand out, as a variance
    prior_trials: Floats  # (E, K) the trials that the prior is worth, about how an arm differs from the others
    means: Floats  # (E, K) the central estimates; NaN where nothing is known

    @property
    def has_history(self) -> bool:
        return bool(self.weights.shape[1] > 1)

    @property
    def misfit(self) -> Floats:
        """`(E,)` by how many nats the broad part explains the counts better than any learned part."""
        if not self.has_history:
            return np.zeros(len(self.weights))
        return np.asarray(self.log_evidence[:, -1] - self.log_evidence[:, :-1].max(axis=1))

    @property
    def dimensions(self) -> int:
        """How many normals one draw takes."""
        return int(self.roots.shape[3] + self.own_std.shape[2])

    def likeliest_part(self) -> tuple[Floats, Floats]:
        """Return `(E, K)` the latent means and standard deviations under each episode's likeliest part."""
        where = np.arange(len(self.weights)), self.weights.argmax(axis=1)
        variances = np.square(self.roots[where]).sum(axis=2)
        if self.own_std.size:
            variances += np.square(self.own_std[where])
        return self.centres[where], np.sqrt(variances)

    def latent_draws(self, shares: Floats, normals: Floats) -> Floats:
        """Return `(E, K, D)` curves. `(D,)` shares of [0, 1] pick the parts, and `(dimensions, D)` normals the rest.

        Both may also have a leading axis of episodes.
        """
        rank = self.roots.shape[3]
        starts = self.weights.cumsum(axis=1) - self.weights
        curves = np.zeros(0)
        for part in range(self.weights.shape[1]):
            drawn = self.roots[:, part] @ normals[..., :rank, :]
            drawn += self.centres[:, part, :, None]
            if self.own_std.size:
                drawn += self.own_std[:, part, :, None] * normals[..., rank:, :]
            if part:
                np.copyto(curves, drawn, where=(shares >= starts[:, part, None])[:, None, :])
            else:
                curves = drawn
        return curves

    def draws(self, every: int = 1) -> Floats:
        """Return `(E, K, DRAWS / every)` plausible means, the same on every call; NaN where nothing is known."""
        shares, normals = lattice(self.dimensions, 1, every)
        means: Floats = from_latent(self.family, self.latent_draws(shares[0], normals[0]))
        means[~self.known] = np.nan
        return means


class _Design(NamedTuple):
    """How surely the readings fix each arm's *shared* value: its centre and factors, without its own term.

    None of this depends on the readings' values, so it serves every sweep.
    """

    noise: Reals  # the latent variance of one trial
    error_factors: Floats  # (E, P, K, ·) those of the periods' errors, which are the last of the R factors
    precisions: Floats  # (E, P, K) of the readings
    root: Floats  # (E, P, R, R) the Cholesky factor of the scores' posterior precision
    whitening: Floats  # (E, P, R, R) its inverse, transposed
    whitened: Floats  # (E, P, K, R) the factors times `whitening`
    unexplained: Floats  # (E, P, K) the share of a shared value's precision that is not from the arm's own reading
    cavity_trials: Floats  # (E, P, K) the trials that the prior and the other arms are worth


class _Solution(NamedTuple):
    """Where the last sweep ended."""

    readings: Floats  # (E, P, K), or (E, 1, K) for Gaussian rewards
    scores: Floats  # (E, P, R) whitened
    shared: Floats  # (E, P, K) the shared values
    cavity: Floats  # (E, P, K) the same, from the other arms alone


def infer(family: int, prior: Mixture, likelihood: Likelihood, variance: Floats) -> Belief:
    """Return the belief that each episode's prior and counts give.

    Args:
        family: of the rewards, as its position in FAMILIES.
        prior: with a leading axis of episodes.
        likelihood: of the same episodes.
        variance: `(E,)` of a Gaussian reward. Where it is NaN, nothing is known of any arm.
    """
    is_floating = bool(np.isnan(prior.centres[0, 0, 0]))
    usable_variance = np.where(np.isnan(variance), 1.0, variance)
    prior = fitted_to_counts(family, prior, likelihood.trials, likelihood.totals, usable_variance)
    reward_variance = usable_variance[:, None, None]
    design = _design_of(family, prior, likelihood, reward_variance)
    solution = _solve(family, prior, likelihood, design)
    log_evidence = _log_evidence(family, prior, likelihood, design, solution, reward_variance=reward_variance)
    mixture_weights = normalised(prior.log_weights + log_evidence)
    centres, roots, own_std = _posterior_curves(prior, likelihood, design, solution)

    known = ~np.isnan(variance)[:, None] & ((likelihood.trials > 0) | (not is_floating))
    means = np.einsum("ep,epk->ek", mixture_weights, from_latent(family, centres))
    contrasts = prior.factors - prior.factors.mean(axis=2, keepdims=True)
    prior_variances = (np.einsum("epkr,epkr->epk", contrasts, contrasts) + prior.nuggets) / design.noise
    return Belief(
        family=family,
        is_floating=is_floating,
        trials=likelihood.trials,
        totals=likelihood.totals,
        variance=variance,
        known=known,
        weights=mixture_weights,
        log_evidence=log_evidence,
        centres=centres,
        roots=roots,
        own_std=own_std,
        broad_nuggets=prior.nuggets[:, -1],
        prior_trials=1 / np.einsum("ep,epk->ek", mixture_weights, prior_variances),
        means=np.where(known, means, np.nan),
    )


def _design_of(family: int, prior: Mixture, likelihood: Likelihood, reward_variance: Floats) -> _Design:
    trials = likelihood.trials[:, None, :]
    noise = latent_noise(family, reward_variance)
    curve_factors, error_factors = _factors(family, prior, likelihood)
    factors = np.concatenate([curve_factors, error_factors], axis=3)
    precisions = trials / (noise + trials * prior.nuggets)
    root = np.linalg.cholesky(np.eye(factors.shape[3]) + factors.mT @ (precisions[..., None] * factors))
    whitening = np.linalg.inv(root).mT
    whitened = factors @ whitening
    shared_variances = np.einsum("epkr,epkr->epk", whitened, whitened)
    unexplained = np.maximum(1 - precisions * shared_variances, 1e-12)
    cavity_variances = shared_variances / unexplained  # the same, from the other arms alone
    return _Design(
        noise=noise,
        error_factors=error_factors,
        precisions=precisions,
        root=root,
        whitening=whitening,
        whitened=whitened,
        unexplained=unexplained,
        cavity_trials=noise / (cavity_variances + prior.nuggets),
    )


def _solve(family: int, prior: Mixture, likelihood: Likelihood, design: _Design) -> _Solution:
    """Fit the shared values to the readings, and take the readings again at their cavities, SWEEPS times."""
    trials = likelihood.trials[:, None, :]
    totals = likelihood.totals[:, None, :]
    readings = _first_readings(family, likelihood)[:, None, :]
    sweeps = 0 if family == GAUSSIAN else SWEEPS  # Gaussian readings are exact from the start
    for sweep in range(sweeps + 1):
        scores = np.einsum("epkr,epk->epr", design.whitened, design.precisions * (readings - prior.centres))
        shared = prior.centres + np.einsum("epkr,epr->epk", design.whitened, scores)
        cavity = readings + (shared - readings) / design.unexplained
        if sweep < sweeps:
            readings = reading_of(family, cavity, design.cavity_trials, trials, totals)
    return _Solution(readings, scores, shared, cavity)


def _log_evidence(
    family: int, prior: Mixture, likelihood: Likelihood, design: _Design, solution: _Solution, reward_variance: Floats
) -> Floats:
    """Return `(E, P)` the readings' log evidence, with each Gaussian stand-in swapped for the chance of its counts."""
    trials = likelihood.trials[:, None, :]
    totals = likelihood.totals[:, None, :]
    readings, _, shared, cavity = solution
    residuals = design.precisions * (readings - prior.centres) * (readings - shared)
    stand_in = design.precisions * design.unexplained * np.square(readings - cavity) - np.log(design.unexplained)
    surprise = surprises(
        family,
        means=from_latent(family, cavity),
        prior_trials=design.cavity_trials,
        trials=trials,
        totals=totals,
        variance=reward_variance,
    )
    half_log_determinant = np.log(np.einsum("eprr->epr", design.root)).sum(axis=2)
    return np.asarray(((stand_in - residuals) / 2 - surprise).sum(axis=2) - half_log_determinant)


def _posterior_curves(
    prior: Mixture, likelihood: Likelihood, design: _Design, solution: _Solution
) -> tuple[Floats, Floats, Floats]:
    """Return a Belief's `centres`, `roots` and `own_std`.

    Each arm's own term takes its share of what the reading has left over, and the periods' errors are taken off.
    """
    trials = likelihood.trials[:, None, :]
    readings, scores, shared, _ = solution
    own_share = prior.nuggets * design.precisions
    other_share = design.noise / (design.noise + trials * prior.nuggets)
    first_error = design.whitened.shape[3] - design.error_factors.shape[3]
    errors = design.error_factors @ design.whitening[:, :, first_error:, :]
    centres = shared + own_share * (readings - shared) - np.einsum("epkr,epr->epk", errors, scores)
    roots, own_std = _compact(other_share[..., None] * design.whitened - errors, np.sqrt(prior.nuggets * other_share))
    return centres, roots, own_std


def reading_of(family: int, expected: Floats, prior_trials: Floats, trials: Floats, totals: Floats) -> Floats:
    """Return the Gaussian readings that move a belief as far as these counts do.

    The belief is at the latent values `expected`, and is as sure as `prior_trials`.
    """
    centre = clip_latent(family, expected)
    move = observe(family, centre, prior_trials, trials, totals)
    return np.asarray(centre + move * (1 + prior_trials / np.where(trials > 0, trials, np.inf)))


def _first_readings(family: int, likelihood: Likelihood) -> Floats:
    trials = likelihood.trials
    if family == GAUSSIAN:
        return likelihood.totals / np.where(trials > 0, trials, 1)
    pooled = (likelihood.totals.sum(axis=1, keepdims=True) + 0.05) / (trials.sum(axis=1, keepdims=True) + 0.1)
    return np.asarray(to_latent(family, (likelihood.totals + 0.5 * pooled) / (trials + 0.5)))


def _factors(family: int, prior: Mixture, likelihood: Likelihood) -> tuple[Floats, Floats]:
    """Return the factors of the curve, with one for the level of the periods; and those of the periods' errors."""
    parts = prior.factors.shape[1]
    loadings = likelihood.loadings
    if not loadings.shape[2]:
        return prior.factors, prior.factors[..., :0]
    expected = from_latent(family, prior.centres)
    level = LEVEL * likelihood.effect_std[:, None, None] * _latent_per_link(family, expected)
    errors = loadings * _latent_per_link(family, (likelihood.totals + 0.5) / (likelihood.trials + 1))[:, :, None]
    return np.concatenate([prior.factors, level[..., None]], axis=3), errors[:, None].repeat(parts, axis=1)


def _latent_per_link(family: int, means: Floats) -> Floats:
    """Return how far the latent scale moves with the link scale, at these means."""
    if family == GAUSSIAN:
        return np.ones_like(means)
    return np.asarray(np.sqrt(latent_noise(family, 1.0) * link_information(family, np.maximum(means, 1e-100), 1.0)))


def _compact(roots: Floats, own_std: Floats) -> tuple[Floats, Floats]:
    arms = roots.shape[2]
    if arms > MOST_DENSE:
        return roots, own_std
    whole = np.concatenate([roots, own_std[..., None] * np.eye(arms)], axis=3)
    triangle = np.asarray(np.linalg.qr(whole.mT, mode="r")).mT
    signs = np.where(np.einsum("epkk->epk", triangle) < 0, -1.0, 1.0)  # which QR leaves open
    return triangle * signs[:, :, None, :], own_std[..., :0]


def best_arms(belief: Belief, gains: Floats, allowed: Bools, seeds: Seeds) -> Ints:
    """Return `(E,)` the allowed arm of best estimated value. `gains` are the signed payoffs; the seeds break ties.

    Only history can speak for an arm that was not tried. Without it, an arm's own trials must bear its estimate out,
    so that one lucky trial does not win.
    """
    is_tried = allowed & (belief.trials > 0)
    has_tried = is_tried.any(axis=1, keepdims=True)
    has_estimates = belief.known.any(axis=1, keepdims=True)
    is_trusted = has_estimates & belief.has_history
    values = np.where(is_trusted | has_tried, gains * belief.means, gains)
    if not is_trusted.all():
        shown = gains * _cautious_means(belief, gains, errors=0)
        sure = gains * _cautious_means(belief, gains, errors=1)
        is_borne_out = is_tried & (shown >= sure.max(axis=1, keepdims=True, where=is_tried, initial=-math.inf))
        allowed = np.where(has_tried & ~is_trusted, is_borne_out, allowed)
        values = np.where(has_tried & ~has_estimates, sure, values)
    values = np.where(allowed, values, -math.inf)
    top = values.max(axis=1, keepdims=True)
    is_tied = allowed & (values >= top - 1e-13 * np.abs(top))
    pick = (seeds >> np.uint64(8)) % np.maximum(is_tied.sum(axis=1), 1).astype(np.uint64)
    return np.asarray((is_tied.cumsum(axis=1) > pick[:, None]).argmax(axis=1))


def signs_of(gains: Floats) -> Floats:
    """Return `(E, 1)`: 1 where a higher mean is better, and −1 where a lower one is. See `payoffs.sign_of`."""
    # A payoff of 0 is −0.0 if the goal is the least, so its sign bit still tells.
    prefers_lower = (gains <= 0).all(axis=1) & np.signbit(gains).any(axis=1)
    return np.where(prefers_lower, -1.0, 1.0)[:, None]


def _cautious_means(belief: Belief, gains: Floats, errors: float) -> Floats:
    """Return each arm's own average, worse by this many standard errors and, in [0, 1], by one more bad outcome."""
    family = belief.family
    signs = signs_of(gains)
    trials = np.where(belief.trials > 0, belief.trials, 1)
    averages = belief.totals / trials
    cautious = averages
    if family == BERNOULLI:
        cautious = (belief.totals + (signs < 0)) / (trials + 1)
    error = np.sqrt(latent_noise(family, np.nan_to_num(belief.variance)[:, None]) / trials)
    return np.asarray(from_latent(family, to_latent(family, cautious) - signs * errors * error) + 1e-9 * averages)


def own_interval(arms: Arms, trials: Floats, totals: Floats, variance: Reals, errors: float) -> tuple[Floats, Floats]:
    """Return each cell's mean, this many standard errors down and up, from its own counts; NaN under one trial."""
    family = family_code(arms)
    trials = np.where(trials >= 1, trials, np.nan)
    latents = to_latent(family, totals / trials)
    width = errors * np.sqrt(latent_noise(family, variance) / trials)
    if family != GAUSSIAN:
        width *= 1 + 1 / trials  # a handful of trials is far from Gaussian
    return from_latent(family, latents - width), from_latent(family, latents + width)
