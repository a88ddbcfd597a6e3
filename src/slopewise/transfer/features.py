"""Learning how an episode's features shift its curve."""

from collections.abc import Callable

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model.families import to_latent
from slopewise.model.history import History
from slopewise.model.transfer import Forest
from slopewise.transfer.curves import CurveFit, Gaussian
from slopewise.transfer.forest import encoded, grow
from slopewise.transfer.windows import information

NOTABLE_SHARE = 0.15  # of the most useful feature's effect, that another must have to be named
SHUFFLES = 4  # of each feature, over which its effect is averaged


def featured_prior(history: History, fit: CurveFit) -> tuple[Forest, Gaussian] | None:
    """Return a forest, and the prior of an episode's departure from its prediction; None if no feature varies."""
    curves = to_latent(fit.family, fit.curves())
    grown = grow(history.features, curves - curves.mean(axis=0), information(history.lengths))
    if grown is None:
        return None
    forest, predictions = grown
    return forest, CurveFit(history, fit.sites, shifts=predictions).free().gaussian(widened=False)


def useful_features(forest: Forest, held: History, error_with: Callable[[Floats], float]) -> list[str]:
    """Return the features whose shuffling spoils the predictions of held-out episodes, the most useful first.

    `error_with` gives the error of the predictions from a table of those episodes' features.
    """
    table = encoded(forest.columns, held.features, len(held))
    names = np.array([name for name, _ in forest.columns])
    rng = np.random.default_rng(0)
    losses = {}
    unshuffled_error = error_with(table)
    for name in dict.fromkeys(names.tolist()):
        shuffled = (np.where(names == name, rng.permutation(table), table) for _ in range(SHUFFLES))
        losses[name] = np.mean(list(map(error_with, shuffled))) - unshuffled_error
    ranked = sorted(losses, key=lambda name: -losses[name])
    return [name for name in ranked if name == ranked[0] or losses[name] > NOTABLE_SHARE * abs(losses[ranked[0]])]
