"""Whether the present episode contradicts what it inherited."""

import math
import warnings

import numpy as np

from slopewise.beliefs.belief import Belief, own_interval
from slopewise.compiled.types import Floats
from slopewise.model.arms import Arms
from slopewise.model.errors import TransferWarning
from slopewise.model.transfer import Bounds, CurvePrior, Transfer
from slopewise.model.trends import under_trend
from slopewise.policies.base import Policy

# Lower values warn sooner, and more often without cause.
DECISIVE = 12.0  # nats of misfit
ERRORS = 3.5  # standard errors on each side of a broken bound


def contradiction(belief: Belief, transfer: Transfer, policy: Policy) -> str | None:
    """A sentence on how the counts conflict with the transfer or the trend, or None if they do not."""
    if belief.misfit > DECISIVE:
        return "this episode is unlike the past ones, so their prior is being set aside"
    arms, bounded = belief.arms, Bounds in transfer.parts
    bounded &= not (belief.has_history and CurvePrior in policy.usable_parts)  # which it then plays by instead
    trended = arms.trend is not None and policy.uses_bounds
    if not (bounded or trended) or math.isnan(belief.variance):
        return None
    lows, highs = own_interval(arms, belief.trials, belief.totals, belief.variance, ERRORS)
    if trended and (conflict := _broken_trend(arms, lows, highs)):
        return conflict
    return _broken_bound(arms, transfer, lows, highs) if bounded else None


def _broken_trend(arms: Arms, lows: Floats, highs: Floats) -> str | None:
    tried = np.flatnonzero(~np.isnan(lows))
    broken = np.argwhere(under_trend(arms)[np.ix_(tried, tried)] & (lows[tried] > highs[tried, None]))
    if not len(broken):
        return None
    lower, higher = (arms.names[arm] for arm in tried[broken[0]])
    return f"the mean of arm {higher!r} lies above that of arm {lower!r}, against the stated {arms.trend} trend"


def _broken_bound(arms: Arms, transfer: Transfer, lows: Floats, highs: Floats) -> str | None:
    tried = np.flatnonzero(~np.isnan(lows))
    pairs = np.ix_(tried, tried)
    allowed = np.full((len(tried), len(tried)), math.inf) if transfer.rise is None else transfer.rise[pairs]
    if transfer.lipschitz < math.inf:
        allowed = np.minimum(allowed, transfer.lipschitz * arms.distances[pairs])
    broken = np.argwhere(lows[tried] - highs[tried, None] > allowed)
    if not len(broken):
        return None
    lower, higher = (arms.names[arm] for arm in tried[broken[0]])
    return f"the mean of arm {higher!r} lies further above that of arm {lower!r} than the transfer allows"


def warn_of(conflict: str | None) -> None:
    """For a driver's public method to call, so that the warning points at its caller."""
    if conflict:
        warnings.warn(f"slopewise: {conflict}", TransferWarning, stacklevel=3)
