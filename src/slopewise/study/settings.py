"""Changing what an episode of a study has of its own."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from slopewise.bandit.policies import POLICIES
from slopewise.compiled.types import Floats
from slopewise.episode.decision import Guards, Request, guards_of
from slopewise.episode.ranges import first_points
from slopewise.episode.terms import checked_aim
from slopewise.model import checks
from slopewise.model.arms import Arms, Space, checked_arms, mask_of
from slopewise.model.errors import InputError, unknown
from slopewise.model.features import checked_features
from slopewise.model.history import checked_split, intend
from slopewise.model.metrics import checked_limits
from slopewise.model.payoffs import has_payoffs, payoff_from
from slopewise.model.periods import START, is_unplanned, resumed
from slopewise.model.placing import admitted
from slopewise.model.pooling import padded
from slopewise.study.arms import add_own, ensure_arms, is_paid, offered_by, position_in
from slopewise.study.changes import difference, settings_in_words
from slopewise.study.database.plans import plans_of, standing
from slopewise.study.database.rows import RANGED, STATED, EpisodeRow, Traits, encode_traits
from slopewise.study.database.transaction import Transaction
from slopewise.study.flags import check_same_type

OPTIONS = ("arms", *(name for name in Traits._fields if name != "kept"), *Guards._fields, "split", "open", "distinct")


def distinct_among(options: Mapping[str, Mapping[str, Any]]) -> set[str]:
    """The keys of the episodes that are said to be no other's misspelling."""
    return {key for key, own in options.items() if isinstance(own, Mapping) and own.get("distinct")}


def revise_all(
    transaction: Transaction, rows: Sequence[EpisodeRow], options: Mapping[str, Mapping[str, Any]]
) -> tuple[list[EpisodeRow], bool]:
    """Take in the options of `Study.episode`, by key. Returns the rows that changed, and whether any teaches."""
    changed, repriced = [], []
    for row in rows:
        if (given := options.get(row.key)) is None:
            continue
        before, payoff = (identity_of(row), row.state.guards), row.paid.payoff
        was_paid, old = is_paid(row), copy.copy(row)
        old.state = copy.copy(row.state)
        try:
            _revise(transaction, row, given)
        except InputError as error:
            raise InputError(f"episode {row.name!r}: {error}") from None
        if not row.id or (identity_of(row), row.state.guards) != before:
            changed.append(row)
            if not row.dormant or old.state.counts[0].any():  # an import's own line speaks for those that it brings
                row.changes.append(difference(settings_in_words(old) if row.id else None, settings_in_words(row)))
        if was_paid and row.state.counts[0].any() and not np.array_equal(payoff, row.paid.payoff[: len(payoff)]):
            repriced.append((row, padded(payoff, len(row.arms), math.nan)))
    _fix_payoffs(transaction, repriced)
    return changed, any(row.state.counts[0].any() for row in changed)


def identity_of(row: EpisodeRow) -> tuple[object, ...]:
    """All that it has of its own, to compare."""
    return row.arms, row.origin, encode_traits(row.traits), row.closed, row.dormant, row.state.log.traffic.intended


def _revise(transaction: Transaction, row: EpisodeRow, given: Mapping[str, Any]) -> None:
    """None leaves an option as it was."""
    if not isinstance(given, Mapping):
        raise InputError(f"its options must be a mapping, not {given!r}")
    for option in given.keys() - OPTIONS:
        raise unknown("option", option, OPTIONS)
    if given.get("arms") is not None:
        served, before = "visitors" in transaction.settings and row.state.counts[0].any(), row.arms
        _take_arms(transaction, row, given["arms"])
        if served:
            check_same_type(before, row.arms)
    ensure_arms(transaction, row)
    if row.origin == RANGED and given.get("payoff") is not None:
        raise InputError("a `payoff` needs a list of arms, and this episode has a whole space")
    traits = row.traits._replace(features={**row.traits.features, **checked_features(given.get("features"))})
    if given.get("control") is not None:
        traits = traits._replace(control=position_in(row, given["control"]))
    if given.get("payoff") is not None:
        traits = traits._replace(payoff=overlaid(traits.payoff, payoff_from(row.arms, given["payoff"])))
    if (mask := mask_of(row.arms, given.get("allowed"))) is not None:
        traits = traits._replace(allowed=tuple(np.flatnonzero(mask).tolist()))
    if (control := traits.control) is not None:
        if traits.allowed is not None and control not in traits.allowed:
            raise InputError(f"its control, {row.arms.names[control]!r}, is not among its allowed arms")
        if not offered_by(row.arms, np.ones(len(row.arms), np.bool_), traits)[control]:
            raise InputError(f"its control, {row.arms.names[control]!r}, has no payoff, as its other arms have")
    if not offered_by(row.arms, np.ones(len(row.arms), np.bool_), traits).any():
        raise InputError("none of its allowed arms would have a payoff")
    if given.get("paused") and row.closed and not given.get("open"):
        raise InputError("it is closed, and cannot be paused")
    if given.get("aim") is not None:
        own = transaction.settings["policy"].get("name")
        traits = traits._replace(aim=checked_aim(given["aim"], own and POLICIES[own]()))
    if given.get("limits") is not None:
        traits = traits._replace(limits=checked_limits(given["limits"]))
    if given.get("min_days") is not None:
        traits = traits._replace(min_days=checks.whole(given["min_days"], "min_days"))
    if given.get("paused") is not None or given.get("open"):
        traits = traits._replace(paused=checks.one_of(given.get("paused") or False, "paused", (True, False)) or None)
    traits = traits._replace(kept=None) if given.get("open") else traits
    row.traits, row.state.guards = traits, guards_of(Request(*map(given.get, Guards._fields)), row.state.guards)
    if given.get("split") is not None:
        shares = checked_split(row.arms, given["split"], offered_by(row.arms, np.ones(len(row.arms), np.bool_), traits))
        transaction.load_all([row])
        intend(row.past, shares)
    if given.get("open"):
        row.dormant = row.closed = False


def _take_arms(transaction: Transaction, row: EpisodeRow, given: Arms | Space) -> None:
    """They are the arms on offer from now on. Others that it has had keep their counts."""
    if isinstance(given, Space):
        if given != transaction.space or has_payoffs(row.paid):
            raise InputError("a whole space must be the study's own, and takes no payoffs")
        if row.origin != RANGED:
            add_own(row, first_points(given), STATED)
            row.origin, row.traits = RANGED, row.traits._replace(allowed=None)
        return
    arms, control = admitted(checked_arms(given), transaction.space), row.traits.control
    name = None if control is None else row.arms.names[control]
    earlier = dict(zip(row.arms.names, () if row.traits.payoff is None else row.traits.payoff.tolist(), strict=False))
    places = add_own(row, arms, STATED)
    payoff = row.traits.payoff
    if payoff is None and any(name in row.arms for name in earlier):
        payoff = np.array([earlier.get(name, math.nan) for name in row.arms.names])
    if has_payoffs(arms):
        (own := np.full(len(row.arms), math.nan))[places] = arms.payoff
        payoff = overlaid(payoff, own)
    allowed = None if len(places) == len(row.arms) else tuple(sorted(places))
    row.traits = row.traits._replace(
        payoff=payoff, allowed=allowed, control=None if name is None else row.arms.position(name)
    )


def overlaid(old: Floats | None, new: Floats) -> Floats:
    return new if old is None else np.where(np.isnan(new), old, new)


def _fix_payoffs(transaction: Transaction, repriced: Sequence[tuple[EpisodeRow, Floats]]) -> None:
    """What was earned before a payoff changed keeps its worth, and what comes after goes into another period."""
    rows = [row for row, _ in repriced]
    planned = standing(plans_of(transaction, rows))
    for row, payoff in repriced:
        log = row.state.log
        if not log.count:
            log.begin(START, row.state.counts.copy())
        for period in log:
            if period.payoff is None:
                plan = planned.get((row.id, period.key))
                log.set_payoff(
                    period.key, payoff if plan is None or plan.payoff is None else overlaid(payoff, plan.payoff)
                )
        log.open = resumed(log.count) if is_unplanned(log.open) else log.open


def described_by(traits: Traits, arms: Arms) -> dict[str, Any]:
    """The options that give these traits, but for the payoffs and features, which a History carries."""
    allowed = None if traits.allowed is None else [arms.names[arm] for arm in traits.allowed]
    options = {"allowed": allowed, "control": None if traits.control is None else arms.names[traits.control]}
    terms = {"aim": traits.aim, "limits": traits.limits or None, "min_days": traits.min_days, "paused": traits.paused}
    return options | {name: value for name, value in terms.items() if value is not None}
