"""The default policy: the highest upper bound under a learned prior, guarded."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from slopewise.beliefs.broad import broad_prior
from slopewise.beliefs.posterior import KEPT, Posterior, empty_posterior, marginal, refresh
from slopewise.model.arms import Arms, falling_order
from slopewise.model.evidence import Structure, structure_of
from slopewise.model.families import from_latent, latent_noise, to_latent
from slopewise.model.jit import inner
from slopewise.model.transfer import CurvePrior, Transfer, Typical, has_bounds
from slopewise.model.types import Floats, Ints
from slopewise.policies.base import EVIDENCE_PARTS, Compiled, Routine
from slopewise.policies.guard import neglected_arm
from slopewise.policies.imed import IMED
from slopewise.policies.picks import GUARD, PROMISING, Pick
from slopewise.policies.tally import Tally, highest_score, nothing_to_go_by, spread_evenly, usual_hold

# Raising any of the first five finds a better arm sooner, and spends more pulls on worse ones.
OPTIMISM = 1.2  # the squared width of a bound, per nat at stake
UNKNOWN_HORIZON = 2000.0  # the rounds that an episode is thought to have, without history
LEAST_AHEAD = 0.3  # rounds thought to remain, as a share of those played, once the usual episode is over
FADING_AHEAD = 400.0  # the same when counts fade: exploring then never ends, so it has to be thriftier
MOST_VARIANCE_RATIO = 4.0  # a belief's variance over a trial's; past this, one pull tells all
BROAD_ODDS_PER_ARM = 30.0  # the most odds against the broad part: more trusts history further, right or wrong
PROOF = 1.0  # standard errors by which an arm's own trials must break the trend: more trusts the trend further


class Optimism(NamedTuple):
    posterior: Posterior
    order: Ints  # the arms along the trend; empty without one
    horizon: float  # trials in a usual episode; 0 if counts fade


@dataclass(frozen=True)
class Auto(Compiled):
    """The default. Given rise bounds and no prior, it plays the evidence index."""

    usable_parts = EVIDENCE_PARTS | {CurvePrior}

    def routine(self, arms: Arms, transfer: Transfer, fading: bool) -> Routine:
        learned, typical = transfer.part(CurvePrior), transfer.part(Typical) or Typical()
        # Only Bernoulli means have a range that is known before any reward.
        if learned is None and (has_bounds(transfer) or arms.family != "bernoulli"):
            return IMED().routine(arms, transfer, fading)
        prior = broad_prior(arms) if learned is None else learned.mixture
        posterior, horizon = empty_posterior(arms, prior), 0.0 if fading else typical.horizon or UNKNOWN_HORIZON
        own = Optimism(posterior, falling_order(arms), horizon)
        kept = {name: getattr(posterior, name) for name in KEPT}
        return Routine(auto_step, own, structure_of(arms, None), _restart, prior, kept)


@inner
def _restart(own: Optimism) -> None:
    own.posterior.variance[0] = 0.0


@inner
def auto_step(structure: Structure, own: Optimism, tally: Tally, variance: float, rounds: float) -> Pick:
    guarded = neglected_arm(structure, tally, variance)
    if guarded >= 0:
        return guarded, usual_hold(tally.pulls[guarded]), GUARD
    if len(own.posterior.log_weights) == 1 and nothing_to_go_by(structure, tally, len(own.order) > 0, rounds):
        return spread_evenly(structure, tally)
    refresh(own.posterior, tally.trials, tally.totals, tally.pending, variance)
    ahead = max(own.horizon - rounds, LEAST_AHEAD * rounds + 50) if own.horizon > 0 else FADING_AHEAD
    noise = latent_noise(structure.family, variance)
    _upper_bounds(own.posterior, ahead / 4, noise, tally.scores)
    _follow_trend(structure, own.order, tally, noise, tally.scores)
    for arm in range(len(tally.scores)):
        bound = structure.sign * tally.scores[arm]
        # The second term orders arms whose bounds all lie past the end of the reward's range.
        tally.scores[arm] = structure.gains[arm] * (from_latent(structure.family, bound) + 1e-9 * bound)
    chosen = highest_score(tally)
    return chosen, usual_hold(tally.pulls[chosen]), PROMISING


@inner
def _upper_bounds(posterior: Posterior, rounds: float, noise: float, bounds: Floats) -> None:
    """Fill `bounds` with the best that each arm's latent mean may be, times the goal's sign.

    The bound widens with the rounds left to profit in and narrows with the arm's precision, as
    finite-horizon optimal indices do. An unlikely part of the prior has its odds taken off the width.
    """
    log_weights, sign, precision = posterior.log_weights, posterior.sign, 1 / noise
    top = -math.inf
    for log_weight in log_weights:
        top = max(top, log_weight)
    for arm in range(len(bounds)):
        bounds[arm] = -math.inf
    for part in range(len(log_weights)):
        odds = top - log_weights[part]
        if part == len(log_weights) - 1:
            odds = min(odds, math.log(BROAD_ODDS_PER_ARM * len(bounds)))
        least = math.expm1(min(odds, 700.0))
        for arm in range(len(bounds)):
            centre, spread = marginal(posterior, part, arm)
            stake = rounds * min(spread * precision, MOST_VARIANCE_RATIO)
            if stake >= least:
                width = OPTIMISM * max(math.log(1 + stake) - odds, 0.0)
                bounds[arm] = max(bounds[arm], sign * centre + math.sqrt(width * spread))


@inner
def _follow_trend(structure: Structure, order: Ints, tally: Tally, noise: float, bounds: Floats) -> None:
    """No arm may have a higher bound than one that the trend puts before it, unless its own trials prove more."""
    count, sign, ceiling = len(order), structure.sign, math.inf
    for place in range(count):
        arm = order[place if sign > 0 else count - 1 - place]
        if bounds[arm] > ceiling:
            capped = ceiling - 1e-6 * (bounds[arm] - ceiling) / (place + 1)  # a tie goes to the arm that set the cap
            if tally.trials[arm] > 0:
                own = sign * to_latent(structure.family, tally.means[arm])
                capped = max(capped, min(own - PROOF * math.sqrt(noise / tally.trials[arm]), bounds[arm]))
            bounds[arm] = capped
        ceiling = bounds[arm]
