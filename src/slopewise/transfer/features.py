"""Learning how an episode's features shift its curve."""

from collections.abc import Sequence

import numpy as np

from slopewise.beliefs.prior import Placing
from slopewise.compiled.types import Floats
from slopewise.model.families import latents_of
from slopewise.model.history import History
from slopewise.model.transfer import Forest
from slopewise.transfer.base import information
from slopewise.transfer.curves import CurveFit, Gaussian
from slopewise.transfer.forest import encoded, grow, predict

NOTABLE = 0.15  # of the most useful feature's effect, that another must have to be named


def featured_prior(history: History, fit: CurveFit) -> tuple[Forest, Gaussian] | None:
    """The forest, and the prior of an episode about what it predicts. None if the features cannot be used."""
    curves = latents_of(fit.family, fit.curves())
    grown = grow(history.features, curves - curves.mean(axis=0), information(history.lengths))
    return grown and (grown[0], CurveFit(history, fit.sites, grown[1]).free().gaussian(widened=False))


def useful_features(
    forest: Forest, held: History, placings: Sequence[Placing], departures: Sequence[Floats]
) -> list[str]:
    """Those whose shuffling spoils the predictions of held-out episodes' `departures`, the most useful first."""
    table = encoded(forest.columns, held.features, len(held))
    names, rng, losses = np.array([name for name, _ in forest.columns]), np.random.default_rng(0), {}

    def error(features: Floats) -> float:
        rows = zip(placings, predict(forest, features), departures, strict=True)
        return float(np.mean([((placing.at_arms(shift) - seen) ** 2).mean() for placing, shift, seen in rows]))

    least = error(table)
    for name in dict.fromkeys(names.tolist()):
        losses[name] = (
            np.mean([error(np.where(names == name, rng.permutation(table), table)) for _ in range(4)]) - least
        )
    ranked = sorted(losses, key=lambda name: -losses[name])
    return [name for name in ranked if name == ranked[0] or losses[name] > NOTABLE * abs(losses[ranked[0]])]
