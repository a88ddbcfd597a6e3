"""A prior and counts, as means, draws and the best arm."""

import math
from functools import cached_property, lru_cache

import numpy as np

from slopewise.beliefs.effects import Adjusted
from slopewise.beliefs.posterior import refresh
from slopewise.beliefs.sampling import couple, draw_means, empty_sampler, factorise
from slopewise.compiled.jit import unchecked
from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.model.arms import Arms, family_code
from slopewise.model.families import latent_noise, latents_of, means_of
from slopewise.model.payoffs import gains, sign_of
from slopewise.model.transfer import Mixture

DRAWS = 4000  # the precision of a probability, to about 1%, against the time of an explanation


class Belief:
    """What `(3, K)` counts say of each arm's mean. Every estimate, split and verdict comes from here.

    `periods` has the errors that the counts share. The default policy keeps the same posterior up
    step by step, with its pending trials in it.
    """

    def __init__(
        self, arms: Arms, prior: Mixture, counts: Floats, variance: float, periods: Adjusted | None = None
    ) -> None:
        self.arms, self.prior, self.variance, self.family = arms, prior, variance, family_code(arms)
        self.trials: Floats = counts[0].copy()
        self.totals: Floats = counts[1].copy()
        self.sampler = sampler = empty_sampler(arms, prior, 0 if periods is None else periods.loadings.shape[2])
        posterior, self.has_history = sampler.posterior, len(prior.log_weights) > 1
        # Without units, nothing can be said of an arm until it is tried.
        self.known: Bools = ((self.trials > 0) | (not posterior.floating)) & (variance == variance)
        if periods is not None and sampler.errors:
            unchecked(couple)(sampler, self.trials, self.totals, periods.loadings[0], float(periods.spread[0]))
        unchecked(refresh)(posterior, self.trials, self.totals, np.zeros(len(arms)), float(variance))
        self.log_evidence = posterior.log_weights - prior.log_weights  # for each part of the prior

    @cached_property
    def weights(self) -> Floats:
        """The probability of each part of the prior."""
        log_weights = self.log_evidence + self.prior.log_weights
        return np.asarray(np.exp(log_weights - np.logaddexp.reduce(log_weights)))

    @property
    def misfit(self) -> float:
        """By how many nats the broad part explains the counts better than any learned part."""
        return float(self.log_evidence[-1] - self.log_evidence[:-1].max()) if self.has_history else 0.0

    @cached_property
    def means(self) -> Floats:
        """The central estimate; NaN where nothing is known."""
        parts = np.arange(len(self.weights))
        return self.weights @ self._curves(parts, np.zeros((len(parts), self._normals_needed())))

    def best(self, allowed: Bools, word: int) -> int:
        """The arm of best estimated value; `word` breaks ties.

        Only history can speak for an arm that was not tried. Without it, an arm's own trials must bear
        its estimate out, so that one lucky pull does not win.
        """
        values, tried = gains(self.arms), allowed & (self.trials > 0)
        if self.has_history and self.known.any():
            values = values * self.means
        elif tried.any():
            shown, sure = values * self._cautious_means(0), values * self._cautious_means(1)
            allowed = tried & (shown >= sure[tried].max())
            values = values * self.means if self.known.any() else sure
        values = np.where(allowed, values, -math.inf)
        tied = np.flatnonzero(values == values.max())
        return int(tied[word % len(tied)])

    def draws(self, count: int = DRAWS) -> Floats:
        """`(count, K)` plausible means, the same on every call; NaN where nothing is known."""
        parts = np.searchsorted(self.weights.cumsum()[:-1], (np.arange(count) + 0.5) / count)
        draws = self._curves(parts, _normals(self._normals_needed())[:count])
        return np.asfortranarray(draws)  # arms are few and draws many, so this is quicker to reduce

    def prior_variances(self) -> Floats:
        """What each arm may depart from the others by before any count, as a variance over one trial's."""
        factors = self.prior.factors - self.prior.factors.mean(axis=1, keepdims=True)
        variances = (self.weights * self.sampler.posterior.stretch) @ ((factors**2).sum(axis=2) + self.prior.nuggets)
        return np.asarray(variances / latent_noise(self.family, self.variance))

    def _cautious_means(self, errors: float) -> Floats:
        """Each average, worse by this many standard errors and, in [0, 1], by one more bad outcome."""
        trials, sign, bad = (
            np.where(self.trials > 0, self.trials, 1),
            sign_of(self.arms),
            self.arms.family == "bernoulli",
        )
        latents = latents_of(self.family, (self.totals + (bad and sign < 0)) / (trials + bad))
        error = np.sqrt(latent_noise(self.family, float(np.nan_to_num(self.variance))) / trials)
        return means_of(self.family, latents - sign * errors * error) + 1e-9 * self.totals / trials

    def _normals_needed(self) -> int:
        return len(self.arms) + len(self.sampler.weights)

    def _curves(self, parts: Ints, normals: Floats) -> Floats:
        means = np.empty((len(parts), len(self.arms)))
        unchecked(factorise)(self.sampler)
        unchecked(draw_means)(self.sampler, parts, normals, means)
        means[:, ~self.known] = np.nan
        return means


def _normals(columns: int) -> Floats:
    return (_kept_normals if columns < 200 else _fresh_normals)(columns)


def _fresh_normals(columns: int) -> Floats:
    """Each row is followed by its mirror image, so that any stretch of rows is centred."""
    half = np.random.default_rng(0).standard_normal((DRAWS // 2, 1, columns))
    return np.concatenate([half, -half], axis=1).reshape(DRAWS, columns)


_kept_normals = lru_cache(maxsize=4)(_fresh_normals)


def own_interval(arms: Arms, trials: Floats, totals: Floats, variance: float, errors: float) -> tuple[Floats, Floats]:
    """Each cell's mean, this many standard errors down and up, from its own counts; NaN under one trial."""
    family, untried, trials = family_code(arms), np.where(trials >= 1, 0, np.nan), np.maximum(trials, 1)
    latents = latents_of(family, totals / trials)
    lumps = 1 if arms.family == "gaussian" else 1 + 1 / trials  # a handful of trials is far from Gaussian
    width = errors * np.sqrt(latent_noise(family, variance) / trials) * lumps
    return means_of(family, latents - width) + untried, means_of(family, latents + width) + untried
