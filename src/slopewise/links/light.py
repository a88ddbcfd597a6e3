"""The policy of a steady link: an upper bound under a chain prior, in two passes and with no state of its own."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slopewise.compiled.jit import inner, vector_call, vector_inner
from slopewise.compiled.rng import STRIDE, uniform_at
from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.links.angles import angle_of, chance_of
from slopewise.links.chain import NOISE, chain_order, chain_starts, first_chain
from slopewise.links.learning import Chain
from slopewise.model.arms import Arms
from slopewise.model.evidence import Structure, structure_of
from slopewise.model.payoffs import gains, sign_of
from slopewise.model.transfer import ChainPrior, Transfer
from slopewise.policies.base import Compiled, Routine
from slopewise.policies.picks import PROMISING, Pick
from slopewise.policies.tally import Tally, nothing_to_go_by, spread_evenly
from slopewise.transfer.base import Learner

# Wider bounds and earlier guards find a better rate sooner, and send more packets at worse ones.
WIDTH = 0.6  # standard deviations in the bound, per √(1 + log pulls)
GUARD_START = 5.5  # log pulls after which the prior alone can rule no arm out
UNFORGETTING = 8.8  # log pulls that forgetting never reaches; without it, the guard alone must bring arms back
UNLEARNED_WIDTH = 0.6  # the share of that width which the unlearned chain gets
REFUTING = 3.0  # standard errors between a link's own packets and what it borrowed, at which it goes by its own
# The rows of scratch. All but the last go by place in the chain.
MEANS = 0  # of arcsin √p, smoothed
VARIANCES = 1
OWN = 2  # arcsin √p of the link's own counts
BOUNDS = 3
CHANCES = BOUNDS  # of delivery, once the choice is made
PULLS = 4  # by arm, for a caller to fill
HOLD_SHARE = 1 / 30  # of a rate's pulls, for which it is held: more is faster, and reacts later


@dataclass(frozen=True)
class Light(Compiled):
    """The policy that a Fleet runs on a steady link, for rewards in [0, 1].

    It picks the highest upper confidence bound under a chain prior, in which each arm's mean depends on its
    neighbour's. A step costs K for K arms, where the default's costs K × 32. It has no options.
    """

    usable_parts = frozenset({ChainPrior})

    @property
    def learner(self) -> Learner:
        """The learner that `transfer="auto"` stands for: one that fits the chain prior to a history."""
        return Chain()

    def routine(self, arms: Arms, transfer: Transfer, fading: bool) -> Routine:
        return Routine(light_step, rates_of(arms, transfer), structure_of(arms, None))


class Rates(NamedTuple):
    """The rates' payoffs, order and priors, which all links share."""

    sign: float
    gains: Floats  # (K,)
    order: Ints  # (K,) the arm at each place of the chain
    starts: Bools  # (K,) the places at which a trend begins
    chains: Floats  # (2, 3, K): the learned chain, and the one from before anything was learned
    learned: bool
    trended: bool
    scratch: Floats  # (5, K), one per thread


def rates_of(arms: Arms, transfer: Transfer) -> Rates:
    first = first_chain(arms)
    learned = transfer.part(ChainPrior)
    inherited = first if learned is None else learned.chain
    return Rates(
        sign=sign_of(arms),
        gains=gains(arms),
        order=chain_order(arms),
        starts=chain_starts(arms),
        chains=np.array([inherited, first]),
        learned=learned is not None,
        trended=arms.trend is not None,
        scratch=np.zeros((5, len(arms))),
    )


@inner
def light_step(structure: Structure, rates: Rates, tally: Tally, variance: float, rounds: float) -> Pick:
    if not rates.learned and nothing_to_go_by(structure, tally, rates.trended, rounds):
        return spread_evenly(structure, tally)
    tally.rng[0] += STRIDE
    arm, hold = light_choice(rates, tally.trials, tally.totals, tally.pulls, tally.allowed, tally.rng[0], 0.0)
    return arm, hold, PROMISING


@inner
def light_choice(
    rates: Rates, trials: Floats, totals: Floats, pulls: Floats, allowed: Bools, seed: np.uint64, price: float
) -> tuple[int, int]:
    """Return the arm and its hold. `pulls` is trials + pending, `seed` breaks ties, and a loss costs `price`."""
    log_t = math.log(1 + _read(rates, trials, totals, pulls))
    width = WIDTH * math.sqrt(1 + log_t)
    guard = math.sqrt(NOISE * (WIDTH**2 * max(log_t - GUARD_START, 0.0) + 4 * max(log_t - UNFORGETTING, 0.0)))
    for place in range(len(trials)):
        arm = rates.order[place]
        upper = -math.inf
        if guard > 0:
            own = rates.scratch[OWN, place] if trials[arm] > 0 else math.pi / 4
            upper = rates.sign * own + guard / math.sqrt(pulls[arm] + 1e-9)
        rates.scratch[BOUNDS, place] = upper
    _smooth(rates, rates.chains[0], trials, pulls)
    is_refuted = rates.learned and _is_refuted(rates, trials)
    if not is_refuted:
        _raise_bounds(rates, width)
    if is_refuted or guard > 0:  # the link asks what it would think without the others
        _smooth(rates, rates.chains[1], trials, pulls)
        own_width = width if is_refuted else UNLEARNED_WIDTH * width
        _raise_bounds(rates, own_width)
    chosen = -1
    best = -math.inf
    for place in range(len(trials) - 1, -1, -1):
        arm = rates.order[place]
        gain = rates.gains[arm] + price
        if not allowed[arm] or max(gain, 0.0) < best:
            continue
        upper = rates.sign * rates.scratch[BOUNDS, place]
        value = gain * (chance_of(upper) + 1e-9 * (uniform_at(seed, arm) - 1))
        if chosen < 0 or value > best:
            chosen = arm
            best = value
    return chosen, 1 + int(pulls[chosen] * HOLD_SHARE)


@vector_call
def estimate(rates: Rates, trials: Floats, totals: Floats) -> None:
    """Fill the row CHANCES with each place's estimated delivery, from a link's own counts alone."""
    _read(rates, trials, totals, trials)
    _smooth(rates, rates.chains[1], trials, trials)
    for place in range(len(trials)):
        rates.scratch[CHANCES, place] = chance_of(rates.scratch[MEANS, place])


@inner
def _read(rates: Rates, trials: Floats, totals: Floats, pulls: Floats) -> float:
    """Fill the row OWN with each place's own arcsin √p, and return all pulls."""
    total = 0.0
    for place in range(len(trials)):
        arm = rates.order[place]
        angle = 0.0
        if trials[arm] > 0:
            angle = angle_of(min(totals[arm] / trials[arm], 1.0))
        rates.scratch[OWN, place] = angle
        total += pulls[arm]
    return total


@vector_inner
def _smooth(rates: Rates, chain: Floats, trials: Floats, pulls: Floats) -> None:
    """Fill the rows MEANS and VARIANCES under `chain`."""
    scratch = rates.scratch
    mean = 0.0
    variance = 0.0
    for place in range(len(trials)):  # Kalman's filter
        arm = rates.order[place]
        mean = chain[0, place] + chain[1, place] * mean
        variance = chain[2, place] + chain[1, place] ** 2 * variance
        mean += (scratch[OWN, place] - mean) * variance * trials[arm] / (variance * trials[arm] + NOISE)
        variance *= NOISE / (variance * pulls[arm] + NOISE)
        scratch[MEANS, place] = mean
        scratch[VARIANCES, place] = variance
    for place in range(len(trials) - 1, 0, -1):  # Rauch, Tung and Striebel's smoother
        mean = scratch[MEANS, place - 1]
        variance = scratch[VARIANCES, place - 1]
        slope = chain[1, place]
        ahead = chain[2, place] + slope**2 * variance
        gain = slope * variance / ahead
        scratch[MEANS, place - 1] += gain * (scratch[MEANS, place] - chain[0, place] - slope * mean)
        scratch[VARIANCES, place - 1] += gain**2 * (scratch[VARIANCES, place] - ahead)


@vector_inner
def _is_refuted(rates: Rates, trials: Floats) -> bool:
    """Return whether any smoothed mean lies further from the link's own packets than chance would put it."""
    misfit = 0.0
    for place in range(len(trials)):
        misfit = max(
            misfit, trials[rates.order[place]] * (rates.scratch[MEANS, place] - rates.scratch[OWN, place]) ** 2
        )
    return bool(misfit > REFUTING**2 * NOISE)


@vector_inner
def _raise_bounds(rates: Rates, width: float) -> None:
    """Raise the row BOUNDS to each place's bound, from the smoothed means and variances."""
    scratch = rates.scratch
    for place in range(len(rates.order)):
        bound = rates.sign * scratch[MEANS, place] + width * math.sqrt(max(scratch[VARIANCES, place], 0.0))
        scratch[BOUNDS, place] = max(scratch[BOUNDS, place], bound)
