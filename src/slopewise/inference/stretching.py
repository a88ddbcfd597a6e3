"""Fitting a prior's scale to an episode that its units do not cover.

A *floating* prior has no units at all, as for Gaussian rewards without history, and takes them from the counts. With
history the broad part is sized from the past, and is stretched if an episode lies far outside even that.
"""

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model.arms import BERNOULLI
from slopewise.model.families import divergences, from_latent, latent_noise, to_latent
from slopewise.model.transfer import Mixture

UNITS = 16.0  # a floating prior's scale², over the variance of one trial and of the arms' averages: less pools more
OUTSIDE = 2.5  # standard deviations of the broad part, past which an arm's average may call for a stretch...
PROOF = 3.0  # ...if its own trials put it there by this many nats
COVERED = 1.5  # standard deviations at which that average then lies
WHOLE_RANGE = 0.3  # a latent variance that covers all Bernoulli means


def fitted_to_counts(family: int, prior: Mixture, trials: Floats, totals: Floats, variance: Floats) -> Mixture:
    """Return the prior, with a leading axis of episodes, at a scale that covers their `(E, K)` counts."""
    averages = totals / np.where(trials > 0, trials, 1)
    stretch: Floats = np.ones(prior.log_weights.shape)
    centres = prior.centres
    if np.isnan(centres[0, 0, 0]):
        centre, stretch[:, 0] = _own_units(family, trials, averages, variance)
        centres = np.broadcast_to(centre[:, None, None], centres.shape)
    elif stretch.shape[1] > 1:
        stretch[:, -1] = _broad_stretch(family, prior, trials, averages, variance)
    factors = prior.factors * np.sqrt(stretch)[:, :, None, None]
    return Mixture(prior.log_weights, centres, factors, prior.nuggets * stretch[:, :, None])


def _own_units(family: int, trials: Floats, averages: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Return the centre of the tried arms, and the scale² of a prior that leaves them to their own counts."""
    is_tried = trials > 0
    shares = is_tried / np.maximum(is_tried.sum(axis=1, keepdims=True), 1)
    latents = to_latent(family, averages)
    centre = (shares * latents).sum(axis=1)
    between_arms = (shares * np.square(latents - centre[:, None])).sum(axis=1)
    return centre, UNITS * (between_arms + latent_noise(family, variance))


def _broad_stretch(family: int, prior: Mixture, trials: Floats, averages: Floats, variance: Floats) -> Floats:
    """Return `(E,)` what the broad part's variances must be multiplied by, to cover every arm's own average."""
    centres = prior.centres[:, -1]
    variances = prior.nuggets[:, -1] + np.square(prior.factors[:, -1]).sum(axis=2)
    apart = to_latent(family, averages) - centres
    is_outside = (trials > 0) & (np.square(apart) > OUTSIDE**2 * variances)
    if not is_outside.any():
        return np.ones(len(trials))
    edge = from_latent(family, centres + np.copysign(OUTSIDE * np.sqrt(variances), apart))
    evidence = np.where(is_outside, divergences(family, averages, edge, variance[:, None]), 0.0) * trials
    wanted = np.square(apart / COVERED)
    if family == BERNOULLI:
        wanted = np.minimum(wanted, WHOLE_RANGE)
    return np.asarray((wanted / variances).max(axis=1, where=evidence >= PROOF, initial=1.0))
