"""Evidence: how strongly counts speak against an arm being the best, given a structure."""

import math
from typing import NamedTuple

import numpy as np

from slopewise.compiled.jit import inner, kernel
from slopewise.compiled.types import Floats, Ints
from slopewise.model.arms import Arms, family_code, playable
from slopewise.model.families import divergence
from slopewise.model.payoffs import gains, sign_of
from slopewise.model.transfer import NOTHING, Bounds, OnlineSlope, Transfer, slack_of
from slopewise.model.trends import group_codes


class Structure(NamedTuple):
    """Arms and their rise bounds, as kernels take them."""

    family: int
    sign: float  # 1 to maximise, −1 to minimise
    gains: Floats  # (K,) sign × payoff
    slack: Floats  # (K, K), see `slack_of`; (0, 0) for no structure
    online: bool  # whether `slack` is rewritten before every step
    groups: Ints  # (K,)


def structure_of(arms: Arms, transfer: Transfer | None) -> Structure:
    """Return the kernels' view of the arms. With no transfer there are no rise bounds at all, not even the trend's."""
    arms = playable(arms)
    online = transfer is not None and OnlineSlope in transfer.parts
    if transfer is None:
        slack = np.zeros((0, 0))
    elif online:
        slack = np.zeros((len(arms), len(arms)))
    else:
        slack = slack_of(arms, transfer)
    return Structure(
        family=family_code(arms),
        sign=sign_of(arms),
        gains=gains(arms),
        slack=slack,
        online=online,
        groups=group_codes(arms),
    )


@kernel
def needed_mean(structure: Structure, rival: int, best: float) -> float:
    """The mean at which `rival` would be worth `best`."""
    gain: float = structure.gains[rival]
    if gain != 0:
        return best / gain
    return structure.sign * math.inf


@inner
def direction_of(structure: Structure, arm: int) -> float:
    """1 if the arm is the better for a higher mean, and else −1. A payoff of the other sign goes against `sign`."""
    if structure.sign * structure.gains[arm] < 0:
        return -structure.sign
    return structure.sign


@inner
def shortfall(structure: Structure, rival: int, mean: float, reach: float, variance: float) -> float:
    """Evidence against `rival`, per trial, from an arm that averages `mean` and would have to attain `reach`."""
    if direction_of(structure, rival) * (reach - mean) > 0:
        return divergence(structure.family, mean, reach, variance)
    return 0.0


@inner
def pull_divergence(structure: Structure, means: Floats, variance: float, rival: int, needed: float, arm: int) -> float:
    """Evidence, per pull of `arm`, against `rival` having the mean `needed`: KL(p[i] ‖ ν[j, i])."""
    if arm != rival:
        if len(structure.slack) == 0 or direction_of(structure, rival) != structure.sign:
            return 0.0
        needed -= structure.sign * structure.slack[rival, arm]
    return shortfall(structure, rival, means[arm], needed, variance)


@kernel
def evidence_against(
    structure: Structure, trials: Floats, means: Floats, variance: float, rival: int, needed: float, enough: float
) -> tuple[float, float]:
    """The evidence against `rival` having the mean `needed`, and the pulls of the arms that give it.

    Summing stops once the evidence reaches `enough`.
    """
    if math.isinf(needed):
        return math.inf, trials[rival]
    total = 0.0
    pulls = trials[rival]
    if pulls > 0:
        total = pulls * shortfall(structure, rival, means[rival], needed, variance)
    for arm in range(len(structure.slack)):
        if total >= enough:
            break
        if arm != rival and trials[arm] > 0:
            rate = pull_divergence(structure, means, variance, rival, needed, arm)
            if rate > 0:
                total += trials[arm] * rate
                pulls += trials[arm]
    return total, pulls


def evidence(arms: Arms, transfer: Transfer, trials: Floats, means: Floats, variance: float = 1.0) -> Floats:
    """The evidence, in nats, against each arm being the best; 0 for the leaders."""
    if Bounds not in transfer.parts:
        transfer = NOTHING
    structure = structure_of(arms, transfer)
    trials = np.array(trials, float)
    means = np.array(means, float)
    result = np.zeros(len(arms))
    tried = trials > 0
    if tried.any():
        values = structure.gains * means
        best = float(values[tried].max())
        for rival in np.flatnonzero(~(tried & (values == best))).tolist():
            needed = needed_mean(structure, rival, best)
            result[rival] = evidence_against(structure, trials, means, variance, rival, needed, enough=math.inf)[0]
    return result
