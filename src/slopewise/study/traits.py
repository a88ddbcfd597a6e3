"""What an imported history says of an episode beside its outcomes: payoffs, features, metrics and traffic."""

import math
from typing import Any

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.formats.progress import encode_beside
from slopewise.model.errors import InputError
from slopewise.model.history import Past, intend
from slopewise.model.metrics import FAILED, checked_metrics
from slopewise.model.payoffs import has_payoffs, paid
from slopewise.model.periods import START, is_date, period_key
from slopewise.model.traffic import Traffic
from slopewise.study.database.rows import EpisodeRow, packed
from slopewise.study.database.transaction import Transaction
from slopewise.study.merging import Said
from slopewise.study.settings import overlaid


def take_beside(transaction: Transaction, row: EpisodeRow, past: Past, places: list[int], said: Said) -> bool:
    """Its metrics, failures and what it says of its traffic. Returns whether the study's changed."""
    log, theirs, moves = row.state.log, past.log.traffic, dict(enumerate(places))
    before = encode_beside(log) if past.log.metrics or theirs != Traffic() else None
    checked_metrics(dict.fromkeys(past.log.metrics.names(), 0), row.traits.limits)
    for (name, key, arm), sums in past.log.metrics.moved(moves).items():
        key = period_key(said.batch) if key == START and said.batch is not None and name != FAILED else key
        old = log.metrics.get((name, key, arm), sums)
        if said.stale or (old.trials, old.total) == (sums.trials, sums.total):
            log.metrics[name, key, arm] = old
        elif said.replace or (sums.trials >= old.trials and (sums.trials > old.trials or sums.total > old.total)):
            log.metrics[name, key, arm] = sums
        else:
            raise InputError(
                f"episode {row.name!r}, period {key!r}, arm {row.arms.names[arm]!r}: the study has {old.total:g} for "
                f"{name!r}, and the file {sums.total:g}. If the file corrects it, ask to `replace`; if it is the "
                "older, say that it is `stale`"
            )
    if before is None:
        return False
    theirs = theirs.moved(moves, len(row.arms))
    if theirs.intended or theirs.left_out:
        transaction.load_all([row])
    if theirs.intended:
        intend(row.past, theirs.intended)
    planned = {key: own for key, own in theirs.periods.items() if own.plans != [theirs.intended]}
    log.traffic.periods = planned | log.traffic.periods
    log.traffic.raised = [
        *log.traffic.raised,
        *(key for key in theirs.raised if key not in log.traffic.accepted and key not in log.traffic.left_out),
    ]
    log.traffic.decide(theirs.accepted, True)
    if fresh := set(theirs.left_out) - {*log.traffic.left_out, *log.traffic.accepted}:
        row.state.settle(fresh, False)
    return encode_beside(log) != before


def _spread(payoff: Floats, places: list[int], arms: int) -> Floats:
    (whole := np.full(arms, math.nan))[places] = payoff
    return whole


def options_in(row: EpisodeRow, past: Past, places: list[int], said: Said) -> dict[str, Any]:
    """The file's features; and its latest payoffs, unless the study knows of a later day."""
    options: dict[str, Any] = {}
    if features := {name: value for name, value in past.features.items() if value is not None}:
        options["features"] = features
    payoff, log = past.payoff, row.state.log
    if has_payoffs(past.arms):
        differing = np.flatnonzero(~np.isclose(past.arms.payoff, row.paid.payoff[places], rtol=1e-9, atol=0))
        if payoff is not None or not has_payoffs(row.arms) or (len(differing) and (past.log.count or said.replace)):
            payoff = paid(past.arms, payoff).payoff
        elif len(differing) and not said.stale:
            name, theirs, ours = (
                own[differing[0]] for own in (past.arms.names, past.arms.payoff, row.paid.payoff[places])
            )
            raise InputError(
                f"arm {name!r} has a payoff of {theirs:g}, but {ours:g} in the study; if it is new, ask to `replace`"
            )
    if payoff is None:
        return options
    planned, day = period_key(log.open), past.log.newest or ("" if said.batch is None else period_key(said.batch))
    is_old = said.stale or (is_date(day) and day < max(log.newest, planned if is_date(planned) else ""))
    payoff = _spread(payoff, places, len(row.arms))
    if is_old and row.traits.payoff is not None:
        payoff[~np.isnan(row.traits.payoff)] = math.nan
    return options | {
        "payoff": {name: v for name, v in zip(row.arms.names, payoff.tolist(), strict=True) if v == v} or None
    }


def take_payoffs(row: EpisodeRow, past: Past, places: list[int], said: Said) -> bool:
    """Fix the payoffs that the file gives for the periods that the study has, and say whether any changed."""
    changed = False
    for period in past.log:
        if period.payoff is None or (stored := row.state.log.find(period.name)) is None:
            continue
        payoff, old = _spread(period.payoff, places, len(row.arms)), stored.payoff
        differs = np.zeros(1, np.bool_) if old is None else np.abs(payoff - old) > 1e-9 * np.abs(old)
        if old is not None and differs.any() and not (said.replace or said.stale):
            arm = int(differs.argmax())
            raise InputError(
                f"episode {row.name!r}, period {period.key!r}, arm {row.arms.names[arm]!r}: the study has a payoff of "
                f"{old[arm]:g}, and the file {payoff[arm]:g}. If the file corrects it, ask to `replace`; if not, say "
                "that it is `stale`, or leave out its `payoff`"
            )
        new = overlaid(payoff, old) if said.stale and old is not None else overlaid(old, payoff)
        changed |= packed(new) != packed(old)
        row.state.log.set_payoff(stored.key, new)
    return changed
