"""Splitting a batch so as to prove which arm is the best: between the leader, and the rival that is nearest to it."""

import math

import numpy as np
from scipy.special import ndtri

from slopewise.compiled.rng import uniforms
from slopewise.compiled.types import Bools, Floats
from slopewise.inference.belief import Belief
from slopewise.model.families import reward_variance
from slopewise.policies.picks import PROMISING
from slopewise.policies.splits.sharing import Sharing

STEPS = 60  # in one split, beside two for each arm: its grain, against its time
MOST_LEADERS = 256  # that are drawn for a split; further steps take them again


def top_two(belief: Belief, gains: Floats, trial_weights: Floats, sharing: Sharing, episodes: Bools) -> None:
    """Fill these episodes' splits. `trial_weights` say what one trial of each arm counts for in the belief.

    At each step a leader is drawn by its chance of being the best. Of it and its nearest rival, the one gets the
    trials whose error they reduce more.
    """
    rows = np.flatnonzero(episodes)
    each = np.arange(len(rows))
    most = sharing.most[rows]
    trials = sharing.trials[rows]
    left = sharing.left[rows]
    is_rival = most > 0
    weights = trial_weights[rows]
    means = np.nan_to_num(belief.means[rows])
    values = gains[rows] * means
    noise = reward_variance(belief.family, means, belief.variance[rows, None]) * gains[rows] ** 2
    noise += 1e-100 * noise.max(axis=1, keepdims=True) + 1e-250
    counted = (belief.trials + belief.prior_trials)[rows]
    portion = np.ceil(left / (STEPS + 2 * is_rival.sum(axis=1))).astype(np.int64)

    count = min(MOST_LEADERS, STEPS + 2 * most.shape[1], int(left.max(initial=1)))
    luck = uniforms(sharing.seeds[rows], count * most.shape[1]).reshape(len(rows), count, -1)
    drawn = values[:, None] + np.sqrt(noise / counted)[:, None] * ndtri(luck)
    leaders = np.where(is_rival[:, None], drawn, -math.inf).argmax(axis=2)

    counted += weights * sharing.pending[rows]
    done = 0
    while left.any():
        leader = each, leaders[:, done % count]
        has_room = trials < most
        ahead = counted + weights * trials
        errors = noise / ahead
        gaps = np.maximum(values[leader][:, None] - values, 0) / np.sqrt(errors + errors[leader][:, None])
        gaps = np.where(has_room, gaps - 1e-6 * errors / errors.max(axis=1, keepdims=True), math.inf)
        gaps[leader] = math.inf
        # The leader is in every comparison, so its error counts for more than any one rival's.
        balance = is_rival * ahead**2 / noise / weights
        is_leaders_turn = has_room[leader] & (2 * balance[leader] < balance.sum(axis=1))
        arm = each, np.where(is_leaders_turn | np.isinf(gaps.min(axis=1)), leader[1], gaps.argmin(axis=1))
        given = np.minimum(np.minimum(portion, left), most[arm] - trials[arm])
        trials[arm] += given
        left -= given
        done += 1
    sharing.reasons[rows] = np.where(trials > sharing.trials[rows], PROMISING, sharing.reasons[rows])
    sharing.trials[rows] = trials
