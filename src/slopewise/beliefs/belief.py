"""A prior and counts, as means, draws and the best arm."""

import math
from functools import cached_property, lru_cache

import numpy as np

from slopewise.beliefs.effects import Adjusted
from slopewise.beliefs.posterior import refresh
from slopewise.beliefs.sampling import couple, draw_means, empty_sampler, factorise, latent_per_link
from slopewise.compiled.jit import unchecked
from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.model.arms import Arms, family_code, gains, sign_of
from slopewise.model.families import latent_noise, latents_of, means_of
from slopewise.model.transfer import Mixture

DRAWS = 4000  # the precision of a probability, to about 1%, against the time of an explanation


class Belief:
    """What `(3, K)` counts say of each arm's mean. Without a prior, each arm stands on its own counts.

    `periods` has the errors that the counts share. The default policy keeps the same posterior up
    step by step, with its pending trials in it.
    """

    def __init__(
        self, arms: Arms, prior: Mixture | None, counts: Floats, variance: float, periods: Adjusted | None = None
    ) -> None:
        self.arms, self.prior, self.variance, self.family = arms, prior, variance, family_code(arms)
        self.trials: Floats = counts[0].copy()
        self.totals: Floats = counts[1].copy()
        self._loadings = np.zeros((len(arms), 0)) if periods is None else periods.loadings[0]
        self._sampler = None if prior is None else empty_sampler(arms, prior, self._loadings.shape[1])
        self.log_evidence = np.zeros(1)  # for each part of the prior
        if self._sampler is not None:
            posterior = self._sampler.posterior
            if periods is not None and self._loadings.size:
                couple(self._sampler, self.trials, self.totals, self._loadings, periods.spread[0])
            unchecked(refresh)(posterior, self.trials, self.totals, np.zeros(len(arms)), float(variance))
            self.log_evidence = posterior.log_weights - posterior.prior.log_weights
        self.has_history = len(self.log_evidence) > 1

    @cached_property
    def weights(self) -> Floats:
        """The probability of each part of the prior."""
        log_weights = self.log_evidence + (0 if self.prior is None else self.prior.log_weights)
        return np.asarray(np.exp(log_weights - np.logaddexp.reduce(log_weights)))

    @property
    def misfit(self) -> float:
        """By how many nats the broad part explains the counts better than any learned part."""
        return float(self.log_evidence[-1] - self.log_evidence[:-1].max()) if self.has_history else 0.0

    @cached_property
    def means(self) -> Floats:
        """The central estimate; NaN for an untried arm where there is no prior."""
        if self.prior is None:
            return np.where(self.trials > 0, self.totals / np.maximum(self.trials, 1e-300), np.nan)
        parts = np.arange(len(self.weights))
        return self.weights @ self._curves(parts, np.zeros((len(parts), self._normals_needed())))

    def best(self, allowed: Bools, word: int) -> int:
        """The arm of best estimated value; `word` breaks ties.

        Only history can speak for an arm that was not tried. Without it, an arm's own trials must bear
        its estimate out, so that one lucky pull does not win.
        """
        values, tried = gains(self.arms), allowed & (self.trials > 0)
        if self.has_history:
            values = values * self.means
        elif tried.any():
            shown, sure = values * self._cautious_means(0), values * self._cautious_means(1)
            allowed = tried & (shown >= sure[tried].max())
            values = sure if self.prior is None else values * self.means
        values = np.where(allowed, values, -math.inf)
        tied = np.flatnonzero(values == values.max())
        return int(tied[word % len(tied)])

    def draws(self, count: int = DRAWS) -> Floats:
        """`(count, K)` plausible means, the same on every call; NaN where nothing is known."""
        if self.prior is not None:
            parts = np.searchsorted(self.weights.cumsum()[:-1], (np.arange(count) + 0.5) / count)
            draws = self._curves(parts, _normals(self._normals_needed())[:count])
        else:
            draws = self._flat_draws(np.random.default_rng(1), count)
            if self._loadings.any():
                scales = [
                    latent_per_link(self.family, *cell, 1.0) for cell in zip(self.trials, self.totals, strict=True)
                ]
                errors = _normals(self._loadings.shape[1])[:count] @ self._loadings.T * scales
                draws = np.where(np.isnan(draws), draws, means_of(self.family, latents_of(self.family, draws) + errors))
        return np.asfortranarray(draws)  # arms are few and draws many, so this is quicker to reduce

    def prior_variances(self) -> Floats:
        """What each arm may depart from the others by before any count, as a variance over one trial's."""
        if self.prior is None or self._sampler is None:
            return np.ones(len(self.arms))
        factors = self.prior.factors - self.prior.factors.mean(axis=1, keepdims=True)
        variances = (self.weights * self._sampler.posterior.stretch) @ ((factors**2).sum(axis=2) + self.prior.nuggets)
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
        return len(self.arms) + (len(self._sampler.weights) if self._sampler else 0)

    def _curves(self, parts: Ints, normals: Floats) -> Floats:
        assert self._sampler is not None
        means = np.empty((len(parts), len(self.arms)))
        unchecked(factorise)(self._sampler)
        unchecked(draw_means)(self._sampler, parts, normals, means)
        return means

    def _flat_draws(self, rng: np.random.Generator, count: int) -> Floats:
        shape, totals, family = (count, len(self.arms)), self.totals, self.arms.family
        if family == "bernoulli":
            return rng.beta(totals + 0.5, np.maximum(self.trials - totals, 0) + 0.5, shape)
        trials = np.where(self.trials > 0, self.trials, math.nan)
        if family == "gaussian":
            return totals / trials + np.sqrt(self.variance / trials) * rng.standard_normal(shape)
        if family == "poisson":
            return rng.gamma(totals + 0.5, 1, shape) / trials
        return totals / rng.gamma(np.maximum(self.trials, 1), 1, shape) * (trials / trials)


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
