"""What an episode's counts say of each arm's mean, with the prior that its policy uses."""

import math

import numpy as np

from slopewise.model.arms import BERNOULLI
from slopewise.model.families import latent_noise, latents_of, means_of
from slopewise.model.transfer import Transfer
from slopewise.model.types import Bools, Floats
from slopewise.policies.player import Player

DRAWS = 4000


class Estimates:
    """A belief of its own, so that looking never disturbs the player's. Pending pulls do not count."""

    def __init__(self, player: Player, transfer: Transfer | None = None) -> None:
        setup = player.setup if transfer is None else None
        self.own = own = Player(player.arms, player.policy, transfer or player.transfer, 0, setup)
        own.tally.scatter[:] = player.tally.scatter
        own.tally.trials[:], own.tally.totals[:] = player.tally.trials, player.tally.totals
        self._word = int(player.tally.rng[0]) >> 8  # breaks ties by the seed, and draws nothing
        self.variance, parts = own.variance(), len(own.setup.prior.log_weights)
        self.has_prior, self.has_history = parts > 0, parts > 1
        if self.has_prior:
            log_weights = own.believe(self.variance).log_weights
            self.weights = np.exp(log_weights - np.logaddexp.reduce(log_weights))

    def means(self) -> Floats:
        """The central estimate; NaN for an untried arm where there is no prior."""
        if not self.has_prior:
            tally = self.own.tally
            return np.where(tally.trials > 0, tally.totals / np.maximum(tally.trials, 1e-300), np.nan)
        return np.asarray(self.weights @ self._with_nuggets(self.own.state.posterior.centres, 0.0, slice(None)))

    def best(self, allowed: Bools) -> int:
        """The arm of best estimated value.

        Only history can speak for an arm that was not tried. Without it, an arm's own trials must bear
        its estimate out, so that one lucky pull does not win.
        """
        gains, tried = self.own.setup.structure.gains, allowed & (self.own.tally.trials > 0)
        if self.has_history:
            values = gains * self.means()
        elif tried.any():
            shown, sure = gains * self._cautious_means(0), gains * self._cautious_means(1)
            allowed = tried & (shown >= sure[tried].max())
            values = gains * self.means() if self.has_prior else sure
        else:
            values = gains
        values = np.where(allowed, values, -math.inf)
        tied = np.flatnonzero(values == values.max())
        return int(tied[self._word % len(tied)])

    def _cautious_means(self, errors: float) -> Floats:
        """Each average, worse by this many standard errors and, in [0, 1], by one more bad outcome."""
        tally, structure = self.own.tally, self.own.setup.structure
        trials = np.where(tally.trials > 0, tally.trials, 1)
        bad = structure.family == BERNOULLI
        latents = latents_of(structure.family, (tally.totals + (bad and structure.sign < 0)) / (trials + bad))
        error = np.sqrt(latent_noise(structure.family, float(np.nan_to_num(self.variance))) / trials)
        return means_of(structure.family, latents - structure.sign * errors * error) + 1e-9 * tally.totals / trials

    def draws(self) -> Floats:
        """`(DRAWS, K)` plausible means, the same on every call; NaN where nothing is known."""
        rng = np.random.default_rng(0)
        if not self.has_prior:
            return self._flat_draws(rng)
        prior, posterior, blocks = self.own.setup.prior, self.own.state.posterior, []
        for part, count in enumerate(rng.multinomial(DRAWS, self.weights)):
            sizes, axes = np.linalg.eigh(posterior.covariance[part, :-1])
            root = prior.factors[part] @ (axes * np.sqrt(np.maximum(sizes, 0)))
            shared = posterior.centres[part] + rng.standard_normal((count, len(sizes))) @ root.T
            blocks.append(self._with_nuggets(shared, rng.standard_normal(shared.shape), part))
        return np.concatenate(blocks)

    def _with_nuggets(self, shared: Floats, noise: Floats | float, part: int | slice) -> Floats:
        nuggets, posterior = self.own.setup.prior.nuggets[part], self.own.state.posterior
        own = nuggets * posterior.precisions[part]
        latents = shared + own * (posterior.readings[part] - shared) + noise * np.sqrt(nuggets * np.abs(1 - own))
        return means_of(self.own.setup.structure.family, latents)

    def _flat_draws(self, rng: np.random.Generator) -> Floats:
        tally, family = self.own.tally, self.own.arms.family
        shape, totals = (DRAWS, len(tally.trials)), tally.totals
        if family == "bernoulli":
            return rng.beta(totals + 0.5, np.maximum(tally.trials - totals, 0) + 0.5, shape)
        trials = np.where(tally.trials > 0, tally.trials, math.nan)
        if family == "gaussian":
            return totals / trials + np.sqrt(self.variance / trials) * rng.standard_normal(shape)
        if family == "poisson":
            return rng.gamma(totals + 0.5, 1, shape) / trials
        return totals / rng.gamma(np.maximum(tally.trials, 1), 1, shape) * (trials / trials)
