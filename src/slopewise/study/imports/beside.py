"""What an imported history says of an episode beside its outcomes: payoffs, features, metrics and traffic."""

import math
from collections.abc import Sequence

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.formats.progress import encode_beside
from slopewise.model.errors import InputError
from slopewise.model.history import Past, intend
from slopewise.model.payoffs import has_payoffs, paid
from slopewise.model.periods import is_date, period_key
from slopewise.model.pooling import padded
from slopewise.model.traffic import Traffic
from slopewise.study.database.rows import EpisodeRow, packed, unpacked_payoff
from slopewise.study.database.saving import payoffs_in
from slopewise.study.database.transaction import Transaction
from slopewise.study.imports.incoming import Imported, ImportOptions
from slopewise.study.imports.metrics import take_metrics
from slopewise.study.settings import Settings, overlaid

_NO_TRAFFIC = Traffic()


def has_beside(past: Past) -> bool:
    """Return whether it has metrics, failures, or anything to say of its traffic."""
    return bool(past.log.metrics) or past.log.traffic != _NO_TRAFFIC


def take_intended(episodes: Sequence[Imported]) -> set[int]:
    """Take any intended splits into rows that have their traffic, and return the ids of those that changed."""
    changed = set()
    for row, past, places in episodes:
        before = row.state.log.traffic.intended
        if past.log.traffic.intended:
            shares = np.bincount(places, padded(past.log.traffic.intended, len(places)))
            intend(row.past, padded(shares, len(row.arms)).tolist())
        if row.state.log.traffic.intended != before:
            changed.add(row.id)
    return changed


def take_beside(transaction: Transaction, episodes: Sequence[Imported], options: ImportOptions) -> set[int]:
    """Take the rest into rows that have their traffic, and return the ids of those that changed."""
    before = [encode_beside(episode.row.state.log) for episode in episodes]
    take_metrics(transaction, episodes, options)
    for episode in episodes:
        _take_traffic(episode)
    rows = [episode.row for episode in episodes]
    return {row.id for row, old in zip(rows, before, strict=True) if encode_beside(row.state.log) != old}


def _take_traffic(episode: Imported) -> None:
    """What the study has decided stands; the file adds to it."""
    row, past, places = episode
    ours = row.state.log.traffic
    theirs = past.log.traffic.moved(dict(enumerate(places)), len(row.arms))
    planned = {key: own for key, own in theirs.periods.items() if own.plans != [theirs.intended]}
    ours.periods = planned | ours.periods
    ours.ordinary = list(dict.fromkeys([*ours.ordinary, *theirs.ordinary]))
    ours.in_parts = ours.in_parts or theirs.in_parts
    decided = {*ours.accepted, *ours.left_out}
    ours.raised = [*ours.raised, *(key for key in theirs.raised if key not in decided)]
    ours.decide(theirs.accepted, trusted=True)
    ours.decide(set(theirs.left_out) - {*ours.accepted, *ours.left_out}, trusted=False)


def settings_in(episode: Imported, options: ImportOptions) -> Settings:
    """Return what the file changes of an episode's settings: its features, and its latest payoffs."""
    row, past, places = episode
    settings = Settings()
    features = {name: value for name, value in past.features.items() if value is not None}
    if not features.items() <= row.traits.features.items():
        settings["features"] = features
    payoff = _latest_payoffs(episode, options)
    known = row.traits.payoff
    if payoff is None or (known is not None and payoff.tolist() == known[places].tolist()):
        return settings
    payoff = _by_place(payoff, places, len(row.arms))
    if known is not None and _is_outdated(episode, options):
        payoff[~np.isnan(known)] = math.nan
    by_name = {name: value for name, value in zip(row.arms.names, payoff.tolist(), strict=True) if value == value}
    if by_name:
        settings["payoff"] = by_name
    return settings


def _latest_payoffs(episode: Imported, options: ImportOptions) -> Floats | None:
    """Return the episode's own payoffs as the file has them, if it has any that are not just the study's list's."""
    row, past, places = episode
    if not has_payoffs(past.arms):
        return past.payoff
    if past.payoff is not None or not has_payoffs(row.arms):
        return paid(past.arms, past.payoff).payoff
    ours = row.paid.payoff[places]
    differing = np.flatnonzero(~np.isclose(past.arms.payoff, ours, rtol=1e-9, atol=0))
    if len(differing) and (past.log.count or options.replace):
        return past.arms.payoff
    if len(differing) and not options.stale:
        arm = differing[0]
        raise InputError(
            f"arm {past.arms.names[arm]!r} has a payoff of {past.arms.payoff[arm]:g}, but {ours[arm]:g} in the study; "
            "if it is new, ask to `replace`"
        )
    return None


def _is_outdated(episode: Imported, options: ImportOptions) -> bool:
    """Return whether the study knows of a later day than the file does."""
    log = episode.row.state.log
    day = episode.past.log.newest or ("" if options.batch is None else period_key(options.batch))
    planned = period_key(log.open)
    return options.stale or (is_date(day) and day < max(log.newest, planned if is_date(planned) else ""))


def payoffs_to_store(
    transaction: Transaction, episodes: Sequence[Imported], options: ImportOptions
) -> list[tuple[EpisodeRow, str, Floats]]:
    """Return the payoffs that the file gives for periods, by episode and period, where the study's are not the same."""
    paying = [episode for episode in episodes if episode.past.log.payoffs is not None]
    keys = list({key for own in {episode.past.log.keys for episode in paying} for key in own})
    stored = payoffs_in(transaction, [episode.row.id for episode in paying], keys)
    changed = []
    for row, past, places in paying:
        assert past.log.payoffs is not None
        for key, payoff in zip(past.log.keys, _by_place(past.log.payoffs, places, len(row.arms)), strict=True):
            content = stored.get((row.id, key))
            if content is not None and content != packed(payoff):
                payoff = _reconciled(row, key, unpacked_payoff(content, len(row.arms)), payoff, options)
            if content != packed(payoff) and not all(map(math.isnan, payoff.tolist())):
                changed.append((row, key, payoff))
    return changed


def _reconciled(row: EpisodeRow, key: str, old: Floats, new: Floats, options: ImportOptions) -> Floats:
    if options.stale:
        return overlaid(new, old)
    for arm in () if options.replace else np.flatnonzero(np.abs(new - old) > 1e-9 * np.abs(old)):
        raise InputError(
            f"episode {row.name!r}, period {key!r}, arm {row.arms.names[arm]!r}: the study has a payoff of "
            f"{old[arm]:g}, and the file {new[arm]:g}. If the file corrects it, ask to `replace`; if not, say "
            "that it is `stale`, or leave out its `payoff`"
        )
    return overlaid(old, new)


def _by_place(payoffs: Floats, places: list[int], arms: int) -> Floats:
    """Return payoffs, by arm along the last axis, at their places among so many arms."""
    whole = np.full((*payoffs.shape[:-1], arms), math.nan)
    whole[..., places] = payoffs
    return whole
