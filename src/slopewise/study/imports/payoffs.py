"""What an imported file says that arms paid: in each of its periods, and from now on."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Bools, Floats
from slopewise.model.errors import InputError
from slopewise.model.names import AnyName
from slopewise.model.payoffs import has_payoffs, paid
from slopewise.model.periods import is_date, period_key
from slopewise.study.arms import is_paid
from slopewise.study.database.plans import plans_of, standing
from slopewise.study.database.rows import EpisodeRow, packed, unpacked_payoff
from slopewise.study.database.saving import payoffs_in
from slopewise.study.database.transaction import Transaction
from slopewise.study.imports.incoming import Imported, ImportOptions
from slopewise.study.settings import overlaid

SUSPECT_FACTOR = 20  # the factor from which a change of all an episode's payoffs has to be confirmed


class PeriodPayoffs(NamedTuple):
    """What a file says the arms paid in one period, where the study has not stored just that."""

    row: EpisodeRow
    key: str
    payoff: Floats
    revaluing: list[str]  # a line for each arm whose stored trials would have another worth


class _DifferingPayoffs(NamedTuple):
    """One period's payoffs in the file and in the study, by the episode's arms. NaN marks an arm without one."""

    row: EpisodeRow
    key: str
    in_file: Floats
    stored: Floats | None


def period_payoffs(
    transaction: Transaction, episodes: Sequence[Imported], options: ImportOptions
) -> list[PeriodPayoffs]:
    """Return the payoffs that the file would change or add. If it is `stale`, none of them revalues anything."""
    differing = _differing_payoffs(transaction, episodes)

    # Trials whose period has no stored payoffs are valued as they were planned, or else as now.
    unpriced = [(row, key) for row, key, _, stored in differing if stored is None and key in row.state.log.places]
    plans = standing(plans_of(transaction, {row.id: row for row, _ in unpriced}.values(), {key for _, key in unpriced}))
    changes = []
    for row, key, payoff, stored in differing:
        period = row.state.log.find(key)
        if period is None:
            changes.append(PeriodPayoffs(row, key, payoff, _unit_warnings(row, key, payoff)))
            continue
        worth = stored
        if worth is None and is_paid(row):
            plan = plans.get((row.id, key))
            worth = overlaid(row.paid.payoff, plan and plan.payoff(len(row.arms)))
        lines: list[str] = []
        if worth is not None:
            is_revalued = (np.abs(payoff - worth) > 1e-9 * np.abs(worth)) & (period.counts[0] > 0)
            if options.stale:
                payoff = np.where(is_revalued, math.nan, payoff)
            else:
                lines = _revaluing_lines(row, key, worth, payoff, is_revalued)
        payoff = overlaid(stored, payoff)
        if stored is None or not np.array_equal(stored, payoff, equal_nan=True):
            changes.append(PeriodPayoffs(row, key, payoff, lines))
    return changes


def _differing_payoffs(transaction: Transaction, episodes: Sequence[Imported]) -> list[_DifferingPayoffs]:
    """Return each period for which the file gives payoffs, unless the study has stored exactly those."""
    paying = [episode for episode in episodes if episode.past.log.payoffs is not None]
    keys = list({key for own in {episode.past.log.keys for episode in paying} for key in own})
    contents = payoffs_in(transaction, [episode.row.id for episode in paying], keys)
    differing = []
    for row, past, places in paying:
        assert past.log.payoffs is not None
        table = _by_place(past.log.payoffs, places, len(row.arms))
        is_given = (np.count_nonzero(~np.isnan(table), axis=1) > 0).tolist()
        for key, payoff, has_any in zip(past.log.keys, table, is_given, strict=True):
            content = contents.get((row.id, key))
            if has_any and (content is None or content != packed(payoff)):
                stored = None if content is None else unpacked_payoff(content, len(row.arms))
                differing.append(_DifferingPayoffs(row, key, payoff, stored))
    return differing


def _revaluing_lines(row: EpisodeRow, key: str, old: Floats, new: Floats, is_revalued: Bools) -> list[str]:
    """Return a line for each arm whose stored trials in this period would get another payoff."""
    return [
        f"episode {row.name!r}, period {key!r}, arm {row.arms.names[arm]!r}: "
        f"a payoff of {old[arm]:.10g} would become {new[arm]:.10g}"
        for arm in np.flatnonzero(is_revalued).tolist()
    ]


def _unit_warnings(row: EpisodeRow, key: str, payoff: Floats) -> list[str]:
    """Return a line if a new period's payoffs look like another unit, such as cents."""
    given = ~np.isnan(payoff)
    ours = float(np.abs(row.paid.payoff[given]).sum())
    theirs = float(np.abs(payoff[given]).sum())
    if not is_paid(row) or not 0 < SUSPECT_FACTOR * min(ours, theirs) <= max(ours, theirs):
        return []
    return [f"episode {row.name!r}, period {key!r}: its payoffs would be {theirs / ours:.3g} times the present ones"]


def present_payoffs(episode: Imported, options: ImportOptions, changed_keys: set[str]) -> dict[AnyName, float]:
    """Return the payoffs that the episode has from now on by the file, by arm, if they are news.

    `changed_keys` are its periods whose payoffs the import stores. A file that has none says nothing new, and must
    not undo a payoff that was set since it was first imported.
    """
    row, past, places = episode
    if past.log.payoffs is not None and past.log.keys[-1] not in changed_keys and is_paid(row):
        return {}
    payoff = _latest_payoffs(episode, options)
    known = row.traits.payoff
    if payoff is None or (known is not None and payoff.tolist() == known[places].tolist()):
        return {}
    payoff = _by_place(payoff, places, len(row.arms))
    if known is not None and _is_outdated(episode, options):
        payoff[~np.isnan(known)] = math.nan
    return {name: value for name, value in zip(row.arms.names, payoff.tolist(), strict=True) if not math.isnan(value)}


def _latest_payoffs(episode: Imported, options: ImportOptions) -> Floats | None:
    """Return the payoffs that the file gives the episode, in the order of the file's arms; None if it gives no news.

    A file can state payoffs in two places: on its arms (`past.arms.payoff`), and as the episode's own (`past.payoff`,
    NaN where it has none). Arms that all pay 1 count as stating none. The comments below give the cases.

    Raises:
        InputError: only the file's arms have payoffs, they differ from the study's, and neither periods, `replace` nor
            `stale` says which are the newer.
    """
    row, past, places = episode

    # The file's arms state no payoffs, so the episode's own, if any, are all that it says.
    if not has_payoffs(past.arms):
        return past.payoff

    # The episode has its own, which override the file's arms'; or the study's arms have none to conflict with.
    if past.payoff is not None or not has_payoffs(row.arms):
        return paid(past.arms, past.payoff).payoff

    # Both lists of arms have payoffs. Compare the file's with what the episode pays now.
    ours = row.paid.payoff[places]
    differing = np.flatnonzero(~np.isclose(past.arms.payoff, ours, rtol=1e-9, atol=0))
    if not len(differing):  # the file only repeats the study
        return None
    if past.log.count or options.replace:  # payoffs may change between periods, or the user says that the file is right
        return past.arms.payoff
    if options.stale:  # the user says that the file is old, so the study's stay
        return None

    # Nothing says which of the two is right.
    arm = differing[0]
    raise InputError(
        f"arm {past.arms.names[arm]!r} has a payoff of {past.arms.payoff[arm]:g}, but {ours[arm]:g} in the study; "
        "if it is new, ask to `replace`"
    )


def _is_outdated(episode: Imported, options: ImportOptions) -> bool:
    """Return whether the study knows of a later day than the file does."""
    log = episode.row.state.log
    day = episode.past.log.newest
    if not day and options.batch is not None:
        day = period_key(options.batch)
    latest_known = log.newest
    planned = period_key(log.open)
    if is_date(planned):
        latest_known = max(latest_known, planned)
    return options.stale or (is_date(day) and day < latest_known)


def _by_place(payoffs: Floats, places: list[int], arms: int) -> Floats:
    """Return payoffs, by arm along the last axis, at their places among so many arms."""
    whole = np.full((*payoffs.shape[:-1], arms), math.nan)
    whole[..., places] = payoffs
    return whole
