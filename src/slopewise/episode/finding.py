"""Spending noisy trials on proving which arm is the best: on the leader, and on the rival that is nearest to it."""

import math

import numpy as np

from slopewise.beliefs.belief import Belief
from slopewise.compiled.types import Floats, Ints
from slopewise.model.families import reward_variance
from slopewise.model.payoffs import gains

STEPS = 60  # in one split, beside two for each arm: its grain, against its time


def top_two(belief: Belief, weights: Floats, pending: Floats, trials: Ints, most: Ints, n: int, word: int) -> None:
    """Bring `trials` up to `n`. `weights` say what one trial of each arm counts for in the belief.

    The leader is drawn by its chance of being the best. Of it and its nearest rival, the one gets the trials whose
    error they reduce more.
    """
    rng, signed, known = np.random.default_rng(word), gains(belief.arms), bool(belief.known[most > 0].all())
    means = np.nan_to_num(belief.means)
    noise = np.array([reward_variance(belief.family, mean, belief.variance) for mean in means]) * signed**2 + 1e-300
    counted = belief.trials + (1 / belief.prior_variances() if known else 0)
    values, doubts = signed * means, np.sqrt(noise / np.maximum(counted, 1e-9))
    step = math.ceil((n - trials.sum()) / (STEPS + 2 * np.count_nonzero(most)))
    while (left := n - trials.sum()) > 0:
        room, ahead = trials < most, counted + weights * (pending + trials)
        if not known or room.sum() == 1:
            arm = int(np.where(room, ahead + rng.random(len(room)) / 2, math.inf).argmin())
        else:
            leader = int(np.where(most > 0, values + doubts * rng.standard_normal(len(room)), -math.inf).argmax())
            errors = noise / ahead
            apart = np.where(room, np.maximum(values[leader] - values, 0) / np.sqrt(errors + errors[leader]), math.inf)
            apart[leader] = math.inf
            rival = int((apart - 1e-6 * errors / errors.max()).argmin())
            # The leader is in every comparison, so its error counts for more than any one rival's.
            others = np.where(most > 0, ahead**2 / noise / weights, 0)
            arm = leader if room[leader] and 2 * others[leader] < others.sum() else rival
        trials[arm] += min(step, left, most[arm] - trials[arm])
