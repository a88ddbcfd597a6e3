"""An episode's settings, and the one rule by which they change."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple, TypedDict, cast

import numpy as np
from numpy.typing import ArrayLike

from slopewise.bandit.policies import POLICIES
from slopewise.compiled.types import Bools, Floats
from slopewise.episode.decision import Request, Safeguards, safeguards_of
from slopewise.episode.ranges import first_points
from slopewise.episode.terms import checked_aim
from slopewise.model import checks
from slopewise.model.arms import Arms, Space, checked_arms, mask_of
from slopewise.model.designs import Design
from slopewise.model.errors import InputError, some, unknown
from slopewise.model.features import Features, checked_features
from slopewise.model.history import checked_split, intend
from slopewise.model.metrics import Limit, checked_limits
from slopewise.model.names import AnyName, Name, listed_names
from slopewise.model.payoffs import has_payoffs, payoff_from
from slopewise.model.periods import START, is_unplanned, resumed
from slopewise.model.placing import admitted, placed_by_control, with_reference
from slopewise.model.pooling import padded
from slopewise.study.arms import (
    add_own,
    arm_name_of,
    ensure_arms,
    find_arm,
    is_paid,
    offered_by,
    own_arms,
    position_in,
    refuse_too_many,
)
from slopewise.study.changes import Snapshot, difference
from slopewise.study.database.loading import with_payoffs, with_traffic
from slopewise.study.database.plans import plans_of, standing
from slopewise.study.database.rows import LISTED, RANGED, STATED, EpisodeRow, Traits
from slopewise.study.database.transaction import Transaction
from slopewise.study.flags import check_same_type
from slopewise.study.prices import far_prices, refuse_negative
from slopewise.study.refusals import check_each


class Settings(TypedDict, total=False):
    """What an episode of a study has of its own, as a dict.

    As a change, whatever is left out or None stays as it was, down to a single payoff, feature or limit. An arm may be
    given by its name or by its text, as "4.99" for 4.99.

    Attributes:
        arms: those on offer from now on: Arms; a list of names; or the study's Space, for any point of it.
        coords: where a list of new `arms` lies, if their names do not say.
        payoff: what a unit of reward is worth, for each arm in order or by arm.
        allowed: the arms that it may try.
        features: numbers and texts that are known of it.
        control: the arm that it would have without a test.
        aim: "earn" or "find", in place of the study's.
        limits: a `Limit` by metric. None in place of one lifts it.
        min_days: that dated periods must span before it may stop without a winner.
        split: how trials were meant to be shared where slopewise made no plan: "even", or each arm's share.
        min_share: the least share of a split, from 0 to 1, that each allowed arm gets.
        max_share: the largest share that any arm gets.
        holdout: the share that the control always gets.
        max_loss: an arm is withdrawn once it is likely to earn this much less, as a share of the control's value.
        switchback: whether all of a period's trials go to one arm, drawn at random.
        confirm: prices that are meant, though they lie far from the others. Without that they are not tried.
        paused: whether visitors get the control, uncounted.
        open: True opens it again, if it is imported, paused or closed.
        distinct: True says that a new name is no misspelling of a known one.
    """

    arms: Arms | Space | Sequence[Name] | None
    coords: Sequence[Any] | None
    payoff: ArrayLike | Mapping[Name, float] | None
    allowed: Iterable[Name] | None
    features: Features | None
    control: Name | None
    aim: str | None
    limits: Mapping[str, Limit | None] | None
    min_days: int | None
    split: str | ArrayLike | Mapping[Name, float] | None
    min_share: float | None
    max_share: float | None
    holdout: float | None
    max_loss: float | None
    switchback: bool | None
    confirm: Iterable[Name] | None
    paused: bool | None
    open: bool | None
    distinct: bool | None


class Revision(NamedTuple):
    """What a change would make of an episode."""

    episode: AnyName
    is_new: bool
    changes: list[str]  # in words; empty if it stays as it is
    settings: Settings
    allowed: tuple[AnyName, ...]  # the arms that would be on offer


def settings_of(row: EpisodeRow) -> Settings:
    """Return the settings that an episode has. Its `arms` are None if they are the study's list."""
    traits = row.traits
    names = row.arms.names
    settings = traits_by_name(traits, names)
    settings["arms"] = {LISTED: None, RANGED: row.arms.space}.get(row.origin, row.arms)
    settings["payoff"] = None
    if traits.payoff is not None:
        payoffs = zip(names, traits.payoff.tolist(), strict=True)
        settings["payoff"] = {name: payoff for name, payoff in payoffs if not math.isnan(payoff)}
    settings["split"] = None
    if shares := row.state.log.traffic.intended:
        settings["split"] = {name: n / sum(shares) for name, n in zip(names, shares, strict=False)}
    settings["features"] = traits.features
    return settings | cast(Settings, row.state.safeguards._asdict())


def traits_by_name(traits: Traits, names: Sequence[AnyName]) -> Settings:
    """Return the settings that give these traits, but for the payoffs and features, which a History carries."""
    allowed = None
    if traits.allowed is not None:
        allowed = [names[arm] for arm in traits.allowed]
    control = None if traits.control is None else names[traits.control]
    return Settings(
        allowed=allowed,
        control=control,
        aim=traits.aim,
        limits=traits.limits,
        min_days=traits.min_days,
        paused=traits.paused,
    )


def distinct_among(changes: Mapping[str, Settings]) -> set[str]:
    """Return the keys of the episodes marked `distinct`, whose names may resemble another's."""
    return {key for key, own in changes.items() if isinstance(own, Mapping) and own.get("distinct")}


def revise_all(
    transaction: Transaction, rows: Sequence[EpisodeRow], changes: Mapping[str, Settings]
) -> list[EpisodeRow]:
    """Make the changes, which go by key, to rows that have their counts. Returns the rows that now differ."""
    revised = []
    repriced = []
    with_traffic(transaction, [row for row in rows if _states_split(changes.get(row.key))])
    rows = [row for row in rows if changes.get(row.key) is not None]
    as_read = [(Snapshot.of(row), _payoff_if_paid(row)) for row in rows]
    check_each(((row.name, row) for row in rows), lambda row: _revise(transaction, row, changes[row.key]))
    for row, (before, old_payoff) in zip(rows, as_read, strict=True):
        if row.id and before.is_like(row):
            continue
        revised.append(row)
        has_trials = bool(row.state.counts[0].any())
        if has_trials or not row.dormant:  # an import's own line speaks for the episodes that it brings
            stored = before if row.id else None
            row.changes.append(difference(stored, Snapshot.of(row)))
        if has_trials and old_payoff is not None and not np.array_equal(old_payoff, row.paid.payoff[: len(old_payoff)]):
            repriced.append((row, padded(old_payoff, len(row.arms), math.nan)))
    _fix_past_payoffs(transaction, repriced)
    return revised


def _payoff_if_paid(row: EpisodeRow) -> Floats | None:
    if is_paid(row):
        return row.paid.payoff
    return None


def any_has_trials(rows: Iterable[EpisodeRow]) -> bool:
    """Return whether other episodes learn from any of these."""
    return any(row.state.counts[0].any() for row in rows)


def _states_split(change: object) -> bool:
    return isinstance(change, Mapping) and change.get("split") is not None


def _revise(transaction: Transaction, row: EpisodeRow, change: Settings) -> None:
    if not isinstance(change, Mapping):
        raise InputError(f"its options must be a mapping, not {change!r}")
    for option in change.keys() - Settings.__optional_keys__:
        raise unknown("option", option, Settings.__annotations__)
    given: dict[str, Any] = {name: value for name, value in change.items() if value is not None}
    offered_before: set[AnyName] = set()
    if row.id or row.origin == LISTED:
        offered_before = set(compress(row.arms.names, _offered(row)))
    row.traits = row.traits._replace(unconfirmed=None)
    if "arms" in given or "coords" in given:
        _change_arms(transaction, row, given)
    ensure_arms(transaction, row)
    _change_offer(row, given)
    if row.origin != LISTED:
        row.arms = placed_by_control(row.arms, row.traits.control)
        hold_far_prices(transaction, row, offered_before, given.get("confirm", ()))
    _change_terms(transaction, row, given)
    _change_state(row, given)
    if "arms" in given:
        refuse_too_many(transaction, row)


def _change_arms(transaction: Transaction, row: EpisodeRow, given: Mapping[str, Any]) -> None:
    arms = given.get("arms")
    is_list = isinstance(arms, list | tuple)
    if "coords" in given and not is_list:
        raise InputError("`coords` say where `arms` lie, so give the `arms` too, as a list of names")
    before = row.paid
    if is_list:
        had = row.arms if row.id else None
        arms = own_arms(transaction, given["arms"], given.get("coords", ()), had)
    _take_arms(transaction, row, arms)
    refuse_negative(row.arms, arm_name_of(transaction, row))
    if is_list and has_payoffs(before):
        _carry_payoffs_over(row, before, given["arms"], given.get("payoff"))
    if "visitors" in transaction.settings and row.state.counts[0].any():
        check_same_type(before, row.arms)


def _take_arms(transaction: Transaction, row: EpisodeRow, given: Any) -> None:
    """Make `given` the episode's arms on offer. Any others that it has had keep their counts."""
    if isinstance(given, Space):
        if given != transaction.space or has_payoffs(row.paid):
            raise InputError("a whole space must be the study's own, and takes no payoffs")
        if row.origin != RANGED:
            add_own(row, first_points(given), STATED)
            row.origin = RANGED
            row.traits = row.traits._replace(allowed=None)
        return
    arms = admitted(checked_arms(given), transaction.space)
    old_names = row.arms.names
    old = row.traits
    places = add_own(row, arms, STATED)

    # An episode that had not begun has started afresh, and so its payoffs and its control are found again by name.
    payoff = row.traits.payoff
    if payoff is None and old.payoff is not None and any(name in row.arms for name in old_names):
        by_name = dict(zip(old_names, old.payoff.tolist(), strict=True))
        payoff = np.array([by_name.get(name, math.nan) for name in row.arms.names])
    if has_payoffs(arms):
        stated = np.full(len(row.arms), math.nan)
        stated[places] = arms.payoff
        payoff = overlaid(payoff, stated)
    allowed = None
    if len(places) != len(row.arms):
        allowed = tuple(sorted(places))
    control = None
    if old.control is not None:
        control = row.arms.position(old_names[old.control])
    row.traits = row.traits._replace(payoff=payoff, allowed=allowed, control=control)


def _carry_payoffs_over(row: EpisodeRow, before: Arms, names: Sequence[Name], stated: object) -> None:
    """Give arms that come as bare names the payoffs that they had, and refuse a new one that has none."""
    payoff = np.full(len(row.arms), math.nan)
    for place, name in enumerate(row.arms.names):
        if (old_place := find_arm(before, name)) is not None:
            payoff[place] = before.payoff[old_place]
    row.traits = row.traits._replace(payoff=overlaid(payoff, row.traits.payoff))
    if stated is not None:
        payoff = overlaid(payoff, payoff_from(row.arms, _by_arm(row, stated)))
    if lacking := [name for name in names if math.isnan(payoff[_position(row, name)])]:
        raise InputError(f"the other arms have payoffs, so give {some(lacking)} a `payoff` too")


def _change_offer(row: EpisodeRow, given: Mapping[str, Any]) -> None:
    """Change the control, the payoffs and the allowed arms, which have to agree."""
    if "payoff" in given and row.origin == RANGED:
        raise InputError("a `payoff` needs a list of arms, and this episode has a whole space")
    if "control" in given:
        control = _position(row, given["control"])
        row.traits = row.traits._replace(control=control)
    if "payoff" in given:
        payoff = overlaid(row.traits.payoff, payoff_from(row.arms, _by_arm(row, given["payoff"])))
        row.traits = row.traits._replace(payoff=payoff)
    if "allowed" in given:
        names = given["allowed"]
        if isinstance(names, list | tuple):
            names = [_own_name(row, name) for name in names]
        mask = mask_of(row.arms, names)
        assert mask is not None
        row.traits = row.traits._replace(allowed=tuple(mask.nonzero()[0].tolist()))

    offered = _offered(row)
    if (place := row.traits.control) is not None:
        if row.traits.allowed is not None and place not in row.traits.allowed:
            raise InputError(f"its control, {row.arms.names[place]!r}, is not among its allowed arms")
        if not offered[place]:
            raise InputError(f"its control, {row.arms.names[place]!r}, has no payoff, as its other arms have")
    if not offered.any():
        raise InputError("none of its allowed arms would have a payoff")


def hold_far_prices(transaction: Transaction, row: EpisodeRow, trusted: set[AnyName], confirm: Any) -> None:
    """Mark as unconfirmed each price that is far from all that are `trusted` or tested, unless it is in `confirm`."""
    is_trusted = np.array([name in trusted for name in row.arms.names])
    confirmed = [find_arm(row.arms, name) for name in listed_names(confirm, "confirmed price")]
    offered = _offered(row)
    if is_trusted[offered].all() or row.origin == RANGED:
        return
    is_known = is_trusted | _is_tested(row)
    is_far = far_prices(row.arms, arm_name_of(transaction, row), offered, is_known, row.traits.control)
    is_far[[arm for arm in confirmed if arm is not None]] = False
    row.traits = row.traits._replace(unconfirmed=tuple(np.flatnonzero(is_far).tolist()) or None)
    prices = row.arms.coords
    if prices is not None and not is_far.all() and np.isin(row.arms.reference, prices[is_far]).any():  # type: ignore[arg-type]
        row.arms = with_reference(row.arms, prices[~is_far].max(axis=0))


def _is_tested(row: EpisodeRow) -> Bools:
    """Return the arms that have randomised trials. Ordinary sales vouch for no price, as their file may have a slip."""
    log = row.state.log
    trials = row.state.counts[0]
    if log.count:
        trials = log.counts[log.period_designs() != Design.ORDINARY, 0].sum(axis=0)
    return np.asarray(trials > 0)


def _change_terms(transaction: Transaction, row: EpisodeRow, given: Mapping[str, Any]) -> None:
    """Change the features, aim, limits, least days, safeguards and intended split."""
    traits = row.traits
    if "features" in given:
        traits = traits._replace(features={**traits.features, **checked_features(given["features"])})
    if "aim" in given:
        policy = transaction.settings["policy"].get("name")
        traits = traits._replace(aim=checked_aim(given["aim"], policy and POLICIES[policy]()))
    if "limits" in given:
        traits = traits._replace(limits=_merged_limits(traits.limits, given["limits"]))
    if "min_days" in given:
        traits = traits._replace(min_days=checks.whole(given["min_days"], "min_days"))
    row.traits = traits
    if not given.keys().isdisjoint(Safeguards._fields):
        row.state.safeguards = safeguards_of(
            Request(**{name: given.get(name) for name in Safeguards._fields}), row.state.safeguards
        )
    if "split" in given:
        intend(row.past, checked_split(row.arms, _by_arm(row, given["split"]), _offered(row)))


def _merged_limits(old: Mapping[str, Limit], new: object) -> dict[str, Limit]:
    if not isinstance(new, Mapping):
        return checked_limits(new)  # which says what is wrong
    for metric, limit in new.items():
        if limit is None and metric not in old:
            raise unknown("limited metric", metric, old)
    return checked_limits({metric: limit for metric, limit in {**old, **new}.items() if limit is not None})


def _change_state(row: EpisodeRow, given: Mapping[str, Any]) -> None:
    """Open, pause or resume the episode."""
    if given.get("open"):
        row.dormant = False
        row.closed = False
        row.traits = row.traits._replace(kept=None, paused=False)
    if "paused" in given:
        if given["paused"] and row.closed:
            raise InputError("it is closed, and cannot be paused")
        row.traits = row.traits._replace(paused=checks.one_of(given["paused"], "paused", (True, False)))


def _offered(row: EpisodeRow) -> Bools:
    """Return the arms that its settings leave on offer, retired or not."""
    return offered_by(row.arms, np.ones(len(row.arms), np.bool_), row.traits)


def _own_name(row: EpisodeRow, arm: Name) -> AnyName:
    """Return the name of the arm that a text spells; and anything else as it is."""
    if isinstance(arm, str) and (place := find_arm(row.arms, arm)) is not None:
        return row.arms.names[place]
    return arm


def _position(row: EpisodeRow, arm: Name) -> int:
    return position_in(row, _own_name(row, arm))


def _by_arm(row: EpisodeRow, values: object) -> object:
    if isinstance(values, Mapping):
        return {_own_name(row, arm): value for arm, value in values.items()}
    return values


def overlaid(old: Floats | None, new: Floats | None) -> Floats:
    """Return the new payoffs, and the old ones where the new are NaN. At most one may be None."""
    if old is None:
        return np.asarray(new)
    if new is None:
        return np.asarray(old)
    return np.where(np.isnan(new), old, new)


def _fix_past_payoffs(transaction: Transaction, repriced: Sequence[tuple[EpisodeRow, Floats]]) -> None:
    """Store the old payoffs with past periods, so that they keep their worth; later trials go to a new period."""
    rows = with_payoffs(transaction, [row for row, _ in repriced])
    for row in rows:
        log = row.state.log
        if not log.count:
            log.begin(START, row.state.counts.copy())
        row.repriced = log.unpaid()
    planned = standing(plans_of(transaction, rows, {key for row in rows for key in row.repriced}))
    for row, payoff in repriced:
        log = row.state.log
        for key in row.repriced:
            plan = planned.get((row.id, key))
            log.set_payoff(key, overlaid(payoff, plan and plan.payoff(len(row.arms))))
        if is_unplanned(log.open):
            log.open = resumed(log.count)
