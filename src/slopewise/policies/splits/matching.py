"""Splitting a batch so as to earn: each arm by its chance of being the best, under a narrowed posterior.

Upper bounds would send a whole batch to one arm, and a period with one arm in it compares nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.inference.belief import MOST_DENSE, Belief, signs_of
from slopewise.inference.normals import COARSE, lattice
from slopewise.model.families import from_latent, latent_noise, to_latent
from slopewise.policies.picks import PROMISING
from slopewise.policies.splits.sharing import Sharing
from slopewise.policies.trend import PROOF

# What draws' departures from the centre are divided by. More loses less on worse arms, and learns of them more slowly.
NARROWING = 1.9
VARIANTS = 16  # of the draws, among which a seed picks; with one, a small chance would always round the same way


class Trend(NamedTuple):
    order: Ints  # (E, K) the arms, group by group, from the highest mean that the trend implies to the lowest
    groups: Ints  # (E, K)


class OwnEvidence(NamedTuple):
    """The say that episodes' own trials have in their splits, beside history and any trend."""

    values: Floats  # (E, K, D) draws of each arm's signed value, by those trials alone
    shares: Floats  # (E,) of the split, that go by these draws
    support: Floats  # (E, K) the factor on the rest; under 1 for an arm that those trials refute


def match_chances(
    belief: Belief,
    expecting: Belief,
    gains: Floats,
    trend: Trend | None,
    own: OwnEvidence | None,
    sharing: Sharing,
    episodes: Bools,
) -> None:
    """Fill these episodes' splits. The curves are drawn from `expecting`: the belief with the pending trials in it."""
    latents = seeded_curves(expecting, sharing, NARROWING)
    if trend is not None:
        latents = _along_trend(latents, belief, signs_of(gains), trend)
    # The second term orders arms that all lie past the end of the reward's range.
    values = gains[:, :, None] * (from_latent(belief.family, latents) + 1e-9 * latents)

    def chances(has_room: Bools) -> Floats:
        steered = _chances_of_best(values, has_room)
        if own is None:
            return steered
        steered *= (1 - own.shares[:, None]) * own.support
        return np.asarray(steered + (1 - steered.sum(axis=1, keepdims=True)) * _chances_of_best(own.values, has_room))

    sharing.fill(episodes, chances, PROMISING)


def _chances_of_best(values: Floats, has_room: Bools) -> Floats:
    if not has_room.all():
        values = np.where(has_room[:, :, None], values, -math.inf)
    wins = np.count_nonzero(values == values.max(axis=1, keepdims=True), axis=2)
    return np.asarray(wins / np.maximum(wins.sum(axis=1, keepdims=True), 1))


def seeded_curves(belief: Belief, sharing: Sharing, narrowing: float) -> Floats:
    """Return `(E, K, D)` latent curves, which differ with the episode's seed. Many arms take more draws."""
    if belief.trials.shape[1] > MOST_DENSE:
        shares, normals = lattice(belief.dimensions)
        rngs = map(np.random.default_rng, sharing.seeds.tolist())
        flips = np.array([rng.choice([-1.0, 1.0], (belief.dimensions, 1)) for rng in rngs])
        return belief.latent_draws(shares[0], flips / narrowing * normals[0])
    shares, normals = lattice(belief.dimensions, VARIANTS, COARSE)
    variants = (sharing.drawing_luck * VARIANTS).astype(np.int64)
    return belief.latent_draws(shares[variants], (normals / narrowing)[variants])


def _along_trend(latents: Floats, belief: Belief, signs: Floats, trend: Trend) -> Floats:
    """Let no arm look better than one that the trend puts before it, unless its own trials prove more."""
    episodes = np.arange(len(latents))
    order = np.where(signs > 0, trend.order, trend.order[:, ::-1])
    trials = np.where(belief.trials > 0, belief.trials, math.nan)
    error = np.sqrt(latent_noise(belief.family, belief.variance[:, None]) / trials)
    proven = np.nan_to_num(signs * to_latent(belief.family, belief.totals / trials) - PROOF * error, nan=-math.inf)
    merits = signs[:, :, None] * latents
    for place in range(1, order.shape[1]):
        arm = episodes, order[:, place]
        before = episodes, order[:, place - 1]
        own = merits[arm]
        ceiling = merits[before]
        capped = ceiling - 1e-6 * (own - ceiling) / (place + 1)  # a tie goes to the arm that set the cap
        capped = np.maximum(capped, np.minimum(proven[arm][:, None], own))
        is_capped = (own > ceiling) & (trend.groups[arm] == trend.groups[before])[:, None]
        merits[arm] = np.where(is_capped, capped, own)
    return signs[:, :, None] * merits
