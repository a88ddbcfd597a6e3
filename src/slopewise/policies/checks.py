"""Checking arms that history has ruled out, in case one has quietly become the best.

Each arm has a small chance of having jumped to halfway between the best value and its own ceiling.
Its own pulls are a sequential test of that, which goes on while what a jump would gain over the
rounds ahead pays for them. Each episode raises some arms' bars and lowers others', so that episodes
share the dearer checks among them.
"""

import math
from typing import NamedTuple

import numpy as np

from slopewise.compiled.jit import inner, vector_call
from slopewise.compiled.rng import uniform
from slopewise.compiled.types import Floats, Reals
from slopewise.model.arms import BERNOULLI
from slopewise.model.evidence import Structure, needed_mean
from slopewise.model.families import divergence, from_latent, to_latent
from slopewise.model.transfer import Jumps, Transfer, Typical
from slopewise.policies.posterior import Posterior, likeliest_part, marginal, nugget_of
from slopewise.policies.tally import Tally

# Raising any of these finds a better arm sooner, and spends more pulls on worse ones.
HAZARD = 0.02  # the chance that some arm has jumped
UNKNOWN_HORIZON = 1000.0  # the rounds that an episode is thought to have, without history
NEAR_END = 0.05  # rounds thought to remain near the usual end, as a share of those played
PAST_END = 0.3  # the same, after the usual end
FADING_AHEAD = 400.0  # the same, as a number, when counts fade: exploring then never ends, so it has to be thriftier
SHARING = 0.5  # nats between an arm's lowest bar and its highest: more leaves more of a check to other episodes
LEAST_ODDS = 0.5  # of a jump's gain to a pull's cost, at which an arm is checked at all
GOLDEN = (math.sqrt(5) - 1) / 2


class Prospects(NamedTuple):
    horizon: float  # trials in a usual episode; 0 if counts fade
    learned: bool
    chances: Floats  # (K,) of a jump; empty without a learned prior
    luck: Floats  # (1,) sets this episode's bars; 0 until it is drawn


def prospects_of(transfer: Transfer, fading: bool) -> Prospects:
    jumps = transfer.part(Jumps)
    if fading:
        horizon = 0.0
    else:
        horizon = (transfer.part(Typical) or Typical()).horizon or UNKNOWN_HORIZON
    return Prospects(horizon=horizon, learned=jumps is not None, chances=jump_chances(jumps), luck=np.zeros(1))


def jump_chances(jumps: Jumps | None) -> Floats:
    """Return the chance that each arm has jumped; empty without a learned prior."""
    if jumps is None:
        return np.zeros(0)
    return jumps.chances + HAZARD / len(jumps.chances)


@inner
def rounds_ahead(prospects: Prospects, rounds: float) -> float:
    if prospects.horizon == 0:
        return FADING_AHEAD
    return float(remaining_rounds(prospects.horizon, rounds, prospects.learned and rounds <= prospects.horizon))


@inner
def remaining_rounds(horizon: Reals, rounds: Reals, is_within_horizon: Reals) -> Reals:
    """Return the rounds thought to remain. Once a learned horizon is passed, or without one, more are expected."""
    near_end = NEAR_END * rounds + 5
    past_end = PAST_END * rounds + 50
    return np.maximum(horizon - rounds, past_end + is_within_horizon * (near_end - past_end))


@inner
def check_bar(odds: Reals, rate: Reals, luck: Reals, arm: Reals) -> Reals:
    """Return the nats against a jump at which an arm's check ends. One pull gives `rate` of them."""
    return np.log(odds * np.minimum(rate, 1.0)) + SHARING * ((luck + arm * GOLDEN) % 1 - 0.5)


@inner
def usual_mean(mean: Reals, jumped: Reals) -> Reals:
    """Return an arm's mean if it has not jumped. A little of the jump keeps one success from being proof."""
    return 0.99 * mean + 0.01 * jumped


@vector_call
def suspect(
    structure: Structure, posterior: Posterior, prospects: Prospects, tally: Tally, variance: float, ahead: float
) -> int:
    """Return the arm whose test is furthest from its bar, or −1 if none is short of it."""
    family = structure.family
    part = likeliest_part(posterior)
    means = tally.scores
    best = -math.inf
    if prospects.luck[0] == 0:
        prospects.luck[0] = uniform(tally.rng)
    for arm in range(len(prospects.chances)):
        means[arm] = from_latent(family, marginal(posterior, part, arm)[0])
        if tally.allowed[arm]:
            best = max(best, structure.gains[arm] * means[arm])
    chosen = -1
    shortest = 0.0
    for arm in range(len(prospects.chances)):
        needed = needed_mean(structure, arm, best)
        cost = best - structure.gains[arm] * means[arm]
        if not tally.allowed[arm] or cost <= 0 or structure.sign * structure.gains[arm] <= 0:
            continue
        if family == BERNOULLI:
            jumped = (needed + (structure.sign > 0)) / 2
        else:  # there is no ceiling, so as far as the broad part lets an arm stand out
            reach = structure.sign * math.sqrt(nugget_of(posterior, -1, arm))
            jumped = from_latent(family, to_latent(family, needed) + reach)
        odds = prospects.chances[arm] * ahead * (structure.gains[arm] * jumped - best) / cost
        if odds <= LEAST_ODDS:
            continue
        usual = float(usual_mean(means[arm], jumped))
        own = tally.means[arm] if tally.trials[arm] > 0 else usual
        rate = divergence(family, usual, jumped, variance)
        bar = check_bar(odds, rate, prospects.luck[0], arm)
        evidence = divergence(family, own, jumped, variance) - divergence(family, own, usual, variance)
        short = bar - tally.trials[arm] * evidence - tally.pending[arm] * rate
        if short > shortest:
            chosen = arm
            shortest = short
    return chosen
