"""Whether the present episode contradicts what it inherited."""

import math

import numpy as np

from slopewise.model.arms import Arms, falling_order
from slopewise.model.history import from_scatter
from slopewise.model.transfer import Transfer, has_bounds
from slopewise.model.types import Floats
from slopewise.policies.player import Player
from slopewise.policies.posterior import misfit
from slopewise.transfer.denoised import own_interval

SURPRISING, DECISIVE = 3.0, 12.0  # nats of misfit that call for a new fit, and for a warning
ERRORS = 3.5  # standard errors on each side of a broken bound


def contradiction(player: Player) -> str | None:
    """A sentence on how the counts conflict with the transfer or the trend, or None if they do not."""
    transfer, arms, tally, prior = player.transfer, player.arms, player.tally, player.setup.prior
    if misfit(prior, player.state.posterior) > DECISIVE:
        return "this episode is unlike the past ones, so their prior is being set aside"
    bounded = not len(prior.log_weights) and has_bounds(transfer) and transfer.method != "online"
    trended = arms.trend is not None and player.policy.uses_bounds
    if not (bounded or trended) or math.isnan(player.variance()):
        return None
    now = from_scatter(arms, [np.ceil(tally.trials)], tally.totals[None], tally.scatter[None])
    lows, highs = (np.where(tally.trials >= 1, ends[0], math.nan) for ends in own_interval(now, ERRORS))
    if trended and (conflict := _broken_trend(arms, lows, highs)):
        return conflict
    return _broken_bound(arms, transfer, lows, highs) if bounded else None


def _broken_trend(arms: Arms, lows: Floats, highs: Floats) -> str | None:
    order = falling_order(arms)
    above = np.flatnonzero(lows[order] > np.fmin.accumulate(highs[order]))
    if not len(above):
        return None
    lower, higher = arms.names[order[np.nanargmin(highs[order[: above[0]]])]], arms.names[order[above[0]]]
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
