"""The trials that arms are owed whatever the belief says: the rules of `guard` and `checks`, for a whole batch."""

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.inference.belief import Belief, signs_of
from slopewise.model.arms import BERNOULLI
from slopewise.model.families import divergences, from_latent, to_latent
from slopewise.policies.checks import LEAST_ODDS, check_bar, remaining_rounds, usual_mean
from slopewise.policies.guard import MOST_PER_PULL, NEAR_TIE, evidence_floor
from slopewise.policies.splits.sharing import Sharing

CHECK_SHARE = 0.001  # of a batch, that an arm gets when it is due a check; one trial at least
CERTAIN = 1e100  # nats, in place of infinite evidence


def owed_by_guard(belief: Belief, gains: Floats, sharing: Sharing, is_variance_estimated: bool) -> Floats:
    """Return `(E, K)` the further trials with which each arm's own evidence would reach the guard's floor."""
    episodes = np.arange(len(gains))
    tried = np.where(sharing.has_room, belief.trials, 0)
    leaders = tried.argmax(axis=1)
    floor = np.maximum(evidence_floor(np.maximum(tried.max(axis=1, keepdims=True), 1), gains.shape[1]), 0)
    if not floor.any():
        return np.zeros_like(gains)

    means = _own_means(belief)
    is_rival = (gains != 0) & ~np.isnan(belief.variance)[:, None]
    is_rival[episodes, leaders] = False
    needed = (gains * means)[episodes, leaders, None] / np.where(is_rival, gains, 1)
    rate = _nats_per_trial(belief, means, needed)
    rate = np.where(is_rival & (np.sign(gains) * (needed - means) > 0), rate, 0)
    if is_variance_estimated:
        rate = np.minimum(rate, MOST_PER_PULL)

    # Solve rate × n + y = floor, where y = log(1 + n / NEAR_TIE), by Newton's method in y from above.
    y = np.minimum(floor, np.log1p(floor / np.maximum(rate * NEAR_TIE, 1e-100)))
    for _ in range(4):
        y -= (rate * NEAR_TIE * np.expm1(y) + y - floor) / (rate * NEAR_TIE * np.exp(y) + 1)
    short = NEAR_TIE * np.expm1(y) - (belief.trials + sharing.pending + sharing.trials)
    return np.where(is_rival & (rate < CERTAIN), np.ceil(np.maximum(short, 0)), 0)


def owed_by_checks(belief: Belief, gains: Floats, sharing: Sharing, jump_chances: Floats, horizons: Floats) -> Floats:
    """Return `(E, K)` a few trials for each arm that history has ruled out, and that may have jumped.

    An arm that has trials on their way, such as its minimum share, is left alone.
    """
    family = belief.family
    signs = signs_of(gains)
    on_their_way = sharing.pending + sharing.trials
    is_open = sharing.has_room & (signs * gains > 0) & (on_their_way < 1) & belief.known
    if not is_open.any():
        return np.zeros_like(gains)

    means = from_latent(family, belief.likeliest_part()[0])
    values = gains * means
    best = np.where(sharing.has_room, values, values.min(axis=1, keepdims=True)).max(axis=1, keepdims=True)
    is_open &= values < best
    needed = np.where(is_open, best / np.where(is_open, gains, 1), means)
    if family == BERNOULLI:
        jumped = (needed + (signs > 0)) / 2
    else:  # there is no ceiling, so as far as the broad part lets an arm stand out
        jumped = from_latent(family, to_latent(family, needed) + signs * np.sqrt(belief.broad_nuggets))
    rounds = 1 + (belief.trials + on_their_way).sum(axis=1)
    ahead = remaining_rounds(horizons, rounds, rounds <= horizons)[:, None]
    odds = jump_chances * ahead * (gains * jumped - best) / np.where(is_open, best - values, 1)
    is_open &= odds > LEAST_ODDS

    jumped = np.where(is_open, jumped, means)
    usual = np.asarray(usual_mean(means, jumped))
    own = np.where(belief.trials > 0, _own_means(belief), usual)
    rate = _nats_per_trial(belief, usual, jumped)
    evidence = belief.trials * (_nats_per_trial(belief, own, jumped) - _nats_per_trial(belief, own, usual))
    bar = check_bar(
        np.maximum(odds, LEAST_ODDS),
        np.maximum(rate, 1e-100),
        sharing.checking_luck[:, None],
        np.arange(gains.shape[1]),
    )
    is_due = is_open & (evidence + on_their_way * rate < bar)
    return np.asarray(is_due * np.ceil(CHECK_SHARE * sharing.sizes[:, None]))


def _own_means(belief: Belief) -> Floats:
    """Return each arm's average; for one that has none, the average of the others'."""
    is_tried = belief.trials > 0
    means = belief.totals / np.where(is_tried, belief.trials, 1)
    others = means.sum(axis=1, keepdims=True) / np.maximum(is_tried.sum(axis=1, keepdims=True), 1)
    return np.where(is_tried, means, others)


def _nats_per_trial(belief: Belief, means: Floats, others: Floats) -> Floats:
    return np.minimum(divergences(belief.family, means, others, belief.variance[:, None]), CERTAIN)
