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

MOST_EPISODES, STARTS = 40, 3  # the latest that are read; and each one's best points, which a search looks near


def surfaces_of(history: History) -> Surfaces:
    found: list[Scored] = []
    for name, past in zip(history.episodes[::-1], history.pasts[::-1], strict=True):
        arms = paid(past.arms, past.payoff)
        tried, values = results_of(arms, past.counts, past.log)
        points, coords = (
            np.zeros((len(tried), 0)) if own is None else own[tried] for own in (arms.points, arms.coords)
        )
        keys = [text_of(arms.names[arm]) for arm in tried] if arms.points is None else []
        found += scored(text_of(name), points, coords, keys, values, past.features)
        if len(found) == MOST_EPISODES:
            break
    return Surfaces(tuple(found[::-1]))


def scored(
    name: str, points: Floats, coords: Floats, keys: Sequence[str], values: Floats, features: Features
) -> list[Scored]:
    """None of an episode whose results are all the same."""
    if len(values) < 2 or not np.ptp(scores := scores_of(values)):
        return []
    return [Scored(name, points, coords[np.argsort(-scores, kind="stable")[:STARTS]], list(keys), scores, features)]
