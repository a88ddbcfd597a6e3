"""Shifting the prior toward the past episodes that are alike in their features."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model.arms import family_code
from slopewise.model.families import latents_of
from slopewise.model.features import Features, columns_of
from slopewise.model.history import History
from slopewise.model.transfer import CurvePrior, Forest, Mixture, Transfer
from slopewise.transfer.base import information
from slopewise.transfer.curves import CurveFit
from slopewise.transfer.forest import encoded, familiarity, grow, predict

# With features that are all known and familiar. Trusting them further gains more where they are right.
TRUST = 0.995  # the share of the learned weight that goes to what they predict
STILL_UNLIKE = 0.05  # what is left of the chance that the episode is unlike all past ones
NOTABLE = 0.15  # of the most useful feature's effect, that another must have to be named


def featured_prior(history: History, fit: CurveFit) -> tuple[Forest, Mixture] | None:
    """The forest, and the prior of an episode about what it predicts. None if the features cannot be used."""
    grown = grow(history.features, departures(history, fit), information(history.trials.sum(axis=1)))
    return grown and (grown[0], CurveFit(history, shifts=grown[1]).free().prior(widened=False))


def useful_features(forest: Forest, held: History, curves: Floats) -> list[str]:
    """Those whose shuffling spoils the predictions of held-out episodes' `curves`, the most useful first."""
    table = encoded(forest.columns, held.features, len(held))
    names, rng, losses = np.array([name for name, _ in forest.columns]), np.random.default_rng(0), {}
    error = ((predict(forest, table) - curves) ** 2).mean()
    for name in dict.fromkeys(names.tolist()):
        shuffled = np.concatenate([np.where(names == name, rng.permutation(table), table) for _ in range(4)])
        losses[name] = ((predict(forest, shuffled) - np.tile(curves, (4, 1))) ** 2).mean() - error
    ranked = sorted(losses, key=lambda name: -losses[name])
    return [name for name in ranked if name == ranked[0] or losses[name] > NOTABLE * abs(losses[ranked[0]])]


def adapted(transfer: Transfer, features: Features) -> Transfer:
    """The transfer for an episode with these features."""
    return adapted_all(transfer, [features])[0]


def adapted_all(transfer: Transfer, episodes: Sequence[Features]) -> list[Transfer]:
    forest, prior = transfer.part(Forest), transfer.part(CurvePrior)
    if forest is None or prior is None:
        return [transfer] * len(episodes)
    table, transfers = encoded(forest.columns, columns_of(episodes), len(episodes)), []
    others = [part for part in transfer.learned if not isinstance(part, CurvePrior)]
    for shift, known in zip(predict(forest, table), familiarity(forest, table), strict=True):
        log_weights, centres = prior.mixture.log_weights.copy(), prior.mixture.centres.copy()
        if known := 1 - (1 - known) ** 2:  # one strange value among many matters little
            broad = math.exp(log_weights[-1]) * (1 - known * (1 - STILL_UNLIKE))
            log_weights[:] = np.log([(1 - broad) * known * TRUST, (1 - broad) * (1 - known * TRUST), broad])
            centres[0] += shift
        mixture = prior.mixture._replace(log_weights=log_weights, centres=centres)
        transfers.append(replace(transfer, learned=(*others, prior._replace(mixture=mixture))))
    return transfers


def departures(history: History, fit: CurveFit) -> Floats:
    curves = latents_of(family_code(history.arms), fit.curves())
    return np.asarray(curves - curves.mean(axis=0))
