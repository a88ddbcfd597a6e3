"""What each past episode would have scored at any point of the space."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from slopewise.compiled.types import Floats, Ints
from slopewise.model.features import Feature, Features
from slopewise.model.transfer import Scored, Surfaces
from slopewise.search.process import Geometry, Places, Sample, fitted, inverse_root

# The fit of the kernel's settings. More of each is steadier, and takes longer.
FIT_EPISODES = 12  # the latest episodes that it reads
FIT_POINTS = 100  # of each episode
FIT_STEPS = 10  # along the gradient
OWN_DOUBT = 0.6  # how far one episode's settings may lie from those of all, beside how far those may from the usual
SMOOTHED_POINTS = 400  # of an episode, that the process goes through
BEST_POINTS = 100  # the best of an episode, which are always among those
FOREST_TREES = 30  # an episode with more than SMOOTHED_POINTS also gets a forest
FOREST_POINTS = 20_000  # that a forest is grown from, at most
LIKENESS = 4.0  # nats of weight between a past episode whose telling feature is the same, and one whose is opposite
_guides: "WeakKeyDictionary[Surfaces, Guide]" = WeakKeyDictionary()


class Smoothed(NamedTuple):
    through: Places
    weights: Floats
    settings: Floats
    forest: Any
    exact: dict[Any, float]  # what was measured, by point or name


class Guide:
    def __init__(self, geometry: Geometry, episodes: Sequence[Scored]) -> None:
        self.geometry = geometry
        self.episodes = episodes
        pairs = [(own, thinned(own.scores, FIT_POINTS, 0)) for own in episodes]
        samples = [Sample(geometry, geometry.places(own.points[rows]), own.scores[rows]) for own, rows in pairs]
        self.settings = fitted(samples[-FIT_EPISODES:], geometry.usual, geometry.prior_stds, FIT_STEPS)
        self._smoothed = list(map(self._smooth, episodes, samples))

    def scores(self, points: Floats, places: Places, keys: Sequence[str] = ()) -> Any:
        """`(n, episodes)`. Where an episode has measured the very point, that counts as much as its neighbours do."""
        table = np.zeros((len(points), len(self.episodes)), np.float32)
        sites: Sequence[str | bytes] = keys
        if not keys and any(own.forest for own in self._smoothed):
            sites = sites_of(points)
        for column, own in enumerate(self._smoothed):
            for first in range(0, len(points), 4096):
                rows = slice(first, first + 4096)
                table[rows, column] = self.geometry.kernel(own.settings, places.at(rows), own.through) @ own.weights
            if own.forest:
                table[:, column] = (table[:, column] + own.forest.predict(places.points)) / 2
            if (own.forest or keys) and (known := [row for row, site in enumerate(sites) if site in own.exact]):
                measured = np.array([own.exact[sites[row]] for row in known])
                if keys:
                    table[known, column] = measured
                else:
                    table[known, column] = (table[known, column] + measured) / 2
        return table

    def weights(self, features: Features) -> Floats:
        """Return each past episode's weight, for a new episode with these features. The weights sum to 1.

        A feature counts as far as episodes that are near in it have had like results.
        """
        count = len(self.episodes)
        logs = np.zeros(len(self.episodes))
        known = {name: value for name, value in features.items() if value is not None}
        if known and count >= 4:
            pairs = ~np.eye(count, dtype=np.bool_)
            alike = self._likeness()
            for name, value in known.items():
                distances = _distances([*(own.features.get(name) for own in self.episodes), value])
                telling = -correlation(distances[:-1, :-1][pairs], alike[pairs])
                if telling > 2 / math.sqrt(pairs.sum() / 2 + 3):
                    logs -= LIKENESS * telling * distances[-1, :-1]
        return np.asarray(np.exp(logs - np.logaddexp.reduce(logs)))

    def _likeness(self) -> Floats:
        """How well each episode's results are foretold by each other's."""
        found = []
        for own in self.episodes:
            rows = thinned(own.scores, FIT_POINTS, 0)
            keys: Sequence[str]
            if own.keys:
                keys = [own.keys[row] for row in rows]
            else:
                keys = ()
            foretold = self.scores(own.points[rows], self.geometry.places(own.points[rows]), keys)
            found.append([correlation(own.scores[rows], column) for column in foretold.T])
        return np.array(found)

    def _smooth(self, own: Scored, sample: Sample) -> Smoothed:
        geometry = self.geometry
        forest = None
        settings = fitted([sample], self.settings, OWN_DOUBT * geometry.prior_stds, FIT_STEPS // 2)
        places = geometry.places(own.points)
        rows = thinned(own.scores, SMOOTHED_POINTS, BEST_POINTS)
        varies = np.bincount(geometry.owners, np.ptp(places.points, axis=0), geometry.count) > 0
        settings[:-3][~varies] = -30.0  # an axis that it never moved along makes no difference to it
        covariance = geometry.kernel(settings, places.at(rows), places.at(rows), np.float64)
        root = inverse_root(covariance + (math.exp(settings[-1]) + 1e-4) * np.eye(len(rows)))
        if len(rows) < len(own.scores) and geometry.count:
            from sklearn.ensemble import ExtraTreesRegressor

            grown = thinned(own.scores, FOREST_POINTS, BEST_POINTS)
            forest = ExtraTreesRegressor(FOREST_TREES, min_samples_leaf=2, random_state=0).fit(
                places.points[grown], own.scores[grown]
            )
        exact: dict[Any, float] = {}
        if forest or own.keys:
            exact = dict(zip(own.keys or sites_of(own.points), own.scores.tolist(), strict=True))
        return Smoothed(places.at(rows), (root @ own.scores[rows] @ root).astype(np.float32), settings, forest, exact)


def guide_of(geometry: Geometry, surfaces: Surfaces | None) -> Guide | None:
    """Return the guide for these past episodes, or None if there are none. It is fitted on first use, and cached."""
    if surfaces is None or not surfaces.episodes:
        return None
    if surfaces not in _guides:
        _guides[surfaces] = Guide(geometry, surfaces.episodes)
    return _guides[surfaces]


def correlation(ours: Floats, theirs: Floats) -> float:
    """Return Pearson's correlation, or 0 where either does not vary."""
    ours = ours - ours.mean()
    theirs = theirs - theirs.mean()
    return float(ours @ theirs / math.sqrt((ours @ ours) * (theirs @ theirs) + 1e-12))


def thinned(scores: Floats, most: int, best: int) -> Ints:
    """Return up to `most` rows: the `best` by score, and others drawn with a fixed seed."""
    if len(scores) <= most:
        return np.arange(len(scores))
    order = np.argsort(-scores, kind="stable")
    return np.concatenate([order[:best], np.random.default_rng(0).permutation(order[best:])[: most - best]])


def sites_of(points: Floats) -> list[bytes]:
    """Return a hashable key for each point. Points that are equal to nine decimals have the same key."""
    sites: list[bytes] = (
        np.ascontiguousarray(np.nan_to_num(points, nan=-9).round(9) + 0.0)
        .view(f"V{8 * points.shape[1]}")
        .ravel()
        .tolist()
    )
    return sites


def _distances(values: Sequence[Feature]) -> Floats:
    """Between all pairs, from 0 to 1: numbers by their ranks, and texts by being the same."""
    if any(isinstance(value, str) for value in values):
        found = np.array([[float(ours != theirs) for theirs in values] for ours in values])
    else:
        numbers = np.array(values, np.float64)
        ranks = (numbers[:, None] > numbers).sum(axis=1) / len(numbers)
        found = np.abs(ranks[:, None] - ranks) / (np.ptp(ranks) or 1.0)
    unknown = np.array([value is None for value in values])
    return np.where(unknown[:, None] | unknown, found.mean(), found)
