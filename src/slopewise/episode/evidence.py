"""What an episode's own randomised trials say of its arms, whatever history expects.

History may steer a split, and may pick among arms that these trials cannot tell apart. It never overrules them.
"""

import math

import numpy as np

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.episode.panel import Panel
from slopewise.model.families import reward_variance
from slopewise.policies.splits.matching import OwnEvidence

# The chance of being as good as the leader, under which history no longer speaks for an arm. It rises from the first to
# the second as a verdict comes within reach, since a few events say less than history does.
REFUTED_EARLY = 0.02
REFUTED_LATE = 0.2
CAUTION = 1.645  # standard deviations that are taken off each arm's value, so that one lucky trial does not lead

OWN_SHARE = 0.27  # the most of a split that follows own evidence alone: more ends tests sooner, and earns less
# What the own draws' departures are multiplied by for that share. A winner has to lead by three standard errors or
# more, and plain draws would stop giving a rival trials well before that.
WIDENING = 1.15
WITHIN_REACH = 25.0  # events for each arm at which half of that is spent; with far fewer, no verdict is near
PERIODS_WITHIN_REACH = 50.0  # the same for a switchback's periods


def support(panel: Panel, among: Bools) -> Floats:
    """Return `(E, K)` 1 for each arm that own evidence leaves in the running, falling to 0 as it is refuted.

    The leader is the tried arm, `among` these, whose value is the highest on a cautious view.
    """
    own = panel.own_belief
    is_tried = (own.trials > 0) & own.known
    values = panel.own_values
    centres, stds = panel.own_moments
    can_lead = is_tried & among
    leaders = np.where(can_lead, centres - CAUTION * stds, -math.inf).argmax(axis=1)
    chances = np.count_nonzero(values >= values[np.arange(len(values)), leaders, None], axis=2) / values.shape[2]
    bar = REFUTED_EARLY + (REFUTED_LATE - REFUTED_EARLY) * _reach(panel, 0)[:, None]
    return np.where(is_tried & can_lead.any(axis=1, keepdims=True), np.minimum(chances / bar, 1), 1.0)


def own_evidence(panel: Panel, sizes: Ints, among: Bools) -> OwnEvidence:
    """Return the say that own trials have in splits of `sizes` trials, `among` these arms."""
    centres = panel.own_moments[0][:, :, None]
    values = np.nan_to_num(centres + WIDENING * (panel.own_values - centres), copy=False, nan=-math.inf)
    return OwnEvidence(values, own_shares(panel, sizes), support(panel, among))


def own_shares(panel: Panel, sizes: Ints) -> Floats:
    """Return `(E,)` the share of a split of `sizes` trials that goes where a verdict waits for evidence."""
    can_tell = panel.own_belief.known.all(axis=1) & panel.belief.trials.any(axis=1)
    return np.asarray(can_tell * OWN_SHARE * _reach(panel, sizes))


def _reach(panel: Panel, sizes: Ints | int) -> Floats:
    """Return `(E,)` how far a verdict is within reach after `sizes` more trials, from 0 to 1.

    A verdict needs hundreds of *events*, such as sales. For other rewards, an event is as many trials as it takes to
    know a mean to within its own size.
    """
    belief = panel.belief
    variances = reward_variance(belief.family, belief.means, belief.variance[:, None])
    events_per_trial = np.square(belief.means).sum(axis=1) / np.maximum(variances.sum(axis=1), 1e-300)
    trials = (belief.trials.sum(axis=1) + sizes) * panel.likelihood.trial_worth
    events = np.nan_to_num(events_per_trial) * trials / belief.trials.shape[1]
    switchbacks = panel.likelihood.switchbacks
    progress = np.minimum(
        events / WITHIN_REACH, np.where(switchbacks > 0, switchbacks / PERIODS_WITHIN_REACH, math.inf)
    )
    return np.asarray(progress**2 / (progress**2 + 1))
