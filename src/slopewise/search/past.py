"""What a search learns from: the latest episodes' results, as scores."""

from collections.abc import Sequence

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model.features import Features
from slopewise.model.history import History
from slopewise.model.names import text_of
from slopewise.model.payoffs import paid
from slopewise.model.transfer import Scored, Surfaces
from slopewise.search.scores import results_of, scores_of

MOST_EPISODES = 40  # the latest that are read
STARTS = 3  # each episode's best points, which a search looks near


def surfaces_of(history: History) -> Surfaces:
    found: list[Scored] = []
    for name, past in zip(history.episodes[::-1], history.pasts[::-1], strict=True):
        arms = paid(past.arms, past.payoff)
        tried, values = results_of(arms, past.counts, past.log)
        points: Floats = np.zeros((len(tried), 0))
        coords: Floats = np.zeros((len(tried), 0))
        keys: list[str] = []
        if arms.points is None:
            keys = [text_of(arms.names[arm]) for arm in tried]
        else:
            points = arms.points[tried]
        if arms.coords is not None:
            coords = arms.coords[tried]
        found += scored(text_of(name), points, coords, keys, values=values, features=past.features)
        if len(found) == MOST_EPISODES:
            break
    return Surfaces(tuple(found[::-1]))


def scored(
    name: str, points: Floats, coords: Floats, keys: Sequence[str], values: Floats, features: Features
) -> list[Scored]:
    """Return a list of the one scored episode, or an empty list if its results are all the same."""
    if len(values) < 2:
        return []
    scores = scores_of(values)
    if not np.ptp(scores):
        return []
    best = coords[np.argsort(-scores, kind="stable")[:STARTS]]
    return [Scored(name=name, points=points, best=best, keys=list(keys), scores=scores, features=features)]
