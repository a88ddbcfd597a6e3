"""Counts restated so that arms can be compared: free of their periods' effects, and of excess variation."""

from collections.abc import Sequence

import numpy as np

from slopewise.beliefs.dispersion import spread_ratio, weigh_excesses
from slopewise.beliefs.effects import Adjusted, Stack, adjust, empty_adjusted, empty_work
from slopewise.beliefs.variances import evened
from slopewise.compiled.threads import in_shares
from slopewise.compiled.types import Floats
from slopewise.model.arms import Arms, family_code
from slopewise.model.families import informations_of


def adjusted(arms: Arms, stack: Stack, bases: Sequence[Adjusted | None]) -> Adjusted:
    """The episodes of `stack`, which have as many arms as these, each on top of its folded periods."""
    base, out = empty_adjusted(len(bases), len(arms)), empty_adjusted(len(bases), len(arms))
    if arms.family == "gaussian":
        own = [evened(arms, counts) for counts in np.split(stack.counts, stack.starts[1:-1])]
        stack = stack._replace(counts=np.concatenate(own))
    for episode, folded in enumerate(bases):
        for whole, part in zip(base, folded or (), strict=False):
            whole[episode] = part[0]

    def work(first: int, last: int) -> None:
        adjust(family_code(arms), arms.variance or 0.0, stack, base, empty_work(len(arms)), out, first, last)

    in_shares(work, len(bases))
    return out


def unadjusted(arms: Arms, counts: Floats, variance: float) -> Adjusted:
    """`(3, K)` counts without periods. Only the spread of single trials can then show an excess."""
    out, counts = empty_adjusted(1, len(arms), rank=0), evened(arms, counts[None])[0]
    ratio = spread_ratio(family_code(arms), variance, counts[None].copy())
    weigh_excesses(ratio, 0.0, 0.0, out.excesses[0])
    out.dispersion[0] = ratio if ratio > 1 else 1.0
    out.counts[0] = counts / out.dispersion[0]
    return out


def one_of(episodes: Adjusted, place: int) -> Adjusted:
    return Adjusted(*(values[place : place + 1] for values in episodes))


def smoothed_means(arms: Arms, counts: Floats) -> Floats:
    """Averages along the last axis of `(..., 3, K)` counts, kept off the ends of their range."""
    extra = 0.0 if arms.family == "gaussian" else 0.5
    return np.asarray((counts[..., 1, :] + extra) / np.maximum(counts[..., 0, :] + 2 * extra, 1e-300))


def independent(arms: Arms, episodes: Adjusted) -> Floats:
    """`(N, 3, K)` counts for a reader that takes no loadings: each arm's are counted as its own noise."""
    trials, scatter = episodes.counts[:, 0], episodes.counts[:, 2]
    variance = scatter.sum(axis=1) / np.maximum(np.maximum(trials - 1, 0).sum(axis=1), 1e-300)
    variance = np.where(variance > 0, variance, arms.variance or 1.0)[:, None]
    information = trials * informations_of(arms.family, smoothed_means(arms, episodes.counts), variance)
    counts: Floats = episodes.counts / (1 + information * (episodes.loadings**2).sum(axis=2))[:, None]
    counts[:, 2] = variance * np.maximum(counts[:, 0] - 1, 0) * (arms.family == "gaussian")
    return counts
