"""What can be said of a study's episodes without a fit, and what a forecast takes from it."""

from collections.abc import Collection, Mapping
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from slopewise.model.errors import InputError
from slopewise.model.features import Features
from slopewise.model.metrics import FAILED
from slopewise.model.names import AnyName
from slopewise.model.placing import subset
from slopewise.study.arms import is_paid, offered_in, terms_of
from slopewise.study.database.loading import bare_episodes, bare_or_new, whole, with_counts
from slopewise.study.database.plans import timetables
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.summary import metric_names
from slopewise.study.database.transaction import Transaction
from slopewise.study.learning import history_of_rows
from slopewise.study.naming import episode_key
from slopewise.study.settings import Revision, Settings, distinct_among, revise_all, settings_of


class Standing(NamedTuple):
    """The facts about one episode that need no fit, as `Study.standings` returns them.

    Attributes:
        key: its name as the text that identifies it in the study.
        name: its name, in the type in which it was given.
        state: "open", "paused", "closed" or "imported".
        trials: the number of its trials, over all arms and periods.
        has_alarm: whether the traffic of any of its periods has raised an alarm.
        kept: the arm that its visitors get, if it is closed and that is settled; otherwise None.
        arm_name: what its arms are amounts of, such as "discount"; empty if that is not known.
        is_paid: whether payoffs were given for it, or for the study's arms.
        features: the numbers and texts that are known of it, by name.
    """

    key: str
    name: AnyName
    state: str
    trials: int
    has_alarm: bool
    kept: AnyName
    arm_name: str
    is_paid: bool
    features: Features


def _kept_arm(row: EpisodeRow, kept: int | None) -> AnyName:
    """Return the name of the arm that a closed episode keeps; None if it is not closed, or has none yet."""
    if not row.closed or kept is None:
        return None
    return row.arms.names[kept]


def standings(transaction: Transaction, keys: Collection[str] | None) -> list[Standing]:
    """Return the standing of each episode with one of these keys, or of all for None."""
    rows = with_counts(transaction, bare_episodes(transaction, keys))
    return [
        Standing(
            key=row.key,
            name=row.name,
            state=row.status,
            trials=int(row.state.counts[0].sum()),
            has_alarm=bool(row.state.log.traffic.faulty()),
            kept=_kept_arm(row, terms.kept),
            arm_name=terms.arm_name,
            is_paid=is_paid(row),
            features=row.traits.features,
        )
        for row, terms in zip(rows, terms_of(transaction, rows), strict=True)
    ]


def known_columns(transaction: Transaction) -> dict[str, list[str]]:
    """Return the names of the "features" and the "metrics" that any episode has."""
    rows = bare_episodes(transaction)
    metrics = metric_names(transaction).union(*(row.traits.limits for row in rows)) - {FAILED}
    return {"features": sorted({name for row in rows for name in row.traits.features}), "metrics": sorted(metrics)}


def splits(transaction: Transaction) -> list[tuple[AnyName, str, dict[AnyName, int]]]:
    """Return each open episode's plan in force and any for a later date: its name, period, and trials by arm."""
    rows = bare_episodes(transaction, transaction.open_keys())
    plans = timetables(transaction, [row.id for row in rows])
    found = []
    for row in rows:
        for plan in plans[row.id].plans:
            trials = zip(row.arms.names, map(int, plan.trials(len(row.arms))), strict=True)
            found.append((row.name, plan.period, dict(compress(trials, offered_in(transaction, row)))))
    return found


def revisions(transaction: Transaction, changes: Mapping[AnyName, Settings]) -> list[Revision]:
    """Return what these changes would make of each episode, without storing them."""
    by_key = {episode_key(name): own for name, own in changes.items()}
    rows = with_counts(transaction, bare_or_new(transaction, list(changes), distinct_among(by_key)))
    revise_all(transaction, rows, by_key)
    offered = [tuple(compress(row.arms.names, offered_in(transaction, row))) for row in rows]
    return [
        Revision(row.name, not row.id, row.changes, settings_of(row), allowed)
        for row, allowed in zip(rows, offered, strict=True)
    ]


def prospects(transaction: Transaction, episode: AnyName, change: Settings, aim: str) -> dict[str, Any]:
    """Return `forecast`'s arguments for an episode as this change would leave it, or else for the study's own arms."""
    everyone = whole(transaction, bare_episodes(transaction))
    if episode is None:
        if transaction.listed is None:
            raise InputError("in this study each episode has its own arms, so name an EPISODE")
        arms = subset(transaction.listed, np.flatnonzero(transaction.active).tolist())
        return {"arms": arms, "history": history_of_rows(transaction, everyone), "aim": aim}
    by_key = {episode_key(episode): change}
    (row,) = with_counts(transaction, bare_or_new(transaction, [episode], distinct_among(by_key)))
    revise_all(transaction, [row], by_key)
    others = history_of_rows(transaction, [other for other in everyone if other.id != row.id])
    history = others
    if not others.lengths.any():
        history = history_of_rows(transaction, everyone)
    return {
        "arms": subset(row.paid, np.flatnonzero(offered_in(transaction, row)).tolist()),
        "history": history,
        "features": row.traits.features,
        "control": settings_of(row)["control"],
        "aim": row.traits.aim or aim,
        "switchback": row.state.safeguards.switchback,
    }


def alarms(transaction: Transaction, keys: Collection[str] | None) -> dict[AnyName, list[str]]:
    """Return the periods that raised an alarm, for each of these episodes that has any and is not closed."""
    rows = with_counts(transaction, [row for row in bare_episodes(transaction, keys) if not row.closed])
    return {row.name: list(faulty) for row in rows if (faulty := row.state.log.traffic.faulty())}
