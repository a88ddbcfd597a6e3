"""Learning the chain prior of the light policy."""

from dataclasses import dataclass

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.links.chain import NOISE, chain_order, first_chain
from slopewise.model.arms import Arms
from slopewise.model.history import History
from slopewise.model.transfer import ChainPrior, Transfer
from slopewise.model.wording import counted
from slopewise.transfer.base import Learner

# Raising these trusts few episodes less: safer, and slower to gain.
FEWEST_EPISODES = 4
FIRST_WEIGHT = 3.0  # episodes that the unlearned chain's variance counts as
FIRST_LINK = (0.1, 0.85, 0.03)
PASSES = 20
LEAST_VARIANCE = 0.002


def fit_chain(arms: Arms, trials: Floats, totals: Floats) -> Floats:
    """Fit by EM to `(episodes, K)` counts, which need not be whole."""
    first = first_chain(arms)
    order = chain_order(arms)
    if len(trials) < FEWEST_EPISODES:
        return first
    readings = np.arcsin(np.sqrt(np.minimum(totals / np.maximum(trials, 1e-9), 1))).T[order]
    precisions = trials.T[order] / NOISE
    chain = first.copy()
    chain.T[1:] = FIRST_LINK
    offsets, slopes, noises = chain
    means, variances, ahead_means, ahead_variances, lagged = np.zeros((5, *readings.shape))
    for _ in range(PASSES):
        for k in range(len(order)):  # the first slope is 0, so k − 1 may wrap
            ahead_means[k] = offsets[k] + slopes[k] * means[k - 1]
            ahead_variances[k] = noises[k] + slopes[k] ** 2 * variances[k - 1]
            variances[k] = 1 / (1 / ahead_variances[k] + precisions[k])
            means[k] = variances[k] * (ahead_means[k] / ahead_variances[k] + precisions[k] * readings[k])
        for k in range(len(order) - 1, 0, -1):
            gains = slopes[k] * variances[k - 1] / ahead_variances[k]
            means[k - 1] += gains * (means[k] - ahead_means[k])
            variances[k - 1] += gains**2 * (variances[k] - ahead_variances[k])
            lagged[k] = gains * variances[k]
        centres = means.mean(axis=1)
        apart = means - centres[:, None]
        variance = (apart**2 + variances).mean(axis=1)
        covariance = (apart[1:] * apart[:-1] + lagged[1:]).mean(axis=1)
        slopes[1:] = covariance / variance[:-1]
        offsets[:] = centres - slopes * np.roll(centres, 1)
        noises[:] = np.maximum(variance - slopes * np.append(0, covariance), LEAST_VARIANCE)
    noises[:] = (len(trials) * noises + FIRST_WEIGHT * np.maximum(first[2], noises)) / (len(trials) + FIRST_WEIGHT)
    return chain


@dataclass(frozen=True)
class Chain(Learner):
    """The light policy's "auto" learner, which fits how each arm follows its neighbour."""

    method = "chain"
    gives = frozenset({ChainPrior})

    def _learn(self, history: History) -> Transfer:
        if history.listed is None:
            return Transfer(
                self.method, notes=("A chain is over one list of arms, and these episodes have their own.",)
            )
        chain = fit_chain(history.arms, history.counts[0], history.counts[1])
        note = f"How each arm follows its neighbour, from {counted(len(history), 'episode')}."
        return Transfer(self.method, arms=history.arms, notes=(note,), learned=(ChainPrior(chain),))
