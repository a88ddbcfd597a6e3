"""Whether the present episode contradicts what it inherited."""

import math

import numpy as np

from slopewise.model.history import from_scatter
from slopewise.model.transfer import has_bounds
from slopewise.policies.player import Player
from slopewise.policies.posterior import misfit
from slopewise.transfer.denoised import own_interval

SURPRISING, DECISIVE = 3.0, 12.0  # nats of misfit that call for a new fit, and for a warning
ERRORS = 3.5  # standard errors on each side of a broken bound


def contradiction(player: Player) -> str | None:
    """A sentence on how the counts conflict with the transfer, or None if they do not."""
    transfer, arms, tally = player.transfer, player.arms, player.tally
    if len(player.setup.prior.log_weights):
        if misfit(player.setup.prior, player.state.posterior) > DECISIVE:
            return "this episode is unlike the past ones, so their prior is being set aside"
        return None
    if not has_bounds(transfer) or transfer.method == "online" or math.isnan(player.variance()):
        return None
    tried = np.flatnonzero(tally.trials >= 1)
    now = from_scatter(arms, [np.ceil(tally.trials)], tally.totals[None], tally.scatter[None])
    lows, highs = (ends[0, tried] for ends in own_interval(now, ERRORS))
    pairs = np.ix_(tried, tried)
    allowed = np.full((len(tried), len(tried)), math.inf) if transfer.rise is None else transfer.rise[pairs]
    if transfer.lipschitz < math.inf:
        allowed = np.minimum(allowed, transfer.lipschitz * arms.distances[pairs])
    broken = np.argwhere(lows - highs[:, None] > allowed)
    if not len(broken):
        return None
    lower, higher = (arms.names[arm] for arm in tried[broken[0]])
    return f"the mean of arm {higher!r} lies further above that of arm {lower!r} than the transfer allows"
