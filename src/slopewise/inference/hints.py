"""Ordinary sales as a hint at the shape of an episode's curve.

Prices were cut for reasons, such as an advert or a slack week, so the curve that sales show is biased. Much of that
bias is common to a catalogue. A *hint* is therefore how an episode's sales curve departs from the catalogue's usual
one, on the link scale. Times a weight that is learned from randomised trials, it moves what history expects.
"""

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.inference.belief import infer
from slopewise.inference.counts import Counts
from slopewise.inference.likelihood import likelihood_of, reward_variances
from slopewise.inference.link import from_link, to_link
from slopewise.model.arms import GAUSSIAN, Space, family_code
from slopewise.model.families import from_latent, to_latent
from slopewise.model.transfer import Mixture

SMALLEST_MEAN = 1e-12


def hints_of(space: Space, sales_prior: Mixture, sales: Counts) -> Floats:
    """Return `(E, K)` hints, from the prior over sales curves and each episode's ordinary periods.

    Their average over the episode's sales is 0. Sales at a single price give no hint.
    """
    family = family_code(space)
    likelihood = likelihood_of(space, sales)
    variances = reward_variances(space, likelihood, np.zeros(len(sales.trials)))
    seen = infer(family, sales_prior, likelihood, variances).means
    usual = from_latent(family, sales_prior.centres[:, 0])
    departures = np.nan_to_num(_links(family, seen) - _links(family, usual))
    shares = likelihood.trials / np.maximum(likelihood.trials.sum(axis=1, keepdims=True), 1e-300)
    has_shape = np.count_nonzero(likelihood.trials, axis=1, keepdims=True) > 1
    return np.asarray(has_shape * (departures - (shares * departures).sum(axis=1, keepdims=True)))


def shifted(family: int, prior: Mixture, shifts: Floats) -> Mixture:
    """Return the prior with its learned parts moved by `(E, K)` shifts on the link scale."""
    centres = prior.centres.copy()
    means = from_latent(family, centres[:, :-1])
    centres[:, :-1] += to_latent(family, shifted_means(family, means, shifts[:, None])) - to_latent(family, means)
    return prior._replace(centres=centres)


def shifted_means(family: int, means: Floats, shifts: Floats) -> Floats:
    return from_link(family, _links(family, means), shifts)


def _links(family: int, means: Floats) -> Floats:
    if family == GAUSSIAN:
        return means
    return to_link(family, np.maximum(means, SMALLEST_MEAN))
