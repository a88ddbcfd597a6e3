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

# The prior mixture weights.
UNRELATED = 0.25  # the episode has nothing to do with the past ones
ALIKE = 0.65  # it is like them
OPPOSITE = 0.1  # it is their opposite
# Prior variances where the episode is like the past ones. Smaller ones trust the past further.
PAST_MEAN_VARIANCE = 0.1  # of how far it follows the past's average
PAST_EPISODE_VARIANCE = 0.5  # of how far it leans to one past episode or another
OWN_VARIANCE = 0.2  # of what is its own
UNRELATED_PAST_MEAN_VARIANCE = 0.3  # in place of PAST_MEAN_VARIANCE, where it is unrelated
# Factors on the standard deviation in the expected improvement, without the past and with it. More explores further.
BOLDNESS = 1.15
GUIDED_BOLDNESS = 0.85
CONTRARY = 0.3  # how far the second trial goes against the past, which tells at once whether to trust it
MOST_POINTS = 160  # results that the processes are conditioned on
FEWEST_TO_FIT = 4  # results, below which the kernel's settings stay at their prior means
STEPS = 5  # of a fit of the kernel's settings
NEGLIGIBLE = 0.1  # the mixture weight below which a component is left out of predictions
WARPED_STEPS = 8  # of a fit that also chooses how values become scores
NOISY_STEPS = 12  # of such a fit under noise, where axes that do not matter take longer to tell


class Candidates(NamedTuple):
    """Points of the space, tried or not, and the score that each past episode predicts for them."""

    points: Floats  # (n, width)
    places: Places
    past: Floats  # (n, episodes)

    def at(self, rows: Any) -> "Candidates":
        return Candidates(self.points[rows], self.places.at(rows), self.past[rows])

    def followed_by(self, other: "Candidates") -> "Candidates":
        points = np.vstack([self.points, other.points])
        past = np.vstack([self.past, other.past])
        return Candidates(points, self.places.followed_by(other.places), past)


def candidates_of(geometry: Geometry, guide: Guide | None, points: Floats, keys: Sequence[str] = ()) -> Candidates:
    places = geometry.places(points)
    if guide is None:
        return Candidates(points, places, np.zeros((len(points), 0), np.float32))
    return Candidates(points, places, guide.scores(points, places, keys))


def _without_past(candidates: Candidates) -> Candidates:
    return candidates._replace(past=candidates.past[:, :0])


class Component(NamedTuple):
    """One Gaussian process of the mixture."""

    settings: Floats  # of the kernel; see `search.process`
    sign: float  # of the past's average in its centre
    variances: tuple[float, float]  # of following the past's average, and of leaning to single past episodes
    unit: float = 1.0  # what scores are multiplied by
    root: Floats = np.zeros(0)  # the inverse Cholesky factor of the covariance at the tried points
    whitened: Floats = np.zeros(0)  # the scores' departures from the centre


class Surface:
    """The posterior of the scores over a space, given an episode's results.

    Args:
        geometry: of the space.
        guide: the past episodes, if there are any.
        weights: of each past episode.
        tried: the points that have a result.
        values: their results, the higher the better; NaN for a failure.
        trials: how many each value is the average of; None if the values are exact.
        barred: which points are ruled out, as by a limit. They still show the shape of the values, and a second
            surface learns where they lie.
    """

    def __init__(
        self,
        geometry: Geometry,
        guide: Guide | None,
        weights: Floats,
        tried: Candidates,
        values: Floats,
        trials: Floats | None = None,
        barred: Bools | None = None,
    ) -> None:
        self.geometry = geometry
        self.is_exact = trials is None
        self._weights = weights.astype(np.float32)
        self.all_scores = scores_of(values) if len(values) else values
        rows = thinned(self.all_scores, MOST_POINTS, MOST_POINTS // 2)
        self.tried = tried.at(rows)
        self.scores = self.all_scores[rows]
        self._barred = np.zeros(len(values), np.bool_) if barred is None else barred
        self._is_open = ~self._barred[rows]
        self._openness = None
        if self._barred.any() and self._is_open.any():
            is_open = np.where(self._barred, 0.0, 1.0)
            self._openness = Surface(geometry, None, np.zeros(0), _without_past(tried), is_open)

        sample = None
        if len(rows):
            sample_trials = None if trials is None else trials[rows]
            sample = Sample(geometry, self.tried.places, self.scores, sample_trials)
        # Past episodes' scores go by rank, so exact results that are set against them must too.
        may_warp = guide is None or trials is not None
        warps = warps_of(values) if may_warp else None
        if sample and warps:
            unrelated = self._fit_unrelated_with_warp(sample, Warps(warps.scores[:, rows], warps.log_slopes[:, rows]))
            self.scores = sample.scores
            self.all_scores = warps.scores[sample.warp]
        else:
            unrelated = self._fit_unrelated(sample)
        self.components = [unrelated]
        if guide:
            self.components += self._fit_related(guide, sample)

        log_chances = np.log([UNRELATED, ALIKE, OPPOSITE][: len(self.components)])
        if sample:
            for place, component in enumerate(self.components):
                self.components[place], log_likelihood = self._conditioned(component, sample)
                log_chances[place] += log_likelihood
        self.chances: Floats = np.exp(log_chances - np.logaddexp.reduce(log_chances))

    def _fit_unrelated(self, sample: Sample | None) -> Component:
        """Return the component for an episode that is unrelated to the past ones."""
        prior = Component(self.geometry.usual, 0.0, (UNRELATED_PAST_MEAN_VARIANCE, 0.0))
        return self._fitted(prior, sample, 1.0)

    def _fit_unrelated_with_warp(self, sample: Sample, warps: Warps) -> Component:
        """Return the unrelated component, and leave the likeliest of `warps` in the sample's `warp` and `scores`."""
        sample.warps = warps
        component = self._fit_unrelated(sample)
        sample.warps = None  # later fits keep these scores
        return component

    def _fit_related(self, guide: Guide, sample: Sample | None) -> list[Component]:
        """Return the components for an episode that is like the past ones, and for one that is their opposite."""
        log_variances = self.geometry.usual[-3:] + np.log([OWN_VARIANCE, OWN_VARIANCE, 1])
        settings = np.array([*guide.settings[:-3], *log_variances])
        alike = self._fitted(Component(settings, 1.0, (PAST_MEAN_VARIANCE, PAST_EPISODE_VARIANCE)), sample, 0.7)
        return [alike, alike._replace(sign=-1.0)]

    def _conditioned(self, component: Component, sample: Sample) -> tuple[Component, float]:
        """Return the component conditioned on the scores, and their log likelihood under it, up to a constant."""
        covariance = self._covariance(component, self.tried, self.tried, np.float64)
        root = inverse_root(covariance + np.diag((math.exp(component.settings[-1]) + 1e-4) * sample.noises))
        scores = root @ self.scores
        centres = root @ self._centres(component, self.tried)
        unit = likeliest_unit(scores, centres)
        whitened = unit * scores - centres
        log_likelihood = np.log(root.diagonal()).sum() - whitened @ whitened / 2 + (len(scores) - 1) * math.log(unit)
        return component._replace(unit=unit, root=root, whitened=whitened), float(log_likelihood)

    @property
    def trust(self) -> float:
        """The chance that the episode is like past ones. The unrelated component counts as far as it follows them."""
        if len(self.components) == 1 or not len(self.scores):
            return float(self.chances[1:2].sum())
        following = self.components[0].root @ self._factors(self.components[0], self.tried)[:, 0]
        lead = following @ self.components[0].whitened / math.sqrt(2 * max(1 - float(following @ following), 1e-9))
        return float(self.chances[1] + self.chances[0] * max(math.erf(lead), 0.0))

    def likeness(self) -> list[float]:
        """How each past episode's scores go with this one's, at the points that it has tried."""
        if len(self.scores) <= 2:
            return []
        return [correlation(self.scores, column) for column in self.tried.past.T]

    def estimates(self, candidates: Candidates) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of each score."""
        means = np.zeros(len(candidates.points))
        squares = np.zeros(len(candidates.points))
        whole = 0.0
        for chance, component, centres, variances in self._predictions(candidates, None):
            means = means + chance * centres / component.unit
            whole = whole + chance
            squares += chance * (variances + centres**2) / component.unit**2
        return means / whole, np.sqrt(np.maximum(squares / whole - (means / whole) ** 2, 0))

    def promise(self, candidates: Candidates, pending: Candidates) -> Floats:
        """The expected improvement on the best so far. `pending` points are taken to turn out as expected."""
        from scipy.special import ndtr

        count = len(candidates.points)
        total = np.zeros(len(candidates.points))
        begun = len(self.scores) + len(pending.points)
        opening_trials = 2 if len(self.components) > 1 else 1
        if begun < opening_trials:
            faith = -CONTRARY if begun else 1.0
            return self._opening(candidates, faith)
        known = pending.followed_by(self.tried)
        counts_as_best = np.append(np.ones(len(pending.points), np.bool_), self._is_open | (self._openness is None))
        for chance, component, centres, variances in self._predictions(candidates.followed_by(known), pending):
            best = centres[count:][counts_as_best].max()
            boldness = GUIDED_BOLDNESS if component.sign else BOLDNESS
            stds = boldness * np.sqrt(variances[:count], dtype=np.float64)
            leads = (centres[:count] - best) / stds
            improvement = stds * (leads * ndtr(leads) + np.exp(-(leads**2) / 2) / math.sqrt(2 * math.pi))
            # A trial tells little where the doubt is mostly noise (Huang, Allen, Notz and Zeng, 2006).
            noise = math.exp(component.settings[-1]) + 1e-4
            worth = 1 - np.sqrt(noise / (noise + variances[:count]))
            total += chance * worth * improvement / component.unit
        if self._openness:
            means, stds = self._openness.estimates(_without_past(candidates))
            border = (self._openness.scores.min() + self._openness.scores.max()) / 2
            total *= ndtr((means - border) / stds)
        return total

    def leaders(self) -> Ints:
        """Return the places of the tried points, the best first and the barred last."""
        return np.lexsort((-self.all_scores, self._barred))

    def _opening(self, candidates: Candidates, faith: float) -> Floats:
        """Return the promise of the first two trials, for which there is no scale to measure an improvement on.

        The first goes where the past did well (`faith` > 0), and the second where it did less so. Both keep near the
        middle, since the worst settings tend to lie at the ends.
        """
        middle = self.geometry.places(np.full((1, candidates.points.shape[1]), np.nan)).points
        apart = ((candidates.places.points - middle) ** 2).sum(axis=1)
        return np.asarray(np.exp(faith * (candidates.past @ self._weights) - apart / (apart.mean() or 1.0)), np.float64)

    def _predictions(
        self, candidates: Candidates, pending: Candidates | None
    ) -> Iterator[tuple[float, Component, Floats, Floats]]:
        """For each component that matters: its chance, and the candidates' means and variances in its units."""
        known = self.tried
        if pending:
            known = known.followed_by(pending.at(slice(-MOST_POINTS, None)))
        count = len(self.scores)
        for chance, component in zip(self.chances.tolist(), self.components, strict=True):
            if chance < NEGLIGIBLE:
                continue
            root = component.root
            centres = self._centres(component, candidates)
            factors = self._factors(component, candidates)
            effects = candidates.places.effects
            variances = np.einsum("ij,ij->i", effects, effects) * math.exp(component.settings[-2])
            variances += np.einsum("ij,ij->i", factors, factors) + (math.exp(component.settings[-3]) + LEVEL)
            if len(known.points) > count:
                nugget = (math.exp(component.settings[-1]) + 1e-4) * np.eye(len(known.points))
                root = inverse_root(self._covariance(component, known, known, np.float64) + nugget)
            if len(known.points):
                cross = self._covariance(component, candidates, known)
                if count:
                    coefficients = component.whitened @ component.root
                else:
                    coefficients = np.zeros(0)
                centres = centres + cross[:, :count] @ coefficients
                cross = cross @ root.T.astype(np.float32)
                variances -= np.einsum("ij,ij->i", cross, cross)
            variances = np.maximum(variances, 1e-5)
            if not self.geometry.count:  # without axes, arms differ only by what is a point's alone
                variances += math.exp(component.settings[-1])
            yield chance, component, centres, variances

    def _fitted(self, component: Component, sample: Sample | None, std_factor: float) -> Component:
        """Return the component with fitted kernel settings. `std_factor` scales their prior standard deviations."""
        if sample is None or len(sample.scores) < FEWEST_TO_FIT:
            return component
        factors = self._factors(component, self.tried)
        centres = self._centres(component, self.tried)
        settings = fitted(
            [sample],
            usual=component.settings,
            prior_stds=std_factor * self.geometry.prior_stds,
            steps=self._steps(sample),
            centres=centres,
            shared=factors @ factors.T,
        )
        return component._replace(settings=settings)

    def _steps(self, sample: Sample) -> int:
        if not sample.warps:
            return STEPS
        if self.is_exact:
            return WARPED_STEPS
        return NOISY_STEPS

    def _centres(self, component: Component, candidates: Candidates) -> Floats:
        return np.asarray(component.sign * (candidates.past @ self._weights))

    def _factors(self, component: Component, candidates: Candidates) -> Floats:
        following, leaning = map(math.sqrt, component.variances)
        average = (candidates.past @ self._weights)[:, None]
        if not leaning:
            return np.asarray(following * average)
        return np.hstack([following * average, (candidates.past - average) * (leaning * np.sqrt(self._weights))])

    def _covariance(
        self, component: Component, ours: Candidates, theirs: Candidates, kind: type = np.float32
    ) -> Floats:
        covariance = self.geometry.kernel(component.settings, ours.places, theirs.places, kind)
        if len(self._weights):
            covariance += self._factors(component, ours) @ self._factors(component, theirs).T.astype(kind)
        covariance += LEVEL
        return np.asarray(covariance)
