"""Whether the present episode contradicts what it inherited."""

import math

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.episode.panel import Panel
from slopewise.inference.belief import own_interval
from slopewise.model.arms import Arms
from slopewise.model.errors import TransferWarning, warn
from slopewise.model.transfer import Bounds, CurvePrior, Mixture, Transfer
from slopewise.model.trends import under_trend
from slopewise.policies.base import Policy
from slopewise.policies.player import Player

# Lower values warn sooner, and more often without cause.
DECISIVE_MISFIT = 12.0  # nats of misfit
INTERVAL_ERRORS = 3.5  # standard errors on each side of a broken bound
UNLIKE = "this episode is unlike the past ones, so their prior is being set aside"


def contradictions(panel: Panel, policy: Policy) -> list[str | None]:
    """Return, for each episode, a sentence on how its counts conflict with its transfer or trend; or None."""
    belief = panel.belief
    conflicts = [UNLIKE if is_unlike else None for is_unlike in (belief.misfit > DECISIVE_MISFIT).tolist()]
    if not _has_structure(panel.lists[0], panel.transfers[0], policy):
        return conflicts
    lows, highs = own_interval(panel.lists[0], belief.trials, belief.totals, belief.variance[:, None], INTERVAL_ERRORS)
    # A conflict needs two intervals that do not overlap.
    are_apart = np.fmax.reduce(lows, axis=1) > np.fmin.reduce(highs, axis=1)
    for row in np.flatnonzero(are_apart).tolist():
        if not conflicts[row]:
            conflicts[row] = _broken_structure(panel.lists[row], panel.transfers[row], policy, lows[row], highs[row])
    return conflicts


def running_contradiction(player: Player, misfit: float) -> str | None:
    """Return one episode's conflict or None, from the counts that its policy plays on and that policy's misfit."""
    if misfit > DECISIVE_MISFIT:
        return UNLIKE
    if not _has_structure(player.arms, player.transfer, player.policy):
        return None
    lows, highs = own_interval(player.arms, player.counts[0], player.counts[1], player.variance(), INTERVAL_ERRORS)
    return _broken_structure(player.arms, player.transfer, player.policy, lows, highs)


def _has_structure(arms: Arms, transfer: Transfer, policy: Policy) -> bool:
    """Return whether the policy relies on rise bounds or a trend, which the counts could contradict."""
    return _plays_by_bounds(transfer, policy) or (arms.trend is not None and policy.uses_bounds)


def _plays_by_bounds(transfer: Transfer, policy: Policy) -> bool:
    plays_by_prior = Mixture in transfer.parts and CurvePrior in policy.usable_parts
    return Bounds in transfer.parts and not plays_by_prior


def _broken_structure(arms: Arms, transfer: Transfer, policy: Policy, lows: Floats, highs: Floats) -> str | None:
    """Return a sentence on a trend or bound that the means' `(K,)` intervals break; or None."""
    if arms.trend is not None and policy.uses_bounds:
        conflict = _broken_trend(arms, lows, highs)
        if conflict:
            return conflict
    if _plays_by_bounds(transfer, policy):
        return _broken_bound(arms, transfer, lows, highs)
    return None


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
    if transfer.rise is None:
        allowed: Floats = np.full((len(tried), len(tried)), math.inf)
    else:
        allowed = transfer.rise[pairs]
    if transfer.lipschitz < math.inf:
        allowed = np.minimum(allowed, transfer.lipschitz * arms.distances[pairs])
    broken = np.argwhere(lows[tried] - highs[tried, None] > allowed)
    if not len(broken):
        return None
    lower, higher = (arms.names[arm] for arm in tried[broken[0]])
    return f"the mean of arm {higher!r} lies further above that of arm {lower!r} than the transfer allows"


def warn_of(conflict: str | None) -> None:
    """Warn of a conflict, if there is one."""
    if conflict:
        warn(f"slopewise: {conflict}", TransferWarning)
