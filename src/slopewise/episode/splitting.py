"""Splitting batches of trials between the arms, for many episodes at once."""

from collections.abc import Sequence

import numpy as np

from slopewise.compiled.rng import derived
from slopewise.compiled.types import Bools, Ints
from slopewise.episode.decision import HOLDOUT, MODEST, Decision, Request, reasons_of
from slopewise.episode.evidence import own_evidence, own_shares
from slopewise.episode.experiment import Experiment
from slopewise.episode.keeping import best_of
from slopewise.episode.panel import Panel, panel_of
from slopewise.episode.safeguards import Room, breaking_of, caps_of, room_of, withdraw
from slopewise.episode.switchbacks import as_switchbacks
from slopewise.episode.terms import FIND
from slopewise.inference.counts import plain_counts
from slopewise.inference.likelihood import independent_counts
from slopewise.inference.variances import trial_weights
from slopewise.model.transfer import Jumps
from slopewise.model.trends import falling_order, group_codes
from slopewise.policies.auto import draws_curves
from slopewise.policies.base import Policy
from slopewise.policies.checks import UNKNOWN_HORIZON, jump_chances
from slopewise.policies.picks import GUARD, UNTRIED
from slopewise.policies.player import Player
from slopewise.policies.splits.matching import OwnEvidence, Trend, match_chances
from slopewise.policies.splits.owed import owed_by_checks, owed_by_guard
from slopewise.policies.splits.sharing import Sharing
from slopewise.policies.splits.top_two import top_two


def split_all(
    experiments: Sequence[Experiment], panel: Panel, sizes: Ints, request: Request, allowed: Bools | None = None
) -> list[Decision]:
    """Return each experiment's split of its `sizes` trials. Nothing is pending until its state expects the decision."""
    room = room_of(experiments, sizes, request, allowed)
    undoubted = [experiment.without_doubted() for experiment in experiments]
    if undoubted != list(experiments):
        panel = panel_of(undoubted)
    breaking = breaking_of(undoubted)
    withdraw(room, breaking, panel)
    sharing = sharing_of(undoubted, room)
    share_out(panel, experiments[0].policy, experiments[0].terms.aim, sharing)
    among = np.array([experiment.among(allowed) for experiment in experiments])
    favourites = best_of(experiments, panel, among, breaking).tolist()
    splits = decisions_of(room, sharing, favourites, caps_of(experiments[0].arms, request), allowed)
    return as_switchbacks(experiments, splits, sizes, sharing.seeds)


def sharing_of(experiments: Sequence[Experiment], room: Room) -> Sharing:
    """Return the splits that are to be filled, each with its bounds, its pending trials and its seed."""
    pending = np.array([experiment.state.pending for experiment in experiments])
    seeds = np.array([derived(experiment.seed, experiment.state.decisions) for experiment in experiments], np.uint64)
    return Sharing(room.sizes, room.least, room.most, pending, seeds)


def decisions_of(
    room: Room, sharing: Sharing, favourites: list[int], caps: list[list[int]] | None, allowed: Bools | None
) -> list[Decision]:
    """Return the filled splits, with the reason for each arm's trials."""
    trials = sharing.trials
    floor = room.floor[:, None]
    is_capped = (trials == room.most) & (room.most < room.sizes[:, None])
    reasons = reasons_of(sharing.reasons, room.offered, is_capped, floor)
    reasons[room.is_control & (trials == room.least) & (trials > floor)] = HOLDOUT
    is_within_room = (room.withdrawn == MODEST) & ~is_capped
    reasons = np.where((room.withdrawn < 0) | is_within_room, reasons, room.withdrawn)
    excluded: Bools
    if allowed is None:
        excluded = np.zeros(trials.shape[1], np.bool_)
    else:
        excluded = ~allowed
    return [
        Decision(
            own_trials, own_reasons, excluded, floor=own_floor, favourite=favourite, safeguards=safeguards, caps=caps
        )
        for own_trials, own_reasons, own_floor, favourite, safeguards in zip(
            trials, reasons, room.floor.tolist(), favourites, room.safeguards, strict=True
        )
    ]


def share_out(panel: Panel, policy: Policy, aim: str, sharing: Sharing) -> None:
    """Fill the splits of a panel's episodes, as the policy and the aim would have them."""
    if aim == FIND:
        _share_to_find(panel, sharing)
    elif draws_curves(policy, panel.transfers[0]):
        _share_to_earn(panel, sharing)
    else:
        _share_by_picks(panel, policy, sharing)


def _share_to_find(panel: Panel, sharing: Sharing) -> None:
    """Fill splits whose aim is to find the best arm, by top-two sampling.

    History says where to begin. Once every arm has been tried, the trials go where the verdict needs them.
    """
    belief = panel.belief
    is_known = (belief.known | (sharing.most == 0)).all(axis=1)
    sharing.fill_evenly(~is_known, belief.trials, np.ones_like(panel.gains), UNTRIED)
    if is_known.any():
        weights = trial_weights(panel.space, plain_counts(panel.whole))[0] / panel.likelihood.dispersion[:, None]
        own = panel.own_belief
        is_proving = is_known & (((own.trials > 0) & own.known) | (sharing.most == 0)).all(axis=1)
        if belief.has_history:  # an arm that history has written off would otherwise never be tried
            untried = (own.trials + sharing.pending == 0) & own.trials.any(axis=1, keepdims=True)
            shares = own_shares(panel, sharing.sizes)[:, None] / np.maximum(untried.sum(axis=1, keepdims=True), 1)
            sharing.give_up_to(untried * np.ceil(shares * sharing.sizes[:, None]), GUARD)
        for steering, episodes in ((belief, is_known & ~is_proving), (own, is_proving)):
            if episodes.any():
                top_two(steering, panel.gains, weights, sharing, episodes)


def _share_to_earn(panel: Panel, sharing: Sharing) -> None:
    """Fill splits whose aim is to earn: first the trials owed to checks, and the rest by probability matching."""
    belief = panel.belief
    gains = panel.gains
    is_variance_estimated = panel.space.family == "gaussian" and not panel.space.variance
    are_trials_independent = (panel.likelihood.switchbacks == 0)[:, None]  # as the guard and the checks take them
    sharing.give_up_to(are_trials_independent * owed_by_guard(belief, gains, sharing, is_variance_estimated), GUARD)
    is_blind = _has_nothing_to_go_by(panel)
    sharing.fill_evenly(is_blind, belief.trials, gains, UNTRIED)
    if is_blind.all():
        return
    if belief.has_history:
        chances = np.array([jump_chances(transfer.part(Jumps)) for transfer in panel.transfers])
        horizons = np.array([typical.horizon or UNKNOWN_HORIZON for typical in panel.typical])
        sharing.give_up_to(are_trials_independent * owed_by_checks(belief, gains, sharing, chances, horizons), GUARD)
    trend = _trend_of(panel)
    own = None
    is_steered = np.full(len(gains), belief.has_history or trend is not None)
    # In a switchback one bad period would otherwise be the last that an arm gets.
    needs_evidence = is_steered | (panel.likelihood.switchbacks > 0)
    if needs_evidence.any():
        own = own_evidence(panel, sharing.sizes, sharing.most > 0)
        own = OwnEvidence(own.values, needs_evidence * own.shares, np.where(is_steered[:, None], own.support, 1.0))
    expecting = panel.expecting(sharing.pending)
    match_chances(belief, expecting, gains, trend=trend, own=own, sharing=sharing, episodes=~is_blind)


def _has_nothing_to_go_by(panel: Panel) -> Bools:
    """Return the episodes whose variance is unknown, or whose arms nothing but the broad prior could tell apart."""
    belief = panel.belief
    is_blind = np.isnan(belief.variance)
    if belief.has_history:
        return is_blind
    is_blind |= ~belief.trials.any(axis=1)
    if panel.space.trend is None:
        figures = np.stack([panel.gains, belief.trials, belief.totals])
        is_blind |= (figures == figures[:, :, :1]).all(axis=(0, 2))
    return is_blind


def _trend_of(panel: Panel) -> Trend | None:
    if panel.space.trend is None:
        return None
    return Trend(np.array(list(map(falling_order, panel.lists))), np.array(list(map(group_codes, panel.lists))))


def _share_by_picks(panel: Panel, policy: Policy, sharing: Sharing) -> None:
    """Ask a policy of single choices again and again, with its earlier picks pending."""
    counts = panel.whole
    if panel.likelihood.loadings.size or panel.space.family != "bernoulli":
        counts = independent_counts(panel.space, panel.likelihood)
    for row, (arms, transfer) in enumerate(zip(panel.lists, panel.transfers, strict=True)):
        seed = int(sharing.seeds[row])
        player = Player(arms, policy, transfer, seed, counts=counts[row].copy(), pending=sharing.pending[row].copy())
        sharing.reasons[row] = player.split(sharing.trials[row], sharing.most[row], int(sharing.sizes[row]))
