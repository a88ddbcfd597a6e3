"""What arms are worth: payoff × mean."""

import math
from collections.abc import Mapping

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model import checks
from slopewise.model.arms import Arms, checked_payoff


def payoff_from(arms: Arms, given: object) -> Floats:
    """An episode's own payoffs, from a sequence or a mapping by arm; NaN for an arm that a mapping leaves out."""
    if not isinstance(given, Mapping):
        return checked_payoff(arms.names, given)
    payoff = np.full(len(arms), math.nan)
    for name, value in given.items():
        payoff[arms.position(name)] = checks.number(value, f"the payoff of arm {name!r}")
    return payoff


def paid(arms: Arms, payoff: Floats | None) -> Arms:
    """The arms at an episode's own payoffs. Where one is NaN, the arm keeps its own."""
    if payoff is None:
        return arms
    own = Arms.__new__(Arms)
    vars(own).update(vars(arms))
    own.payoff = np.where(np.isnan(payoff), arms.payoff, payoff)
    own.payoff.flags.writeable = False
    return own


def has_payoffs(arms: Arms) -> bool:
    return bool(np.count_nonzero(arms.payoff != 1))


def goal_sign(arms: Arms) -> float:
    """1 to maximise the value, −1 to minimise it."""
    return 1.0 if arms.goal == "max" else -1.0


def sign_of(arms: Arms) -> float:
    """1 if a higher mean is better, and −1 if a lower one is. Where payoffs differ in sign, it is the higher."""
    signed = gains(arms)
    if signed.max() > 0:
        return 1.0
    if signed.min() < 0:
        return -1.0
    return goal_sign(arms)


def gains(arms: Arms) -> Floats:
    """Payoffs, signed so that the larger gain × mean is always the better."""
    return arms.payoff * goal_sign(arms)


def gaps(arms: Arms, means: Floats) -> Floats:
    """Return the regret of one pull of each arm: its gap to the best along the last axis."""
    values = gains(arms) * means
    return np.asarray(values.max(axis=-1, keepdims=True) - values)
