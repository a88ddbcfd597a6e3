"""The default policy: the highest upper bound under a learned prior, guarded."""

import math
from dataclasses import dataclass

from slopewise.model.families import from_latent, latent_noise, to_latent
from slopewise.model.jit import inner
from slopewise.model.types import Floats
from slopewise.policies.base import Compiled
from slopewise.policies.guard import neglected_arm
from slopewise.policies.posterior import belief, refresh
from slopewise.policies.state import (
    GUARD,
    PROMISING,
    Decision,
    Setup,
    State,
    Step,
    Tally,
    highest_score,
    nothing_to_go_by,
    spread_evenly,
    usual_hold,
)

OPTIMISM = 1.2
DOUBT = 30.0  # the broad part keeps a weight of at least 1 / (DOUBT × K), however well history fits
PROOF = 1.0  # standard errors by which an arm's own trials must break the trend
FADING_AHEAD = 400.0  # when counts fade, exploring never ends, so it has to be thriftier
MOST_NEWS = 4.0  # a belief's variance over a trial's; past this one pull tells all, and less noise is no reason to hope
LEAST_AHEAD = 0.3  # rounds thought to remain, as a share of those played, once the usual episode is over


@dataclass(frozen=True)
class Auto(Compiled):
    """The default. Given rise bounds and no prior, it plays the evidence index."""

    uses_bounds = True
    uses_prior = True

    def step(self) -> Step:
        return auto_step


@inner
def auto_step(setup: Setup, state: State, variance: float, rounds: float) -> Decision:
    structure, tally = setup.structure, state.tally
    guarded = neglected_arm(setup, tally, variance)
    if guarded >= 0:
        return guarded, usual_hold(tally.pulls[guarded]), GUARD
    if nothing_to_go_by(setup, tally, rounds):
        return spread_evenly(structure, tally)
    refresh(structure.family, structure.sign, setup.prior, state.posterior, tally, state.memory, variance)
    ahead = max(setup.horizon - rounds, LEAST_AHEAD * rounds + 50) if setup.horizon > 0 else FADING_AHEAD
    noise = latent_noise(structure.family, variance)
    _hopes(setup, state, ahead / 4, noise, tally.scores)
    _follow_trend(setup, tally, noise, tally.scores)
    for arm in range(len(tally.scores)):
        hope = structure.sign * tally.scores[arm]
        # The second term orders arms whose hopes all lie past the end of the reward's range.
        tally.scores[arm] = structure.gains[arm] * (from_latent(structure.family, hope) + 1e-9 * hope)
    chosen = highest_score(tally)
    return chosen, usual_hold(tally.pulls[chosen]), PROMISING


@inner
def _hopes(setup: Setup, state: State, stakes: float, noise: float, hopes: Floats) -> None:
    """Fill `hopes` with the best that each arm's latent mean may be, times the goal's sign.

    The bound widens with the rounds left to profit in and narrows with the arm's precision, as
    finite-horizon optimal indices do. An unlikely part of the prior has its odds taken off the width.
    """
    log_weights, sign, clarity = state.posterior.log_weights, setup.structure.sign, 1 / noise
    top = -math.inf
    for log_weight in log_weights:
        top = max(top, log_weight)
    for arm in range(len(hopes)):
        hopes[arm] = -math.inf
    for part in range(len(log_weights)):
        odds = top - log_weights[part]
        if part == len(log_weights) - 1:
            odds = min(odds, math.log(DOUBT * len(hopes)))
        least = math.expm1(min(odds, 700.0))
        for arm in range(len(hopes)):
            centre, spread = belief(setup.prior, state.posterior, part, arm)
            worth = stakes * min(spread * clarity, MOST_NEWS)
            if worth >= least:
                width = OPTIMISM * max(math.log(1 + worth) - odds, 0.0)
                hopes[arm] = max(hopes[arm], sign * centre + math.sqrt(width * spread))


@inner
def _follow_trend(setup: Setup, tally: Tally, noise: float, hopes: Floats) -> None:
    """No arm may hope for more than one that the trend puts before it, unless its own trials prove more."""
    count, sign, ceiling = len(setup.order), setup.structure.sign, math.inf
    for place in range(count):
        arm = setup.order[place if sign > 0 else count - 1 - place]
        if hopes[arm] > ceiling:
            capped = ceiling - 1e-6 * (hopes[arm] - ceiling) / (place + 1)  # a tie goes to the arm that set the cap
            if tally.trials[arm] > 0:
                own = sign * to_latent(setup.structure.family, tally.means[arm])
                capped = max(capped, min(own - PROOF * math.sqrt(noise / tally.trials[arm]), hopes[arm]))
            hopes[arm] = capped
        ceiling = hopes[arm]
