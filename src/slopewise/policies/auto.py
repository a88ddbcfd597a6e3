"""The default policy: the highest upper bound under a learned prior, guarded."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slopewise.compiled.jit import inner
from slopewise.compiled.types import Floats, Ints
from slopewise.inference.prior import prior_of
from slopewise.model.arms import Arms
from slopewise.model.evidence import Structure, direction_of, structure_of
from slopewise.model.families import latent_noise
from slopewise.model.transfer import CurvePrior, Mixture, Transfer, has_bounds
from slopewise.model.trends import falling_order
from slopewise.policies.base import EVIDENCE_PARTS, Compiled, Policy, Routine
from slopewise.policies.checks import Prospects, prospects_of, rounds_ahead, suspect
from slopewise.policies.guard import neglected_arm
from slopewise.policies.imed import IMED
from slopewise.policies.picks import GUARD, PROMISING, Pick
from slopewise.policies.posterior import Posterior, empty_posterior, likeliest_part, marginal, refresh, stored_arrays
from slopewise.policies.tally import Tally, nothing_to_go_by, spread_evenly, usual_hold
from slopewise.policies.trend import best_value, follow_trend

# Raising the first three finds a better arm sooner, and spends more pulls on worse ones.
OPTIMISM = 1.55  # the squared width of a bound, per nat at stake
STAKE = 0.25  # the share of the rounds ahead that a discovery is thought to pay in
MOST_VARIANCE_RATIO = 1.0  # a belief's variance over a trial's; past this, one pull tells all
TIE = 1e-6  # the say that the likeliest part has among arms which another part cannot tell apart
CHECK_AFTER = 0.005  # the share of the horizon that is played before checks begin, since they need a leader
CHECK_AGAIN = 0.05  # of the rounds, that pass before checks which found nothing are looked at again: speed against lag


class Optimism(NamedTuple):
    posterior: Posterior
    order: Ints  # the arms along the trend; empty without one
    prospects: Prospects
    cleared: Floats  # (1,) the latest round in which no arm was due a check


@dataclass(frozen=True)
class Auto(Compiled):
    """The default policy: it pulls the arm with the highest upper bound under a prior learned from history.

    Without a learned prior it uses a broad one. Given a slope or rise bounds (limits on how far one arm's mean may
    exceed another's) and no prior, it plays as `IMED` does. It has no options.

    A guard makes each arm's own pulls rule it out in a long episode, so a wrong transfer cannot hide the best arm
    for good.
    """

    usable_parts = EVIDENCE_PARTS | {CurvePrior}

    def routine(self, arms: Arms, transfer: Transfer, fading: bool) -> Routine:
        if _has_only_bounds(transfer):
            return IMED().routine(arms, transfer, fading)
        posterior = empty_posterior(arms, prior_of(arms, transfer))
        own = Optimism(posterior, falling_order(arms), prospects_of(transfer, fading), np.zeros(1))
        kept = stored_arrays(posterior) | {"luck": own.prospects.luck, "cleared": own.cleared}
        if posterior.floating:
            kept["units"] = posterior.prior.centres
        return Routine(auto_step, own, structure_of(arms, None), restart=_restart, kept=kept, posterior=posterior)


def draws_curves(policy: Policy, transfer: Transfer) -> bool:
    """Return whether a batch is split by drawing from the belief, and not by one single choice after another."""
    return isinstance(policy, Auto) and not _has_only_bounds(transfer)


def _has_only_bounds(transfer: Transfer) -> bool:
    return Mixture not in transfer.parts and has_bounds(transfer)


@inner
def _restart(own: Optimism) -> None:
    own.posterior.variance[0] = own.prospects.luck[0] = own.cleared[0] = 0.0


@inner
def auto_step(structure: Structure, own: Optimism, tally: Tally, variance: float, rounds: float) -> Pick:
    checked = neglected_arm(structure, tally, variance)
    ahead = rounds_ahead(own.prospects, rounds)
    if checked < 0:
        if not own.prospects.learned and nothing_to_go_by(structure, tally, len(own.order) > 0, rounds):
            return spread_evenly(structure, tally)
        refresh(own.posterior, tally.trials, tally.totals, tally.pending, variance)
        stale = abs(rounds - own.cleared[0]) > CHECK_AGAIN * rounds or own.prospects.horizon == 0
        if own.prospects.learned and rounds > CHECK_AFTER * ahead and stale:
            checked = suspect(structure, own.posterior, own.prospects, tally, variance, ahead)
            own.cleared[0] = rounds if checked < 0 else 0.0
    if checked >= 0:
        return checked, usual_hold(tally.pulls[checked]), GUARD
    noise = latent_noise(structure.family, variance)
    _upper_bounds(own.posterior, STAKE * ahead, noise, tally.scores)
    follow_trend(structure, own.order, tally, noise)
    for arm in range(len(tally.scores)):
        if direction_of(structure, arm) != structure.sign:  # its best case is the other end of its interval
            centre = structure.sign * marginal(own.posterior, likeliest_part(own.posterior), arm)[0]
            tally.scores[arm] = 2 * centre - tally.scores[arm]
    chosen = best_value(structure, tally)
    return chosen, usual_hold(tally.pulls[chosen]), PROMISING


@inner
def _upper_bounds(posterior: Posterior, rounds: float, noise: float, bounds: Floats) -> None:
    """Fill `bounds` with the best that each arm's latent mean may be, times the goal's sign.

    The bound widens with the rounds left to profit in and narrows with the arm's precision, as
    finite-horizon optimal indices do. An unlikely part of the prior has its odds taken off the width,
    and has no say in the first choice.
    """
    log_weights = posterior.log_weights
    sign = posterior.sign
    precision = 1 / noise
    top = -math.inf
    is_first = True
    likeliest = likeliest_part(posterior)
    for log_weight in log_weights:
        top = max(top, log_weight)
    for arm in range(len(bounds)):
        bounds[arm] = -math.inf
        is_first = is_first and posterior.seen[0, arm] + posterior.seen[2, arm] == 0
    for part in range(len(log_weights)):
        odds = top - log_weights[part]
        if is_first and odds > 0:
            least = math.inf
        else:
            least = math.expm1(min(odds, 700.0))
        for arm in range(len(bounds)):
            centre, variance = marginal(posterior, part, arm)
            stake = rounds * min(variance * precision, MOST_VARIANCE_RATIO)
            if stake >= least:
                width = OPTIMISM * max(math.log(1 + stake) - odds, 0.0)
                centre += TIE * (posterior.centres[likeliest, arm] - centre)
                bounds[arm] = max(bounds[arm], sign * centre + math.sqrt(width * variance))
