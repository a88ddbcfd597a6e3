"""How many trials each arm must and may have in a split, for many episodes at once."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.episode.decision import (
    MODEST,
    OVER_LIMIT,
    WITHDRAWN,
    Request,
    Safeguards,
    holdout_in_force,
    safeguards_of,
)
from slopewise.episode.experiment import Experiment
from slopewise.episode.panel import Panel
from slopewise.episode.switchbacks import LOTS
from slopewise.model import checks
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError

LIKELY = 0.9  # the chance of passing `max_loss` that withdraws an arm: less is safer, and gives up on more good arms
STILL_A_RIVAL = 0.025  # the chance of matching the control that keeps it on, since a withdrawn arm cannot recover
PROBABLY = 0.95  # an arm that breaks a limit with this chance keeps only the least share, which may yet clear it...
SURELY = 0.999  # ...and with this one gets nothing
# Beside a control, an arm may have this share of a split, or GROWTH times the trials that it has had so far.
MODEST_SHARE = 0.25
GROWTH = 3.0
PROVEN = 0.99  # the chance of beating the control, by its own trials, that frees it at once
FEWEST_HELD = 10  # trials in a split, from which the control gets one of them without a stated holdout
ROUNDING = 1e-9  # so that a share of 0.07 × 100 trials is 7, and not 8


class Unsplittable(InputError):
    """Some experiments' trials cannot be split as was asked. `problems` has each with its reason."""

    def __init__(self, problems: Sequence[tuple[Experiment, str]]) -> None:
        super().__init__(problems[0][1])
        self.problems = problems


class Room(NamedTuple):
    """The bounds on some episodes' splits."""

    sizes: Ints  # (E,) what is shared out: the trials, or a switchback's lots
    trials: Ints  # (E,) of the period
    offered: Bools  # (E, K)
    is_control: Bools  # (E, K) all False where no control is on offer
    safeguards: list[Safeguards]  # those in force from now on
    floor: Ints  # (E,) the least trials of any arm on offer
    least: Ints  # (E, K)
    most: Ints  # (E, K)
    withdrawn: Ints  # (E, K) why an arm has lost its traffic or is held back, or −1


def room_of(experiments: Sequence[Experiment], trials: Ints, request: Request, allowed: Bools | None) -> Room:
    """Return the bounds that the shares, the holdout and the caps set.

    Raises:
        Unsplittable: what the request asks for cannot be met. A share that only still stands from an earlier request
            gives way as far as it must.
    """
    offered = np.array([experiment.offered for experiment in experiments])
    if allowed is not None:
        offered &= allowed
    _refuse(experiments, ~offered.any(axis=1), "every allowed arm is retired, or has no payoff")
    standing = [experiment.state.safeguards for experiment in experiments]
    merged = {own: safeguards_of(request, own) for own in set(standing)}
    safeguards = [merged[own] for own in standing]
    is_switchback = np.array([own.switchback for own in safeguards])
    if request.caps:
        _refuse(experiments, is_switchback, "a `switchback` gives one arm all the trials, so it takes no `caps`")
    sizes = np.where(is_switchback, LOTS, trials)
    is_control = control_mask(experiments) & offered
    if request.holdout or (request.max_loss is not None and safeguards[0].max_loss is not None):
        _refuse(experiments, ~is_control.any(axis=1), "`holdout` and `max_loss` need a control arm that is on offer")

    min_share, max_share, holdout = _shares_in_force(experiments, request, safeguards, offered, is_control)
    count = offered.sum(axis=1)
    others = np.maximum(count - 1, 1)
    held = np.ceil(holdout * sizes - ROUNDING).astype(np.int64)
    floor = np.minimum(np.ceil(min_share * sizes - ROUNDING).astype(np.int64), sizes // count)
    floor = np.where(held > floor, np.minimum(floor, (sizes - held) // others), floor)
    ceiling = np.floor(max_share * sizes + ROUNDING).astype(np.int64)
    only_rounding_is_in_the_way = max_share * count >= 1 - ROUNDING
    ceiling = np.where(only_rounding_is_in_the_way, np.maximum(ceiling, -(-sizes // count)), ceiling)
    least = np.maximum(offered * floor[:, None], is_control * held[:, None])
    most = np.maximum(offered * ceiling[:, None], is_control * held[:, None])
    for arm, cap in caps_of(experiments[0].arms, request):
        most[:, arm] = np.minimum(most[:, arm], cap)
    room = Room(
        sizes=sizes,
        trials=trials,
        offered=offered,
        is_control=is_control,
        safeguards=safeguards,
        floor=floor,
        least=least,
        most=most,
        withdrawn=np.full(most.shape, -1),
    )
    _refuse_too_tight(experiments, room)
    _hold_out_as_usual(room)
    return room


def _shares_in_force(
    experiments: Sequence[Experiment],
    request: Request,
    safeguards: Sequence[Safeguards],
    offered: Bools,
    is_control: Bools,
) -> tuple[Floats, Floats, Floats]:
    """Return `(E,)` the `min_share`, `max_share` and holdout, once shares from earlier requests have given way."""
    count = offered.sum(axis=1)
    others = np.maximum(count - 1, 1)
    min_share, max_share, holdout = np.array([(own.min_share, own.max_share, own.holdout or 0) for own in safeguards]).T
    holdout = holdout * is_control.any(axis=1)
    if request.min_share is None:
        min_share = np.minimum(min_share, np.minimum(1 / count, (1 - holdout) / others))
    if request.max_share is None:
        max_share = np.maximum(max_share, 1 / count)
    for row in np.flatnonzero(min_share * count + np.maximum(holdout - min_share, 0) > 1 + ROUNDING).tolist():
        beside = ", with the holdout," if holdout[row] else ""
        problem = f"min_share {min_share[row]:g} for each of {count[row]} arms{beside} is more than the whole"
        raise Unsplittable([(experiments[row], problem)])
    return min_share, max_share, holdout


def _hold_out_as_usual(room: Room) -> None:
    """Give a control that has no stated holdout a few trials, as far as there is room for them."""
    if not room.is_control.any():
        return
    is_unstated = np.array([safeguards.holdout is None for safeguards in room.safeguards])
    shares = np.array([holdout_in_force(safeguards, has_control=True) for safeguards in room.safeguards])
    wanted = np.maximum(np.floor(shares * room.sizes + ROUNDING), room.sizes >= FEWEST_HELD).astype(np.int64)
    spare = (room.sizes - room.least.sum(axis=1))[:, None]
    usual = np.minimum(np.minimum(wanted[:, None], room.least + spare), room.most)
    np.maximum(room.least, usual * room.is_control * is_unstated[:, None], out=room.least)


def control_mask(experiments: Sequence[Experiment]) -> Bools:
    """Return `(E, K)`, True at each experiment's control if it has one."""
    controls = np.full(len(experiments), -1)
    for row, experiment in enumerate(experiments):
        if experiment.terms.control is not None:
            controls[row] = experiment.terms.control
    return np.asarray(controls[:, None] == np.arange(len(experiments[0].arms)))


def caps_of(arms: Arms, request: Request) -> list[list[int]]:
    """Return the position and the most trials of each arm that the request caps."""
    if request.caps is None:
        return []
    if not isinstance(request.caps, Mapping):
        raise InputError(f"caps must map arms to their most trials, not {request.caps!r}")
    return [[arms.position(name), checks.whole(cap, f"the cap of arm {name!r}")] for name, cap in request.caps.items()]


def _refuse(experiments: Sequence[Experiment], is_wrong: Bools | np.bool, problem: str) -> None:
    if is_wrong.any():
        raise Unsplittable([(experiments[row], problem) for row in np.flatnonzero(is_wrong).tolist()])


def _refuse_too_tight(experiments: Sequence[Experiment], room: Room) -> None:
    for row, arm in np.argwhere(room.most < room.least).tolist():
        if room.least[row, arm] == room.floor[row]:
            asker = "min_share"
        else:
            asker = "the holdout"
        name = experiments[row].arms.names[arm]
        problem = f"arm {name!r} is capped at {room.most[row, arm]} trials, but {asker} asks for {room.least[row, arm]}"
        raise Unsplittable([(experiments[row], problem)])
    for row in np.flatnonzero(room.most.sum(axis=1, dtype=float) < room.sizes).tolist():
        problem = f"the caps leave room for {room.most[row].sum():,} trials, not {room.sizes[row]:,}"
        raise Unsplittable([(experiments[row], problem)])


def breaking_of(experiments: Sequence[Experiment]) -> Floats:
    """Return `(E, K)` the chance that each arm breaks a limit."""
    chances = np.zeros((len(experiments), len(experiments[0].arms)))
    for row, experiment in enumerate(experiments):
        if experiment.has_metrics:
            chances[row] = experiment.breaking()
    return chances


def over_limit(breaking: Floats, offered: Bools, chance: float = PROBABLY) -> Bools:
    """Return the arms that break a limit with this chance. Where all do, one has to stay: the least likely to."""
    over = offered & (breaking >= chance)
    over[np.arange(len(over)), np.where(offered, breaking, np.inf).argmin(axis=1)] = False
    return over


def withdraw(room: Room, breaking: Floats, panel: Panel) -> None:
    """Lower the room of the arms that break a limit or `max_loss`, or are barely tried. `room.withdrawn` says why."""
    least = room.least
    most = room.most
    most_before = most.copy()
    if breaking.any():
        has_holdout = room.is_control & np.array([[bool(safeguards.holdout)] for safeguards in room.safeguards])
        least[over_limit(breaking, room.offered, SURELY) & ~has_holdout] = 0
        over = over_limit(breaking, room.offered)
        most[over] = least[over]
        room.withdrawn[over] = OVER_LIMIT
    losers = losers_of(panel, room.safeguards, room.is_control, breaking) & room.offered
    least[losers] = 0
    most[losers] = 0
    room.withdrawn[losers] = WITHDRAWN

    # What no other arm may take goes to the control if that is sound, or else to a sound arm with the highest cap.
    for row in np.flatnonzero(most.sum(axis=1, dtype=float) < room.sizes):
        is_sound = room.offered[row] & (room.withdrawn[row] < 0)
        if (room.is_control[row] & is_sound).any() or not is_sound.any():
            taker = room.is_control[row].argmax()
        else:
            taker = np.where(is_sound, most_before[row], -1).argmax()
        most[row, taker] += room.sizes[row] - most[row].sum()
    _hold_back_untried(room, panel)


def _hold_back_untried(room: Room, panel: Panel) -> None:
    """Beside a sound control that can take the rest, an arm starts with a modest share and has to earn more."""
    has_control = (room.is_control & (room.withdrawn < 0)).any(axis=1, keepdims=True)
    if not has_control.any():
        return
    has_record = (room.is_control & (panel.whole[:, 0] > 0)).any(axis=1)
    first_share = np.where(has_record, MODEST_SHARE, np.maximum(MODEST_SHARE, 1 / room.offered.sum(axis=1)))
    tried = panel.likelihood.trials * panel.likelihood.dispersion[:, None]
    shares = np.clip(GROWTH * tried / np.maximum(room.trials, 1)[:, None], first_share[:, None], 1)
    modest = np.maximum(np.ceil(shares * room.sizes[:, None] - ROUNDING).astype(np.int64), room.least)
    is_unproven = has_control & ~room.is_control & (modest < room.most)
    if is_unproven.any():
        values = panel.own_values
        control = values[np.arange(len(values)), room.is_control.argmax(axis=1), None]
        is_unproven &= (tried == 0) | ((values > control).mean(axis=2) < PROVEN)
    most = np.where(is_unproven, modest, room.most)
    is_held_back = (most < room.most) & (most.sum(axis=1, dtype=float) >= room.sizes)[:, None]
    room.most[is_held_back] = most[is_held_back]
    room.withdrawn[is_held_back] = MODEST


def losers_of(panel: Panel, safeguards: Sequence[Safeguards], is_control: Bools, breaking: Floats) -> Bools:
    """Return the arms that, by their own trials, are likely to earn `max_loss` less than the control.

    A control that probably breaks a limit cannot be kept, and so is nothing to lose against.
    """
    max_loss = np.array([own.max_loss for own in safeguards], np.float64)
    applies = ~np.isnan(max_loss) & (is_control & (breaking < PROBABLY)).any(axis=1)
    if not applies.any():
        return np.zeros_like(is_control)
    values = panel.own_values
    control = values[np.arange(len(values)), is_control.argmax(axis=1)]
    bar = control - max_loss[:, None] * np.abs(control)
    is_likely = (values < bar[:, None, :]).mean(axis=2) >= LIKELY
    is_likely &= (values >= control[:, None, :]).mean(axis=2) < STILL_A_RIVAL
    is_tried = panel.own_belief.trials > 0
    return np.asarray(is_likely & is_tried & (applies & (is_control & is_tried).any(axis=1))[:, None])
