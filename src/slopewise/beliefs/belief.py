"""A prior and counts, as means, draws and the best arm."""

import math

import numpy as np

from slopewise.beliefs.posterior import empty_posterior, refresh
from slopewise.model.arms import Arms, family_code, gains, sign_of
from slopewise.model.families import latent_noise, latents_of, means_of
from slopewise.model.jit import unchecked
from slopewise.model.transfer import Mixture
from slopewise.model.types import Bools, Floats

DRAWS = 4000  # the precision of a probability, to about 1%, against the time of an explanation


class Belief:
    """What `(3, K)` counts say of each arm's mean. Without a prior, each arm stands on its own counts.

    The default policy keeps the same posterior up step by step, with its pending trials in it.
    """

    def __init__(self, arms: Arms, prior: Mixture | None, counts: Floats, variance: float) -> None:
        self.arms, self.variance, self.family = arms, variance, family_code(arms)
        self.trials: Floats = counts[0].copy()
        self.totals: Floats = counts[1].copy()
        self.posterior = None if prior is None else empty_posterior(arms, prior)
        self.log_evidence = np.zeros(1)  # for each part of the prior
        if self.posterior is not None:
            unchecked(refresh)(self.posterior, self.trials, self.totals, np.zeros(len(arms)), float(variance))
            self.log_evidence = self.posterior.log_weights - self.posterior.prior.log_weights
        self.has_history = len(self.log_evidence) > 1

    @property
    def weights(self) -> Floats:
        """The probability of each part of the prior."""
        log_weights = np.zeros(1) if self.posterior is None else self.posterior.log_weights
        return np.asarray(np.exp(log_weights - np.logaddexp.reduce(log_weights)))

    @property
    def misfit(self) -> float:
        """By how many nats the broad part explains the counts better than the learned part."""
        return float(self.log_evidence[-1] - self.log_evidence[0])

    def means(self) -> Floats:
        """The central estimate; NaN for an untried arm where there is no prior."""
        if self.posterior is None:
            return np.where(self.trials > 0, self.totals / np.maximum(self.trials, 1e-300), np.nan)
        return np.asarray(self.weights @ self._with_nuggets(self.posterior.centres, 0.0, slice(None)))

    def best(self, allowed: Bools, word: int) -> int:
        """The arm of best estimated value; `word` breaks ties.

        Only history can speak for an arm that was not tried. Without it, an arm's own trials must bear
        its estimate out, so that one lucky pull does not win.
        """
        values, tried = gains(self.arms), allowed & (self.trials > 0)
        if self.has_history:
            values = values * self.means()
        elif tried.any():
            shown, sure = values * self._cautious_means(0), values * self._cautious_means(1)
            allowed = tried & (shown >= sure[tried].max())
            values = sure if self.posterior is None else values * self.means()
        values = np.where(allowed, values, -math.inf)
        tied = np.flatnonzero(values == values.max())
        return int(tied[word % len(tied)])

    def draws(self) -> Floats:
        """`(DRAWS, K)` plausible means, the same on every call; NaN where nothing is known."""
        rng, posterior, blocks = np.random.default_rng(0), self.posterior, []
        if posterior is None:
            return self._flat_draws(rng)
        for part, count in enumerate(rng.multinomial(DRAWS, self.weights)):
            sizes, axes = np.linalg.eigh(posterior.covariance[part])
            root = posterior.prior.factors[part] @ (axes * np.sqrt(np.maximum(sizes, 0)))
            shared = posterior.centres[part] + rng.standard_normal((count, len(sizes))) @ root.T
            blocks.append(self._with_nuggets(shared, rng.standard_normal(shared.shape), part))
        return np.concatenate(blocks)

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

    def _with_nuggets(self, shared: Floats, noise: Floats | float, part: int | slice) -> Floats:
        assert self.posterior is not None
        nuggets = self.posterior.prior.nuggets[part]
        own = nuggets * self.posterior.precisions[part]
        latents = shared + own * (self.posterior.readings[part] - shared) + noise * np.sqrt(nuggets * np.abs(1 - own))
        return means_of(self.family, latents)

    def _flat_draws(self, rng: np.random.Generator) -> Floats:
        shape, totals, family = (DRAWS, len(self.arms)), self.totals, self.arms.family
        if family == "bernoulli":
            return rng.beta(totals + 0.5, np.maximum(self.trials - totals, 0) + 0.5, shape)
        trials = np.where(self.trials > 0, self.trials, math.nan)
        if family == "gaussian":
            return totals / trials + np.sqrt(self.variance / trials) * rng.standard_normal(shape)
        if family == "poisson":
            return rng.gamma(totals + 0.5, 1, shape) / trials
        return totals / rng.gamma(np.maximum(self.trials, 1), 1, shape) * (trials / trials)


def own_interval(arms: Arms, trials: Floats, totals: Floats, variance: float, errors: float) -> tuple[Floats, Floats]:
    """Each cell's mean, this many standard errors down and up, from its own counts; NaN under one trial."""
    family, untried, trials = family_code(arms), np.where(trials >= 1, 0, np.nan), np.maximum(trials, 1)
    latents = latents_of(family, totals / trials)
    lumps = 1 if arms.family == "gaussian" else 1 + 1 / trials  # a handful of trials is far from Gaussian
    width = errors * np.sqrt(latent_noise(family, variance) / trials) * lumps
    return means_of(family, latents - width) + untried, means_of(family, latents + width) + untried
