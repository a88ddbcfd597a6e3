"""The belief of a search: scores over the whole space, from a few results and from past episodes.

It is a mixture of three processes. The episode is like the past ones, or their opposite, or has nothing to do with
them; its own results weigh the three, so a history that misleads is soon set aside.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.search.guide import Guide, correlation, thinned
from slopewise.search.process import LEVEL, Geometry, Places, Sample, fitted, inverse_root, likeliest_unit
from slopewise.search.scores import Warps, scores_of, warps_of

UNRELATED, ALIKE, OPPOSITE = 0.25, 0.65, 0.1  # the prior chances
# Where it is alike: the variances of how far it follows the past's average, of how far it leans to one past episode
# or another, and of what is its own. Smaller ones trust the past further.
FOLLOWING = 0.1
LEANING = 0.5
OWN = 0.2
FREE_FOLLOWING = 0.3  # the first, where it is unrelated
# What doubts are multiplied by when they are weighed as promise, without the past and with it: more explores further.
BOLDNESS = 1.15
GUIDED_BOLDNESS = 0.85
CONTRARY = 0.3  # how far the second trial goes against the past, which tells at once whether to trust it
MOST_POINTS = 160
FEWEST_TO_FIT = 4
STEPS = 5
NEGLIGIBLE = 0.1
WARPED_STEPS = 8  # of a fit that also chooses how values become scores


class Spots(NamedTuple):
    """Points, and what the past says of them."""

    points: Floats  # (n, width)
    places: Places
    past: Floats  # (n, episodes)

    def at(self, rows: Any) -> "Spots":
        return Spots(self.points[rows], self.places.at(rows), self.past[rows])

    def followed_by(self, other: "Spots") -> "Spots":
        points = np.vstack([self.points, other.points])
        past = np.vstack([self.past, other.past])
        return Spots(points, self.places.followed_by(other.places), past)


def spots_of(geometry: Geometry, guide: Guide | None, points: Floats, keys: Sequence[str] = ()) -> Spots:
    places = geometry.places(points)
    return Spots(
        points, places, guide.scores(points, places, keys) if guide else np.zeros((len(points), 0), np.float32)
    )


def _without_past(spots: Spots) -> Spots:
    return spots._replace(past=spots.past[:, :0])


class Part(NamedTuple):
    settings: Floats
    sign: float  # of the past's average in its centre
    variances: tuple[float, float]  # of following and of leaning
    unit: float = 1.0  # what scores are multiplied by
    root: Floats = np.zeros(0)
    whitened: Floats = np.zeros(0)  # the scores' departures from the centre


class Surface:
    """`values` at the `tried` spots are the higher the better, and NaN for a failure. Each is of `trials`, if given.

    Spots that are `barred`, as by a limit, still show the shape of the values. A second surface learns where they lie.
    """

    def __init__(
        self,
        geometry: Geometry,
        guide: Guide | None,
        weights: Floats,
        tried: Spots,
        values: Floats,
        trials: Floats | None = None,
        barred: Bools | None = None,
    ) -> None:
        self.geometry = geometry
        self.is_exact = trials is None
        self._weights = weights.astype(np.float32)
        self.all_scores = scores_of(values) if len(values) else values
        rows = thinned(self.all_scores, MOST_POINTS, MOST_POINTS // 2)
        self.tried, self.scores = tried.at(rows), self.all_scores[rows]
        self._barred = np.zeros(len(values), np.bool_) if barred is None else barred
        self._is_open = ~self._barred[rows]
        self._openness = None
        if self._barred.any() and self._is_open.any():
            self._openness = Surface(geometry, None, np.zeros(0), _without_past(tried), np.where(self._barred, 0.0, 1.0))
        sample = (
            Sample(geometry, self.tried.places, self.scores, None if trials is None else trials[rows])
            if len(rows)
            else None
        )
        # Past episodes' scores go by rank, so exact results that are set against them must too.
        warps = warps_of(values) if guide is None or trials is not None else None
        if sample and warps:
            sample.warps = Warps(warps.scores[:, rows], warps.log_slopes[:, rows])
        parts = [self._fitted(Part(geometry.usual, 0.0, (FREE_FOLLOWING, 0.0)), sample, 1.0)]
        if sample and warps:
            self.scores = sample.scores
            self.all_scores = warps.scores[sample.warp]
            sample.warps = None
        if guide:
            usual = np.array([*guide.settings[:-3], *(geometry.usual[-3:] + np.log([OWN, OWN, 1]))])
            parts.append(self._fitted(Part(usual, 1.0, (FOLLOWING, LEANING)), sample, 0.7))
            parts.append(parts[-1]._replace(sign=-1.0))
        self.parts = parts
        logs = np.log([UNRELATED, ALIKE, OPPOSITE][: len(parts)])
        for place, part in enumerate(parts if sample else ()):
            assert sample is not None
            covariance = self._covariance(part, self.tried, self.tried, np.float64)
            root = inverse_root(covariance + np.diag((math.exp(part.settings[-1]) + 1e-4) * sample.noises))
            scores = root @ self.scores
            centres = root @ self._centres(part, self.tried)
            whitened = (unit := likeliest_unit(scores, centres)) * scores - centres
            logs[place] += np.log(root.diagonal()).sum() - whitened @ whitened / 2 + (len(rows) - 1) * math.log(unit)
            parts[place] = part._replace(unit=unit, root=root, whitened=whitened)
        self.chances: Floats = np.exp(logs - np.logaddexp.reduce(logs))

    @property
    def trust(self) -> float:
        """The chance that the episode is like the past ones. The unrelated part counts as far as it follows them."""
        if len(self.parts) == 1 or not len(self.scores):
            return float(self.chances[1:2].sum())
        following = self.parts[0].root @ self._factors(self.parts[0], self.tried)[:, 0]
        lead = following @ self.parts[0].whitened / math.sqrt(2 * max(1 - float(following @ following), 1e-9))
        return float(self.chances[1] + self.chances[0] * max(math.erf(lead), 0.0))

    def likeness(self) -> list[float]:
        """How each past episode's scores go with this one's, at the points that it has tried."""
        return [correlation(self.scores, column) for column in self.tried.past.T] if len(self.scores) > 2 else []

    def estimates(self, spots: Spots) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of each score."""
        means = np.zeros(len(spots.points))
        squares = np.zeros(len(spots.points))
        whole = 0.0
        for chance, part, centres, variances in self._predictions(spots, None):
            means = means + chance * centres / part.unit
            whole = whole + chance
            squares += chance * (variances + centres**2) / part.unit**2
        return means / whole, np.sqrt(np.maximum(squares / whole - (means / whole) ** 2, 0))

    def promise(self, spots: Spots, pending: Spots) -> Floats:
        """The expected improvement on the best so far. `pending` spots are taken to turn out as expected."""
        from scipy.special import ndtr

        count = len(spots.points)
        total = np.zeros(len(spots.points))
        if (begun := len(self.scores) + len(pending.points)) < 1 + (len(self.parts) > 1):
            return self._opening(spots, -CONTRARY if begun else 1.0)
        known = pending.followed_by(self.tried)
        counts_as_best = np.append(np.ones(len(pending.points), np.bool_), self._is_open | (self._openness is None))
        for chance, part, centres, variances in self._predictions(spots.followed_by(known), pending):
            best = centres[count:][counts_as_best].max()
            doubts = (GUIDED_BOLDNESS if part.sign else BOLDNESS) * np.sqrt(variances[:count], dtype=np.float64)
            leads = (centres[:count] - best) / doubts
            improvement = doubts * (leads * ndtr(leads) + np.exp(-(leads**2) / 2) / math.sqrt(2 * math.pi))
            # A trial tells little where the doubt is mostly noise (Huang, Allen, Notz and Zeng, 2006).
            noise = math.exp(part.settings[-1]) + 1e-4
            worth = 1 - np.sqrt(noise / (noise + variances[:count]))
            total += chance * worth * improvement / part.unit
        if self._openness:
            means, doubts = self._openness.estimates(_without_past(spots))
            border = (self._openness.scores.min() + self._openness.scores.max()) / 2
            total *= ndtr((means - border) / doubts)
        return total

    def leaders(self) -> Ints:
        """Return the places of the tried spots, the best first and the barred last."""
        return np.lexsort((-self.all_scores, self._barred))

    def _opening(self, spots: Spots, faith: float) -> Floats:
        """One result has no scale. So the first goes where the past did well, and the second where it did less so.

        Both keep near the middle, since the worst settings tend to lie at the ends.
        """
        middle = self.geometry.places(np.full((1, spots.points.shape[1]), np.nan)).points
        apart = ((spots.places.points - middle) ** 2).sum(axis=1)
        return np.asarray(np.exp(faith * (spots.past @ self._weights) - apart / (apart.mean() or 1.0)), np.float64)

    def _predictions(self, spots: Spots, pending: Spots | None) -> Iterator[tuple[float, Part, Floats, Floats]]:
        """For each part that matters: its chance, and the spots' means and variances in its units."""
        known = self.tried.followed_by(pending.at(slice(-MOST_POINTS, None))) if pending else self.tried
        count = len(self.scores)
        for chance, part in zip(self.chances.tolist(), self.parts, strict=True):
            if chance < NEGLIGIBLE:
                continue
            root = part.root
            centres = self._centres(part, spots)
            factors = self._factors(part, spots)
            variances = np.einsum("ij,ij->i", spots.places.effects, spots.places.effects) * math.exp(part.settings[-2])
            variances += np.einsum("ij,ij->i", factors, factors) + (math.exp(part.settings[-3]) + LEVEL)
            if len(known.points) > count:
                nugget = (math.exp(part.settings[-1]) + 1e-4) * np.eye(len(known.points))
                root = inverse_root(self._covariance(part, known, known, np.float64) + nugget)
            if len(known.points):
                cross = self._covariance(part, spots, known)
                centres = centres + cross[:, :count] @ (part.whitened @ part.root if count else np.zeros(0))
                cross = cross @ root.T.astype(np.float32)
                variances -= np.einsum("ij,ij->i", cross, cross)
            yield (
                chance,
                part,
                centres,
                np.maximum(variances, 1e-5) + math.exp(part.settings[-1]) * (not self.geometry.count),
            )

    def _fitted(self, part: Part, sample: Sample | None, doubt: float) -> Part:
        if sample is None or len(sample.scores) < FEWEST_TO_FIT:
            return part
        factors = self._factors(part, self.tried)
        centres = self._centres(part, self.tried)
        settings = fitted(
            [sample],
            part.settings,
            doubt * self.geometry.doubts,
            WARPED_STEPS if sample.warps else STEPS,
            centres,
            factors @ factors.T,
        )
        return part._replace(settings=settings)

    def _centres(self, part: Part, spots: Spots) -> Floats:
        return np.asarray(part.sign * (spots.past @ self._weights))

    def _factors(self, part: Part, spots: Spots) -> Floats:
        following, leaning = map(math.sqrt, part.variances)
        average = (spots.past @ self._weights)[:, None]
        if not leaning:
            return np.asarray(following * average)
        return np.hstack([following * average, (spots.past - average) * (leaning * np.sqrt(self._weights))])

    def _covariance(self, part: Part, ours: Spots, theirs: Spots, kind: type = np.float32) -> Floats:
        covariance = self.geometry.kernel(part.settings, ours.places, theirs.places, kind)
        if len(self._weights):
            covariance += self._factors(part, ours) @ self._factors(part, theirs).T.astype(kind)
        covariance += LEVEL
        return np.asarray(covariance)
