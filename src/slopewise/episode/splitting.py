"""Sharing out a batch of trials."""

import numpy as np

from slopewise.beliefs.adjusted import independent
from slopewise.beliefs.belief import Belief
from slopewise.beliefs.effects import Adjusted
from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.episode.decision import HOLDOUT, WITHDRAWN, Decision, Request, reasons_of
from slopewise.model import checks
from slopewise.model.payoffs import gains
from slopewise.model.transfer import Transfer
from slopewise.policies.base import Compiled, Policy
from slopewise.policies.player import Player

LIKELY = 0.9  # the chance of passing `max_loss` that withdraws an arm: less is safer, and gives up on more good arms
LOSS_DRAWS = 400


def split_batch(
    policy: Policy,
    transfer: Transfer,
    belief: Belief,
    restated: Adjusted,
    pending: Floats,
    word: int,
    request: Request,
    bounds: tuple[int, Ints, Ints],
    offered: Bools,
    excluded: Bools,
) -> Decision:
    """`bounds` are the request's `limits`. It uses `belief` up.

    A policy that does not draw from a belief is given the counts that it was made of.
    """
    arms, withdrawn, (floor, least, most) = belief.arms, None, bounds
    if request.max_loss is not None and request.control is not None:
        withdrawn = offered & _losers(belief, request.control, request.max_loss)
        least[withdrawn] = most[withdrawn] = 0
        most[request.control] += max(request.n - most.sum(), 0)  # what no other arm may take
    routine = policy.batch_routine(belief, transfer) if isinstance(policy, Compiled) else None
    counts = independent(arms, restated)[0] if routine is None and restated.loadings.any() else restated.counts[0]
    player, trials = Player(arms, policy, transfer, word, counts.copy(), pending.copy(), routine=routine), least.copy()
    picked = player.split(trials, most, int(request.n))
    reasons = reasons_of(picked, offered, (trials == most) & (most < request.n), floor)
    if request.control is not None and trials[request.control] == least[request.control] > floor:
        reasons[request.control] = HOLDOUT
    if withdrawn is not None:
        reasons[withdrawn] = WITHDRAWN
    return Decision(trials, reasons, excluded, floor, None, request.holdout, request.max_loss)


def _losers(belief: Belief, control: int, max_loss: float) -> Bools:
    """The arms that have been tried, and are likely to earn that share less than the control."""
    values = gains(belief.arms) * belief.draws(LOSS_DRAWS)
    bar = values[:, control] - checks.number(max_loss, "max_loss", 0) * np.abs(values[:, control])
    return np.asarray(((values < bar[:, None]).mean(axis=0) >= LIKELY) & (belief.trials > 0))
