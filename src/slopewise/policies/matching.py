"""How the default splits a batch: each arm by its chance of being the best, under a narrowed posterior.

Upper bounds would send a whole batch to one arm, and a period with one arm in it compares nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from slopewise.beliefs.belief import Belief
from slopewise.beliefs.posterior import refresh
from slopewise.beliefs.sampling import Sampler, draw_latents, factorise
from slopewise.compiled.jit import inner
from slopewise.compiled.rng import normal, uniform
from slopewise.compiled.types import Floats, Ints
from slopewise.model.evidence import Structure, structure_of
from slopewise.model.families import latent_noise
from slopewise.model.transfer import Transfer
from slopewise.model.trends import falling_order
from slopewise.policies.base import Routine
from slopewise.policies.checks import Prospects, prospects_of, rounds_ahead, suspect
from slopewise.policies.guard import neglected_arm
from slopewise.policies.picks import GUARD, PROMISING, Pick
from slopewise.policies.tally import Tally, nothing_to_go_by, spread_evenly
from slopewise.policies.trend import best_value, follow_trend

# What draws' departures from the centre are divided by. More loses less on worse arms, and learns of them more slowly.
NARROWING = 1.9


class Matching(NamedTuple):
    sampler: Sampler
    order: Ints  # the arms along the trend; empty without one
    normals: Floats
    prospects: Prospects
    narrowing: float
    stage: Floats  # (1,) 0 before the first draw, 1 until the batch has had all its checks, and then 2


def matching(belief: Belief, transfer: Transfer) -> Routine:
    arms, normals = belief.arms, np.zeros(len(belief.sampler.weights) + len(belief.arms))
    own = Matching(belief.sampler, falling_order(arms), normals, prospects_of(transfer, False), NARROWING, np.zeros(1))
    return Routine(matching_step, own, structure_of(arms, None))


@inner
def matching_step(structure: Structure, own: Matching, tally: Tally, variance: float, rounds: float) -> Pick:
    sampler, posterior = own.sampler, own.sampler.posterior
    guarded = neglected_arm(structure, tally, variance)
    if guarded >= 0:
        return guarded, 1, GUARD
    if not own.prospects.learned and nothing_to_go_by(structure, tally, len(own.order) > 0, rounds + 1):
        return spread_evenly(structure, tally)
    if own.stage[0] == 0:  # the first draw of this batch; its own picks do not count as pending
        refresh(posterior, tally.trials, tally.totals, tally.pending, variance)
        factorise(sampler)
        own.stage[0] = 2 - own.prospects.learned
    if own.stage[0] == 1:
        checked = suspect(
            structure, posterior, own.prospects, tally, variance, rounds_ahead(own.prospects, rounds), True
        )
        if checked >= 0:
            return checked, 1, GUARD
        own.stage[0] = 2.0
    part, luckiest = 0, -math.inf
    for each in range(len(posterior.log_weights)):  # Gumbel's way to draw a part by its weight
        luck = posterior.log_weights[each] - math.log(-math.log(uniform(tally.rng)))
        if luck > luckiest:
            part, luckiest = each, luck
    for k in range(len(own.normals)):
        own.normals[k] = normal(tally.rng) / own.narrowing
    draw_latents(sampler, part, own.normals, tally.scores)
    for arm in range(len(tally.scores)):
        tally.scores[arm] *= structure.sign
    follow_trend(structure, own.order, tally, latent_noise(structure.family, variance))
    return best_value(structure, tally), 1, PROMISING
